"""Counting, summing and picking objects: what ``counter`` and ``filter`` make of their status."""

from collections.abc import Iterable
from typing import Any

from ptl.lib.cluster.waiting.conditions import (
    PRESENCE,
    Condition,
    Facts,
    conditions,
    counted,
    value_of,
    vet,
    wants_every,
)
from ptl.lib.cluster.waiting.values import amount
from ptl.lib.core import constants as c
from ptl.lib.core.errors import WrongCheck
from ptl.lib.formats.commands import Attributes
from ptl.lib.formats.status import Status


def _refuse(reason: str) -> None:
    """No suite of OpenPBS's relies on a wrong argument here, so none is merely doubted."""
    raise WrongCheck(reason)


def _label(condition: Condition, status: Status) -> str:
    """Return the key under which a condition is reported."""
    if condition.op == c.SET:
        return f"{condition.name}={value_of(status, condition.name)}"
    if condition.op == c.UNSET:
        return str(condition)
    shown = getattr(condition.value, "pattern", condition.value)
    return f"{condition.name}{c.PTL_OP_TO_STR[condition.op]}{shown}"


class Census:
    """The conditions by which objects are grouped. A wrong one raises ``WrongCheck``."""

    def __init__(
        self, kind: int | None, attrib: Attributes, op: int | None, attrop: int | None, facts: Facts
    ) -> None:
        self._wanted = conditions(attrib, op, _refuse, grouping=True)
        for each in self._wanted:
            if counted(each.name):
                _refuse(f"{each.name!r} is a whole condition, so give it as text, with no value")
            if each.op in PRESENCE and each.value is not None:
                _refuse(f"SET and UNSET take no value, as in '{each}'; did you mean EQ or NE?")
            vet(each, kind, facts)
        self._every = wants_every(attrop, usually=False)
        self._facts = facts
        #: The attributes that the conditions read.
        self.names = [condition.name for condition in self._wanted]

    def groups(self, objects: Iterable[Status]) -> dict[str, list[Status]]:
        """Return the objects that meet each condition. A bare name has a group for each value."""
        found: dict[str, list[Status]] = {}
        for status in objects:
            met = [each for each in self._wanted if each.met_by(status, self._facts)]
            for condition in met if len(met) == len(self._wanted) or not self._every else ():
                found.setdefault(_label(condition, status), []).append(status)
        return found

    def counts(self, objects: Iterable[Status]) -> dict[str, int]:
        """Return how many objects meet each condition."""
        zeros = {_label(each, {}): 0 for each in self._wanted if each.op != c.SET}
        return zeros | {key: len(members) for key, members in self.groups(objects).items()}

    def totals(self, objects: Iterable[Status]) -> dict[str, Any]:
        """Return the sum of each attribute. Text counts as one."""
        members = {each["id"]: each for group in self.groups(objects).values() for each in group}
        totals: dict[str, Any] = {}
        for condition in self._wanted:
            name = condition.name
            for status in members.values():
                if condition.met_by(status, self._facts):
                    value = amount(str(value_of(status, name) or ""), self._facts.type_of(name))
                    totals[name] = totals.get(name, 0) + (1 if isinstance(value, str) else value)
        return totals
