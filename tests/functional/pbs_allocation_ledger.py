"""The allocation ledger, bound to PBS."""

import contextlib
import tempfile

from ptl.utils.pbs_allocation import Ledger, LedgerError, install_hooks, reconcile, remove_hooks
from ptl.utils.pbs_testsuite import *

REJECT = """
import pbs
if int(pbs.event().job.run_count) <= %d:
    pbs.event().reject("not this time")
"""
CPUS = 1
WALLTIME = 100


@tags("allocation")
class TestAllocationLedger(PBSTestSuite):
    """The project can afford one hold and a few short runs, so a leaked hold freezes it."""

    def setUp(self):
        super().setUp()
        if not self.du.is_localhost(self.server.hostname):
            self.skipTest("the ledger must be on the server's host: run this suite there")
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.ledger = Ledger(os.path.join(folder.name, "ledger.db"))
        self.addCleanup(self.ledger.close)
        self.funds = 2 * CPUS * WALLTIME - 1
        self.ledger.deposit("bio", self.funds)
        self.server.manager(MGR_CMD_SET, SERVER, {"job_history_enable": "True"})

    def tearDown(self):
        remove_hooks(self.ledger)
        super().tearDown()

    def submit(self, seconds, attrs=None):
        asked = {"Resource_List.ncpus": CPUS, "Resource_List.walltime": WALLTIME}
        job = Job(TEST_USER, {ATTR_project: "bio", **asked, **(attrs or {})})
        job.set_sleep_time(seconds)
        return self.server.submit(job)

    def set_scheduling(self, on):
        self.server.manager(MGR_CMD_SET, SERVER, {"scheduling": str(on)})

    def reject_starts(self, count):
        hook = {"event": "execjob_begin", "enabled": "True"}
        self.server.create_import_hook("reject", hook, REJECT % count, wait_for_moms=True)

    def refused_start(self, jid, count):
        """Have the job sent to the MoM, which sends it back."""
        with contextlib.suppress(PbsRunError):
            self.server.runjob(jid, self.mom.shortname)
        self.server.expect(JOB, {"job_state": "Q", "run_count": count}, id=jid)

    def wait_until_finished(self, jid):
        self.server.expect(JOB, {"job_state": "F"}, id=jid, extend="x")

    def held(self):
        return [(hold.job, hold.amount) for hold in self.ledger.holds()]

    def charges(self):
        entries = self.ledger.statement().entries
        return [(each.job, each.run, -each.amount) for each in entries if each.action == "charge"]

    def cost(self, jid):
        return CPUS * int(self.server.job_usage(jid, source="accounting")["walltime"])

    def test_rejected_three_times(self):
        """A job that its MoM rejects three times never has two holds, and is charged once."""
        install_hooks(self.ledger, sweep_seconds=3600)
        self.reject_starts(3)
        self.set_scheduling(False)
        jid = self.submit(2)
        for count in (1, 2, 3):
            self.refused_start(jid, count)
            self.assertEqual(self.held(), [(jid, CPUS * WALLTIME)])
        self.set_scheduling(True)
        self.wait_until_finished(jid)
        self.assertEqual(self.held(), [])
        self.assertGreater(self.cost(jid), 0)
        self.assertEqual(self.charges(), [(jid, 4, self.cost(jid))])
        self.assertEqual(self.ledger.balance("bio").available, self.funds - self.cost(jid))

    def test_deleted_after_a_refused_start(self):
        """The sweep releases the hold of a job that was deleted before it ever ran."""
        install_hooks(self.ledger, sweep_seconds=2)
        self.reject_starts(1)
        self.set_scheduling(False)
        jid = self.submit(2)
        self.refused_start(jid, 1)
        self.server.delete(jid, wait=True)
        deadline = time.monotonic() + 60
        while self.held() and time.monotonic() < deadline:
            time.sleep(0.2)
        self.assertEqual((self.held(), self.charges()), ([], []))

    def test_no_funds(self):
        """Without funds a job stays queued and says why; after a deposit it runs."""
        install_hooks(self.ledger)
        jid = self.submit(WALLTIME, {"Resource_List.walltime": 10 * WALLTIME})
        why = (MATCH_RE, "Insufficient balance")
        self.server.expect(JOB, {"job_state": "Q", "comment": why}, id=jid)
        self.assertEqual(self.held(), [])
        self.ledger.deposit("bio", 10 * CPUS * WALLTIME)
        self.server.expect(JOB, {"job_state": "R"}, id=jid)
        self.assertEqual(self.held(), [(jid, 10 * CPUS * WALLTIME)])

    @requirements(mock_mom=False)
    def test_rerun(self):
        """A requeued job gives up its hold, and each of its runs is charged."""
        install_hooks(self.ledger)
        jid = self.submit(WALLTIME)
        self.server.expect(JOB, {"job_state": "R"}, id=jid)
        self.set_scheduling(False)
        self.server.rerunjob(jid)
        self.server.expect(JOB, {"job_state": "Q"}, id=jid)
        self.assertEqual(self.held(), [])
        self.set_scheduling(True)
        self.server.expect(JOB, {"job_state": "R", "run_count": 2}, id=jid)
        self.server.delete(jid)
        self.wait_until_finished(jid)
        self.assertEqual(self.held(), [])
        self.assertEqual([charge[:2] for charge in self.charges()], [(jid, 1), (jid, 2)])

    @requirements(mock_mom=False)
    def test_charge_only(self):
        """Going over to charge-only ends holds and the check of funds, but not charges."""
        install_hooks(self.ledger)
        install_hooks(self.ledger, charge_only=True)
        with self.assertRaisesRegex(LedgerError, "another ledger"):
            remove_hooks(Ledger("other.db"))
        jid = self.submit(1, {"Resource_List.walltime": 10 * WALLTIME})
        self.wait_until_finished(jid)
        self.assertEqual(self.charges(), [(jid, 1, self.cost(jid))])

    def test_reconcile(self):
        """Jobs that the hooks never saw get their charge and their hold, once."""
        ended = self.submit(1)
        self.wait_until_finished(ended)
        running = self.submit(WALLTIME)
        self.server.expect(JOB, {"job_state": "R"}, id=running)
        for _ in range(2):
            reconcile(self.ledger)
            # The log may also have a job of the test before, which ended as this one began.
            ours = [charge for charge in self.charges() if charge[0] in (ended, running)]
            self.assertEqual(ours, [(ended, 1, self.cost(ended))])
            self.assertEqual(self.held(), [(running, CPUS * WALLTIME)])
