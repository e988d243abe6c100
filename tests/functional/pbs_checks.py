"""A check that is wrong fails, and one that is right passes."""

import functools

from ptl.utils.pbs_testsuite import *

MEM, NCPUS = "Resource_List.mem", "Resource_List.ncpus"
CYCLE_STARTED = "attributes set: scheduling = True"


class TestExpect(PBSTestSuite):
    """expect, counter and filter."""

    def held(self, name="first", ncpus=2):
        attrs = {ATTR_h: None, ATTR_N: name, MEM: "2mb", NCPUS: ncpus}
        return self.server.submit(Job(TEST_USER, attrs))

    def holds(self, attrib, **more):
        try:
            return self.server.expect(JOB, attrib, **{"max_attempts": 1, **more})
        except PtlExpectError:
            return False

    def test_operators(self):
        """Each operator holds up to its boundary, and not beyond."""
        jid = self.held()
        for name, op, right, wrong in [
            (NCPUS, LE, 2, 1),
            (NCPUS, GE, 2, 3),
            (NCPUS, LT, 3, 2),
            (MEM, EQ, 2048, 2049),
            (MEM, EQ, lambda kb: kb == 2048, lambda kb: kb > 2048),
            (ATTR_N, MATCH, "irs", "i.s"),
            (ATTR_N, MATCH_RE, "i.s", "^irs"),
        ]:
            self.assertTrue(self.holds({name: (op, right)}, id=jid), (name, op, right))
            self.assertFalse(self.holds({name: (op, wrong)}, id=jid), (name, op, wrong))

    def test_other_ways_to_name_an_attribute(self):
        """A list stands for its items with commas, and Resource_List for its resources."""
        jid = self.held()
        self.server.alterjob(jid, {ATTR_M: "ann@a,bob@b"})
        self.assertTrue(self.holds({ATTR_M: ["ann@a", "bob@b"]}, id=jid))
        self.assertTrue(self.holds("Resource_List", op=SET, id=jid))
        self.assertTrue(self.holds({"Resource_List": "ncpus=2"}, id=jid))
        self.assertFalse(self.holds({"Account_Name": "physics"}, id=jid))

    def test_every_condition_must_hold_unless_one_will_do(self):
        """Conditions are joined by AND, but for PTL_OR."""
        jid = self.held()
        half_right = {"job_state": "H", ATTR_N: "second"}
        self.assertFalse(self.holds(half_right, id=jid))
        self.assertTrue(self.holds(half_right, id=jid, attrop=PTL_OR))
        self.assertFalse(self.holds({**half_right, "job_state": "W"}, id=jid, attrop=PTL_OR))

    def test_several_jobs(self):
        """Each job of a list must match; counts and sums take in all."""
        first, second = self.held(), self.held("second", ncpus=3)
        self.assertTrue(self.holds({"job_state": "H"}, id=[first, second]))
        self.assertFalse(self.holds({ATTR_N: "first"}, id=[first, second]))
        self.assertTrue(self.holds({NCPUS: 5}, count=True))
        self.assertEqual(self.server.counter(JOB, NCPUS, grandtotal=True), {NCPUS: 5})
        self.assertEqual(self.server.counter(JOB, {"job_state": "Q"}), {"job_state=Q": 0})
        both = {"job_state": "H", ATTR_N: "second"}
        self.assertEqual(self.server.filter(JOB, both)["job_state=H"], [first, second])
        self.assertEqual(self.server.filter(JOB, both, attrop=PTL_AND)["job_state=H"], [second])

    def test_a_wait_is_not_cut_short(self):
        """It lasts its offset and its attempts, even for a job that is gone, if OR could hold."""
        jid, began = self.held(), time.monotonic()
        self.assertTrue(self.holds({"job_state": "H"}, id=jid, offset=1))
        self.assertGreaterEqual(time.monotonic() - began, 1)
        self.server.delete(jid, wait=True)
        began = time.monotonic()
        either = {"job_state": "R", ATTR_N: "first"}
        self.assertFalse(self.holds(either, id=jid, attrop=PTL_OR, max_attempts=3, interval=0.6))
        self.assertGreaterEqual(time.monotonic() - began, 2 * 0.6)

    def test_a_wait_starts_cycles_only_where_it_may(self):
        """Not with trigger_sched_cycle=False, nor while scheduling is off."""

        def cycles_started():
            try:
                return self.server.log_match(CYCLE_STARTED, n="ALL", max_attempts=1)
            except PtlLogMatchError:
                return None

        jid, brief = self.held(), {"max_attempts": 3, "interval": 0.01}
        self.assertFalse(self.holds({"job_state": "W"}, id=jid, trigger_sched_cycle=False, **brief))
        self.assertIsNone(cycles_started())
        self.server.expect(JOB, {ATTR_N: lambda _: bool(cycles_started())}, id=jid, interval=0.05)
        self.server.manager(MGR_CMD_SET, SERVER, {"scheduling": False})
        self.assertFalse(self.holds({"job_state": "W"}, id=jid, **brief))
        self.assertEqual(self.server.status(SERVER)[0]["scheduling"], "False")

    def test_a_server_that_is_down_satisfies_nothing(self):
        """No answer is not an absent attribute."""
        jid = self.held()
        self.server.stop()
        self.assertFalse(self.holds("Account_Name", op=UNSET, id=jid))


class TestLogMatch(PBSTestSuite):
    """log_match and log_lines."""

    def test_arguments(self):
        """Each argument narrows or widens the search."""
        before = time.time() - 2
        jobs = [self.server.submit(Job(TEST_USER, {ATTR_h: None})) for _ in range(2)]
        self.server.log_match(f"{jobs[1]};Job Queued")
        match = functools.partial(self.server.log_match, n="ALL", max_attempts=1)
        found = match("Job Queued.* of", regexp=True, allmatch=True)
        self.assertEqual([line.split(";")[4] for _, line in found], jobs)
        self.assertRaises(PtlLogMatchError, match, "Job Queued.* of")
        self.assertRaises(PtlLogMatchError, match, "Job Queued", endtime=before)
        self.assertRaises(PtlLogMatchError, match, "Job Queued", existence=False)
        first = self.server.log_lines("accounting", n=1, tail=False)
        self.assertEqual(first, self.server.log_lines("accounting", n="ALL")[:1])


class TestBaseline(PBSTestSuite):
    """What a test begins with, whatever the last one did."""

    def test_attributes(self):
        """A changed value comes back, as well as a removed one."""
        self.server.manager(MGR_CMD_SET, SERVER, {"flatuid": False, "log_events": 2047})
        self.server.manager(MGR_CMD_UNSET, SERVER, "operators")
        self.setUp()
        (server,) = self.server.status(SERVER)
        self.assertEqual((server["flatuid"], server["log_events"]), ("True", "511"))
        self.assertEqual(server["operators"], f"{OPER_USER}@*")
        self.assertIn(f"{MGR_USER}@*", server["managers"].split(","))

    @requirements(mock_mom=False)
    def test_no_trace_of_jobs(self):
        """Finished jobs go too, and so do a running job's process and its mark on the queue."""
        self.server.manager(MGR_CMD_SET, SERVER, {"job_history_enable": True})
        self.server.delete(self.server.submit(Job(TEST_USER, {ATTR_h: None})), wait=True)
        jid = self.server.submit(Job(TEST_USER))
        self.server.expect(JOB, {"job_state": "R"}, id=jid)
        session = self.server.status(JOB, id=jid)[0]["session_id"]
        self.tearDown()
        self.assertEqual(self.server.status(JOB, extend="x"), [])
        self.assertIn(ProcUtils().get_proc_state(self.mom.hostname, session), ("", "Z"))
        self.setUp()
        self.assertNotIn("resources_assigned.ncpus", self.server.status(QUEUE, id="workq")[0])

    @skipOnCray
    def test_files(self):
        """The scheduler's and the MoMs' files come back, and no others stay."""
        config, nodes = dict(self.scheduler.sched_config), len(self.server.status(NODE))
        prologue = f"{self.mom.pbs_conf['PBS_HOME']}/mom_priv/prologue"
        self.scheduler.set_sched_config({"round_robin": "True ALL"})
        self.mom.create_vnodes({"resources_available.ncpus": 1}, 2)
        self.du.run_cmd(self.mom.hostname, ["touch", prologue], sudo=True)
        self.assertTrue(self.du.isfile(self.mom.hostname, prologue, sudo=True))
        self.setUp()
        self.scheduler.parse_sched_config()
        self.assertEqual(self.scheduler.sched_config, config)
        self.assertEqual(len(self.server.status(NODE)), nodes)
        self.assertFalse(self.du.isfile(self.mom.hostname, prologue, sudo=True))

    def test_a_mom_rereads_its_files(self):
        """It is told to, where it needs no restart."""
        self.mom.add_config({"$max_check_poll": 20})
        began = time.time()
        self.mom.revert_to_defaults()
        self.mom.log_match("Log opened", starttime=began, max_attempts=5)

    def test_pbs_conf(self):
        """A setting that a test added goes, and daemons that may have read it are restarted."""
        host, pid = self.server.hostname, self.server.get_pid()
        self.du.set_pbs_config(host, confs={"PBS_LOCALLOG": 1})
        self.setUp()
        self.assertNotIn("PBS_LOCALLOG", self.du.parse_pbs_config(host))
        self.assertNotEqual(self.server.get_pid(), pid)
