"""Make the passing checks in a tree of suites wrong, one at a time, and count those that fail.

A first run finds the checks that hold. A second runs a test for each mutant, as far as its wrong
check. The suites' files are not changed.
"""

import argparse
import ast
import bisect
import csv
import json
import os
import random
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import accumulate
from pathlib import Path
from typing import Any

from mutations import CHECKS
from probes import CAUGHT, DOUBTED, OUTCOMES, REFUSED

#: A test to run: its ``file`` and ``test``, and for a mutant the check's ``place`` and a ``kind``.
Task = dict[str, Any]

_MODULE = """\
from pathlib import Path

from probes import suites

globals().update(suites(__name__, Path(__file__).with_suffix(".json")))
"""
#: How many checks the first run covers for each mutant wanted. Some are slow, or can't be mutated.
_SPARE = 1.5
#: The most mutants from one test, so that a few long tests don't supply them all.
_EACH = 6


def _checks_in(path: Path) -> dict[str, int]:
    """Return how many checks are written in each method of a file's classes."""
    classes = (node for node in ast.parse(path.read_bytes()).body if isinstance(node, ast.ClassDef))
    return {
        f"{suite.name}.{method.name}": sum(
            isinstance(node, ast.Attribute) and node.attr in CHECKS for node in ast.walk(method)
        )
        for suite in classes
        for method in suite.body
        if isinstance(method, ast.FunctionDef)
    }


def quick_tests(tree: Path, rows: Iterable[dict[str, str]]) -> Iterator[Task]:
    """Yield passing tests with their numbers of ``checks``, the most for their cost first."""
    passing = [row for row in rows if row["verdict"] == "PASS"]
    written = {file: _checks_in(tree / file) for file in {row["file"] for row in passing}}

    def count(row: dict[str, str]) -> int:
        return min(written[row["file"]].get(row["test"], 0), _EACH)

    # A mutant costs the time that its test takes to reach it, so long tests are dear. So is each
    # further test from one file, as those are much alike.
    def cost(row: dict[str, str]) -> float:
        seconds = float(row["seconds"]) * int(row["moms"])
        return seconds**2 / count(row) * (1 + taken[row["file"]])

    taken: Counter[str] = Counter()
    left = list(filter(count, passing))
    while left:
        left.remove(row := min(left, key=cost))
        taken[row["file"]] += 1
        yield {"file": row["file"], "test": row["test"], "checks": count(row)}


def run(args: argparse.Namespace, stage: str, tasks: list[Task]) -> list[Task]:
    """Run the tasks; return each with its test's ``status`` and what its probe ``found``."""
    suites: dict[tuple[str, str], str] = {}
    named = {}
    for number, task in enumerate(tasks):
        suite, test = task["test"].split(".")
        own = suites.setdefault((task["file"], suite), f"{suite}_{len(suites)}")
        named[f"{own}.{test}_{number}"] = task
    plan = {"tree": str(args.tree), "cap": args.cap, "seed": args.seed, "tasks": named}
    plan["clock"] = args.clock if args.cluster == "private" else "real"
    module, names, results = (args.out / f"{stage}{end}" for end in (".py", ".txt", "_run.json"))
    module.with_suffix(".json").write_text(json.dumps(plan, indent=1))
    module.write_text(_MODULE)
    names.write_text("\n".join(named))
    results.unlink(missing_ok=True)
    command = [sys.executable, "-m", "ptl.bin.pbs_benchpress", "--cluster", args.cluster]
    command += [
        "-j",
        str(args.jobs),
        "-f",
        str(module),
        "-g",
        str(names),
        "--db-name",
        str(results),
    ]
    command += ["--tc-failure-threshold", "0", "--cumulative-tc-failure-threshold", "0"]
    # A private cluster shows its tests whatever is on the import path.
    paths = [str(Path(__file__).resolve().parent), str(args.tree.parent), os.getenv("PYTHONPATH")]
    env = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, paths))}
    log, began = args.out / f"{stage}.log", time.monotonic()
    print(f"{stage}: {len(tasks)} tests, followed in {log}", file=sys.stderr)
    with log.open("w") as out:
        subprocess.run(command, cwd=args.out, env=env, stdout=out, stderr=subprocess.STDOUT)
    print(f"{stage}: {time.monotonic() - began:.0f} s", file=sys.stderr)
    ran = json.loads(results.read_text())["testsuites"] if results.exists() else {}
    done = {
        f"{suite}.{test}": result
        for suite, found in ran.items()
        for test, case in found["testcases"].items()
        for result in case["results"].values()
    }
    if missing := named.keys() - done.keys():
        sys.exit(f"{len(missing)} of {len(named)} tests did not run: see {log}")
    return [
        task | {"status": done[name]["status"], "found": _probed(done[name])}
        for name, task in named.items()
    ]


def _probed(result: dict[str, Any]) -> dict[str, Any]:
    return next((each["probe"] for each in result["measurements"] if "probe" in each), {})


def choose(args: argparse.Namespace, surveyed: list[Task]) -> list[Task]:
    """Return mutants, each of another check, with the kinds as even as they can be.

    A check that needed longer than the cap is left out, as the cap alone would fail its mutant.
    """
    checks = {
        place: (test, check["kinds"])
        for test in surveyed
        if test["status"] == "PASS"
        for place, check in test["found"].items()
        if check["kinds"] and check["waited"] < args.cap and check["at"] < args.reach
    }

    def draw(place: str) -> float:  # The same for a check, whichever others qualify.
        return random.Random(f"{args.seed} {place}").random()

    used: Counter[str] = Counter()
    mutants: list[Task] = []
    for place in sorted(checks, key=draw):
        test, kinds = checks[place]
        if sum(mutant["test"] == test["test"] for mutant in mutants) == _EACH:
            continue
        kind = min(kinds, key=used.__getitem__)
        used[kind] += 1
        mutants.append({"file": test["file"], "test": test["test"], "place": place, "kind": kind})
    return mutants[: args.mutants]


def survey(args: argparse.Namespace, tests: list[Task]) -> list[Task]:
    """Run the first of the tests, and more until there are enough mutants; return those."""
    surveyed: list[Task] = []
    chosen: list[Task] = []
    while (left := tests[len(surveyed) :]) and len(chosen) < args.mutants:
        # Starting clusters takes time, so a later round errs towards too many.
        wanted = (args.mutants - len(chosen)) * _SPARE * (2 if surveyed else 1)
        size = bisect.bisect_left(list(accumulate(test["checks"] for test in left)), wanted) + 1
        surveyed += run(args, f"survey_{len(surveyed)}", left[:size])
        chosen = choose(args, surveyed)
    for test in surveyed:
        if test["status"] != "PASS":
            print(f"left out {test['test']}: {test['status']} unmutated", file=sys.stderr)
    if len(chosen) < args.mutants:
        print(f"these tests give only {len(chosen)} mutants", file=sys.stderr)
    return chosen


def report(mutants: list[Task]) -> Iterator[str]:
    """Yield the counts by kind, and each mutant that was not plainly caught."""
    reached = [mutant | mutant["found"] for mutant in mutants if mutant["found"]]
    counts = Counter((kind, m["outcome"]) for m in reached for kind in (m["kind"], "all"))
    yield f"{'kind':14}" + "".join(f"{outcome:>13}" for outcome in OUTCOMES)
    for kind in [*sorted({mutant["kind"] for mutant in reached}), "all"]:
        yield f"{kind:14}" + "".join(f"{counts[kind, outcome]:13}" for outcome in OUTCOMES)
    failed = counts["all", CAUGHT] + counts["all", REFUSED]
    yield (
        f"\nOf {len(reached)} wrong checks, {failed} fail, and {failed + counts['all', DOUBTED]}"
        f" under --strict. {len(mutants) - len(reached)} more were not reached."
    )
    for outcome in OUTCOMES[1:]:
        listed = [mutant for mutant in reached if mutant["outcome"] == outcome]
        if listed:
            yield f"\n{outcome}:"
        for m in sorted(listed, key=lambda m: (m["kind"], m["place"])):
            yield f"  {m['kind']}  {m['place']}  {m['test']}"
            yield from (f"      {line}" for line in (m["change"], m["said"]) if line)


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)

    def absolute(text: str) -> Path:
        return Path(text).resolve()

    def add(flags: str, default: Any, text: str, **more: Any) -> None:
        more.setdefault("type", type(default))
        parser.add_argument(*flags.split(), default=default, help=f"{text} ({default})", **more)

    parser.add_argument("tree", type=absolute, help="the folder that holds the suites")
    parser.add_argument(
        "verdicts", type=Path, help="a TSV file with the columns file, test, moms, verdict, seconds"
    )
    add("--mutants", 320, "how many to make")
    add("--seed", 1, "chooses the checks, and how each is changed")
    add("--cap", 3.0, "the seconds that a wrong check may wait")
    add("--reach", 15.0, "leave out checks that a test takes more seconds to reach")
    add("--cluster", "private", "where to run", choices=["private", "sandbox"])
    add("--clock", "skip", "the one clock of private clusters", choices=["skip", "real"])
    add("-j --jobs", 10, "how many clusters")
    add("--out", "ptl_mutants", "the folder for logs and results", type=absolute)
    args = parser.parse_args()
    if min(args.mutants, args.cap, args.reach, args.jobs) <= 0:
        parser.error("--mutants, --cap, --reach and -j must be above zero")
    return args


def main() -> None:
    args = _arguments()
    try:
        with args.verdicts.open(newline="") as stream:
            rows = csv.DictReader(stream, delimiter="\t")
            tests = list(quick_tests(args.tree, rows))
        args.out.mkdir(parents=True, exist_ok=True)
    except KeyError as error:
        sys.exit(f"{args.verdicts} has no column {error}")
    except (OSError, SyntaxError, TypeError, ValueError) as error:
        sys.exit(f"cannot choose the tests: {error}")
    if not tests:
        sys.exit(f"{args.verdicts} names no passing test that has a check")
    if not (chosen := survey(args, tests)):
        sys.exit("no check held soon enough to be mutated")
    mutants = run(args, "mutants", chosen)
    (args.out / "report.json").write_text(json.dumps(mutants, indent=1))
    print(*report(mutants), sep="\n")


if __name__ == "__main__":
    main()
