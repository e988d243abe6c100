"""A hook's exception is read from the log, and its line is worked out from the script."""

import traceback
import types

import pytest

from ptl.lib.formats.hook_errors import Raised, find_raised, suspects

ERROR = "01/02/2026 10:00:00;0001;x;Svr;x;PBS server internal error (15011) in "
ERROR += "Error evaluating Python script, "
AROUND = """\
import os
limits, order = {'short': 1}, [1]
note = 'job %s of %d' % ('a', len(order))
if job.Priority == 99:
    raise ValueError('too urgent')
{}
job.comment = note
"""


def test_exceptions_are_read_with_their_hooks():
    log = f"""\
{ERROR}<class 'pbs.v1._exc_types.BadAttributeValueError'>
01/02/2026 10:00:00;0008;x;Job;1.x;between
{ERROR}two
lines
01/02/2026 10:00:00;0100;x;Hook;a;queuejob hook 'a' encountered an exception, request rejected
{ERROR}<class 'KeyError'>
{ERROR}<could not figure out the exception value>
"""
    assert list(find_raised(log)) == [
        Raised("queuejob", "a", "BadAttributeValueError", "two\nlines"),
        Raised("", "", "KeyError", ""),
    ]


@pytest.mark.parametrize(
    "line",
    [
        "print(jbo)",
        "job.Priorty",
        "job.queue.name",
        "limits['long']",
        "limits[note]",
        "order[3]",
        "job.queue[0]",
        "1 / job.Priority",
        "job.queue + 1",
        "note + 1",
        "job.queue > 4",
        "int(job.queue)",
        "int(note)",
        "import nosuchmodule",
        "from os import nosuchname",
        "open('/no/such/file')",
        "assert job.queue",
        "raise ValueError('no project for %s' % note)",
        "raise RuntimeError",
    ],
)
def test_the_line_that_raised_is_found(line):
    script = AROUND.replace("\n{}\n", f"\n{line}\n")
    with pytest.raises(Exception) as caught:
        exec(script, {"job": types.SimpleNamespace(Priority=0, queue=None)})
    error = Raised("", "", caught.type.__name__, str(caught.value))
    assert suspects(script.encode(), error) == [traceback.extract_tb(caught.tb)[1].lineno]


def test_a_script_that_is_no_python_has_no_suspects():
    assert suspects(b"x = (\0", Raised("", "", "NameError", "name 'x' is not defined")) == []
