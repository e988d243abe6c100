"""``ptlreport``: count and list the tests in a results file of ``pbs_benchpress``."""

import argparse
import datetime
import sys
import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path

from ptl import __version__
from ptl.utils.runner.errors import Exit, UsageError
from ptl.utils.runner.reports import common
from ptl.utils.runner.results import results_file
from ptl.utils.runner.results.model import Run, Status

#: For each verdict: its flags, its word in a list, and its word in the summary.
_VERDICTS = {
    Status.PASS: ("-p", "--passes", "passed", "succeeded"),
    Status.FAIL: ("-f", "--fails", "failed", "failed"),
    Status.ERROR: ("-e", "--errors", "error", "errors"),
    Status.SKIP: ("-s", "--skipped", "skipped", "skipped"),
    Status.TIMEDOUT: ("-T", "--timedout", "timedout", "timedout"),
}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="ptlreport",
        description="Count and list the tests in a results file of pbs_benchpress.",
        epilog="Each figure is a line, in the order above. Without a flag, it is the summary.",
    )
    add = parser.add_argument
    add("results", type=Path, metavar="RESULTS.json", help="such as ptl_test_results.json")
    add("-t", "--total", action="store_true", help="the number of results")
    for status, (short, long, word, _) in _VERDICTS.items():
        add(short, long, dest=word, action="store_true", help=f"the number that are {status.value}")
    add("-r", "--runtime", action="store_true", help="how long the run took")
    add("-S", "--summary", action="store_true", help="all the counts, in one line")
    add("-v", "--verbose", action="count", default=0, help="name the tests; twice, with messages")
    add("--version", action="version", version=__version__)
    return parser


def _figures(run: Run, args: argparse.Namespace) -> Iterator[str]:
    if args.total:
        yield f"{'Total test(s): ' * bool(args.verbose)}{len(run.results)}"
    for status, (_, _, word, _) in _VERDICTS.items():
        if getattr(args, word):
            results = [result for result in run.results if result.status is status]
            yield f"{len(results)} test(s) {word}:" if args.verbose else str(len(results))
            for result in results if args.verbose else ():
                yield f"\t{result.case.suite}.{common.title(result)}"
                if args.verbose > 1 and result.message:
                    yield textwrap.indent(result.message.rstrip(), "\t\t")
    if args.runtime:
        span = datetime.timedelta(seconds=round(run.end - run.start))
        yield f"{'Tests run in ' * bool(args.verbose)}{span}"


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    args = _parser().parse_args(argv)
    try:
        run = results_file.load(args.results)
    except UsageError as error:
        print(f"ptlreport: {error}. Give the JSON results, not the log", file=sys.stderr)
        return int(Exit.USAGE)
    lines = list(_figures(run, args))
    if args.summary or not lines:
        counts = (f"{words[-1]}: {run.counts[status]}" for status, words in _VERDICTS.items())
        lines.append(", ".join([f"run: {len(run.results)}", *counts]))
    print(common.printable("\n".join(lines)))
    if reason := common.shortfall(run):
        print(f"ptlreport: the run is incomplete: {common.printable(reason)}", file=sys.stderr)
    return int(Exit.OK)


if __name__ == "__main__":
    sys.exit(main())
