"""What ``expect`` takes for a match."""

import re
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ptl.lib.cluster.waiting.conditions import asked_ids, wants_every
from ptl.lib.cluster.waiting.counting import Census
from ptl.lib.cluster.waiting.matcher import Expectation
from ptl.lib.cluster.waiting.values import holds
from ptl.lib.core import attributes
from ptl.lib.core.attributes import misspelling
from ptl.lib.core.constants import (
    EQ,
    GE,
    GT,
    INCR,
    JOB,
    LE,
    LT,
    MATCH,
    MATCH_RE,
    NE,
    NODE,
    NOT,
    PTL_AND,
    PTL_OR,
    QUEUE,
    RESV,
    SERVER,
    SET,
    UNSET,
)
from ptl.lib.core.errors import WrongCheck
from ptl.lib.core.types import PbsTypeSize

MEM = "Resource_List.mem"
HELD = {"job_state": "H", "substate": "20", "Job_Name": "007", MEM: "1gb", "run_count": "3"}


class Tables:
    """The facts that need no server."""

    type_of = staticmethod(attributes.type_of)

    def __init__(self, kind=JOB):
        self.kind = kind
        self.doubts = []
        self.doubt = self.doubts.append

    def default_of(self, status, name):
        return attributes.default_of(self.kind, status, name)


def numbered(objects):
    return [{"id": str(n), **each} for n, each in enumerate(objects)]


def met(attrib, *objects, kind=JOB, op=EQ, every=True, count=None, facts=None):
    wanted = Expectation(kind, attrib, op, every, count, facts or Tables(kind))
    return wanted.judge({"": numbered(objects)})[0]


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
    assert met({"Resource_List.untyped": (op, wanted)}, {"Resource_List.untyped": found}) is verdict


@pytest.mark.parametrize(
    ("kind", "found", "op", "wanted", "verdict"),
    [
        ("string", "007", EQ, 7, False),
        ("string", "007", NE, "7", True),
        ("string", "3.10", EQ, "3.1", False),
        ("string", "1024kb", EQ, "1mb", False),
        ("string", "true", EQ, "True", False),
        ("string", "7", EQ, 7, True),
        ("string", "abc", EQ, re.compile("B", re.IGNORECASE), True),
        ("string", "abc", MATCH_RE, re.compile("^b"), False),
        ("string", "abc", NE, re.compile("b"), False),
        ("string_array", "a, b", EQ, ["a", "b"], True),
        ("string_array", "a,b", NE, {"b", "a"}, False),
        ("long", "7", EQ, "007", True),
        ("long", "@vnode", GT, 5, False),
        ("long", "@vnode", EQ, "@vnode", True),
        ("float", "3.1", EQ, "3.10", True),
        ("boolean", "True", EQ, "y", True),
        ("size", "1mb", EQ, 1024, True),
        ("time", time.ctime(10**9), GT, 10**9 - 1, True),
        ("time", time.ctime(10**9), LT, time.ctime(10**9 - 86400 * 3), False),
        ("version", "23.06.06", GT, "8", True),
        ("version", "23.06.06", LT, "23.5", False),
    ],
)
def test_the_type_decides(kind, found, op, wanted, verdict):
    assert holds(found, op, wanted, kind) is verdict


@given(st.text("0123.kb", min_size=1, max_size=4), st.text("0123.kb", min_size=1, max_size=4))
def test_text_equals_only_itself(found, wanted):
    assert holds(found, EQ, wanted, "string") == (found == wanted)


def test_a_size_object_is_not_rounded():
    assert holds("1025mb", EQ, PbsTypeSize("1025mb"), "size")
    assert not holds("1gb", EQ, PbsTypeSize("1025mb"), "size")


def test_a_function_gets_its_arguments_and_may_give_the_value():
    assert met({"run_count": (EQ, lambda n, low, high: low < n < high, 2, 4)}, HELD)
    assert not met({"run_count": (NOT, lambda n, low: low < n, 2)}, HELD)
    assert met({"run_count": (GT, lambda n, less: n - less, 1)}, HELD)
    assert not met({"run_count": lambda n: 5}, HELD)
    assert met({"Job_Name": lambda name: name == "007"}, HELD)


@pytest.mark.parametrize(
    ("attrib", "more", "words"),
    [
        *((nothing, {}, "nothing would be checked") for nothing in ({}, [], "", None)),
        ({"comment": None}, {}, "op=SET or op=UNSET"),
        ("job_state", {"op": NE}, "op=SET or op=UNSET"),
        ({"job_state", "R"}, {}, "compared with nothing"),
        ({"job_state==R": 0}, {}, "did you mean 'job_state=R'"),
        ({"job_state=": 0}, {}, "such as 'job_state=R'"),
        ({"job_state=Running": 0}, {}, "did you mean 'R'"),
        ({"job_state": (NE, "r")}, {}, "did you mean 'R'"),
        ({"job_state": "R|Q"}, {"op": NE}, "MATCH_RE"),
        ({"state": (NE, "job_busy")}, {"kind": NODE}, "did you mean 'job-busy'"),
        ({"reserve_state=RUNNING": 0}, {"kind": RESV}, "did you mean 'RESV_RUNNING'"),
        ({"job_state=H": True}, {}, "takes a whole number"),
        ({"job_state=H": (NE, "H")}, {}, "takes a whole number"),
        ({"job_state=H": 5}, {"op": SET}, "takes a whole number"),
        ({"job_state=H": 1}, {"count": False}, "contradicts"),
        ({"job_state": "H"}, {"count": True}, "is not a number"),
        ({"job_state": (MATCH_RE, "H")}, {"op": NE}, "op=NE does nothing"),
        ({"job_state": (EQ, "H")}, {"op": UNSET}, "op=UNSET does nothing"),
        ({"job_state": "R", "queue": "a"}, {"op": PTL_OR}, "did you mean attrop=PTL_OR"),
        ({"job_state": "R", "queue": "a"}, {"op": PTL_AND}, "did you mean attrop=PTL_AND"),
        ({"job_state": "H"}, {"op": INCR}, "not one of the operators"),
        ({"job_state": ("H", "Q")}, {}, "MATCH_RE"),
        ({"run_count": (GT, 1, 2)}, {}, "neither"),
        ({"run_count": (GT, lambda n: True)}, {}, "no value"),
        ({"run_count": (NE, "three")}, {}, "is not a number"),
        ({MEM: (LT, "500MiB")}, {}, "is not a size"),
        ({f"{MEM}>500MiB": 0}, {}, "is not a size"),
        ({"Resource_List.walltime": (NE, "1h")}, {}, "is not a duration"),
        ({"Rerunable": (NE, "maybe")}, {}, "True or False"),
        ({"Job_Name": (GT, 5)}, {}, "it is text"),
        ({"Job_Name": (NE, 3.10)}, {}, "it is text"),
        ({"Job_Name": (NE, b"007")}, {}, "neither text nor"),
        ({"Job_Name": (MATCH, "")}, {}, "every value matches"),
        ({"Job_Name": (MATCH_RE, "1[")}, {}, "did you mean MATCH"),
        ({"Job_Name": (GT, re.compile("0"))}, {}, "nothing is more or less"),
    ],
)
def test_a_wrong_check_is_refused_with_its_likely_meaning(attrib, more, words):
    with pytest.raises(WrongCheck, match=re.escape(words)):
        met(attrib, HELD, **more)


@pytest.mark.parametrize(
    ("attrib", "op", "verdict"),
    [
        ({"run_count": 3}, SET, True),
        ({"run_count": 4}, SET, False),
        ({"comment": "x"}, UNSET, True),
        ({"run_count": 4}, UNSET, False),
        ({"job_state": (EQ, "H"), "substate": (EQ, 20)}, PTL_AND, True),
        ({"job_state": "F"}, GE, True),
        ({MEM: "1048576"}, EQ, True),
    ],
)
def test_what_suites_rely_on_is_only_doubted(attrib, op, verdict):
    facts = Tables()
    assert met(attrib, HELD, op=op, facts=facts) is verdict
    assert len(facts.doubts) == 1


@pytest.mark.parametrize(
    "call",
    [
        *(lambda id=id: asked_ids(JOB, id, None) for id in ([], "", [None], ["1", " "])),
        lambda: asked_ids(QUEUE, "workq", "x"),
        lambda: wants_every(NE, usually=True),
        lambda: Census(JOB, None, None, None, Tables()),
        lambda: Census(JOB, {"job_state=R": 3}, None, None, Tables()),
        lambda: Census(JOB, {"job_state": "R"}, SET, None, Tables()),
        lambda: Census(JOB, "run_count", GT, None, Tables()),
        lambda: Census(JOB, {"job_state": "Running"}, None, None, Tables()),
    ],
)
def test_no_argument_is_ignored(call):
    with pytest.raises(WrongCheck):
        call()


def test_counter_compares_as_expect_does():
    census = Census(JOB, ["Job_Name=7", "run_count>2", "job_state"], None, None, Tables())
    assert census.counts(numbered([HELD])) == {"Job_Name=7": 0, "run_count>2": 1, "job_state=H": 1}


def test_each_id_must_exist_and_match_by_itself():
    either = Expectation(JOB, {"job_state": "H", "run_count": 1}, EQ, False, None, Tables())
    held, ran, neither = numbered([HELD, {"run_count": "1"}, {"job_state": "Q"}])
    assert either.judge({"0": [held], "1": [ran]})[0]
    assert not either.judge({"0": [held], "2": [neither]})[0]
    assert either.judge({"0": [held], "9": []}) == (False, "9: no such object")


def test_count_true_sums_or_counts_what_is_set():
    assert met({MEM: "2gb", "run_count": 6}, HELD, HELD, {}, count=True)
    assert met({MEM: 2}, HELD, HELD, {}, count=True, op=SET)
    assert not met({MEM: 3}, HELD, HELD, {}, count=True, op=SET)


@pytest.mark.parametrize(
    ("attrib", "op", "early"),
    [
        *(({"job_state": state}, EQ, state in "QHW") for state in "QHWRFS"),
        *(({"run_count": 1}, op, op not in (EQ, GE, GT)) for op in (EQ, GE, GT, NE, NOT, LT, LE)),
        ({"job_state": "R|Q"}, MATCH_RE, True),
        ({"job_state": "R|E"}, MATCH_RE, False),
        ({"substate": 10}, EQ, True),
        ({"job_state=R": 1}, EQ, True),
        ("comment", UNSET, True),
        ("comment", SET, False),
    ],
)
def test_what_could_hold_by_being_early(attrib, op, early):
    assert Expectation(JOB, attrib, op, True, None, Tables()).could_be_early is early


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
    assert "did you mean 'job_state'" in misspelling("state", JOB)
    assert "is no resource" in misspelling("job_state.x", JOB)
    assert misspelling("state", NODE) is None


def test_a_count_of_running_jobs_reads_their_substates():
    wanted = Expectation(JOB, {"job_state=R": 1}, EQ, True, None, Tables())
    assert wanted.names == ["job_state", "substate"]
