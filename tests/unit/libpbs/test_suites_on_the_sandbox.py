"""The benchmarks and the cleanup suites, run small on the sandbox."""

import json
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
BENCHPRESS = [sys.executable, "-c", "from ptl.bin.pbs_benchpress import main; exit(main())"]


def run(folder, suite, *arguments):
    """Return the command's outcome, and each test's result."""
    argv = [*BENCHPRESS, "--cluster", "sandbox", "-f", str(suite), *arguments]
    done = subprocess.run(argv, cwd=folder, capture_output=True, text=True)
    suites = json.loads((folder / "ptl_test_results.json").read_text())["testsuites"]
    cases = [case for suite in suites.values() for case in suite["testcases"].values()]
    return done, [case["results"]["1"] for case in cases]


def test_benchmarks_record_every_trial(tmp_path):
    suite = ROOT / "tests/performance/pbs_benchmarks.py"
    done, results = run(tmp_path, suite, "-p", "jobs=3,vnodes=2,trials=2")
    assert [result["status"] for result in results] == ["PASS"] * 6, done.stdout
    measures = [m for result in results for m in result["measurements"] if "test_data" in m]
    assert len({measure["test_measure"] for measure in measures}) == 8
    for measure in measures:
        data = measure["test_data"]
        first, second = (trial["value"] for trial in data["trials"])
        assert 0 < data["minimum"] == min(first, second)
        assert data["mean"] == pytest.approx((first + second) / 2)


def test_a_bad_size_is_named(tmp_path):
    suite = ROOT / "tests/performance/pbs_benchmarks.py"
    done, results = run(tmp_path, suite, "-p", "jobs=1e4", "-t", "TestBenchmarks.test_delete_rate")
    assert done.returncode and "-p jobs=1e4: give a whole number" in results[0]["status_data"]


def test_cleanup(tmp_path):
    done, results = run(tmp_path, Path(__file__).with_name("suites") / "pbs_cleanup.py")
    assert {result["status"] for result in results} == {"PASS"}, done.stdout


def test_side_by_side_times_a_passing_run_and_refuses_a_failing_one(tmp_path):
    def time(params):
        ours = shlex.join([*BENCHPRESS, "--cluster", "sandbox"])
        argv = [ROOT / "benchmarks/side_by_side.py", "mock-jobs", "--runs=1", "--ours", ours]
        argv += ["--work", tmp_path, "-p", params]
        return subprocess.run([sys.executable, *argv], capture_output=True, text=True)

    assert "run 1: 2 passed; the test" in time("jobs=3").stdout
    failed = time("jobs=many")
    assert failed.returncode and "test_1_many_jobs: ERROR" in failed.stderr
