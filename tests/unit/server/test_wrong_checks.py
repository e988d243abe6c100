"""The verdicts of wrong checks, from one run in the sandbox."""

import json
import subprocess
import sys
from pathlib import Path

SUITE = Path(__file__).with_name("suites") / "pbs_wrong_checks.py"
HINTS = {
    "test_error_queue_that_never_existed": "did you mean 'workq'",
    "test_error_misspelt_count_key": "did you mean 'job_state'",
    "test_error_misspelt_resource": "did you mean 'ncpus'",
    "test_error_misspelt_in_counter": "a job has no attribute 'state'",
}


def test_each_gets_the_result_in_its_name(tmp_path):
    command = [sys.executable, "-m", "ptl.bin.pbs_benchpress", "--cluster", "sandbox", "-f", SUITE]
    command += ["--tc-failure-threshold", "0"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    run = json.loads((tmp_path / "ptl_test_results.json").read_text())
    cases = run["testsuites"]["TestChecks"]["testcases"]
    assert len(cases) == SUITE.read_text().count("def test_")
    for name, case in cases.items():
        result = case["results"]["1"]
        verdict = result["status"].lower()
        doubtful = verdict == "pass" and result.get("warnings")
        assert ("doubt" if doubtful else verdict) == name.split("_")[1], f"{name}\n{done.stdout}"
        assert ("has a wrong check" in result["status_data"]) == (verdict != "pass"), name
        assert HINTS.get(name, "") in result["status_data"]
