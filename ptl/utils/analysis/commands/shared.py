"""What ``pbs_loganalyzer`` and ``pbs_compare_results`` share."""

import argparse
import json
import logging
import math
import os
import sys
from collections.abc import Callable, Collection, Sequence

from ptl.lib.core.errors import ClusterError
from ptl.utils.analysis.comparing.compare import TOO_FEW, Comparison
from ptl.utils.analysis.presenting.comparison_text import lines
from ptl.utils.analysis.presenting.output import printable
from ptl.utils.analysis.reading.sources import AnalysisError

REGRESSION, BAD_INPUT, INTERRUPTED, OUTPUT_CLOSED = 1, 2, 130, 141

#: It is off until ``configure_logging``.
_LOG = logging.getLogger("ptl.loganalyzer")
_LOG.disabled = True


def configure_logging(path: str) -> None:
    """Log results and warnings too, as a configuration file for Python's logging says."""
    from logging.config import fileConfig

    try:
        with open(path, encoding="utf-8-sig") as stream:
            fileConfig(stream, disable_existing_loggers=False)
    except Exception as error:  # The file holds Python expressions, which may raise anything.
        raise AnalysisError(f"--log-conf {path}: {type(error).__name__}: {error}") from error
    _LOG.disabled = False


def say(*texts: str) -> None:
    """Print results."""
    print(*texts, sep="\n")
    _LOG.info("%s", "\n".join(texts))


def warn(message: str) -> None:
    """Say something that is not part of the results."""
    print(printable(message), file=sys.stderr)
    _LOG.warning("%s", printable(message))


def run_command(
    parser: argparse.ArgumentParser,
    work: Callable[[argparse.Namespace], int],
    argv: Sequence[str] | None,
) -> int:
    """Do a command's work and return its exit status, with a message in place of a traceback."""
    args = parser.parse_args(argv)
    try:
        status = work(args)
        sys.stdout.flush()
    except (AnalysisError, ClusterError) as error:
        warn(f"{parser.prog}: {error}")
        return BAD_INPUT
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return OUTPUT_CLOSED
    finally:
        _LOG.disabled = True
    return status


def percent(text: str) -> float:
    """Read a percentage, with or without its sign."""
    value = float(text.strip().removesuffix("%"))
    if not 0 <= value < math.inf:
        raise ValueError(text)
    return value


def add_judging_options(group: "argparse._ActionsContainer") -> None:
    """Add the options that say what counts as a regression."""
    group.add_argument(
        "--fail-on-regression",
        type=percent,
        metavar="PERCENT",
        help="exit 1 if a measure is clearly worse by this much, or a test that passed now fails",
    )
    group.add_argument(
        "--measure",
        action="append",
        default=[],
        metavar="MEASURE",
        help="compare only this measure; repeat for more",
    )
    for way in ("higher", "lower"):
        group.add_argument(
            f"--{way}-is-better",
            action="append",
            default=[],
            metavar="MEASURE",
            help=f"count {way} values of this measure as better, whatever its unit",
        )


def directions(higher: Collection[str], lower: Collection[str]) -> dict[str, bool]:
    """Return, for the measures that the options name, whether higher is better."""
    if both := set(higher) & set(lower):
        raise AnalysisError(f"higher and lower can't both be better for {', '.join(sorted(both))}")
    return dict.fromkeys(higher, True) | dict.fromkeys(lower, False)


def report(
    comparisons: Sequence[Comparison], args: argparse.Namespace, allow_unlike: bool = False
) -> int:
    """Print comparisons with one base, and return the exit status that the options ask for."""
    if args.json:
        data = [comparison.as_json() for comparison in comparisons]
        say(json.dumps(data if data[1:] else data[0], indent=4))
    else:
        say("\n\n".join("\n".join(lines(comparison)) for comparison in comparisons))
    if args.fail_on_regression is None:
        return 0
    return gate(comparisons, args.fail_on_regression, allow_unlike)


def gate(comparisons: Sequence[Comparison], least: float, allow_unlike: bool = False) -> int:
    """Name the regressions of ``least`` percent or more, and return the exit status."""
    for comparison in comparisons:
        for run in (comparison.base, comparison.new):
            if run.incomplete:
                raise AnalysisError(
                    f"cannot gate on {run.label}, which is incomplete: {run.incomplete}"
                )
        if comparison.unlike and not allow_unlike:
            raise AnalysisError(
                f"cannot gate on {comparison.base.label} and {comparison.new.label}, which differ "
                f"in {', '.join(comparison.unlike)}. If that is meant, give pbs_compare_results "
                "--allow-unlike"
            )
    status = 0
    for comparison in comparisons:
        where = f" in {comparison.new.label}" * (len(comparisons) > 1)
        if unjudged := sum(change.verdict == TOO_FEW for change in comparison.changes):
            share = f"{unjudged} of {len(comparison.changes)} measures{where}"
            warn(f"warning: {share} have too few samples to fail the comparison")
        regressions = comparison.regressions(least)
        for name in regressions:
            warn(f"regression{where}: {name}")
        if not regressions and not comparison.changes:
            warn(f"failed{where}: the two runs have no measure in common")
        if regressions or not comparison.changes:
            status = REGRESSION
    return status
