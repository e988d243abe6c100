"""Interactive sessions, with a shell in the place of ``qsub -I``."""

import pytest

from ptl.lib.core.errors import PbsSubmitError
from ptl.lib.objects.interactive import InteractiveJob
from ptl.lib.objects.job import Job

WAITING = "echo 'qsub: waiting for job 4.h to start'"
SESSION = ["sh", "-c", f"{WAITING}; echo 'qsub: job 4.h ready'; exec sh"]


@pytest.fixture
def job():
    return Job(attrs={"interactive": ""})


def test_script_is_typed_then_exit(job, tmp_path, context):
    job.interactive_script = [("echo $((6 * 7))", "42"), (f"echo done >{tmp_path}/out", ".*")]
    session = InteractiveJob(job, SESSION)
    assert session.submit() == "4.h"
    session.join()
    assert ((tmp_path / "out").read_text(), context.run.doubts) == ("done\n", [])


def test_missing_output_is_a_doubt(job, monkeypatch, context):
    monkeypatch.setattr(InteractiveJob, "pexpect_timeout", 0)
    job.interactive_script = [("sleep 0.5; exit", "never shown")]
    session = InteractiveJob(job, SESSION)
    session.submit()
    session.join()
    assert "never printed 'never shown'" in context.run.doubts[0]


def test_refusal(job):
    with pytest.raises(PbsSubmitError) as refusal:
        InteractiveJob(job, ["sh", "-c", "echo 'qsub: Unknown queue' >&2; exit 170"]).submit()
    assert (refusal.value.rc, refusal.value.msg) == (170, ["qsub: Unknown queue"])


def test_a_job_that_never_starts_is_closed(job, context):
    InteractiveJob(job, ["sh", "-c", f"{WAITING}; exec sleep 600"]).submit()
    context.run.endings.close()
    assert not job.interactive_handle.isalive()


def test_preserve_env(job, monkeypatch):
    monkeypatch.setenv("COLOUR", "red")
    assert job.submission("linux", False).env == {}
    job.preserve_env = True
    submission = job.submission("linux", False)
    assert (submission.argv, submission.env["COLOUR"]) == (["-I"], "red")
    assert "HOME" not in submission.env
