"""Compare this PTL's verdicts and time with a table of upstream PTL's, on OpenPBS's tests.

    python benchmarks/agreement.py OPENPBS/test/tests verdicts.tsv --passing -- -j auto
    python benchmarks/agreement.py OPENPBS/test/tests verdicts.tsv --results a.json --versus b.json

The table has tab-separated columns named file, test, moms, verdict and seconds. Its tests run on
private clusters, unless the flags after `--`, which go to pbs_benchpress, say otherwise. The exit
status is 1 if fewer than --least percent of the tests that pass upstream pass here.
"""

import argparse
import collections
import csv
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ptl.utils.runner.errors import Exit, UsageError
from ptl.utils.runner.inputs import read_text
from ptl.utils.runner.reports.common import headline
from ptl.utils.runner.results import results_file
from ptl.utils.runner.results.model import Result, Status


@dataclass(frozen=True)
class Row:
    """What upstream made of one test."""

    file: str
    test: str
    moms: int
    verdict: Status
    seconds: float


def read_table(path: str) -> list[Row]:
    """Return the rows of a verdict table."""
    lines = [line for line in read_text(path, "verdict table").splitlines() if line.strip()]
    cells = ([cell.strip() for cell in row] for row in csv.reader(lines, delimiter="\t"))
    names = [name.lower() for name in next(cells, [])]
    rows = []
    for values in cells:
        row = dict(zip(names, values, strict=False))
        try:
            verdict, seconds = Status(row["verdict"].upper()), float(row["seconds"])
            rows.append(Row(row["file"], row["test"], int(row["moms"]), verdict, seconds))
        except KeyError as error:
            raise UsageError(f"{path}: no column {error} in the row {values}") from None
        except ValueError as error:
            raise UsageError(f"{path}: {error}, in the row {values}") from None
    return rows


def run(rows: Sequence[Row], tree: Path, out: Path, flags: Sequence[str]) -> Path:
    """Run the rows' tests, and return their results file."""
    out.parent.mkdir(parents=True, exist_ok=True)
    group = out.with_suffix(".group")
    group.write_text("".join(f"{row.test}\n" for row in rows))
    files = ",".join(sorted({str(tree / row.file) for row in rows}))
    command = [sys.executable, "-m", "ptl.bin.pbs_benchpress", "--cluster", "private"]
    command += ["--tc-failure-threshold", "0", "--cumulative-tc-failure-threshold", "0"]
    command += ["-f", files, "-g", str(group), "--db-name", str(out), *flags]
    with out.with_suffix(".txt").open("w") as output:
        print(f"Running {len(rows)} tests; the runner's output is in {output.name}", flush=True)
        status = subprocess.run(command, stdout=output).returncode
    if status not in (Exit.OK, Exit.TESTS_FAILED):
        raise UsageError(f"pbs_benchpress ended with status {status}")
    return out


def run_as_tabled(rows: Sequence[Row], tree: Path, out: Path, flags: Sequence[str]) -> list[Path]:
    """Run each test with as many MoMs as upstream had, the first on the server's host."""
    paths = []
    for count in sorted({row.moms for row in rows}):
        moms = ":".join(f"ptl{number + 1:02}" for number in range(count))
        same = [row for row in rows if row.moms == count]
        hosts = ["-p", f"servers=ptl01,moms={moms}"]
        paths.append(run(same, tree, out / f"moms{count}.json", [*hosts, *flags]))
    return paths


def load(paths: Sequence[Path]) -> tuple[dict[str, Result], float]:
    """Return each test's last result in these files, and the seconds that the runs took."""
    runs = [results_file.load(path) for path in paths]
    results = {result.case.id: result for run in runs for result in run.results}
    return results, sum(run.end - run.start for run in runs)


def _status(result: Result | None) -> str:
    return result.status.value if result else "NOT RUN"


def _cause(result: Result | None, width: int) -> list[str]:
    """Return the start of the exception that ends a message."""
    lines = result.message.splitlines() if result else []
    frames = [index for index, line in enumerate(lines) if line.startswith('  File "')]
    place = [lines[frames[-1]].strip()] if frames else []
    said = [line for line in lines[frames[-1] if frames else 0 :] if not line.startswith(" ")]
    return [line[:width] for line in place + said[:2]]


def share(part: int, whole: int) -> str:
    """Return ``3 of 4 (75.0%)``."""
    return f"{part} of {whole} ({100 * part / max(whole, 1):.1f}%)"


def report(rows: Sequence[Row], results: dict[str, Result], seconds: float, width: int) -> float:
    """Print the disagreements, the agreement and the time; return the percentage still passing."""
    pairs = collections.defaultdict(list)
    for row in rows:
        pairs[row.verdict.value, _status(results.get(row.test))].append(row)
    for (theirs, ours), members in sorted(pairs.items()):
        if theirs != ours:
            print(f"\n{theirs} upstream, {ours} here: {len(members)}")
            for row in members:
                print(f"  {row.file}  {row.test}")
                for line in _cause(results.get(row.test), width):
                    print(f"      {line}")
    same = sum(len(members) for (theirs, ours), members in pairs.items() if theirs == ours)
    passing, still = sum(row.verdict is Status.PASS for row in rows), len(pairs["PASS", "PASS"])
    upstream = sum(row.seconds for row in rows)
    ran = [results[row.test] for row in rows if row.test in results]
    inside = sum(each.seconds + (each.other.seconds if each.other else 0) for each in ran)
    print(f"\nSame verdict: {share(same, len(rows))}")
    print(f"Passing upstream and here: {share(still, passing)}")
    print(f"Upstream, in series: {upstream:.0f} s. Here, in series: {inside:.0f} s")
    print(f"Here, start to end: {seconds:.0f} s, {upstream / max(seconds, 1e-3):.1f} times as fast")
    return 100 * still / passing if passing else 100.0


def report_clocks(rows: Sequence[Row], results: dict[str, Result], width: int) -> None:
    """Print the tests that needed the real clock to pass, and those that passed only without it."""
    ours = [results[row.test] for row in rows if row.test in results]
    both = [(result, result.other) for result in ours if result.other and result.clock == "real"]
    tried = len(both) + sum(result.clock == "skip" for result in ours)
    if not tried:
        return
    needed = [(r, other) for r, other in both if r.status is Status.PASS and other.status.failed]
    print(f"Needed the real clock to pass: {share(len(needed), tried)}")
    for result, other in needed:
        print(f"  {result.case.id}: {other.status.value}, {headline(other.message)[:width]}")
    for result, other in both:
        if result.status.failed and other.status is Status.PASS:
            print(f"Passed only on the skipping clock: {result.case.id}")


def report_stability(
    rows: Sequence[Row], ours: dict[str, Result], other: dict[str, Result]
) -> None:
    """Print where two runs of ours differ."""
    both = [(row.test, _status(ours.get(row.test)), _status(other.get(row.test))) for row in rows]
    differing = [verdicts for verdicts in both if verdicts[1] != verdicts[2]]
    print(f"Same verdict in the two runs: {share(len(rows) - len(differing), len(rows))}")
    for test, first, second in differing:
        print(f"  {test}: {first}, and {second} in the other run")


def main(argv: Sequence[str]) -> int:
    """Run or read the results, and report."""
    split = argv.index("--") if "--" in argv else len(argv)
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("tree", type=Path, help="OpenPBS's test/tests folder")
    add("table", help="upstream's verdicts")
    add("--passing", action="store_true", help="only the tests that pass upstream")
    add("--match", action="append", help="only rows whose file or test holds this text")
    add("--table-hosts", action="store_true", help="use the table's MoMs, not the requirements'")
    add("--out", type=Path, default=Path("ptl_logs/agreement"), help="a folder for the results")
    add("--results", type=Path, nargs="+", help="read these results files, and run nothing")
    add("--versus", type=Path, nargs="+", help="another run's results, to compare with this one's")
    add("--least", type=float, default=98, help="the percentage that must still pass (98)")
    add("--width", type=int, default=200, help="the longest line of a message to show")
    args, flags = parser.parse_args(argv[:split]), argv[split + 1 :]
    rows = [
        row
        for row in read_table(args.table)
        if row.verdict is Status.PASS or not args.passing
        if any(text in f"{row.file} {row.test}" for text in args.match or [""])
    ]
    if not rows:
        raise UsageError(f"no row of {args.table} is selected")
    other = load(args.versus)[0] if args.versus else None
    if args.results:
        results, seconds = load(args.results)
    else:
        began = time.monotonic()
        if args.table_hosts:
            paths = run_as_tabled(rows, args.tree, args.out, flags)
        else:
            paths = [run(rows, args.tree, args.out / "results.json", flags)]
        seconds = time.monotonic() - began
        results = load(paths)[0]
    percentage = report(rows, results, seconds, args.width)
    report_clocks(rows, results, args.width)
    if other is not None:
        report_stability(rows, results, other)
    return int(percentage < args.least)


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except (UsageError, OSError) as error:
        print(f"agreement: {error}", file=sys.stderr)
        sys.exit(Exit.USAGE)
