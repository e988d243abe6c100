"""A failure shows a hook's exception, and a skip for what isn't modelled shows the way round."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from ptl.lib.core.errors import ClusterError
from ptl.utils.clusters import providers
from ptl.utils.clusters.private.installation import find_installation
from ptl.utils.runner.settings import on_real_pbs


def has_pbs():
    try:
        return bool(find_installation(None))
    except ClusterError:
        return False


real = pytest.mark.skipif(not has_pbs(), reason="needs private clusters")

RAISING = r"""
BODY = "import pbs\n\njob = pbs.event().job\nshare = 1 / len(str(job.Account_Name)[:0])\n"

class TestHooks(PBSTestSuite):
    def test_server(self):
        self.server.create_import_hook("fair", {"event": "queuejob"}, BODY)
        self.server.submit(Job(TEST_USER))
    def test_mom(self):
        self.server.create_import_hook("fair", {"event": "execjob_begin"}, BODY)
        self.server.submit(Job(TEST_USER))
        self.mom.log_match("encountered an exception")
        self.fail("the job did not start")
    def test_then_none(self):
        self.fail("no hook")
"""
GAP = """
class TestGap(PBSTestSuite):
    def test_gap(self):
        self.server.manager(MGR_CMD_SET, SERVER, {"backfill_depth": int(self.conf["depth"])})
    def test_other(self):
        self.skipTest("not today")
"""
RUNNERS = {
    "pbs_benchpress": ["--cluster", "sandbox", "-p", "depth=2"],
    "pytest": ["--ptl-cluster", "sandbox", "--ptl-param", "depth=2"],
}


@pytest.mark.parametrize("kind", ["sandbox", pytest.param("private", marks=real)])
def test_a_failure_shows_the_hooks_exception_and_line(folder, kind):
    folder.write(RAISING)
    ran = folder.finish(folder.start("--cluster", kind, "--clock", "real"))
    for test, event in ("test_server", "queuejob"), ("test_mom", "execjob_begin"):
        said = ran.results[test]["status_data"]
        assert said.count(f"{event} hook 'fair' raised") == 1
        assert "ZeroDivisionError: division by zero" in said
        assert "line 4: share = 1 / len(" in said
        assert ("inferred" in said) == (kind == "private")
    assert "raised" not in ran.results["test_then_none"]["status_data"]


def shell(folder, command):
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    done = subprocess.run(command, cwd=folder.path, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("runner", RUNNERS)
def test_what_is_not_modelled_is_counted_apart_and_can_be_run_on_pbs(folder, runner):
    folder.write(GAP, name="my suites/pbs_gap.py")
    out = shell(folder, [runner, *RUNNERS[runner]])
    assert "1 skipped as not modelled" in out
    [command] = re.findall(r"(?m)^ *On real PBS: (.*)", out)
    assert "cluster private" in command
    if has_pbs():
        assert re.search(r"(?m)^(=+ )?1 passed in", shell(folder, ["sh", "-c", command]))


@pytest.mark.parametrize("runner", RUNNERS)
def test_only_who_needs_sudo_is_told_to_use_it(monkeypatch, runner):
    monkeypatch.setattr(providers, "needs_sudo", lambda: False)
    assert on_real_pbs([runner, "--version"]) == f"{runner} --version"
    monkeypatch.setattr(providers, "needs_sudo", lambda: True)
    sudo, *command = shlex.split(on_real_pbs([runner, "--version"]))
    assert sudo == "sudo"
    assert subprocess.run(command, env={}, capture_output=True).returncode == 0
