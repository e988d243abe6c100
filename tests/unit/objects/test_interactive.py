"""Interactive sessions, with a shell in the place of ``qsub -I``."""

import pytest

from ptl.lib.core.context import notes
from ptl.lib.core.errors import PbsSubmitError
from ptl.lib.objects import interactive
from ptl.lib.objects.job import Job

WAITING = "echo 'qsub: waiting for job 4.h to start'"
SESSION = ["sh", "-c", f"{WAITING}; echo 'qsub: job 4.h ready'; exec sh"]


@pytest.fixture
def job():
    notes.reset()
    yield Job(attrs={"interactive": ""})
    interactive.close_all()
    notes.reset()


def test_script_is_typed_then_exit(job, tmp_path):
    job.interactive_script = [("echo $((6 * 7))", "42"), (f"echo done >{tmp_path}/out", ".*")]
    assert interactive.start(job, SESSION) == "4.h"
    interactive._sessions[-1].join()
    assert ((tmp_path / "out").read_text(), notes.doubts) == ("done\n", [])


def test_missing_output_is_a_doubt(job, monkeypatch):
    monkeypatch.setattr(interactive.InteractiveJob, "pexpect_timeout", 0)
    job.interactive_script = [("sleep 0.5; exit", "never shown")]
    interactive.start(job, SESSION)
    interactive._sessions[-1].join()
    assert "never printed 'never shown'" in notes.doubts[0]


def test_refusal(job):
    with pytest.raises(PbsSubmitError) as refusal:
        interactive.start(job, ["sh", "-c", "echo 'qsub: Unknown queue' >&2; exit 170"])
    assert (refusal.value.rc, refusal.value.msg) == (170, ["qsub: Unknown queue"])


def test_a_job_that_never_starts_is_closed(job):
    interactive.start(job, ["sh", "-c", f"{WAITING}; exec sleep 600"])
    interactive.close_all()
    assert not job.interactive_handle.isalive()


def test_preserve_env(job, monkeypatch):
    monkeypatch.setenv("COLOUR", "red")
    assert job._submission("linux", False).env == {}
    job.preserve_env = True
    submission = job._submission("linux", False)
    assert (submission.argv, submission.env["COLOUR"]) == (["-I"], "red")
    assert "HOME" not in submission.env
