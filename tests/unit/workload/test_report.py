"""The report's figures, on cases worked out on paper."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from ptl.utils.replay.report.figures import report
from ptl.utils.replay.report.run import CRASHED, Run
from ptl.utils.replay.report.wording import summary
from ptl.utils.replay.report.writing import write_report
from ptl.utils.replay.scenario import Scenario

#: Each job's arrival, run time and other fields, on two CPUs.
JOBS = {
    "1": (0, 100, {"ncpus": 2}),
    "2": (0, 100, {"ncpus": 2, "user": "<b>ob"}),
    "3": (50, 5, {}),
    "4": (0, 50, {"depend": "afterok:2.srv"}),
}
REAL = {"1": 0, "2": 100, "3": 200, "4": 200}


def fill(log, starts, prefix="", ended=True):
    for name, start in starts.items():
        arrival, seconds, more = JOBS[name]
        end = start + seconds if ended and start is not None else None
        log.job(prefix + name, arrival, start, end, **more)


@pytest.fixture
def workload(log):
    fill(log, REAL)
    return replace(log.read(), source="log")


@pytest.fixture
def run(logs, workload):
    def run(name, starts, **more):
        log = logs(name)
        fill(log, starts, "9", "status" not in more)
        log.write()
        ids = {"9" + job: job for job in starts}
        more = {"reached": log.t0 + 300, **more}
        return Run(Scenario(name), workload, log.path.parent, ids, 2, **more)

    return run


@pytest.fixture
def runs(run, log):
    return [
        run("baseline", {**REAL, "3": 290}),
        run("swap", {"2": 0, "3": 100, "4": 100, "1": 150}),
        run("strict", {"1": 0, "3": 100, "4": None}, refused={"2": "No"}, waiting={"4": "Stuck"}),
        run("broken", {"1": 0}, status=CRASHED, detail="pbs_sched died", reached=log.t0 + 40),
    ]


def test_closeness(workload, runs):
    data = report(workload, runs)
    close = data["closeness"]
    assert (close["real"]["wait_mean_seconds"], close["baseline"]["wait_mean_seconds"]) == (
        62.5,
        85,
    )
    assert (close["real"]["utilization_percent"], close["baseline"]["utilization_percent"]) == (
        91,
        90,
    )
    assert (close["start_error_worst_seconds"], close["starts_within_a_minute_percent"]) == (90, 75)
    assert summary(data).startswith(
        "The baseline's mean wait is 0:01:25, against 0:01:02 in the log"
    )


def test_waits_begin_when_a_job_is_ready(workload, runs):
    swap = report(workload, runs)["runs"][1]
    waits = swap["waits"]
    assert [waits["all"][f"wait_{k}_seconds"] for k in ("median", "p95", "worst")] == [25, 135, 150]
    assert (waits["all"]["slowdown_worst"], waits["size"]["1"]["wait_mean_seconds"]) == (5.5, 25)
    against = swap["against_baseline"]
    assert (against["all"]["gain"], against["all"]["lose"]) == (2, 1)
    assert against["user"]["<b>ob"]["mean_change_seconds"] == -100
    assert [job["id"] for job in against["gain_most"]] == ["3", "2"]
    assert max(swap["series"]["backlog_jobs"]) == 2


def test_jobs_that_never_ran_do_not_flatter(workload, runs):
    data = report(workload, runs)
    strict = data["runs"][2]
    waits = strict["waits"]["all"]
    assert (waits["jobs"], waits["not_run"]) == (4, 2)
    assert waits["wait_mean_seconds"] is waits["wait_median_seconds"] is None
    assert strict["against_baseline"]["all"]["mean_change_seconds"] is None
    troubled = [(job["id"], job["fate"], job["reason"]) for job in strict["troubled"]]
    assert troubled == [("2", "refused", "No"), ("4", "never_ran", "Stuck")]
    assert "strict: 1 job(s) refused by PBS, 1 job(s) never ran" in summary(data)


def test_a_job_that_is_cut_short_is_listed(workload, run):
    short = run("short", REAL)
    first, *rest = workload.jobs
    longer = replace(first, tasks=(replace(first.tasks[0], run_time=500),))
    short = replace(short, workload=replace(workload, jobs=(longer, *rest)))
    assert report(workload, [short])["runs"][0]["troubled"][0]["fate"] == "cut_short"


def test_a_job_is_cut_short_though_it_was_requeued_or_suspended(workload, run, logs):
    short, log = run("short", REAL), logs("short")
    log.job("91", 0, 0, 100)
    log.record(10, "z", "91", requestor="s")
    log.record(60, "r", "91", requestor="s")
    log.job("92", 0, 0)
    log.record(10, "R", "92", user="ann", ctime=0, start=0, end=10)
    log.job("92", 0, 20, 50)
    del log.lines[-3]
    log.write()
    reasons = [job["reason"] for job in report(workload, [short])["runs"][0]["troubled"][:2]]
    assert reasons == [f"It was ended after {seconds} s of its 100 s" for seconds in (50, 30)]


def test_a_replay_that_is_its_log_has_the_logs_utilization(logs):
    log = logs("preempted")
    log.job("1", 0, 0, ncpus=2)
    log.record(40, "R", "1", user="ann", ctime=0, start=0, end=40)
    log.job("1", 0, 50, 100, ncpus=2)
    del log.lines[-3]
    workload = log.read()
    same = Run(Scenario(), workload, log.path.parent, {"1": "1"}, 2, workload.end)
    data = report(workload, [same])
    assert data["closeness"]["real"]["utilization_percent"] == 90
    assert data["real"] == data["runs"][0]["series"]
    assert "warning" not in summary(data)
    assert "warning: The log's jobs used 180.0%" in summary(
        report(workload, [replace(same, ncpus=1)])
    )


def test_what_a_scenario_could_not_change_is_a_warning(workload, runs):
    runs = [replace(run, notes=("Cycles",)) for run in runs[:2]]
    runs[1] = replace(runs[1], notes=("Cycles", "Not cloned: hook cap"))
    text = summary(report(workload, runs))
    assert "warning: swap: Not cloned: hook cap" in text
    assert "Cycles" not in text


def test_a_run_that_is_not_whole_is_not_compared(workload, runs):
    data = report(workload, runs)
    broken = data["runs"][3]
    assert broken["waits"] is broken["against_baseline"] is broken["utilization_percent"] is None
    assert set(broken["series"]["utilization_percent"]) == {100, None}
    assert "broken: crashed at 2024-05-06 10:00:40+00:00 (pbs_sched died)" in summary(data)
    data = report(workload, [replace(runs[3], scenario=Scenario()), runs[1]])
    assert data["closeness"] is data["runs"][1]["against_baseline"] is None
    assert summary(data).startswith("The baseline did not complete")
    assert summary(report(workload, [])).startswith("The baseline did not complete")


def test_the_files(workload, runs, tmp_path, monkeypatch):
    monkeypatch.setattr("ptl.utils.replay.report.figures._STEPS", 4)
    write_report(workload, runs, tmp_path, ["Inferred"])
    sample = json.loads(Path(__file__).with_name("report-v1.json").read_text())
    assert json.loads((tmp_path / "report.json").read_text()) == sample
    page = (tmp_path / "report.html").read_text()
    assert page.count("<svg") == 4
    assert "&lt;b&gt;ob" in page
    assert "<b>ob" not in page
    assert page.index("mean wait is") < page.index("crashed at") < page.index("<svg")
