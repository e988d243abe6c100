"""The one waiting loop."""

import time
from collections.abc import Callable, Iterator
from typing import TypeVar

from ptl.lib.core.context import notes, options

T = TypeVar("T")

_FIRST_PAUSE = 0.005
_LONGEST_PAUSE = 0.1
_BACK_OFF = 1.5


def capped(seconds: float) -> float:
    """Return how long a wait of ``seconds`` may last under ``--max-wait``."""
    return seconds if options.max_wait is None else min(seconds, options.max_wait)


def looks(seconds: float, longest_pause: float = _LONGEST_PAUSE) -> Iterator[float]:
    """Yield the time waited so far: at once, then fast, then more slowly, and at the deadline.

    A pause is never shorter than the look before it, so costly looks leave PBS time to work.
    """
    start = time.monotonic()
    deadline = start + capped(seconds)
    pause = _FIRST_PAUSE
    while True:
        began = time.monotonic()
        yield began - start
        now = time.monotonic()
        if began >= deadline or seconds <= 0:
            return
        time.sleep(max(0.0, min(max(pause, now - began), deadline - now)))
        pause = min(pause * _BACK_OFF, longest_pause)


def wait_until(look: Callable[[], T], seconds: float) -> T:
    """Call ``look`` until it returns something true or time is up; return its last answer."""
    for _ in looks(seconds):
        answer = look()
        if answer:
            break
    return answer


def settle(seconds: float) -> None:
    """Let the last request be this old, before a look that is not repeated.

    PBS answers a request before it has acted on it. A look at once would find that nothing has
    happened yet, and a check that something doesn't happen could never fail.
    """
    time.sleep(max(0.0, notes.last_request + seconds - time.monotonic()))
