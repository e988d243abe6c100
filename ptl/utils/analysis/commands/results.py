"""The work of ``pbs_compare_results``, given its arguments."""

import csv
import os
import re
from argparse import Namespace
from collections.abc import Sequence

from ptl.utils.analysis.commands.shared import directions, report
from ptl.utils.analysis.comparing.compare import Comparison, compare_each
from ptl.utils.analysis.comparing.results import read_results
from ptl.utils.analysis.presenting.output import check_destination, destination, write_csv
from ptl.utils.analysis.presenting.pages import write_chart, write_comparison_page
from ptl.utils.analysis.presenting.sheet import csv_header, csv_rows
from ptl.utils.analysis.reading.sources import AnalysisError

REPORT_NAME = "performance_test_report"
CHART_SUFFIXES = (".png", ".svg", ".pdf")


def compare_results(args: Namespace) -> int:
    """Compare results files with a base, write the reports, and return the exit status."""
    if args.allow_unlike and args.fail_on_regression is None:
        raise AnalysisError("--allow-unlike needs --fail-on-regression")
    if args.chart is not None and not args.chart.lower().endswith(CHART_SUFFIXES):
        raise AnalysisError(f"--chart {args.chart}: expected one of {', '.join(CHART_SUFFIXES)}")
    stem = re.sub(r"(?i)\.(csv|html)$", "", args.output_file)
    if os.path.isdir(stem):
        stem = os.path.join(stem, REPORT_NAME)
    sheet, page, paths = f"{stem}.csv", f"{stem}.html", _listed(args.new)
    for path in filter(None, (sheet, page * args.html_report, args.chart)):
        check_destination(path, (args.base, *paths))
    base, *others = map(read_results, (args.base, *paths))
    better = directions(args.higher_is_better, args.lower_is_better)
    comparisons = compare_each(base, others, better, args.measure)
    if args.chart:
        write_chart(args.chart, comparisons)
    write_sheet(sheet, comparisons, args.append)
    if args.html_report:
        write_comparison_page(page, comparisons)
    return report(comparisons, args, args.allow_unlike)


def _listed(text: str) -> list[str]:
    """Return the files in a list with commas, unless it is the name of one."""
    paths = [text] if os.path.exists(text) else [path.strip() for path in text.split(",")]
    return list(dict.fromkeys(filter(None, paths))) or [text]


def write_sheet(path: str, comparisons: Sequence[Comparison], append: bool = False) -> None:
    """Write the CSV report."""
    header = csv_header(comparisons)
    rows = list(csv_rows(comparisons))
    if not (append and _ends_under(path, header)):
        rows.insert(0, header)
    with destination(path, append) as out:
        write_csv(out, rows)


def _ends_under(path: str, header: list[str]) -> bool:
    """Return whether a report's last rows are under this header, and end its last line."""
    try:
        with open(path, encoding="utf-8-sig", errors="replace", newline="") as stream:
            lines = stream.readlines()
        headers = [row for row in csv.reader(lines) if row[:3] == header[:3]]
    except FileNotFoundError:
        return False
    except (OSError, csv.Error) as error:
        raise AnalysisError(f"cannot append to {path}: {error}") from error
    if lines and not headers:
        raise AnalysisError(f"cannot append to {path}: it is not a report of pbs_compare_results")
    if lines and not lines[-1].endswith("\n"):
        with destination(path, append=True) as out:
            out.write("\r\n")
    return headers[-1:] == [header]
