"""What ``expect``, ``counter`` and ``filter`` ask of objects' status: pure matching."""

import contextlib
import functools
import operator
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ptl.lib.core import constants as c
from ptl.lib.core.units import duration_seconds, size_bytes
from ptl.lib.formats.commands import Attributes, names_of
from ptl.lib.formats.status import Status
from ptl.lib.formats.usage import typed_value

_ORDER: dict[int, Callable[[Any, Any], Any]] = {
    c.LT: operator.lt,
    c.LE: operator.le,
    c.GT: operator.gt,
    c.GE: operator.ge,
}
_COUNTING_KEY = re.compile(r"([^<>=!~]+)(<=|>=|!=|[<>=~])(.*)", re.DOTALL)
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.ASCII | re.IGNORECASE)
_VERSION = re.compile(r"\d+\.\d+\.\d")
_TRUTH = {"true": True, "false": False}
_STARTING, _RUNNING = "41", "42"


@functools.lru_cache(maxsize=4096)
def _decoded(text: str) -> tuple[str, Any]:
    """Return a value's kind, and the value in a form that compares as PBS would."""
    if _NUMBER.fullmatch(text):
        return "number", int(text) if text.lstrip("+-").isdigit() else float(text)
    if text.lower() in _TRUTH:
        return "truth", _TRUTH[text.lower()]
    for kind, read in (("size", size_bytes), ("duration", duration_seconds)):
        with contextlib.suppress(ValueError):
            return kind, read(text)
    return "text", text


def amount(text: str) -> Any:
    """Return a number, a size in kilobytes or a duration in seconds; other text as it is."""
    kind, value = _decoded(text)
    return value // 1024 if kind == "size" else value


def _pair(found: str, wanted: Any) -> tuple[Any, Any]:
    """Return two values in the same unit. A bare number beside a size counts kilobytes."""
    text = ",".join(map(str, wanted)) if isinstance(wanted, list) else str(wanted)
    texts = (found.strip(), text.strip())
    (kind, left), (other, right) = map(_decoded, texts)
    if kind == other:
        return left, right
    if {kind, other} in ({"number", "duration"}, {"number", "truth"}):
        return left, right
    if {kind, other} == {"number", "size"}:
        return (left, right * 1024) if kind == "size" else (left * 1024, right)
    return texts


def holds(found: str, op: int, wanted: Any) -> bool:
    """Return whether an attribute's value stands in this relation to what is wanted."""
    if callable(wanted):
        return bool(wanted(amount(found))) != (op == c.NOT)
    if op == c.MATCH_RE:
        return re.search(str(wanted), found) is not None
    if op == c.MATCH:
        return str(wanted) in found
    left, right = _pair(found, wanted)
    if isinstance(wanted, dict):
        left, right = typed_value("", found), wanted
    if op in _ORDER:
        if _VERSION.match(found):
            return _ORDER[op](*([*map(int, re.findall(r"\d+", v))] for v in (found, str(wanted))))
        # Text is ordered only against text: "unknown" is not more than 5.
        return isinstance(left, str) == (_decoded(str(wanted))[0] == "text") and (
            _ORDER[op](left, right)
        )
    if op not in (c.EQ, c.SET, c.NE, c.NOT):
        raise ValueError(f"{op!r} is not an operator that compares, such as EQ or MATCH_RE")
    return (left == right) == (op in (c.EQ, c.SET))


def is_starting(job: Status) -> bool:
    """Return whether a job has been sent to a MoM that has not yet reported its start."""
    return job.get("substate") == _STARTING


def value_of(status: Status, name: str) -> str | None:
    """Return an attribute, named in any letter case."""
    if name in status:
        return status[name]
    lower = name.lower()
    return next((value for key, value in status.items() if key.lower() == lower), None)


@dataclass(frozen=True)
class Condition:
    """One attribute, an operator, and a value; None stands for any value."""

    name: str
    op: int
    value: Any

    def __str__(self) -> str:
        sign = c.PTL_OP_TO_STR.get(self.op, "?").strip()
        shown = "" if self.op == c.UNSET or self.value is None else self.value
        return f"{self.name} {sign} {getattr(shown, '__name__', shown)}".strip()

    def met_by(self, status: Status) -> bool:
        """Return whether the object has the attribute, with such a value."""
        found = value_of(status, self.name)
        if found is None:
            prefix = f"{self.name.lower()}."
            return self.value is None and any(key.lower().startswith(prefix) for key in status)
        return self.value is None or holds(found, self.op, self.value)


def conditions(attrib: Attributes, op: int) -> list[Condition]:
    """Return the conditions in a request. ``op`` goes with values that bring no operator."""
    if not isinstance(attrib, Mapping):
        pairs = (name.partition("=") for name in names_of(attrib))
        attrib = {name: value if sign else None for name, sign, value in pairs}
    made = []
    for name, value in attrib.items():
        own, value = value if isinstance(value, tuple) and len(value) == 2 else (op, value)
        if name == "Resource_List" and isinstance(value, str):
            resource, sign, rest = value.partition("=")
            name, value = f"{name}.{resource}", rest if sign else None
        made.append(Condition(name, own, value))
    return made


def counted(key: str) -> Condition | None:
    """Return the condition in a key such as ``job_state=R``, if it is such a key."""
    match = _COUNTING_KEY.fullmatch(key)
    return Condition(match[1].strip(), c.PTL_STR_TO_OP[match[2]], match[3]) if match else None


def groups(
    objects: Iterable[Status], wanted: Sequence[Condition], every: bool
) -> dict[str, list[Status]]:
    """Return the objects that meet each condition, or with ``every`` all of them, by label.

    A condition with no value makes a group for each value that the attribute has.
    """
    found: dict[str, list[Status]] = {}
    for status in objects:
        met = [condition for condition in wanted if condition.met_by(status)]
        for condition in met if len(met) == len(wanted) or not every else ():
            found.setdefault(label(condition, status), []).append(status)
    return found


def label(condition: Condition, status: Status) -> str:
    """Return the key under which ``counter`` and ``filter`` report a condition."""
    if condition.value is None:
        return f"{condition.name}={value_of(status, condition.name)}"
    sign = "=" if condition.op == c.SET else c.PTL_OP_TO_STR[condition.op]
    return f"{condition.name}{sign}{condition.value}"


class Expectation:
    """The conditions of one ``expect``, judged against each look at the objects."""

    def __init__(
        self,
        kind: int,
        attrib: Attributes,
        op: int,
        every: bool,
        count: bool | None,
        defaults: Callable[[Status, str], str | None],
    ) -> None:
        self.conditions = conditions(attrib, op)
        self._every = every
        self._count = bool(count)
        self._defaults = defaults
        names = {condition.name.lower() for condition in self.conditions}
        #: Whether a job in state R must also have started on its MoM.
        self._started = kind == c.JOB and not any(n.startswith("substate") for n in names)

    def __str__(self) -> str:
        return (" && " if self._every else " || ").join(map(str, self.conditions))

    @property
    def names(self) -> list[str]:
        """The attributes that the conditions read."""
        names = [(counted(each.name) or each).name for each in self.conditions]
        return [*names, "substate"] if self._started and "job_state" in names else names

    @property
    def wants_live_job(self) -> bool:
        """Whether it can only hold for a job that is queued, held or running."""
        states = [each for each in self.conditions if each.name == "job_state"]
        alone = self._every or len(self.conditions) == 1
        return alone and any(s.op == c.EQ and s.value in ("Q", "H", "R") for s in states)

    def _means_running(self, condition: Condition) -> bool:
        return self._started and condition == Condition("job_state", c.EQ, "R")

    def _object_meets(self, condition: Condition, status: Status) -> bool:
        if condition.op == c.UNSET:
            found = value_of(status, condition.name)
            if found is None:
                return True
            default = self._defaults(status, condition.name)
            return default is not None and (default == "*" or holds(found, c.EQ, default))
        if condition.op == c.SET:
            return Condition(condition.name, c.SET, None).met_by(status)
        if self._means_running(condition) and status.get("substate") != _RUNNING:
            return False
        return condition.met_by(status)

    def _tally(self, condition: Condition, objects: Sequence[Status]) -> int | None:
        """Return the number that a counting condition is about; None for another kind."""
        inner = counted(condition.name)
        if inner is not None:
            others = (counted(each.name) for each in self.conditions if self._every)
            joint = [inner, *(each for each in others if each and each.name != inner.name)]
            return sum(all(self._object_meets(each, s) for each in joint) for s in objects)
        if self._count and _decoded(str(condition.value))[0] in ("number", "size"):
            values = (value_of(status, condition.name) for status in objects)
            amounts = [amount(value) for value in values if value is not None]
            return sum(1 if isinstance(each, str) else each for each in amounts)
        return None

    def _judge(self, condition: Condition, objects: Sequence[Status]) -> tuple[bool, str]:
        """Return whether a condition holds, and what was found."""
        tally = self._tally(condition, objects)
        if tally is not None:
            if condition.op in (c.SET, c.UNSET):
                return bool(tally) == (condition.op == c.SET), f"{condition.name}: {tally}"
            return holds(str(tally), condition.op, condition.value), f"{condition.name}: {tally}"
        if not objects:
            return condition.op == c.UNSET, "no such object"
        # Of several objects, each one that has the attribute must agree, and one must have it.
        having = [s for s in objects if Condition(condition.name, c.SET, None).met_by(s)]
        for status in having or objects[:1]:
            if not self._object_meets(condition, status):
                return False, self._describe(condition, status, named=len(objects) > 1)
        return True, self._describe(condition, (having or objects)[0], named=False)

    def _describe(self, condition: Condition, status: Status, named: bool) -> str:
        found = value_of(status, condition.name)
        text = f"{condition.name} is not set" if found is None else f"{condition.name} = {found}"
        if self._means_running(condition) and found == "R":
            text += f", substate = {status.get('substate')}"
        return f"{status['id']}: {text}" if named else text

    def only_start_pending(self, jobs: Sequence[Status]) -> bool:
        """Return whether all would be well if the jobs that are starting had started."""
        started = {"substate": _RUNNING}
        return self.judge([j | started if is_starting(j) else j for j in jobs])[0]

    def judge(self, objects: Sequence[Status]) -> tuple[bool, str]:
        """Return whether the objects are as expected, and what was found."""
        if not self.conditions:
            return bool(objects), "it exists" if objects else "no such object"
        verdicts = [self._judge(condition, objects) for condition in self.conditions]
        met = (all if self._every else any)(verdict for verdict, _ in verdicts)
        shown = dict.fromkeys(found for verdict, found in verdicts if verdict == met)
        return met, "; ".join(shown)
