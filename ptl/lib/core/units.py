"""PBS's sizes and durations as numbers."""

import re

#: The types whose values are amounts.
NUMERIC = ("long", "float", "size", "duration")

_SIZE = re.compile(r"(\d+(?:\.\d+)?)([kmgtp]?)([bw]?)", re.IGNORECASE)
_DURATION = re.compile(r"(?:(?:(\d+):)?(\d+):)?(\d+(?:\.\d+)?)")
_PREFIXES = ("", "k", "m", "g", "t", "p")
_WORD_BYTES = 8


def size_bytes(text: str) -> int:
    """Return the bytes in a size such as ``2048KB``, ``2mb``, ``1kw`` or ``64``."""
    match = _SIZE.fullmatch(text.strip())
    if not match:
        raise ValueError(f"{text!r} is not a size, such as 64, 512kb or 2gb")
    number, prefix, unit = match.groups()
    scale = 1024 ** _PREFIXES.index(prefix.lower()) * (_WORD_BYTES if unit.lower() == "w" else 1)
    return int(float(number) * scale) if "." in number else int(number) * scale


def duration_seconds(text: str) -> int:
    """Return the seconds in ``[[hours:]minutes:]seconds``, rounded to a whole number."""
    match = _DURATION.fullmatch(text.strip())
    if not match:
        raise ValueError(f"{text!r} is not a duration, such as 75 or 01:30:00")
    hours, minutes, seconds = match.groups("0")
    return int(hours) * 3600 + int(minutes) * 60 + int(float(seconds) + 0.5)


def format_duration(seconds: float) -> str:
    """Write seconds as ``HH:MM:SS``, with as many hours as it takes."""
    minutes, second = divmod(int(seconds), 60)
    return f"{minutes // 60:02}:{minutes % 60:02}:{second:02}"
