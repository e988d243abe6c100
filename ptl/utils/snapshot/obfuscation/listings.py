"""The output of PBS's commands: full listings, JSON, DSV, and ``qmgr``'s ``print``."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from ptl.lib.core import chunks
from ptl.lib.core import constants as c
from ptl.lib.formats.status import Status, parse_status
from ptl.lib.hosts.recorded import format_status
from ptl.utils.snapshot.obfuscation.values import Unsafe, Values

_NOUNS = {
    "server": c.SERVER,
    "queue": c.QUEUE,
    "node": c.NODE,
    "sched": c.SCHED,
    "hook": c.HOOK,
    "pbshook": c.PBS_HOOK,
    "resource": c.RSC,
}
_NOUN = "|".join(_NOUNS)
_CREATE = re.compile(rf"create ({_NOUN}) (\S+)(?: (.*))?")
_SET = re.compile(rf"set ({_NOUN}) (?:(\S+) )?([\w.-]+) (\+?=) ?(.*)")


def object_name(values: Values, kind: int, name: str) -> str:
    """Rename one of the server's objects."""
    if kind in (c.JOB, c.RESV):
        return values.ids(name)
    if kind in (c.SERVER, c.NODE, c.HOST):
        return values.names.host(name)
    if kind == c.RSC:
        return values.resource(name)
    return values.queues(name) if kind == c.QUEUE else values.names.label(name)


def attribute(values: Values, kind: int, name: str, value: str) -> tuple[str, str] | None:
    """Rewrite an attribute of one kind of object."""
    if kind in (c.HOOK, c.PBS_HOOK) and name == "user" and value in ("pbsadmin", "pbsuser"):
        return name, value
    return values.attribute(name, value)


def _status(values: Values, kind: int, status: Mapping[str, str]) -> Status:
    given = (pair for pair in status.items() if pair[0] not in ("id", "Resv ID"))
    pairs = filter(None, (attribute(values, kind, *pair) for pair in given))
    return {"id": object_name(values, kind, status["id"]), **dict(pairs)}


def listing(kind: int, values: Values, text: str) -> str:
    """Rewrite a full listing."""
    objects = parse_status(text, kind)
    if text.strip() and not objects:
        raise Unsafe("it is not a listing")
    return format_status([_status(values, kind, each) for each in objects], kind)


def dsv(kind: int, values: Values, text: str) -> str:
    """Rewrite the output of ``-F dsv``."""
    heading = "Job Id: " if kind == c.JOB else "Name="
    lines = []
    for line in text.splitlines():
        if line.startswith(heading):
            name, *fields = re.findall(r"(?:\\.|[^|\\])+", line.removeprefix(heading)) or [""]
            status = _status(values, kind, {**dict(chunks.pairs(fields)), "id": name})
            words = [heading + status.pop("id"), *map("=".join, status.items())]
            lines.append("|".join(word.replace("|", "\\|") for word in words) + "\n")
    return "".join(lines)


def _json_pairs(values: Values, found: Mapping[str, Any], base: str = "") -> Iterator[tuple]:
    for key, value in found.items():
        if isinstance(value, dict) and not base:
            if (
                inner := dict(_json_pairs(values, value, f"{key}."))
                if key != "Variable_List"
                else {}
            ):
                yield key, inner
        elif isinstance(value, list):
            if pair := values.attribute(base + key, ",".join(map(str, value))):
                yield pair[0].removeprefix(base), pair[1].split(",")
        elif pair := values.attribute(base + key, str(value)):
            yield pair[0].removeprefix(base), value if pair[1] == str(value) else pair[1]


def as_json(kind: int, values: Values, text: str) -> str:
    """Rewrite the output of ``-F json``."""
    key = "Jobs" if kind == c.JOB else "nodes"
    try:
        whole = json.loads(text.removeprefix("\ufeff") or "{}", strict=False)
        objects = whole.pop(key, {})
        made = dict(_json_pairs(values, whole))
        made[key] = {
            object_name(values, kind, name): dict(_json_pairs(values, each))
            for name, each in objects.items()
        }
    except (ValueError, AttributeError, TypeError, RecursionError):
        raise Unsafe("it is not valid JSON") from None
    return json.dumps(made, indent=4) + "\n"


def _quoted(value: str) -> str:
    if value and not re.search(r"""[\s,;#'"]""", value):
        return value
    return f"'{value}'" if '"' in value else f'"{value}"'


def directive(values: Values, line: str) -> str | None:
    """Rewrite a line that ``print`` wrote. None for one that goes, such as a comment."""
    if found := _CREATE.fullmatch(line.strip()):
        noun, name, rest = found.groups("")
        given = chunks.pairs(chunks.split(rest, ","))
        pairs = (attribute(values, _NOUNS[noun], k, chunks.unquote(v)) for k, v in given)
        settings = ",".join(f"{key}={_quoted(value)}" for key, value in filter(None, pairs))
        return f"create {noun} {object_name(values, _NOUNS[noun], name)} {settings}".rstrip()
    if found := _SET.fullmatch(line.strip()):
        noun, name, key, operator, value = found.groups("")
        if pair := attribute(values, _NOUNS[noun], key, chunks.unquote(value)):
            which = f"{noun} {object_name(values, _NOUNS[noun], name)}" if name else noun
            return f"set {which} {pair[0]} {operator} {_quoted(pair[1])}"
    return None


def directives(values: Values, text: str) -> str:
    """Rewrite the output of ``print``."""
    lines = (directive(values, line) for line in text.split("\n"))
    return "".join(f"{line}\n" for line in lines if line)
