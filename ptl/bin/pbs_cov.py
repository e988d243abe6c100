"""``pbs_cov``: the coverage of a PBS on this machine, and trace files to merge and show."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ptl import __version__
from ptl.utils.coverage import CoverageError, lcov
from ptl.utils.coverage.counters import Counters
from ptl.utils.runner.errors import Exit, UsageError, writing
from ptl.utils.runner.inputs import split_list
from ptl.utils.runner.settings import COVERAGE_FOLDER

_EPILOG = "The steps that are asked for are taken in the order above."


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="pbs_cov", description=__doc__.replace("``", ""), epilog=_EPILOG, allow_abbrev=False
    )
    option = parser.add_argument
    option("--version", action="version", version=__version__)
    option("-d", dest="data", metavar="DIR", help="the folder with the build's .gcno files")
    where = f"the folder to write in ({COVERAGE_FOLDER})"
    option("-o", dest="out", type=Path, default=COVERAGE_FOLDER, metavar="DIR", help=where)
    option("--exclude", metavar="PATTERNS", help="with -m or -r: the source files to leave out")
    option("--no-source", action="store_true", help="with --html: only the figures")
    option("--baseurl", metavar="URL", help="with --html: where the pages will be served")
    option("--lcov-bin", metavar="PROGRAM", help="by default, lcov")
    option("--genhtml-bin", metavar="PROGRAM", help="by default, genhtml")
    step = parser.add_argument_group("steps").add_argument
    begin = f"let every account write the counters, and write {lcov.BASELINE}"
    step("-i", dest="initialize", action="store_true", help=begin)
    capture = f"write the counts so far to {lcov.TESTS}, and with the baseline to {lcov.TOTAL}"
    step("-c", dest="capture", action="store_true", help=capture)
    step("-z", dest="zero", action="store_true", help="set the counters to zero")
    step("-m", dest="merge", metavar="FILES", help=f"add these trace files up, as {lcov.TOTAL}")
    step("-r", dest="remove", type=Path, metavar="FILE", help="take --exclude out of this trace")
    step("--html", action="store_true", help=f"make pages of {lcov.TOTAL}, or of -r's file")
    step("--summarize", action="store_true", help="print its shares of lines and functions")
    return parser


def _check(args: Any) -> None:
    counts = args.initialize or args.capture or args.zero
    if not (counts or args.merge or args.remove or args.html or args.summarize):
        raise UsageError("nothing to do: give -i, -c, -z, -m, -r, --html or --summarize")
    needs = {
        "-i, -c and -z need -d": counts and not args.data,
        "-d is for -i, -c and -z": args.data and not counts,
        "-r needs --exclude": args.remove and not args.exclude,
        "--exclude is for -m and -r": args.exclude and not (args.merge or args.remove),
        "--no-source and --baseurl are for --html": (args.no_source or args.baseurl)
        and not args.html,
    }
    for unmet in filter(needs.get, needs):
        raise UsageError(unmet)


def _trace(path: Path) -> Path:
    if not path.is_file():
        raise UsageError(f"there is no trace file {path}")
    return path


def _count(args: Any, tool: lcov.Lcov) -> None:
    counters = Counters(args.data)
    baseline, tests = args.out / lcov.BASELINE, args.out / lcov.TESTS
    if args.initialize:
        counters.create()
        with writing(baseline):
            counters.baseline(tool, baseline)
    if args.capture:
        with writing(tests), writing(args.out / lcov.TOTAL):
            counters.capture(tool, tests)
            tool.merge([tests, *[baseline] * baseline.exists()], args.out / lcov.TOTAL)
    if args.zero:
        counters.zero()


def _main(args: Any) -> None:
    _check(args)
    tool, exclude = lcov.Lcov(args.lcov_bin), split_list([args.exclude or ""])
    pages = lcov.Genhtml(args.genhtml_bin) if args.html else None
    traces = [_trace(Path(name)) for name in split_list([args.merge or ""])]
    total = args.out / lcov.TOTAL
    if args.initialize or args.capture or traces or pages:
        with writing(args.out):
            args.out.mkdir(parents=True, exist_ok=True)
    if args.data:
        _count(args, tool)
    if traces:
        with writing(total):
            tool.merge(traces, total, exclude)
    if args.remove:
        total = _trace(args.remove)
        tool.merge([total], total, exclude)
    if pages:
        with writing(args.out / lcov.PAGES):
            print(
                pages.write(_trace(total), args.out / lcov.PAGES, not args.no_source, args.baseurl)
            )
    if args.summarize:
        print(tool.summary(_trace(total)))


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    try:
        _main(_parser().parse_args(argv))
    except (UsageError, CoverageError, OSError) as error:
        print(f"pbs_cov: {error}", file=sys.stderr)
        return int(Exit.USAGE)
    except KeyboardInterrupt:
        return int(Exit.INTERRUPTED)
    return int(Exit.OK)


if __name__ == "__main__":
    sys.exit(main())
