"""The one waiting loop."""

import time
from collections.abc import Callable, Iterator
from typing import TypeVar

T = TypeVar("T")
#: Lets time pass between two looks. It gets the wait's start, the last look's, and the deadline.
Pause = Callable[[float, float, float], None]

_FIRST_PAUSE = 0.005
_LONGEST_PAUSE = 0.1


def poll(start: float, looked: float, deadline: float) -> None:
    """Pause briefly at first, then for longer.

    A pause is never shorter than the look before it, so costly looks leave PBS time to work.
    """
    now = time.monotonic()
    pause = min(_FIRST_PAUSE + (looked - start) / 2, _LONGEST_PAUSE)
    time.sleep(max(0.0, min(max(pause, now - looked), deadline - now)))


def looks(seconds: float, pause: Pause = poll) -> Iterator[float]:
    """Yield the time waited so far: at once, after each pause, and at the deadline."""
    start = time.monotonic()
    deadline = start + seconds
    while True:
        began = time.monotonic()
        yield began - start
        if began >= deadline:
            return
        pause(start, began, deadline)


def give_time(look: Callable[[], T], seconds: float, pause: Pause = poll) -> T:
    """Wait for what need not come: return the first true answer of ``look``, or else its last."""
    for _ in looks(seconds, pause):
        answer = look()
        if answer:
            break
    return answer


def wait_until(
    look: Callable[[], T],
    seconds: float,
    failure: Callable[[], Exception] = TimeoutError,
    pause: Pause = poll,
) -> T:
    """Return the first true answer of ``look``. If time runs out, raise what ``failure`` makes."""
    if answer := give_time(look, seconds, pause):
        return answer
    raise failure()
