"""``breakpoint()`` and ``--pdb``, on the sandbox."""

import contextlib
import os
import re
import sys

import pexpect
import pytest

FAILURES = """
    import signal
    from ptl.lib.cluster.current import current

    def hold(test):
        test.job = test.server.submit(Job(TEST_USER, {ATTR_h: None}))

    class TestA(PBSTestSuite):
        def setUp(self):
            super().setUp()
            hold(self)
            if "set_up" in self.id():
                raise KeyError("in setUp")
        def tearDown(self):
            if "tear_down" in self.id():
                raise KeyError("in tearDown")
            super().tearDown()
        def test_assertion(self): self.fail("no")
        def test_error(self): raise KeyError("no")
        def test_fault(self): current().context.run.faults.append("a core file")
        def test_set_up(self): pass
        def test_tear_down(self): pass
        def test_time_limit(self):
            signal.raise_signal(signal.SIGALRM)
        @unittest.expectedFailure
        def test_expected(self): self.fail("no")
        def test_passes(self): pass

    class TestB(PBSTestSuite):
        @classmethod
        def setUpClass(self):
            super().setUpClass()
            hold(self)
            raise KeyError("in setUpClass")
        def test_one(self): pass
        def test_two(self): pass

    class TestC(PBSTestSuite):
        @classmethod
        def tearDownClass(self):
            hold(self)
            raise KeyError("in tearDownClass")
        def test_three(self): pass
"""
BREAKS = """
    class TestS(PBSTestSuite):
        def test_a(self):
            answer = 1
            self.set_test_measurements({"test_measure": "m", "test_data": 1})
            breakpoint()
            answer += 1
            self.assertEqual(answer, 42)
        def test_b(self): pass
"""


def test_pdb_opens_once_for_each_kind_of_failure_with_the_job_still_there(folder):
    folder.write(FAILURES)
    look = "print('state', self.server.status(JOB, id=self.job)[0][ATTR_state])\ncontinue\n"
    ran = folder.run("--pdb", typed=look * 20)
    assert re.findall(r"\(Pdb\) (state.*|\*\*\*.*)", ran.out) == ["state H"] * 8
    assert re.findall(r"^> .*pbs_suite.py\(\d+\)(\w+)\(\)\n.*\n\(Pdb\) state", ran.out, re.M) == [
        *("test_assertion", "test_error", "test_fault", "setUp", "tearDown", "test_time_limit"),
        *("setUpClass", "tearDownClass"),
    ]
    assert {name for name, status in ran.verdicts.items() if status == "PASS"} == {
        "test_passes",
        "test_three",
    }
    assert (ran.verdicts["test_fault"], ran.verdicts["test_time_limit"]) == ("FAIL", "TIMEDOUT")


@pytest.fixture
def terminal(folder):
    """Starts a run on a terminal."""
    with contextlib.ExitStack() as stack:

        def start(*args):
            command = ["-m", "ptl.bin.pbs_benchpress", "--cluster", "sandbox", *args]
            env = os.environ | {"TERM": "xterm", "NO_COLOR": "1"}
            child = pexpect.spawn(sys.executable, command, 120, cwd=folder.path, env=env)
            return stack.enter_context(child)

        yield start


def test_a_breakpoint_has_the_terminal_and_so_have_its_commands(folder, terminal):
    folder.write(BREAKS)
    run = terminal()
    for typed, shown in [
        ("os.system('qstat -B')", "Active"),
        ("sh tty; exit 3", "exit status 3"),
        ("import subprocess; subprocess.call('echo be$?gun; exec sleep 1000', shell=True)", None),
        ("next", "assertEqual"),
        ("answer = 42", ""),
    ]:
        run.expect_exact("(Pdb) ")
        run.sendline(typed)
        if shown is None:
            run.expect_exact("be0gun")
            run.sendintr()
        else:
            run.expect_exact(shown)
    run.expect_exact("(Pdb) ")
    run.sendline("continue")
    run.expect_exact("its measurements are left out")
    run.expect_exact("2 passed")
    assert "test_measure" not in (folder.path / "ptl_test_results.json").read_text()


@pytest.mark.parametrize(
    ("typed", "verdicts", "said"),
    [
        ("", {"test_a": "ERROR", "test_b": "PASS"}, "the run's input has ended"),
        ("quit\n", {"test_a": "ERROR"}, "Incomplete: quit in the debugger"),
    ],
)
def test_a_breakpoint_that_is_not_continued_from_is_no_pass(folder, typed, verdicts, said):
    folder.write(BREAKS.replace("42", "2"))
    ran = folder.run("--pdb", typed=typed)
    assert (ran.status, ran.verdicts, ran.out.count("(Pdb)")) == (1, verdicts, 1)
    assert said in ran.out
