"""Moving the clock from one event to the next, and saying when the schedulers may run."""

import re
import time
from collections.abc import Callable

from ptl.lib.cluster.clock import SkippingClock
from ptl.utils.replay.driver.health import Health
from ptl.utils.replay.driver.jobs import Jobs
from ptl.utils.replay.driver.mom import HOLD
from ptl.utils.replay.driver.pbs import SCHED, Pbs
from ptl.utils.replay.driver.setting_up import Setup
from ptl.utils.replay.orders import Orders

#: The reasons for waiting that time alone may remove, and how long it is given to.
_PASSING = re.compile("prime|dedicated|reserv|threshold|state is W", re.IGNORECASE)
_PATIENCE = 8 * 24 * 3600
#: The clock lands this far into a second, which leaves the rest of it for PBS's work.
_MARGIN = 0.002
_DYING_SECONDS = 60
_LONGEST_JUMP = 365 * 24 * 3600


class Pacer:
    """Plays the jobs until nothing more can start. ``tell`` is called as time passes."""

    def __init__(
        self, pbs: Pbs, orders: Orders, setup: Setup, jobs: Jobs, tell: Callable[[], None]
    ) -> None:
        self._pbs, self._setup, self._jobs, self._tell = pbs, setup, jobs, tell
        self._cycle = orders.cycle
        self._clock = SkippingClock()
        self._health = Health(pbs, setup.schedulers)
        self._scheduling = False
        #: No cycle is to begin before then.
        self._allowed = orders.workload.start
        #: When the server will start a cycle unasked; None while one may be under way.
        self._iteration: int | None = None
        self._reservation: int | None = 0

    def play(self) -> dict[str, str]:
        """Return why each job that is left can't start. Raises ``Crash``."""
        while True:
            self._play_events()
            if not self._jobs.any_waiting:
                return {}
            for name in self._setup.schedulers:
                self._pbs.set(SCHED, name, {"attr_update_period": "0"})
            self._switch(True)
            self._settle()
            if self._jobs.next_due() is None:
                reasons = self._jobs.reasons()
                since = max(self._jobs.last_start, self._allowed - self._cycle)
                if time.time() > since + _PATIENCE or not any(
                    map(_PASSING.search, reasons.values())
                ):
                    return reasons
                self._advance(self._next_of_pbs())

    def check(self) -> None:
        """Raise ``Crash`` if a daemon has crashed, or is just doing so."""
        with self._clock.running():
            time.sleep(_DYING_SECONDS)
        self._health.check()

    def _play_events(self) -> None:
        while True:
            self._settle()
            due = self._jobs.next_due()
            if not self._scheduling and time.time() >= self._allowed:
                self._switch(True)
                self._allowed = int(time.time()) + self._cycle
            elif due is None and self._scheduling:
                return
            else:
                own = self._next_of_pbs() if self._scheduling else self._allowed
                self._advance(own if due is None else min(due, own), own)

    def _switch(self, scheduling: bool) -> None:
        """Turn the schedulers off; or on, which starts a cycle."""
        for name in self._setup.schedulers:
            self._pbs.set(SCHED, name, {"scheduling": str(scheduling)})
        self._scheduling, self._iteration = scheduling, None

    def _settle(self) -> None:
        """Do all that is due, or comes due, until PBS has done all that follows from it."""
        while True:
            rests = self._clock.rest()
            self._health.check()
            now = int(time.time())
            stirred = self._jobs.follow(now, rests)
            if due := self._jobs.take_due(now):
                # One cycle is to see all that happens within a second.
                if self._scheduling and (len(due) > 1 or now < self._allowed):
                    self._switch(False)
                elif self._scheduling:
                    self._allowed, self._iteration = now + self._cycle, None
                self._jobs.carry_out(due)
            elif rests and not stirred:
                break
        if self._iteration is None or self._iteration <= now:
            self._iteration = now + self._setup.iteration
        self._tell()

    def _next_of_pbs(self) -> int:
        """Return when PBS next has something of its own to do that may matter."""
        now = int(time.time())
        if self._reservation is not None and self._reservation <= now:
            found = self._pbs.status("resv", "reserve_start", "reserve_end").values()
            times = [int(value) for each in found for value in each.values()]
            self._reservation = min((when for when in times if when > now), default=None)
        idle = not (self._jobs.any_running or self._jobs.any_waiting)
        period = self._setup.period
        timers = [self._reservation, None if idle else self._iteration, period and now + period]
        return min(filter(None, timers), default=now + _LONGEST_JUMP)

    def _advance(self, to: int, own: int = 0) -> None:
        """Move the clock, stopping just short for the MoM to say how long jobs have run."""
        cycle_follows = to == own or (self._scheduling and to >= self._allowed)
        if cycle_follows and self._jobs.any_running and to - time.time() > 2 * HOLD:
            self._jump(to - HOLD)
        self._jump(to)

    def _jump(self, to: int) -> None:
        self._clock.jump(min(max(to + _MARGIN - time.time(), 0), _LONGEST_JUMP))
