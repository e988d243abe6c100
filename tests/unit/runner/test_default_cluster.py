"""With no cluster named and no pbs.conf: the sandbox is not timed, and an idle PBS is named."""

import pytest

from ptl.utils.clusters import providers
from ptl.utils.clusters.private import installation

PLAIN = """
class TestPlain(PBSTestSuite):
    def test_it(self):
        self.set_test_measurements({"latency": 1.5})
"""
TIMED = {
    "tag": "@tags('performance')\nclass TestTimed(PBSTestSuite):",
    "base": "class TestPerformance(PBSTestSuite): pass\nclass TestTimed(TestPerformance):",
    "nudges": "class TestTimed(PBSTestSuite):\n    nudges = False",
}


@pytest.mark.parametrize("how", TIMED)
def test_a_performance_suite_gets_the_sandbox_only_by_name(folder, call, how):
    folder.write(f"{TIMED[how]}\n    def test_it(self): pass\n")
    for flags in ([], ["--platform", "linux"]):
        assert "SKIP TestTimed.test_it: it takes timings" in call("--dry-run", *flags).out
    assert "1 would run" in call("--cluster", "sandbox", "--dry-run").out


def test_a_benchmarks_assertion_is_not_judged_by_the_models_speed(folder):
    folder.write(f"""{TIMED["base"]}
    def test_slow(self): self.assertLess(2, 1)
    def test_wrong(self): self.server.expect(SERVER, {{"total_jobs": 1}}, max_attempts=1)
class TestPlain(PBSTestSuite):
    def test_plain(self): self.assertLess(2, 1)
""")
    ran = folder.finish(folder.start("--cluster", "sandbox"))
    statuses = {name: result["status"] for name, result in ran.results.items()}
    assert statuses == {"test_slow": "SKIP", "test_wrong": "FAIL", "test_plain": "FAIL"}
    assert "PBS's speed, and a benchmark failed: 2 not less than 1" in ran.out


def test_any_other_suites_measurements_are_left_out(folder):
    folder.write(PLAIN)
    ran = folder.finish(folder.start())
    assert (ran.status, ran.results["test_it"]["measurements"]) == (0, [])
    assert "--cluster sandbox keeps them" in ran.out


@pytest.mark.parametrize("sudo", [False, True])
def test_the_run_says_how_to_use_an_installed_pbs(folder, call, monkeypatch, sudo):
    def install(name):
        for path in ("bin/qstat", "sbin/pbs_server.bin"):
            folder.write("", f"{name}/{path}")

    folder.write(PLAIN)
    monkeypatch.setattr(providers, "needs_sudo", lambda: sudo)
    monkeypatch.setattr(installation, "_DEFAULT_EXEC", f"{folder.path}/usual")
    monkeypatch.setenv("PATH", f"{folder.path}/my pbs/bin")
    assert "is installed" not in call("--dry-run").out
    end = ", under sudo\n" if sudo else "\n"
    install("my pbs")
    assert f"with --pbs-exec '{folder.path}/my pbs'{end}" in call("--dry-run").out
    install("usual")
    assert f"with --cluster private{end}" in call("--dry-run").out
    assert "is installed" not in call("--dry-run", "--cluster", "sandbox").out
