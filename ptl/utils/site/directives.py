"""``qmgr``'s directives, as ``print`` writes them or an admin types them, applied to a ``Site``."""

import base64
import binascii
import re
from collections import deque
from typing import Any

from ptl.lib.core import constants as c
from ptl.lib.core.attributes import ATTRIBUTES, type_of
from ptl.utils.site.model import DEFAULT, Attributes, Hook, Scheduler, Site

_Lines = deque[tuple[int, str]]

_VERBS = ("create", "delete", "set", "unset", "import")
_KINDS = {
    "server": "server",
    "queues": "queue",
    "nodes": "node",
    "resource": "resource",
    "sched": "sched",
    "hook": "hook",
    "pbshook": "pbshook",
}
_TABLES = {"server": c.SERVER, "queue": c.QUEUE, "node": c.NODE, "sched": c.SCHED}
_QUOTED = r""""[^"]*"|'[^']*'"""
_STATEMENT = re.compile(rf"""(?:{_QUOTED}|(?<=[^\s;])#|[^;#])+|#.*""")
#: ``print`` quotes a value only for a space, a comma or a quote; not for ``;``, ``#`` or ``\\``.
_BARE = re.compile(r"""set (?:\S+ ){2,3}\+?= [^\s,"']+[^\s,"';]""")
_ASSIGNED = r"[A-Za-z][\w.-]*?\s*[-+]?="
_ASSIGNMENT = re.compile(
    rf"\s*([A-Za-z][\w.-]*?)\s*([-+]?=)\s*({_QUOTED}|\S.*?)\s*(?:,(?=\s*{_ASSIGNED})|$)"
)
_ITEM = re.compile(r"(?:\[[^]]*\]|[^,])+")
_NUMBER = re.compile(r"-?\d+")
_CONTENTS = {"application/x-python": "script", "application/x-config": "config"}
_OPENING = re.compile(r"(?im)^[ \t]*(?:create|set)[ \t]+(?:" + "|".join(_KINDS.values()) + r")\b")


def has_directives(text: str) -> bool:
    """Return whether a text holds what ``qmgr``'s ``print`` writes."""
    return bool(_OPENING.search(text))


def items(value: str) -> list[str]:
    """Return the items of a list or of a limit."""
    return [item.strip() for item in _ITEM.findall(value) if item.strip()]


def take_printed(site: Site, text: str) -> list[str]:
    """Give a site what ``print`` has written; return what is wrong with each line that is bad.

    Names of attributes and their values are left for PBS to judge, when the site is cloned.
    """
    problems = []
    lines = deque(enumerate(re.split(r"\r\n?|\n", text.removeprefix("\ufeff")), 1))
    while lines:
        number, line = lines.popleft()
        whole = _BARE.fullmatch(line.strip())
        while line.endswith("\\") and lines and not whole:
            line = line[:-1] + lines.popleft()[1]
        for statement in map(str.strip, [line] if whole else _STATEMENT.findall(line)):
            try:
                if statement and not statement.startswith("#"):
                    _run(site, statement, lines)
            except ValueError as error:
                problems.append(f"line {number}: {error}: {statement[:200]}")
    return problems


def _first(text: str) -> tuple[str, str]:
    word, rest, *_ = *text.split(None, 1), "", ""
    return word, rest


def _spelt_out(word: str, choices: Any, what: str) -> str:
    for choice in choices:
        if word and choice.startswith(word.lower()):
            return str(choice)
    raise ValueError(f"{word!r} is not {what}")


def _run(site: Site, statement: str, lines: _Lines) -> None:
    word, rest = _first(statement)
    verb = _spelt_out(word, _VERBS, "create, delete, set, unset or import")
    word, rest = _first(rest)
    kind = _KINDS[_spelt_out(word, _KINDS, "a kind of object")]
    word, after = _first(rest)
    bare = re.match(_ASSIGNED, rest) or (verb == "unset" and not after)
    if kind in ("server", "sched") and bare:
        word, after = DEFAULT, rest
    objects = _objects(site, kind)
    names = [name.partition("@")[0] for name in word.split(",") if name]
    if word.startswith("@") or kind == "server":
        names = list(objects)
    elif not names or (re.match(_ASSIGNED, rest) and not bare):
        raise ValueError(f"no {kind} is named")
    for name in names:
        # PBS comes with some objects, and `print` writes `create` for some of those.
        if name not in objects and verb != "create" and kind != "pbshook":
            raise ValueError(f"there is no {kind} {name}")
        if name not in objects:
            made = {"sched": Scheduler(), "hook": Hook(), "pbshook": Hook(builtin=True)}
            objects[name] = made.get(kind, {})
        attributes = getattr(objects[name], "attributes", objects[name])
        if verb == "delete":
            if kind == "server" or (kind, name) == ("sched", DEFAULT):
                raise ValueError(f"that {kind} cannot be deleted")
            del objects[name]
        elif verb == "import":
            _import(objects[name], after, lines)
        elif verb == "unset":
            _unset(kind, attributes, after)
        elif after or verb == "set":
            for key, sign, value in _assignments(after):
                # `print` writes = for a limit's later entries too.
                adds = sign == "=" and "limits" in (type_of(key.partition(".")[0]) or "")
                _assign(site, attributes, _proper(kind, key), "+=" if adds else sign, value)


def _objects(site: Site, kind: str) -> dict[str, Any]:
    tables: dict[str, dict[str, Any]] = {
        "server": {"": site.server},
        "queue": site.queues,
        "node": site.nodes,
        "resource": site.resources,
        "sched": site.schedulers,
    }
    return tables.get(kind, site.hooks)


def _proper(kind: str, key: str) -> str:
    """Return an attribute's name as PBS lists it."""
    base, dot, resource = key.partition(".")
    known = ATTRIBUTES.get(_TABLES.get(kind, -1), {}).get(base.lower())
    return (known.name if known else base.lower() if kind not in _TABLES else base) + dot + resource


def _assignments(text: str) -> list[tuple[str, str, str]]:
    found: list[tuple[str, str, str]] = []
    at = 0
    while at < len(text) or not found:
        if not (match := _ASSIGNMENT.match(text, at)):
            raise ValueError("expected ATTRIBUTE = VALUE")
        key, sign, value = match.groups()
        if value[0] in "\"'" and (len(value) < 2 or value[-1] != value[0]):
            raise ValueError("a quote is not closed")
        found.append((key, sign, value[1:-1] if re.fullmatch(_QUOTED, value) else value))
        at = match.end()
    return found


def _unset(kind: str, attributes: Attributes, text: str) -> None:
    if not (keys := [_proper(kind, key) for key in re.findall(r"[^\s,]+", text)]):
        raise ValueError("no attribute is named")
    for key in list(attributes):
        if key in keys or key.partition(".")[0] in keys:
            del attributes[key]


def _entity(item: str) -> str:
    """Return whom an entry of a limit is for; any other item stands for itself."""
    return re.sub(r"\s|=.*|\]", "", item) if item.startswith("[") else item


def _assign(site: Site, attributes: Attributes, key: str, sign: str, value: str) -> None:
    declared = site.resources.get(key.partition(".")[2], {}).get("type")
    old = attributes.get(key, "")
    if sign != "=" and not value.startswith("["):
        sort = declared or type_of(key)
        if sort == "long" and _NUMBER.fullmatch(old or "0") and _NUMBER.fullmatch(value):
            sign, value = "=", str(int(old or 0) + int(value) * (1 if sign == "+=" else -1))
        elif sort in ("long", "size", "float", "duration", "boolean"):
            raise ValueError(f"give {key} its value with =")
    if sign != "=":
        named = set(map(_entity, items(value)))
        kept = [item for item in items(old) if _entity(item) not in named and item != '""']
        value = ",".join(kept + items(value) * (sign != "-="))
    if value:
        attributes[key] = value
    else:
        attributes.pop(key, None)


def _import(hook: object, text: str, lines: _Lines) -> None:
    content, encoding, source, *_ = *text.split(), "", "", ""
    if not isinstance(hook, Hook) or content not in _CONTENTS:
        raise ValueError(f"only a hook's {' or '.join(_CONTENTS)} can be imported")
    if (encoding, source) != ("base64", "-"):
        raise ValueError("the content must follow in base64, as `print hook` writes it")
    coded = []
    while lines and len(words := lines[0][1].split()) == 1 and words[0][0] != "#":
        coded.append(lines.popleft()[1].strip())
    try:
        data = b"".join(base64.b64decode(line, validate=True) for line in coded)
    except (binascii.Error, ValueError):
        raise ValueError("what follows is not base64") from None
    setattr(hook, _CONTENTS[content], data)
