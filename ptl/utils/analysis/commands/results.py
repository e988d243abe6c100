"""The work of ``pbs_compare_results``, given its arguments."""

import csv
import os
import re
from argparse import Namespace

from ptl.utils.analysis.commands.shared import directions, report
from ptl.utils.analysis.comparing.compare import compare
from ptl.utils.analysis.comparing.results import read_results
from ptl.utils.analysis.presenting.comparison_text import csv_header, csv_rows
from ptl.utils.analysis.presenting.output import check_destination, destination, write_csv
from ptl.utils.analysis.presenting.pages import write_comparison_page
from ptl.utils.analysis.reading.sources import AnalysisError

REPORT_NAME = "performance_test_report"


def compare_results(args: Namespace) -> int:
    """Compare two results files, write the reports, and return the exit status."""
    stem = re.sub(r"(?i)\.(csv|html)$", "", args.output_file)
    if os.path.isdir(stem):
        stem = os.path.join(stem, REPORT_NAME)
    sheet, page = f"{stem}.csv", f"{stem}.html"
    for path in [sheet] + [page] * args.html_report:
        check_destination(path, (args.base, args.new))
    comparison = compare(read_results(args.base), read_results(args.new), directions(args))
    header = csv_header(comparison)
    rows = list(csv_rows(comparison))
    if not (args.append and _ends_under(sheet, header)):
        rows.insert(0, header)
    with destination(sheet, args.append) as out:
        write_csv(out, rows)
    if args.html_report:
        write_comparison_page(page, comparison)
    return report(comparison, args)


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
