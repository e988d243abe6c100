"""What a sweep does about the jobs that the server lists."""

import pytest

from ptl.utils.allocation import notes
from ptl.utils.allocation.binding.server import Server
from ptl.utils.allocation.binding.sweep import sweep_jobs
from ptl.utils.pbs_allocation import Repairs, Usage

CYCLE = "qmgr -c set sched default scheduling = True"


@pytest.fixture
def sweep(ledger, host):
    """Return a function that sweeps, and returns the commands that changed something."""
    ledger.deposit("bio", 1000)

    def run():
        host.commands.clear()
        sweep_jobs(ledger, Server(host), Repairs())
        return [
            each for each in host.commands if not each.startswith(("qalter", "qstat", "qmgr -c l"))
        ]

    return run


def test_only_unfunded_jobs_are_held_and_only_by_the_ledgers_type(sweep, host, ledger):
    ledger.deposit("closed", 1000)
    ledger.set_members("closed", ["bob"])
    host.add("funded", "Q", 300)
    host.add("operator's", "H", 300, Hold_Types="o")
    host.add("dear", "Q", 400)
    host.add("dependent", "H", 400, Hold_Types="s")
    host.add("1[].h", "B", 400, array_state_count="Queued:2 Running:1")
    host.add("2[].h", "B", 400, array_state_count="Queued:0 Running:1")
    host.add("nobody's", "Q", 1, project="typo")
    host.add("outsider's", "Q", 1, project="closed")
    host.add("routed", "Q", 400, queue_type="R")
    assert sweep() == ["qhold -h p dear dependent 1[].h nobody's outsider's"]
    assert "comment=pbs_alloc: amy is not a member of project closed" in host.commands[-1]


def test_a_deposit_releases_as_many_jobs_as_it_pays_for(sweep, host, ledger):
    for job, walltime in {"huge": 9000, "a": 400, "b": 400, "c": 400}.items():
        host.add(job, "H", walltime, Hold_Types="up")
    assert sweep() == []
    ledger.deposit("bio", 1400)
    assert sweep() == ["qrls -h p a b", CYCLE]
    with ledger.transaction() as db:
        assert notes.watched(db, "bio") == (1200, 1200)


def test_the_credits_of_a_refused_start_go_to_a_held_job(sweep, host, ledger):
    ledger.reserve(Usage("deleted", "bio", 1000))
    host.add("a", "H", 300, Hold_Types="p")
    assert (sweep(), ledger.holds()) == (["qrls -h p a", CYCLE], [])


def test_a_job_stays_held_until_its_whole_nodes_can_be_paid_for(sweep, host, ledger):
    host.add("a", "H", 100, Hold_Types="p")
    with ledger.transaction() as db:
        notes.keep_need(db, "a", 300, 1200)
    assert sweep() == []
    host.add("a", "H", 50, Hold_Types="p")
    assert sweep() == ["qrls -h p a", CYCLE]


def test_a_routed_job_is_held_only_for_the_least_that_it_can_cost(sweep, host, ledger):
    ledger.set_rate("queue:low", "0.5")
    for job, walltime in {"no walltime": None, "cheap if low": 600, "dear": 700}.items():
        host.add(job, "H", walltime, Hold_Types="p", queue_type="R")
    assert sweep() == ["qrls -h p no walltime cheap if low", CYCLE]


def test_a_cycle_that_a_hook_ended_is_begun_again_once(sweep, ledger):
    with ledger.transaction() as db:
        notes.put(db, notes.CUT_SHORT, 1)
    assert sweep() == [CYCLE]
    assert sweep() == []


def test_jobs_are_released_although_others_cannot_be_held(sweep, host):
    host.add("dear", "Q", 400)
    host.add("a", "H", 300, Hold_Types="p")
    host.failing = ["qhold", "qalter"]
    assert sweep() == ["qhold -h p dear", "qrls -h p a", CYCLE]


def test_a_hold_follows_its_jobs_walltime_and_outlasts_a_suspension(sweep, host, ledger, clock):
    usage = Usage("a", "bio", 100, processors=4, run=2)
    with ledger.transaction() as db:
        notes.keep_plan(db, ledger.reserve(usage), usage)
    for walltime in (100, 2000, 50):
        host.add("a", "S", walltime)
        sweep()
        assert ledger.balance("bio").reserved == 4 * walltime
    for _ in range(30):
        clock.now += 30
        sweep()
        assert ledger.balance("bio").reserved == 200


def test_the_hold_of_a_job_without_a_walltime_grows(sweep, host, ledger):
    host.add("a", "R", None, **{"resources_used.walltime": "01:30:00"})
    sweep()
    assert ledger.balance("bio").reserved == 3 * 7200


def test_a_funded_job_is_not_held_for_a_backslash_that_qstat_doubles(sweep, host, ledger):
    ledger.deposit(r"DOM\lab", 1000)
    host.add("a", "Q", 300, project=r"DOM\\lab")
    assert sweep() == []
