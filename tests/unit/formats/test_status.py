"""Status listings, and the directives and command lines that ask for them."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ptl.lib.core.constants import DECR, HOOK, INCR, JOB, NODE, QUEUE, RESV, SERVER
from ptl.lib.core.ifl import MGR_CMD_DELETE, MGR_CMD_IMPORT, MGR_CMD_SET, MGR_CMD_UNSET
from ptl.lib.core.types import PbsTypeVariableList
from ptl.lib.formats.commands import directive, quote, status_command
from ptl.lib.formats.status import only, parse_status
from ptl.lib.formats.text import decode


def test_a_wrapped_value_keeps_its_own_newlines():
    text = (
        "Job Id: 7.h1\n    Variable_List = DIR=/da\n\tta,g=() {  date;\n uptime\n},Z=9\n"
        "    queue = q1\n"
    )
    [job] = parse_status(text, JOB)
    variables = PbsTypeVariableList(job["Variable_List"])
    assert variables == {"DIR": "/data", "g": "() {  date;\n uptime\n}", "Z": "9"}
    assert (job["id"], job["queue"]) == ("7.h1", "q1")


def test_bytes_that_are_not_text_spare_the_other_attributes():
    text = decode(b"Job Id: 31[].h1\n    Variable_List = N=caf^^\xa9\n    job_state = B\n")
    [job] = parse_status(text, JOB)
    assert (job["id"], job["job_state"]) == ("31[].h1", "B")


@pytest.mark.parametrize(
    ("kind", "text", "objects"),
    [
        (
            NODE,
            "n1\n     state = free\n\nvn[0]\n     comment = a = b\n\n",
            [{"id": "n1", "state": "free"}, {"id": "vn[0]", "comment": "a = b"}],
        ),
        (
            RESV,
            "Resv ID: R1.h\nqueue = R1\n\nResv ID: S2.h\nqueue = S2\n",
            [
                {"id": "R1.h", "Resv ID": "R1.h", "queue": "R1"},
                {"id": "S2.h", "Resv ID": "S2.h", "queue": "S2"},
            ],
        ),
        (
            HOOK,
            "Hook h\n    event = queuejob,\n\trunjob\n\n",
            [{"id": "h", "event": "queuejob,runjob"}],
        ),
        (
            SERVER,
            "Server h\r\n    max_run = [u:a=1]\r\n    max_run = [u:b=2]\r\n",
            [{"id": "h", "max_run": "[u:a=1],[u:b=2]"}],
        ),
    ],
)
def test_each_commands_layout(kind, text, objects):
    assert parse_status(text, kind) == objects


NAMES = st.from_regex(r"[A-Z][a-z_]{1,8}(\.[a-z]{1,5})?", fullmatch=True)
VALUES = st.text(st.characters(min_codepoint=32, max_codepoint=0x24F), min_size=1, max_size=200)


@given(st.lists(st.dictionaries(NAMES, VALUES), max_size=4), st.integers(20, 80))
def test_wrapping_loses_nothing(jobs, width):
    def wrapped(line):
        return "\n\t".join(line[at : at + width] for at in range(0, len(line), width))

    text = "".join(
        f"Job Id: {n}.h\n"
        + "".join(wrapped(f"    {k} = {v}") + "\n" for k, v in job.items())
        + "\n"
        for n, job in enumerate(jobs)
    )
    assert parse_status(text, JOB) == [{"id": f"{n}.h", **job} for n, job in enumerate(jobs)]


def test_only_takes_any_case_and_whole_families():
    job = {"id": "1", "queue": "q", "Resource_List.mem": "1gb", "job_state": "R"}
    assert only([job], ["resource_list", "QUEUE"]) == [
        {"id": "1", "queue": "q", "Resource_List.mem": "1gb"}
    ]


@pytest.mark.parametrize(
    ("request_", "text"),
    [
        ((MGR_CMD_SET, SERVER, {"comment": "a b", "x": 1}), 'set server comment="a b",x=1'),
        ((MGR_CMD_SET, SERVER, {"managers": (INCR, "a@*")}), "set server managers+=a@*"),
        (
            (MGR_CMD_SET, NODE, {"state": (DECR, "offline")}, ["a", "b"]),
            "set node a,b state-=offline",
        ),
        ((MGR_CMD_SET, QUEUE, {"acl_users": ["a", "b"]}, "q"), 'set queue q acl_users="a,b"'),
        (
            (MGR_CMD_SET, SERVER, {"f": ["A'A", 'B"B']}),
            "set server f=\"A'A\"; set server f+='B\"B'",
        ),
        (
            (MGR_CMD_SET, SERVER, {"comment": "x; delete queue q"}),
            'set server comment="x; delete queue q"',
        ),
        ((MGR_CMD_UNSET, SERVER, ["a", "b"]), "unset server a,b"),
        ((MGR_CMD_DELETE, NODE), "delete node @default"),
        (
            (
                MGR_CMD_IMPORT,
                HOOK,
                {"input-file": "f", "content-type": "t", "content-encoding": "e"},
                "h",
            ),
            "import hook h t e f",
        ),
    ],
)
def test_directives(request_, text):
    assert directive(*request_) == text


def test_a_value_that_qmgr_cannot_take_is_refused():
    with pytest.raises(ValueError, match="both kinds of quote"):
        quote('it\'s "so"')


def test_an_unknown_kind_is_named():
    with pytest.raises(ValueError, match="'job' is not a kind of object"):
        status_command("job", None, None, "h")
