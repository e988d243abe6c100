"""Every way in which a test can end, provoked in the sandbox: verdict, message and exit status."""

import shlex
import textwrap
from pathlib import Path

import pytest

SUITE = """
    def note(text):
        with open("notes", "a") as file:
            print(text, file=file)

    def setUpModule():
        note("module up")

    def tearDownModule():
        note("module down")

    class TestBrokenSetUp(PBSTestSuite):
        def setUp(self):
            super().setUp()
            self.server.submit(Job(TEST_USER))
            self.addCleanup(note, "cleaned up")
            raise KeyError("in setUp")
        def test_broken_set_up(self):
            note("ran")

    class TestCleanAfterwards(PBSTestSuite):
        def setUp(self):
            self.left = self.server.status(JOB)
        def test_clean_afterwards(self):
            self.assertEqual(self.left, [])

    class TestFixtureFails(unittest.TestCase):
        @classmethod
        def setUpClass(cls):
            cls.addClassCleanup(note, "class cleaned up")
            raise ValueError("in setUpClass")
        def test_fixture_1(self): note("ran")
        def test_fixture_2(self): note("ran")

    class TestFixtureSkips(unittest.TestCase):
        @classmethod
        def setUpClass(cls):
            raise unittest.SkipTest("no licence")
        def test_fixture_skips(self): note("ran")

    @skip("not today")
    class TestMarked(unittest.TestCase):
        @classmethod
        def setUpClass(cls): note("ran")
        def test_marked(self): note("ran")

    class TestTearDown(unittest.TestCase):
        @classmethod
        def tearDownClass(cls):
            raise ValueError("in tearDownClass")
        def tearDown(self):
            raise ValueError("in tearDown")
        def test_fails_twice(self): self.fail("in the test")
        def test_passes_first(self): pass

    class TestPython(unittest.TestCase):
        def test_error(self): {}["\\x1b[2J\\udcff"]
        def test_escape(self): self.fail("\\x1b[2J\\udcff")
        def test_exit(self): raise SystemExit(0)
        def test_keyboard(self): raise KeyboardInterrupt
        def test_generator(self): yield self.fail()
        def test_skip(self): self.skipTest("no reason")
        def test_sub_tests(self):
            for number in range(3):
                with self.subTest(number=number):
                    self.assertEqual(number, 1)
        def test_sub_test_skips(self):
            with self.subTest():
                self.skipTest("one part")
        @unittest.expectedFailure
        def test_expected(self): self.fail("known")
        @unittest.expectedFailure
        def test_unexpected(self): pass

    import functools, threading
    from unittest import mock

    def in_thread(work, **options):
        thread = threading.Thread(target=work, name="helper", **options)
        thread.start()
        return thread

    class TestThreads(unittest.TestCase):
        go = threading.Event()
        def test_thread(self): in_thread(lambda: self.assertEqual(1, 2)).join()
        def test_thread_exits(self): in_thread(sys.exit).join()
        def test_thread_not_joined(self): in_thread(lambda: (time.sleep(0.1), 1 / 0))
        def test_thread_outlives(self):
            type(self).stray = in_thread(lambda: (self.go.wait(), 1 / 0), daemon=True)
        def test_thread_outlives_into_this(self):
            self.go.set()
            self.stray.join()

    class TestThreadInFixture(unittest.TestCase):
        @classmethod
        def setUpClass(cls): in_thread(lambda: 1 / 0).join()
        def test_thread_in_fixture(self): note("ran")

    def repeat(times):
        return lambda test: lambda self: test(self)
    def forgets_the_call(test):
        return functools.wraps(test)(lambda self: None)
    def forgets_the_return(test): pass
    def elsewhere(test):
        return lambda self: in_thread(lambda: test(self)).join()

    class TestBodies(unittest.TestCase):
        conf = {}
        @tags
        def test_bare_tags(self): note("ran")
        @timeout
        def test_bare_timeout(self): note("ran")
        @requirements
        def test_bare_requirements(self): note("ran")
        @checkModule
        def test_bare_module(self): note("ran")
        @testparams
        def test_bare_params(self): note("ran")
        @repeat
        def test_bare_own(self): note("ran")
        @forgets_the_call
        def test_not_called(self): note("ran")
        @forgets_the_return
        def test_lost(self): note("ran")
        @testparams(size=1)
        def test_wrapped_generator(self): yield note("ran")
        @repeat(1)
        @mock.patch("os.getcwd")
        def test_wrapped(self, getcwd): pass
        @elsewhere
        def test_wrapped_in_a_thread(self): pass
        def test_false(self): return 1 == 2
        def test_returns_an_id(self): return "1.server"
        def test_twice(self): note("ran")
        def test_twice(self): pass
        def testCamelCase(self): self.fail("it ran")

    @tags
    class TestBareClass(unittest.TestCase):
        def test_bare_class(self): note("ran")

    class TestTwice(unittest.TestCase):
        def test_replaced(self): note("ran")
    class TestTwice(unittest.TestCase):
        def test_class_twice(self): pass

    class TestPbs(PBSTestSuite):
        def test_pass(self):
            print("printed by the test")
            self.set_test_measurements({"latency": 1.5})
            self.assertEqual((self.conf["size"], self.requirements["num_moms"]), ("2", 1))
        def test_expect(self):
            job = self.server.submit(Job(TEST_USER, {"Resource_List.select": "1:ncpus=4096"}))
            self.server.expect(JOB, "comment", op=SET, id=job, max_attempts=1000)
            self.server.expect(JOB, {"job_state": "R"}, id=job, max_attempts=1)
        def test_log_match(self):
            self.server.log_match("Job Run, never logged", max_attempts=1)
        def test_refused(self):
            self.server.submit(Job(TEST_USER, {"queue": "nowhere"}))
        def test_server_down(self):
            self.server.stop()
            self.server.expect(SERVER, "comment", op=UNSET, max_attempts=1)
        def test_core_file(self):
            home = self.mom.pbs_conf["PBS_HOME"]
            self.du.run_cmd(self.mom.hostname, ["touch", home + "/mom_priv/core.7"], sudo=True)
        def test_unmodelled(self):
            try:
                self.server.submit(Reservation(TEST_USER))
            except BaseException:
                pass
        def test_unwritten_line(self):
            self.server.log_match("hook_perf_stat;label=x", existence=False)

        def test_unmodelled_too_late(self):
            self.addCleanup(self.test_unmodelled)
            self.fail("failed first")
        @requirements(min_mom_ram=10**6, min_server_disk=10**9)
        def test_too_large(self): note("ran")
"""


@pytest.fixture(scope="module")
def ran(shared_folder):
    shared_folder.write(SUITE)
    flags = "-p size=2 --post-analysis-data kept -o all.log --durations 2 --tc-failure-threshold 0"
    return shared_folder.run(*flags.split())


@pytest.mark.parametrize(
    ("test", "verdict", "said"),
    [
        ("test_pass", "PASS", []),
        ("test_broken_set_up", "ERROR", ["In setUp:", "KeyError: 'in setUp'"]),
        ("test_clean_afterwards", "PASS", []),
        ("test_fixture_1", "ERROR", ["in setUpClass"]),
        ("test_fixture_2", "ERROR", ["in setUpClass"]),
        ("test_fixture_skips", "SKIP", ["no licence"]),
        ("test_marked", "SKIP", ["not today"]),
        ("test_fails_twice", "FAIL", ["in the test", "In tearDown:"]),
        ("test_passes_first", "ERROR", ["in tearDown"]),
        ("tearDownClass", "ERROR", ["in tearDownClass"]),
        ("test_error", "ERROR", ["KeyError"]),
        ("test_exit", "ERROR", ["SystemExit"]),
        ("test_keyboard", "ERROR", ["KeyboardInterrupt"]),
        ("test_generator", "ERROR", ["would never be run"]),
        ("test_skip", "SKIP", ["no reason"]),
        ("test_sub_tests", "FAIL", ["(number=0)", "(number=2)"]),
        ("test_sub_test_skips", "PASS", []),
        ("test_expected", "SKIP", ["expected failure"]),
        ("test_unexpected", "FAIL", ["unexpected success"]),
        ("test_thread", "FAIL", ["In the thread helper:", "1 != 2"]),
        ("test_thread_exits", "PASS", []),
        ("test_thread_not_joined", "ERROR", ["ZeroDivisionError"]),
        ("test_thread_outlives_into_this", "PASS", []),
        ("test_thread_in_fixture", "ERROR", ["ZeroDivisionError"]),
        ("test_bare_tags", "ERROR", ["@tags needs parentheses"]),
        ("test_bare_timeout", "ERROR", ["@timeout needs parentheses"]),
        ("test_bare_requirements", "ERROR", ["@requirements needs parentheses"]),
        ("test_bare_module", "ERROR", ["@checkModule needs parentheses"]),
        ("test_bare_params", "ERROR", ["@testparams needs parentheses"]),
        ("test_bare_class", "ERROR", ["@tags needs parentheses"]),
        ("test_bare_own", "ERROR", ["body was never run"]),
        ("test_not_called", "ERROR", ["body was never run"]),
        ("test_lost", "ERROR", ["a decorator has made test_lost None"]),
        ("test_wrapped_generator", "ERROR", ["body was never run"]),
        ("test_wrapped", "PASS", []),
        ("test_wrapped_in_a_thread", "PASS", []),
        ("test_false", "FAIL", ["returned False"]),
        ("test_returns_an_id", "PASS", []),
        ("test_twice", "ERROR", ["only the last would be run"]),
        ("test_class_twice", "ERROR", ["this class replaces one at line"]),
        ("testCamelCase", "FAIL", ["it ran"]),
        ("test_expect", "FAIL", ["job_state", "Insufficient amount of resource: ncpus"]),
        ("test_log_match", "FAIL", ["never logged", "server_logs"]),
        ("test_refused", "ERROR", ["PbsSubmitError", "Unknown queue"]),
        ("test_server_down", "FAIL", ["PtlExpectError"]),
        ("test_core_file", "FAIL", ["core.7"]),
        ("test_unmodelled", "SKIP", ["the sandbox does not model"]),
        ("test_unwritten_line", "SKIP", ["does not model all the lines in server_logs"]),
        ("test_unmodelled_too_late", "FAIL", ["failed first"]),
        ("test_too_large", "SKIP", ["min_mom_ram=1000000 GB, found", "min_server_disk="]),
    ],
)
def test_verdict_and_message(ran, test, verdict, said):
    result = ran.results[test]
    assert result["status"] == verdict, result["status_data"]
    for text in said:
        assert text in result["status_data"]
        assert text in ran.out


def test_the_run_fails_and_names_its_cluster(ran):
    assert ran.status == 1
    assert ran.out.startswith("Cluster: the sandbox")
    assert (ran.data["cluster"], ran.data["product_version"][:5]) == ("sandbox", "23.06")
    assert ran.data["machine_info"]["ptl01"]["pbs_install_type"] == "server"
    assert "The slowest 2 tests:" in ran.out


def test_fixtures_run_once_and_only_where_they_should(ran, shared_folder):
    notes = (shared_folder.path / "notes").read_text().splitlines()
    assert notes == ["module up", "cleaned up", "class cleaned up", "module down"]


def test_a_failure_shows_only_the_suites_frames(ran):
    for test in ("test_expect", "test_log_match", "test_refused", "test_sub_tests"):
        lines = ran.results[test]["status_data"].splitlines()
        frames = [line for line in lines if line.startswith("  File")]
        assert frames
        assert all("pbs_suite.py" in frame for frame in frames)


def test_a_message_cannot_drive_the_terminal(ran):
    assert "\x1b" not in ran.out
    assert "\x1b[2J" in ran.results["test_escape"]["status_data"]


def test_output_goes_to_the_logs_and_measurements_to_the_results(ran, shared_folder):
    assert "printed by the test" not in ran.out
    assert "printed by the test" in Path(ran.results["test_pass"]["log"]).read_text()
    assert "printed by the test" in (shared_folder.path / "all.log").read_text()
    assert ran.results["test_pass"]["measurements"] == [{"latency": 1.5}]
    assert ran.results["test_refused"]["measurements"] == []


def test_evidence_shows_the_cluster_as_it_was_at_the_failure(ran, shared_folder):
    kept = shared_folder.path / "kept"
    files = [path for path in (kept / "TestPbs.test_expect").glob("*.*") if path.stem != "failure"]
    assert any("1:ncpus=4096" in path.read_text() for path in files)
    assert any("Job Queued" in path.read_text() for path in files)
    assert not (kept / "TestPbs.test_pass").exists()


def test_the_rerun_command_runs_that_test_alone(ran, shared_folder):
    [line] = [line for line in ran.out.splitlines() if line.endswith("-t TestPython.test_error")]
    command = shlex.split(textwrap.dedent(line).removeprefix("Rerun: pbs_benchpress"))
    again = shared_folder.finish(shared_folder.start(*command))
    assert (again.verdicts, again.data["test_conf"]) == ({"test_error": "ERROR"}, {"size": "2"})


DOUBTFUL = """
    class TestDoubts(PBSTestSuite):
        def test_a_submits(self):
            type(self).job = self.server.submit(Job(TEST_USER))
        def test_old_line(self):
            self.server.log_match(self.job + ";Job Queued", n="ALL", max_attempts=2)
        def test_unset(self):
            self.server.expect(SERVER, {"comment": "any"}, op=UNSET)
        @requirements(num_client=1)
        def test_key(self): pass
        @timeout(1)
        def test_slow(self): time.sleep(1.1)
        def test_thread_left(self):
            import threading
            threading.Thread(target=time.sleep, args=[600], name="left").start()
        def test_vanished(self):
            os.kill(int(self.scheduler.get_pid()), 9)
            while self.scheduler.get_pid():
                time.sleep(0.01)
        def test_was_stopped(self):
            self.scheduler.stop()
"""
DOUBTS = {
    "test_old_line": "only a line from before",
    "test_unset": "UNSET",
    "test_key": "did you mean 'num_clients'",
    "test_slow": "more than its own @timeout(1)",
    "test_thread_left": "its thread left was still running",
    "test_vanished": "sched",
}


@pytest.mark.parametrize(
    ("flags", "status", "verdict"), [([], 0, "PASS"), (["--strict"], 1, "FAIL")]
)
def test_a_doubtful_pass_warns_and_fails_under_strict(folder, flags, status, verdict):
    folder.write(DOUBTFUL)
    ran = folder.run(*flags)
    sound = {"test_a_submits": "PASS", "test_was_stopped": "PASS"}
    assert (ran.status, ran.verdicts) == (status, dict.fromkeys(DOUBTS, verdict) | sound)
    for test, said in DOUBTS.items():
        warnings = [text for text in ran.results[test]["warnings"] if said in text]
        assert warnings, test
        assert warnings[0].splitlines()[0] in ran.out
    assert not any("warnings" in ran.results[test] for test in sound)
