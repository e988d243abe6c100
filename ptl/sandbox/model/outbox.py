"""``Outbox``: the reports that MoMs hold back for a second or two, as PBS's do."""

import asyncio
import itertools
from collections.abc import Callable
from typing import NamedTuple


class _Report(NamedTuple):
    timer: asyncio.TimerHandle
    send: Callable[[], object]
    may_hurry: bool


class Outbox:
    """A test that is only waiting can't tell a report's delay, so ``hurry`` leaves it out."""

    def __init__(self) -> None:
        self._held: dict[int, _Report] = {}
        self._numbers = itertools.count()

    def hold(
        self, seconds: float, send: Callable[[], object], *, may_hurry: bool = True
    ) -> asyncio.TimerHandle:
        """Call ``send`` later, unless the timer that is returned is cancelled."""
        number = next(self._numbers)
        timer = asyncio.get_running_loop().call_later(seconds, self._send, number)
        self._held[number] = _Report(timer, send, may_hurry)
        return timer

    def _send(self, number: int) -> None:
        report = self._held.pop(number)
        report.timer.cancel()
        report.send()

    def hurry(self, mark: int) -> int:
        """Send, in order, what was already held at a mark. Return a mark for now."""
        self._held = {n: each for n, each in self._held.items() if not each.timer.cancelled()}
        for number in sorted(self._held, key=lambda n: self._held[n].timer.when()):
            if number > mark or not self._held[number].may_hurry:
                break
            self._send(number)
        return next(self._numbers)
