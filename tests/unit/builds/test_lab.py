"""Labs on real PBS."""

import os
import subprocess
import sys

import pexpect
import pytest

_PBS_LAB = [sys.executable, "-m", "ptl.bin.pbs_lab"]
SUITE = """
    class TestA(PBSTestSuite):
        def test_runs(self):
            self.server.expect(JOB, {"job_state": "R"}, id=self.server.submit(Job(TEST_USER)))
"""


@pytest.fixture
def lab(installed, tmp_path, monkeypatch):
    """Runs ``pbs_lab`` with a cache of its own, and ends the labs that are left there."""
    monkeypatch.setenv("PTL_CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "run").mkdir()
    monkeypatch.chdir(tmp_path / "run")

    def run(*args):
        return subprocess.run([*_PBS_LAB, *args], capture_output=True, text=True)

    yield run
    run("down", "--all")


def test_a_lab_is_entered_tested_on_and_ended(lab, benchpress):
    assert "lab is up: ptl01, ptl02" in lab("up", "--moms", "2").stdout
    with pexpect.spawn(_PBS_LAB[0], [*_PBS_LAB[1:], "shell", "ptl02", "-u", "pbsuser"]) as shell:
        shell.sendline("echo $(whoami)@$(hostname):$(tty); sh -c 'echo be$?gun; exec sleep 99'")
        shell.expect_exact("pbsuser@ptl02:/dev/pts/")
        shell.expect_exact("be0gun")
        shell.sendintr()
        shell.sendline("exit 5")
        assert shell.wait() == 5
    assert benchpress(SUITE, "--lab", "lab")[1]["test_runs"]["status"] == "PASS"
    edited = SUITE.replace("self.server.expect", "assert not self.server.expect")
    assert benchpress(edited, "--lab", "lab")[1]["test_runs"]["status"] == "FAIL"
    assert lab("down").returncode == 0
    assert lab("list").stdout.count("\n") == 1


def test_a_failure_is_kept_with_its_job_stopped_until_it_is_resumed(lab, benchpress):
    source = (
        SUITE
        + """\
            self.server.expect(JOB, "session_id", op=SET)
            self.fail()
    """
    )
    assert "pbs_lab shell --name failed-1" in benchpress(source, "--keep-on-failure")[0]

    def states():
        return lab(
            "run", "-n", "failed-1", "--", "ps", "-o", "s=", "-C", "pbs_mom,pbs_sched"
        ).stdout

    assert set(states().split()) == {"T"}
    assert " R workq" in lab("run", "-n", "failed-1", "--", "qstat").stdout
    lab("resume")
    assert states() and "T" not in states()


def test_run_gives_the_status_and_the_files_of_its_command(lab):
    script = "qsub -o out -- /bin/hostname; until [ -s out ]; do sleep 0.1; done; exit 7"
    assert lab("run", "--", "timeout", "60", "sh", "-c", script).returncode == 7
    with open("out") as out:
        assert out.read() == "ptl01\n"
    assert os.stat("out").st_uid == int(os.environ.get("SUDO_UID", os.getuid()))
    assert lab("list").stdout.count("\n") == 1
