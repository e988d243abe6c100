"""The hook script, given the events that OpenPBS 23.06 gives it."""

import os
import subprocess
import sys
import time
from collections import defaultdict
from types import SimpleNamespace

import pytest

from ptl.utils.pbs_allocation import Ledger, Usage, hook_script

QUEUED, RUNNING = 1, 4


class Rejected(BaseException):
    pass


class Pbs:
    """Stands for the server's ``pbs`` module."""

    RUNJOB, JOBOBIT, PERIODIC, LOG_WARNING = "runjob", "jobobit", "periodic", 4
    JOB_STATE_RUNNING, JOB_STATE_EXITING = RUNNING, 5
    JOB_STATE_SUSPEND, JOB_STATE_SUSPEND_USERACTIVE = 400, 410

    def __init__(self, path):
        self.script = compile(hook_script(path), "hook", "exec")
        self.jobs, self.log = {}, []

    def submit(self, job_id, **asked):
        unset = dict.fromkeys(["run_count", "stime", "obittime", "Exit_status"])
        job = self.jobs[job_id] = SimpleNamespace(
            id=job_id, project="bio", euser="amy", queue="workq", job_state=QUEUED, **unset
        )
        job.Resource_List = {"ncpus": 2, "walltime": None, **asked}
        job.resources_used = defaultdict(lambda: None)
        return job

    def fire(self, kind, job=None):
        self.event = lambda: SimpleNamespace(type=kind, job=job, reject=self.reject)
        exec(self.script, {})

    def start(self, job, state=RUNNING):
        self.fire(self.RUNJOB, job)
        job.run_count, job.job_state = (job.run_count or 0) + 1, state

    def end(self, job, status, walltime, elapsed=9):
        job.obittime = int(time.time())
        job.stime, job.Exit_status = job.obittime - elapsed, status
        job.resources_used["walltime"] = walltime
        self.fire(self.JOBOBIT, job)

    def reject(self, message):
        raise Rejected(message)

    def server(self):
        return SimpleNamespace(job=self.jobs.get)

    def logmsg(self, level, message):
        self.log.append(message)


@pytest.fixture
def ledger(tmp_path):
    with Ledger(tmp_path / "it's $(a) ledger.db") as opened:
        opened.deposit("bio", 10_000)
        yield opened


@pytest.fixture
def pbs(ledger, monkeypatch):
    module = Pbs(ledger.path)
    monkeypatch.setitem(sys.modules, "pbs", module)
    yield module
    sys.modules.pop("pbs_alloc_hook").binding.close()


def charges(ledger):
    return [(e.run, -e.amount) for e in ledger.statement().entries if e.action == "charge"]


def test_three_refused_starts_leave_one_hold_and_one_charge(pbs, ledger):
    job = pbs.submit("1.h", walltime="01:00:00")
    for state in (QUEUED, QUEUED, QUEUED, RUNNING):
        pbs.start(job, state)
        assert [hold.amount for hold in ledger.holds()] == [7200]
    pbs.end(job, 0, "00:01:05")
    pbs.fire(pbs.JOBOBIT, job)
    assert (ledger.holds(), charges(ledger)) == ([], [(4, 130)])


def test_a_start_that_fails_on_the_mom_is_free(pbs, ledger):
    job = pbs.submit("1.h")
    pbs.start(job)
    pbs.end(job, -16, "00:00:01")
    assert (ledger.holds(), charges(ledger)) == ([], [])


def test_a_requeued_run_is_charged_by_estimate(pbs, ledger):
    job = pbs.submit("1.h", walltime="00:00:20")
    for elapsed in (9, 300):
        pbs.start(job)
        pbs.end(job, -11, None, elapsed)
    assert (ledger.holds(), charges(ledger)) == ([], [(1, 18), (2, 40)])
    assert not ledger.is_charged("1.h", 1)


def test_rated_resources_are_priced(pbs, ledger):
    for name in ("mem", "ngpus"):
        ledger.set_rate(name, 1)
    pbs.start(pbs.submit("1.h", walltime="00:00:02", mem="1gb"))
    assert ledger.holds()[0].amount == 2 * (2 + 1024)


def test_a_job_without_funds_is_refused_unless_an_idle_job_holds_them(pbs, ledger):
    first = pbs.submit("1.h")
    pbs.start(first, QUEUED)
    pbs.start(pbs.submit("2.h"))
    assert [hold.job for hold in ledger.holds()] == ["2.h"]
    with pytest.raises(Rejected, match=r"needs 7200 credits.* 2800 available"):
        pbs.start(first)


def test_the_sweep_spares_running_jobs_and_holds_newer_than_its_view(pbs, ledger):
    pbs.start(pbs.submit("running", walltime="00:00:01"))
    pbs.start(pbs.submit("refused", walltime="00:00:01"), QUEUED)
    ledger.reserve(Usage("deleted", "bio", 1, start=int(time.time()) - 60))
    pbs.submit("starting")
    for job in ("starting", "just submitted"):
        ledger.reserve(Usage(job, "bio", 1, start=int(time.time()) + 600))
    pbs.fire(pbs.PERIODIC)
    assert [hold.job for hold in ledger.holds()] == ["running", "starting", "just submitted"]


def test_a_missing_ledger_stops_starts_and_logs_lost_charges(pbs, ledger):
    job = pbs.submit("1.h")
    pbs.start(job)
    os.rename(ledger.path, f"{ledger.path}.away")
    pbs.end(job, 0, "00:00:01")
    assert "job 1.h not charged: cannot open" in pbs.log[0]
    with pytest.raises(Rejected, match="cannot open"):
        pbs.start(job)


def test_the_script_needs_only_the_standard_library(ledger, tmp_path):
    (tmp_path / "hook.py").write_text(hook_script(ledger.path))
    (tmp_path / "pbs.py").write_text(
        "import types\n"
        "RUNJOB, JOBOBIT, PERIODIC = 1, 2, 3\n"
        "job = types.SimpleNamespace(id='1.h', project='bio', euser='amy', queue='q',\n"
        "    run_count=None, Resource_List={'ncpus': 1})\n"
        "event = lambda: types.SimpleNamespace(type=RUNJOB, job=job)\n"
    )
    subprocess.run([sys.executable, "-S", "-E", "hook.py"], cwd=tmp_path, check=True)
    assert ledger.holds()[0].amount == 3600
