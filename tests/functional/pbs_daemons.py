"""Stopping and starting daemons, and what the next test then finds."""

from ptl.utils.pbs_testsuite import *


@tags("daemons")
class TestDaemons(PBSTestSuite):
    """One daemon at a time."""

    def test_mom(self):
        """A node is down while its MoM is."""
        self.mom.stop()
        self.assertFalse(self.mom.isUp(max_attempts=1))
        self.server.expect(NODE, {"state": (MATCH_RE, "down")}, id=self.mom.shortname)
        self.mom.start()
        self.assertTrue(self.mom.isUp(max_attempts=1))
        self.server.expect(NODE, {"state": "free"}, id=self.mom.shortname)

    def test_server(self):
        """A job outlives the server."""
        jid = self.server.submit(Job(attrs={ATTR_h: None}))
        self.server.restart()
        self.server.expect(JOB, {ATTR_state: "H"}, id=jid)

    def test_scheduler(self):
        """A job waits for the scheduler."""
        self.scheduler.stop()
        jid = self.server.submit(Job())
        self.server.expect(JOB, {ATTR_state: "Q"}, id=jid)
        self.scheduler.start()
        self.server.expect(JOB, {ATTR_state: "R"}, id=jid)

    def test_comm(self):
        """Jobs run again after the comm has restarted."""
        pid = self.comm.get_pid()
        self.comm.restart()
        self.assertNotIn(self.comm.get_pid(), (pid, None))
        self.server.expect(JOB, {ATTR_state: "R"}, id=self.server.submit(Job()))

    def test_init_script(self):
        """The init script restarts one daemon, and reports on it."""
        pid = self.mom.get_pid()
        self.mom.pi.restart_mom()
        self.assertTrue(self.mom.isUp())
        self.assertNotEqual(self.mom.get_pid(), pid)
        self.assertEqual(self.mom.pi.status_mom()["out"], [f"pbs_mom is pid {self.mom.get_pid()}"])


@tags("daemons")
class TestRecovery(PBSTestSuite):
    """Tests run in the order of their names: each odd one leaves a mess for the next."""

    def test_1_leaves_the_scheduler_out(self):
        """PBS restarts without the scheduler if ``pbs.conf`` says so."""
        self.server.pi.stop()
        self.du.set_pbs_config(self.server.hostname, confs={"PBS_START_SCHED": 0})
        self.server.pi.start()
        self.assertTrue(self.server.isUp())
        self.assertFalse(self.scheduler.isUp(max_attempts=1))

    def test_2_finds_the_scheduler(self):
        """The reset restores ``pbs.conf``."""
        self.assertEqual(self.du.parse_pbs_config(self.server.hostname)["PBS_START_SCHED"], "1")
        self.server.expect(JOB, {ATTR_state: "R"}, id=self.server.submit(Job()))

    def test_3_leaves_pbs_stopped(self):
        """The init script stops the server."""
        self.server.pi.stop()
        self.assertFalse(self.server.isUp(max_attempts=1))

    def test_4_finds_pbs_running(self):
        """The reset starts every daemon."""
        self.server.expect(JOB, {ATTR_state: "R"}, id=self.server.submit(Job()))
