"""A first suite: a job, a hook, and a job on two hosts."""

from ptl.utils.pbs_testsuite import *

NEEDS_WALLTIME = """
import pbs
event = pbs.event()
if event.job.Resource_List["walltime"] is None:
    event.reject("every job needs a walltime")
"""


class TestSitePolicy(PBSTestSuite):
    """Every test starts on a cluster at its defaults, with no jobs."""

    def test_job_runs(self):
        """A job runs."""
        jid = self.server.submit(Job(TEST_USER))
        self.server.expect(JOB, {"job_state": "R"}, id=jid)

    @requirements(mock_mom=False)
    def test_hook_wants_a_walltime(self):
        """The hook refuses a job without a walltime, and lets one with it through."""
        self.server.create_import_hook("walltime", {"event": "queuejob"}, NEEDS_WALLTIME)
        with self.assertRaises(PbsSubmitError) as refusal:
            self.server.submit(Job(TEST_USER))
        self.assertEqual(refusal.exception.msg, ["qsub: every job needs a walltime"])
        jid = self.server.submit(Job(TEST_USER, {"Resource_List.walltime": "00:05:00"}))
        self.server.expect(JOB, {"job_state": "R"}, id=jid)

    @requirements(num_moms=2)
    def test_job_spans_two_hosts(self):
        """A scattered job gets a host for each chunk."""
        job = Job(
            TEST_USER, {"Resource_List.select": "2:ncpus=1", "Resource_List.place": "scatter"}
        )
        self.server.expect(JOB, {"job_state": "R"}, id=self.server.submit(job))
        self.assertEqual(len(job.get_hosts()), 2)
