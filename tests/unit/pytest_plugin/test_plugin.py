"""The pytest plugin, run as users run it, on the sandbox."""

import os
import signal
import subprocess
import sys
import time
from xml.etree import ElementTree

import pytest

SUITE = """
import unittest
import pytest
from ptl.utils.pbs_testsuite import *

@tags("smoke", "skip")
class TestJobs(PBSTestSuite):
    def test_runs(self):
        jid = self.server.submit(Job(TEST_USER))
        self.server.expect(JOB, {"job_state": "R"}, id=jid)

    def test_fails(self):
        self.server.expect(SERVER, {"default_queue": "other"}, max_attempts=1)

    @requirements(num_moms=2)
    def test_two_moms(self):
        self.assertEqual(len(self.moms), 2)

    @requirements(mock_mom=True)
    def test_unmet(self):
        self.fail()

    @requirements(num_mom=1)
    def test_doubtful(self):
        self.assertTrue(self.server.isUp())

    @unittest.expectedFailure
    def test_known(self):
        self.fail()

@pytest.mark.skip("by a base class")
class Skipped(PBSTestSuite): ...

@pytest.mark.xfail(False, reason="its own")
class TestHeir(Skipped):
    def test_heir(self): self.fail()

class TestPytestWays(PBSTestSuite):
    def setUp(self): pass
    def tearDown(self): pass
    def test_pytest_skip(self): pytest.skip("by pytest")
    def test_pytest_xfail(self): pytest.xfail("known to pytest")
    def test_does_not_raise(self):
        with pytest.raises(KeyError): pass
    def test_assert(self): assert len("abc") == 2
    def test_part_skips(self):
        with self.subTest(): pytest.skip("one part")
    @pytest.mark.skipif(True, reason="marked")
    def test_skipif(self): self.fail()
    @pytest.mark.xfail(raises=LookupError)
    def test_raises_that(self): {}[1]
    @pytest.mark.xfail(raises=LookupError)
    def test_raises_another(self): 1 / 0
    @pytest.mark.xfail(raises=LookupError, strict=True)
    def test_raises_nothing(self): pass
    @pytest.mark.usefixtures("tmp_path")
    def test_fixture(self): pass

class TestUntidy(PBSTestSuite):
    @classmethod
    def tearDownClass(cls):
        raise OSError("left a mess")

    def test_fine(self):
        self.assertTrue(self.server.isUp())
"""

PLAIN = """
import pytest
from ptl.utils.pbs_testsuite import JOB, SERVER, TEST_USER, Job, requirements

@pytest.fixture
def job(pbs_cluster):
    return pbs_cluster.server.submit(Job(TEST_USER))

@pytest.mark.parametrize("state", ["R", "a b"])
def test_state(pbs_cluster, job, state):
    pbs_cluster.server.expect(JOB, {"job_state": "R"}, id=job)
    assert [each["job_state"] for each in pbs_cluster.server.status(JOB)] == [state]

@requirements(num_moms=2)
def test_shape(pbs_cluster, tmp_path):
    assert len(pbs_cluster.moms) == 2 and tmp_path.is_dir()

@pytest.mark.xfail(raises=KeyError, strict=True)
def test_xfail(pbs_cluster):
    pbs_cluster.moms["nowhere"]

def test_skips(pbs_cluster):
    pytest.skip("not today")

def test_expects(pbs_cluster):
    pbs_cluster.server.expect(SERVER, {"default_queue": "other"}, max_attempts=1)

def test_a_part_skips(pbs_cluster, subtests):
    with subtests.test():
        pytest.skip("one part")

def test_thread(pbs_cluster):
    import threading
    thread = threading.Thread(target=lambda: 1 / 0)
    thread.start()
    thread.join()

def test_no_cluster():
    assert 1 + 1 == 2
"""

VERDICTS = {
    "test_runs": [],
    "test_fails": ["failure"],
    "test_two_moms": [],
    "test_unmet": ["skipped"],
    "test_doubtful": [],
    "test_known": ["skipped"],
    "test_fine": ["error"],
    "test_state[R]": [],
    "test_state[a b]": ["failure"],
    "test_shape": [],
    "test_xfail": ["skipped"],
    "test_skips": ["skipped"],
    "test_expects": ["failure"],
    "test_no_cluster": [],
    "test_heir": ["skipped"],
    "test_pytest_skip": ["skipped"],
    "test_pytest_xfail": ["skipped"],
    "test_does_not_raise": ["failure"],
    "test_assert": ["failure"],
    "test_part_skips": [],
    "test_skipif": ["skipped"],
    "test_raises_that": ["skipped"],
    "test_raises_another": ["failure"],
    "test_raises_nothing": ["failure"],
    "test_fixture": ["error"],
    "test_a_part_skips": [],
    "test_thread": ["failure"],
}
PYTEST = [sys.executable, "-m", "pytest", "-p", "ptl.utils.runner.pytest_plugin"]
ENV = {**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "COLUMNS": "200"}


@pytest.fixture
def project(tmp_path):
    (tmp_path / "pytest.ini").write_text("[pytest]\n")
    (tmp_path / "pbs_jobs.py").write_text(SUITE)
    (tmp_path / "test_plain.py").write_text(PLAIN)
    return tmp_path


def run(folder, *args, env=ENV):
    """Return pytest's exit status, its output, and what its JUnit file says of each test."""
    command = [*PYTEST, "-ra", "--junit-xml=out.xml", *args]
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    report = folder / "out.xml"
    cases = ElementTree.parse(report).iter("testcase") if report.exists() else ()
    verdicts = {case.get("name"): [child.tag for child in case] for case in cases}
    return done.returncode, done.stdout + done.stderr, verdicts


def test_suites_and_plain_tests_get_their_verdicts(project):
    status, output, verdicts = run(project, "--ptl-cluster", "sandbox")
    assert (status, verdicts) == (1, VERDICTS), output
    for text in ("default_queue", "assert ['R'] == ['a b']", "left a mess", "4 xfailed"):
        assert text in output
    summary = output.partition("short test summary")[2]
    for cause in (
        "FAIL: AssertionError: assert 3 == 2",
        "FAIL: AssertionError: DID NOT RAISE",
        "FAIL: AssertionError: assert ['R'] == ['a b']",
        "FAIL: PtlExpectError",
        "known to pytest",
    ):
        assert cause in summary
    assert "server_expect.py" not in output
    assert "wants mock_mom=True" in output
    assert "doubtful pass: @requirements has no key 'num_mom'" in output


def test_xdist_with_tags_as_marks_and_strict(project):
    (project / "pytest.ini").write_text("[pytest]\nptl_cluster = sandbox\n")
    chosen = ["-m", "smoke or parametrize", "-k", "runs or doubtful or state[R]"]
    _, output, verdicts = run(project, "-p", "xdist.plugin", "-n2", "--ptl-strict", *chosen)
    assert verdicts == {"test_runs": [], "test_doubtful": ["failure"], "test_state[R]": []}, output


def test_under_strict_nothing_but_skips_fails(project):
    status, output, _ = run(project, "--ptl-cluster=sandbox", "--ptl-strict", "-k", "unmet")
    assert (status, "every test was skipped" in output) == (1, True)


def test_a_misspelt_parameter_is_refused(project):
    status, output, _ = run(project, "--ptl-cluster=sandbox", "--ptl-param=mons=a")
    assert (status, "did you mean 'moms'" in output) == (pytest.ExitCode.USAGE_ERROR, True)


def test_ctrl_c_tears_the_test_down(project):
    (project / "pbs_slow.py").write_text(
        "from ptl.utils.pbs_testsuite import *\n"
        "class TestSlow(PBSTestSuite):\n"
        "    def test_slow(self):\n"
        f"        self.addCleanup(os.rmdir, {str(project / 'running')!r})\n"
        f"        os.mkdir({str(project / 'running')!r})\n"
        "        time.sleep(600)\n"
    )
    with subprocess.Popen(
        [*PYTEST, "--ptl-cluster=sandbox", "pbs_slow.py"],
        cwd=project,
        env=ENV,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while not (project / "running").exists():
            assert process.poll() is None
            time.sleep(0.05)
        process.send_signal(signal.SIGINT)
    assert process.returncode == pytest.ExitCode.INTERRUPTED
    assert not (project / "running").exists()


def test_without_a_cluster_no_test_touches_one(project):
    status, output, verdicts = run(
        project, "pbs_jobs.py::TestJobs", "test_plain.py", "-k", "shape or runs"
    )
    assert (status, verdicts) == (1, {"test_runs": ["error"], "test_shape": ["error"]})
    assert "give --ptl-cluster" in output


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["--ptl-strict"], "need --ptl-cluster"),
        (["--ptl-cluster=sandbox", "--ptl-force"], "is for --cluster existing"),
        (["--ptl-cluster=sandbox", "--ptl-param=moms=a b"], "not a host name"),
        (["--ptl-cluster=sandbox", "--ptl-param=moms=a,b"], "takes colons"),
        (["--ptl-cluster=existing", "-p", "xdist.plugin", "-n2"], "cannot share"),
    ],
)
def test_bad_usage(tmp_path, args, cause):
    status, output, _ = run(tmp_path, *args)
    assert status == pytest.ExitCode.USAGE_ERROR
    assert cause in output


def test_another_project_sees_nothing(tmp_path):
    (tmp_path / "pbs_script.py").write_text("raise SystemExit('collected')")
    (tmp_path / "test_other.py").write_text(
        "import sys, pytest\n"
        "@pytest.fixture\n"
        "def pbs_cluster():\n"
        "    return 'their own'\n"
        "def test_it(pbs_cluster):\n"
        "    assert pbs_cluster == 'their own'\n"
        "    loaded = {name for name in sys.modules if name.split('.')[0] == 'ptl'}\n"
        "    assert all('ptl.utils.runner.pytest_plugin'.startswith(name) for name in loaded)\n"
    )
    status, output, verdicts = run(tmp_path)
    assert (status, verdicts) == (0, {"test_it": []}), output
    assert "PTL" not in output
    assert not (tmp_path / "ptl_logs").exists()
