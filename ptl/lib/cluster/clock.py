"""A cluster's clock: the machine's, or one that skips idle time and knows when all is at rest.

As a program, this runs a command and lets the clock skip meanwhile.
"""

import contextlib
import socket
import struct
import subprocess
import sys
import time
from collections.abc import Iterator
from datetime import timedelta
from unittest import SkipTest

from ptl.lib.core import waiting

#: The folder that the hosts of a private cluster share.
SHARED = "/run/ptl"
#: The keeper's socket and requests, as in ``clock.h``.
SOCKET = f"{SHARED}/clock.socket"
_RUN, _REST, _LEAP = 5, 6, 7
_REQUEST = struct.Struct("4q")
_NEVER = 4e9

#: A busy cluster is looked at this often in real time, since it may never come to rest.
_PATIENCE = 0.1
#: The least and most time that a wait lets pass before it looks at the next rest.
_CLOSEST, _WIDEST = 0.005, 0.5
#: A wait looks again after this long, though nothing has woken.
_QUIET = 1.0
_LONGEST_JUMP = timedelta(days=3650)


class RealClock:
    """The machine's clock."""

    #: Whether idle time is skipped.
    skips = False
    #: Counts what PTL has set going in the middle of a wait.
    stirs = 0

    def running(self) -> contextlib.AbstractContextManager[object]:
        """Let the clock skip, within this block. Elsewhere the cluster may be awaiting its user."""
        return contextlib.nullcontext()

    def pauses(self) -> waiting.Pause:
        """Return how one wait passes the time between its looks."""
        return waiting.poll

    def rest(self) -> bool:
        """Wait briefly until nothing is running or in flight; return whether that is known."""
        return False

    def jump(self, duration: float | timedelta) -> None:
        """Move the cluster's clock ahead at once, by a ``timedelta`` or a number of seconds.

        Timers that fall due on the way all end on arrival, as after a suspension. The test's time
        limit is not charged. On the real clock the test is skipped.
        """
        raise SkipTest("clock.jump needs --cluster private and --clock skip")


class SkippingClock(RealClock):
    """A clock that jumps to the next deadline whenever the whole cluster is at rest."""

    skips = True

    def __init__(self, path: str = SOCKET) -> None:
        self._path = path

    @contextlib.contextmanager
    def _tell(
        self, kind: int, when: float = 0, until: float = _NEVER, span: float = 0
    ) -> Iterator[socket.socket]:
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as keeper:
            keeper.setblocking(True)
            keeper.connect(self._path)
            keeper.send(_REQUEST.pack(kind, *(round(each * 1e9) for each in (when, until, span))))
            try:
                yield keeper
            finally:
                keeper.shutdown(socket.SHUT_RDWR)  # A test may have forked.

    def running(self) -> contextlib.AbstractContextManager[object]:
        return self._tell(_RUN)

    def _rest(self, when: float = 0, until: float = _NEVER, patience: float = _PATIENCE) -> bool:
        with self._tell(_REST, when, until, patience) as keeper:
            return bool(keeper.recv(_REQUEST.size))

    def rest(self) -> bool:
        return self._rest()

    def pauses(self) -> waiting.Pause:
        rested_after = None

        def pause(start: float, looked: float, deadline: float) -> None:
            """Wait for the work in hand; with none, for a timer and the work that it starts."""
            nonlocal rested_after
            now = time.monotonic()
            onward = rested_after == self.stirs
            when = now + onward * min(_CLOSEST + (now - start) / 10, _WIDEST)
            until = min(when + _QUIET, deadline)
            rested = self._rest(when, until, max(_PATIENCE, min(now - looked, _QUIET)))
            rested_after = self.stirs if rested or time.monotonic() >= until else None

        return pause

    def jump(self, duration: float | timedelta) -> None:
        seconds = duration.total_seconds() if isinstance(duration, timedelta) else duration
        if not 0 <= seconds <= _LONGEST_JUMP.total_seconds():
            raise ValueError(f"the clock jumps ahead by 0 to {_LONGEST_JUMP.days} days: {duration}")
        with self._tell(_LEAP, span=seconds) as keeper:
            keeper.recv(_REQUEST.size)
        self.rest()

    def pin(self, date: int) -> None:
        """Have C's ``time``, by which PBS goes, give this date until it is pinned to another.

        The other clocks run on. If they are behind it, they jump to it.
        """
        with self._tell(_LEAP, date + 0.5, span=max(date - time.time(), 0)) as keeper:
            keeper.recv(_REQUEST.size)


if __name__ == "__main__":
    with SkippingClock().running():
        sys.exit(subprocess.call(sys.argv[1:], cwd="/"))
