"""A log's time zone, which only its offsets from UTC betray."""

import contextlib
import os
import time
from collections.abc import Iterator, Mapping
from datetime import datetime
from itertools import pairwise
from zoneinfo import ZoneInfo, available_timezones

#: Many zones agree over a few weeks. These are tried first.
_LIKELY = """
    America/New_York America/Chicago America/Denver America/Los_Angeles Europe/London Europe/Berlin
    Europe/Helsinki Asia/Kolkata Australia/Sydney Australia/Adelaide Pacific/Auckland
"""


def offset_at(zone: str, when: float) -> float:
    """Return how many seconds a zone is ahead of UTC at this time."""
    offset = datetime.fromtimestamp(when, ZoneInfo(zone)).utcoffset()
    return offset.total_seconds() if offset else 0


def zone_with(offsets: Mapping[float, float]) -> str:
    """Return the zone that best fits the offsets from UTC that were seen at these times."""
    seen = set(offsets.values())
    if seen <= {0}:
        return "UTC"
    hours, rest = divmod(min(seen), 3600)
    if len(seen) == 1 and not rest and -12 <= hours <= 14:
        return f"Etc/GMT{-int(hours):+}"
    # The ends of each stretch of one offset say all that there is to know.
    times = sorted(offsets)
    steps = (pair for pair in pairwise(times) if offsets[pair[0]] != offsets[pair[1]])
    telling = {times[0], times[-1], *(when for pair in steps for when in pair)}
    return max(
        [*_LIKELY.split(), *sorted(name for name in available_timezones() if "/" in name)],
        key=lambda zone: sum(offset_at(zone, when) == offsets[when] for when in telling),
    )


def moment(when: float, zone: str) -> str:
    """Write a time as it is in a zone, such as ``2025-03-31 10:59:15-06:00``."""
    return datetime.fromtimestamp(int(when), ZoneInfo(zone)).isoformat(" ")


@contextlib.contextmanager
def local_zone(zone: str) -> Iterator[None]:
    """Make a zone this process's own, in which stamps and typed dates are read."""
    before = os.environ.get("TZ")
    os.environ["TZ"] = zone
    time.tzset()
    try:
        yield
    finally:
        del os.environ["TZ"]
        os.environ.update({} if before is None else {"TZ": before})
        time.tzset()
