"""One chart of all the changes, each with its interval."""

import io
import math
import textwrap
from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from ptl.utils.analysis.comparing.compare import BETTER, CHANGED, WORSE, Change, Comparison
from ptl.utils.analysis.presenting.charts import styled, svg
from ptl.utils.analysis.presenting.comparison_text import GOOD, caution, signed
from ptl.utils.analysis.presenting.output import printable
from ptl.utils.analysis.reading.sources import AnalysisError

_COLOURS = {WORSE: "#d93025", BETTER: "#1e8e3e", CHANGED: "#1f77b4"}
_GREY = "#80868b"
#: In percent. An interval that is wider than both this and the changes is cut off, with an arrow.
_REACH = 100
_LONGEST_LINE = 60
#: In inches. A picture can't be much taller.
_ROW, _TALLEST = 0.42, 400


def _short(text: str) -> str:
    text = printable(text)
    return text if len(text) <= _LONGEST_LINE else "…" + text[1 - _LONGEST_LINE :]


def _limits(changes: Sequence[Change]) -> tuple[float, float]:
    amounts = [c.amount for c in changes if c.relative and math.isfinite(c.amount)]
    ends = [end for c in changes if c.relative for end in c.interval or ()]
    reach = max([_REACH, *(1.5 * amount for amount in amounts)])
    low, high = min([-1, *amounts, *ends]), min(max([1, *amounts, *ends]), reach)
    return low - (high - low) / 25, high + (high - low) / 25


def draw(axes: Axes, comparisons: Sequence[Comparison]) -> None:
    """Draw a row for each change. One that is no percentage has only its text."""
    rows = [(change, each.new.label) for each in comparisons for change in each.changes]
    keys = {key: n for n, key in enumerate(dict.fromkeys((c.group, c.name) for c, _ in rows))}
    rows.sort(key=lambda row: keys[row[0].group, row[0].name])
    low, high = _limits([change for change, _ in rows])
    edge = high - (high - low) / 100
    names, outcomes = [], []
    for place, (change, label) in enumerate(rows):
        colour = _COLOURS.get(change.verdict, _GREY)
        if change.relative:
            if interval := change.interval:
                axes.hlines(place, interval[0], min(interval[1], edge), colour, linewidth=2)
                if interval[1] > edge:
                    axes.plot(edge, place, ">", color=colour)
            axes.plot(change.amount, place, "o", color=colour, mfc=colour if interval else "none")
        good = "" if change.higher is None else f" ({GOOD[change.higher]} is better)"
        names.append(f"{_short(change.group)}\n{_short(change.name)}{good}")
        unit = "" if change.relative else f" {_short(change.unit)}"
        whose = f"{_short(label)}\n" * (len(comparisons) > 1)
        outcomes.append(f"{whose}{signed(change, change.amount)}{unit}, {change.verdict}")
    axes.axvline(0, color=_GREY, linewidth=1, zorder=0)
    axes.set(xlim=(low, high), ylim=(len(rows) - 0.5, -0.5))
    axes.set_yticks(range(len(rows)), names)
    right = axes.secondary_yaxis("right")
    right.set_yticks(range(len(rows)), outcomes)
    axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda x, _: f"{x:+g}%" if x else "0"))
    confidence = min(each.confidence for each in comparisons)
    axes.set_xlabel(f"change from base (+ is higher), with its {100 * confidence:.4g}% interval")
    axes.grid(axis="x", color="#8884")
    axes.set_axisbelow(True)
    for each in (axes, right):
        each.spines[:].set_visible(False)
        each.tick_params(length=0)


def _figure(comparisons: Sequence[Comparison], heading: Sequence[str] = ()) -> Figure:
    count = sum(len(each.changes) for each in comparisons)
    height = min(0.7 + _ROW * count + 0.17 * len(heading), _TALLEST)
    figure = Figure(figsize=(11, height), layout="constrained")
    draw(figure.subplots(), comparisons)
    if heading:
        figure.suptitle("\n".join(heading), fontsize=10)
    return figure


def inline(comparisons: Sequence[Comparison]) -> str:
    """Return the chart as an element for a page; nothing if there is no change to draw."""
    with styled():
        return svg(_figure(comparisons)) if any(each.changes for each in comparisons) else ""


def picture(comparisons: Sequence[Comparison], form: str) -> bytes:
    """Return the chart as a file's content. It stands alone, so it says what was compared."""
    if not any(each.changes for each in comparisons):
        raise AnalysisError("cannot draw a chart: the runs have no measure in common")
    labels = ", ".join(each.new.label for each in comparisons)
    texts = [f"{labels} against {comparisons[0].base.label}", *map(caution, comparisons)]
    heading = [
        line for text in dict.fromkeys(texts) for line in textwrap.wrap(printable(text), 130)
    ]
    out = io.BytesIO()
    with styled():
        _figure(comparisons, heading).savefig(out, format=form, dpi=130)
    return out.getvalue()
