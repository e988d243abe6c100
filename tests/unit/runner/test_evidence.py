"""What is kept of a test: the daemons' logs, cores and their backtraces, and collected files."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest

from ptl.lib.core.errors import ClusterError
from ptl.utils.clusters.private.installation import find_installation
from ptl.utils.runner.errors import UsageError
from ptl.utils.runner.reports import evidence


def has_pbs():
    try:
        return bool(find_installation(None))
    except ClusterError:
        return False


CALLER = 54321
SUITE = """
class TestKept(PBSTestSuite):
    def queue(self):
        name = self._testMethodName
        self.server.submit(Job(TEST_USER, {"Job_Name": name}))
        self.server.manager(MGR_CMD_SET, SERVER, {"comment": name})
    def test_1_pass(self):
        self.queue()
    def test_2_fail(self):
        self.queue()
        home = self.server.pbs_conf["PBS_HOME"]
        with open(f"{home}/spool/a b.big", "wb") as file:
            file.write(bytes(9 * 2**20) + b"end")
        with open(f"{home}/server_priv/core", "w") as file:
            file.write("no core")
    def test_3_exit(self):
        os.remove(self.server.pbs_conf["PBS_HOME"] + "/spool/a b.big")
        self.queue()
        os._exit(3)
"""
CRASHING = """
class TestCrash(PBSTestSuite):
    def test_1(self):
        self.mom.signal("-SEGV")
    def test_2_again(self):
        self.mom.signal("-ABRT")
    def test_3_none(self):
        pass
"""


def kept(ran, test):
    return Path(ran.results[test]["evidence"])


def server_log(folder):
    [day] = folder.glob("ptl01/server_logs/*")
    return day.read_text()


@pytest.fixture(scope="module")
def ran(shared_folder):
    shared_folder.write(SUITE)
    (shared_folder.path / "out/ptl_logs/TestKept.test_1_pass.evidence/old").mkdir(parents=True)
    flags = "--cluster sandbox --db-type sqlite --db-name out/history.db --junit-xml new/junit.xml"
    flags += " -o all/all.log --post-analysis-data data --collect spool/*.big --collect no$(such)"
    sudo = {"SUDO_UID": str(CALLER), "SUDO_GID": str(CALLER)}
    process = shared_folder.start(*flags.split(), env=os.environ | sudo)
    return shared_folder.finish(process, results="out/ptl_test_results.json")


def test_a_failure_keeps_its_own_part_of_the_logs(ran):
    log = server_log(kept(ran, "test_2_fail"))
    assert "test_2_fail" in log
    assert "test_1_pass" not in log
    assert f"Evidence: {kept(ran, 'test_2_fail')}" in ran.out


def test_a_pass_keeps_nothing_not_even_an_earlier_runs(ran, shared_folder):
    assert ran.verdicts["test_1_pass"] == "PASS"
    assert not ran.results["test_1_pass"].get("evidence")
    assert not list(shared_folder.path.glob("out/ptl_logs/*test_1_pass.evidence*"))


def test_the_logs_outlive_the_tests_process(ran):
    assert ran.verdicts["test_3_exit"] == "ERROR"
    assert "test_3_exit" in server_log(kept(ran, "test_3_exit"))
    assert "core file" not in ran.results["test_3_exit"]["status_data"]


def test_a_core_that_gdb_cannot_read_is_kept_all_the_same(ran, shared_folder):
    said = "gdb cannot read it" if shutil.which("gdb") else "install gdb on ptl01"
    assert said in ran.results["test_2_fail"]["status_data"]
    for folder in kept(ran, "test_2_fail"), shared_folder.path / "data/TestKept.test_2_fail":
        assert (folder / "ptl01/server_priv/core").read_text() == "no core"
        assert folder.stat().st_mode & 0o077 == 0


def test_collect_copies_a_file_of_several_pieces(ran):
    copy = kept(ran, "test_2_fail") / "ptl01/spool/a b.big"
    assert copy.read_bytes() == bytes(9 * 2**20) + b"end"
    assert ran.err == "warning: --collect no$(such) matched no file after any test\n"


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_after_sudo_all_output_is_the_callers(ran, shared_folder):
    earlier = {"pbs_suite.py", "out", "ptl_logs", "__pycache__"}
    made = [
        p for p in shared_folder.path.rglob("*") if p.name not in earlier and p.suffix != ".pyc"
    ]
    assert {"history.db", "junit.xml", "all.log", "core"} <= {path.name for path in made}
    assert [path for path in made if path.stat().st_uid != CALLER] == []
    assert (shared_folder.path / "out").stat().st_uid == 0
    assert f"Rerun: sudo {sys.executable} -m ptl.bin.pbs_benchpress --cluster" in ran.out


def test_the_analyzer_reads_the_logs_of_a_pass(folder):
    folder.write(SUITE)
    home = kept(folder.run("--keep-logs", "-t", "TestKept.test_1_pass"), "test_1_pass") / "ptl01"
    command = [sys.executable, "-m", "ptl.bin.pbs_loganalyzer", home, "--json"]
    figures = json.loads(subprocess.check_output(command))
    assert figures["server"]["num_jobs_queued"] == figures["accounting"]["num_jobs_queued"] == 1


@pytest.mark.parametrize("name", ["../x", "a/../../x", "{tmp}/x"])
def test_a_worker_can_write_only_in_the_folder(tmp_path, name):
    with pytest.raises(UsageError, match="no name for a file"):
        evidence.add(tmp_path / "kept", name.format(tmp=tmp_path), 0, b"data")
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(not (has_pbs() and shutil.which("gdb")), reason="needs private clusters, gdb")
def test_each_crash_of_a_mom_shows_its_backtrace(folder):
    if not Path("/proc/sys/kernel/core_pattern").read_text().startswith("core"):
        pytest.skip("this machine sends cores elsewhere")
    folder.write(CRASHING)
    flags = ["--cluster", "private", "--clock", "real", "--junit-xml", "junit.xml"]
    ran = folder.finish(folder.start(*flags, "--db-type", "sqlite"))
    assert list(ran.verdicts.values()) == ["FAIL", "FAIL", "PASS"]
    with sqlite3.connect(folder.path / "ptl_test_results.db") as db:
        history = "".join(row[0] for row in db.execute("SELECT message FROM results"))
    db.close()
    for text in ran.out, history, (folder.path / "junit.xml").read_text():
        assert "pbs_mom ended with SIGSEGV" in text
        assert "pbs_mom ended with SIGABRT" in text
        assert text.count(" in main (") == 2
    whole, core = sorted(kept(ran, "test_1").glob("ptl01/mom_priv/core*"), key=os.path.getsize)
    assert core.read_bytes().startswith(b"\x7fELF")
    assert "Every thread" in whole.read_text()
