"""What ``expect`` takes for a match."""

import functools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ptl.lib.cluster.waiting.matcher import Expectation, holds
from ptl.lib.core.attributes import default_of, misspelling
from ptl.lib.core.constants import (
    EQ,
    GE,
    GT,
    JOB,
    LT,
    MATCH_RE,
    NE,
    NOT,
    SERVER,
    SET,
    UNSET,
)


def met(attrib, *objects, kind=JOB, op=EQ, every=True, count=None):
    wanted = Expectation(kind, attrib, op, every, count, functools.partial(default_of, kind))
    return wanted.judge([{"id": str(n), **each} for n, each in enumerate(objects)])[0]


@pytest.mark.parametrize(
    ("found", "op", "wanted", "verdict"),
    [
        ("4gb", EQ, "4096mb", True),
        ("4gb", EQ, "4095mb", False),
        ("01:00:00", EQ, 3600, True),
        ("00:00:59", GE, "01:00", False),
        ("True", EQ, True, True),
        ("False", EQ, True, False),
        ("10", GT, 9, True),
        ("unknown", GT, 5, False),
        ("23.06.06", GT, "8", True),
        ("23.06.06", LT, "23.5", False),
        ("workq", NE, "workq", False),
        ("Job run at noon", MATCH_RE, "run.*noon", True),
        ("Job run at noon", EQ, "Job run", False),
        ("3", EQ, lambda n: n == 3, True),
        ("3", NOT, lambda n: n == 3, False),
        ("""'{"b": 2, "a": 1}'""", EQ, {"a": 1, "b": 2}, True),
        ("""'{"a": 1}'""", EQ, {"a": 2}, False),
    ],
)
def test_values_compare_as_pbs_means_them(found, op, wanted, verdict):
    assert holds(found, op, wanted) is verdict


@given(st.integers(0, 10**6), st.integers(0, 10**9))
def test_sizes_are_ordered_by_value(megabytes, kilobytes):
    assert holds(f"{megabytes}mb", LT, f"{kilobytes}kb") == (megabytes * 1024 < kilobytes)


def test_running_means_started_unless_a_substate_is_named():
    starting = {"job_state": "R", "substate": "41"}
    assert not met({"job_state": "R"}, starting)
    assert not met({"job_state=R": 1}, starting)
    assert met({"job_state": "R", "substate": 41}, starting)
    assert met({"job_state": "R"}, starting | {"substate": "42"})


def test_counting_keys_count_the_objects_that_meet_them_all():
    running = {"job_state": "R", "substate": "42", "euser": "u"}
    jobs = [running, running, {"job_state": "Q", "euser": "u"}]
    assert met({"job_state=R": 2, "euser=u": 2}, *jobs)
    assert met({"job_state=R": 2, "job_state=Q": 1, "job_state=H": 0}, *jobs)
    assert not met({"job_state=R": (GT, 2)}, *jobs)


def test_every_object_must_agree():
    assert not met({"queue": "a"}, {"queue": "a"}, {"queue": "b"})
    assert met({"QUEUE": "a"}, {"queue": "a"}, {"queue": "a"})


def test_nothing_is_true_of_an_absent_object_but_unset():
    assert met("queue", op=UNSET)
    assert not met("queue", op=SET)
    assert not met({"queue": (NE, "a")})


def test_unset_means_at_its_default_where_pbs_puts_one_back():
    assert met("log_events", {"log_events": "511"}, kind=SERVER, op=UNSET)
    assert not met("log_events", {"log_events": "2047"}, kind=SERVER, op=UNSET)
    assert not met("comment", {"comment": "x"}, kind=SERVER, op=UNSET)


def test_a_misspelt_attribute_is_given_its_nearest():
    assert "did you mean 'exec_vnode'" in misspelling("exec_vnodes")
    assert misspelling("Resource_List.anything") is None


def test_a_count_of_running_jobs_reads_their_substates():
    wanted = Expectation(JOB, {"job_state=R": 1}, EQ, True, None, None)
    assert wanted.names == ["job_state", "substate"]
