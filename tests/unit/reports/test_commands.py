"""``ptlreport`` and ``pbs_sys_report``."""

import pytest

from ptl.bin import pbs_sys_report, ptlreport
from ptl.utils.runner.results import results_file
from ptl.utils.runner.results.model import Case, Result, Run, Status

SAMPLES = [{"name": "-bash", "rss": 5}, {"name": "System", "sysload": 0.5}]


@pytest.fixture
def results(tmp_path):
    run = Run(start=1e9, end=1e9 + 3661, not_run=2)
    run.results = [
        Result(Case("S", "test_a"), Status.PASS, measurements=["x", {"procs": SAMPLES}]),
        Result(Case("S", "test_a"), Status.FAIL, "one\ntwo\x1b", repetition=2),
        Result(Case("S", "test_b"), Status.PASS),
    ]
    results_file.save(run, tmp_path / "results.json")
    return str(tmp_path / "results.json")


@pytest.mark.parametrize(
    ("flags", "text"),
    [
        ("", "run: 3, succeeded: 2, failed: 1, errors: 0, skipped: 0, timedout: 0\n"),
        ("-r -f -p -t -T", "3\n2\n1\n0\n1:01:01\n"),
        ("-pv", "2 test(s) passed:\n\tS.test_a\n\tS.test_b\n"),
        ("--fails -vv", "1 test(s) failed:\n\tS.test_a (round 2)\n\t\tone\n\t\ttwo\\x1b\n"),
    ],
)
def test_ptlreport(results, capsys, flags, text):
    assert ptlreport.main([results, *flags.split()]) == 0
    assert capsys.readouterr() == (text, "ptlreport: the run is incomplete: 2 not run\n")


def test_ptlreport_refuses_a_log(capsys):
    assert ptlreport.main([__file__]) == 2
    assert "Give the JSON results" in capsys.readouterr().err


def test_pbs_sys_report(results, tmp_path):
    assert pbs_sys_report.main([results, "--outputfile", results]) == 2
    assert pbs_sys_report.main([results, "--outputfile", str(tmp_path / "out.csv")]) == 0
    rows = ["test,round,name,rss,sysload", "S.test_a,1,'-bash,5,", "S.test_a,1,System,,0.5"]
    assert (tmp_path / "out.csv").read_text().splitlines() == rows
    results_file.save(Run(), tmp_path / "results.json")
    assert pbs_sys_report.main([results, "--outputfile", str(tmp_path / "out.csv")]) == 2
