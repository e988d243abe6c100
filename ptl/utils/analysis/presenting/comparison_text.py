"""A comparison as text for the terminal, and as the rows of its CSV report."""

import math
from collections.abc import Iterator

from ptl.utils.analysis.comparing.compare import Change, Comparison, TestChange
from ptl.utils.analysis.comparing.stats import Sample
from ptl.utils.analysis.presenting.output import printable, table

COLUMNS = ("source", "measure", "unit", "base", "new", "samples", "change", "interval", "verdict")


def _figure(value: float) -> str:
    return f"{value:.0f}" if 1e4 <= abs(value) < 1e15 else f"{value:.4g}"


def change_cells(change: Change) -> tuple[str, ...]:
    """Return a measure's cell for each of ``COLUMNS``."""

    def signed(value: float) -> str:
        return (
            f"{value:+.1f}%"
            if change.relative and abs(value) < 1e6
            else f"{value:+.3g}{'%' * change.relative}"
        )

    interval = change.interval
    return (
        change.group,
        change.name,
        change.unit,
        _figure(change.base.mean),
        _figure(change.new.mean),
        f"{change.base.size}, {change.new.size}",
        signed(change.amount),
        " to ".join(map(signed, interval)) if interval else "",
        change.verdict,
    )


def describe_test(test: TestChange) -> str:
    """Say what became of a test."""
    if test.base and test.new:
        return f"{test.test}: {test.base} -> {test.new}"
    return f"{test.test}: {test.kind} ({test.base or test.new})"


def lines(comparison: Comparison) -> Iterator[str]:
    """Yield the report for the terminal."""
    yield printable(f"base: {comparison.base.label}")
    yield printable(f"new:  {comparison.new.label}")
    yield ""
    if comparison.changes:
        yield from table([COLUMNS, *map(change_cells, comparison.changes)])
    else:
        yield "The runs have no measure in common."
    if any(change.interval for change in comparison.changes):
        yield f"Each interval has {100 * comparison.confidence:.4g}% confidence."
    sections = {"Tests": list(map(describe_test, comparison.tests)), "Notes": comparison.notes}
    for title, items in sections.items():
        if items:
            yield from ("", f"{title}:", *(f"  {printable(item)}" for item in items))


def csv_header(comparison: Comparison) -> list[str]:
    """Return the CSV report's column names, two of which name the PBS versions."""
    versions = (f"{comparison.base.version} baseline PBS", comparison.new.version)
    return ["TestCase", "Test Measure", "Unit", *versions, "% Improvement"]


def _statistics(sample: Sample) -> str:
    values = (sample.mean, math.sqrt(sample.variance) or 0, sample.minimum, sample.maximum)
    mean, deviation, low, high = (value and float(f"{value:.10g}") for value in values)
    return (
        f"mean:{mean}, std_dev:{deviation}, minimum:{low}, maximum:{high},"
        f" mean_samples:{sample.size}, samples_considered:{sample.size}"
    )


def csv_rows(comparison: Comparison) -> Iterator[list[str]]:
    """Yield a row for each measure. Improvement is the gain in speed, so twice the time is -50%."""
    for change in comparison.changes:
        top, bottom = (change.new, change.base) if change.higher else (change.base, change.new)
        gain = f"{round(100 * (top.mean / bottom.mean - 1), 2) or 0}%" if bottom.mean else ""
        cells = (_statistics(change.base), _statistics(change.new), gain)
        yield [change.group, change.name, change.unit, *cells]
