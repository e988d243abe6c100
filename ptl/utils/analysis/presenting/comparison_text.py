"""A comparison in words, for the terminal and the page."""

from collections.abc import Iterator

from ptl.utils.analysis.comparing.compare import Change, Comparison, Run, TestChange
from ptl.utils.analysis.presenting.output import printable, table

COLUMNS = (
    *("source", "measure", "unit", "good", "base", "new"),
    *("samples", "change", "interval", "verdict"),
)
#: The way that a measure should go, by its ``higher``.
GOOD = {True: "higher", False: "lower", None: "unknown"}


def _figure(value: float) -> str:
    return f"{value:.0f}" if 1e4 <= abs(value) < 1e15 else f"{value:.4g}"


def signed(change: Change, value: float) -> str:
    """Return the amount of a change, or an end of its interval."""
    if change.relative and abs(value) < 1e6:
        return f"{value:+.1f}%"
    return f"{value:+.3g}{'%' * change.relative}"


def change_cells(change: Change) -> tuple[str, ...]:
    """Return a measure's cell for each of ``COLUMNS``."""
    return (
        change.group,
        change.name,
        change.unit,
        GOOD[change.higher],
        _figure(change.base.mean),
        _figure(change.new.mean),
        f"{change.base.size}, {change.new.size}",
        signed(change, change.amount),
        " to ".join(signed(change, end) for end in change.interval or ()),
        change.verdict,
    )


def describe_test(comparison: Comparison, test: TestChange) -> str:
    """Say what became of a test."""

    def verdict(run: Run) -> str:
        rounds = run.unsteady.get(test.test)
        return run.tests[test.test] + (" in {} of {} rounds".format(*rounds) if rounds else "")

    if test.base and test.new:
        return f"{test.test}: {verdict(comparison.base)} -> {verdict(comparison.new)}"
    return f"{test.test}: {test.kind} ({test.base or test.new})"


def describe_run(run: Run) -> str:
    """Name a run, and its build as far as that is known."""
    build = run.conditions.build
    words = {"version": "PBS ", "path": "in ", "hash": "hash "}
    known = ", ".join(word + build[key] for key, word in words.items() if key in build)
    return f"{run.label} ({known})" if known else run.label


def caution(comparison: Comparison) -> str:
    """Return what must be read before the changes, or an empty string."""
    if not comparison.unlike:
        return ""
    return (
        f"The runs are unlike: they differ in {', '.join(comparison.unlike)}. "
        "A change may be due to that, and not to the build."
    )


def legend(comparison: Comparison) -> Iterator[str]:
    """Say which way the changes point, and what their intervals cover."""
    yield "A change is new against base: + is a higher number, whether or not that is better."
    if any(change.interval for change in comparison.changes):
        yield f"Each interval has {100 * comparison.confidence:.4g}% confidence."
        yield (
            "A sample is a round: both builds in turn, each on a new cluster."
            if comparison.paired
            else "The runs were not interleaved, so an interval covers only the noise within them."
        )


def lines(comparison: Comparison) -> Iterator[str]:
    """Yield the report for the terminal."""
    yield printable(f"base: {describe_run(comparison.base)}")
    yield printable(f"new:  {describe_run(comparison.new)}")
    yield ""
    if warning := caution(comparison):
        yield from (printable(warning), "")
    if comparison.changes:
        yield from table([COLUMNS, *map(change_cells, comparison.changes)])
        yield from legend(comparison)
    else:
        yield "The runs have no measure in common."
    if comparison.base.tests and not comparison.tests:
        yield "No test's verdict differs."
    tests = [describe_test(comparison, test) for test in comparison.tests]
    for title, items in {"Tests": tests, "Notes": comparison.notes}.items():
        if items:
            yield from ("", f"{title}:", *(f"  {printable(item)}" for item in items))
