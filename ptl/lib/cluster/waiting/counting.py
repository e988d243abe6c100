"""Counting, summing and picking objects: what ``counter`` and ``filter`` make of their status."""

from collections.abc import Iterable
from typing import Any

from ptl.lib.cluster.waiting.matcher import (
    Condition,
    amount,
    conditions,
    counted,
    groups,
    label,
    value_of,
)
from ptl.lib.core import constants as c
from ptl.lib.formats.commands import Attributes
from ptl.lib.formats.status import Status


class Census:
    """The conditions by which objects are grouped."""

    def __init__(self, attrib: Attributes, op: int | None, attrop: int | None) -> None:
        given = conditions(attrib, c.EQ if op is None else op)
        self._wanted = [counted(condition.name) or condition for condition in given]
        if op == c.SET:
            self._wanted = [Condition(condition.name, c.SET, None) for condition in self._wanted]
        self._every = attrop == c.PTL_AND
        #: The attributes that the conditions read.
        self.names = [condition.name for condition in self._wanted]

    def groups(self, objects: Iterable[Status]) -> dict[str, list[Status]]:
        """Return the objects that meet each condition."""
        return groups(objects, self._wanted, self._every)

    def counts(self, objects: Iterable[Status]) -> dict[str, int]:
        """Return how many objects meet each condition."""
        zeros = {label(each, {}): 0 for each in self._wanted if each.value is not None}
        return zeros | {key: len(members) for key, members in self.groups(objects).items()}

    def totals(self, objects: Iterable[Status]) -> dict[str, Any]:
        """Return the sum of each attribute. Text counts as one."""
        members = {each["id"]: each for group in self.groups(objects).values() for each in group}
        totals: dict[str, Any] = {}
        for condition in self._wanted:
            for status in filter(condition.met_by, members.values()):
                value = amount(value_of(status, condition.name) or "")
                share = 1 if isinstance(value, str) else value
                totals[condition.name] = totals.get(condition.name, 0) + share
        return totals
