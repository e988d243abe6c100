"""The defaults that jobs get on a Cray or the ALPS simulator."""

from ptl.utils.pbs_crayutils import CrayUtils
from ptl.utils.pbs_testsuite import *

SELECT = "Resource_List.select"


@tags("cray")
@requirements(platform=["cray", "craysim"])
class TestCrayDefaults(PBSTestSuite):
    """Run these with ``--platform craysim`` on the sandbox or a private cluster, or on a Cray."""

    def vntype_of(self, job):
        self.server.expect(JOB, {ATTR_state: "R"}, id=self.server.submit(job))
        (vnode,) = self.server.status(NODE, id=job.get_vnodes()[0])
        return vnode["resources_available.vntype"]

    def test_plain_job(self):
        """A plain job runs on a compute node, which ALPS reserves for it."""
        job = Job()
        self.assertEqual(self.vntype_of(job), "cray_compute")
        self.assertEqual(job.attributes[SELECT], "1:ncpus=1:vntype=cray_compute")
        self.assertEqual(CrayUtils().count_node_summ("resv"), 1)

    def test_own_vntype(self):
        """A chunk that names a vntype keeps it."""
        job = Job(attrs={SELECT: "1:ncpus=1:vntype=cray_login"})
        self.assertEqual(self.vntype_of(job), "cray_login")

    def test_script_has_the_last_word(self):
        """No default overrides a script's own select."""
        job = Job()
        job.create_script("#PBS -l select=1:ncpus=1:vntype=cray_login\nsleep 100\n")
        self.assertEqual(self.vntype_of(job), "cray_login")

    def test_script_select_gets_a_vntype(self):
        """A script's select that names no place goes to compute nodes, and keeps its size."""
        job = Job()
        job.create_script("#PBS -l select=2:ncpus=1\naprun -B sleep 100\n")
        self.assertEqual(self.vntype_of(job), "cray_compute")
        (status,) = self.server.status(JOB)
        self.assertEqual(status[SELECT], "2:ncpus=1:vntype=cray_compute")

    def test_defaults_come_back(self):
        """A reset gives the scheduler and the server a Cray's defaults."""
        self.scheduler.set_sched_config({"resources": '"ncpus"'})
        self.server.manager(MGR_CMD_UNSET, SERVER, ATTR_restrict_res_to_release_on_suspend)
        self.scheduler.revert_to_defaults()
        self.server.revert_to_defaults(delnodes=False)
        self.assertRegex(self.scheduler.sched_config["resources"], "vnode, .*vntype, hbmem")
        self.server.expect(SERVER, {ATTR_restrict_res_to_release_on_suspend: "ncpus"})
        self.assertEqual(self.vntype_of(Job()), "cray_compute")

    @requirements(mock_mom=False)
    def test_executable(self):
        """An executable gets its arguments through ``aprun``."""
        self.server.manager(MGR_CMD_SET, SERVER, {"job_history_enable": True})
        job = Job()
        job.set_execargs("/bin/sh", ["-c", "exit 5"])
        self.server.expect(JOB, {ATTR_exit_status: 5}, id=self.server.submit(job), extend="x")

    def test_inventory(self):
        """PBS has a vnode for each compute node that is up in batch mode."""
        cray = CrayUtils()
        self.assertGreater(cray.count_node_state("UP  B"), 0)
        self.assertEqual(cray.num_compute_vnodes(self.server), cray.count_node_state("UP  B"))
