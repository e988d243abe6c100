"""The defaults that jobs get on a Cray or the ALPS simulator."""

from ptl.utils.pbs_crayutils import CrayUtils
from ptl.utils.pbs_testsuite import *

SELECT = "Resource_List.select"


@tags("cray")
@requirements(platform=["cray", "craysim"])
class TestCrayDefaults(PBSTestSuite):
    """Run these with ``--cluster sandbox --platform craysim``, or on a login node."""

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
        self.assertEqual(cray.num_compute_vnodes(self.server), cray.count_node_state("UP  B"))
