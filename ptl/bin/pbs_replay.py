"""``pbs_replay``: what a change of policy would have done to a site's jobs."""

import argparse
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from ptl import __version__
from ptl.utils.replay.command import replay_and_report
from ptl.utils.replay.orders import ReplayError
from ptl.utils.replay.workload.example import write_example
from ptl.utils.replay.workload.model import WorkloadError


def _whole(least: int, most: int) -> Callable[[str], int]:
    def read(text: str) -> int:
        if not (text.strip().isdecimal() and least <= int(text) <= most):
            raise argparse.ArgumentTypeError(f"{text!r} is not a number from {least} to {most}")
        return int(text)

    return read


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="pbs_replay",
        usage="%(prog)s [--site SNAPSHOT] --accounting LOGS [OPTION ...] --output DIR\n"
        "       %(prog)s --make-example FILE",
        description="Replay a site's jobs on PBS's own server and scheduler, in a private cluster: "
        "as the site is, and under each scenario. The site itself is never touched.",
        epilog="Exit status: 0 done, 1 a scenario crashed or could not run, 2 bad input or "
        "something missing, 130 interrupted.",
    )
    parser.add_argument("--version", action="version", version=__version__)
    add = parser.add_argument_group("what to replay").add_argument
    add("--site", metavar="SNAPSHOT", help="the site (default: inferred from the logs)")
    add(
        "--accounting",
        nargs="+",
        action="extend",
        metavar="LOGS",
        help="accounting logs, or a file in the Standard Workload Format (default: the snapshot's)",
    )
    add("--from", dest="start", metavar="DATE", help="begin then, in the log's time zone")
    add("--to", dest="end", metavar="DATE", help="leave out jobs that arrive later")
    add(
        "--scenario",
        nargs="+",
        action="extend",
        default=[],
        metavar="FILE",
        help="changes to try, besides the unchanged baseline",
    )
    add = parser.add_argument_group("how").add_argument
    add("-j", "--jobs", type=_whole(1, 256), metavar="N", help="run N scenarios at once")
    add("--dask", metavar="ADDRESS", help="run them on the workers of this Dask scheduler")
    add("--pbs-exec", metavar="FOLDER", help="the installation of PBS (default: this machine's)")
    add(
        "--cycle",
        type=_whole(0, 3600),
        default=0,
        metavar="SECONDS",
        help="keep scheduling cycles this far apart: faster, but each start can be that late",
    )
    add = parser.add_argument_group("output").add_argument
    add("-o", "--output", metavar="DIR", help="where to put the report, and each scenario's logs")
    add("--make-example", metavar="FILE", help="only write a small accounting log to try")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    parser = _parser()
    args = parser.parse_args(argv)
    try:
        if args.make_example:
            if any(value for name, value in vars(args).items() if name != "make_example"):
                parser.error("--make-example takes no other option")
            write_example(Path(args.make_example))
            return 0
        if not (args.accounting or args.site) or not args.output:
            parser.error("give --accounting or --site, and --output")
        return replay_and_report(args)
    except (ReplayError, WorkloadError, OSError) as error:
        print(f"{parser.prog}: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())
