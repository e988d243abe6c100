"""Every functional suite, the examples and the tutorial, on the sandbox."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
FUNCTIONAL = ROOT / "tests/functional"
CRAY = FUNCTIONAL / "pbs_cray.py"
PLAIN = sorted(set(FUNCTIONAL.rglob("*.py")) - {CRAY})
#: Each run pays to start its sandboxes, so there are only as many as keep the cores busy.
RUNS = 3
#: What a plain sandbox can't run. Any other skip is a failure.
SKIPPED = {
    "TestAllocationLedger.test_array_runs_out",
    "TestAllocationLedger.test_exclusive_job_with_a_raised_walltime",
    "TestAllocationLedger.test_new_file_under_the_hooks",
    "TestAllocationLedger.test_refused_installations",
    "TestAllocationLedger.test_restart_under_a_held_array",
    "TestAllocationLedger.test_restore",
    "TestAllocationLedger.test_routed_job",
    "TestAllocationLedger.test_unfunded_express_job",
    "TestAllocationLedger.test_waiting_for_funds",
    "TestAllocationMix.test_mix",
    "TestBaseline.test_pbs_conf",
    "TestDaemonsMemory.test_arguments",
    "TestDaemonsMemory.test_dedicated_time",
    "TestDaemonsMemory.test_environment",
    "TestDaemonsMemory.test_tmpdir",
    "TestFairshareDecay.test_missed_decays_are_made_up",
    "TestFairshareDecay.test_old_usage_is_forgiven",
    "TestFairshareDecay.test_usage_halves_each_week",
    "TestHooksMemory.test_pbs_own_hooks",
    "TestHooksMemory.test_resource_from_a_moms_hook",
    "TestHooksMemory.test_sharing_from_a_moms_hook",
    "TestInteractive.test_refusal",
    "TestInteractive.test_typed_commands_run",
    "TestMockMom.test_delete_leaves_a_working_mom",
    "TestMockMom.test_nothing_runs_after_a_restart",
    "TestMockMom.test_sleep_becomes_walltime",
    "TestPrimeTime.test_weekday",
    "TestPrimeTime.test_weekend_and_holiday",
    "TestRequirements.test_other_platform",
    "TestRestOfTheRun.test_locked_out",
    "TestSnapshots.test_a_snapshot_only_asks_for_status",
    "TestSnapshots.test_only_a_job_that_fits_the_hole_is_backfilled",
    "TestStandingReservations.test_clocks_go_back",
    "TestStandingReservations.test_clocks_go_forward",
}


def run(tmp_path, files, *flags):
    """Run suites, and return the names of all their tests, and of those that did not pass."""
    results = tmp_path / "results.json"
    command = [sys.executable, "-m", "ptl.bin.pbs_benchpress", "--cluster", "sandbox", *flags]
    command += ["-f", ",".join(map(str, files)), "--db-name", str(results)]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    verdicts = {
        f"{suite}.{name}": case["results"]["1"]["status"]
        for suite, found in json.loads(results.read_text())["testsuites"].items()
        for name, case in found["testcases"].items()
    }
    assert "PASS" in verdicts.values()
    return set(verdicts), {name for name, verdict in verdicts.items() if verdict != "PASS"}


@pytest.mark.parametrize("share", range(RUNS))
def test_functional_suites(tmp_path, share):
    tests, skipped = run(tmp_path, PLAIN[share::RUNS])
    assert skipped == SKIPPED & tests


def test_mock_moms(tmp_path):
    _, skipped = run(tmp_path, [FUNCTIONAL / "pbs_mock_mom.py"], "--mock-mom")
    assert skipped == {"TestMockByHand.test_revert_brings_back_a_real_mom"}


def test_cray(tmp_path):
    _, skipped = run(tmp_path, [CRAY], "--platform", "craysim")
    assert not skipped


def test_example_and_tutorial(tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "doc/tutorial.md").read_text(), re.DOTALL)
    (tmp_path / "my_tests.py").write_text("\n\n".join(blocks))
    _, skipped = run(tmp_path, [*ROOT.glob("examples/*.py"), tmp_path / "my_tests.py"])
    assert not skipped
