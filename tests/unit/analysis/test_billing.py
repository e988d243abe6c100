"""Logs as sites really have them: copied twice, cut short, out of order, and full of odd names."""

import csv
import gzip
import os
from datetime import datetime
from pathlib import Path

import pytest

from ptl.utils.pbs_logutils import PBSAccountingLog

T0, HOUR, DAY = 1714989600, 3600, 86400


def job(name, start, end, who="user=alice"):
    """Return the records of a job that holds 2 CPUs."""
    known = f"{who} jobname=j queue=q ctime={T0 + start}"
    placed = (
        f"{known} start={T0 + start} exec_host=n1/0*2 exec_vnode=(n1:ncpus=2) Resource_List.ncpus=2"
    )
    used = f"resources_used.walltime={(end - start) // HOUR:02}:00:00 run_count=1"
    return [
        (start, "Q", name, known),
        (start, "S", name, placed),
        (end, "E", name, f"{placed} end={T0 + end} Exit_status=0 {used}"),
    ]


#: 2, 4 and 6 CPU hours.
ROWS = [*job("1.h", 0, HOUR), *job("2.h", HOUR, 3 * HOUR), *job("3.h", 3 * HOUR, 6 * HOUR)]


def bill(analyzer, *args):
    rows = analyzer.json("--monthly", "-a", *args)["total"]["usage_by_user"]
    return {row["name"]: (row["jobs_ended"], row["cpu_hours"]) for row in rows}


@pytest.mark.parametrize(
    ("files", "twice"),
    [([ROWS, ROWS], 9), ([ROWS[2:], ROWS[:7]], 5), ([ROWS + ROWS], 9), ([ROWS] * 3, 18)],
)
def test_what_is_given_twice_counts_once(analyzer, write_log, files, twice):
    paths = [write_log(f"log{n}", None, rows) for n, rows in enumerate(files)]
    paths[0].write_bytes(gzip.compress(paths[0].read_bytes()))
    assert bill(analyzer, *paths) == {"alice": (3, 12)}
    assert analyzer.err == f"warning: left out {twice} accounting record(s) that were given twice\n"
    found = analyzer.json("-a", *paths, "--usage-by", "user")["usage_by_user"]["totals"]
    assert found["alice"]["usage"]["core_seconds"] == 12 * HOUR


def test_a_program_may_read_a_file_again(write_log):
    path, log = str(write_log("log", None, job("1.h", 0, HOUR // 2))), PBSAccountingLog()
    assert log.analyze(path, start=T0 + 1)["num_jobs_queued"] == 0
    found = log.analyze(path, end=T0 + 1)
    assert (found["num_jobs_queued"], found["duration"]) == (1, "0:30:00")


def test_a_record_that_pbs_wrote_twice_is_no_copy(analyzer, write_log):
    pauses = [(9, kind, "1.h", "") for kind in "zrz"] + [(9 + HOUR // 2, "r", "1.h", "")]
    log = write_log("log", None, [*ROWS[:2], *pauses, ROWS[2]])
    assert (bill(analyzer, log), analyzer.err) == ({"alice": (1, 1)}, "")


def test_a_start_that_comes_after_its_end_is_no_new_run(analyzer, write_log):
    assert bill(analyzer, write_log("log", None, ROWS[5:] + ROWS[:5])) == {"alice": (3, 12)}
    assert "goes back in time" in analyzer.err


def test_pipes_are_read_in_the_order_given(analyzer, write_log):
    pipes = sorted((os.pipe() for _ in "ab"), key=lambda pipe: str(pipe[0]), reverse=True)
    for (_, end), rows in zip(pipes, (ROWS[:5], ROWS[5:]), strict=True):
        os.write(end, write_log("log", None, rows).read_bytes())
        os.close(end)
    found = bill(analyzer, *(f"/dev/fd/{end}" for end, _ in pipes))
    for end, _ in pipes:
        os.close(end)
    assert (found, analyzer.err) == ({"alice": (3, 12)}, "")


@pytest.mark.parametrize("last", ["user=al", "ncpus=2 end=17", "walltime=03"])
def test_a_last_line_that_is_cut_short_is_not_believed(analyzer, write_log, last):
    text = write_log("log", None, ROWS).read_text()
    Path("cut").write_text(text[: text.rindex(last) + len(last)])
    assert bill(analyzer, "cut") == {"alice": (2, 6)}
    assert "could not read 1 of 9" in analyzer.err
    assert bill(analyzer, "cut", "log") == {"alice": (3, 12)}
    Path("whole").write_text(text.rstrip())
    assert (bill(analyzer, "whole"), analyzer.err) == ({"alice": (3, 12)}, "")


def test_a_job_that_qstat_lists_ran_through_a_quiet_weekend(analyzer, write_log):
    log = write_log("log", None, [*ROWS[:2], (3 * DAY, "Q", "2.h", "user=bo")])
    running = "Job Id: {}\n    Job_Owner = cy@h\n    job_state = R\n    stime = {}\n"
    running += "    exec_host = n2/0\n    exec_vnode = (n2:ncpus=1)\n\n"
    Path("jobs").write_text(running.format("1.h", T0) + running.format("0.h", T0 - HOUR))
    assert bill(analyzer, log, "--jobs-file", "jobs") == {"alice": (0, 144), "cy": (0, 73)}
    assert "no end in the log" not in analyzer.err


def test_torques_gpus_and_deleted_jobs(analyzer, write_log):
    placed = f"user=al start={T0} exec_host=a/0+b/0+c/0 Resource_List.nodes=2:ppn=1:gpus=2+c:gpus=1"
    rows = [
        (0, "Q", "2.h", "queue=q"),
        (5, "D", "2.h", "requestor=al@h"),
        (5, "E", "2.h", f"user=al queue=q ctime={T0} start=0 end={T0 + 5} Exit_status=271"),
        (HOUR, "E", "1.h", f"{placed} end={T0 + HOUR} Exit_status=0"),
    ]
    found = analyzer.json("-a", write_log("log", None, rows), "--monthly")["total"]["summary"]
    assert [found[key] for key in ("jobs_ended", "cpu_hours", "gpu_hours")] == [2, 3, 5]


def test_names_stay_text_in_every_form(analyzer, write_log):
    names = ['a,b "c"', "x=1 y=2", "<script>", "=1+1", "$\\oops$", "caf\udce9", ""]
    lives = (job(f"{n}.h", 0, HOUR, f'user=u account="{name}"') for n, name in enumerate(names))
    log = write_log(
        "log", None, sorted((row for life in lives for row in life), key=lambda r: r[0])
    )
    found = analyzer.json("-a", log, "--monthly", "--csv", "a.csv", "--html", "a.html")
    expected = sorted([*names[:-1], "(none)"])
    assert [row["name"] for row in found["total"]["usage_by_account"]] == expected
    totals = analyzer.json("-a", log, "--usage-by", "account")["usage_by_account"]["totals"]
    assert list(totals) == expected
    with open("a.csv", newline="", errors="surrogateescape") as stream:
        rows = [row for row in csv.DictReader(stream) if row["table"] == "usage_by_account"]
    assert [row["name"] for row in rows] == [name.replace("=1+", "'=1+") for name in expected]
    assert "<script" not in Path("a.html").read_text()


def test_what_has_no_sum_keeps_its_key(analyzer, write_log):
    rows = [
        (
            n,
            "E",
            f"{n}.h",
            f"user=al exec_vnode=(a:ncpus=0) resources_used.mem={n}kb resources_used.ncpus=0",
        )
        for n in (3, 5, 4)
    ]
    log = write_log("log", None, rows)
    found = analyzer.json("-a", log, "--usage-by", "user")["usage_by_user"]
    assert found["totals"]["al"]["usage"] == {"core_seconds": 0, "mem": 5120, "ncpus": 0}
    assert (found["units"]["mem"], found["largest"]) == ("bytes", ["mem", "ncpus"])
    assert analyzer("-a", log, "--usage-by", "user") == 0
    assert "mem (largest)" in analyzer.out


def test_figures_that_standard_output_has_no_room_for(analyzer, write_log):
    log = write_log("log", None, ROWS)
    assert "standard output" in analyzer.refusal("-a", log, "--monthly", "--html", "-", "--json")
    assert analyzer("-a", log, "--export", "-", "--export-format", "csv", "--usage-by", "user") == 0
    assert "--usage-by shows nothing" in analyzer.err


@pytest.mark.parametrize("reader", ["UTC", "CET-1CEST,M3.5.0,M10.5.0/3"])
def test_a_long_job_across_a_change_of_clocks_and_a_new_year(analyzer, zone, reader):
    zone("CET-1CEST,M3.5.0,M10.5.0/3")
    start, end = (int(datetime(*day, 12).timestamp()) - T0 for day in ((2024, 9, 30), (2025, 1, 1)))
    daily = [(at, "Q", f"{at}.h", f"user=bo qtime={T0 + at}") for at in range(start, end, DAY)]
    with open("log", "w") as out:
        for at, *rest in sorted([*job("1.h", start, end), *daily]):
            print(f"{datetime.fromtimestamp(T0 + at):%m/%d/%Y %H:%M:%S}", *rest, sep=";", file=out)
    zone(reader)
    months = analyzer.json("-a", "log", "--monthly")["months"]
    hours = [month["summary"]["cpu_hours"] / 2 for month in months]
    assert (hours, analyzer.err) == ([12, 31 * 24 + 1, 30 * 24, 31 * 24, 12], "")
    assert analyzer.json("-a", "log", "--month", "2024-10")["months"] == [months[1]]


def test_a_month_with_no_records_is_named(analyzer, write_log):
    log = write_log("log", None, job("1.h", 0, 60 * DAY))
    assert bill(analyzer, log) == {"alice": (1, 2 * 24 * 30)}
    assert "left out 1,440.0 CPU hours of 2024-06" in analyzer.err
    assert "no PBS log records" in analyzer.refusal("-a", log, "--month", "2024-06")
