"""Repairs from an accounting log and a job listing."""

import time

import pytest

from ptl.lib.hosts.base import Result
from ptl.utils.pbs_allocation import LedgerError, Usage, reconcile

START = 1_899_999_000


def record(kind, job, status=0, run=1, project="bio", used="00:00:10", start=START):
    stamp = time.strftime("%m/%d/%Y %H:%M:%S", time.localtime(start + 20))
    return (
        f"{stamp};{kind};{job};user=amy project={project} queue=workq start={start} "
        f"Resource_List.ncpus=2 end={start + 20} Exit_status={status} "
        f"resources_used.note=a b=c resources_used.walltime={used} run_count={run}\r\n"
    )


class Server:
    """A host whose qstat lists these jobs."""

    def __init__(self, states, rc=0):
        self.rc = rc
        self.listing = "".join(
            f"Job Id: {job}\n    job_state = {state}\n    project = bio\n    euser = amy\n"
            f"    Resource_List.ncpus = 3\n    Resource_List.walltime = 01:00:00\n"
            f"    stime = {time.ctime(START)}\n    run_count = 2\n\n"
            for job, state in states.items()
        )

    def read_conf(self):
        return {"PBS_EXEC": "/opt/pbs", "PBS_HOME": "/var/spool/pbs"}

    def run(self, argv, **_):
        return Result(self.rc, self.listing.encode(), b"Connection refused")


@pytest.fixture(autouse=True)
def funds(ledger):
    ledger.deposit("bio", 1000)


def test_an_outage_is_repaired_once(ledger, dump):
    ledger.charge(Usage("1.h", "bio", 10, 2, run=1, start=START))
    ledger.charge(Usage("2.h", "bio", 20, 2, run=1, start=START), estimated=True)
    for job in ("3.h", "queued.h"):
        ledger.reserve(Usage(job, "bio", 5))
    log = [
        record("E", "1.h"),
        record("R", "2.h", -11),
        record("E", "2.h", run=2),
        record("R", "3.h", -3),
        *[record("E", "3.h", run=2)] * 2,
        record("E", "4[].h"),
        record("S", "5.h"),
    ]
    host = Server({"5.h": "R", "queued.h": "Q", "6[].h": "B"})
    before = dump(ledger.path)
    planned = reconcile(ledger, log, host=host, dry_run=True)
    assert dump(ledger.path) == before
    repairs = reconcile(ledger, log, host=host)
    assert repairs == planned
    assert [charge[:3] for charge in repairs.charged] == [("2.h", 2, 20), ("3.h", 2, 20)]
    assert [charge[:3] for charge in repairs.corrected] == [("2.h", 1, 20)]
    assert [hold.job for hold in repairs.released] == ["3.h", "queued.h"]
    assert [hold[1:] for hold in ledger.holds()] == [
        ("5.h", 2, "bio", "amy", 10_800, START, START + 4200)
    ]
    assert ledger.balance("bio").amount == 920
    assert not any(vars(reconcile(ledger, log, host=host)).values())


def test_a_job_that_ended_after_the_listing_gets_no_hold(ledger):
    reconcile(ledger, [record("E", "1.h", run=2)], host=Server({"1.h": "R"}))
    assert ledger.holds() == []


def test_a_charge_only_ledger_gets_no_holds(ledger):
    ledger.configure(charge_only=1)
    assert reconcile(ledger, [], host=Server({"1.h": "R"})).reserved == []


def test_offline_drops_only_the_holds_of_ended_runs(ledger):
    for job in ("1.h", "2.h"):
        ledger.reserve(Usage(job, "bio", 5))
    reconcile(ledger, [record("R", "1.h", -3)], ask_server=False)
    assert [hold.job for hold in ledger.holds()] == ["2.h"]


def test_a_silent_server_changes_nothing(ledger):
    ledger.reserve(Usage("1.h", "bio", 5))
    with pytest.raises(LedgerError, match="Connection refused"):
        reconcile(ledger, [record("E", "1.h")], host=Server({}, rc=1))
    assert ledger.balance("bio")[2:4] == (1000, 5)


def test_problems_are_named_and_the_rest_is_charged(ledger):
    log = [
        "garbage",
        record("E", "old.h", start=START - 1000),
        record("E", "1.h", project="chem"),
        record("E", "2.h", used="soon"),
        record("E", "3.h"),
        record("E", "4.h").partition(" end=")[0],
    ]
    repairs = reconcile(ledger, log, since=START, ask_server=False)
    assert [charge.job for charge in repairs.charged] == ["3.h"]
    for cause in ("'garbage'", "chem has no account", "'soon' is not a duration", "cut short"):
        assert sum(cause in problem for problem in repairs.problems) == 1
