"""Deleting jobs, on both kinds of MoM and in both of the ways that their number calls for."""

# ruff: noqa: F403, F405
from ptl.utils.pbs_testsuite import *

#: More than cleanup_jobs ends one by one.
MANY = 120


class CleanupSuite(PBSTestSuite):
    """Room for many jobs on one MoM."""

    def setUp(self):
        super().setUp()
        self.node = self.mom.shortname
        self.server.manager(MGR_CMD_SET, NODE, {"resources_available.ncpus": MANY}, id=self.node)

    def run_jobs(self, count, attrs=None):
        """Start jobs on the MoM, and return their ids."""
        wanted = {
            "Resource_List.walltime": 3600,
            "Resource_List.select": f"ncpus=1:host={self.node}",
        }
        ids = self.server.submit_many(Job(TEST_USER, {**wanted, **(attrs or {})}), count)
        for id in ids:
            self.server.expect(JOB, {"job_state": "B" if "[" in id else "R"}, id=id)
        return ids

    def listed(self):
        return [job["id"] for job in self.server.status(JOB, "job_state")]


@tags("cleanup")
class TestMockCleanup(CleanupSuite):
    """A mock MoM ignores a plain deletion, and a forced one would crash it."""

    def setUp(self):
        super().setUp()
        self.mom.restart(args=["-m"])
        self.pid = self.mom.get_pid()

    def assert_mock_works(self):
        self.run_jobs(1)
        (command,) = self.mom.pu.get_proc_info(self.mom.hostname, pid=self.mom.get_pid())
        self.assertIn("-m", command.split())

    def test_delete(self):
        """Each way of deleting ends the named jobs, no others, and not the MoM."""
        plain, forced, short, kept = self.run_jobs(4)
        (array,) = self.run_jobs(1, {ATTR_J: "1-4"})
        self.server.expect(JOB, {"job_state=R": 8}, extend="t")
        self.server.delete(forced, extend="force", runas=ROOT_USER)
        self.assertNotIn(forced, self.listed())
        self.server.delete([plain, short.split(".")[0], array.replace("[]", "[1-2]")], wait=False)
        self.server.expect(JOB, {"job_state=R": 3}, extend="t")
        self.server.delete(array, wait=True)
        self.assertEqual(self.listed(), [kept])
        self.server.accounting_match(f";D;{plain};")
        self.assertEqual(self.mom.get_pid(), self.pid)

    def test_refused_delete(self):
        """A job whose deletion is refused runs on; the others in the request end."""
        (theirs,) = self.run_jobs(1)
        own = self.server.submit(Job(TEST_USER1, {"Resource_List.walltime": 3600}))
        self.server.expect(JOB, {"job_state": "R"}, id=own)
        with self.assertRaises(PbsDeleteError):
            self.server.delete([theirs, own], runas=TEST_USER1)
        self.server.expect(JOB, "queue", op=UNSET, id=own)
        self.server.expect(JOB, {"job_state": "R"}, id=theirs, max_attempts=1)

    def test_few_jobs(self):
        """Running, held and finished jobs go, and the MoM is not restarted."""
        self.server.manager(MGR_CMD_SET, SERVER, {"job_history_enable": "True"})
        self.server.delete(self.run_jobs(3)[0], wait=True)
        self.run_jobs(1, {ATTR_J: "1-3"})
        self.server.submit(Job(TEST_USER, {ATTR_h: None}))
        self.server.cleanup_jobs()
        self.assertEqual(self.server.status(JOB, extend="x"), [])
        self.assertEqual(self.mom.get_pid(), self.pid)
        self.assert_mock_works()

    def test_many_jobs(self):
        """The MoM comes back as a mock, with scheduling on."""
        self.run_jobs(MANY)
        self.server.cleanup_jobs()
        self.assertEqual(self.listed(), [])
        self.assert_mock_works()

    def test_frozen_mom(self):
        """A MoM that cannot answer does not hold up the cleanup."""
        self.run_jobs(2)
        self.mom.signal("-STOP")
        self.server.cleanup_jobs()
        self.assertEqual(self.listed(), [])
        self.assert_mock_works()


@tags("cleanup")
@requirements(mock_mom=False)
class TestRealCleanup(CleanupSuite):
    """No process of a job outlives cleanup_jobs."""

    def sessions(self, ids):
        return {self.server.status(JOB, id=id)[0]["session_id"] for id in ids}

    def alive(self):
        rows = self.du.run_cmd(self.mom.hostname, ["ps", "-eo", "sid=,state="])["out"]
        return {sid for sid, state in map(str.split, rows) if state != "Z"}

    def test_running_and_queued(self):
        """The server's counts and scheduling are as before."""
        counts = self.server.status(SERVER)[0]["state_count"]
        sessions = self.sessions(self.run_jobs(5))
        self.server.submit_many(Job(TEST_USER, {"Resource_List.ncpus": MANY}), MANY)
        self.assertLessEqual(sessions, self.alive())
        self.server.cleanup_jobs()
        self.assertFalse(sessions & self.alive())
        (server,) = self.server.status(SERVER)
        self.assertEqual((server["total_jobs"], server["scheduling"]), ("0", "True"))
        self.assertEqual(server["state_count"], counts)

    def test_refusal_in_bulk(self):
        """submit_many says which jobs it leaves to be deleted."""
        jobs = [Job(TEST_USER), Job(TEST_USER, {ATTR_queue: "nowhere"}), Job(TEST_USER)]
        with self.assertRaises(PbsSubmitError) as caught:
            self.server.submit_many(jobs, 2)
        self.assertEqual(caught.exception.msg, ["qsub: Unknown queue"])
        self.assertEqual((caught.exception.rv, len(caught.exception.rv)), (self.listed(), 2))

    def test_dead_mom(self):
        """With no MoM to end them, PTL kills the jobs' processes."""
        sessions = self.sessions(self.run_jobs(2))
        self.mom.stop("-KILL")
        self.server.cleanup_jobs()
        self.assertEqual(self.listed(), [])
        self.assertFalse(sessions & self.alive())
