"""What ``pbs_loganalyzer`` and ``pbs_compare_results`` share."""

import argparse
import json
import math
import os
import sys
from collections.abc import Callable, Sequence

from ptl.lib.core.errors import ClusterError
from ptl.utils.analysis.comparing.compare import TOO_FEW, Comparison
from ptl.utils.analysis.presenting.comparison_text import lines
from ptl.utils.analysis.presenting.output import printable
from ptl.utils.analysis.reading.sources import AnalysisError

REGRESSION, BAD_INPUT, INTERRUPTED, OUTPUT_CLOSED = 1, 2, 130, 141


def warn(message: str) -> None:
    """Say something that is not part of the results."""
    print(printable(message), file=sys.stderr)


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
    for way in ("higher", "lower"):
        group.add_argument(
            f"--{way}-is-better",
            action="append",
            default=[],
            metavar="MEASURE",
            help=f"count {way} values of this measure as better, whatever its unit",
        )


def directions(args: argparse.Namespace) -> dict[str, bool]:
    """Return, for the measures that the options name, whether higher is better."""
    if both := set(args.higher_is_better) & set(args.lower_is_better):
        raise AnalysisError(f"higher and lower can't both be better for {', '.join(sorted(both))}")
    return dict.fromkeys(args.higher_is_better, True) | dict.fromkeys(args.lower_is_better, False)


def report(comparison: Comparison, args: argparse.Namespace) -> int:
    """Print a comparison, and return the exit status that the options ask for."""
    print(json.dumps(comparison.as_json(), indent=4) if args.json else "\n".join(lines(comparison)))
    if args.fail_on_regression is None:
        return 0
    for run in (comparison.base, comparison.new):
        if run.incomplete:
            raise AnalysisError(
                f"cannot gate on {run.label}, which is incomplete: {run.incomplete}"
            )
    if unjudged := sum(change.verdict == TOO_FEW for change in comparison.changes):
        total = len(comparison.changes)
        warn(f"warning: {unjudged} of {total} measures have too few samples to fail the comparison")
    regressions = comparison.regressions(args.fail_on_regression)
    for name in regressions:
        warn(f"regression: {name}")
    if not regressions and not comparison.changes:
        warn("failed: the two runs have no measure in common")
    return REGRESSION if regressions or not comparison.changes else 0
