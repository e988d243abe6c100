"""Percentiles, and intervals for the change between two means."""

import functools
import itertools
import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

_STEPS = 200
#: Beyond this, Student's t is within 0.5% of the normal distribution.
_MOST_FREEDOM = 1000


def percentile(ordered: Sequence[float], fraction: float) -> float:
    """Return the value at ``fraction`` (0 to 1) of sorted values, interpolating between two."""
    place = (len(ordered) - 1) * fraction
    below, above = ordered[math.floor(place)], ordered[math.ceil(place)]
    return below + (above - below) * (place % 1)


def batch_means(values: Sequence[float], batches: int) -> list[float]:
    """Return the means of at most this many consecutive stretches of the values."""
    count = min(batches, len(values))
    edges = [len(values) * index // count for index in range(count + 1)] if count else []
    return [statistics.fmean(values[a:b]) for a, b in itertools.pairwise(edges)]


@functools.cache
def t_quantile(tail: float, freedom: float) -> float:
    """Return the value that Student's t exceeds with probability ``tail``."""
    # With t = sqrt(freedom) * tan(angle), the density is proportional to cos(angle)**(freedom - 1).
    scale = math.exp(math.lgamma((freedom + 1) / 2) - math.lgamma(freedom / 2)) / math.sqrt(math.pi)
    weights = [1, *[4, 2] * (_STEPS // 2 - 1), 4, 1]
    low, high = 0.0, math.pi / 2
    for _ in range(32):
        angle = (low + high) / 2
        step = angle / _STEPS
        area = sum(w * math.cos(i * step) ** (freedom - 1) for i, w in enumerate(weights))
        low, high = (angle, high) if scale * area * step / 3 < 0.5 - tail else (low, angle)
    return math.sqrt(freedom) * math.tan(low)


class Sample(NamedTuple):
    """What is known of a measure in one run."""

    mean: float
    #: The variance among the independent observations, and how many there are.
    variance: float
    size: int
    minimum: float
    maximum: float
    #: The observations, if they were kept.
    values: Sequence[float] = ()

    @classmethod
    def of(cls, values: Sequence[float]) -> "Sample":
        """Return the sample of these independent observations."""
        variance = statistics.variance(values) if len(values) > 1 else 0
        return cls(
            statistics.fmean(values), variance, len(values), min(values), max(values), values
        )


class Interval(NamedTuple):
    """The ends of a confidence interval."""

    low: float
    high: float


def _margin(errors: Sequence[float], sizes: Sequence[int], tail: float) -> float:
    """Return the half-width for a difference of means with these squared standard errors."""
    total = sum(errors)
    if not total:
        return 0.0
    # Welch's degrees of freedom.
    freedom = 1 / sum((e / total) ** 2 / (n - 1) for e, n in zip(errors, sizes, strict=True))
    if sizes[0] == sizes[1]:
        # Student's test is the keener, and with equal sizes it stands unequal variances well.
        freedom = sum(sizes) - 2
    rounded = math.floor(freedom * 10) / 10 if freedom < 20 else math.floor(freedom)
    return t_quantile(tail, min(max(rounded, 1), _MOST_FREEDOM)) * math.sqrt(total)


def difference_interval(base: Sample, new: Sample, tail: float) -> Interval:
    """Bound the new mean minus the base mean. Each end is wrong with probability ``tail``."""
    margin = _margin([s.variance / s.size for s in (base, new)], (base.size, new.size), tail)
    return Interval(new.mean - base.mean - margin, new.mean - base.mean + margin)


def ratio_interval(base: Sample, new: Sample, tail: float) -> Interval:
    """Bound the new mean over the base mean, both positive, on a logarithmic scale."""
    errors = [s.variance / s.size / s.mean / s.mean for s in (base, new)]
    factor = math.exp(min(_margin(errors, (base.size, new.size), tail), 50))
    return Interval(new.mean / base.mean / factor, new.mean / base.mean * factor)
