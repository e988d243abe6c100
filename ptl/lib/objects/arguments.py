"""Attributes to the options of the commands that submit, alter and select."""

import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from ptl.lib.core import constants, ifl
from ptl.lib.formats.commands import QSUB_OPTIONS

#: Each attribute's option: a letter, or a letter and the text that goes before the value.
#: Suites add rows of their own, such as ``"Full_Variable_List": "V"``.
api_to_cli: dict[Any, str] = {
    **{name: letter for letter, name in QSUB_OPTIONS.items()},
    ifl.ATTR_W: "W",
    ifl.ATTR_a: "a",
    ifl.ATTR_array: "J",
    ifl.ATTR_auth_g: "G",
    ifl.ATTR_auth_h: "H",
    ifl.ATTR_auth_u: "U",
    ifl.ATTR_inter: "I",
    ifl.ATTR_job: "-job",
    ifl.ATTR_l: "l",
    ifl.ATTR_q: "q",
    ifl.ATTR_queue: "q",
    ifl.ATTR_resv_duration: "D",
    ifl.ATTR_resv_end: "E",
    ifl.ATTR_resv_name: "N",
    ifl.ATTR_resv_rrule: "r",
    ifl.ATTR_resv_start: "R",
    ifl.ATTR_state: "s",
    ifl.ATTR_tolerate_node_failures: "Wtolerate_node_failures=",
    ifl.ATTR_v: "v",
}

# These reach a command by other means than an option.
_NOT_OPTIONS = {
    ifl.ATTR_executable,
    ifl.ATTR_Arglist,
    ifl.ATTR_resv_standing,
    ifl.ATTR_resv_timezone,
}
# The options that take no value, so that an empty one is left out.
_SWITCHES = {"qsub": set("fGhIVXz"), "qselect": set("HJTx")}
# The attributes that a caller gives as seconds since the epoch.
_EPOCH_TIMES = {"pbs_rsub": {ifl.ATTR_resv_start, ifl.ATTR_resv_end}}
_QSELECT_TIMES = {
    ifl.ATTR_ctime: "c",
    ifl.ATTR_eligible_time: "g",
    ifl.ATTR_estimated: "t",
    ifl.ATTR_etime: "e",
    ifl.ATTR_mtime: "m",
    ifl.ATTR_qtime: "q",
    ifl.ATTR_stime: "s",
}
_QSELECT_OPERATORS = {
    getattr(constants, name): f".{name.lower()}." for name in ("EQ", "NE", "GE", "GT", "LE", "LT")
}


@dataclass(frozen=True)
class Submission:
    """What to give ``qsub`` or ``pbs_rsub``: arguments, input and extra environment."""

    argv: list[str]
    stdin: bytes = b""
    env: dict[str, str] = field(default_factory=dict)


def flags(attrs: Mapping[str, Any], command: str) -> list[str]:
    """Return the options by which ``command`` sets, or selects by, these attributes.

    An attribute with no option of its own goes through ``-W``, and PBS judges it.
    """
    words: list[str] = []
    for name, value in attrs.items():
        if name in _EPOCH_TIMES.get(command, ()):
            value = _date_time(value)
        if name not in _NOT_OPTIONS:
            words += _option(name, value, command)
    return words


def convert_api_to_cli(attrs: Iterable[str]) -> list[str]:
    """Return each attribute's option, without its dash: ``N``, ``lncpus`` or ``Wdepend=``."""
    parts = ((name, *name.partition(".")[::2]) for name in attrs)
    return [
        api_to_cli[kind] + rest if kind in api_to_cli else f"W{name}=" for name, kind, rest in parts
    ]


def _option(name: str, value: Any, command: str) -> list[str]:
    relation = ""
    if command == "qselect" and isinstance(value, tuple):
        relation, value = _relation(value[0]), value[1]
    text = ",".join(map(str, value)) if isinstance(value, list) else str(value)
    kind, _, resource = name.partition(".")
    if command == "qselect" and kind in _QSELECT_TIMES:
        return ["-t", f"{_QSELECT_TIMES[kind]}{relation or '.eq.'}{_date_time(value)}"]
    if kind == ifl.ATTR_l and resource:
        relation = relation or (".eq." if command == "qselect" else "=")
        return ["-l", resource if value is None else f"{resource}{relation}{text}"]
    option = name[1:] if name.startswith("-") else api_to_cli.get(name)
    if option is None:
        return ["-W", name if value is None else f"{name}={text}"]
    if option.endswith("="):
        return f"-{option}{text}".split(" ", option.count(" "))
    if value is None or (not text and option in _SWITCHES.get(command, ())):
        return [f"-{option}"]
    return [f"-{option}", ("" if relation == ".eq." else relation) + text]


def _relation(operator: int) -> str:
    if operator not in _QSELECT_OPERATORS:
        raise ValueError("qselect compares only with EQ, NE, GE, GT, LE or LT")
    return _QSELECT_OPERATORS[operator]


def _date_time(value: Any) -> Any:
    """Return seconds since the epoch in the form that PBS reads, and anything else as it is."""
    try:
        return time.strftime("%Y%m%d%H%M.%S", time.localtime(int(value)))
    except (TypeError, ValueError, OverflowError):
        return value
