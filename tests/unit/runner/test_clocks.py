"""Which clock a test gets, and which decides. The runner is real; clusters and workers are not."""

import contextlib
import datetime
import json
import sqlite3
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from ptl.lib.core.errors import ClusterError
from ptl.utils.analysis.comparing.results import read_results
from ptl.utils.clusters import clock, providers
from ptl.utils.clusters.base import Clock, Cluster
from ptl.utils.clusters.requirements import effective
from ptl.utils.runner import room
from ptl.utils.runner.results import results_file
from ptl.utils.runner.schedule import bench, dispatch, remote

RESULTS = Path("ptl_test_results.json")


class World:
    """Stands in for private clusters and their workers.

    A test ends as its name says: ``test_FAIL_PASS`` fails on the skipping clock and passes on the
    real one. ``MEASURE`` is a pass with a measurement. A suite's tear-down goes by its name too.
    """

    def __init__(self):
        self.started, self.ran, self.up, self.most_up = [], [], set(), 0
        self.real_is_broken = False

    def cluster(world):
        class Fake(Cluster):
            def __init__(self, topology, clock=None, **options):
                super().__init__(topology)
                self.clock = clock

            def start(self):
                if world.real_is_broken and not self.clock.skips:
                    raise ClusterError("no more hosts")
                world.started.append(self.clock)
                world.up.add(self)
                world.most_up = max(world.most_up, len(world.up))

            def stop(self):
                world.up.discard(self)

        return Fake

    def worker(world):
        class Fake:
            def __init__(self, cluster, on_terminal, patience):
                self.skips, self.suite = cluster.clock.skips, ""

            def ask(self, do, output, suite="", name="", **request):
                if do in ("open", "close"):
                    return {"product_version": "1", "machines": {}, "configuration": None}
                if do == "parcel":
                    return {
                        "pieces": [],
                        "troubles": [],
                        "crashes": [],
                        "matched": [],
                        "last": True,
                    }
                clock = "skip" if self.skips else "real"
                self.suite, name = suite, name or self.suite
                world.ran += [f"{name} {clock}"] * (do == "run")
                words = [word for word in name.split("_") if word.isupper()] or ["PASS"] * 2
                word = words[not self.skips]
                output(f"log of {clock}\n".encode())
                return {
                    "status": "PASS" if word == "MEASURE" else word,
                    "message": "" if word in ("PASS", "MEASURE") else f"AssertionError: {clock}",
                    "measurements": [{"test_measure": clock, "test_data": 1}] * (word == "MEASURE"),
                    "additional_data": {clock: 1} if word == "MEASURE" else {},
                    "cluster_seconds": 300.0,
                    **{"warnings": [], "raised": [], "expected_failure": False, "usable": True},
                }

            def dispose(self):
                pass

        return Fake


@pytest.fixture
def world(monkeypatch):
    made = World()
    monkeypatch.setattr(providers, "provider", lambda kind: made.cluster())
    monkeypatch.setattr(bench, "RemoteWorker", made.worker())
    monkeypatch.setattr(clock, "problem", lambda: "")
    monkeypatch.setattr(dispatch, "_NAP_SECONDS", 0.01)
    return made


def suite(*names, name="TestS"):
    return f"class {name}(PBSTestSuite):\n" + "".join(
        f"  def test_{n}(self): pass\n" for n in names
    )


@pytest.fixture
def run(folder, call, world):
    def run(source, *flags):
        folder.write(source)
        ran = call("--cluster", "private", *flags)
        ran.data = json.loads(RESULTS.read_text()) if RESULTS.exists() else None
        assert not world.up
        return ran

    return run


@pytest.mark.parametrize("jobs", ["1", "2", "auto"])
def test_the_real_clock_decides(run, world, jobs):
    expected = {
        "PASS_FAIL": ("PASS", "skip", False),
        "SKIP_FAIL": ("SKIP", "skip", False),
        "FAIL_PASS": ("PASS", "real", True),
        "ERROR_PASS": ("PASS", "real", True),
        "TIMEDOUT_PASS": ("PASS", "real", True),
        "FAIL_FAIL": ("FAIL", "real", False),
        "FAIL_SKIP": ("FAIL", "skip", True),
        "MEASURE_MEASURE": ("PASS", "real", False),
        "MEASURE_FAIL": ("FAIL", "real", True),
    }
    ran = run(suite(*expected), "-j", jobs)
    assert (ran.status, ran.data["not_run"], ran.data["clock"]) == (1, 0, "skip")
    for name, wanted in expected.items():
        result = ran.results[f"test_{name}"]
        assert (result["status"], result["clock"], "clocks_differ" in result) == wanted, name
        assert (f"The clocks differ on TestS.test_{name}:" in ran.out) == wanted[2]
        assert (result["cluster_seconds"] == 300) == (result["clock"] == "skip")
        assert Path(result["log"]).read_text() == f"log of {result['clock']}\n"
    first = ran.results["test_FAIL_PASS"]["other_clock"]
    assert (first["status"], first["message"]) == ("FAIL", "AssertionError: skip")
    assert Path(first["log"]).read_text() == "log of skip\n"
    [measurement] = ran.results["test_MEASURE_MEASURE"]["measurements"]
    assert (measurement["test_measure"], ran.data["additional_data"]) == ("real", {"real": 1})
    assert len(results_file.load(RESULTS).owed) == 3
    assert ran.data["jobs"].partition(":")[0] == jobs
    assert jobs == "auto" or world.most_up <= int(jobs)


def test_one_cluster_is_swapped_once_and_first_tries_count_for_nothing(run, world):
    limits = ["--tc-failure-threshold", "1", "--cumulative-tc-failure-threshold", "1"]
    ran = run(suite("a_FAIL_PASS", "b", "c_FAIL_PASS"), "--retries", "2", *limits)
    assert (ran.status, [each.skips for each in world.started]) == (0, [True, False])
    assert len(world.ran) == 5
    assert "flaky" not in ran.out


def test_retries_are_on_the_clock_that_decides(run, world):
    run(suite("FAIL_FAIL"), "--retries", "1")
    assert [each.split()[1] for each in world.ran] == ["skip", "real", "real"]


def test_stop_on_failure_asks_the_real_clock_before_going_on(run, world):
    ran = run(suite("a_FAIL_PASS", "b_FAIL_FAIL", "c"), "--stop-on-failure")
    assert ran.verdicts == {"test_a_FAIL_PASS": "PASS", "test_b_FAIL_FAIL": "FAIL"}
    assert len(world.ran) == 4


@pytest.mark.parametrize(
    ("source", "name", "owed"),
    [
        (suite("FAIL_PASS"), "TestS.test_FAIL_PASS", "TestS.test_FAIL_PASS"),
        (suite("a", name="Test_FAIL_PASS"), "Test_FAIL_PASS.tearDownClass", "Test_FAIL_PASS"),
    ],
)
def test_a_rerun_that_never_came_is_named_and_owed(run, world, source, name, owed):
    world.real_is_broken = True
    ran = run(source, "--junit-xml", "j.xml")
    assert (ran.status, name.partition(".")[2] in ran.results) == (3, False)
    for text in (ran.out, Path("j.xml").read_text()):
        assert f"{name} has no verdict: FAIL on the skipping clock" in text
    assert list(results_file.load(RESULTS).owed) == [owed]


@pytest.mark.parametrize("real", ["PASS", "FAIL"])
def test_a_failed_tear_down_is_tried_after_the_same_tests(run, world, real):
    ran = run(suite("a", "b", name=f"Test_FAIL_{real}"))
    assert world.ran == ["test_a skip", "test_b skip", "test_a real", "test_b real"]
    assert ran.verdicts == {"test_a": "PASS", "test_b": "PASS", "tearDownClass": real}
    assert (ran.status, "undecided" in ran.data) == (real == "FAIL", False)


ASKING = """
    class TestAsking(PBSTestSuite):
        @requirements(real_clock=True)
        def test_real(self): pass
        @requirements(skip_clock=True)
        def test_skip_FAIL_PASS(self): pass
        @requirements(skip_clock=True)
        def test_skip_MEASURE_PASS(self): pass
        @requirements(start_time="2027-03-10 09:00", timezone="America/New_York")
        def test_dated(self): pass
        @requirements(start_time="2027-03-10 09:00", timezone="America/New_York")
        def test_dated_too(self): pass
        @requirements(timezone="Asia/Tokyo")
        def test_zoned_FAIL_PASS(self): pass
        @tags("Performance")
        def test_tagged(self): pass
    class TestPerformance(PBSTestSuite): pass
    class TestHeir(TestPerformance):
        def test_heir(self): pass
    class TestUnhurried(PBSTestSuite):
        nudges = False
        def test_unhurried(self): pass
"""


def test_each_test_gets_the_clock_that_it_needs(run, world):
    ran = run(ASKING)
    real = {name[5:] for name, result in ran.results.items() if result["clock"] == "real"}
    assert real == {"real", "zoned_FAIL_PASS", "tagged", "heir", "unhurried"}
    assert (ran.verdicts["test_skip_FAIL_PASS"], len(world.ran)) == ("FAIL", 10)
    dated, tokyo = Clock(True, "2027-03-10T09:00:00", "America/New_York"), "Asia/Tokyo"
    skipping = [dated, dated, Clock(True), Clock(True, None, tokyo)]
    assert world.started == [*skipping, Clock(), Clock(False, None, tokyo)]
    assert "measured on the skipping clock" in "".join(read_results(str(RESULTS)).notes)


@pytest.mark.parametrize(
    ("flags", "remedy"),
    [
        (["--cluster", "private", "--clock", "real"], "leave out --clock real"),
        (["--cluster", "private", "--pdb", "-j", "auto"], "leave out --pdb"),
        (["--cluster", "sandbox", "-j", "auto"], "--cluster private would do"),
        (["--cluster", "existing", "-j", "auto"], "--cluster private would do"),
    ],
)
def test_without_the_skipping_clock_a_skip_says_what_would_do(folder, call, world, flags, remedy):
    folder.write(ASKING)
    out = call("--dry-run", *flags).out
    assert (out.count(f"found the real clock: {remedy}"), "skipping" in out) == (4, False)
    assert ("wants timezone=Asia/Tokyo" in out) == ("private" not in flags)
    assert ("on the real clock, in" in out) == ("sandbox" in flags)


def test_with_no_compiler_the_clock_is_real_and_that_is_said_once(run, world, monkeypatch):
    monkeypatch.setattr(clock, "problem", lambda: "there is no compiler")
    ran = run(suite("a", "b"), "--clock", "skip", "-j", "2")
    assert (ran.status, ran.data["clock"], set(world.started)) == (0, "real", {Clock()})
    assert (ran.out + ran.err).count("there is no compiler") == 1


@pytest.mark.parametrize("more", [[], ["--platform", "craysim"], ["-p", "servers=h1"]])
def test_the_skipping_clock_implies_private_clusters(folder, call, world, more):
    folder.write(suite("a"))
    assert call("--dry-run", "--clock", "skip", *more).out.startswith("Cluster: private")


def test_a_failure_on_the_skipping_clock_can_be_debugged(run, call):
    assert run(suite("FAIL_FAIL"), "--clock", "skip").status == 1
    ran = call("--failed", "--pdb", "--dry-run")
    assert (ran.status, "1 would run" in ran.out, "skipping" in ran.out) == (0, True, False)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--cluster sandbox --clock skip", "is for --cluster private: the sandbox"),
        ("--cluster existing --clock skip", "is for --cluster private: PTL never"),
        ("--cluster private --clock skip --pdb", "cannot go with --pdb"),
        ("--clock fast", "invalid choice"),
        ("-j 0", "expected auto or a whole number"),
    ],
)
def test_bad_flags(call, flags, cause):
    ran = call(*flags.split())
    assert (ran.status, cause in ran.err) == (2, True), ran.err


@pytest.mark.parametrize(
    ("wanted", "cause"),
    [
        ({"real_clock": True, "skip_clock": True}, "contradicts skip_clock"),
        ({"real_clock": True, "start_time": "2027-03-10"}, "contradicts real_clock=True"),
        ({"skip_clock": False, "start_time": "2027-03-10"}, "contradicts skip_clock=False"),
        ({"real_clock": "yes"}, "True or False"),
        ({"start_time": "Tuesday"}, "a local date and time"),
        ({"start_time": 1800000000}, "a local date and time"),
        ({"start_time": "1969-03-10 09:00"}, "from 1971"),
        ({"start_time": "2027-03-10 09:00+01:00"}, "its zone in timezone="),
        ({"start_time": "2027-03-14 02:30", "timezone": "America/New_York"}, "skip that time"),
        *(({"timezone": name}, "a time zone") for name in ("Mars/Base", "Asia", "../x", "", 5)),
    ],
)
def test_bad_requirements(wanted, cause):
    with pytest.raises(ValueError, match=cause):
        effective(wanted)


def test_a_start_time_may_be_a_datetime():
    wanted = effective({"start_time": datetime.datetime(2027, 3, 10, 9)})
    assert (wanted["start_time"], wanted["skip_clock"]) == ("2027-03-10T09:00:00", True)


def test_auto_keeps_within_the_memory(run, world, monkeypatch):
    monkeypatch.setattr(room, "_available", lambda: 1)
    ran = run(suite(*(f"n{number}_FAIL_PASS" for number in range(9))), "-j", "auto")
    assert (ran.status, len(ran.results), len(world.started)) == (0, 9, 2)


def test_the_last_lengths_on_the_same_clock_set_the_order(run, world, monkeypatch):
    monkeypatch.setattr(room, "measure", lambda *_: room.Room(1, 1, 2**40))
    source = suite("a") + suite("b_FAIL_PASS", name="TestT")
    for skipping, first in ((1, "test_a skip"), (9, "test_b_FAIL_PASS skip")):
        data = run(source).data
        tests = {k: v for each in data["testsuites"].values() for k, v in each["testcases"].items()}
        tests["test_a"]["results"]["1"]["duration"] = "0:00:05"
        tests["test_b_FAIL_PASS"]["results"]["1"]["duration"] = "0:09:00"
        tests["test_b_FAIL_PASS"]["results"]["1"]["other_clock"]["seconds"] = skipping
        RESULTS.write_text(json.dumps(data))
        world.ran.clear()
        run(source, "-j", "auto")
        assert world.ran[0] == first


@pytest.mark.parametrize("kind", ["html", "file", "sqlite"])
def test_every_report_says_that_the_clocks_differed(run, call, kind):
    run(suite("FAIL_PASS", "quick"))
    flags = ["--db-type", kind, "--db-name", "out/report", "--junit-xml", "j.xml"]
    assert call("--merge-results", str(RESULTS), *flags).status == 0
    said = "PASS on the real clock, but FAIL on the skipping clock: AssertionError: skip"
    junit = ElementTree.parse("j.xml")
    [notes] = (each.text for each in junit.iter("system-err"))
    assert (said in notes, "log of skip" in notes) == (True, True)
    properties = {each.get("name"): each.get("value") for each in junit.iter("property")}
    assert properties["test_FAIL_PASS.clock"] == "real"
    assert properties["test_quick.cluster_seconds"] == "300.000"
    if kind != "sqlite":
        text = Path("out/report").read_text()
        assert (said in text, "300 s on the cluster" in text) == (True, True)
        return
    with contextlib.closing(sqlite3.connect("out/report")) as db:
        query = "SELECT clock, clocks_differ, cluster_seconds = 300, other_clock FROM results"
        rerun, quick = sorted(db.execute(query))
    assert (rerun[:3], quick) == (("real", 1, 0), ("skip", 0, 1, None))
    assert json.loads(rerun[3])["log"] == "log of skip\n"


def test_pytest_reruns_on_the_real_clock_too(folder, call, world, capsys):
    source = suite("a_FAIL_PASS", "b_FAIL_FAIL", "c") + suite("d", name="Test_FAIL_PASS")
    flags = ["-q", "-W", "error::pytest.PytestWarning", "-p", "no:cacheprovider"]
    flags += ["-W", "ignore::pytest.PytestAssertRewriteWarning", "--capture=sys"]
    assert pytest.main([str(folder.write(source)), "--ptl-cluster", "private", *flags]) == 1
    out = capsys.readouterr().out
    assert ("1 failed, 3 passed" in out, " error" in out.splitlines()[-1]) == (True, False), out
    assert "the clocks differ on TestS.test_a_FAIL_PASS: PASS on the real clock" in out
    assert "the clocks differ on Test_FAIL_PASS.tearDownClass" in out
    assert ("test_c real" in world.ran, world.most_up, world.up) == (False, 1, set())


def test_a_long_limit_on_the_clusters_clock_does_not_let_a_test_spin_for_ever(monkeypatch):
    spin = (
        "import json, sys; from multiprocessing.connection import Connection\n"
        "from ptl.utils.runner.worker.channel import send\n"
        "runner = Connection(json.loads(sys.argv[-1])[1]); send(runner, {'within': 10**7})\n"
        "while True: pass"
    )
    cluster = World().cluster()(None)
    cluster.worker_command = lambda argv: [sys.executable, "-c", spin, argv[-1]]
    monkeypatch.setattr(remote, "_LOOK_SECONDS", 0.05)
    worker = remote.RemoteWorker(cluster, False, patience=0.1)
    with contextlib.ExitStack() as stack:
        stack.callback(worker.dispose)
        with pytest.raises(remote.WorkerLost, match=r"killed after 0\.1 real seconds"):
            worker.ask("run", print)
