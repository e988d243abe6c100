"""Submitting jobs and controlling them."""

from ptl.utils.pbs_testsuite import *


@tags("jobs")
class TestJobs(PBSTestSuite):
    """A job's life, as its owner and the logs see it."""

    @tags("smoke")
    def test_runs_and_is_deleted(self):
        """A job runs as its owner on one of the MoMs, and is gone once deleted."""
        job = Job(TEST_USER, {ATTR_N: "first"})
        jid = self.server.submit(job)
        self.server.expect(JOB, {ATTR_state: "R", ATTR_N: "first"}, id=jid)
        self.assertEqual(job.attributes[ATTR_owner].partition("@")[0], str(TEST_USER))
        self.assertIn(job.get_vnodes()[0], self.moms.keys())
        self.server.delete(jid, wait=True)
        self.server.expect(JOB, "queue", op=UNSET, id=jid, max_attempts=1)

    def test_finishes(self):
        """A finished job is in the history and the accounting log."""
        self.server.manager(MGR_CMD_SET, SERVER, {"job_history_enable": True})
        job = Job()
        job.set_sleep_time(1)
        jid = self.server.submit(job)
        self.server.expect(JOB, {ATTR_state: "F", ATTR_exit_status: 0}, id=jid, extend="x")
        self.server.accounting_match(f";E;{jid};")

    @requirements(mock_mom=False)
    def test_script(self):
        """A script's directives, variables and exit status all count."""
        self.server.manager(MGR_CMD_SET, SERVER, {"job_history_enable": True})
        job = Job(attrs={ATTR_v: "CODE=7"})
        job.create_script(["#!/bin/sh", "#PBS -N scripted", "exit $CODE", ""])
        jid = self.server.submit(job)
        wanted = {ATTR_state: "F", ATTR_N: "scripted", ATTR_exit_status: 7}
        self.server.expect(JOB, wanted, id=jid, extend="x")

    def test_hold_alter_release(self):
        """A held job can be changed, and runs once released."""
        jid = self.server.submit(Job(attrs={ATTR_h: None}))
        self.server.expect(JOB, {ATTR_state: "H", ATTR_h: "u"}, id=jid)
        self.server.alterjob(jid, {"Resource_List.walltime": 90})
        self.server.rlsjob(jid, USER_HOLD)
        self.server.expect(JOB, {ATTR_state: "R", "Resource_List.walltime": "00:01:30"}, id=jid)

    def test_dependency(self):
        """A job is held until the one that it depends on has succeeded."""
        first = Job(attrs={ATTR_h: None})
        first.set_sleep_time(1)
        first_id = self.server.submit(first)
        second_id = self.server.submit(Job(attrs={ATTR_depend: f"afterok:{first_id}"}))
        self.server.expect(JOB, {ATTR_state: "H"}, id=second_id)
        self.server.rlsjob(first_id, USER_HOLD)
        self.server.expect(JOB, {ATTR_state: "R"}, id=second_id)

    def test_array(self):
        """An array's subjobs run as far as there are cpus."""
        node = self.mom.shortname
        self.server.manager(MGR_CMD_SET, NODE, {"resources_available.ncpus": 2}, id=node)
        job = Job(attrs={ATTR_J: "1-3", "Resource_List.select": f"1:ncpus=1:host={node}"})
        jid = self.server.submit(job)
        for index, state in enumerate("RRQ", start=1):
            self.server.expect(JOB, {ATTR_state: state}, id=job.create_subjob_id(jid, index))
        self.server.expect(JOB, {ATTR_state: "B"}, id=jid)

    def test_too_big_to_run(self):
        """The scheduler says why a job waits."""
        jid = self.server.submit(Job(attrs={"Resource_List.select": "1:ncpus=9999"}))
        why = (MATCH_RE, "Insufficient amount of resource: ncpus")
        self.server.expect(JOB, {ATTR_state: "Q", ATTR_comment: why}, id=jid)

    def test_refusal(self):
        """A refusal carries the command's own words."""
        with self.assertRaises(PbsSubmitError) as refusal:
            self.server.submit(Job(attrs={ATTR_queue: "nowhere"}))
        self.assertEqual(refusal.exception.msg, ["qsub: Unknown queue"])

    @requirements(mock_mom=False)
    def test_stage_out(self):
        """The file arrives, though it may be on the storage host already."""
        value = self.mom.create_and_format_stageout_path(asuser=TEST_USER)
        source, host, target = re.split("[@:]", value)
        job = Job(TEST_USER, {ATTR_stageout: value})
        job.create_script(f"echo result > {source}")
        self.server.expect(JOB, "queue", op=UNSET, id=self.server.submit(job))
        self.assertEqual(self.du.cat(host, target)["out"], ["result"])
