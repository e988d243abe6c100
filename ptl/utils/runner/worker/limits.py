"""In a worker: ending a test at its time limit, or at Ctrl-C."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator
from types import FrameType

from ptl.lib.core.errors import TimeOut

#: After its limit, a test that catches ``TimeOut`` is given at most this long before the next.
_GRACE = 60.0
#: The seconds that the runner allows on top, before it kills a worker that doesn't respond.
_MARGIN = 10.0
#: Not SIGINT, which tests and pdb have their own uses for.
_INTERRUPT = signal.SIGUSR2


class Interrupted(BaseException):
    """The run is ending. Unlike ``KeyboardInterrupt``, this lets unittest go on to ``tearDown``."""


class Limits:
    """Raises ``TimeOut`` and ``Interrupted`` in a suite's code, and never in the runner's."""

    def __init__(self, announce: Callable[[float | None], None]) -> None:
        """``announce`` is told within how many seconds the worker will be heard from again."""
        self._announce = announce
        self._seconds = 0.0
        self._inside = False
        self._interruptible = False
        self.interrupted = False
        self.expired = False

    def start(self, seconds: float) -> None:
        """Start the clock. The handlers are set each time, as a test may have replaced them."""
        signal.signal(signal.SIGALRM, self._on_alarm)
        signal.signal(_INTERRUPT, self._on_interrupt)
        self._seconds, self.expired = seconds, False
        grace = min(seconds, _GRACE)
        self._announce(seconds + 2 * grace + _MARGIN)
        signal.setitimer(signal.ITIMER_REAL, seconds, grace)

    def stop(self) -> None:
        """Stop the clock."""
        signal.setitimer(signal.ITIMER_REAL, 0)

    def lift(self) -> None:
        """Stop the clock, and ask the runner to wait for as long as it takes."""
        self.stop()
        self._announce(None)

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Let the runner's own code run in the middle of a test, without using the test's time."""
        left, grace = signal.setitimer(signal.ITIMER_REAL, 0)
        state = self._inside, self._interruptible, self._seconds, self.expired
        self._inside = False
        try:
            yield
        finally:
            self._inside, self._interruptible, self._seconds, self.expired = state
            self._announce(left + 2 * grace + _MARGIN)
            signal.setitimer(signal.ITIMER_REAL, left, grace)

    def interrupt(self) -> None:
        """From any thread: end the running test, unless it is already cleaning up."""
        self.interrupted = True
        if self._inside and self._interruptible:
            signal.pthread_kill(threading.main_thread().ident or 0, _INTERRUPT)

    @contextlib.contextmanager
    def enforced(self, *, interruptible: bool) -> Iterator[None]:
        """Run a piece of a suite, or of the library, under the limits."""
        self._inside, self._interruptible = True, interruptible
        try:
            if interruptible and self.interrupted:
                raise Interrupted
            yield
        finally:
            self._inside = False

    def _on_alarm(self, number: int, frame: FrameType | None) -> None:
        if self._inside:
            self.expired = True
            raise TimeOut(f"Timed out after {self._seconds:g} second")

    def _on_interrupt(self, number: int, frame: FrameType | None) -> None:
        if self._inside and self._interruptible:
            raise Interrupted
