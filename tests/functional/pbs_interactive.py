"""Interactive jobs."""

from ptl.utils.pbs_testsuite import *


@tags("jobs")
@requirements(mock_mom=False)
class TestInteractive(PBSTestSuite):
    """``qsub -I``, with commands typed into the job's shell."""

    def test_typed_commands_run(self):
        """The last command's status is the job's."""
        self.server.manager(MGR_CMD_SET, SERVER, {"job_history_enable": True})
        job = Job(attrs={ATTR_inter: ""})
        job.interactive_script = [("echo $((6 * 7))", "42"), ("(exit 3)", ".*")]
        jid = self.server.submit(job)
        self.server.expect(JOB, {ATTR_state: "F", ATTR_exit_status: 3}, id=jid, extend="x")

    def test_refusal(self):
        """A refused interactive job raises as any other does."""
        with self.assertRaises(PbsSubmitError) as refusal:
            self.server.submit(Job(attrs={ATTR_inter: "", ATTR_queue: "nowhere"}))
        self.assertEqual(refusal.exception.msg, ["qsub: Unknown queue"])
