"""An existing cluster is somebody's. Here it is a sandbox that outlives the runs on it."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from ptl.lib.cluster.testrun import TestRun
from ptl.sandbox.host import Link
from ptl.sandbox.launch import Sandbox
from ptl.sandbox.layout import ROOT_VARIABLE, Shape

#: Imported by the runner and by its worker, so that both take the sandbox for their machine.
INSIDE = """
    from nose.plugins import Plugin
    from ptl.lib.cluster.current import current
    from ptl.utils.clusters.sandbox import SandboxCluster

    SandboxCluster.enter_worker(current().context)

    class Inside(Plugin): pass
"""
SUITE = """
    class TestSite(PBSTestSuite):
        def test_queues(self):
            self.set_test_measurements({"queues": [q["id"] for q in self.server.status(QUEUE)]})
        def test_waits(self):
            self.server.submit(Job(TEST_USER))
            with open("waiting", "w") as file:
                file.write("yes")
            time.sleep(600)
"""


class Site:
    def __init__(self, folder, sandbox):
        self.folder = folder
        self.layout = sandbox.layout
        self.host = Link(sandbox.layout, TestRun).resolve(None)
        self.env = os.environ | {ROOT_VARIABLE: str(self.layout.root)}

    def command(self, name, *args, user="root"):
        argv = [f"{self.layout.exec}/bin/{name}", *args]
        result = self.host.run(argv, user=user, cwd=self.layout.home(user))
        assert (result.rc, result.err) == (0, [])
        return result.out

    def start(self, test, *flags):
        flags += ("--user-plugins", "inside=Inside", "-p", "server=head,client=head")
        return self.folder.start("-t", f"TestSite.{test}", *flags, env=self.env)

    def unittest(self):
        command = [sys.executable, "-m", "unittest", "inside", "pbs_suite.TestSite.test_queues"]
        return subprocess.run(
            command, cwd=self.folder.path, env=self.env, capture_output=True, text=True
        )

    def run(self, *flags):
        return self.folder.finish(self.start("test_queues", *flags))


@pytest.fixture
def site(folder):
    folder.write(INSIDE, "inside.py", header="")
    folder.write(SUITE)
    sandbox = Sandbox(Shape("head", ("head",), ("head",), ("head",), "linux"))
    try:
        made = Site(folder, sandbox)
        made.command("qmgr", "-c", "create queue theirs queue_type=execution,priority=7")
        yield made
    finally:
        sandbox.close()


def queues(ran):
    assert ran.status == 0, ran.out + ran.err
    return sorted(ran.results["test_queues"]["measurements"][0]["queues"])


def test_the_configuration_is_saved_before_the_reset_and_can_be_put_back(site):
    before = site.command("qmgr", "-c", "print server")
    ran = site.run()
    assert ran.out.startswith("Cluster: the existing PBS (-p servers=head,")
    assert (queues(ran), ran.data["cluster"]) == (["workq"], "existing")
    saved = Path(site.folder.path, re.search(r"pbs_config --restore (\S+)", ran.out)[1])
    assert saved.stat().st_mode & 0o077 == 0
    restore = "import sys, ptl.bin.pbs_config as tool; sys.exit(tool.main())"
    command = [sys.executable, "-c", restore, "--restore", saved]
    subprocess.run(command, cwd=site.folder.path, env=site.env, check=True)
    assert sorted(site.command("qmgr", "-c", "print server")) == sorted(before)


def test_a_suite_that_unittest_runs_saves_the_configuration_too(site):
    bare = site.unittest()
    assert bare.returncode == 0, bare.stderr
    saved = Path(site.folder.path, re.search(r"pbs_config --restore (\S+)", bare.stderr)[1])
    assert "theirs" in saved.read_text()
    assert "theirs" not in str(site.command("qmgr", "-c", "print server"))


def test_the_current_setup_is_kept_if_asked(site):
    assert queues(site.run("--use-current-setup")) == ["theirs", "workq"]
    assert site.command("qmgr", "-c", "list queue theirs")


def test_other_peoples_jobs_are_left_alone_unless_forced(site):
    site.command("qmgr", "-c", "set server acl_roots=root")
    [job] = site.command("qsub", "-h", "--", "/bin/true")
    refused = site.run()
    assert (refused.status, refused.verdicts) == (3, {})
    assert "1 job of root" in refused.err
    assert "--force" in refused.err
    bare = site.unittest()
    assert (bare.returncode > 0, "1 job of root" in bare.stderr) == (True, True)
    assert site.command("qselect") == [job]
    assert queues(site.run("--force")) == ["workq"]


def test_a_second_run_is_refused_and_ctrl_c_leaves_no_job(site):
    first = site.start("test_waits")
    site.folder.wait_for("waiting")
    second = site.run()
    assert (second.status, f"process {first.pid}" in second.err) == (3, True)
    assert f"process {first.pid}" in site.unittest().stderr
    assert len(site.command("qselect")) == 1
    first.send_signal(signal.SIGINT)
    assert site.folder.finish(first).status == 130
    assert site.command("qselect") == []
