"""Many jobs on a mock MoM, written with only the calls that upstream PTL has too."""

import contextlib
import math
import time

from ptl.lib.pbs_testlib import JOB, MGR_CMD_SET, NODE, SERVER, Job
from ptl.utils.pbs_testsuite import PBSTestSuite, timeout
from ptl.utils.pbs_testusers import TEST_USER


class TestMockJobs(PBSTestSuite):
    """``-p jobs=N`` sets the size; ``-p vnodes=N`` gives each MoM so many, to share the jobs."""

    nudges = False

    @contextlib.contextmanager
    def phase(self, name):
        start = time.monotonic()
        yield
        figures = dict.fromkeys(("mean", "minimum", "maximum"), time.monotonic() - start)
        figures["std_dev"] = 0
        self.set_test_measurements({"test_measure": name, "unit": "sec", "test_data": figures})

    @timeout(7200)
    def test_1_many_jobs(self):
        """Submit in a plain loop, wait until all run, read their status, and clean up."""
        count = int(self.conf.get("jobs", 10000))
        vnodes = int(self.conf.get("vnodes", 1))
        cpus = {"resources_available.ncpus": math.ceil(count / vnodes / len(self.moms))}
        for mom in self.moms.values():
            if vnodes > 1:
                mom.create_vnodes(cpus, vnodes, sharednode=False, usenatvnode=True, delall=False)
            mom.stop()
            mom.start(args=["-m"])
            self.server.expect(NODE, {"state": "free"}, id=mom.shortname)
            self.server.manager(MGR_CMD_SET, NODE, cpus, id=mom.shortname)
        self.server.manager(MGR_CMD_SET, SERVER, {"scheduling": "False"})
        with self.phase("submit"):
            for _ in range(count):
                self.server.submit(Job(TEST_USER, {"Resource_List.walltime": 7200}))
        with self.phase("wait"):
            self.server.manager(MGR_CMD_SET, SERVER, {"scheduling": "True"})
            self.server.expect(JOB, {"job_state=R": count}, interval=2)
        with self.phase("status"):
            self.assertEqual(len(self.server.status(JOB)), count)
        with self.phase("cleanup"):
            self.server.cleanup_jobs()

    def test_2_healthy_cluster(self):
        """The next test finds no jobs, and a MoM that really runs one."""
        self.assertEqual(self.server.status(JOB), [])
        id = self.server.submit(Job(TEST_USER))
        self.server.expect(JOB, {"job_state": "R"}, id=id)
        self.assertIn("session_id", self.server.status(JOB, id=id)[0])
