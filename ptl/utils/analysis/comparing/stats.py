"""Samples, and the error in the change between two means."""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

#: Beyond this, Student's t is within 0.5% of the normal distribution.
_MOST_FREEDOM = 1000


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


def margin(base: Sample, new: Sample, tail: float, relative: bool) -> float:
    """Return the half-width of a t interval, each end of which is wrong with probability ``tail``.

    It is for the difference of the means, or if ``relative``, of their logarithms.
    """
    errors = [s.variance / s.size for s in (base, new)]
    if relative:
        errors = [errors[0] / base.mean / base.mean, errors[1] / new.mean / new.mean]
    total = sum(errors)
    if not total:
        return 0.0
    # Student's test is the keener, and with equal sizes it stands unequal variances well.
    freedom: float = base.size + new.size - 2
    if base.size != new.size:
        # Welch's degrees of freedom, rounded down.
        shares = zip(errors, (base.size, new.size), strict=True)
        freedom = 1 / sum((error / total) ** 2 / (size - 1) for error, size in shares)
        freedom = math.floor(freedom * 10) / 10 if freedom < 20 else math.floor(freedom)
    return _student(freedom, tail) * math.sqrt(total)


def paired_margin(base: Sample, new: Sample, tail: float, relative: bool) -> float:
    """Return the same for observations made in pairs. What both of a pair suffered cancels out."""
    scales = (base.mean, new.mean) if relative else (1, 1)
    gaps = [b / scales[1] - a / scales[0] for a, b in zip(base.values, new.values, strict=True)]
    return _student(len(gaps) - 1, tail) * statistics.stdev(gaps) / math.sqrt(len(gaps))


def _student(freedom: float, tail: float) -> float:
    from scipy.special import stdtrit  # scipy is slow to import

    return -float(stdtrit(min(freedom, _MOST_FREEDOM), tail))
