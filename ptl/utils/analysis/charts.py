"""The geometry of charts, which a template draws as SVG."""

import bisect
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

WIDTH, HEIGHT = 560, 250
LEFT, RIGHT, TOP, BOTTOM = 62, 535, 12, 205
STEPS, DOTS, BARS, LEVEL = "steps", "dots", "bars", "level"

_MOST_DOTS = 1000
_BINS = 40

Point = tuple[float, float]


class Series(NamedTuple):
    """Points, and the way to draw them. Series of one ``colour`` belong together."""

    label: str
    style: str
    colour: int
    points: Sequence[Point]


@dataclass(frozen=True)
class Chart:
    """A chart, in the coordinates of its picture."""

    title: str
    x_label: str
    y_label: str
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    #: Each series, with its SVG path.
    paths: list[tuple[Series, str]]


def _axis(
    values: Sequence[float], start: float, end: float, whole: bool
) -> tuple[Callable[[float], float], list[tuple[float, str]]]:
    """Return what places a value on an axis that includes zero, and the axis's round ticks."""
    low, high = min(0, *values), max(0, *values)
    rough = (high - low or 1) / 5
    power = 10 ** math.floor(math.log10(rough))
    step = max(next(power * n for n in (1, 2, 5, 10) if power * n >= rough), whole)
    first, last = math.floor(low / step), math.ceil(high / step)
    last += first == last

    def place(value: float) -> float:
        return round(start + (end - start) * (value / step - first) / (last - first), 1)

    return place, [(place(n * step), f"{n * step:,.8g}") for n in range(first, last + 1)]


def _path(style: str, points: Sequence[Point], floor: float) -> str:
    if style == DOTS:
        return "".join(f"M{x} {y}h0" for x, y in points)
    steps = "".join(f"H{x}V{y}" for x, y in points)
    x, y = points[0]
    return f"M{x} {floor}{steps}V{floor}" if style == BARS else f"M{x} {y}{steps}"


def chart(title: str, x_label: str, y_label: str, series: Sequence[Series]) -> Chart | None:
    """Lay out the series that have points; return None if none has."""
    series = [each for each in series if each.points]
    if not series:
        return None
    xs, ys = zip(*(point for each in series for point in each.points), strict=True)
    place_x, x_ticks = _axis(xs, LEFT, RIGHT, all(isinstance(x, int) for x in xs))
    place_y, y_ticks = _axis(ys, BOTTOM, TOP, all(isinstance(y, int) for y in ys))
    paths = [
        (each, _path(each.style, [(place_x(x), place_y(y)) for x, y in each.points], place_y(0)))
        for each in series
    ]
    return Chart(title, x_label, y_label, x_ticks, y_ticks, paths)


def thinned(points: Sequence[Point]) -> list[Point]:
    """Return few enough points to draw: the lowest and the highest of each stretch."""
    size = math.ceil(2 * len(points) / _MOST_DOTS) or 1
    stretches = (points[start : start + size] for start in range(0, len(points), size))
    return sorted({pick(s, key=lambda p: p[1]) for s in stretches for pick in (min, max)})


def histogram(values: Sequence[float], top: float) -> list[Point]:
    """Return the left edge and the count of equal bins from zero to ``top``, then their end."""
    if not values:
        return []
    width = (top or 1) / _BINS
    if not any(value % 1 for value in values):
        width = math.ceil(width)
    ordered = sorted(values)
    edges = [index * width for index in range(int(top / width) + 2)]
    below = [0, *(bisect.bisect_left(ordered, edge) for edge in edges[1:]), len(ordered)]
    return [(edge, below[index + 1] - below[index]) for index, edge in enumerate(edges)]
