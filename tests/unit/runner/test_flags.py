"""The flags that steer a run, tried in the sandbox."""

import re
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from ptl.utils.runner.schedule import recorder

DOC = Path(__file__).parents[3] / "doc"

UNSTEADY = """
    class TestA(unittest.TestCase):
        def test_1_fails(self): self.assertTrue(os.path.exists("mended"))
        def test_2_flaky(self):
            if not os.path.exists("tried"):
                open("tried", "w").close()
                self.fail("the first time")
        def test_3_passes(self): pass
    class TestB(unittest.TestCase):
        def test_4_passes(self): pass
"""


def test_retries_mark_a_flaky_test_and_failed_reruns_the_rest(folder):
    folder.write(UNSTEADY, "deep/pbs_suite.py")
    ran = folder.run("-f", "deep", "--retries", "2", "-p", "size=2")
    assert (ran.status, list(ran.verdicts.values())) == (1, ["FAIL", "PASS", "PASS", "PASS"])
    flaky = ran.results["test_2_flaky"]
    assert (flaky["flaky"], "the first time" in flaky["retried"][0]) == (True, True)
    assert len(ran.results["test_1_fails"]["retried"]) == 2
    assert "FLAKY    TestA.test_2_flaky" in ran.out

    # With a PBS on this machine, the last run's choice of the sandbox must still hold.
    (folder.path / "no-pbs.conf").write_text("PBS_SERVER=localhost\n")
    (folder.path / "mended").touch()
    again = folder.finish(folder.start("--failed"))
    assert (again.status, again.verdicts) == (0, {"test_1_fails": "PASS"})
    assert (again.data["cluster"], again.data["test_conf"]) == ("sandbox", {"size": "2"})
    last = folder.finish(folder.start("--failed"))
    assert (last.status, "Nothing to run" in last.out, last.data) == (0, True, again.data)


@pytest.mark.parametrize(
    ("flags", "verdicts", "said"),
    [
        ("--stop-on-failure", "FAIL", "--stop-on-failure, at TestA.test_1_fails"),
        ("--tc-failure-threshold 1", "FAIL SKIP SKIP PASS", "reached --tc-failure-threshold"),
        ("--cumulative-tc-failure-threshold 2", "FAIL FAIL", "2 not run"),
        ("--timeout 0", "", "reached its --timeout"),
    ],
)
def test_stopping_early(folder, call, flags, verdicts, said):
    folder.write(UNSTEADY)
    ran = folder.run(*flags.split())
    assert (" ".join(ran.verdicts.values()), ran.status) == (verdicts, 1)
    assert said in ran.out
    owed = 4 - verdicts.count("PASS")
    assert f"{owed} would run" in call("--failed", "--dry-run").out


def test_timeout_ends_the_running_test(folder, call, monkeypatch):
    folder.write("""
        class TestLong(unittest.TestCase):
            def tearDown(self): open("torn_down", "w").close()
            def test_a(self):
                open("began", "w").close()
                time.sleep(600)
            def test_b(self): self.fail()
    """)
    # The run's time is up as soon as the test has begun.
    clock = SimpleNamespace(time=time.time, monotonic=lambda: 5 * (folder.path / "began").exists())
    monkeypatch.setattr(recorder, "time", clock)
    ran = call("--cluster", "sandbox", "--timeout", "4")
    assert (ran.status, "1 timed out, 1 not run" in ran.out) == (1, True)
    assert "--timeout of 4 s during this test" in ran.out
    assert (folder.path / "torn_down").exists()


def test_failed_remembers_across_a_rerun_of_one_test(folder, call):
    folder.write(UNSTEADY)
    folder.write("class TestC(unittest.TestCase):\n def test_5(self): 1 / 0", "pbs_other.py")
    folder.run()
    assert folder.run("-t", "TestA.test_2_flaky").status == 0
    planned = re.findall(r"RUN +(\S+):", call("--failed", "--dry-run").out)
    assert sorted(planned) == ["TestA.test_1_fails", "TestC.test_5"]


def test_shuffle_prints_and_records_the_seed_of_its_order(folder, call):
    folder.write(UNSTEADY)
    ran = folder.run("--shuffle")
    seed = ran.data["seed"]
    assert f"Order: --shuffle {seed}\n" in ran.out
    planned = re.findall(r"RUN +\w+\.(\w+):", call("--shuffle", seed, "--dry-run").out)
    assert planned == list(ran.verdicts)


def test_each_round_has_its_own_fixtures_and_results(folder):
    folder.write("""
        class TestRounds(unittest.TestCase):
            @classmethod
            def setUpClass(cls):
                cls.rounds = getattr(cls, "rounds", 0) + 1
            def test_x(self):
                self.assertFalse(hasattr(self, "used"))
                self.used = True
                self.assertEqual(self.rounds, 1)
    """)
    ran = folder.run("--repeat-count", "2", "--repeat-delay", "0.1")
    rounds = ran.data["testsuites"]["TestRounds"]["testcases"]["test_x"]["results"]
    assert [rounds[number]["status"] for number in "12"] == ["PASS", "FAIL"]
    assert "2 != 1" in rounds["2"]["status_data"]
    assert list(ran.data["test_summary"]) == ["1", "2"]


def test_a_suite_is_split_among_clusters_that_work_at_once(folder):
    folder.write("""
        class TestTogether(PBSTestSuite):
            @classmethod
            def setUpClass(cls):
                super().setUpClass()
                cls.home = cls.server.pbs_conf["PBS_HOME"]
            def meet(self, mine, theirs):
                with open(mine, "w") as file:
                    file.write(self.home)
                while not os.path.exists(theirs):
                    time.sleep(0.02)
            def test_a(self): self.meet("a", "b")
            def test_b(self): self.meet("b", "a")
    """)
    ran = folder.run("-j", "2")
    assert (ran.status, ran.verdicts) == (0, {"test_a": "PASS", "test_b": "PASS"})
    assert folder.wait_for("a") != folder.wait_for("b")


def test_the_manuals_requirements_example_gets_the_clusters_that_it_asks_for(folder):
    folder.write(re.search(r"```python\n(.*?)```", (DOC / "requirements.md").read_text(), re.S)[1])
    ran = folder.run("--shard", "1/1", results="ptl_test_results_1_of_1.json")
    assert (ran.status, set(ran.verdicts.values())) == (0, {"PASS"})
    assert "moms=ptl01:ptl02," in ran.results["test_two_moms"]["hosts"]
    assert "moms=ptl02:ptl03:ptl04," in ran.results["test_three_moms_apart"]["hosts"]


def test_pdb_stops_with_the_cluster_intact_and_max_wait_caps_the_wait(folder):
    folder.write("""
        class TestStuck(PBSTestSuite):
            def test_stuck(self):
                job = self.server.submit(Job(TEST_USER, {ATTR_h: None}))
                self.server.expect(JOB, {"job_state": "R"}, id=job, max_attempts=100000)
    """)
    typed = "p 'state', self.server.status(JOB, id=job)[0]['job_state']\ncontinue\n"
    ran = folder.run("--pdb", "--max-wait", "3", typed=typed)
    assert (ran.status, ran.verdicts) == (1, {"test_stuck": "FAIL"})
    assert "(Pdb) ('state', 'H')" in ran.out


PLUGIN = """
    from nose.plugins import Plugin

    class Spy(Plugin):
        def wantMethod(self, method):
            return False if method.__name__ == "test_2_flaky" else None
        def addFailure(self, test, err): print("spy: failed", test.id())
        def addSuccess(self, test): print("spy: passed", test.id())
        def finalize(self, result): print("spy: ran", result.testsRun, len(result.failures))
"""
LOG_CONF = """
    [loggers]
    keys=root
    [handlers]
    keys=file
    [formatters]
    keys=
    [logger_root]
    handlers=file
    [handler_file]
    class=FileHandler
    args=("configured.log",)
"""


def test_nose_plugins_and_logging(folder):
    folder.write(UNSTEADY)
    folder.write(PLUGIN, "spy.py", header="")
    folder.write(LOG_CONF, "log.conf", header="")
    flags = "--user-plugins spy=Spy --log-conf log.conf -l error -F --verbose"
    ran = folder.run(*flags.split())
    assert [line for line in ran.out.splitlines() if line.startswith("spy:")] == [
        "spy: failed pbs_suite.TestA.test_1_fails",
        "spy: passed pbs_suite.TestA.test_3_passes",
        "spy: passed pbs_suite.TestB.test_4_passes",
        "spy: ran 3 1",
    ]
    assert "Starting TestB.test_4_passes on servers=ptl01" in ran.out
    assert re.search(r"^\d{4}-.* ERROR +The test raised", ran.out, re.M)
    assert "INFO" not in ran.out
    assert "The test raised" in (folder.path / "configured.log").read_text()
