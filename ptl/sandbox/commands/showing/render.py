"""An object's attributes in the long, JSON and delimited forms."""

import functools
import itertools
import json
import re
import time
from collections.abc import Iterator

from ptl.sandbox.layout import VERSION
from ptl.sandbox.model import schema, values
from ptl.sandbox.model.errors import Unmodelled
from ptl.sandbox.model.objects import Attrs

_WIDTH = 78
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f]")
_NUMBER = re.compile(r"\s*-?[0-9]+(\.[0-9]*)?([eE][-+]?[0-9]+)?\s*")
_TIMES = {
    row.name for table in schema.TABLES.values() for row in table.values() if row.kind == "time"
}
_LIMITS = re.compile(r"(max_run|max_queued|queued_jobs_threshold)(_res\..*)?")


def entries(attrs: Attrs, *, dates: bool = True) -> Iterator[tuple[str, str]]:
    """Yield what is printed: times as dates, and one entry for each entity of a limit."""
    for key, value in attrs.items():
        if dates and key in _TIMES:
            yield key, time.ctime(int(value))
        elif value.startswith("[") and _LIMITS.fullmatch(key):
            yield from ((key, entry) for entry in values.items(value))
        else:
            yield key, value


def printable(text: str) -> str:
    return _UNPRINTABLE.sub(lambda match: "^" + chr(ord(match[0]) + 64), text)


def _wrapped(key: str, value: str) -> str:
    """Return a line of ``qstat -f``, broken before long list members and in mid-word."""
    parts = [f"    {key} = "]
    column = len(parts[0])
    for number, member in enumerate(filter(None, value.split(","))):
        parts.append("," * bool(number))
        if column + len(member) >= _WIDTH:
            if number:
                parts.append("\n\t")
                column = 9
            while column + len(member) > _WIDTH:
                room = max(1, _WIDTH + 1 - column)
                parts.append(printable(member[:room]) + "\n\t")
                member, column = member[room:], 8
        parts.append(printable(member))
        column += len(member)
    return "".join(parts)


def _one_line(value: str) -> str:
    return printable(value.replace("\n", "\\n").replace("\f", "\\f"))


@functools.lru_cache(maxsize=4096)
def _long_lines(key: str, value: str, wide: bool) -> str:
    pairs = entries({key: value})
    return "\n".join(f"    {k} = {_one_line(v)}" if wide else _wrapped(k, v) for k, v in pairs)


def long_form(title: str, attrs: Attrs, *, wide: bool = False) -> str:
    return "\n".join([title, *map(_long_lines, attrs, attrs.values(), itertools.repeat(wide)), ""])


def delimited(title: str, attrs: Attrs, delimiter: str) -> str:
    """Return a line of ``qstat -F dsv``."""
    marks = r"""\\(?!['",])""" + f"|{re.escape(delimiter)}"
    escaped = ((k, re.sub(marks, r"\\\g<0>", v) if delimiter else v) for k, v in entries(attrs))
    return delimiter.join([title, *(f"{key}={_one_line(value)}" for key, value in escaped)])


def guess(text: str) -> object:
    """PBS takes a value for JSON if it can, and reads a number as C does."""
    if _NUMBER.fullmatch(text):
        return float(text)
    try:
        return json.loads(text, parse_int=float, parse_constant=int)
    except ValueError:
        return text


def _dump(value: object, depth: int = 0) -> str:
    if isinstance(value, float):
        return f"{value:.15g}" if float(f"{value:.15g}") == value else f"{value:.17g}"
    if isinstance(value, list):
        return f"[{', '.join(_dump(item, depth + 1) for item in value)}]"
    if not isinstance(value, dict):
        return json.dumps(value, ensure_ascii=False)
    indent = "\t" * depth
    members = (f"\n{indent}\t{_dump(k)}:\t{_dump(v, depth + 1)}" for k, v in value.items())
    return f"{{{','.join(members)}\n{indent}}}"


def members(kind: str, attrs: Attrs) -> dict[str, object]:
    """Return an object's attributes as its JSON form nests and types them."""
    nested: dict = {}
    limits = {k: v for k, v in attrs.items() if _LIMITS.fullmatch(k)}
    if len({key.partition(".")[0] for key in limits if "." in key}) > 1 or (
        kind == "server" and any("," in value for value in limits.values())
    ):
        raise Unmodelled("several limits of one kind in JSON, which PBS muddles")
    if kind == "queue":
        rest = {key: value for key, value in attrs.items() if key not in limits}
        attrs = rest | dict(sorted(limits.items(), key=lambda pair: "." in pair[0]))
    for key, value in attrs.items():
        name, _, resource = key.partition(".")
        if resource:
            nested.setdefault(name, {})[resource] = guess(value)
        elif name == "Variable_List":
            pairs = (
                each.replace("\\,", ",").partition("=") for each in re.split(r"(?<!\\),", value)
            )
            nested[name] = {variable: guess(text) for variable, _, text in pairs}
        elif name in _TIMES and kind == "job":
            nested[name] = time.ctime(int(value))
        else:
            nested[name] = (
                value if name in ("Job_Name", "project", "Account_Name") else guess(value)
            )
    return nested


def document(server: str, objects: dict[str, object]) -> str:
    return _dump(
        {"timestamp": int(time.time()), "pbs_version": VERSION, "pbs_server": server} | objects
    )
