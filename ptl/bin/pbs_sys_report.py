"""``pbs_sys_report``: write the samples of ``-p procmon`` in a results file as CSV."""

import argparse
import csv
import io
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from ptl import __version__
from ptl.utils.runner.errors import Exit, UsageError
from ptl.utils.runner.reports import common
from ptl.utils.runner.results import results_file
from ptl.utils.runner.results.model import Run


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="pbs_sys_report", description="Write a run's samples of processes as CSV."
    )
    add = parser.add_argument
    add("results", type=Path, metavar="RESULTS.json", help="of a run with -p procmon=NAMES")
    where = "the file to write (default: %(default)s)"
    add("--outputfile", type=Path, default="sys_report.csv", metavar="FILE", help=where)
    add("--version", action="version", version=__version__)
    return parser


def _samples(run: Run) -> Iterator[dict[str, Any]]:
    for result in run.results:
        test = {"test": result.case.id, "round": result.repetition}
        for measurement in result.measurements:
            if isinstance(measurement, dict) and isinstance(measurement.get("procs"), list):
                yield from (test | each for each in measurement["procs"] if isinstance(each, dict))


def _cell(value: object) -> object:
    """Keep a spreadsheet from taking a name, such as ``-bash``, for a formula."""
    return f"'{value}" if isinstance(value, str) and value.startswith(tuple("=+-@")) else value


def _main(source: Path, target: Path) -> None:
    if target.resolve() == source.resolve():
        raise UsageError(f"--outputfile: {target} holds the results")
    if not (rows := list(_samples(results_file.load(source)))):
        raise UsageError(f"{source} has no samples: run with -p procmon=pbs_server:pbs_sched")
    text = io.StringIO()
    columns = list(dict.fromkeys(name for row in rows for name in row))
    writer = csv.DictWriter(text, columns, lineterminator="\n")
    writer.writeheader()
    writer.writerows({name: _cell(value) for name, value in row.items()} for row in rows)
    common.replace(target, text.getvalue())
    print(f"{len(rows)} samples: {target}")


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    args = _parser().parse_args(argv)
    try:
        _main(args.results, args.outputfile)
    except UsageError as error:
        print(f"pbs_sys_report: {error}", file=sys.stderr)
        return int(Exit.USAGE)
    return int(Exit.OK)


if __name__ == "__main__":
    sys.exit(main())
