"""How log summaries write times and rates."""

import itertools
import math
import time
from collections.abc import Mapping, Sequence
from typing import Any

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


def percentile(ordered: Sequence[float], fraction: float) -> float:
    """Return the value at ``fraction`` (0 to 1) of sorted values, interpolating between two."""
    place = (len(ordered) - 1) * fraction
    below, above = ordered[math.floor(place)], ordered[math.ceil(place)]
    return below + (above - below) * (place % 1)


def interval_figures(
    times: Sequence[float], groups: Mapping[str, object] | None, frequency: float | None
) -> dict[str, Any]:
    """Return the gaps between these times, and their counts in spells of ``frequency``."""
    if not times:
        return {}
    gaps = (str(round(b - a, 6)) for a, b in itertools.pairwise(times))
    info: dict[str, Any] = {"custom_interval": ", ".join(gaps), "init_time": times[0]}
    if frequency:
        spells: list[list[float]] = []
        for when in times:
            if not spells or when - spells[-1][0] > frequency:
                spells.append([])
            spells[-1].append(when)
        info["custom_freq"] = frequency
        info["custom_freq_counts"] = [((s[0], s[-1]), len(s)) for s in spells]
    if groups:
        info["custom_groups"] = dict(groups)
    return info
