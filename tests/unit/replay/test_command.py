"""``pbs_replay`` around its engine: arguments, the output folder, and each way of ending."""

import json
import os
import signal
import time

import pytest

from ptl.bin.pbs_replay import main
from ptl.utils.replay import playing, running
from ptl.utils.replay.driver import records
from ptl.utils.replay.driver.tails import Tail
from ptl.utils.replay.orders import FAILED, News
from ptl.utils.replay.scenario import Scenario
from ptl.utils.replay.workload.model import Task, Workload
from ptl.utils.site.model import Site

FIELDS = (
    "user=alice group=staff queue=workq ctime=1736150400 qtime=1736150400 etime=1736150400 "
    "start=1736150400 exec_host=n1/0 exec_vnode=(n1:ncpus=1) Resource_List.ncpus=1 "
    "Resource_List.select=1:ncpus=1 end=1736150460 Exit_status=0"
)
ENDED = f"01/06/2025 08:01:00;E;7.server;{FIELDS}"
BEGUN = News(time=1736150460, ncpus=1, ids={"7": "7"}, records=[("20250106", ENDED)])


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Run it with a generator in the cluster's place; return its status and its messages."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "log").write_text(ENDED + "\n")
    (tmp_path / "more.scenario").write_text("[qmgr]\nset server backfill_depth = 2\n")

    def run(*args, player=None):
        if player:
            monkeypatch.setattr(playing, "check", lambda pbs_exec: None)
            monkeypatch.setattr(playing, "play", player)
            monkeypatch.setattr("ptl.utils.replay.command.write_report", brief_report)
        status = main(["--accounting", "log", "--output", "out", *args])
        return status, capsys.readouterr().err

    return run


def brief_report(workload, runs, folder, notes):
    """The real one takes seconds to draw."""
    (folder / "report.json").write_text(json.dumps({run.scenario.name: run.status for run in runs}))
    return ""


def statuses(folder):
    return json.loads((folder / "out" / "report.json").read_text())


def test_without_pbs_it_says_what_it_needs(command, tmp_path):
    status, said = command("--pbs-exec", str(tmp_path))
    assert status == 2
    assert "Install OpenPBS" in said
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("name", ["report.html", "report.json", "baseline", "more"])
def test_nothing_is_overwritten(command, tmp_path, name):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / name).write_text("mine")
    status, said = command("--scenario", "more.scenario")
    assert (status, os.listdir("out")) == (2, [name])
    assert f"already has {name}" in said


def test_the_output_must_be_a_folder(command, tmp_path):
    (tmp_path / "out").write_text("mine")
    assert command() == (2, "pbs_replay: cannot write in " + f"{tmp_path}/out: Not a directory\n")


@pytest.mark.parametrize("args", [["--cycle", "-1"], ["-j", "0"], ["--make-example", "x"]])
def test_bad_arguments(command, args):
    with pytest.raises(SystemExit, match="2"):
        command(*args)


def test_ctrl_c_keeps_what_has_run(command, tmp_path, request):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # `pytest &` ignores it.
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))

    def player(play, stopped):
        yield BEGUN
        os.kill(os.getpid(), signal.SIGINT)
        while not stopped():
            os.sched_yield()
        yield News(status="interrupted")

    assert command("--scenario", "more.scenario", player=player)[0] == 130
    assert (tmp_path / "out/baseline/accounting/20250106").read_text() == ENDED + "\n"
    assert statuses(tmp_path) == {"baseline": "interrupted"}


def test_a_scenario_that_fails_leaves_the_others(command, tmp_path):
    def player(play, stopped):
        if play.scenario.qmgr:
            yield News(status=FAILED, detail="line 2: no")
        else:
            yield from (BEGUN, News(status="complete"))

    status, said = command("--scenario", "more.scenario", "-j", "2", player=player)
    assert (status, statuses(tmp_path)) == (1, {"baseline": "complete"})
    assert "more: failed. line 2: no" in said


def test_a_baseline_that_fails_leaves_nothing(command, tmp_path):
    def player(play, stopped):
        yield News(status=FAILED, detail="no database")

    status, said = command("--scenario", "more.scenario", player=player)
    assert (status, said.splitlines()[-1]) == (2, "pbs_replay: no database")
    assert not (tmp_path / "out").exists()


def test_a_reservation_that_came_later_is_left_out_or_named(tmp_path):
    times = {"R1": (50, 300), "R2": (150, 160), "R3": (150, 300)}
    made = {
        name: {"ctime": time.asctime(time.gmtime(asked)), "reserve_start": str(begins)}
        for name, (asked, begins) in times.items()
    }
    period = Workload((), 100, 200)
    (journal,) = running.journals(Site(reservations=made), period, [Scenario()], tmp_path)
    assert list(journal.play.site.reservations) == ["R1", "R2"]
    assert [each.what[-2:] for each in journal.play.site.omissions] == ["R2", "R3"]


def test_records_lose_the_drivers_marks_and_gain_their_hosts():
    line = (
        "x exec_host=a/0*2+a/1 exec_vnode=(a[0]:ncpus=1+a[1]:ncpus=1)+(b:ncpus=1) "
        f"Resource_List.{records.BUSY}=2 Resource_List.walltime={records.FOREVER} y"
    )
    assert records.plain(line, {"a[0]": "a"}) == (
        "x exec_host=a/0*2+b/1 exec_vnode=(a[0]:ncpus=1+a[1]:ncpus=1)+(b:ncpus=1) y"
    )


def test_a_job_that_is_cut_short_has_used_its_share():
    line = "x Exit_status=0 resources_used.cput=00:00:00 resources_used.walltime=00:00:28"
    assert records.ended(line, Task(60, cput=120), 30) == (
        "x Exit_status=271 resources_used.cput=00:01:00 resources_used.walltime=00:00:30"
    )


def test_a_tail_gives_whole_lines_across_midnight(tmp_path):
    (tmp_path / "20250106").write_text("old\nha")
    tail = Tail(tmp_path)
    assert tail.read() == []
    (tmp_path / "20250106").write_text("old\nhalf\n")
    (tmp_path / "20250107").write_text("new\n")
    assert tail.read() == [("20250106", "half"), ("20250107", "new")]
    assert tail.read() == []
