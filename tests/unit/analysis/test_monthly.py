"""The monthly report, and the figures of logs that are easy to get wrong."""

import csv
import json
import re
from pathlib import Path

import pytest

from ptl.utils import pbs_logutils

DATA = Path(__file__).with_name("data")
NODES = ("--nodes-file", DATA / "nodes.txt")
T0, HOUR, DAY = 1714989600, 3600, 86400
#: 2024-06-01 00:00 UTC.
JUNE = 25 * DAY + 14 * HOUR


def life(name, queued, start, end, who="user=al queue=q", cpus=2, held=0, ending="Exit_status=0"):
    known = f"{who} ctime={T0 + queued} qtime={T0 + queued} etime={T0 + queued + held}"
    placed = (
        f"{known} start={T0 + start} exec_host=n1/0 exec_vnode=(n1:ncpus={cpus}:mem=4gb:ngpus=1)"
        " Resource_List.walltime=08:00:00"
    )
    return [
        (queued, "Q", name, known),
        (start, "S", name, placed),
        (end, "E", name, f"{placed} end={T0 + end} {ending} run_count=1"),
    ]


@pytest.fixture
def log(write_log):
    used = (
        "Exit_status=-29 resources_used.cpupercent=99 resources_used.cput=02:00:00"
        " resources_used.mem=3gb resources_used.walltime=04:00:00"
    )
    edge = JUNE - HOUR
    rows = [
        *life("1.h", edge - 900, edge, edge + 4 * HOUR, held=600, ending=used),
        *life("2.h", JUNE, JUNE + 3 * HOUR, JUNE + 4 * HOUR, "user==<b> queue=r", cpus=1),
        (JUNE + 5, "Q", "3.h", "user=al queue=q"),
        (JUNE + 9, "D", "3.h", "requestor=al"),
    ]
    return write_log("log", None, sorted(rows))


@pytest.mark.parametrize("reader", ["UTC", "MST7"])
def test_a_job_is_split_at_the_months_edge(analyzer, log, zone, reader):
    zone(reader)
    report = analyzer.json("-a", log, "--monthly", *NODES)
    may, june = report["months"]
    assert (may["month"], june["month"], report["warnings"]) == ("2024-05", "2024-06", [])
    keys = ("name", "jobs_ended", "cpu_hours", "gpu_hours", "node_hours")
    assert [[row[key] for key in keys] for row in may["usage_by_user"]] == [["al", 0, 2, 1, 1]]
    assert [june["usage_by_user"][0][key] for key in keys] == ["al", 2, 6, 3, 3]
    assert report["total"]["summary"]["cpu_hours"] == 9
    assert june["summary"]["cpu_utilization_percent"] == 100 * 7 / 16
    assert june["utilization_by_day"][0]["node_utilization_percent"] == 50
    assert analyzer.json("-a", log, "--month", "2024-06", *NODES)["months"] == [june]


def test_waits_statuses_and_efficiency(analyzer, log):
    may, june = analyzer.json("-a", log, "--monthly")["months"]
    (waits,) = may["waits_by_queue"]
    assert (waits["wait_max_seconds"], waits["ineligible_max_seconds"]) == (300, 600)
    assert [row["name"] for row in may["waits_by_size"] + june["waits_by_size"]] == ["2-4", "1"]
    assert {row["name"]: row["meaning"] for row in june["exit_statuses"]} == {
        "-29": "over its walltime",
        "0": "succeeded",
        "none": "deleted without running",
    }
    shares = [june["summary"][f"{n}_efficiency_percent"] for n in ("cpu", "memory", "walltime")]
    assert (shares, june["summary"]["cpu_utilization_percent"]) == ([25, 75, 50], None)


def test_every_form_has_the_figures(analyzer, log):
    report = analyzer.json("-a", log, "--monthly", *NODES)
    assert report == json.loads((DATA / "monthly-1.json").read_text())
    assert analyzer("-a", log, "--monthly", *NODES, "--csv", "a.csv", "--html", "a.html") == 0
    assert re.search(r"\n  al +2 +8\.00 +4\.00 +4\.00 +25\.0% +75\.0% +50\.0%\n", analyzer.out)
    with open("a.csv", newline="") as stream:
        rows = {(r["month"], r["table"], r["name"]): r for r in csv.DictReader(stream)}
    assert rows["2024-06", "usage_by_user", "'=<b>"]["cpu_hours"] == "1.0"
    for table, found in report["months"][1].items():
        for row in [found] if table == "summary" else found * (table != "month"):
            written = rows["2024-06", table, row.get("name", "").replace("=", "'=")]
            assert all(written[k] == str(v) for k, v in row.items() if v and k != "name")
    page = Path("a.html").read_text()
    assert (page.count("<svg"), page.count("<details")) == (8, 2)
    assert "=&lt;b&gt;" in page
    assert not re.search(r'=<b>|src=|href="[^#]|url\([^#]', page)


def test_missing_days_are_named_and_left_out(analyzer, write_log):
    rows = [*life("1.h", 0, 0, 0)[:2], *life("2.h", 99 * DAY, 99 * DAY, 99 * DAY + 4 * HOUR)]
    log = write_log("log", None, rows)
    found = analyzer.json("-a", log, "-U", *NODES)["accounting"]
    # The first job is cut off at its 8 hours. The log covers 14 hours of each of two days.
    assert (found["cpu_hours"], found["utilization_ncpus"]) == (24, f"{24 / 4 / 28:.2%}")
    assert found["gaps"] == ["2024-05-07 to 2024-08-12"]
    for flags in ((), ("--monthly",)):
        assert analyzer("-a", log, *flags) == 0
        assert "left out 2024-05-07 to 2024-08-12" in analyzer.err
    assert re.findall("== (.*) ==", analyzer.out) == ["2024-05", "2024-08", "total"]
    assert analyzer("-a", log, "--usage-by", "user") == 0
    assert "the usage totals lack 1 run(s)" in analyzer.err
    found = analyzer.json("-a", log, "-b", "2024-08-13", "--monthly")
    assert (found["total"]["summary"]["cpu_hours"], found["warnings"]) == (8, [])


def test_an_impossible_figure_has_a_warning(analyzer, write_log):
    used = "resources_used.cput=99:00:00 resources_used.walltime=00:10:00"
    log = write_log("log", None, life("1.h", 0, 0, HOUR, cpus=6, ending=used))
    found = analyzer.json("-a", log, "-U", *NODES)["accounting"]
    assert found["utilization_ncpus"] == "150.00%"
    assert "at 2024-05-06 10:00:00 jobs held 6 CPUs of 4" in analyzer.err
    assert "suspended with no z record" in found["warnings"][0]
    log.write_text(log.read_text().replace("n1", "n9"))
    warnings = "\n".join(analyzer.json("-a", log, "--monthly", *NODES)["warnings"])
    assert "lacks: n9" in warnings
    assert "CPU efficiency is over 100%" in warnings


def test_refusals(analyzer, log):
    for args, cause in {
        ("--month", "2024-13"): "is no month",
        ("--month", "2024-01"): "no PBS log records from 2024-01-01",
        ("--month", "2024-05", "-b", "2024-05-02"): "can't be used with -b",
        ("--monthly", "--usage-by", "user"): "--usage-by can't be used",
        ("--monthly", "--csv", "a", "--html", "./a"): "the same file",
        ("--monthly", "--csv", "-", "--json"): "standard output",
        ("--monthly", "--csv", log): "will not write over",
        ("--csv", "a"): "--csv needs --monthly",
        ("--log-conf", log): "--log-conf",
    }.items():
        assert cause in analyzer.refusal("-a", log, *args)


@pytest.mark.parametrize("ending", [b"\n", b"\r", b" \r\n"])
def test_released_nodes(analyzer, ending):
    for name in ("released-nodes.acct", "nodes.txt"):
        Path(name).write_bytes((DATA / name).read_bytes().replace(b"\n", ending))
    flags = ("-U", "--nodes-file", "nodes.txt", "--usage-by", "user")
    found = analyzer.json("-a", "released-nodes.acct", *flags)
    assert [found["accounting"][key] for key in ("cpu_hours", "utilization_ncpus")] == [
        16,
        "100.00%",
    ]
    assert found["usage_by_user"]["totals"]["ann"]["usage"]["core_seconds"] == 16 * HOUR
    assert analyzer.err == ""


def test_a_summary_between_two_files_ends_no_job():
    lines = (DATA / "released-nodes.acct").read_text().splitlines(keepends=True)
    log = pbs_logutils.PBSAccountingLog()
    log.enable_utilization_parsing(nodesfile=str(NODES[1]))
    Path("first").write_text("".join(lines[:4]))
    Path("second").write_text("".join(lines[4:]))
    assert [log.analyze(name)[pbs_logutils.CPH] for name in ("first", "second")] == [4, 16]


def test_runs_are_exported(analyzer):
    flags = ("--export-runs", "--export", "-", "--export-format", "jsonl")
    assert analyzer("-a", DATA / "released-nodes.acct", *flags) == 0
    runs = [json.loads(line) for line in analyzer.out.splitlines()]
    assert [(run["id"], run["cpu_hours"], run["node_hours"]) for run in runs] == [
        ("2.h", 6, 3),
        ("1.h", 10, 5),
    ]


def test_torque(analyzer):
    found = analyzer.json("-a", DATA / "torque-cores.acct", "--usage-by", "user")
    assert found["usage_by_user"]["totals"]["ann"]["usage"]["core_seconds"] == 28800
    assert [found["accounting"][f"job_cpu_size_{key}"] for key in ("min", "max")] == [4, 4]
    found = analyzer.json("-s", DATA / "torque-server.log")["server"]
    keys = ("jobs_queued", "jobs_run", "jobs_ended", "lines_unreadable")
    assert [found[f"num_{key}"] for key in keys] == [1, 1, 1, 0]


@pytest.mark.parametrize("newer", [False, True])
def test_a_moms_job_ends_once(analyzer, newer):
    named = "05/06/2024 10:01:01;0080;pbs_mom;Job;1.h;delete job request received\n"
    Path("log").write_text((DATA / "old-mom.log").read_text() + named * newer)
    assert analyzer.json("-m", "log")["mom"]["num_jobs_ended"] == 1


def test_far_estimates(analyzer):
    text = (DATA / "far-estimate.sched").read_text()
    Path("log").write_text(text)
    (found,) = analyzer.json("-l", "log", "--estimated-info-only")["scheduler"].values()
    assert found["estimated_jobs"][0]["estimated"][1] == "12024-05-06 12:00:00"
    assert found["estimated_start_time_summary"]["drifted_over_3hr"] == 1
    Path("log").write_text(text.replace("12024", "9" * 30))
    assert analyzer("-l", "log", "--estimated-info") == 0
    assert "could not read 1 of" in analyzer.err


def test_conditional_matches(analyzer):
    for flags in (["['Job Run', 'enq']"], ["Job Run", "--re-conditional", "enq"]):
        found = analyzer.json("-f", DATA / "torque-server.log", "--re-conditional", *flags)
        assert found["num_conditional_matches"] == 1


def test_logging_configuration(analyzer, log):
    Path("conf").write_text(
        "[loggers]\nkeys=root,ours\n[handlers]\nkeys=file\n[formatters]\nkeys=\n"
        "[logger_root]\nhandlers=\n"
        "[logger_ours]\nqualname=ptl.loganalyzer\nlevel=INFO\nhandlers=file\n"
        "[handler_file]\nclass=FileHandler\nargs=('out.log',)\n"
    )
    assert analyzer("-a", log, "--log-conf", "conf") == 0
    assert Path("out.log").read_text() == analyzer.out
