"""Charts for reports: amounts over time, and amounts by name. Give one to ``charts.render``."""

import math
from collections.abc import Mapping, Sequence
from datetime import datetime

from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter

from ptl.utils.analysis.presenting.charts import time_unit
from ptl.utils.analysis.presenting.output import printable

_LONGEST_NAME = 28

Series = Mapping[str, Sequence[float | None]]


def _numbers(values: Sequence[float | None]) -> list[float]:
    return [math.nan if value is None else value for value in values]


def over_time(axes: Axes, edges: Sequence[datetime], series: Series, unit: str) -> None:
    """Draw each series as steps between the edges. None leaves a gap."""
    days = dates.date2num([edge.replace(tzinfo=None) for edge in edges])
    for number, (name, values) in enumerate(series.items()):
        if any(value is not None for value in values):
            label = printable(name) if len(series) > 1 else ""
            axes.stairs(_numbers(values), days, baseline=None, color=f"C{number}", label=label)
    if axes.has_data():
        locator = dates.AutoDateLocator(minticks=3, maxticks=8, tz="UTC")
        axes.xaxis.set_major_locator(locator)
        axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator, tz="UTC"))
        axes.set(xlim=(days[0], days[-1]), ylabel=unit)


def bars(axes: Axes, names: Sequence[str], series: Series, unit: str) -> None:
    """Draw a bar of each series for each name, from the top down. ``seconds`` are rescaled."""
    scale = 1.0
    if unit == "seconds":
        unit, scale = time_unit(max((v or 0 for each in series.values() for v in each), default=0))
    height = 0.8 / len(series)
    for number, (name, values) in enumerate(series.items()):
        places = [place - 0.4 + (number + 0.5) * height for place in range(len(names))]
        label = printable(name) if len(series) > 1 else ""
        axes.barh(places, [value / scale for value in _numbers(values)], height, label=label)
    short = [n if len(n) <= _LONGEST_NAME else n[: _LONGEST_NAME - 1] + "…" for n in names]
    axes.set_yticks(range(len(names)), map(printable, short))
    axes.set(xlabel=unit, ylim=(max(len(names), 4) - 0.5, -0.5))
    if axes.dataLim.x1 >= 10_000:
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.grid(axis="x", color="#8884")
