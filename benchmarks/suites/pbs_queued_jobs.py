"""How PTL's own calls grow with the number of jobs. None runs, so the scheduler has no part."""

import time

from ptl.lib.pbs_testlib import JOB, MGR_CMD_SET, SERVER, Job
from ptl.utils.pbs_testsuite import PBSTestSuite, timeout
from ptl.utils.pbs_testusers import TEST_USER


class TestQueuedJobs(PBSTestSuite):
    """``-p jobs=N`` sets the size."""

    def timed(self, call, *args, **kwargs):
        start = time.monotonic()
        answer = call(*args, **kwargs)
        data = dict.fromkeys(("mean", "minimum", "maximum"), time.monotonic() - start)
        data["std_dev"] = 0
        measure = {"test_measure": call.__name__, "unit": "sec", "test_data": data}
        self.set_test_measurements(measure)
        return answer

    @timeout(7200)
    def test_calls(self):
        """Time each call once, and last the reset, which reads the log that they left."""
        count = int(self.conf.get("jobs", 10000))
        self.server.manager(MGR_CMD_SET, SERVER, {"scheduling": "False"})
        ids = self.timed(self.server.submit_many, Job(TEST_USER), count)
        self.timed(self.server.expect, JOB, {"job_state=Q": count})
        self.assertEqual(len(self.timed(self.server.status, JOB)), count)
        self.timed(self.server.log_match, f";{ids[-1]};Job Queued", n="ALL")
        self.timed(self.server.cleanup_jobs)
        self.timed(self.setUp)
        self.assertEqual(self.server.status(JOB), [])
