"""Daemon and accounting logs: time stamps, records, and matching them."""

import functools
import math
import os
import re
import time
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

_STAMP = re.compile(r"(\d\d/\d\d/\d{4} \d\d):([0-5]\d):(\d\d)(\.\d+)?")


class Line(NamedTuple):
    """One line of a log, with the stamp of the record that it belongs to."""

    number: int
    text: str
    time: float | None
    #: Whether the stamp has no fraction, so that the line may be up to a second younger.
    coarse: bool

    def within(self, start: float | None, end: float | None) -> bool:
        """Return whether the line may have been written between these times."""
        if self.time is None:
            return start is None and end is None
        if start is not None and self.time < (math.floor(start) if self.coarse else start):
            return False
        return end is None or self.time <= end


@functools.lru_cache(maxsize=4096)
def local_hour(text: str, zone: tuple[str, str]) -> float:
    """Return the epoch time of a local hour. ``zone`` keeps each zone's answers apart."""
    return time.mktime(time.strptime(text, "%m/%d/%Y %H"))


def parse_stamp(line: str) -> tuple[float, bool] | None:
    """Return the local time that starts a line, and whether it lacks a fraction; else None."""
    match = _STAMP.match(line)
    if not match:
        return None
    hour, minute, second, fraction = match.groups()
    try:
        when = local_hour(hour, time.tzname) + 60 * int(minute) + int(second)
    except ValueError:
        return None
    return (when + float(fraction), False) if fraction else (when, True)


def stamp_lines(texts: Iterable[str], after: Line | None = None) -> Iterator[Line]:
    """Number and stamp lines that follow ``after``. An unstamped one is of the record above."""
    number, _, when, coarse = after or (0, "", None, False)
    for text in texts:
        number += 1
        when, coarse = parse_stamp(text) or (when, coarse)
        yield Line(number, text, when, coarse)


def line_matcher(message: str, regexp: bool) -> Callable[[str], object]:
    """Return a test for lines that hold ``message``, as plain text or as a pattern."""
    return re.compile(message).search if regexp else lambda text: message in text


def day_name(when: float) -> str:
    """Return the name of the log file for the day of ``when``."""
    return time.strftime("%Y%m%d", time.localtime(when))


def may_hold(path: str, start: float | None, end: float | None) -> bool:
    """Return whether a log file may have records of this time, going by the day in its name."""
    day = re.match(r"\d{8}(?!\d)", os.path.basename(path))
    if not day:
        return True
    return (start is None or day[0] >= day_name(start)) and (end is None or day[0] <= day_name(end))
