"""Turning the arguments of a check that holds into those of one that should not."""

import random
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from ptl.lib import pbs_testlib as pbs

#: A check's arguments, by name.
Arguments = Mapping[str, Any]
#: A kind of mutation, and the arguments that it replaces.
Mutation = tuple[str, dict[str, Any]]

_OPPOSITE = {pbs.LT: pbs.GE, pbs.LE: pbs.GT, pbs.EQ: pbs.NE, pbs.SET: pbs.UNSET}
_OPPOSITE |= {second: first for first, second in _OPPOSITE.items()}
#: For each attribute, the state to ask for instead; and if that was asked for, the next.
_STATES = {
    "job_state": ("Q", "R"),
    "substate": ("10", "42"),
    "state": ("free", "job-busy"),
    "reserve_state": ("RESV_UNCONFIRMED", "RESV_CONFIRMED"),
}
_JOB_NUMBER = re.compile(r"(?<![\w.=:-])[RS]?(\d+)(?=(\\?\[\d*\\?\])?\\?\.[A-Za-z])")
_LAST_NUMBER = re.compile(r"(\d+)\D*$")
#: The last number that is not part of a name, such as a host's.
_LAST_FIGURE = re.compile(r".*\b(\d+)", re.DOTALL)
_FAR = 1000


def _add(amount: int, number: re.Match[str]) -> str:
    """Return the matched text with its number raised, in at least as many digits."""
    raised = str(int(number[1]) + amount).zfill(len(number[1]))
    return number.string[: number.start(1)] + raised + number.string[number.end(1) :]


def _other_value(value: object) -> object:
    if isinstance(value, bool):
        return not value
    if isinstance(value, int | float):
        return value + 1
    text = str(value)
    if text.lower() in ("true", "false"):
        return str(text.lower() == "false")
    return _add(1, number) if (number := _LAST_NUMBER.search(text)) else text + "x"


def _other_id(id: str) -> str:
    """Return the id of an object that never existed."""
    number = re.match(r"[RS]?(\d+)", id)
    return _add(_FAR, number) if number else "x" + id


def _of_attribute(
    name: str, given: Any, op: int, counts: bool, rng: random.Random
) -> Iterator[tuple[str, Any]]:
    """Yield each kind of mutation that fits one attribute, with the value to ask for."""
    paired = isinstance(given, tuple) and len(given) == 2
    op, value = given if paired else (op, given)
    if value is None or callable(value) or isinstance(value, dict | list | tuple):
        return

    def like_given(other: object) -> Any:
        return (op, other) if paired else other

    if op in (pbs.LT, pbs.LE, pbs.GT, pbs.GE, pbs.NE):
        yield "operator", (_OPPOSITE[op], value)
    elif op == pbs.EQ and counts and isinstance(value, int):
        yield "count", like_given(value + (rng.choice((-1, 1)) if value else 1))
    elif op in (pbs.EQ, pbs.MATCH_RE) and name in _STATES:
        usual, otherwise = _STATES[name]
        yield "state", like_given(otherwise if usual in str(value) else usual)
    elif op == pbs.EQ:
        yield "value", like_given(_other_value(value))


def _of_expect(given: Arguments, rng: random.Random) -> Iterator[Mutation]:
    attrib, op, id = given.get("attrib"), given.get("op", pbs.EQ), given.get("id")
    if isinstance(id, str) and id and given["obj_type"] != pbs.SERVER:
        yield "id", {"id": _other_id(id)}
    if op in (pbs.SET, pbs.UNSET):
        yield "presence", {"op": _OPPOSITE[op]}
    # Where any one attribute will do, a check with one wrong attribute is not wrong.
    elif isinstance(attrib, dict) and (len(attrib) == 1 or given.get("attrop") != pbs.PTL_OR):
        for name, value in attrib.items():
            counts = bool(given.get("count") or re.search("[=<>]", name))
            for kind, other in _of_attribute(name, value, op, counts, rng):
                yield kind, {"attrib": attrib | {name: other}}


def _of_log_match(given: Arguments, rng: random.Random) -> Iterator[Mutation]:
    text, wanted, pattern = given.get("msg", ""), given.get("existence", True), given.get("regexp")
    yield "log existence", {"existence": not wanted}
    # Other text would be absent too; and a pattern may match by another alternative.
    if not wanted or not isinstance(text, str) or (pattern and "|" in text):
        return
    job = _JOB_NUMBER.search(text)
    if job:
        yield "log id", {"msg": _add(_FAR, job)}
    if not pattern and (number := _LAST_FIGURE.search(text, job.end() if job else 0)):
        yield "log value", {"msg": _add(1, number)}


#: The methods that are mutated.
CHECKS: dict[str, Callable[[Arguments, random.Random], Iterator[Mutation]]] = {
    "expect": _of_expect,
    "log_match": _of_log_match,
    "accounting_match": _of_log_match,
    "tracejob_match": _of_log_match,
}


def mutations(check: str, given: Arguments, seed: str) -> dict[str, dict[str, Any]]:
    """Return one mutation of each kind that fits a call of the method ``check``."""
    rng = random.Random(seed)
    found = list(CHECKS[check](given, rng))
    rng.shuffle(found)
    return dict(found)
