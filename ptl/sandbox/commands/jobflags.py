"""The options that ``qsub`` and ``qalter`` share, as job attributes."""

import datetime
import os
import re

from ptl.lib.core.chunks import split, unquote
from ptl.lib.formats.commands import QSUB_OPTIONS
from ptl.sandbox.commands.call import Call, Exit
from ptl.sandbox.model.objects import Attrs
from ptl.sandbox.server import request


def date_time(text: str) -> int:
    """Return the time that ``[[[[CC]YY]MM]DD]hhmm[.SS]`` names, or raise ``ValueError``."""
    match = re.fullmatch(r"(\d\d)??(\d\d)??(\d\d)??(\d\d)??(\d\d)(\d\d)(?:\.(\d\d))?", text)
    if not match:
        raise ValueError(text)
    today = datetime.datetime.now()
    century, year, month, day, hour, minute, second = match.groups()
    then = datetime.datetime(
        int((century or "20") + year) if year else today.year,
        int(month or today.month),
        int(day or today.day),
        int(hour),
        int(minute),
        int(second or 0),
    )
    if not day and then < today.replace(microsecond=0):
        then += datetime.timedelta(days=1)
    return int(then.timestamp())


def assignments(text: str) -> list[tuple[str, str]]:
    """Return the pairs in ``a=1,b=x,y``. A word with no ``=`` continues the value before it."""
    pairs: list[tuple[str, str]] = []
    for word in split(text, ","):
        name, equals, value = word.partition("=")
        if equals:
            pairs.append((name.strip(), value.strip()))
        elif pairs:
            pairs[-1] = (pairs[-1][0], f"{pairs[-1][1]},{word}")
        else:
            raise ValueError(text)
    return [(name, unquote(value)) for name, value in pairs]


def _attributes(call: Call, letter: str, value: str) -> Attrs:
    if letter == "l":
        return {f"Resource_List.{name}": text for name, text in assignments(value)}
    if letter == "W":
        return dict(assignments(value))
    if letter == "a":
        return {"Execution_Time": str(date_time(value))}
    if letter == "r":
        return {QSUB_OPTIONS["r"]: {"y": "True", "n": "False"}[value]}
    if letter in "oe":
        host, colon, _ = value.partition(":")
        place = (
            value if colon and "/" not in host else f"{call.host}:{os.path.join(call.cwd, value)}"
        )
        return {QSUB_OPTIONS[letter]: place}
    if letter == "J" and "%" in value:
        indices, _, most = value.partition("%")
        return {QSUB_OPTIONS["J"]: indices, "max_run_subjobs": most}
    return {QSUB_OPTIONS[letter]: value}


def attributes(call: Call, letter: str, value: str, usage: str) -> Attrs:
    """Return the attributes that one option sets."""
    try:
        attrs = _attributes(call, letter, value)
        if re.search(r"\[\d", attrs.get("depend", "")):
            call.complain("cannot have dependancy on subjob or range")
            raise ValueError(value)
        if all(request.well_formed(*pair) for pair in attrs.items()):
            return attrs
    except (ValueError, KeyError):
        pass
    raise Exit(2, f"{call.name}: illegal -{letter} value\n{usage}")
