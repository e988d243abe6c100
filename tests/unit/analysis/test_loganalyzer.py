"""pbs_loganalyzer: its figures, its inputs, and what it refuses."""

import bz2
import csv
import gzip
import json
import lzma
import os
import pty
import re
import subprocess
import sys
from pathlib import Path

import pytest

from ptl.lib.cluster.current import get_host
from ptl.utils.analysis.reading import sources

QUEUE, RUN, END = "enqueuing into q1, state Q hop 1", "Job Run at request of S", "Exit_status=0"
T0 = 1714989600


def counts(figures):
    return [figures[f"num_jobs_{what}"] for what in ("queued", "run", "ended")]


@pytest.fixture
def home(write_home):
    return write_home("home", [0.25, 1.5, 3, 4, 20])


@pytest.fixture
def server_log(home):
    return home / "server_logs/20240506"


def test_a_whole_home(analyzer, home):
    found = analyzer.json(home)
    assert [counts(found[kind]) for kind in ("server", "mom", "accounting")] == [[5, 5, 5]] * 3
    waits = [found["server"][f"job_wait_time_{key}"] for key in ("min", "median", "90p", "mean")]
    assert waits == ["0:00:00.250000", "0:00:03", "0:00:13.600000", "0:00:05.750000"]
    assert found["scheduler"]["max_cycle_time"] == "2024-05-06 10:06:40"
    assert (found["accounting"]["unique_users"], found["accounting"]["job_cpu_size_max"]) == (2, 2)
    assert analyzer.json("-d", home) == found
    assert analyzer.json("-s", home, "-l", home, "-m", home, "-a", home) == found
    assert analyzer("-s", home) == 0
    assert "\nnum_jobs_queued:  5\n" in analyzer.out


def test_each_job_counts_once(analyzer, write_log):
    rows = [
        (0, "1.h", "enqueuing into door, state 1 hop 1"),
        (0, "1.h", "dequeuing from door, state 1"),
        (1, "1.h", QUEUE),
        (2, "1.h", RUN),
        (3, "1.h", "Job Rerun at request of root"),
        (5, "1.h", RUN),
        (9, "1.h", END),
        (10, "1.h", "enqueuing into q1, state F hop 1"),
        (10, "2[].h", QUEUE),
        (16, "2[1].h", QUEUE),
        (16, "2[1].h", RUN),
    ]
    found = analyzer.json("-s", write_log("log", "Server@h", rows))["server"]
    assert (counts(found), found["num_jobs_restarted"]) == ([3, 2, 1], 1)
    assert (found["job_wait_time_min"], found["job_wait_time_max"]) == ("0:00:02", "0:00:06")
    assert found["job_run_time_max"] == "0:00:04"


@pytest.mark.parametrize(
    "save",
    [
        gzip.compress,
        bz2.compress,
        lzma.compress,
        lambda data: b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n"),
        lambda data: data.replace(b"\n", b"\n\n"),
        lambda data: data.rstrip(),
        lambda data: data.replace(b"h1", b"caf\xa9"),
    ],
)
def test_files_as_people_save_them(analyzer, home, save, monkeypatch):
    def figures():
        return {kind: found | {"num_lines": 0} for kind, found in analyzer.json(home).items()}

    clean = figures()
    for path in home.rglob("2024*"):
        path.write_bytes(save(path.read_bytes()))
    assert figures() == clean
    monkeypatch.setattr(sources, "_BLOCK", 7)
    assert figures() == clean


def test_folders(analyzer, server_log):
    lines = server_log.read_bytes().splitlines(keepends=True)
    whole = analyzer.json("-s", server_log)
    server_log.with_suffix(".gz").write_bytes(gzip.compress(b"".join(lines)))
    server_log.with_suffix(".xz").write_bytes(lzma.compress(b"".join(lines)))
    server_log.with_name("README").write_text("notes")
    assert analyzer.json("-s", server_log.parent, server_log) == whole
    os.mkdir("rotated")
    Path("rotated/log.1").write_bytes(b"".join(lines[4:]))
    Path("rotated/log.2.gz").write_bytes(gzip.compress(b"".join(lines[:4])))
    assert analyzer.json("-s", "rotated") == analyzer.json("rotated") == whole


def test_a_file_read_through_a_host(server_log, monkeypatch):
    monkeypatch.setattr(sources, "_FETCH", 500)
    monkeypatch.setattr(sources, "_BLOCK", 400)
    file = sources.LogFile(str(server_log), 1, get_host())
    assert b"".join(file.blocks()) == b"\n" + server_log.read_bytes().rstrip()


def test_unreadable_lines_are_counted(analyzer, home):
    for path in home.rglob("2024*"):
        path.write_bytes(path.read_bytes() + b"\x00\x00junk\n05/06/2024 10:0\n13/45/2024 1;;\n")
    found = analyzer.json(home)
    assert [figures["num_lines_unreadable"] for figures in found.values()] == [3] * 4
    assert "could not read 3 of 18 server log lines" in analyzer.err


def test_bad_input_is_never_a_table_of_zeros(analyzer, home, server_log):
    Path("empty").touch()
    Path("prose").write_text("Dear reader\n05/06/2024 10:00:00;0008;other;Job;1.h;Hello\n")
    Path("cut.gz").write_bytes(gzip.compress(server_log.read_bytes())[:-20])
    Path("long.gz").write_bytes(gzip.compress(b"x" * (sources.LONGEST_LINE + 1) + b"\n", 1))
    os.mkdir("bare")
    for args, cause in {
        ("-s", "missing"): "missing: no such file",
        ("-s", "bare"): "bare holds no server logs",
        ("bare",): "bare holds no server, scheduler",
        ("-s", "empty"): "no PBS log records in empty",
        ("-a", "prose"): "prose is not a PBS log",
        ("-s", "cut.gz"): "cannot read cut.gz",
        ("-s", "long.gz"): "long.gz has a line of over 16 MB",
        ("-m", server_log): "holds server records, not mom records",
        ("-a", server_log): "holds server records, not accounting records",
        ("-l", home / "server_priv/accounting"): "holds accounting records, not scheduler",
        ("-s", server_log, "--last-week"): "no PBS log records from",
        ("-s", server_log, "-b", "2024-05-07", "-e", "2024-05-06"): "is after the end",
        ("-s", server_log, "-b", "05/06/2024"): "6 May 2024 or 5 June 2024",
        ("-s", server_log, "-c"): "--cycles needs a scheduler log",
        ("-s", server_log, "--fail-on-regression", "0"): "needs --compare",
        ("-s", server_log, "--html", server_log): "will not write over",
        ("-s", server_log, "--html", "no/page.html"): "cannot write no/page.html",
        ("-f", server_log): "needs --re-interval",
        ("-f", server_log, "--re-interval", "("): "not a regular expression",
        ("-a", home, "--export", "out.txt"): "give --export-format",
        (): "name the logs",
    }.items():
        assert cause in analyzer.refusal(*args)


def test_window(analyzer, home):
    found = analyzer.json(home, "-b", "05/06/2024 10:01:40", "-e", "6 May 2024 10:03:23")
    assert counts(found["server"]) == counts(found["accounting"]) == [2, 2, 1]


def test_the_hour_that_autumn_repeats(analyzer, zone):
    zone("EST5EDT,M3.2.0,M11.1.0")
    rows = (("01:50:00", QUEUE), ("01:10:00", RUN), ("02:00:00", END))
    Path("log").write_text("".join(f"11/03/2024 {t};0008;Server@h;Job;1.h;{m}\n" for t, m in rows))
    found = analyzer.json("-s", "log")["server"]
    assert (found["job_wait_time_max"], found["job_run_time_max"]) == ("0:20:00", "0:50:00")


def test_intervals(analyzer, server_log):
    pattern = r";(?P<job>\d+)\.h1;enq"
    found = analyzer.json("-f", server_log, "--re-interval", pattern, "--re-frequency", 250)
    assert found["custom_interval"] == "100.0, 100.0, 100.0, 100.0"
    assert [count for _, count in found["custom_freq_counts"]] == [3, 2]
    assert found["custom_groups"]["job"] == list("01234")


@pytest.mark.parametrize("reader_zone", ["UTC", "MST7"])
def test_utilization(analyzer, write_log, zone, reader_zone):
    zone(reader_zone)
    run = f"start={T0} exec_host=n1/0*2 Resource_List.ncpus=2"
    rows = [(0, "S", "1.h", run), (1800, "E", "1.h", f"{run} end={T0 + 1800}")]
    log = write_log("log", None, [*rows, (3600, "D", "3.h", "requestor=root")])
    node = "n{0}\n     resources_available.host = n{0}\n     resources_available.ncpus = 4\n\n"
    Path("nodes").write_text(node.format(1) + node.format(2))
    Path("jobs").write_text(
        "Job Id: 0.h\n    job_state = R\n    stime = Mon May  6 09:00:00 2024\n"
        "    exec_host = n1/1\n    Resource_List.ncpus = 1\n"
    )
    keys = ("cpu_hours", "node_hours", "utilization_ncpus", "utilization_nodes")
    found = analyzer.json("-a", log, "-U", "--nodes-file", "nodes")["accounting"]
    assert [found[key] for key in keys] == [1, 0.5, "12.50%", "25.00%"]
    found = analyzer.json("-a", log, "-U", "--nodes-file=nodes", "--jobs-file=jobs")["accounting"]
    assert [found[key] for key in keys] == [2, 1, "25.00%", "50.00%"]
    assert "lists no node" in analyzer.refusal("-a", log, "-U", "--nodes-file", log)


@pytest.fixture
def usage_log(write_log):
    def used(user, **usage):
        pairs = " ".join(f"resources_used.{name}={text}" for name, text in usage.items())
        return f"user={user} queue=q Exit_status=-29 {pairs} run_count=1"

    rows = [
        (0, "S", "1.h", "user=al queue=q"),
        (1, "R", "1.h", used("al", joules="1.5", ncpus=2, walltime="00:00:10")),
        (2, "S", "1.h", "user=al queue=q"),
        (3, "E", "1.h", used("al", joules="2", ncpus=2, walltime="00:01:00")),
        (4, "E", "2.h", used("bo", disk="1kb", meter='\'{"h1": 2, "h2": 3}\'', note='=1+1, "x"')),
        (5, "E", "3[].h", used("bo", disk="9gb")),
        (6, "E", "3[1].h", used("<script>\x1b\udca9", note="a resources_used.abc=1")),
        (7, "A", "4.h", "@free text"),
    ]
    return write_log("log", None, rows)


def test_usage_totals(analyzer, usage_log):
    found = analyzer.json("-a", usage_log, "--usage-by", "user", "--usage-by", "Queue")
    assert counts(found["accounting"]) == [0, 1, 4]
    assert found["accounting"]["num_records_ambiguous"] == 1
    by_user = found["usage_by_user"]
    usage = {"core_seconds": 140, "joules": 3.5, "ncpus": 2, "walltime": 70}
    assert by_user["totals"]["al"] == {"jobs": 1, "usage": usage}
    assert by_user["totals"]["bo"]["usage"] == {"disk": 1024, "meter.h1": 2, "meter.h2": 3}
    assert (by_user["units"]["disk"], by_user["not_totalled"]) == ("bytes", ["note"])
    assert found["usage_by_queue"]["totals"]["q"]["jobs"] == 3


def test_exports(analyzer, usage_log):
    assert analyzer("-a", usage_log, "--export", "out.CSV") == 0
    with open("out.CSV", errors="surrogateescape", newline="") as stream:
        rows = list(csv.DictReader(stream))
    assert (rows[4]["resources_used.note"], rows[4]["Exit_status"]) == ('\'=1+1, "x"', "-29")
    assert (rows[6]["user"], rows[7]["record_text"]) == ("<script>\x1b\udca9", "'@free text")
    assert "may be part of" in rows[6]["record_ambiguities"]
    assert analyzer("-a", usage_log, "--export=-", "--export-format=jsonl", "--record-types=E") == 0
    records = [json.loads(line) for line in analyzer.out.splitlines()]
    assert [record["id"] for record in records] == ["1.h", "2.h", "3[].h", "3[1].h"]
    assert records[1]["fields"]["resources_used.meter"] == {"h1": 2, "h2": 3}
    assert records[0]["fields"]["resources_used.walltime"] == 60


def test_a_failed_export_leaves_the_old_file(analyzer, server_log):
    Path("out.csv").write_text("kept")
    analyzer.refusal("-a", server_log, "--export", "out.csv")
    assert Path("out.csv").read_text() == "kept"


def test_log_text_stays_text(analyzer, usage_log):
    assert analyzer("-a", usage_log, "--usage-by", "user", "--html", "page.html") == 0
    page = Path("page.html").read_text()
    assert "<script" not in page
    assert r"&lt;script&gt;\x1b\udca9" in page
    assert r"<script>\x1b\udca9" in analyzer.out


def test_page_has_its_charts_and_fetches_nothing(analyzer, home):
    assert analyzer(home, "--html", "page.html") == 0
    page = Path("page.html").read_text()
    assert page.count("<svg") == 3
    assert not re.search(r'src=|href="[^#]|url\([^#]', page)
    assert analyzer("-m", home, "--html", "page.html") == 0
    assert "Nothing to chart" in Path("page.html").read_text()


def test_figures_need_no_slow_import(home):
    argv = [sys.executable, "-X", "importtime", "-m", "ptl.bin.pbs_loganalyzer", home]
    imports = subprocess.run(argv, capture_output=True, text=True, check=True).stderr
    assert "ptl.utils.analysis.presenting.pages" in imports
    assert not re.findall(r"\| +(scipy|numpy|matplotlib|jinja2)\n", imports)


@pytest.mark.parametrize("silent", [False, True])
def test_progress_on_a_terminal_and_a_log_from_a_pipe(server_log, silent):
    ours, theirs = pty.openpty()
    argv = [sys.executable, "-m", "ptl.bin.pbs_loganalyzer", "-s", "/dev/stdin"]
    output = subprocess.check_output(
        argv + ["--silent"] * silent,
        input=server_log.read_bytes(),
        stderr=theirs,
        env=os.environ | {"TERM": "xterm"},
    )
    os.write(theirs, b"end")
    shown = b""
    while not shown.endswith(b"end"):
        shown += os.read(ours, 65536)
    os.close(ours)
    os.close(theirs)
    assert b"num_jobs_run:  5" in output
    assert (b"server logs" in shown) != silent
