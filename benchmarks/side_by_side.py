"""Time upstream PTL's pbs_benchpress and this one on the same suite, taking turns.

benchmarks:
  empty      tests that do nothing: the time from the start of one to the start of the next
  mock-jobs  many jobs on a mock MoM: that test's time, with its set-up and tear-down
  smoke      OpenPBS's smoke tests but test_man_pages: the whole command's time

A run counts only if every test passes. Leave out --upstream or --ours to time one of them.
"""

import argparse
import json
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

SUITES = {"empty": "pbs_empty.py", "mock-jobs": "pbs_mock_jobs.py"}


@dataclass
class Run:
    """One command's wall time, and its tests' results in the order in which they started."""

    seconds: float
    tests: dict[str, dict[str, Any]]

    def moments(self, key: str) -> list[float]:
        """Return each test's ``start_time`` or ``end_time``."""
        return [datetime.fromisoformat(test[key]).timestamp() for test in self.tests.values()]


def figures(benchmark: str, run: Run) -> dict[str, float]:
    """Return a run's figures in seconds, the one that is compared first."""
    starts = run.moments("start_time")
    found = {}
    if benchmark == "empty":
        found["each test"] = (starts[-1] - starts[0]) / (len(starts) - 1)
    if benchmark == "mock-jobs":
        found["the test"] = run.moments("end_time")[0] - starts[0]
        for measure in next(iter(run.tests.values()))["measurements"]:
            if "test_data" in measure:
                found[measure["test_measure"]] = measure["test_data"]["mean"]
    return {**found, "whole command": run.seconds}


def execute(via: str, command: str, arguments: list[str], folder: Path) -> Run:
    """Run pbs_benchpress in a new folder; exit unless all of its tests pass."""
    folder.mkdir()
    folder.chmod(0o777)
    results, log = folder / "results.json", folder / "output.log"
    arguments = [*arguments, f"--db-name={results}"]
    line = f"cd {shlex.quote(str(folder))} && {command} {shlex.join(arguments)}"
    start = time.monotonic()
    with log.open("w") as output:
        argv = [*shlex.split(via), line]
        subprocess.run(argv, stdin=subprocess.DEVNULL, stdout=output, stderr=subprocess.STDOUT)
    seconds = time.monotonic() - start
    suites = json.loads(results.read_text())["testsuites"] if results.exists() else {}
    tests = {
        name: case["results"]["1"]
        for suite in suites.values()
        for name, case in suite["testcases"].items()
    }
    failed = [f"{name}: {t['status']}" for name, t in tests.items() if t["status"] != "PASS"]
    if failed or not tests:
        sys.exit(f"{'; '.join(failed) or 'no test ran'}: see {log}")
    return Run(seconds, dict(sorted(tests.items(), key=lambda item: item[1]["start_time"])))


def parse_arguments() -> argparse.Namespace:
    """Return the command line's options."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("benchmark", choices=[*SUITES, "smoke"])
    add("--upstream", metavar="COMMAND", help="shell text that starts upstream's pbs_benchpress")
    add("--ours", metavar="COMMAND", help="the same for this one, with any flags of its own")
    add("--via", default="sh -c", help="what runs a line of shell on the cluster: 'ssh USER@HOST'")
    add("--ours-via", help="the same for --ours alone, if it differs")
    add("-p", dest="params", help="passed to both: hosts, and jobs=N for mock-jobs")
    add("--smoke-file", type=Path, help="OpenPBS's test/tests/pbs_smoketest.py")
    add("--runs", type=int, default=3, help="runs of each (default: 3)")
    add("--work", type=Path, help="where to keep logs: a folder that the cluster sees too")
    options = parser.parse_args()
    if not (options.upstream or options.ours) or options.runs < 1:
        parser.error("nothing to run: give --upstream or --ours, and at least one run")
    if (options.benchmark == "smoke") != bool(options.smoke_file):
        parser.error("smoke and --smoke-file go together")
    return options


def main() -> None:
    """Run the benchmark, and print each run's figures and the ratio of the medians."""
    options = parse_arguments()
    work = Path(tempfile.mkdtemp(prefix=f"{options.benchmark}-", dir=options.work)).resolve()
    work.chmod(0o755)
    if options.smoke_file:
        arguments = ["-f", str(options.smoke_file.resolve()), "--exclude=SmokeTest.test_man_pages"]
    else:
        suite = Path(__file__).with_name("suites") / SUITES[options.benchmark]
        arguments = ["-f", str(shutil.copy(suite, work))]
    arguments += ["-p", options.params] if options.params else []
    sides = {
        "upstream": (options.via, options.upstream),
        "ours": (options.ours_via or options.via, options.ours),
    }
    headline: dict[str, list[float]] = {side: [] for side in sides if sides[side][1]}
    print(f"logs and results: {work}", flush=True)
    names = None
    for number in range(1, options.runs + 1):
        for side, values in headline.items():
            run = execute(*sides[side], arguments, work / f"{side}-{number}")
            names = names or set(run.tests)
            if differing := names ^ set(run.tests):
                sys.exit(f"the runs differ in their tests: {', '.join(sorted(differing))}")
            found = figures(options.benchmark, run)
            values.append(next(iter(found.values())))
            text = ", ".join(f"{name} {value:.2f} s" for name, value in found.items())
            print(f"{side:8} run {number}: {len(run.tests)} passed; {text}", flush=True)
    if len(headline) == len(sides):
        upstream, ours = map(statistics.median, headline.values())
        print(f"medians: upstream {upstream:.2f} s, ours {ours:.2f} s, ratio {upstream / ours:.1f}")


if __name__ == "__main__":
    main()
