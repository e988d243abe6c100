"""The allocation ledger, bound to PBS."""

import contextlib
import io
import tempfile
from unittest import mock

from ptl.bin.pbs_alloc import main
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
        asked = {"Resource_List.select": f"ncpus={CPUS}", "Resource_List.walltime": WALLTIME}
        job = Job(TEST_USER, {ATTR_project: "bio", **asked, **(attrs or {})})
        job.set_sleep_time(seconds)
        return self.server.submit(job)

    def set_scheduling(self, on):
        self.server.manager(MGR_CMD_SET, SERVER, {"scheduling": str(on)})

    def set_cpus(self, count):
        cpus = {"resources_available.ncpus": count}
        self.server.manager(MGR_CMD_SET, NODE, cpus, id=self.mom.shortname)

    def pbs_alloc(self, *words, status=0):
        said = io.StringIO()
        with contextlib.redirect_stdout(said), contextlib.redirect_stderr(said):
            self.assertEqual(main(["--db", self.ledger.path, *words]), status, said.getvalue())
        return said.getvalue()

    def until(self, condition, what):
        deadline = time.monotonic() + 120
        while not condition():
            self.assertLess(time.monotonic(), deadline, f"waited in vain for {what}")
            time.sleep(0.5)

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
            self.assertIn(self.held(), ([(jid, CPUS * WALLTIME)], []))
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
        self.until(lambda: not self.held(), "the hold to go")
        self.assertEqual((self.held(), self.charges()), ([], []))

    def test_no_funds(self):
        """qsub refuses what can't be paid for, and takes it after a deposit."""
        install_hooks(self.ledger, sweep_seconds=3600)
        with self.assertRaisesRegex(PbsSubmitError, "needs 1000 credits, and project bio has 199"):
            self.submit(WALLTIME, {"Resource_List.walltime": 10 * WALLTIME})
        self.ledger.deposit("bio", 10 * WALLTIME)
        jid = self.submit(WALLTIME, {"Resource_List.walltime": 10 * WALLTIME})
        self.server.expect(JOB, {"job_state": "R"}, id=jid)
        self.assertEqual(self.held(), [(jid, 10 * WALLTIME)])

    def test_waiting_for_funds(self):
        """A job whose credits another job holds is held in PBS until a deposit."""
        install_hooks(self.ledger, sweep_seconds=3600)
        self.set_cpus(2)
        first = self.submit(WALLTIME)
        self.server.expect(JOB, {"job_state": "R"}, id=first)
        second = self.submit(WALLTIME)
        why = (MATCH_RE, "Insufficient balance")
        self.server.expect(JOB, {"job_state": "H", "comment": why}, id=second)
        self.assertIn("Released 1 job", self.pbs_alloc("deposit", "-p", "bio", "-z", "1"))
        self.server.expect(JOB, {"job_state": "R"}, id=second)
        self.assertEqual(self.held(), [(first, WALLTIME), (second, WALLTIME)])

    @requirements(skip_clock=True)
    def test_routed_job(self):
        """A job that is held in a routing queue goes on when the one before it ends."""
        install_hooks(self.ledger, sweep_seconds=3600)
        self.set_cpus(2)
        queue = {"queue_type": "r", "enabled": "True", "started": "True"}
        self.server.manager(MGR_CMD_CREATE, QUEUE, {**queue, "route_destinations": "workq"}, "in")
        first = self.submit(20, {ATTR_queue: "in"})
        self.server.expect(JOB, {"job_state": "R"}, id=first)
        second = self.submit(1, {ATTR_queue: "in"})
        self.server.expect(JOB, {"job_state": "H", "queue": "in"}, id=second)
        self.until(lambda: len(self.charges()) == 2, "both jobs to have run")

    @requirements(skip_clock=True)
    def test_new_file_under_the_hooks(self):
        """Jobs run while the ledger is missing, and the hooks take up a new one by themselves."""
        install_hooks(self.ledger, sweep_seconds=5)
        self.ledger.close()
        os.unlink(self.ledger.path)
        self.wait_until_finished(self.submit(1))
        self.server.log_match("going on without the ledger")
        self.ledger.deposit("bio", self.funds)
        jid = self.submit(15)
        self.until(lambda: self.ledger.is_charged(jid, 1), "the sweep to charge the job")

    @requirements(skip_clock=True)
    def test_array_runs_out(self):
        """An array that runs out midway delays no funded job, and goes on as credits return."""
        self.ledger.deposit("rich", 10**6)
        install_hooks(self.ledger, sweep_seconds=3600)
        self.set_cpus(4)
        self.set_scheduling(False)
        array = self.submit(20, {ATTR_J: "1-3"})
        funded = self.submit(999, {ATTR_project: "rich", "Resource_List.walltime": 999})
        self.set_scheduling(True)
        self.server.expect(JOB, {"job_state": "H"}, id=array, trigger_sched_cycle=False)
        self.server.expect(JOB, {"job_state": "R"}, id=funded, trigger_sched_cycle=False)
        self.assertEqual(len(self.held()), 2)
        self.until(lambda: len(self.charges()) >= 3, "all three subjobs to have run")

    @requirements(mock_mom=False, skip_clock=True)
    def test_restart_under_a_held_array(self):
        """The subjob that was refused doesn't keep its array from ending after a restart."""
        install_hooks(self.ledger)
        self.set_cpus(2)
        array = self.submit(20, {ATTR_J: "1-3"})
        self.server.expect(JOB, {"job_state": "H"}, id=array)
        self.server.restart()
        self.until(lambda: len(self.charges()) == 3, "all three subjobs to have run")
        self.wait_until_finished(array)

    @requirements(skip_clock=True)
    def test_unfunded_express_job(self):
        """An express job whose credits were taken away preempts nobody."""
        self.ledger.deposit("rich", 10**6)
        install_hooks(self.ledger, sweep_seconds=3600)
        self.set_cpus(1)
        queue = {"queue_type": "e", "enabled": "True", "started": "False", "Priority": 200}
        self.server.manager(MGR_CMD_CREATE, QUEUE, queue, id="express")
        funded = self.submit(30, {ATTR_project: "rich"})
        self.server.expect(JOB, {"job_state": "R"}, id=funded)
        # This is how another job would begin in qstat's usual listing.
        note = "NOTE='a\nJob Id: 9\n    project = rich'"
        express = self.submit(1, {ATTR_queue: "express", ATTR_v: note})
        self.pbs_alloc("withdraw", "-p", "bio", "-z", "150")
        self.server.manager(MGR_CMD_SET, QUEUE, {"started": "True"}, id="express")
        self.wait_until_finished(funded)
        self.server.accounting_match(f";z;{funded}", existence=False, max_attempts=1)
        self.server.expect(JOB, {"job_state": "H"}, id=express)
        remove_hooks(self.ledger)
        self.wait_until_finished(express)

    @requirements(skip_clock=True)
    def test_exclusive_job_with_a_raised_walltime(self):
        """The hold is for the whole node and follows the walltime, and so does the charge."""
        self.ledger.deposit("bio", 10_000)
        install_hooks(self.ledger, sweep_seconds=3600)
        self.set_cpus(4)
        jid = self.submit(30, {"Resource_List.place": "excl"})
        self.server.expect(JOB, {"job_state": "R", "substate": 42}, id=jid)
        self.assertEqual(self.held(), [(jid, 4 * WALLTIME)])
        with self.assertRaisesRegex(PbsAlterError, "Insufficient balance"):
            self.server.alterjob(jid, {"Resource_List.walltime": 99 * WALLTIME})
        self.server.alterjob(jid, {"Resource_List.walltime": 2 * WALLTIME})
        self.until(lambda: self.held() == [(jid, 8 * WALLTIME)], "the hold to grow")
        self.wait_until_finished(jid)
        self.assertEqual(self.charges(), [(jid, 1, 4 * self.cost(jid))])

    def test_members_accounts_and_own_balance(self):
        """Jobs can be charged by -A or by group. Only members may, and they see the balance."""
        self.ledger.deposit("grant", 500)
        self.ledger.set_members("grant", [str(TEST_USER)])
        install_hooks(self.ledger, charge_by="account")
        with self.assertRaisesRegex(PbsSubmitError, "not a member of project grant"):
            self.server.submit(Job(TEST_USER1, {ATTR_A: "grant", "Resource_List.walltime": 1}))
        self.wait_until_finished(self.submit(3, {ATTR_A: "grant"}))
        command = [sys.executable, "-m", "ptl.bin.pbs_alloc", "mybalance"]
        (line,) = self.du.run_cmd(cmd=command, runas=TEST_USER)["out"]
        self.assertIn(f"grant: {self.ledger.balance('grant').amount} available", line)
        self.assertLess(self.ledger.balance("grant").amount, 500)
        group = str(TEST_USER.groups[0])
        self.ledger.deposit(group, WALLTIME)
        install_hooks(self.ledger, charge_by="group")
        self.wait_until_finished(self.submit(3))
        self.assertLess(self.ledger.balance(group).amount, WALLTIME)

    def test_refused_installations(self):
        """A rate that PBS can't know, or hooks that can't run, leave the server as it was."""
        self.ledger.set_rate("ngpu", 20)
        with self.assertRaisesRegex(LedgerError, "PBS has no resource ngpu"):
            install_hooks(self.ledger)
        self.ledger.set_rate("ngpu", None)
        with (
            mock.patch.object(sys, "executable", "/no/such/python"),
            self.assertRaisesRegex(LedgerError, "cannot run the hooks.*/no/such/python"),
        ):
            install_hooks(self.ledger)
        self.assertEqual(remove_hooks(self.ledger), 0)
        install_hooks(self.ledger)
        self.assertIn("no number or size", self.pbs_alloc("rate", "arch", "1", status=1))
        self.pbs_alloc("rate", "mem", "1")

    @requirements(skip_clock=True)
    def test_restore(self):
        """After a restore, the sweep charges again what the backup lacks."""
        install_hooks(self.ledger, sweep_seconds=10)
        self.pbs_alloc("backup", f"{self.ledger.path}.copy")
        jid = self.submit(3)
        self.wait_until_finished(jid)
        self.ledger.deposit("bio", 5)
        self.pbs_alloc("restore", f"{self.ledger.path}.copy")
        self.until(lambda: self.ledger.is_charged(jid, 1), "the sweep to charge the job")
        self.assertEqual(self.ledger.balance("bio").amount, self.funds - self.cost(jid))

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
