"""How log summaries write times and rates."""

import time
from collections.abc import Sequence

_RATE_UNITS = (("s", 1), ("mn", 60), ("hr", 3600), ("day", 86400))


def format_seconds(seconds: float) -> str:
    """Write ``H:MM:SS``, and microseconds if there are any."""
    whole, micro = divmod(round(abs(seconds) * 1e6), 10**6)
    text = f"{'-' if seconds < 0 else ''}{whole // 3600}:{whole // 60 % 60:02}:{whole % 60:02}"
    return f"{text}.{micro:06}" if micro else text


def format_moment(when: float) -> str:
    """Write an epoch time as local ``YYYY-MM-DD HH:MM:SS``."""
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(when))


def format_rate(times: Sequence[float]) -> str | int:
    """Write how often events came, in the shortest unit that holds one; 0 if there were none."""
    if not times:
        return 0
    span = max(times) - min(times)
    if not span:
        return f"{len(times)}/s"
    rate = len(times) / span
    unit, seconds = next((row for row in _RATE_UNITS if rate * row[1] >= 1), _RATE_UNITS[-1])
    return f"{rate * seconds:.2f}/{unit}"
