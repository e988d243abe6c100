"""Checks that would hold for an instant, or only of part of a log, don't pass."""

from ptl.utils.pbs_testsuite import *

TOO_BIG = {"Resource_List.ncpus": 9999}


class TestSettling(PBSTestSuite):
    """Each test makes a wrong check, and sees it fail."""

    def refuted(self, attrib, **how):
        with self.assertRaises(PtlExpectError):
            self.server.expect(JOB, attrib, max_attempts=1, **how)

    def submit(self, attrs=None):
        return self.server.submit(Job(TEST_USER, attrs))

    def command(self, name, *args, runas=TEST_USER):
        argv = [f"{self.server.pbs_conf['PBS_EXEC']}/bin/{name}", *args]
        return self.du.run_cmd(self.server.hostname, argv, runas=runas)["out"]

    def test_a_job_that_can_run_is_not_queued(self):
        """Whichever way it is asked."""
        for wrong in ({"job_state=Q": 1}, {"job_state": (NE, "R")}, {"job_state=R": 0}):
            self.submit()
            self.refuted(wrong)
            self.server.cleanup_jobs()

    def test_whoever_submitted_it(self):
        """PTL need not have heard of the request."""
        (jid,) = self.command("qsub", "--", "/bin/sleep", "100")
        self.refuted({"job_state": "Q"}, id=jid)

    def test_a_change_that_starts_no_cycle(self):
        """A job that an alteration lets run is not queued either."""
        jid = self.submit(TOO_BIG)
        self.server.expect(JOB, {"job_state": "Q"}, id=jid, max_attempts=1)
        self.command("qalter", "-l", "ncpus=1", jid)
        self.server.expect(JOB, {"job_state": "Q"}, id=jid, trigger_sched_cycle=False)
        self.refuted({"job_state": "Q"}, id=jid)

    def test_a_node_that_is_about_to_be_taken(self):
        """Whatever held before the last request is looked at again."""
        name = self.mom.shortname
        self.server.manager(MGR_CMD_SET, NODE, {"resources_available.ncpus": 1}, id=name)
        self.submit({"Resource_List.select": f"vnode={name}"})
        with self.assertRaises(PtlExpectError):
            self.server.expect(NODE, {"state": "free"}, id=name, max_attempts=1)

    def test_status_waits_for_the_scheduler(self):
        """What a test reads for itself is no earlier."""
        self.assertEqual(self.server.status(JOB, id=self.submit())[0]["job_state"], "R")

    @requirements(mock_mom=False)
    def test_what_a_start_brings(self):
        """A job that is starting doesn't lack a session."""
        self.refuted("session_id", op=UNSET, id=self.submit())

    def test_what_a_run_would_set(self):
        """A job that a change lets run doesn't lack a host, whichever way it is asked."""
        for by_id in (True, False):
            jid = self.submit(TOO_BIG)
            self.server.expect(JOB, {"job_state": "Q"}, id=jid)
            self.command("qalter", "-l", "ncpus=1", jid)
            self.refuted("exec_host", op=UNSET, id=jid if by_id else None)
            self.server.cleanup_jobs()

    @requirements(real_clock=True)
    def test_a_job_that_a_start_releases(self):
        """TCP holds back most of a MoM's answers for a tenth of a second, while all is asleep."""
        for _ in range(3):
            first = self.submit({ATTR_h: None})
            second = self.submit({ATTR_depend: f"after:{first}"})
            self.server.rlsjob(first, USER_HOLD)
            self.refuted({"job_state": "H"}, id=second)
            self.server.cleanup_jobs()

    def killed(self):
        jid = self.submit()
        self.server.expect(JOB, {"job_state": "R"}, id=jid)
        self.command("qsig", "-s", "KILL", jid)
        return jid

    @requirements(mock_mom=False)
    def test_a_job_that_has_been_killed(self):
        """The server shows it as running for a second more."""
        self.refuted({"job_state": "R"}, id=self.killed())
        self.killed()
        self.refuted({"job_state=R": 1})
        with self.assertRaises(PtlLogMatchError):
            self.server.accounting_match(f";E;{self.killed()};", existence=False)

    @requirements(mock_mom=False)
    def test_what_a_killed_job_held(self):
        """Its node, its queue and the server are about to be rid of it."""
        one = {"resources_assigned.ncpus": 1}
        for kind, name in ((NODE, self.mom.shortname), (QUEUE, "workq"), (SERVER, None)):
            self.killed()
            with self.assertRaises(PtlExpectError):
                self.server.expect(kind, one, id=name, max_attempts=1)

    def test_totals_that_a_run_will_change(self):
        """So it is with the server's counts, and with a selection."""
        self.submit()
        with self.assertRaises(PtlExpectError):
            self.server.expect(SERVER, {"state_count": (MATCH_RE, "Running:0")}, max_attempts=1)
        self.submit({"Resource_List.select": "ncpus=0:mem=1mb"})
        self.assertEqual(self.server.select({"job_state": "Q"}), [])

    @requirements(real_clock=True)
    def test_the_node_of_a_killed_mom(self):
        """The news is still on its way to the server."""
        self.mom.signal("-KILL")
        with self.assertRaises(PtlExpectError):
            self.server.expect(NODE, {"state": "free"}, id=self.mom.shortname, max_attempts=1)

    def test_a_line_that_is_about_to_be_written(self):
        """An absence is judged when PBS has acted."""
        with self.assertRaises(PtlLogMatchError):
            self.server.accounting_match(f";S;{self.submit()};", existence=False)

    def test_lines_that_have_scrolled_away(self):
        """Absence and ``allmatch`` see all of the test's lines."""
        start, jid = time.time(), self.submit()
        for _ in range(30):
            self.submit({ATTR_h: None})
        with self.assertRaises(PtlLogMatchError):
            self.server.log_match(f"{jid};Job Run", existence=False, starttime=start)
        self.assertEqual(len(self.server.log_match("Job Queued at", allmatch=True)), 31)

    def test_a_line_of_another_job(self):
        """``id`` picks the lines."""
        running, held = self.submit(), self.submit({ATTR_h: None})
        self.server.accounting_match(";S;", id=running)
        self.server.accounting_match(";S;", id=held, existence=False)
        with self.assertRaises(PtlLogMatchError):
            self.server.accounting_match(";S;", id=held, max_attempts=1)

    def test_a_dead_server_ends_a_wait(self):
        """However long the wait was to be."""
        self.server.stop()
        with self.assertRaisesRegex(PtlExpectError, "the server is not running"):
            self.server.expect(SERVER, {"scheduling": True}, max_attempts=100000)


class TestWithoutTheReset(PBSTestSuite):
    """A ``setUp`` that leaves out ``super()``."""

    def setUp(self):
        pass

    def alone_in_the_log(self):
        self.server.log_match("Job Queued at", existence=False, n="ALL")
        self.server.delete(self.server.submit(Job(TEST_USER, {ATTR_h: None})), wait=True)

    def test_one(self):
        """The other test's lines are not this one's."""
        self.alone_in_the_log()

    def test_two(self):
        """Whichever runs first."""
        self.alone_in_the_log()
