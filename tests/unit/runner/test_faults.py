"""Time limits, signals, dead workers and wrecked clusters, provoked in the sandbox."""

import os
import signal
import time

import psutil
import pytest

from ptl.utils.runner.results import results_file
from ptl.utils.runner.results.model import Run

LIMITS = """
    from ptl.utils.plugins.ptl_test_runner import TimeOut

    class TestLimits(unittest.TestCase):
        def tearDown(self):
            with open("torn_down", "a") as file:
                print(self._testMethodName, file=file)
            if self._testMethodName == "test_tear_down_hangs":
                time.sleep(600)
        def test_swallows(self):
            try:
                time.sleep(600)
            except Exception:
                pass
        def test_catches_by_name(self):
            with self.assertRaisesRegex(TimeOut, "^Timed out after 1 second$"):
                time.sleep(600)
        def test_hung_command(self):
            DshUtils().run_cmd(cmd=["sleep", "600"])
        def test_in_sub_tests(self):
            for number in range(600):
                with self.subTest(number=number):
                    time.sleep(600)
        @unittest.expectedFailure
        def test_not_expected(self):
            time.sleep(600)
        @timeout(600)
        def test_raised(self):
            time.sleep(1.2)
        def test_tear_down_hangs(self): pass
"""


def test_time_limits(folder):
    folder.write(LIMITS)
    ran = folder.run("-p", "default-testcase-timeout=1")
    passing = {"test_catches_by_name", "test_raised"}
    assert ran.status == 1
    assert len(ran.verdicts) == 7
    for test, result in ran.results.items():
        assert result["status"] == ("PASS" if test in passing else "TIMEDOUT"), test
        assert test in passing or result["status_data"].count("Timed out after 1 second") == 1
    assert (folder.path / "torn_down").read_text().split() == sorted(ran.verdicts)


def test_the_run_outlives_its_worker_and_its_cluster(folder):
    folder.write("""
        import shutil, signal

        class TestA(unittest.TestCase):
            def test_deaf(self):
                signal.signal(signal.SIGALRM, signal.SIG_IGN)
                time.sleep(600)
            @timeout(600)
            def test_dies(self):
                os.kill(os.getpid(), signal.SIGKILL)

        @timeout(600)
        class TestB(PBSTestSuite):
            def tearDown(self): pass
            def test_wrecks(self):
                self.server.stop()
                shutil.rmtree(self.server.pbs_conf["PBS_HOME"])

        @timeout(600)
        class TestC(PBSTestSuite):
            def test_after(self):
                self.server.expect(JOB, {"job_state": "R"}, self.server.submit(Job(TEST_USER)))
    """)
    ran = folder.run("-p", "default-testcase-timeout=0.5")
    assert ran.status == 1
    assert [ran.verdicts[f"test_{name}"] for name in ("deaf", "dies", "after")] == [
        "TIMEDOUT",
        "ERROR",
        "PASS",
    ]
    assert "ended with signal SIGKILL" in ran.results["test_dies"]["status_data"]
    assert "Replacing the cluster that could not be reset for TestC.test_after" in ran.out


WAITING = """
    def note(name, text="yes"):
        with open(name, "w") as file:
            file.write(text)

    class TestWaiting(PBSTestSuite):
        def test_a_done(self): pass
        def test_b_waits(self):
            self.server.submit(Job(TEST_USER))
            note("waiting", self.server.pbs_conf["PBS_HOME"])
            try:
                time.sleep(600)
            except Exception:
                note("swallowed")
        def test_c_never(self): pass
        def tearDown(self):
            if self._testMethodName == "test_b_waits":
                note("tearing_down")
                time.sleep(int(self.conf.get("linger", 0)))
            super().tearDown()
"""


class Waiting:
    """A run that is in the middle of its second test."""

    def __init__(self, folder, *flags):
        folder.write(WAITING)
        self.process = folder.start("--cluster", "sandbox", *flags)
        self.home = folder.wait_for("waiting")
        self.family = psutil.Process(self.process.pid).children(recursive=True)

    def send(self, number):
        os.killpg(self.process.pid, number)

    def left_behind(self):
        deadline = time.monotonic() + 60
        while True:
            left = [self.home] * os.path.exists(self.home) + list(filter(_alive, self.family))
            if not left or time.monotonic() > deadline:
                return left
            time.sleep(0.05)


def _alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_ctrl_c_tears_down_and_writes_the_results(folder, number, status):
    waiting = Waiting(folder)
    waiting.send(number)
    ran = folder.finish(waiting.process)
    assert (ran.status, ran.verdicts, ran.data["not_run"]) == (status, {"test_a_done": "PASS"}, 2)
    assert f"interrupted by {number.name}" in ran.out
    assert (folder.path / "tearing_down").exists()
    assert not (folder.path / "swallowed").exists()
    assert waiting.left_behind() == []


def test_ctrl_c_does_not_wait_for_a_tear_down_that_hangs(folder):
    waiting = Waiting(folder, "-p", "linger=500")
    waiting.send(signal.SIGINT)
    ran = folder.finish(waiting.process)
    assert (ran.status, ran.verdicts) == (130, {"test_a_done": "PASS"})
    assert waiting.left_behind() == []


def test_a_second_ctrl_c_leaves_at_once(folder):
    waiting = Waiting(folder, "-p", "linger=500")
    waiting.send(signal.SIGINT)
    folder.wait_for("tearing_down")
    waiting.send(signal.SIGINT)
    ran = folder.finish(waiting.process)
    assert (ran.status, ran.verdicts) == (130, {"test_a_done": "PASS"})
    assert "Results:" not in ran.out
    assert waiting.left_behind() == []


def test_after_sigkill_the_results_hold_every_finished_test(folder, call):
    (folder.path / "j.xml").write_text("green")
    waiting = Waiting(folder, "--junit-xml", "j.xml")
    waiting.process.kill()
    ran = folder.finish(waiting.process)
    assert (ran.verdicts, ran.data["not_run"]) == ({"test_a_done": "PASS"}, 2)
    assert "was killed" in ran.data["stopped"]
    assert "incomplete_run" in (folder.path / "j.xml").read_text()
    assert "2 would run" in call("--failed", "--dry-run").out
    assert waiting.left_behind() == []


def test_a_sandbox_that_dies_is_an_error(folder):
    folder.write("""
        import psutil

        class TestEngine(PBSTestSuite):
            def tearDown(self): pass
            def test_a_dies(self):
                family = psutil.Process().parent().children()
                [engine] = [each for each in family if "sandbox.engine" in str(each.cmdline())]
                engine.kill()
                while engine.status() != psutil.STATUS_ZOMBIE:
                    time.sleep(0.01)
                self.skipTest("whatever the test concludes")
            def test_b_after(self): self.assertTrue(self.server.isUp())
    """)
    ran = folder.run()
    assert (ran.status, ran.verdicts) == (1, {"test_a_dies": "ERROR", "test_b_after": "PASS"})
    assert "the sandbox died" in ran.results["test_a_dies"]["status_data"]


def test_an_unusable_cluster_exits_3(folder):
    folder.write(WAITING)
    results_file.save(Run(), folder.path / "ptl_test_results.json")
    ran = folder.finish(folder.start("--cluster", "existing"))
    assert (ran.status, "no-pbs.conf" in ran.err) == (3, True), ran.err
    assert (ran.data["not_run"], "no-pbs.conf" in ran.data["stopped"]) == (3, True)
