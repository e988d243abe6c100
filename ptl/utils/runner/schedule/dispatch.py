"""Which cluster a free worker serves, and which test it runs next."""

import collections
import threading
from collections.abc import Hashable, Iterable, Mapping

from ptl.utils.runner.room import Room, footprint
from ptl.utils.runner.schedule.planning import Planned, Venue

#: On the real clock, a worker stays with its suite while that has a test at least this share as
#: long as the longest.
_LOYALTY = 0.5
_NAP_SECONDS = 0.5


class Dispatcher:
    """Hands out tests by venue. Several workers get the longest first, unless ``in_order``.

    With ``room``, only the workers that fit in it get any. If the run is ``elastic``, workers come
    and go, so the idle ones stay to the end for what another may give back.
    """

    def __init__(
        self,
        tests: Iterable[Planned],
        parallel: bool,
        in_order: bool = False,
        room: Room | None = None,
        elastic: bool = False,
    ) -> None:
        self._parallel = parallel
        self._by_length = parallel and not in_order
        self._elastic = elastic
        #: Each worker's machine, and the room there.
        self._places: dict[object, tuple[Hashable, Room | None]] = collections.defaultdict(
            lambda: (None, room)
        )
        self._changed = threading.Condition()
        self._waiting: dict[Venue, list[Planned]] = collections.defaultdict(list)
        #: What each busy worker serves, and the suite of its last test once it has taken one.
        self._serving: dict[object, Venue] = {}
        self._suites: dict[object, str] = {}
        #: The cluster that each idle worker still has.
        self._idle: dict[object, Venue | None] = {}
        #: Where a test waits that no other may be started before.
        self._urgent: Venue | None = None
        for test in _longest_first(list(tests)) if self._by_length else tests:
            if test.venue:
                self._waiting[test.venue].append(test)

    def place(self, worker: object, machine: Hashable, room: Room | None) -> None:
        """Note that a worker is on another machine. Only those on the same one share its room."""
        with self._changed:
            self._places[worker] = machine, room

    def leave(self, worker: object) -> None:
        """Count on a worker no more."""
        with self._changed:
            if self._serving.pop(worker, None):
                self._changed.notify_all()
            self._suites.pop(worker, None)
            self._idle.pop(worker, None)

    @property
    def done(self) -> bool:
        """Whether no test waits, and none can come."""
        with self._changed:
            return not self._serving and not any(self._waiting.values())

    def add(self, test: Planned, urgent: bool = False) -> None:
        """Take one more test. If it is ``urgent``, the next worker that is free goes to it."""
        assert test.venue
        with self._changed:
            tests = self._waiting[test.venue]
            tests.insert(0 if urgent else len(tests), test)
            if urgent:
                self._urgent = test.venue
            elif self._by_length:
                tests.sort(key=lambda test: -test.estimate)
            self._changed.notify_all()

    def join(self, worker: object, running: Venue | None, start_cost: float) -> Venue | None:
        """Return the venue that a worker should serve, or None if it is not needed now.

        The worker has the cluster ``running``, and another would take it about ``start_cost``
        seconds. It serves the venue until ``take`` has nothing for it.
        """
        with self._changed:
            self.leave(worker)
            # A real-clock cluster is kept for the next rerun if another worker has none to lose.
            keeps = running and not running.clock.skips and None in self._idle.values()
            needs = {}
            for venue in self._wanted(worker):
                workers = [each for each, served in self._serving.items() if served == venue]
                tests = self._waiting[venue]
                share = sum(test.estimate for test in tests) / (len(workers) + 1)
                # Those that are starting a cluster, or have an idle one, will each take a test.
                coming = sum(each not in self._suites for each in workers)
                coming += list(self._idle.values()).count(venue)
                pressing = venue == self._urgent or not workers or share > start_cost
                needed = pressing and len(tests) > coming and not keeps
                if venue == running or (needed and self._has_memory(worker, venue)):
                    # Venues that nobody serves come first: their workers can help later. A lone
                    # worker leaves the real clock to the end, when it has all the reruns.
                    worth = share if self._parallel else venue.clock.skips
                    needs[venue] = (venue == self._urgent, venue == running, not workers, worth)
            if chosen := max(needs, key=needs.__getitem__, default=None):
                self._serving[worker] = chosen
                self._urgent = None if chosen == self._urgent else self._urgent
            else:
                self._idle[worker] = running
            return chosen

    def take(self, worker: object) -> Planned | None:
        """Return a worker's next test; None ends its service."""
        with self._changed:
            venue, suite = self._serving[worker], self._suites.get(worker)
            tests = self._waiting[venue]
            if venue == self._urgent:
                self._urgent = None
            if not tests or (self._urgent and not self._room(worker)):
                return None
            test = tests[0]
            if self._by_length:
                # Where nothing waits, class fixtures are a large part of the cost.
                enough = 0 if venue.clock.skips else test.estimate * _LOYALTY
                if venue.clock.skips:
                    taken = set(self._suites.values())
                    test = next((t for t in tests if t.case.suite not in taken), test)
                same = (t for t in tests if t.case.suite == suite and t.estimate >= enough)
                test = next(same, test)
            tests.remove(test)
            self._suites[worker] = test.case.suite
            return test

    def in_the_way(self, venue: Venue, worker: object = None) -> bool:
        """Return whether a worker's idle cluster takes CPU or memory that the busy ones need."""
        with self._changed:
            busy = self._beside(worker, self._serving)
            return bool(busy) and (
                venue.clock.skips
                or any(served.alone for served in busy)
                or not all(self._has_memory(worker, each) for each in self._wanted(worker))
            )

    def wait(self, worker: object) -> bool:
        """Let an idle worker wait a little for news. Return False if no work can come to it."""
        with self._changed:
            served = set(self._serving.values())
            if any(self._elastic or venue.clock.skips for venue in served) or any(
                tests and (self._room(worker) or venue not in served)
                for venue, tests in self._waiting.items()
            ):
                self._changed.wait(_NAP_SECONDS)
                return True
            del self._idle[worker]
            return False

    def _room(self, worker: object) -> Room | None:
        return self._places[worker][1]

    def _beside(self, worker: object, venues: Mapping[object, Venue | None]) -> list[Venue]:
        """Return those of the workers' venues that are on this one's machine."""
        here = self._places[worker][0]
        return [venue for each, venue in venues.items() if venue and self._places[each][0] == here]

    def _wanted(self, worker: object) -> list[Venue]:
        """Return the venues that have tests waiting, and CPU for one more cluster."""
        venues = [venue for venue, tests in self._waiting.items() if tests]
        if not (room := self._room(worker)):
            return venues
        served = self._beside(worker, self._serving)
        if any(venue.alone for venue in served):
            return []
        busy = collections.Counter(venue.clock.skips for venue in served)
        most = {True: room.skipping, False: room.real}
        shared = [venue for venue in venues if not venue.alone]
        if not shared and not served:
            return venues
        return [venue for venue in shared if busy[venue.clock.skips] < most[venue.clock.skips]]

    def _has_memory(self, worker: object, venue: Venue) -> bool:
        """One cluster is always allowed, however large."""
        room, served = self._room(worker), self._beside(worker, self._serving)
        if not room or not served:
            return True
        held = [venue, *served, *self._beside(worker, self._idle)]
        return sum(footprint(each.topology) for each in held) <= room.memory


def _longest_first(tests: list[Planned]) -> list[Planned]:
    """On the skipping clock, it is whole suites that go by their length."""
    suites: dict[str, float] = collections.defaultdict(float)
    for test in tests:
        suites[test.case.suite] += test.estimate * test.clock.skips

    def place(test: Planned) -> tuple[float, str, float]:
        suite = test.case.suite
        return (
            (-suites[suite], suite, -test.estimate) if test.clock.skips else (0, "", -test.estimate)
        )

    return sorted(tests, key=place)
