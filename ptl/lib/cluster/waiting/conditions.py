"""Reading the arguments of ``expect``, ``counter`` and ``filter``, and refusing wrong ones."""

import difflib
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Protocol

from ptl.lib.cluster.waiting import values
from ptl.lib.core import constants as c
from ptl.lib.core.attributes import STATES
from ptl.lib.core.errors import WrongCheck
from ptl.lib.formats.commands import Attributes, names_of
from ptl.lib.formats.status import Status

PRESENCE = (c.SET, c.UNSET)

_OPERATORS = "SET UNSET EQ NE NOT LT LE GT GE MATCH MATCH_RE"
_NAMES = {getattr(c, name): name for name in _OPERATORS.split()}
#: The values of ``attrop`` have the same numbers as these two operators.
_ATTROPS = {c.SET: "PTL_OR", c.UNSET: "PTL_AND"}
_KEY = re.compile(r"\s*([\w.-]+)\s*(<=|>=|!=|[<>=~])\s*([^<>=!~\s].*?)\s*", re.DOTALL)
_SIGN = re.compile(r"\s*[<>=!~]+\s*")


class Facts(Protocol):
    """What matching needs to know of a server, and where it reports."""

    def type_of(self, name: str) -> str | None:
        """Return an attribute's type; None if that is not known."""

    def default_of(self, status: Status, name: str) -> str | None:
        """Return the value that an object's attribute has when it is unset, if it has one."""

    def doubt(self, reason: str) -> None:
        """Hear of a wrong check of a kind that OpenPBS's own suites make."""


def value_of(status: Status, name: str) -> str | None:
    """Return an attribute, named in any letter case."""
    if name in status:
        return status[name]
    lower = name.lower()
    return next((value for key, value in status.items() if key.lower() == lower), None)


def keys_of(status: Status, name: str) -> list[str]:
    """Return an attribute's key, or those of its resources, if the object has it."""
    if name in status:
        return [name]
    return [key for key in status if f"{key.lower()}.".startswith(f"{name.lower()}.")]


@dataclass(frozen=True)
class Condition:
    """One attribute, an operator and, but for ``SET`` and ``UNSET``, a value."""

    name: str
    op: int
    value: Any = None
    #: What a callable value is given after the attribute's.
    args: tuple[Any, ...] = ()

    def __str__(self) -> str:
        shown = "" if self.value is None else getattr(self.value, "__name__", self.value)
        return f"{self.name} {c.PTL_OP_TO_STR[self.op].strip()} {shown}".strip()

    def accepts(self, found: str, kind: str | None) -> bool:
        """Return whether a value of this type will do."""
        wanted = self.value
        if callable(wanted):
            wanted = wanted(values.amount(found, kind), *self.args)
            if isinstance(wanted, bool) or not isinstance(wanted, str | int | float):
                if self.op not in (c.EQ, *values.NEGATIONS):
                    raise WrongCheck(f"{self}: the function gave {wanted!r}, which is no value")
                return bool(wanted) == (self.op == c.EQ)
        try:
            return values.holds(found, self.op, wanted, kind)
        except WrongCheck as error:
            raise WrongCheck(f"{self}: {error}") from None

    def met_by(self, status: Status, facts: Facts) -> bool:
        """Return whether an object is so. Only ``UNSET`` holds of an attribute that it lacks."""
        if self.op == c.SET:
            return bool(keys_of(status, self.name))
        if self.op == c.UNSET:
            return all(_at_default(status, key, facts) for key in keys_of(status, self.name))
        found = value_of(status, self.name)
        return found is not None and self.accepts(str(found), facts.type_of(self.name))

    def check(self, kind: str | None) -> None:
        """Raise ``WrongCheck`` if the value does not suit an attribute of this type."""
        try:
            if self.op not in PRESENCE and not callable(self.value):
                values.check(self.op, self.value, kind)
        except WrongCheck as error:
            raise WrongCheck(f"{self}: {error}") from None


def _at_default(status: Status, key: str, facts: Facts) -> bool:
    default = facts.default_of(status, key)
    return default is not None and values.holds(status[key], c.EQ, default, facts.type_of(key))


def _operator(op: Any) -> int:
    if type(op) is not int or op not in _NAMES:
        raise WrongCheck(f"{op!r} is not one of the operators {', '.join(_NAMES.values())}")
    return op


def counted(key: str) -> Condition | None:
    """Return the condition in a key such as ``job_state=R``; None for a plain name."""
    if not _SIGN.search(key):
        return None
    if not (match := _KEY.fullmatch(key)):
        likely = _SIGN.sub("=", key, count=1)
        hint = f"did you mean {likely!r}?" if _KEY.fullmatch(likely) else "such as 'job_state=R'"
        raise WrongCheck(f"{key!r} is not a name, one of = != < <= > >= ~, and a value; {hint}")
    return Condition(match[1], c.PTL_STR_TO_OP[match[2]], match[3])


def _given(attrib: Attributes) -> list[tuple[str, Any]]:
    """Return each name with its value, which is a tuple if it brings its own operator."""
    if isinstance(attrib, Mapping):
        return [(str(name), value) for name, value in attrib.items()]
    parsed = (counted(text) or Condition(text, c.EQ) for text in names_of(attrib))
    return [(it.name, it.value if it.op == c.EQ else (it.op, it.value)) for it in parsed]


def _condition(name: str, given: Any, op: int, grouping: bool) -> Condition:
    value, args = given, []
    if isinstance(given, tuple):
        if len(given) < 2 or type(given[0]) is not int or (given[2:] and not callable(given[1])):
            raise WrongCheck(
                f"{name}: {given!r} is neither (operator, value) nor (operator, function, *args); "
                "for one of several values, write (MATCH_RE, 'a|b')"
            )
        op, value, *args = _operator(given[0]), *given[1:]
    if name == "Resource_List" and isinstance(value, str) and value:
        resource, sign, rest = value.partition("=")
        name, value = f"{name}.{resource}", rest if sign else None
    if op in PRESENCE and isinstance(value, str) and not value:
        value = None
    if value is None and op == c.EQ and grouping:
        op = c.SET
    if value is None and op not in PRESENCE:
        raise WrongCheck(f"{name} is compared with nothing; did you mean op=SET or op=UNSET?")
    return Condition(name, op, value, tuple(args))


def conditions(
    attrib: Attributes, op: int | None, doubt: Callable[[str], None], grouping: bool = False
) -> list[Condition]:
    """Return the conditions in a request. ``op`` goes with values that bring no operator.

    For ``grouping``, a bare name stands for any value.
    """
    op = c.EQ if op is None else _operator(op)
    given = _given(attrib)
    if not given:
        raise WrongCheck("no attribute is named, so nothing would be checked; name one")
    made = [_condition(name, value, op, grouping) for name, value in given]
    attrop = f"; did you mean attrop={_ATTROPS[op]}?" if op in _ATTROPS else ""
    if op != c.EQ and all(each.op != op for each in made):
        overridden = f"op={_NAMES[op]} does nothing, as each value has its own operator{attrop}"
        if op != c.PTL_AND or len(made) == 1:
            raise WrongCheck(overridden)
        doubt(overridden)
    elif op in _ATTROPS and len(made) > 1 and any(each.value is not None for each in made):
        raise WrongCheck(f"op={_NAMES[op]} takes no values{attrop}")
    return made


def without_idle_value(condition: Condition, doubt: Callable[[str], None]) -> Condition:
    """Return what a value beside ``SET`` or ``UNSET`` is taken for."""
    if condition.op not in PRESENCE or condition.value is None:
        return condition
    said = f"{_NAMES[condition.op]} takes no value, and {condition.name} has {condition.value!r}"
    if condition.op == c.SET:
        doubt(f"{said}; did you mean EQ?")
        return replace(condition, op=c.EQ)
    doubt(f"{said}; did you mean NE, or the name alone?")
    return Condition(condition.name, c.UNSET)


def vet(condition: Condition, kind: int | None, facts: Facts) -> None:
    """Raise ``WrongCheck`` for a value that the attribute can never have."""
    name, op, value = condition.name, condition.op, condition.value
    if op in PRESENCE or callable(value):
        return
    value_type = facts.type_of(name)
    condition.check(value_type)
    if isinstance(value, re.Pattern) or op in values.SEARCHES:
        return
    if value_type == "size" and type(value) is str and value.isdigit() and int(value):
        facts.doubt(f"{condition}: that is bytes to PBS; did you mean '{value}kb'?")
    if states := STATES.get((kind, name.lower())):
        several = kind in (c.NODE, c.HOST)
        words = value if several and isinstance(value, list | set) else str(value).split(",")
        for word in words if several else [str(value)]:
            if word not in states:
                raise WrongCheck(f"{condition}: {_no_state(str(word), states)}")
        if op in values.ORDER:
            facts.doubt(f"{condition} orders states by the alphabet; did you mean EQ?")


def _no_state(word: str, states: list[str]) -> str:
    spellings = {state.lower(): state for state in states}
    near = difflib.get_close_matches(word.lower(), spellings, n=1)
    near += [initial for initial in [word[:1].lower()] if initial in spellings]
    hint = f"did you mean {spellings[near[0]]!r}?" if near else f"there are {', '.join(states)}"
    if re.search(r"[|,*]", word):
        hint = "for one of several, write (MATCH_RE, 'a|b')"
    return f"there is no state {word!r}; {hint}"


def wants_every(attrop: int | None, usually: bool) -> bool:
    """Return whether all conditions must hold, or else one."""
    if attrop not in (None, c.PTL_AND, c.PTL_OR):
        hint = f"; did you mean op={_NAMES[attrop]}?" if attrop in _NAMES else ""
        raise WrongCheck(f"attrop={attrop!r} is neither PTL_AND nor PTL_OR{hint}")
    return usually if attrop is None else attrop == c.PTL_AND


def asked_ids(kind: int | None, id: Any, extend: str | None) -> list[str]:
    """Return the ids that a request names, each once. With none, it is about every object."""
    if extend and kind != c.JOB:
        raise WrongCheck(f"extend={extend!r} does nothing: it is for jobs")
    if id is None:
        return []
    given = list(id) if isinstance(id, Iterable) and not isinstance(id, str) else [id]
    if not given or any(each is None or not str(each).strip() for each in given):
        raise WrongCheck(f"id={id!r} names nothing; for every object, leave id out")
    return list(dict.fromkeys(map(str, given)))
