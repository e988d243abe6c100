"""When a log's records were really written, and the days that it lacks."""

import bisect
import math
from datetime import date, datetime, time, timedelta
from typing import NamedTuple

_QUARTER = 900
_HOUR = 3600
#: No two time zones are further apart.
FURTHEST = 26 * _HOUR


def midnight(day: date) -> float:
    """Return when a day begins in the local time zone."""
    return datetime.combine(day, time()).timestamp()


def _is_repeated(when: float) -> bool:
    """Return whether the local clock shows this time for the second time, as in autumn."""
    return bool(datetime.fromtimestamp(when).fold)


class Gap(NamedTuple):
    """Whole days without a record: their files are missing, or else nothing happened."""

    start: float
    end: float
    first_day: date
    last_day: date

    def __str__(self) -> str:
        first, last = self.first_day, self.last_day
        return str(first) if first == last else f"{first} to {last}"


class Timeline:
    """Turns stamps, read as local times, into true times.

    A stamp names no time zone, but many records also hold the time as an epoch number. The
    difference is the shift, which holds until a record shows another.
    """

    def __init__(self) -> None:
        self.first, self.last = math.inf, -math.inf
        self.gaps: list[Gap] = []
        #: How many records were more than an hour older than the one before.
        self.steps_back = 0
        self.shift = 0.0
        self._anchored = False
        #: The stamps from which each shift held.
        self._since: list[float] = [-math.inf]
        self._shifts: list[float] = [0.0]
        self._previous = -math.inf
        self._day: date | None = None
        self._day_ends = -math.inf

    def place(self, stamp: float, epoch: float | None) -> float:
        """Return the true time of the next record. ``epoch`` is that time, if it may say so."""
        before = self.shift
        if 60 < self._previous - before - stamp <= _HOUR and _is_repeated(stamp + _HOUR):
            stamp += _HOUR
        when = stamp + before
        if epoch != when or not self._anchored:
            shift = round((epoch - stamp) / _QUARTER) * _QUARTER if epoch else math.inf
            if epoch and abs(shift) <= FURTHEST and abs(epoch - stamp - shift) <= 2:
                self._anchor(stamp, shift)
            elif _QUARTER < self._previous - when <= _HOUR:
                # Another zone's clocks went back.
                self._move(stamp, before + _HOUR)
            when = stamp + self.shift
        if stamp >= self._day_ends:
            self._new_day(stamp, before)
        if when > self.last:
            self.last = when
        elif when < self._previous - _HOUR:
            self.steps_back += 1
        if when < self.first:
            self.first = when
        self._previous = when
        return when

    def rewind(self) -> None:
        """Hear that the next record may be older than the last, with no change of clocks."""
        self._previous = -math.inf

    def _anchor(self, stamp: float, shift: float) -> None:
        if not self._anchored:
            # The records so far were of this zone too.
            self._anchored, moved = True, shift - self.shift
            self.first, self.last = self.first + moved, self.last + moved
            self._previous += moved
            self.gaps = [g._replace(start=g.start + moved, end=g.end + moved) for g in self.gaps]
            self.shift = self._shifts[-1] = shift
        elif shift != self.shift:
            self._move(stamp, shift)

    def _move(self, stamp: float, shift: float) -> None:
        self.shift = shift
        self._since.append(max(stamp, self._since[-1]))
        self._shifts.append(shift)

    def _new_day(self, stamp: float, shift_before: float) -> None:
        day, one = date.fromtimestamp(stamp), timedelta(1)
        if self._day and day - self._day > one:
            start, end = self._day_ends + shift_before, midnight(day) + self.shift
            self.gaps.append(Gap(start, end, self._day + one, day - one))
        self._day, self._day_ends = day, midnight(day + one) if day < date.max else math.inf

    def warnings(self, start: float = -math.inf, end: float = math.inf) -> list[str]:
        """Name the gaps between these times, and say if the records were out of order."""
        found = []
        if gaps := self.gaps_in(start, end):
            found.append(
                f"left out {', '.join(map(str, gaps))}, for which the accounting log has no "
                "records: either files are missing or nothing happened"
            )
        if self.steps_back:
            found.append(
                f"the accounting log goes back in time at {self.steps_back} place(s): "
                "what it has twice may be counted twice"
            )
        return found

    def true(self, stamp: float) -> float:
        """Return the true time at which the log's clock showed this local time."""
        return stamp + self._shifts[bisect.bisect_right(self._since, stamp) - 1]

    def shown(self, when: float) -> float:
        """Return the local time that the log's clock showed at a true time."""
        return when - (self.true(when - self.shift) - (when - self.shift))

    def gaps_in(self, start: float, end: float) -> list[Gap]:
        """Return the gaps that touch a span."""
        return [gap for gap in self.gaps if gap.start < end and gap.end > start]

    def gap_after(self, when: float) -> Gap | None:
        """Return the first gap that ends after this time."""
        if not self.gaps or self.gaps[-1].end <= when:
            return None
        return self.gaps[bisect.bisect_right(self.gaps, when, key=lambda gap: gap.end)]

    def covered(self, start: float, end: float) -> list[tuple[float, float]]:
        """Return the parts of a span that are in no gap."""
        parts = []
        while start < end and (gap := self.gap_after(start)) and gap.start < end:
            if start < gap.start:
                parts.append((start, gap.start))
            start = gap.end
        return [*parts, (start, end)] if start < end else parts
