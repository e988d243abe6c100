"""A saved configuration loads on another cluster, whose paths and host names differ."""

import json
import subprocess
import sys

import pytest

from ptl.lib.cluster.reset.moved import moved, pair_hosts
from ptl.lib.core.errors import ClusterError
from ptl.utils.clusters.private.installation import find_installation

# What a private cluster's tests write is lost with its hosts, so the files go out as results.
SUITE = """
import json
from pathlib import Path

from ptl.lib.cluster.current import current
from ptl.lib.cluster.reset.saved import SavedCluster
from ptl.utils.pbs_testsuite import *

class TestSaved(PBSTestSuite):
    def setUp(self):
        super().setUp()
        self.shipped = self.hooks()

    def hooks(self):
        return {hook["id"] for hook in self.server.status(HOOK)}

    def daemons(self):
        return [self.server, self.scheduler, *self.moms.values()]

    def test_save(self):
        last = self.moms.values()[1]
        self.server.manager(MGR_CMD_CREATE, RSC, {"type": "long", "flag": "nh"}, id="seats")
        self.server.manager(MGR_CMD_SET, NODE, {"resources_available.seats": 3}, id=last.shortname)
        self.server.manager(MGR_CMD_CREATE, QUEUE, {"queue_type": "e"}, id="kept")
        self.server.create_import_hook("h", {"event": "queuejob"}, "import pbs  # one")
        self.scheduler.set_sched_config({"round_robin": "True ALL"})
        last.add_config({"$logevent": "4095"})
        path = self.du.create_temp_file()
        for daemon in self.daemons():
            daemon.save_configuration(path, "a")
        self.add_additional_data_to_report(
            {"daemons": Path(path).read_text(), "cluster": current().save()}
        )

    def check(self):
        first, last = self.moms.values()
        self.assertEqual(self.hooks(), self.shipped | {"h"})
        self.server.expect(QUEUE, {"queue_type": "Execution"}, id="kept", max_attempts=1)
        self.server.expect(NODE, {"resources_available.seats": 3}, id=last.shortname)
        self.server.manager(MGR_CMD_EXPORT, HOOK, "application/x-python default", id="h")
        self.assertEqual(self.server.last_out, ["import pbs  # one"])
        self.scheduler.parse_sched_config()
        self.assertEqual(self.scheduler.sched_config["round_robin"], "True ALL")
        self.assertEqual([first.parse_config(), last.parse_config()], [{}, {"$logevent": "4095"}])
        job = Job(TEST_USER, {"Resource_List.select": "2", "Resource_List.place": "scatter"})
        self.server.expect(JOB, {"job_state": "R"}, id=self.server.submit(job))

    def test_load_daemons(self):
        for daemon in self.daemons():
            daemon.load_configuration("daemons.json")
        self.check()

    def test_load_cluster(self):
        current().restore(SavedCluster(Path("cluster.json").read_text()))
        self.check()
"""


def run(folder, *argv):
    done = subprocess.run([sys.executable, "-m", *argv], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize(
    ("source", "target", "hosts"),
    [
        ("sandbox", "sandbox", "one:two"),
        ("sandbox", "sandbox", "two:three"),
        ("sandbox", "private", "red:blue"),
        ("private", "sandbox", "red:blue"),
    ],
)
def test_it_loads_elsewhere(tmp_path, source, target, hosts):
    if "private" in (source, target):
        try:
            find_installation(None)
        except ClusterError as error:
            pytest.skip(str(error))
    (tmp_path / "pbs_saved.py").write_text(SUITE)

    def on(kind, moms, word):
        pairs = f"servers={moms.partition(':')[0]},moms={moms}"
        return run(tmp_path, "ptl.bin.pbs_benchpress", "--cluster", kind, "-p", pairs, "-k", word)

    on(source, "one:two", "test_save")
    data = json.loads((tmp_path / "ptl_test_results.json").read_text())["additional_data"]
    for name, text in data.items():
        (tmp_path / f"{name}.json").write_text(text)
    assert "2 passed in" in (out := on(target, hosts, "test_load")), out


def test_pbs_config_restores_in_another_sandbox(tmp_path):
    config = f"{sys.executable} -m ptl.bin.pbs_config"
    for script in [
        f"qmgr -c 'create queue kept queue_type=e' && {config} --save saved.json",
        f"{config} --restore saved.json && qstat -Q kept",
    ]:
        run(tmp_path, "ptl.bin.pbs_sandbox", "run", "--", "sh", "-c", script)


def test_only_whole_names_are_replaced():
    saved = {"a": {"/p/x": "a.site a[0] u@a ab b-a x.a /q/a /pp"}, "hooks": {"h": "a /p"}}
    assert moved(saved, {"/p": "/new"}, {"a": "z"}) == {
        "z": {"/new/x": "z z[0] u@z ab b-a x.a /q/a /pp"},
        "hooks": {"h": "a /p"},
    }


def test_hosts_keep_their_names_and_each_needs_a_place():
    assert pair_hosts(["a", "b"], ["b", "c"]) == {"a": "c", "b": "b"}
    with pytest.raises(ValueError, match="no MoM to take the place of the one on b"):
        pair_hosts(["a", "b"], ["c"])
    with pytest.raises(ValueError, match="on a"):
        pair_hosts(["a"], ["c"], {"a": "server"})
