"""Values by type: checking them, writing them as PBS does, and adding them up."""

import functools
import math
import re
import struct
from collections.abc import Callable

from ptl.lib.core.units import duration_seconds, format_duration, size_bytes
from ptl.sandbox.model.errors import Unmodelled

_UNITS = ("b", "kb", "mb", "gb", "tb", "pb")
_BOOLEANS = dict.fromkeys(("True", "TRUE", "true", "T", "t", "Y", "y", "1"), "True")
_BOOLEANS |= dict.fromkeys(("False", "FALSE", "false", "F", "f", "N", "n", "0"), "False")
_MOST_LONG = 2**63 - 1
_DECIMALS = 4


def _match(pattern: str, text: str) -> re.Match[str]:
    if not (match := re.fullmatch(pattern, text, re.ASCII | re.IGNORECASE)):
        raise ValueError(text)
    return match


def _boolean(text: str) -> str:
    if text not in _BOOLEANS:
        raise ValueError(text)
    return _BOOLEANS[text]


def _long(text: str) -> str:
    sign, digits = _match(r"(?=.)([-+]?)(\d*)", text).groups()
    return str(max(-_MOST_LONG - 1, min(int(f"{sign}0{digits}"), _MOST_LONG)))


def _size(text: str) -> str:
    number, prefix, unit = _match(r"\s*\+?(\d+)([kmgtp]?)([bw]?)", text.lower()).groups()
    if int(number) >= 2**64:
        raise ValueError(text)
    return f"{int(number)}{prefix}{unit or 'b'}"


def _duration(text: str) -> str:
    fields, fraction = _match(r"(?=\d)((?:\d+:){0,2}\d*)(?:(?<=\d)\.(\d*))?", text).groups("")
    seconds = functools.reduce(lambda sum_, part: sum_ * 60 + int(part or 0), fields.split(":"), 0)
    if seconds >= _MOST_LONG:
        raise ValueError(text)
    return format_duration(seconds + (fraction >= "5"))


def single(number: float) -> float:
    """Round to the single precision in which PBS holds a float."""
    try:
        return struct.unpack("f", struct.pack("f", number))[0]
    except OverflowError:
        raise ValueError(number) from None


def _float(text: str) -> str:
    """PBS stops at the first decimal that is followed by 000 or 999."""
    if re.match(r"\s*[-+]?(nan|inf|0x)", text, re.IGNORECASE):
        raise Unmodelled("floats that are not decimal numbers")
    number = single(float(_match(r"\s*[-+]?[\d.]+(e[-+]?\d+)?", text)[0]))
    rests = (abs(number) * 10**places % 1 for places in range(_DECIMALS))
    places = next((n for n, rest in enumerate(rests) if not 0.001 <= rest < 0.999), _DECIMALS)
    return f"{number:.{places}f}"


def items(text: str) -> list[str]:
    """Return the members of a comma-separated list."""
    return [item.strip() for item in text.split(",") if item.strip()]


def _array(text: str) -> str:
    members = [item.strip() for item in text.removesuffix(",").split(",")]
    if text and (not all(members) or set(text) & set("\\\n")):
        raise Unmodelled("a list with an empty member, a backslash or a line break")
    return ",".join(members)


_FORMS: dict[str, Callable[[str], str]] = {
    "boolean": _boolean,
    "long": _long,
    "time": _long,
    "size": _size,
    "float": _float,
    "duration": _duration,
    "string_array": _array,
    "acl": _array,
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


def exceeds(asked: float, free: float, whole: float) -> bool:
    """Compare an ``amount`` with what is left of a whole. PBS rounds its sums in other ways."""
    if isinstance(asked, float) and math.isclose(asked, free, rel_tol=1e-6):
        exact = asked == free and (free == whole or (asked * 1024).is_integer())
        if not exact:
            raise Unmodelled("a float resource that suffices or not by its rounding")
    return asked > free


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


def scaled(kind: str, value: str, times: int) -> str:
    """Return ``times * value``. A size keeps its unit."""
    if kind != "size":
        return written(kind, times * amount(kind, value))
    return re.sub(r"\d+", lambda number: str(int(number[0]) * times), value)


def increased(kind: str, total: str | None, value: str) -> str:
    """Return an attribute's value after ``+=``. Added to nothing, a size keeps its unit."""
    if not total or not amount(kind, total):
        return value
    if total.endswith("w") and value.endswith("w"):
        return add(kind, total[:-1] + "b", value[:-1] + "b")[:-1] + "w"
    return add(kind, total, value)
