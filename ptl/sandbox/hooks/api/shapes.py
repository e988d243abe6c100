"""What the ``pbs`` module's constructors take for each attribute and resource."""

import re
from collections.abc import Callable

from ptl.sandbox.hooks.api import errors
from ptl.sandbox.hooks.link import ask, run, unmodelled

_WORD = r"""[!"$-+\--?A-~]+"""
_PLACES = {
    **dict.fromkeys(("free", "pack", "scatter", "vscatter"), "arrangement"),
    **dict.fromkeys(("excl", "exclhost", "shared"), "sharing"),
}
_RESOURCES = ("select", "place", "walltime")


def _addresses(text: str, start: str = "", *, one_each: bool = False) -> bool:
    """Check a list of ``name[@host]``, which may have to name each host only once."""
    items = [item.strip() for item in text.split(",")]
    if one_each and len({item.partition("@")[2] for item in items}) < len(items):
        return False
    return all(re.fullmatch(f"(?={start}){_WORD}(@{_WORD})?", item) for item in items)


def _place(text: str) -> bool:
    words = [word.lstrip() for word in text.split(":")]
    groups = [word[6:] for word in words if word.lower().startswith("group=")]
    parts = [_PLACES.get(word.lower()) for word in words if not word.lower().startswith("group=")]
    kinds = {name.lower(): kind.__name__ for name, kind in run.resources.items()}
    strings = all(kinds.get(name.lower()) in ("pbs_str", "_vnode", "software") for name in groups)
    return strings and None not in parts and len(set(parts)) == len(parts)


def _path(text: str) -> bool | None:
    """PBS looks up the host that a path names."""
    if named := re.match(r" *([a-zA-Z0-9.-]+):", text):
        return bool(re.fullmatch("[ -~]*", text)) if ask("look", "host", named[1]) else None
    return bool(re.fullmatch(" *([a-zA-Z0-9.-]*[:/][ -~]+|[!-9;-~][ -9;-~]*)", text))


def _indices(text: str) -> bool:
    match = re.fullmatch(r"(\d+)-(\d+)(?::(\d+))?", text, re.ASCII)
    return bool(match and int(match[1]) < int(match[2]) and int(match[3] or 1))


def _told(good: str, bad: str) -> Callable[[str], bool | None]:
    """Make a check that knows the usual forms, and what can't be right, and nothing between."""
    return lambda text: (
        True if re.fullmatch(good, text, re.ASCII) else False if re.fullmatch(bad, text) else None
    )


_PAIR = r"""[a-zA-Z][\w-]*=([^\s:+=,'"()]+|"[^"]+"|'[^']+')"""
_CHUNK = rf"(\d+|{_PAIR})(:{_PAIR})*"
_KINDS = "(after|before)(ok|notok|any)?|runone"
_LINK = rf"(({_KINDS})(:\d+(\[\])?(\.[\w.-]+)?(@[\w.-]+)?)+|on:\d+)"
_STAGE = r"[^@,\s]+@[\w.-]+:[^@,\s]+"
#: A pattern, or a function that gives None if it can't tell.
_CHECKS: dict[str, str | Callable[[str], bool | None]] = {
    "Hold_Types": "[uos]+|p+|n+",
    "Join_Path": "oe|eo|n",
    "Keep_Files": "d*[oe][oed]*|d*n[nd]*",
    "Mail_Points": _told("n|(?!j$)[abej]+", r"(?s)(?!\s).*"),
    "Checkpoint": r"[nscwu]|[cw]=\d+",
    "sandbox": "(?i)home|o_workdir|private",
    "Job_Name": r"[\w+\-.]{1,230}",
    "project": r"""[^/\[\]";:|<>+,?*]*""",
    "Rerunable": "[01]",
    "walltime": r"(\d+:){0,2}(\d+(\.\d*)?)?",
    "Priority": lambda text: bool(re.fullmatch(r"[-+]?\d+", text)) and -1024 <= int(text) <= 1023,
    "array_indices_submitted": _indices,
    "Mail_Users": _addresses,
    "Authorized_Users": _addresses,
    "User_List": lambda text: _addresses(text, one_each=True),
    "group_list": lambda text: _addresses(text, one_each=True),
    "Shell_Path_List": lambda text: _addresses(text, "/", one_each=True),
    "Output_Path": _path,
    "place": _place,
    "select": _told(rf"{_CHUNK}(\+{_CHUNK})*", r"|(\d+:)?[a-zA-Z][\w-]*"),
    "depend": _told(f"{_LINK}(,{_LINK})*", rf"(?!({_KINDS}|on):|\s).*"),
    "stagein": _told(f"{_STAGE}(,{_STAGE})*", "[^@]*|[^:]*"),
    "": r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?",
}


def validate(name: str, value: object) -> None:
    """Refuse a value as PBS does. Any text will do for an attribute that has no check."""
    text = errors.text(value, "validate_input", 3)
    if not run.checking or (check := _CHECKS.get(name)) is None:
        return
    good = bool(re.fullmatch(check, text, re.ASCII)) if isinstance(check, str) else check(text)
    if good is None:
        unmodelled(f"whether a hook may give {name} the value {text!r}")
    if not good:
        kind = errors.BadResourceValueError if name in _RESOURCES else errors.BadAttributeValueError
        raise kind(f"input value {text} not of the right format for '{name}'")
