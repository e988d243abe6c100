"""A sanitizer's or valgrind's report fails the test that caused it."""

import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ptl.lib.core.errors import ClusterError
from ptl.lib.formats.builds.findings import find_reports
from ptl.utils.clusters.base import Topology
from ptl.utils.clusters.private import PrivateCluster
from ptl.utils.clusters.private.build.made import made_with
from ptl.utils.clusters.private.installation import Installation

FREED = "int main(void) { char *p = malloc(1); free(p); return *p; }"
OVERFLOW = "int main(int n, char **v) { int most = 2147483647; most += n; return 0; }"
LEAK = "int main(void) { for (int i = 0; i < 9; i++) malloc(99); return 0; }"
ASAN = """\
==7==WARNING: ASan doesn't fully support makecontext/swapcontext functions
=================================================================
==7==ERROR: AddressSanitizer: heap-use-after-free on address 0x602
    #0 0x55 in main a.c:1

SUMMARY: AddressSanitizer: heap-use-after-free a.c:1 in main
Shadow bytes around the buggy address:
"""
VALGRIND = """\
--7-- WARNING: unhandled amd64-linux syscall: 434
==7== REPORT-BEGIN
==7== Invalid read of size 1
==7== 
==7== REPORT-END
"""  # noqa: W291


def test_reports_are_told_from_warnings():
    first, second = find_reports(ASAN + VALGRIND)
    assert (first.tool, len(first.lines), first.whole) == ("AddressSanitizer", 4, True)
    assert second == ("valgrind", ["Invalid read of size 1", ""], True)


@given(st.integers(0, len(ASAN)))
def test_a_report_is_whole_only_from_its_last_line(length):
    whole = any(each.whole for each in find_reports(ASAN[:length]))
    assert whole == (length >= ASAN.index("Shadow"))


@given(st.text(), st.sampled_from([ASAN, VALGRIND]))
def test_no_text_hides_a_later_report(noise, report):
    assert find_reports(f"{noise}\n{report}")


@pytest.fixture
def comm(tmp_path, cc):
    """An installation with nothing in it but a comm, compiled with some flags."""

    def make(*flags):
        (source := tmp_path / "a.c").write_text(OVERFLOW)
        cc(tmp_path / "sbin/pbs_comm", source, *flags)
        for name in ("sbin/pbs_server.bin", "pg_ctl"):
            (tmp_path / name).touch()
        return Installation(str(tmp_path), str(tmp_path))

    return make


def test_sanitizers_are_noticed(comm):
    assert made_with(comm("-fsanitize=address,undefined")) == ({"asan", "ubsan"}, ())


def test_a_runtime_that_is_linked_in_is_refused(comm):
    with pytest.raises(ClusterError, match="runtime linked in"):
        made_with(comm("-fsanitize=undefined", "-static-libubsan"))


SUITE = """
    class TestReports(PBSTestSuite):
        def run_one(self, name, host=None):
            path = self.server.pbs_conf["PBS_EXEC"] + "/bin/" + name
            return self.du.run_cmd(host, path, runas=TEST_USER)

        @requirements(num_moms=2)
        def test_1_freed(self):
            self.run_one("freed", self.moms.values()[1].hostname)

        def test_2_overflow(self):
            self.run_one("overflow")

        def test_3_a_command_may_leak(self):
            self.assertEqual(self.run_one("leak")["rc"], 0)

        def test_4_worker_dies(self):
            self.run_one("freed")
            os._exit(1)

        def test_5_innocent(self):
            pass
"""


def test_a_sanitizer_fails_the_test_that_caused_its_report(instrumented, benchpress):
    build = instrumented("-fsanitize=address,undefined", freed=FREED, overflow=OVERFLOW, leak=LEAK)
    out, results = benchpress(SUITE, "--pbs-exec", build)
    statuses = [results[name]["status"] for name in sorted(results)]
    assert statuses == ["FAIL", "FAIL", "PASS", "ERROR", "PASS"], out
    assert "AddressSanitizer reported on ptl02" in results["test_1_freed"]["status_data"]
    assert "overflow.c:3" in results["test_2_overflow"]["status_data"]
    assert "heap-use-after-free" in results["test_4_worker_dies"]["status_data"]
    (kept,) = Path(results["test_1_freed"]["evidence"]).glob("ptl02/reports/*")
    assert "Shadow bytes" in kept.read_text()
    assert "real-clock" not in results["test_1_freed"]["evidence"]


def test_a_daemons_leak_fails_a_test_and_not_its_start(instrumented, benchpress, tmp_path):
    start = f'return system("{tmp_path}/pbs/libexec/pbs_comm");'
    build = instrumented("-fsanitize=leak", pbs_comm=LEAK.replace("return 0;", start))
    out, results = benchpress("class T(PBSTestSuite):\n  def test(self): pass", "--pbs-exec", build)
    assert "LeakSanitizer reported on ptl01, before the test" in results["test"]["status_data"], out


def test_a_daemon_that_cannot_start_shows_its_report(instrumented):
    build = instrumented("-fsanitize=address", pbs_comm=FREED)
    cluster = PrivateCluster(Topology(*[("ptl01",)] * 4), str(build))
    with pytest.raises(ClusterError, match="heap-use-after-free"):
        cluster.start()


#: Does wrong inside a daemon, on SIGWINCH or SIGURG.
PLANTED = """
#include <signal.h>
#include <stdlib.h>
static void freed(int number) { volatile char *p = malloc(1); free((char *) p); *p = 1; }
static void leak(int number) { for (int i = 0; i < 9; i++) malloc(12345); }
__attribute__((constructor)) static void plant(void) {
    signal(SIGWINCH, freed);
    signal(SIGURG, leak);
}
"""


def test_valgrind_fails_the_test_that_caused_its_report(installed, benchpress, cc, tmp_path):
    if not shutil.which("valgrind"):
        pytest.skip("needs valgrind")
    (source := tmp_path / "planted.c").write_text(PLANTED)
    library = cc(tmp_path / "run/planted.so", source, "-shared", "-fPIC")
    suite = """
        class TestValgrind(PBSTestSuite):
            def test_1_freed(self):
                self.comm.restart()
                self.comm.signal("-WINCH")
                time.sleep(1)

            def test_2_leak(self):
                self.comm.signal("-URG")
                time.sleep(1)

            def test_3_innocent(self):
                self.server.expect(JOB, {"job_state": "R"}, self.server.submit(Job(TEST_USER)))
    """
    # PBS has leaks of its own.
    (tmp_path / "run/pbs.supp").write_text(
        "{\npbs\nMemcheck:Leak\nfun:*alloc\nobj:*/pbs_comm\n}\n{\nc\nMemcheck:Leak\nfun:*alloc\nobj:*/libc.so*\n}\n"
    )
    wrap = (
        "comm=valgrind --leak-check=full --show-leak-kinds=definite --undef-value-errors=no "
        f"--suppressions={tmp_path}/run/pbs.supp"
    )
    out, results = benchpress(suite, "--wrap", wrap, "--daemon-env", f"LD_PRELOAD={library}")
    assert [each["status"] for each in results.values()] == ["FAIL", "FAIL", "PASS"], out
    assert "Invalid write of size 1" in results["test_1_freed"]["status_data"]
    assert "definitely lost" in results["test_2_leak"]["status_data"]
