"""Interactive jobs."""

from ptl.utils.pbs_testsuite import *


@tags("jobs")
@requirements(mock_mom=False)
class TestInteractive(PBSTestSuite):
    """``qsub -I``, with commands typed into the job's shell."""

    def test_typed_commands_run(self):
        """The commands run in the job's shell, and then the job ends."""
        path = self.du.create_temp_file(self.mom.hostname, asuser=TEST_USER)
        select = f"1:ncpus=1:host={self.mom.shortname}"
        job = Job(attrs={ATTR_inter: "", "Resource_List.select": select})
        job.interactive_script = [("echo $((6 * 7))", "42"), (f"echo $PBS_JOBID > {path}", ".*")]
        jid = self.server.submit(job)
        self.server.expect(JOB, "queue", op=UNSET, id=jid)
        self.assertEqual(self.mom.cat(path, sudo=True)["out"], [jid])

    def test_refusal(self):
        """A refused interactive job raises as any other does."""
        with self.assertRaises(PbsSubmitError) as refusal:
            self.server.submit(Job(attrs={ATTR_inter: "", ATTR_queue: "nowhere"}))
        self.assertEqual(refusal.exception.msg, ["qsub: Unknown queue"])
