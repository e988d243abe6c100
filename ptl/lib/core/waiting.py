"""The one waiting loop."""

import time
from collections.abc import Callable, Iterator
from typing import TypeVar

T = TypeVar("T")

_FIRST_PAUSE = 0.005
_LONGEST_PAUSE = 0.1
_BACK_OFF = 1.5


def looks(seconds: float) -> Iterator[float]:
    """Yield the time waited so far: at once, then fast, then more slowly, and at the deadline.

    A pause is never shorter than the look before it, so costly looks leave PBS time to work.
    """
    start = time.monotonic()
    deadline = start + seconds
    pause = _FIRST_PAUSE
    while True:
        began = time.monotonic()
        yield began - start
        now = time.monotonic()
        if began >= deadline:
            return
        time.sleep(max(0.0, min(max(pause, now - began), deadline - now)))
        pause = min(pause * _BACK_OFF, _LONGEST_PAUSE)


def give_time(look: Callable[[], T], seconds: float) -> T:
    """Wait for what need not come: return the first true answer of ``look``, or else its last."""
    for _ in looks(seconds):
        answer = look()
        if answer:
            break
    return answer


def wait_until(
    look: Callable[[], T], seconds: float, failure: Callable[[], Exception] = TimeoutError
) -> T:
    """Return the first true answer of ``look``. If time runs out, raise what ``failure`` makes."""
    if answer := give_time(look, seconds):
        return answer
    raise failure()
