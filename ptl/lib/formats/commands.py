"""Requests as PBS's commands take them: ``qmgr`` directives and status command lines."""

from collections.abc import Iterable, Mapping
from typing import Any

from ptl.lib.core import constants as c
from ptl.lib.core import ifl

#: The arguments of a request: one name, several, or names with values.
Attributes = Mapping[str, Any] | Iterable[str] | str | None

#: The options of ``qsub`` that set one attribute.
QSUB_OPTIONS = {
    "A": "Account_Name",
    "c": "Checkpoint",
    "e": "Error_Path",
    "h": "Hold_Types",
    "j": "Join_Path",
    "J": "array_indices_submitted",
    "k": "Keep_Files",
    "m": "Mail_Points",
    "M": "Mail_Users",
    "N": "Job_Name",
    "o": "Output_Path",
    "p": "Priority",
    "P": "project",
    "r": "Rerunable",
    "R": "Remove_Files",
    "S": "Shell_Path_List",
    "u": "User_List",
}
#: What ``qsub`` sends for the options that it is not given.
QSUB_DEFAULTS = {
    "Checkpoint": "u",
    "Hold_Types": "n",
    "Join_Path": "n",
    "Keep_Files": "n",
    "Mail_Points": "a",
    "Priority": "0",
    "Rerunable": "TRUE",
}

_QMGR_KINDS = {**c.PBS_OBJ_MAP, c.HOST: "node"}
_ASSIGNMENTS = {c.SET: "=", c.EQ: "=", c.INCR: "+=", c.DECR: "-="}
_NEEDS_QUOTES = frozenset(" \t\n,'\"#;=")
_TRANSFER = ("content-type", "content-encoding", "input-file", "output-file")


def names_of(attrib: Attributes) -> list[str]:
    """Return the attribute names in any form of a request's arguments."""
    if isinstance(attrib, str):
        return [name.strip() for name in attrib.split(",") if name.strip()]
    return [str(name) for name in attrib or ()]


def listed(ids: Any) -> list[str]:
    """Return one id, a list of ids, or none, as a list."""
    if ids is None:
        return []
    return [str(each) for each in ids] if isinstance(ids, list | tuple | set) else [str(ids)]


def quote(text: str) -> str:
    """Return a value as ``qmgr`` must be given it. One that is already quoted is left alone."""
    if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"" and text[0] not in text[1:-1]:
        return text
    if not _NEEDS_QUOTES.intersection(text):
        return text
    if '"' in text and "'" in text:
        raise ValueError(f"qmgr cannot take a value that has both kinds of quote: {text}")
    return f"'{text}'" if '"' in text else f'"{text}"'


def _assignments(name: str, value: Any) -> list[str]:
    sign = "="
    if isinstance(value, tuple) and len(value) == 2 and value[0] in _ASSIGNMENTS:
        sign, value = _ASSIGNMENTS[value[0]], value[1]
    if not isinstance(value, list | tuple):
        return [f"{name}{sign}{quote(str(value))}"]
    joined = ",".join(map(str, value))
    if '"' in joined and "'" in joined:
        signs = [sign, *["+=" if sign == "=" else sign] * (len(value) - 1)]
        return [f"{name}{s}{quote(str(item))}" for s, item in zip(signs, value, strict=True)]
    return [f"{name}{sign}{quote(joined)}"]


def directives(cmd: int, kind: int, attrib: Attributes = None, ids: Any = None) -> list[str]:
    """Return a request's ``qmgr`` directives, such as ``set node n1,n2 comment="a b"``.

    There is one, unless a list's items hold both kinds of quote.
    """
    verb = "print" if cmd == ifl.MGR_CMD_PRINT else c.PBS_CMD_MAP[cmd]
    words = [verb, _QMGR_KINDS[kind], ",".join(listed(ids))]
    later: list[list[str]] = []
    if cmd == ifl.MGR_CMD_DELETE:
        words[2] = words[2] or "@default"
    elif isinstance(attrib, str):
        words.append(attrib)
    elif not isinstance(attrib, Mapping) or cmd in (ifl.MGR_CMD_UNSET, ifl.MGR_CMD_LIST):
        words.append(",".join(names_of(attrib)))
    elif cmd in (ifl.MGR_CMD_IMPORT, ifl.MGR_CMD_EXPORT):
        words += [str(attrib[key]) for key in _TRANSFER if key in attrib]
    else:
        parts = [_assignments(*pair) for pair in attrib.items()]
        # Of two assignments to one attribute in a directive, only the first counts.
        later = [["set", *words[1:], each] for part in parts for each in part[1:]]
        words.append(",".join(part[0] for part in parts))
    return [" ".join(filter(None, each)) for each in [words, *later]]


def directive(cmd: int, kind: int, attrib: Attributes = None, ids: Any = None) -> str:
    """Return a request as one line of ``qmgr``'s input. ``qmgr -c`` does not split it at ``;``."""
    return "; ".join(directives(cmd, kind, attrib, ids))


def status_command(kind: int, id: str | None, extend: str | None, server: str) -> list[str]:
    """Return the command, without its folder, that lists one object or all of a kind."""
    one = [id] if id else []
    if kind == c.JOB:
        return ["qstat", "-f", *(f"-{flag}" for flag in extend or ""), *(one or [f"@{server}"])]
    if kind == c.SERVER:
        return ["qstat", "-Bf", id or server]
    if kind == c.QUEUE:
        return ["qstat", "-Qf", id if id and "@" in id else f"{id or ''}@{server}"]
    if kind == c.NODE:
        return ["pbsnodes", "-s", server, "-v", *(one or ["-a"])]
    if kind == c.HOST:
        return ["pbsnodes", "-s", server, *(["-H", id] if id else ["-a"])]
    if kind == c.RESV:
        return ["pbs_rstat", "-f", *one]
    if kind not in _QMGR_KINDS or kind == ifl.MGR_OBJ_NONE:
        raise ValueError(f"{kind!r} is not a kind of object, such as JOB or QUEUE")
    return ["qmgr", "-c", directive(ifl.MGR_CMD_LIST, kind, ids=id)]
