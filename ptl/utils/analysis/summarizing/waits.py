"""How long jobs waited, by queue, size or any other grouping."""

import functools
import math
from array import array
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ptl.lib.formats.figures import percentile
from ptl.utils.analysis.lives.model import Job
from ptl.utils.analysis.summarizing.tally import Summary


class Wait(NamedTuple):
    """The seconds from a job's submission to its first start, in two parts."""

    #: While it could have run.
    eligible: float
    #: Before that: it was held, or waited for a time or for another job.
    ineligible: float


def wait_of(job: Job) -> Wait | None:
    """Return a job's wait; None if it never started, or the log lacks its first start."""
    submitted = job.ctime or job.qtime
    if not job.runs or not submitted:
        return None
    run = job.runs[0]
    if run.number > 1 and not (run.start_logged and job.submitted):
        return None
    whole = max(run.start - submitted, 0)
    ineligible = min(max((job.etime or job.qtime or submitted) - submitted, 0), whole)
    return Wait(whole - ineligible, ineligible)


@functools.lru_cache(maxsize=4096)
def size_band(ncpus: float) -> str:
    """Return the band of a job's CPUs: ``1``, ``2-4``, ``5-16``, ``17-64``, and so on."""
    top = 1
    while top < ncpus:
        top *= 4
    return f"{top // 4 + 1}-{top}" if top > 1 else str(max(math.ceil(ncpus), 0))


def band_order(band: str) -> int:
    """Return the key by which to sort bands."""
    return int(band.partition("-")[0])


def wait_figures(name: str, seconds: Sequence[float]) -> Summary:
    """Return the mean, the median, the 90th percentile and the longest of some waits."""
    ordered = sorted(seconds)
    figures = {
        "mean": math.fsum(ordered) / len(ordered),
        "median": percentile(ordered, 0.5),
        "90p": percentile(ordered, 0.9),
        "max": ordered[-1],
    }
    return {f"{name}_{key}_seconds": round(value, 1) for key, value in figures.items()}


class Waits:
    """Waits by group."""

    def __init__(self) -> None:
        self._groups: dict[str, array[float]] = defaultdict(lambda: array("d"))

    def add(self, group: str, wait: Wait) -> None:
        """Count one job's wait."""
        self._groups[group].fromlist([*wait])

    def update(self, other: "Waits") -> None:
        """Count all of another's waits."""
        for group, values in other._groups.items():  # noqa: SLF001
            self._groups[group].extend(values)

    @property
    def groups(self) -> list[str]:
        """The groups that have a wait, in alphabetical order."""
        return sorted(self._groups)

    def figures(self, groups: Iterable[str]) -> Summary:
        """Return the number of jobs in these groups, and the spread of their waits."""
        values = array("d")
        for group in groups:
            values.extend(self._groups.get(group, ()))
        if not values:
            return {"jobs_started": 0}
        return {
            "jobs_started": len(values) // 2,
            **wait_figures("wait", values[::2]),
            **wait_figures("ineligible", values[1::2]),
        }
