"""Moving the clock from one event to the next, and saying when the schedulers run.

PBS's time stands at each event's second until all that follows from the event is done. So a replay
does not depend on how fast or how busy the machine is.
"""

import re
import time
from collections.abc import Callable

from ptl.lib.cluster.clock import SkippingClock
from ptl.utils.replay.driver.health import Health
from ptl.utils.replay.driver.jobs import Jobs
from ptl.utils.replay.driver.mom import Mom
from ptl.utils.replay.driver.pbs import SCHED, Pbs
from ptl.utils.replay.driver.setting_up import Setup
from ptl.utils.replay.orders import Orders

#: The reasons for waiting that time alone may remove, and how long it is given to.
_PASSING = re.compile("prime|dedicated|reserv|threshold|state is W", re.IGNORECASE)
_PATIENCE = 8 * 24 * 3600
#: A real MoM's report on a long job is this old, on average.
_STALE = 60
_DYING_SECONDS = 60


class Pacer:
    """Plays the jobs until nothing more can start. ``tell`` is given the time as it passes."""

    def __init__(
        self,
        pbs: Pbs,
        orders: Orders,
        setup: Setup,
        mom: Mom,
        jobs: Jobs,
        tell: Callable[[int], None],
    ) -> None:
        self._pbs, self._setup, self._mom, self._jobs, self._tell = pbs, setup, mom, jobs, tell
        self._apart = orders.cycle
        self._clock = SkippingClock()
        self._health = Health(pbs, setup.schedulers)
        self.now = int(time.time())
        #: No cycle is to begin before then.
        self._allowed = orders.workload.start
        #: Whether something has happened that calls for one; and when there is one in any case.
        self._wanted, self._iteration = True, 0
        #: When a reservation next begins or ends, and when the periodic hooks next run.
        self._reservation = self._next_reservation()
        self._hooks = setup.period and self.now + setup.period

    def play(self) -> dict[str, str]:
        """Return why each job that is left can't start. Raises ``Crash``."""
        self._play_events()
        if self._jobs.any_waiting:
            for name in self._setup.schedulers:
                self._pbs.set(SCHED, name, {"attr_update_period": "0"})
            self._cycle()
            self._play_events()
        while self._jobs.any_waiting:
            reasons = self._jobs.reasons()
            hope = self.now < max(self._jobs.last_start, self._jobs.last_arrival) + _PATIENCE
            if not (hope and any(map(_PASSING.search, reasons.values()))):
                return reasons
            self._step()
            self._play_events()
        return {}

    def check(self) -> None:
        """Raise ``Crash`` if a daemon has crashed, or is just doing so."""
        with self._clock.running():
            time.sleep(_DYING_SECONDS)
        self._health.check()

    def _play_events(self) -> None:
        while self._jobs.next_due() is not None or (self._wanted and self._cycles_matter()):
            self._step()

    def _cycles_matter(self) -> bool:
        """With nothing to start and nothing to count, a cycle changes nothing."""
        counting = self._setup.accrues and self._jobs.any_running
        return counting or self._jobs.any_waiting or self._reservation is not None

    def _step(self) -> None:
        """Go to the next second in which anything happens, and do all of it."""
        cycle = max(self._allowed, 0 if self._wanted else self._iteration)
        timers = [self._reservation, self._hooks, cycle if self._cycles_matter() else None]
        self._advance(min(filter(None, [self._jobs.next_due(), *timers])))
        if self._reservation and self._reservation <= self.now:
            self._reservation, self._wanted = self._next_reservation(), True
        if self._hooks and self._hooks <= self.now:
            self._hooks, self._wanted = self.now + (self._setup.period or 0), True
        cycles = not self._apart and self.now >= self._allowed
        for group in self._jobs.take_due(self.now, cycles):
            self._jobs.carry_out(group, self.now)
            self._settle()
            self._wanted = True
            if cycles:
                self._cycle_if_due()
        self._cycle_if_due()
        self._tell(self.now)

    def _cycle_if_due(self) -> None:
        due = self._wanted or self.now >= self._iteration
        if due and self.now >= self._allowed and self._cycles_matter():
            self._cycle()

    def _cycle(self) -> None:
        self._switch(True)
        self._settle()
        self._switch(False)
        self._allowed = self.now + self._apart
        self._wanted, self._iteration = False, self.now + self._setup.iteration

    def _switch(self, scheduling: bool) -> None:
        for name in self._setup.schedulers:
            self._pbs.set(SCHED, name, {"scheduling": str(scheduling)})

    def _settle(self) -> None:
        """Wait until PBS has done all that it can do in this second."""
        while True:
            rests = self._clock.rest()
            self._health.check()
            if not self._jobs.follow(self.now, rests) and rests:
                return

    def _next_reservation(self) -> int | None:
        found = self._pbs.status("resv", "reserve_start", "reserve_end").values()
        times = (int(value) for each in found for value in each.values())
        return min((when for when in times if when > self.now), default=None)

    def _advance(self, to: int) -> None:
        """Move the clock. Before a cycle, stop just short for the MoM to tell jobs' use."""
        if to <= self.now:
            return
        before = max(to, self._allowed) - self._setup.hold
        stale = self._apart or before > self.now + _STALE
        if stale and self._jobs.any_running and self.now < before < to:
            self._pin(before)
            self._settle()
        self._pin(to)
        if to >= self._allowed or to in (self._reservation, self._hooks):
            self._pbs.wake()
            self._settle()

    def _pin(self, to: int) -> None:
        self._clock.pin(to)
        self.now = to
        self._mom.wake()
