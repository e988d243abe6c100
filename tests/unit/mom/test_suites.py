"""The functional suites, the example and the tutorial, on the sandbox."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
FUNCTIONAL = ROOT / "tests/functional"
GENERAL = "daemons hooks interactive jobs mock_mom moms queues requirements"


def run(tmp_path, files, *flags):
    """Run suites, and return the names of the tests that did not pass, by verdict."""
    results = tmp_path / "results.json"
    command = [sys.executable, "-m", "ptl.bin.pbs_benchpress", "--cluster", "sandbox", *flags]
    command += ["-f", ",".join(map(str, files)), "--db-name", str(results)]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    verdicts = {
        name: case["results"]["1"]["status"]
        for suite in json.loads(results.read_text())["testsuites"].values()
        for name, case in suite["testcases"].items()
    }
    assert "PASS" in verdicts.values()
    return {name for name, verdict in verdicts.items() if verdict != "PASS"}


def suites(names):
    return [FUNCTIONAL / f"pbs_{name}.py" for name in names.split()]


@pytest.mark.parametrize(
    ("names", "flags", "skipped"),
    [
        (
            GENERAL,
            [],
            {
                "test_other_platform",
                "test_typed_commands_run",
                "test_sleep_becomes_walltime",
                "test_nothing_runs_after_a_restart",
                "test_delete_leaves_a_working_mom",
            },
        ),
        ("mock_mom", ["--mock-mom"], {"test_revert_brings_back_a_real_mom"}),
        ("cray", ["--platform", "craysim"], set()),
    ],
    ids=["plain", "mock", "cray"],
)
def test_functional_suites(tmp_path, names, flags, skipped):
    assert run(tmp_path, suites(names), *flags) == skipped


def test_example_and_tutorial(tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "doc/tutorial.md").read_text(), re.DOTALL)
    (tmp_path / "my_tests.py").write_text("\n\n".join(blocks))
    assert run(tmp_path, [ROOT / "examples/site_policy.py", tmp_path / "my_tests.py"]) == set()
