"""Comparing an attribute's value with what a test wants, by the attribute's PBS type."""

import math
import operator
import re
import time
from collections.abc import Callable
from typing import Any

from ptl.lib.core import constants as c
from ptl.lib.core.errors import WrongCheck
from ptl.lib.core.types import PbsTypeDuration, PbsTypeSize
from ptl.lib.core.units import NUMERIC, duration_seconds, size_bytes
from ptl.lib.formats.usage import apparent_type, typed_value

ORDER: dict[int, Callable[[Any, Any], bool]] = {
    c.LT: operator.lt,
    c.LE: operator.le,
    c.GT: operator.gt,
    c.GE: operator.ge,
}
NEGATIONS = (c.NE, c.NOT)
SEARCHES = (c.MATCH, c.MATCH_RE)

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.ASCII | re.IGNORECASE)
_TRUTH = dict.fromkeys(("true", "t", "y", "1"), True) | dict.fromkeys(
    ("false", "f", "n", "0"), False
)
#: What PBS prints in place of a value of any type: an indirect resource, a host's, no estimate.
_STAND_IN = re.compile(r"@.+|<various>|UNKNOWN")


def _number(text: str) -> float:
    if not _NUMBER.fullmatch(text):
        raise ValueError(text)
    return int(text) if text.lstrip("+-").isdigit() else float(text)


def _moment(text: str) -> float:
    return _number(text) if _NUMBER.fullmatch(text) else time.mktime(time.strptime(text))


def _version(text: str) -> list[int]:
    if not text[:1].isdigit():
        raise ValueError(text)
    return [*map(int, re.findall(r"\d+", text))]


#: For each type that is not text: how to read a value, and what one looks like.
_TYPES: dict[str, tuple[Callable[[str], Any], str]] = {
    "long": (_number, "a number"),
    "float": (_number, "a number"),
    "size": (size_bytes, "a size, such as 500mb"),
    "duration": (duration_seconds, "a duration, such as 75 or 01:30:00"),
    "time": (_moment, "a time, in seconds since the epoch or as qstat prints it"),
    "boolean": (lambda text: _TRUTH[text.lower()], "True or False"),
    "version": (_version, "a version, such as 23.06"),
}


def _read(text: str, kind: str) -> Any:
    """Return a value in a form that compares as PBS would; None if it is not of that type."""
    try:
        return _TYPES[kind][0](text.strip())
    except (KeyError, ValueError):
        return None


def amount(text: str, kind: str | None = None) -> Any:
    """Return a number, a size in kilobytes, a duration in seconds or a truth; else the text."""
    kind = kind or apparent_type(text)
    value = _read(text, kind) if kind in (*NUMERIC, "boolean") else None
    return text if value is None else value // 1024 if kind == "size" else value


def _wanted(value: Any, kind: str) -> Any:
    """Return a test's value as ``_read`` would. A bare number beside a size counts kilobytes."""
    if isinstance(value, PbsTypeSize | PbsTypeDuration):
        fits = kind == ("size" if isinstance(value, PbsTypeSize) else "duration")
        return value.amount if fits else _read(str.__str__(value), kind)
    number = _read(str(value), "float")
    if number is not None and kind in ("size", "duration"):
        return number * (1024 if kind == "size" else 1)
    return _read(str(value), kind)


def _check_search(op: int, wanted: Any) -> None:
    if wanted == "":
        raise WrongCheck("every value matches an empty text; did you mean op=SET?")
    if isinstance(wanted, list | set | dict):
        raise WrongCheck(f"{wanted!r} is no pattern; for one of several, write 'a|b'")
    try:
        re.compile(str(wanted) if op == c.MATCH_RE else "")
    except re.error as error:
        raise WrongCheck(f"{wanted!r} is no pattern: {error}; did you mean MATCH?") from None


def check(op: int, wanted: Any, kind: str | None) -> None:
    """Raise ``WrongCheck`` if no value of this type can be compared so. None is any type."""
    if isinstance(wanted, bytes) or (isinstance(wanted, float) and math.isnan(wanted)):
        raise WrongCheck(f"{wanted!r} is neither text nor a number")
    if isinstance(wanted, re.Pattern | dict | set | list) and op in ORDER:
        raise WrongCheck(f"nothing is more or less than {wanted!r}")
    if isinstance(wanted, re.Pattern) or op in SEARCHES:
        _check_search(op, getattr(wanted, "pattern", wanted))
    elif kind in _TYPES:
        if _wanted(wanted, kind) is None and (op in ORDER or not _STAND_IN.fullmatch(str(wanted))):
            raise WrongCheck(f"{wanted!r} is not {_TYPES[kind][1]}")
        if kind == "boolean" and op in ORDER:
            raise WrongCheck("True and False have no order")
    elif kind and op in ORDER and apparent_type(str(wanted)) in NUMERIC:
        raise WrongCheck(f"it is text, which is not more or less than {wanted!r}")
    elif kind and isinstance(wanted, float):
        raise WrongCheck(f"it is text, not a number; did you mean {str(wanted)!r}?")


def _same_text(found: str, wanted: Any) -> bool:
    if isinstance(wanted, dict):
        return bool(typed_value("", found) == wanted)
    if isinstance(wanted, list | set):
        members = (item.strip() for item in found.split(","))
        collect = list if isinstance(wanted, list) else set
        return collect(members) == collect(map(str, wanted))
    return found.strip() == str(wanted).strip()


def holds(found: str, op: int, wanted: Any, kind: str | None = None) -> bool:
    """Return whether a value stands in this relation to what is wanted, or raise ``WrongCheck``.

    With no ``kind``, the value has the type that it looks like.
    """
    kind = kind or apparent_type(found)
    check(op, wanted, kind)
    if isinstance(wanted, re.Pattern):
        return (wanted.search(found) is None) == (op in NEGATIONS)
    if op in SEARCHES:
        return str(wanted) in found if op == c.MATCH else bool(re.search(str(wanted), found))
    left = _read(found, kind)
    if op in ORDER:
        if kind not in _TYPES:
            return ORDER[op](found, str(wanted))
        return left is not None and ORDER[op](left, _wanted(wanted, kind))
    by_text = left is None or kind == "version"
    same = _same_text(found, wanted) if by_text else left == _wanted(wanted, kind)
    return same != (op in NEGATIONS)
