"""``Load``: how much of a cluster the jobs held, over time."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from ptl.utils.analysis.lives.model import Job

#: What is followed. ``HOSTS`` counts a host once, however many jobs share it.
CPUS, GPUS, HOSTS = "ncpus", "ngpus", "hosts"

Span = tuple[float, float]


class Level:
    """An amount that changes in steps."""

    def __init__(self, starts: Any, ends: Any, amounts: Any) -> None:
        import numpy as np  # It is slow to import.

        self._times, places = np.unique(np.concatenate([[0], starts, ends]), return_inverse=True)
        self._levels = np.bincount(places, np.concatenate([[0], amounts, -amounts])).cumsum()
        self._areas = np.concatenate([[0], (self._levels[:-1] * np.diff(self._times)).cumsum()])

    def _index(self, when: float) -> int:
        return max(int(self._times.searchsorted(when, "right")) - 1, 0)

    def _area(self, when: float) -> float:
        index = self._index(when)
        return float(self._areas[index] + self._levels[index] * (when - self._times[index]))

    def area(self, spans: Iterable[Span]) -> float:
        """Return the amount times the seconds, within these spans."""
        return sum(self._area(end) - self._area(start) for start, end in spans)

    def mean(self, spans: Sequence[Span]) -> float | None:
        """Return the average amount within these spans; None if they hold no time."""
        return self.area(spans) / seconds if (seconds := length(spans)) else None

    def peak(self, spans: Iterable[Span]) -> tuple[float, float]:
        """Return the highest amount within these spans, and when it was first reached."""
        best = (0.0, 0.0)
        for start, end in spans:
            first = self._index(start)
            levels = self._levels[first : max(self._times.searchsorted(end), first + 1)]
            top = int(levels.argmax())
            if levels[top] > best[0]:
                best = float(levels[top]), max(start, float(self._times[first + top]))
        return best


def length(spans: Iterable[Span]) -> float:
    """Return the seconds in these spans."""
    return sum(end - start for start, end in spans)


class Load:
    """Takes jobs in any order, and keeps some tens of bytes for each phase and host."""

    def __init__(self) -> None:
        self._amounts = {CPUS: array("d"), GPUS: array("d")}
        #: The starts and the ends of the phases on each host.
        self._hosts: dict[str, array[float]] = defaultdict(lambda: array("d"))

    def take(self, job: Job) -> None:
        """Add all that a job held."""
        for run in job.runs:
            for phase in run.phases:
                span = [phase.start, phase.end]
                for name, rows in self._amounts.items():
                    if held := phase.held.get(name):
                        rows.fromlist([*span, held])
                for host in phase.hosts:
                    self._hosts[host].fromlist(span)

    def hosts(self, start: float, end: float) -> list[str]:
        """Return the hosts that had a job between these times."""
        return [
            host
            for host, times in self._hosts.items()
            if any(a < end and b > start for a, b in zip(times[::2], times[1::2], strict=True))
        ]

    def level(self, what: str) -> Level:
        """Return how many ``CPUS``, ``GPUS`` or ``HOSTS`` were held, over time."""
        import numpy as np

        if what != HOSTS:
            return Level(*np.array(self._amounts[what]).reshape(-1, 3).T)
        starts, ends = [np.empty(0)], [np.empty(0)]
        for spans in self._hosts.values():
            # Sorted apart, the starts and the ends still show when the host had no job.
            began, ended = np.sort(np.array(spans).reshape(-1, 2), axis=0).T
            idle = began[1:] > ended[:-1]
            starts.append(began[np.concatenate([[True], idle])])
            ends.append(ended[np.concatenate([idle, [True]])])
        return Level(np.concatenate(starts), np.concatenate(ends), np.ones(sum(map(len, ends))))
