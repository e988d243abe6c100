"""``--dask``, on the sandbox, with schedulers and workers on loopback."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import dask
import distributed
import psutil
import pytest

from ptl.lib.core.errors import ClusterError
from ptl.utils.runner.reports import terminal
from ptl.utils.runner.results.model import TEAR_DOWN
from ptl.utils.runner.schedule.spread import crew, sameness, station
from ptl.utils.runner.schedule.spread.post import Build

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
PLAIN = "class TestPlain(unittest.TestCase):\n    def test_it(self): pass\n"


def results_of(folder):
    data = json.loads((folder.path / "ptl_test_results.json").read_text())
    suites = data["testsuites"].values()
    return {name: c["results"]["1"] for suite in suites for name, c in suite["testcases"].items()}


def test_a_lost_workers_test_runs_again_once_and_all_comes_to_the_caller(folder):
    folder.write("""
        import psutil

        def kill_dask_worker():
            worker = psutil.Process().parent()
            with open("orphans", "a") as file:
                print(*(each.pid for each in worker.children(recursive=True)), file=file)
            worker.kill()
            time.sleep(100)

        class TestFar(PBSTestSuite):
            def test_a_fails(self):
                print("said far away")
                self.server.submit(Job(TEST_USER))
                self.fail("on purpose")

            def test_b_loses_one(self):
                if not os.path.exists("orphans"):
                    kill_dask_worker()

            def test_c_loses_all(self):
                kill_dask_worker()
    """)

    def start(*args):
        quiet = dict.fromkeys(("stdout", "stderr"), subprocess.DEVNULL)
        command = [sys.executable, "-m", "dask", *args, *LOOPBACK]
        command += ["--scheduler-file", str(folder.path / "scheduler.json")]
        # Elsewhere: tests run in the caller's folder all the same.
        folder.started.append(subprocess.Popen(command, cwd=folder.path.parent, **quiet))

    def read_to(words):
        assert any(words in line for line in run.stdout)

    start("scheduler", "--port", "0")
    folder.wait_for("scheduler.json")
    run = folder.start("--cluster", "sandbox", "--dask", "scheduler.json")
    for _ in range(3):
        read_to("Waiting up to 600 s for a Dask worker")
        start("worker", "--no-nanny", "--local-directory", str(folder.path / "work"))
    ran = folder.finish(run)

    assert (ran.status, ran.data["not_run"], ran.data["stopped"]) == (1, 0, "")
    assert list(ran.verdicts.values()) == ["FAIL", "PASS", "ERROR"]
    failed, again, lost = ran.results.values()
    assert failed["worker"] not in (again["worker"], lost["worker"])
    assert "said far away" in Path(failed["log"]).read_text()
    assert list(Path(failed["evidence"]).glob("*/server_logs/*"))
    assert again["warnings"] == [f"an earlier try was lost with the worker {failed['worker']}"]
    assert "lost two Dask workers while it ran" in lost["status_data"]
    assert "was lost" in Path(lost["log"]).read_text()
    orphans, deadline = (folder.path / "orphans").read_text().split(), time.monotonic() + 60
    while any(map(lives, orphans)):
        assert time.monotonic() < deadline
        time.sleep(0.02)


def lives(pid):
    with contextlib.suppress(psutil.NoSuchProcess):
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    """A scheduler with one worker in this process, so that a test can change what it does."""
    with distributed.LocalCluster(
        n_workers=1,
        processes=False,
        protocol="tcp://",
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        worker_dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        local_directory=str(tmp_path_factory.mktemp("dask")),
    ) as cluster:
        yield cluster.scheduler_address


@pytest.fixture
def far(call, address, monkeypatch):
    monkeypatch.setattr(crew, "_RETRY_SECONDS", 0.01)
    monkeypatch.setattr(crew, "_LOOK_SECONDS", 0.02)
    return lambda *args: call("--cluster", "sandbox", "--dask", address, *args)


def before_request(monkeypatch, act):
    """Call ``act`` in the Dask worker, with each request for a worker process."""
    ask = station.RemoteWorker.ask

    def asking(self, do, output, **arguments):
        act(do)
        return ask(self, do, output, **arguments)

    monkeypatch.setattr(station.RemoteWorker, "ask", asking)


def test_a_loss_hides_no_failure(folder, far, monkeypatch):
    folder.write("""
        class TestFar(unittest.TestCase):
            def test_fails(self):
                if not os.path.exists("failed"):
                    os.mkdir("failed")
                    breakpoint()  # which fails, only this once

            def test_passes(self):
                pass

            @classmethod
            def tearDownClass(cls):
                raise OSError("torn")
    """)
    losses = ["parcel", "leave"]
    monkeypatch.setattr(terminal, "lent", None)  # The Dask worker's is not the caller's.

    def lose(do):
        if losses[:1] == [do]:
            del losses[0]
            station._tenancy.ended.set()  # noqa: SLF001

    before_request(monkeypatch, lose)
    assert far().status == 1
    failed, passed, torn = map(results_of(folder).get, ("test_fails", "test_passes", TEAR_DOWN))
    assert [each["status"] for each in (failed, passed, torn)] == ["ERROR", "PASS", "ERROR"]
    assert "needs a run that reads its terminal" in failed["status_data"]
    assert "the evidence is incomplete: the Dask worker" in failed["warnings"][0]
    assert "torn" in torn["status_data"] and "was lost" in torn["warnings"][0]


def test_ctrl_c_tears_the_test_down_where_it_runs(folder, far):
    folder.write(f"""
        class TestFar(unittest.TestCase):
            def test_waits(self):
                self.addCleanup(os.mkdir, "torn-down")
                os.kill({os.getpid()}, {signal.SIGINT:d})
                while True:  # Python misses a signal that comes as one long sleep begins
                    time.sleep(0.05)
    """)
    ran = far("-j", "auto")
    assert (ran.status, results_of(folder)) == (130, {})
    assert "on the real clock, in" in ran.out
    assert (folder.path / "torn-down").exists()


@pytest.mark.parametrize(
    ("change", "flags", "why"),
    [
        ((station, "identify", lambda: __import__("no_ptl")), [], "its Python lacks this PTL"),
        ((station, "_LOADED", "older"), [], "restart the worker"),
        ((sameness, "of_ptl", iter("ab").__next__), [], "its PTL is not the same"),
        ((sameness, "of_suites", lambda _: {__file__: "0"}), [], "differs from this machine's"),
        ((sameness, "of_suites", lambda _: {"/no/a.py": "0"}), [], "cannot read /no/a.py"),
        (None, ["--cluster", "private", "--pbs-exec", "/no"], "no PBS server in /no"),
    ],
)
def test_an_unfit_worker_is_named_with_the_cause(folder, far, monkeypatch, change, flags, why):
    folder.write(PLAIN)
    if change:
        monkeypatch.setattr(*change)
    ran = far(*flags)
    assert ran.status == 3
    assert "no Dask worker can run the tests" in ran.err and why in ran.err


def test_a_dead_run_holds_its_worker_only_for_the_lease(folder, far, address, monkeypatch):
    folder.write(PLAIN)
    dead = station._Tenancy("a run that was killed")  # noqa: SLF001
    monkeypatch.setattr(station, "_tenancy", dead)
    ran = far("--timeout", "3")
    assert ran.status != 0 and "which serves another run" in ran.out
    assert results_of(folder) == {}
    dead.ended.set()
    monkeypatch.setattr(station, "LEASE_SECONDS", 0.01)
    assert station._Tenancy("another").cleared.result(60) is None  # noqa: SLF001


def test_all_workers_must_have_one_build():
    def opened(digest):
        return {"product_version": "23", "machines": {"ptl01": {"pbs_hash": digest}}}

    build = Build()
    build.check("a", opened("1f"))
    build.check("b", opened("1f"))
    with pytest.raises(ClusterError, match="has the hash 2e, and a's 1f"):
        build.check("c", opened("2e"))


def test_what_a_suite_imports_from_its_tree_is_compared_too(folder, call):
    helper = folder.write("", "helper.py")
    suite = folder.write("import helper\n" + PLAIN)
    call("--dry-run")
    assert list(sameness.of_suites([str(suite)])) == [str(helper), str(suite)]


def test_nothing_at_the_address(folder, call):
    folder.write(PLAIN)
    with socket.socket() as deaf, dask.config.set({"distributed.comm.timeouts.connect": "50ms"}):
        deaf.bind(("127.0.0.1", 0))
        ran = call("--dask", "tcp://{}:{}".format(*deaf.getsockname()))
    assert ran.status == 3 and "no Dask scheduler answers at tcp://127.0.0.1" in ran.err


@pytest.mark.parametrize(
    ("flags", "why"),
    [
        ([], "--dask needs Dask"),
        (["--dask", ""], "expected an address"),
        (["--pdb"], "cannot go with --dask"),
        (["--keep-on-failure"], "cannot go with --dask"),
        (["--cluster", "existing"], "--dask is for --cluster private or sandbox"),
        (["--against", "old"], "--dask cannot go with --against"),
    ],
)
def test_refusals(folder, call, monkeypatch, flags, why):
    folder.write(PLAIN)
    monkeypatch.setitem(sys.modules, "distributed", None)
    ran = call("--dask", "tcp://127.0.0.1:0", *flags)
    assert ran.status == 2 and why in ran.err
