"""Which test a free worker runs next."""

import collections
import threading
from collections.abc import Iterable

from ptl.utils.clusters.base import Topology
from ptl.utils.runner.schedule.planning import Planned

#: A worker stays with its suite while that has a test at least this share as long as the longest.
_LOYALTY = 0.5


class Dispatcher:
    """Hands out tests by topology. Several workers get the longest first, unless ``in_order``."""

    def __init__(self, tests: Iterable[Planned], parallel: bool, in_order: bool = False) -> None:
        self._parallel = parallel
        self._by_length = parallel and not in_order
        self._lock = threading.Lock()
        self._waiting: dict[Topology, list[Planned]] = {}
        self._workers: collections.Counter[Topology] = collections.Counter()
        for test in sorted(tests, key=lambda test: -test.estimate) if self._by_length else tests:
            if test.topology:
                self._waiting.setdefault(test.topology, []).append(test)

    def join(self, running: Topology | None, start_cost: float) -> Topology | None:
        """Return the topology that a worker should serve, or None if it is not needed.

        The worker has a cluster of the shape ``running``, and another would take it about
        ``start_cost`` seconds. It serves the topology until ``take`` has nothing for it.
        """
        with self._lock:
            shares = {
                topology: sum(test.estimate for test in tests) / (self._workers[topology] + 1)
                for topology, tests in self._waiting.items()
                if tests
            }
            # Shapes that nobody serves come first: their workers can help with the rest later.
            needs = {
                topology: (topology == running, not self._workers[topology], share * self._parallel)
                for topology, share in shares.items()
                if topology == running
                or not self._workers[topology]
                or (share > start_cost and self._has_spare(topology, start_cost))
            }
            chosen = max(needs, key=needs.__getitem__, default=None)
            if chosen:
                self._workers[chosen] += 1
            return chosen

    def _has_spare(self, topology: Topology, start_cost: float) -> bool:
        """Before any cluster is up, no worker holds a test, so each still needs one of these."""
        return start_cost > 0 or len(self._waiting[topology]) > self._workers[topology]

    def take(self, topology: Topology, suite: str | None) -> Planned | None:
        """Return the next test for a worker that last ran ``suite``; None ends its service."""
        with self._lock:
            tests = self._waiting[topology]
            if not tests:
                self._workers[topology] -= 1
                return None
            enough = tests[0].estimate * _LOYALTY
            same = (t for t in tests if t.case.suite == suite and t.estimate >= enough)
            test = next(same, tests[0]) if self._by_length else tests[0]
            tests.remove(test)
            return test
