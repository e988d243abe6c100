"""The mock MoM, which only pretends to run jobs."""

from ptl.utils.pbs_testsuite import *


@tags("mock")
@requirements(mock_mom=True)
class TestMockMom(PBSTestSuite):
    """Run these with ``--mock-mom``."""

    def test_sleep_becomes_walltime(self):
        """A sleeping job lasts as long as it would have slept, unless it has a walltime."""
        for attrs, walltime in (({}, "00:01:40"), ({"Resource_List.walltime": 300}, "00:05:00")):
            jid = self.server.submit(Job(attrs={ATTR_h: None, **attrs}))
            self.server.expect(JOB, {"Resource_List.walltime": walltime}, id=jid)

    def test_nothing_runs_after_a_restart(self):
        """A job that would fail succeeds, and uses what it asked for."""
        self.server.manager(MGR_CMD_SET, SERVER, {"job_history_enable": True})
        self.mom.restart()
        select = f"1:ncpus=1:mem=5mb:host={self.mom.shortname}"
        job = Job(attrs={"Resource_List.select": select, "Resource_List.walltime": 1})
        job.set_execargs("/bin/false")
        wanted = {ATTR_state: "F", ATTR_exit_status: 0, "resources_used.mem": "5mb"}
        self.server.expect(JOB, wanted, id=self.server.submit(job), extend="x")

    def test_delete_leaves_a_working_mom(self):
        """One job runs after another was deleted."""
        job = Job(attrs={"Resource_List.select": f"1:ncpus=1:host={self.mom.shortname}"})
        for _ in range(2):
            jid = self.server.submit(job)
            self.server.expect(JOB, {ATTR_state: "R"}, id=jid)
            self.server.delete(jid, wait=True)


@tags("mock")
@requirements(mock_mom=False)
class TestMockByHand(PBSTestSuite):
    """A test may start a mock MoM itself."""

    def test_revert_brings_back_a_real_mom(self):
        """After the revert, a job's exit status is its own again."""
        self.server.manager(MGR_CMD_SET, SERVER, {"job_history_enable": True})
        self.mom.restart(args=["-m"])
        self.mom.revert_to_defaults()
        job = Job(attrs={"Resource_List.select": f"1:ncpus=1:host={self.mom.shortname}"})
        job.set_execargs("/bin/false")
        self.server.expect(JOB, {ATTR_exit_status: 1}, id=self.server.submit(job), extend="x")
