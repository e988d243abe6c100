"""Scheduling cycles, and the classes that suites analyse logs with."""

import pytest

from ptl.lib.formats.cycles import parse_cycles
from ptl.utils.pbs_logutils import (
    PARSER_OK_STOP,
    AnalysisError,
    PBSAccountingLog,
    PBSLogAnalyzer,
    PBSLogUtils,
    PBSServerLog,
)

T0 = 1714989600
CONSIDERING = "Considering job to run"
ROWS = [
    (0, "9.h", "Job run"),
    (1, "", "Starting Scheduling Cycle"),
    (2, "1.h.site", CONSIDERING),
    (3.5, "1.h.site", "Job run"),
    (4, "2[].h", CONSIDERING),
    (5, "2[1].h", "Job run"),
    (6, "2[].h", CONSIDERING),
    (8, "2[].h", "Job is a top job and will run at Mon May  6 11:00:00 2024"),
    (9, "3.h", CONSIDERING),
    (10, "1.h", "Job preempted by suspension"),
    (10, "0.h", "Job failed to be preempted"),
    (11, "3.h", "Failed to run: no (15)"),
    (13, "", "Leaving Scheduling Cycle"),
    (20, "", "Starting Scheduling Cycle"),
    (21, "2[].h", CONSIDERING),
    (22, "2[].h", "Job is a top job and will run at Mon May  6 11:20:00 2024"),
    (60, "pbs_sched", "/opt/pbs/sbin/pbs_sched startup pid 7"),
]


@pytest.fixture
def log(write_log):
    return write_log("sched", "pbs_sched", ROWS)


def test_cycles(log):
    first, cut_short = parse_cycles(log.read_text().splitlines())
    assert (first.start, first.end, first.queryduration) == (T0 + 1, T0 + 13, 1)
    assert first.political_order == ["1", "2[]", "2[]", "3"]
    assert first.sched_job_run == {"1": T0 + 3.5, "2[1]": T0 + 5}
    assert first.runduration == {"1": 1.5, "2[1]": 1}
    assert (first.calendarduration, first.cantrunduration) == ({"2[]": 2}, {"2[]": 1, "3": 4})
    assert (first.preempted_jobs, first.num_preempt_failure) == ({"3": ["1"]}, 1)
    assert list(first.run_failure) == ["3"]
    assert (first.finished, cut_short.finished, cut_short.duration) == (True, False, 2)


def test_analyzer_agrees_with_the_parser(log):
    analyzer = PBSLogAnalyzer()
    info = analyzer.analyze_scheduler_log(str(log), start=T0 + 1)
    assert analyzer.scheduler.cycles == parse_cycles(log.read_text().splitlines())
    assert info[0]["cycle_duration"] == info["summary"]["cycle_duration_mean"] == "0:00:12"
    assert (info["summary"]["job_run_rate"], info["summary"]["num_cycles"]) == ("1.33/s", 2)
    later = analyzer.scheduler.get_cycles(start=T0 + 15)
    assert analyzer.scheduler.summary(later)["summary"]["num_jobs_considered"] == 1


def test_cycle_details_and_estimates(analyzer, log):
    found = analyzer.json("-l", log, "-S", "--estimated-info")["scheduler"]
    assert found["0"]["jobs"][0] == {"job_id": "1", "time_to_run": 1.5}
    estimates = found["summary"]["estimates"]
    assert estimates["estimated_jobs"][0]["job_drift_duration"] == 1200
    assert estimates["estimated_start_time_summary"]["drifted_sub_1hr"] == 1
    assert "jobs" not in analyzer.json("-l", log, "-c")["scheduler"]["0"]


def test_analyze_logs(write_home):
    home = str(write_home("home", [1, 2, 3]))
    info = PBSLogAnalyzer(home, home, home, home).analyze_logs(end=T0 + 150)
    counts = [info[kind]["num_jobs_run"] for kind in ("server", "mom", "accounting")]
    assert [*counts, info["scheduler"]["summary"]["num_jobs_run"]] == [2] * 4
    with pytest.raises(AnalysisError, match="no such file"):
        PBSLogAnalyzer().analyze_server_log("missing")


def test_line_by_line(write_home):
    home = write_home("home", [1, 2])
    lines = (home / "server_logs/20240506").read_text().splitlines()
    server = PBSServerLog()
    for line in lines:
        server.parse_runjob(line)
    assert (server.summary()["num_jobs_run"], server.summary()["num_jobs_ended"]) == (2, 0)
    assert server.comp_analyze(lines[-1], end=T0) == PARSER_OK_STOP
    accounting = PBSAccountingLog(str(home))
    accounting.enable_running_jobs_parsing()
    accounting.enable_job_info_parsing()
    accounting.analyze(end=T0 + 105)
    assert list(accounting.running_jobs) == ["1.h1"]
    assert accounting.job_attrs["0.h1"]["Exit_status"] == "0"


def test_conditional_matches(log):
    analyzer = PBSLogAnalyzer()
    analyzer.set_conditional_match(["Job run", "Considering"])
    assert analyzer.analyze(str(log))["num_conditional_matches"] == 2


def test_times(zone):
    convert = PBSLogUtils.convert_date_time
    assert convert("05/06/2024 10:00:07.000125") == 1714989607.000125
    assert convert("Mon May  6 10:00:07 2024", fmt="%a %b %d %H:%M:%S %Y") == 1714989607
    assert convert("soon") is convert(None) is None
    zone("EST5EDT,M3.2.0,M11.1.0")
    assert [convert(f"{m}/15/2024 12:00:00") for m in ("01", "07")] == [1705338000, 1721059200]


def test_file_tools(log):
    tools, path = PBSLogUtils(), str(log)
    assert tools.get_timestamps(path, num=2) == [T0, T0 + 1]
    assert tools.get_num_lines(path) == len(ROWS)
    assert tools.open_log(path, start=2, num_records=1).read().endswith(b"Scheduling Cycle\n")
    assert tools.open_log("missing") is None
    for name in ("20240505", "20240506"):
        log.with_name(name).touch()
    found = tools.get_log_files(None, str(log.parent), T0, None)
    assert found == [str(log.with_name("20240506")), path]


def test_match_msg_and_rates():
    tools = PBSLogUtils()
    lines = ["05/06/2024 09:00:00;K=v", "05/06/2024 10:00:07;MSG=top", "bottom,K=v"]
    assert tools.match_msg(lines, "K=v", starttime=1714989607.9) == (2, "bottom,K=v")
    assert [number for number, _ in tools.match_msg(lines, "K=.", True, True)] == [0, 2]
    assert tools.match_msg(lines, "K=.", allmatch=True) is None
    rates = [tools.get_rate(times) for times in ([], [1], [1, 2, 3], [0, 100, 1000])]
    assert rates == [0, "1/s", "1.50/s", "10.80/hr"]
