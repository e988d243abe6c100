"""BatchUtils and CliUtils."""

import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ptl.lib.cluster.current import current
from ptl.lib.core import constants as c
from ptl.lib.formats.batchutils import CTIME, BatchUtils
from ptl.lib.hosts.base import Host, Result
from ptl.lib.hosts.registry import Hosts
from ptl.utils.pbs_cliutils import CliUtils

utils = BatchUtils()
JOBS = "Job Id: 7.h1\n    Job_Name = lo\n\tng\n    queue = q1\n\nJob Id: 8.h1\n    queue = q2\n"


@pytest.fixture
def new_york(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "EST5EDT,M3.2.0,M11.1.0")
        time.tzset()
        yield
    time.tzset()


def test_times_are_local_in_winter_and_in_summer(new_york):
    assert utils.convert_datetime_to_epoch("01/15/2024 12:00:00") == 1705338000
    assert utils.convert_stime_to_seconds("Mon Jul 15 12:00:00 2024") == 1721059200
    assert utils.convert_seconds_to_datetime(1721059207.9) == "202407151200.07"
    assert utils.convert_seconds_to_datetime("1721059207", seconds=False) == "202407151200"
    assert utils.convert_dedtime("7/15/2024 12:00  07/15/2024 13:00") == (1721059200, 1721062800)
    assert utils.convert_stime_to_seconds("soon") == "soon"


@given(st.integers(10**9, 2 * 10**9))
def test_a_printed_time_reads_back(when):
    printed = utils.convert_seconds_to_datetime(when, CTIME)
    assert utils.convert_seconds_to_datetime(utils.convert_time(printed), CTIME) == printed


def test_a_bad_duration_is_never_zero():
    assert utils.convert_duration("130:05:09") == 468309
    with pytest.raises(ValueError, match="not a duration"):
        utils.convert_duration("long")


def test_operators_in_names():
    found = utils.convert_attributes_by_op(["a>=4", "b", "c!=x=y"], setattrs=True)
    assert found == {"a": (c.GE, "4"), "b": (c.SET, ""), "c": (c.NE, "x=y")}
    assert utils.operator_in_attribute({"job_state=R": 2})
    assert not utils.operator_in_attribute({"comment": "a=b"})


def test_values():
    limit = utils.parse_fgc_limit("max_run_res.ncpus=[u:bob=3]")
    assert limit == ("max_run_res", "ncpus", "u", "bob", "3")
    assert utils.parse_fgc_limit("max_run=3") is None
    assert [utils.is_subjob(job) for job in ("1[0].s", "1[].s", "1.s")] == ["0", False, False]
    assert utils.compare_versions("19.1.3", "19.1.10", c.LT)
    assert utils.convert_to_ascii("a^Ab") == "a\x01b"


@pytest.mark.parametrize("saved", [JOBS, "\ufeff\r\n" + JOBS.replace("\n", "\r\n")])
def test_a_saved_listing(tmp_path, saved):
    path = tmp_path / "jobs"
    path.write_bytes(saved.encode())
    assert utils.file_to_dictlist(path) == [
        {"id": "7.h1", "Job_Name": "long", "queue": "q1"},
        {"id": "8.h1", "queue": "q2"},
    ]
    assert utils.file_to_dictlist(path, "queue", "7.h1") == [{"id": "7.h1", "queue": "q1"}]


def test_vnodes_written_and_read_back(tmp_path):
    vnodes = [{"id": name, "resources_available.ncpus": "2", "state": "free"} for name in "ab"]
    utils.dictlist_to_file(vnodes, tmp_path / "nodes")
    assert utils.file_to_dictlist(tmp_path / "nodes") == vnodes
    assert utils.file_to_vnodedef(tmp_path / "nodes") == (
        "$configversion 2\na: resources_available.ncpus=2\nb: resources_available.ncpus=2\n"
    )


def test_show_one_object_in_a_format(capsys):
    utils.show([{"id": "a", "x": 1, "y": 2}, {"id": "b"}], "a", "%n: %a\n")
    assert capsys.readouterr().out == "a: x = 1 y = 2\n"


def test_logging_levels():
    assert [CliUtils.get_logging_level(name) for name in ("infocli", "loud")] == [19, None]


def test_privileged_ports():
    class Listening(Host):
        login = "root"
        terminal_command = None

        def _execute(self, argv, stdin, timeout):
            return Result(0, b"sl local\n0: 00000000:0016 0\n1: 0100007F:3A99 0\n", b"")

    current().context.hosts = Hosts(Listening)
    assert CliUtils.priv_ports_info("h1") == [22]
