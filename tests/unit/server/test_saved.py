"""Configurations that the first release saved still load."""

import subprocess
import sys
from pathlib import Path

SUITE = """
from pathlib import Path

from ptl.lib.cluster.current import current
from ptl.lib.cluster.reset.saved import SavedCluster
from ptl.sandbox.layout import ROOT_VARIABLE
from ptl.utils.pbs_testsuite import *

class TestSaved(PBSTestSuite):
    def sample(self, name):
        text = Path(self.conf["samples"], f"saved-{name}-v1.json").read_text()
        return text.replace("/SANDBOX", os.environ[ROOT_VARIABLE])

    def check(self):
        self.server.expect(QUEUE, {"queue_type": "Execution"}, id="kept", max_attempts=1)
        self.server.manager(MGR_CMD_EXPORT, HOOK, "application/x-python default", id="h")
        self.assertEqual(self.server.last_out, ["import pbs"])
        self.scheduler.parse_sched_config()
        self.assertEqual(self.scheduler.sched_config["round_robin"], "True ALL")
        self.assertEqual(self.mom.parse_config(), {"$logevent": "4095"})

    def test_cluster(self):
        current().restore(SavedCluster(self.sample("cluster")))
        self.check()

    def test_daemons(self):
        path = self.du.create_temp_file(body=self.sample("daemons"))
        for daemon in (self.server, self.scheduler, self.mom):
            daemon.load_configuration(path)
        self.check()
"""


def test_version_1_loads(tmp_path):
    (tmp_path / "pbs_saved.py").write_text(SUITE)
    argv = [sys.executable, "-m", "ptl.bin.pbs_benchpress", "--cluster", "sandbox"]
    argv += ["-f", "pbs_saved.py", "-p", f"samples={Path(__file__).parent}"]
    done = subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True)
    assert "2 passed in" in done.stdout, done.stdout + done.stderr
