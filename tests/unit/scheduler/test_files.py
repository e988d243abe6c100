"""The formats of the scheduler's files, and of pbsfs."""

import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ptl.lib.core.errors import PbsFairshareError
from ptl.lib.daemons.scheduler.fairshare import FairshareTree, parse_pbsfs, parse_resource_group
from ptl.lib.formats.config.holidays import DAYS, Holidays
from ptl.lib.formats.config.sched_config import format_sched_config, parse_sched_config

CONFIG = "# by_queue: a comment\nby_queue: True\tprime\n\nby_queue: False\tnon_prime\nwait: 1:00\n"
PBSFS = """Fairshare usage units are in: cput
TREEROOT  : Grp: -1    cgrp: 0    Shares: -1     Usage: 11     Perc: 100.000%
physics   : Grp: 0     cgrp: 10   Shares: 5      Usage: 10     Perc: 100.000%
a_long_user_name: Grp: 10    cgrp: 123456Shares: 50     Usage: 12345678 Perc:  2.500%
"""

values = st.text('ab:" !/#', min_size=1, max_size=8).map(str.strip).filter(bool)
configs = st.dictionaries(
    st.sampled_from(["by_queue", "wait", "resources", "job_sort_key"]),
    values | st.lists(values, min_size=2, max_size=3),
)
starts = st.sampled_from(["all", "none", "0600", "1730"])


@pytest.mark.parametrize("saved", [CONFIG, "\ufeff" + CONFIG.replace("\n", "\r\n")])
def test_sched_config(saved):
    assert parse_sched_config(saved) == {
        "by_queue": ["True\tprime", "False\tnon_prime"],
        "wait": "1:00",
    }


@given(configs)
def test_sched_config_is_written_exactly_and_keeps_comments(config):
    text = format_sched_config(config, CONFIG)
    assert parse_sched_config(text) == config
    assert text.startswith("# by_queue: a comment\n")


def test_a_value_cannot_add_a_line():
    with pytest.raises(ValueError, match="line break"):
        format_sched_config({"wait": "1\nfair_share: true"})


@given(st.lists(st.tuples(st.sampled_from(DAYS), starts, starts)), st.lists(st.dates(), max_size=3))
def test_holidays_survive_being_written(days, dates):
    holidays = Holidays("* a comment\nYEAR 2024\n")
    for day in days:
        holidays.set_day(*day)
    for date in dates:
        holidays.add_holiday(date)
    again = Holidays(str(holidays).replace("\n", "\r\n"))
    assert vars(again) == vars(holidays)
    assert list(again.days) == list(holidays.days)


def test_days_keep_their_order():
    holidays = Holidays("Monday all none\nweekday 0600 1730\n")
    holidays.add_holiday(datetime.date(2023, 12, 25))
    assert holidays.set_day("monday", "none", "all") == 0
    assert holidays.move_day("monday", 5) == 1
    assert str(holidays) == "weekday\t0600\t1730\nmonday\tnone\tall\n359\tDec 25\n"
    assert holidays.describe("friday")["p"] is None
    with pytest.raises(ValueError, match="'mondya' is not one of"):
        holidays.set_day("mondya", "all", "none")


def test_pbsfs_columns_that_touch():
    node = parse_pbsfs(PBSFS).get_node(id=123456)
    assert (node.name, node.parent_name) == ("a_long_user_name", "physics")
    assert (node.nshares, node.usage, node.perc) == (50, 12345678, {"TREEROOT": 2.5})


def test_resource_group():
    tree = parse_resource_group("# groups\r\ng 10 root 5\r\n\r\nu 11 g 7\r\n", FairshareTree())
    assert str(tree) == "g\t10\troot\t5\nu\t11\tg\t7\n"
    assert (tree.get_node("u").parent_id, tree.get_next_id()) == (10, 12)
    with pytest.raises(PbsFairshareError, match="'g ten root 5' is not"):
        parse_resource_group("g ten root 5", FairshareTree())
