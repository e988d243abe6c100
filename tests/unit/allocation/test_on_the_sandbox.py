"""The ledger's benchmark and the manual's examples, on the sandbox."""

import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[3]


def examples(page):
    return re.findall(r"```python\n(.*?)```", (ROOT / "doc" / page).read_text(), re.DOTALL)


def test_suites(tmp_path):
    example = tmp_path / "pbs_energy.py"
    example.write_text(f"from ptl.utils.pbs_testsuite import *\n{examples('usage.md')[0]}")
    command = [sys.executable, "-m", "ptl.bin.pbs_benchpress", "--cluster", "sandbox"]
    command += ["-f", f"{ROOT}/tests/performance/pbs_short_jobs.py,{example}"]
    command += ["-p", "jobs=5,trials=1"]
    # Installing the hooks is slow, and tests/functional does it on the sandbox already.
    command += ["--exclude", "TestShortJobs.test_with_reservations,TestShortJobs.test_charge_only"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "\n2 passed in " in done.stdout


def test_the_api_example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(examples("allocations.md")[0], names)
    with names["Ledger"]("ledger.db") as ledger:
        assert ledger.statement().debits == -2468
