"""The sandbox's parsers and printers, on generated input."""

import contextlib

from hypothesis import given
from hypothesis import strategies as st

from ptl.lib.core.constants import JOB
from ptl.lib.core.types import PbsTypeVariableList, join_variables
from ptl.lib.formats.status import parse_status
from ptl.sandbox.commands.call import Exit
from ptl.sandbox.commands.parsing import directives, jobflags
from ptl.sandbox.commands.showing import render
from ptl.sandbox.model import limits, values
from ptl.sandbox.model.errors import Unmodelled

NAMES = st.from_regex(r"[a-z][a-z0-9_]{0,8}", fullmatch=True)
SIZES = st.builds("{}{}".format, st.integers(0, 9999), st.sampled_from(["kb", "mb", "gb", "tb"]))


@given(st.dictionaries(NAMES, st.text()))
def test_variables_survive(variables):
    assert PbsTypeVariableList(join_variables(variables)) == variables


@given(SIZES, SIZES, st.integers(1, 50))
def test_sizes_add_up(total, more, times):
    found = values.amount("size", values.add("size", total, more, times))
    assert found == values.amount("size", total) + times * values.amount("size", more)


@given(st.dictionaries(st.builds("{}:{}".format, st.sampled_from("ugp"), NAMES), SIZES))
def test_limits_survive(entries):
    assert limits.parse(limits.written(entries)) == entries


@given(st.lists(st.text("abc=/:", min_size=1, max_size=120), min_size=1).map(",".join))
def test_the_library_unwraps_what_qstat_wraps(value):
    [job] = parse_status(render.long_form("Job Id: 1.h", {"comment": value}), JOB)
    assert job["comment"] == value


@given(st.sampled_from(["", "s s ", "c q ", "l n ", "i h "]), st.text("ab1 ,.=+-'\"[]@:#;"))
def test_any_directive_parses_or_is_explained(start, rest):
    for text in directives.statements(start + rest):
        try:
            assert directives.parse(text).verb
        except Unmodelled:
            pass
        except Exit as refusal:
            assert refusal.message.startswith("qmgr: ")


@given(st.text("0129.", max_size=15))
def test_any_date_parses_or_is_refused(text):
    with contextlib.suppress(jobflags.Illegal):
        assert isinstance(jobflags.date_time(text), int)
        assert len(text.partition(".")[0]) in (4, 6, 8, 10, 12)
