"""``pbs_loganalyzer``: figures, charts and comparisons from PBS's logs."""

import argparse
import ast
import math
import re
import sys
from collections.abc import Sequence
from datetime import date, timedelta

from ptl import __version__
from ptl.utils.analysis.commands.logs import analyse
from ptl.utils.analysis.commands.shared import add_judging_options, run_command
from ptl.utils.analysis.presenting.export import FORMATS
from ptl.utils.analysis.summarizing.totals import GROUPINGS

_LOGS = {
    ("-s", "--server"): "server logs",
    ("-l", "--scheduler"): "scheduler logs",
    ("-m", "--mom"): "MoM logs",
    ("-a", "--accounting"): "accounting logs",
    ("-f", "--generic"): "any stamped log, for --re-interval or --re-conditional",
}


def seconds(text: str) -> float:
    """Read a length of time above zero."""
    value = float(text)
    if not 0 < value < math.inf:
        raise ValueError(text)
    return int(value) if value.is_integer() else value


def letters(text: str) -> str:
    """Read record types, such as ``E,R``."""
    if not re.fullmatch(r"[A-Za-z]([, ]*[A-Za-z])*", text):
        raise ValueError(text)
    return text


def patterns(text: str) -> list[str]:
    """Read a pattern, or several as a Python list."""
    if not re.match(r"\s*\[\s*r?['\"]", text):
        return [text]
    try:
        found = ast.literal_eval(text.strip())
    except (SyntaxError, ValueError):
        return [text]
    if not isinstance(found, list) or not all(isinstance(each, str) for each in found):
        raise ValueError(text)
    return found


def month(text: str) -> date:
    """Read a month, such as ``2024-05`` or ``last``, as its first day."""
    if text.strip().lower() == "last":
        return (date.today().replace(day=1) - timedelta(1)).replace(day=1)
    if found := re.fullmatch(r"(19[7-9]\d|2\d\d\d)[-/](0?[1-9]|1[0-2])", text.strip()):
        return date(int(found[1]), int(found[2]), 1)
    raise argparse.ArgumentTypeError(f"{text!r} is no month; write it as 2024-05, or last")


def _add_input(parser: argparse.ArgumentParser) -> None:
    about = "A PATH is a file, plain or gzipped, a folder of them, or a PBS_HOME."
    add = parser.add_argument_group("logs", about).add_argument
    add("home", nargs="?", default=argparse.SUPPRESS, metavar="PATH", help="all logs at PATH")
    add("-d", dest="home", metavar="PATH", help="the same")
    for flags, what in _LOGS.items():
        add(*flags, nargs="+", action="extend", metavar="PATH", help=what)
    add("-t", "--hostname", metavar="HOST", help="read the logs on this host, over SSH")
    add("--sudo", action="store_true", help="read as root what only root may read")

    about = "A WHEN is like 2024-05-06, '6 May 2024 10:30', yesterday, or '2 hours ago'."
    window = parser.add_argument_group("time", about)
    add = window.add_mutually_exclusive_group().add_argument
    add("-b", "--begin", metavar="WHEN", help="leave out earlier records")
    for span in ("week", "month"):
        ago = f"1 {span} ago"
        add(f"--last-{span}", dest="begin", action="store_const", const=ago, help=f"-b '{ago}'")
    window.add_argument("-e", "--end", metavar="WHEN", help="leave out later records")


def _add_figures(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("scheduler").add_argument
    add("-c", "--cycles", action="store_true", help="show each cycle")
    add("-S", "--show-jobs", action="store_true", help="show each cycle, and its time on each job")
    add("--estimated-info", action="store_true", help="show how estimated start times drifted")
    add("--estimated-info-only", action="store_true", help="show that, and nothing else")

    add = parser.add_argument_group("accounting").add_argument
    add(
        "--usage-by",
        action="append",
        default=[],
        type=str.lower,
        choices=GROUPINGS,
        help="total resources_used by this field; may be repeated",
    )
    add("--export", metavar="FILE", help="write the records to FILE.csv, FILE.jsonl, or - (stdout)")
    add("--export-format", type=str.lower, choices=FORMATS, help="the format, whatever the name")
    add("--record-types", type=letters, metavar="E,R", help="export only records of these types")
    add("--export-runs", action="store_true", help="export a row for each run of a job instead")
    add("-U", "--utilization", action="store_true", help="show the share of CPUs and hosts in use")
    add("--nodes-file", metavar="FILE", help="output of pbsnodes -av (-U runs it otherwise)")
    add("--jobs-file", metavar="FILE", help="output of qstat -f, for jobs older than the logs")

    about = "Usage, waits, exit statuses, efficiency and utilization, from the accounting log."
    add = parser.add_argument_group("monthly report", about).add_argument
    add("--monthly", action="store_true", help="report on each month, and on all together")
    add("--month", type=month, metavar="2024-05", help="report on this month, or on the 'last'")
    add("--csv", metavar="FILE", help="write the report as CSV to FILE, or - (stdout)")

    add = parser.add_argument_group("patterns").add_argument
    add("--re-interval", metavar="REGEXP", help="show the time between lines that match")
    add("--re-frequency", type=seconds, metavar="SECONDS", help="count them in spells this long")
    add(
        "--re-conditional",
        type=patterns,
        action="extend",
        metavar="REGEXP",
        help="count lines that match; repeat it for what the line before must match, and so on",
    )


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="pbs_loganalyzer",
        usage="%(prog)s [PATH] [OPTION ...]\n       %(prog)s --compare BASE NEW [OPTION ...]",
        description="Analyse PBS's logs, or compare those of two runs.",
        epilog="Exit status: 0 done, 1 a regression (with --fail-on-regression), 2 bad input.",
    )
    parser.add_argument("--version", action="version", version=__version__)
    _add_input(parser)
    _add_figures(parser)
    comparing = parser.add_argument_group("comparing")
    comparing.add_argument("--compare", nargs=2, metavar=("BASE", "NEW"), help="compare two PATHs")
    add_judging_options(comparing)
    add = parser.add_argument_group("output").add_argument
    add("--json", action="store_true", help="print JSON")
    add("--html", metavar="FILE", help="write one self-contained page with charts")
    add("--silent", action="store_true", help="show no progress bar")
    add(
        "--log-conf", metavar="FILE", help="also log the output, as this logging configuration says"
    )
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    return run_command(_parser(), analyse, argv)


if __name__ == "__main__":
    sys.exit(main())
