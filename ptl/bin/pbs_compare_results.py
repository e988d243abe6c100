"""``pbs_compare_results``: say what got better or worse between results files."""

import argparse
import sys
from collections.abc import Sequence

from ptl import __version__
from ptl.utils.analysis.commands.results import REPORT_NAME, compare_results
from ptl.utils.analysis.commands.shared import add_judging_options, run_command


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="pbs_compare_results",
        description="Compare the measures and verdicts in results files of pbs_benchpress.",
        epilog="Exit status: 0 compared, 1 a regression (with --fail-on-regression), 2 bad input.",
    )
    add = parser.add_argument
    add("base", metavar="BASE.json", help="the results to compare against")
    add("new", metavar="NEW.json[,...]", help="the results to judge, each against the base")
    add(
        "--output-file",
        default=REPORT_NAME,
        metavar="PATH",
        help="write PATH.csv and PATH.html (default: %(default)s)",
    )
    add("--html-report", action="store_true", help="also write a page that plots both runs")
    add("--chart", metavar="FILE", help="also draw every change and its interval: .png, .svg, .pdf")
    add("--append", action="store_true", help="add to the CSV file instead of replacing it")
    add("--json", action="store_true", help="print JSON")
    add_judging_options(parser)
    add("--allow-unlike", action="store_true", help="gate although more than the build differs")
    add("--version", action="version", version=__version__)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    return run_command(_parser(), compare_results, argv)


if __name__ == "__main__":
    sys.exit(main())
