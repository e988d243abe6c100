"""What ``expect`` asks of objects' status: pure matching."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from ptl.lib.cluster.waiting.conditions import (
    PRESENCE,
    Condition,
    Facts,
    conditions,
    counted,
    keys_of,
    value_of,
    vet,
    without_idle_value,
)
from ptl.lib.cluster.waiting.values import NEGATIONS, amount
from ptl.lib.core import constants as c
from ptl.lib.core.errors import WrongCheck
from ptl.lib.core.units import size_bytes
from ptl.lib.formats.commands import Attributes
from ptl.lib.formats.status import Status

#: One look: the objects that each id stands for or, under the empty id, all of a kind.
Look = Mapping[str, Sequence[Status]]

_STARTING, _RUNNING = "41", "42"
#: What jobs and reservations show until PBS has acted on them.
_BEFORE = {
    "job_state": ("Q", "H", "W", "T"),
    "substate": ("10", "20", "22", "30"),
    "reserve_state": ("RESV_UNCONFIRMED",),
}
_SET_BY_A_RUN = {
    *("job_state", "substate", "exec_host", "exec_vnode", "stime", "session_id", "jobdir"),
    *("run_count", "run_version", "resources_used", "comment"),
}


def is_starting(job: Status) -> bool:
    """Return whether a job has been sent to a MoM that has not yet reported its start."""
    return job.get("substate") == _STARTING


def _check_count(condition: Condition) -> None:
    if not callable(condition.value) and (
        condition.op in PRESENCE or not re.fullmatch(r"\d+", str(condition.value))
    ):
        raise WrongCheck(
            f"{condition.name!r} counts objects, so it takes a whole number or such as (GE, 1), "
            f"not '{str(condition).removeprefix(condition.name).strip()}'"
        )


class Expectation:
    """The conditions of one ``expect``, judged against each look at the objects.

    Making one raises ``WrongCheck`` if it could never mean what it says.
    """

    def __init__(
        self, kind: int, attrib: Attributes, op: int, every: bool, count: bool | None, facts: Facts
    ) -> None:
        self._kind = kind
        self._every = every
        self._sums = bool(count)
        self._facts = facts
        given = conditions(attrib, op, facts.doubt)
        #: For each counting key, what is counted.
        self._counted = {each.name: inner for each in given if (inner := counted(each.name))}
        if self._counted and count is False:
            raise WrongCheck(f"count=False contradicts the key {next(iter(self._counted))!r}")
        self.conditions = list(map(self._vetted, given))
        names = {condition.name.lower() for condition in self.conditions}
        #: Whether a job in state R must also have started on its MoM.
        self._started = kind == c.JOB and not any(n.startswith("substate") for n in names)

    def _vetted(self, condition: Condition) -> Condition:
        if inner := self._counted.get(condition.name):
            _check_count(condition)
            vet(inner, self._kind, self._facts)
        elif self._sums and condition.op in PRESENCE:
            _check_count(replace(condition, op=c.EQ))
        elif self._sums:
            condition.check(self._sum_type(condition.name))
        else:
            condition = without_idle_value(condition, self._facts.doubt)
            vet(condition, self._kind, self._facts)
        return condition

    def __str__(self) -> str:
        return (" && " if self._every else " || ").join(map(str, self.conditions))

    @property
    def names(self) -> list[str]:
        """The attributes that the conditions read."""
        names = [self._counted.get(each.name, each).name for each in self.conditions]
        return (
            [*names, "substate"]
            if self._started and "job_state" in map(str.lower, names)
            else names
        )

    @property
    def wants_live_job(self) -> bool:
        """Whether it can only hold for a job that is queued, held or running."""
        states = [each for each in self.conditions if each.name == "job_state"]
        alone = self._every or len(self.conditions) == 1
        return alone and any(s.op == c.EQ and s.value in ("Q", "H", "R") for s in states)

    @property
    def could_be_early(self) -> bool:
        """Whether it could hold merely because PBS has not acted yet."""
        return self._sums or bool(self._counted) or any(map(self._is_early, self.conditions))

    @property
    def reads_run(self) -> bool:
        """Whether a condition is about something that changes when a job is run."""
        return any(name.lower().partition(".")[0] in _SET_BY_A_RUN for name in self.names)

    def _is_early(self, condition: Condition) -> bool:
        if condition.op in (c.UNSET, c.LT, c.LE, *NEGATIONS):
            return True
        before = _BEFORE.get(condition.name.lower(), ())
        if condition.op == c.SET or callable(condition.value):
            return bool(before)
        return any(condition.met_by({condition.name: state}, self._facts) for state in before)

    def _means_running(self, condition: Condition) -> bool:
        about_state = self._started and condition.name.lower() == "job_state"
        return about_state and (condition.op, condition.value) == (c.EQ, "R")

    def _meets(self, condition: Condition, status: Status) -> bool:
        if self._means_running(condition) and status.get("substate") != _RUNNING:
            return False
        return condition.met_by(status, self._facts)

    def _is_tally(self, condition: Condition) -> bool:
        return self._sums or condition.name in self._counted

    def _sum_type(self, name: str) -> str:
        kind = self._facts.type_of(name)
        return kind if kind in ("size", "duration") else "float"

    def _tally(self, condition: Condition, objects: Sequence[Status]) -> tuple[bool, str]:
        """Judge a count of objects, or with ``count=True`` a sum in which text counts as one."""
        name, kind = condition.name, "float"
        if inner := self._counted.get(name):
            others = self._counted.values() if self._every else ()
            joint = [inner, *(each for each in others if each.name != inner.name)]
            total = str(sum(all(self._meets(each, s) for each in joint) for s in objects))
        elif condition.op in PRESENCE:
            total = str(sum(self._meets(condition, status) for status in objects))
            condition = replace(condition, op=c.EQ)
        else:
            kind, own = self._sum_type(name), self._facts.type_of(name)
            found = [text for status in objects if (text := value_of(status, name)) is not None]
            if kind == "size":
                total = f"{sum(size_bytes(text) for text in found if text[:1].isdigit())}b"
            else:
                shares = (amount(text, own) for text in found)
                total = str(sum(1 if isinstance(each, str) else each for each in shares))
        return condition.accepts(total, kind), f"{name}: {total}"

    def _judge(
        self, condition: Condition, objects: Sequence[Status], named: bool
    ) -> tuple[bool, str]:
        """Return whether a condition holds, and what was found."""
        if not objects:
            return condition.op == c.UNSET and not self._is_tally(condition), "no such object"
        # Of several objects, each one that has the attribute must agree, and one must have it.
        having = [status for status in objects if keys_of(status, condition.name)] or objects[:1]
        for status in having:
            if not self._meets(condition, status):
                return False, self._describe(condition, status, named or len(objects) > 1)
        return True, self._describe(condition, having[0], named=False)

    def _describe(self, condition: Condition, status: Status, named: bool) -> str:
        found = [f"{key} = {status[key]}" for key in keys_of(status, condition.name)]
        text = ", ".join(found) or f"{condition.name} is not set"
        if self._means_running(condition) and status.get("job_state") == "R":
            text += f", substate = {status.get('substate')}"
        return f"{status['id']}: {text}" if named else text

    def only_start_pending(self, look: Look) -> bool:
        """Return whether all would be well if the jobs that are starting had started."""
        started = {"substate": _RUNNING}
        ahead = {id: [j | started if is_starting(j) else j for j in look[id]] for id in look}
        return self.judge(ahead)[0]

    def undone_by_starts(self, look: Look) -> bool:
        """Return whether it holds only if jobs that are starting are taken not to be running."""
        return self._started and not self.only_start_pending(look)

    def _judge_all(
        self, objects: Sequence[Status], named: bool, tallies: Mapping[str, tuple[bool, str]]
    ) -> tuple[bool, str]:
        verdicts = [
            tallies.get(each.name) or self._judge(each, objects, named) for each in self.conditions
        ]
        met = (all if self._every else any)(verdict for verdict, _ in verdicts)
        return met, "; ".join(dict.fromkeys(found for verdict, found in verdicts if verdict == met))

    def judge(self, look: Look) -> tuple[bool, str]:
        """Return whether every id's objects are as expected, and what was found.

        Counts are of all the objects together.
        """
        together = list({each["id"]: each for found in look.values() for each in found}.values())
        counts = filter(self._is_tally, self.conditions)
        tallies = {each.name: self._tally(each, together) for each in counts}
        for id, objects in look.items():
            gone = id and not objects
            met, found = self._judge_all(objects, len(look) > 1, {} if gone else tallies)
            if not met:
                return False, f"{id}: {found}" if gone and len(look) > 1 else found
        return True, found
