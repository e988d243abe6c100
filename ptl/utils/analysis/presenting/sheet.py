"""Comparisons with one base as the rows of a CSV report: upstream's columns, and then PTL's own."""

import math
from collections.abc import Iterator, Sequence

from ptl.utils.analysis.comparing.compare import Change, Comparison
from ptl.utils.analysis.comparing.stats import Sample

_IMPROVEMENT_MEANS = {True: "higher", False: "lower", None: "lower (assumed better)"}
_OWN_COLUMNS = ("Change (+ is higher)", "Interval From", "Interval To", "Verdict", "Unlike In")


def csv_header(comparisons: Sequence[Comparison]) -> list[str]:
    """Return the column names. Those of the runs' statistics name the PBS versions."""
    header = ["TestCase", "Test Measure", "Unit", f"{comparisons[0].base.version} baseline PBS"]
    for comparison in comparisons:
        header += [comparison.new.version, "% Improvement"]
    header.append("Positive % Improvement Means")
    for comparison in comparisons:
        whose = f"{comparison.new.label}: " * (len(comparisons) > 1)
        header += [whose + column for column in _OWN_COLUMNS]
    return header


def _statistics(sample: Sample) -> str:
    values = (sample.mean, math.sqrt(sample.variance) or 0, sample.minimum, sample.maximum)
    mean, deviation, low, high = (value and float(f"{value:.10g}") for value in values)
    return (
        f"mean:{mean}, std_dev:{deviation}, minimum:{low}, maximum:{high},"
        f" mean_samples:{sample.size}, samples_considered:{sample.size}"
    )


def _upstreams(change: Change) -> list[str]:
    """Improvement is the gain in speed, so twice the time is -50%."""
    top, bottom = (change.new, change.base) if change.higher else (change.base, change.new)
    gain = f"{round(100 * (top.mean / bottom.mean - 1), 2) or 0}%" if bottom.mean else ""
    return [_statistics(change.new), gain]


def _own(change: Change, comparison: Comparison) -> list[str]:
    amount, low, high = (
        "" if value is None else f"{value:.2f}%" if change.relative else f"{value:f}"
        for value in (change.amount, *(change.interval or (None, None)))
    )
    return [amount, low, high, change.verdict, ", ".join(comparison.unlike)]


def csv_rows(comparisons: Sequence[Comparison]) -> Iterator[list[str]]:
    """Yield a row for each measure. A run that lacks it has empty cells."""
    by_run = [{(c.group, c.name): c for c in each.changes} for each in comparisons]
    for key, first in {key: c for changes in by_run for key, c in changes.items()}.items():
        row = [*key, first.unit, _statistics(first.base)]
        for changes in by_run:
            row += _upstreams(changes[key]) if key in changes else ["", ""]
        row.append(_IMPROVEMENT_MEANS[first.higher])
        for changes, comparison in zip(by_run, comparisons, strict=True):
            row += _own(changes[key], comparison) if key in changes else [""] * len(_OWN_COLUMNS)
        yield row
