"""Values by type: checking them, writing them as PBS does, and adding them up."""

import functools
import re
import struct
from collections.abc import Callable

from ptl.lib.core.units import duration_seconds, format_duration, size_bytes

_UNITS = ("b", "kb", "mb", "gb", "tb", "pb")
_BOOLEANS = dict.fromkeys(("true", "t", "y", "1"), "True")
_BOOLEANS |= dict.fromkeys(("false", "f", "n", "0"), "False")


def _boolean(text: str) -> str:
    if text.lower() not in _BOOLEANS:
        raise ValueError(text)
    return _BOOLEANS[text.lower()]


def _long(text: str) -> str:
    if not re.fullmatch(r"[-+]?[0-9]+", text):
        raise ValueError(text)
    return str(int(text))


def _size(text: str) -> str:
    match = re.fullmatch(r"([0-9]+)([kmgtp]?)([bw]?)", text.lower())
    if not match:
        raise ValueError(text)
    return f"{int(match[1])}{match[2]}{match[3] or 'b'}"


def single(number: float) -> float:
    """Round to the single precision in which PBS holds a float."""
    try:
        return struct.unpack("f", struct.pack("f", number))[0]
    except OverflowError:
        raise ValueError(number) from None


def _float(text: str) -> str:
    return f"{single(float(text)):.5f}".rstrip("0").rstrip(".")


def items(text: str) -> list[str]:
    """Return the members of a comma-separated list."""
    return [item.strip() for item in text.split(",") if item.strip()]


_FORMS: dict[str, Callable[[str], str]] = {
    "boolean": _boolean,
    "long": _long,
    "time": _long,
    "size": _size,
    "float": _float,
    "duration": lambda text: format_duration(duration_seconds(text)),
    "string_array": lambda text: ",".join(items(text)),
}


def normal(kind: str, text: str) -> str:
    """Return a value as PBS would print it, or raise ``ValueError``."""
    return _FORMS.get(kind, str)(text)


@functools.lru_cache(maxsize=4096)
def amount(kind: str, text: str) -> float:
    """Return a numeric value as a number: bytes for a size, seconds for a duration."""
    if kind == "size":
        return size_bytes(text)
    if kind == "duration":
        return duration_seconds(text)
    return single(float(text)) if kind == "float" else int(text)


def written(kind: str, number: float) -> str:
    """Return an ``amount`` as text, a size in kilobytes."""
    if kind == "size":
        return f"{-(-int(number) // 1024)}kb"
    if kind == "duration":
        return format_duration(number)
    return _float(str(number)) if kind == "float" else str(int(number))


def _power(size: str) -> int:
    return _UNITS.index(size.lstrip("0123456789").replace("w", "b") or "b")


@functools.lru_cache(maxsize=4096)
def add(kind: str, total: str | None, value: str, times: int = 1) -> str:
    """Return ``total + times * value``. Sizes come in the smaller of their units, kb at least."""
    if kind != "size":
        return written(kind, amount(kind, total or "0") + times * amount(kind, value))
    power = max(1, min(_power(size) for size in (total, value) if size))
    have, more = (-(-int(amount(kind, size)) // 1024**power) for size in (total or "0", value))
    return f"{max(0, have + times * more)}{_UNITS[power]}"
