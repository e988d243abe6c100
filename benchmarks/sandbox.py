"""Time the sandbox: its start, a test that waits for a job to run, and many mock jobs.

Usage: python benchmarks/sandbox.py [--tests N] [--jobs N]
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from ptl.sandbox.launch import Sandbox
from ptl.sandbox.layout import Shape

SUITES = """
from ptl.utils.pbs_testsuite import *

class Short(PBSTestSuite):
    pass

def submit_and_wait(self):
    self.server.expect(JOB, {"job_state": "R"}, id=self.server.submit(Job(TEST_USER)))

for number in range(TESTS):
    setattr(Short, f"test_{number:03}", submit_and_wait)

class Many(PBSTestSuite):
    def test_mock_jobs(self):
        cpus = {"resources_available.ncpus": JOBS}
        self.server.manager(MGR_CMD_SET, NODE, cpus, self.mom.shortname)
        job = Job(TEST_USER, {"Resource_List.walltime": 3600})
        began = time.time()
        for _ in range(JOBS):
            self.server.submit(job)
        submitted = time.time()
        self.server.expect(JOB, {"job_state=R": JOBS})
        with open("many.txt", "w") as file:
            print(submitted - began, time.time() - began, file=file)
"""


def run(folder: str, *flags: str) -> list[float]:
    """Run suites in a sandbox, and return each test's seconds."""
    command = [str(Path(sys.executable).with_name("pbs_benchpress")), "--cluster", "sandbox"]
    done = subprocess.run([*command, "-f", "suites.py", *flags], cwd=folder, capture_output=True)
    if done.returncode:
        sys.exit((done.stdout + done.stderr).decode())
    results = json.loads(Path(folder, "ptl_test_results.json").read_text())
    tests = (
        test for suite in results["testsuites"].values() for test in suite["testcases"].values()
    )
    return [seconds(run["duration"]) for test in tests for run in test["results"].values()]


def seconds(duration: str) -> float:
    hours, minutes, rest = map(float, duration.split(":"))
    return hours * 3600 + minutes * 60 + rest


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tests", type=int, default=30)
    parser.add_argument("--jobs", type=int, default=10_000)
    args = parser.parse_args()
    began = time.monotonic()
    with Sandbox(Shape("head", ("head",), ("head",))):
        print(f"start: {time.monotonic() - began:.2f} s")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "suites.py").write_text(f"TESTS, JOBS = {args.tests}, {args.jobs}\n{SUITES}")
        times = run(folder, "-t", "Short")
        print(
            f"submit and wait for R, with set-up and tear-down: first {times[0]:.3f} s, "
            f"median {statistics.median(times):.3f} s, slowest {max(times):.3f} s"
        )
        [whole] = run(folder, "-t", "Many", "--mock-mom")
        submitted, running = map(float, Path(folder, "many.txt").read_text().split())
        print(
            f"{args.jobs} mock jobs, one by one: submitted in {submitted:.1f} s, all running at "
            f"{running:.1f} s; the whole test, with their deletion, {whole:.1f} s"
        )


if __name__ == "__main__":
    main()
