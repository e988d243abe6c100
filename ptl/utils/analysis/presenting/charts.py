"""Charts of logs and of samples, as SVG to set in a page."""

import contextlib
import io
import math
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ptl.lib.formats.figures import format_moment
from ptl.utils.analysis.comparing.compare import Change
from ptl.utils.analysis.presenting.output import printable
from ptl.utils.analysis.summarizing.logset import LogSet

_MOMENTS = 400
_MOST_DOTS = 1000
_BINS = 40
#: Text stays text, which the page colours, and a unit with a $ in it is no formula.
_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "ptl", "text.parse_math": False, "font.size": 9}

Point = tuple[float, float]
Runs = Mapping[str, LogSet]


@contextlib.contextmanager
def styled() -> Iterator[None]:
    """Draw in PTL's style, whatever the user's own is."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # The browser's fonts are the ones used.
        yield


def svg(figure: Figure) -> str:
    """Return a figure as an element for a page."""
    out = io.StringIO()
    unsigned = dict.fromkeys(("Creator", "Date", "Format", "Type"))
    figure.savefig(out, format="svg", transparent=True, metadata=unsigned)
    return out.getvalue()[out.getvalue().index("<svg") :]


def render(draw: Callable[..., None], *what: Any) -> str:
    """Return the chart that ``draw`` makes of ``what``, with axes from zero; nothing if empty."""
    with styled():
        figure = Figure(figsize=(5.8, 2.6), layout="constrained")
        axes = figure.subplots()
        draw(axes, *what)
        if not axes.has_data():
            return ""
        axes.update_datalim([(0, 0)])
        axes.set_axisbelow(True)
        axes.autoscale_view()
        if not any(line.get_visible() for line in axes.get_xgridlines()):
            axes.grid(axis="y", color="#8884")
        axes.spines[:].set_visible(False)
        axes.tick_params(length=0)
        if axes.get_legend_handles_labels()[0]:
            axes.legend(loc="lower right", bbox_to_anchor=(1, 0.97), ncols=3, frameon=False)
        return svg(figure)


def time_unit(seconds: float) -> tuple[str, float]:
    """Return the unit in which a time of this length reads best."""
    units = (("days", 86400), ("hours", 3600), ("minutes", 60), ("seconds", 1), ("ms", 1e-3))
    return next((unit for unit in units if seconds >= 5 * unit[1]), units[-1 if seconds else -2])


def _axis_of_time(axes: Axes, spans: Sequence[Point | None]) -> float:
    """Label an axis on which each run starts at zero, and return its unit."""
    unit, scale = time_unit(max((span[1] - span[0] for span in spans if span), default=0))
    origin = format_moment(spans[0][0]) if len(spans) == 1 and spans[0] else "each run began"
    axes.set_xlabel(f"{unit} since {origin}")
    return scale


def _count_jobs(axes: Axes) -> None:
    axes.set_ylabel("jobs")
    axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5], integer=True, min_n_ticks=1))


def _dots(axes: Axes, points: Sequence[Point], side: int, label: str) -> None:
    """Draw few enough points for a page: the lowest and the highest of each stretch."""
    size = math.ceil(2 * len(points) / _MOST_DOTS) or 1
    stretches = (points[start : start + size] for start in range(0, len(points), size))
    if kept := sorted({pick(s, key=lambda p: p[1]) for s in stretches for pick in (min, max)}):
        axes.plot(*zip(*kept, strict=True), f"oC{side}", markersize=4, alpha=0.75, label=label)


def jobs(axes: Axes, runs: Runs, states: Sequence[str]) -> None:
    """Draw how many jobs were in each state, over time."""
    spans = [run.jobs.span() for run in runs.values()]
    scale = _axis_of_time(axes, spans)
    _count_jobs(axes)
    for side, (name, span) in enumerate(zip(runs, spans, strict=True)):
        if not span:
            continue
        offsets = [(span[1] - span[0]) * n / _MOMENTS for n in range(_MOMENTS + 2)]
        times = [0, *(offset / scale for offset in offsets)]
        for colour, state in enumerate(states, side):
            levels = runs[name].jobs.levels(state, [span[0] + offset for offset in offsets])
            axes.step(times, [0, *levels], f"C{colour}", where="post", label=name or state)


def cycles(axes: Axes, runs: Runs) -> None:
    """Draw the length of each scheduling cycle, over time."""
    timings = [run.scheduler.timings for run in runs.values()]
    scale = _axis_of_time(axes, [(t[0].start, t[-1].start) if t else None for t in timings])
    unit, size = time_unit(max((cycle.duration for t in timings for cycle in t), default=0))
    axes.set_ylabel(unit)
    for side, (name, each) in enumerate(zip(runs, timings, strict=True)):
        points = [((c.start - each[0].start) / scale, c.duration / size) for c in each]
        _dots(axes, points, side, name)


def waits(axes: Axes, runs: Runs) -> None:
    """Draw a histogram of the jobs' waits. Whole seconds get bins of whole seconds."""
    every = [wait for run in runs.values() for wait in run.jobs.waits]
    top = max([0, *every])
    unit, scale = time_unit(top)
    axes.set_xlabel(f"wait, in {unit}")
    _count_jobs(axes)
    width = top / _BINS if any(wait % 1 for wait in every) else math.ceil(top / _BINS)
    edges = [index * (width or 1) / scale for index in range(int(top / (width or 1)) + 2)]
    for side, (name, run) in enumerate(runs.items()):
        if values := [max(wait, 0) / scale for wait in run.jobs.waits]:
            axes.hist(values, edges, color=f"C{side}", alpha=0.6, label=name)


def samples(axes: Axes, change: Change) -> None:
    """Draw both runs' samples of a measure, and their means."""
    axes.set(xlabel="sample", ylabel=printable(change.unit))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    last = max(len(change.base.values), len(change.new.values)) + 1
    for side, (name, sample) in enumerate({"base": change.base, "new": change.new}.items()):
        axes.plot([0, last], [sample.mean] * 2, f"--C{side}", linewidth=1, label=name)
        _dots(axes, list(enumerate(sample.values, 1)), side, "")
