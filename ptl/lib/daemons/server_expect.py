"""Waiting for objects to be as a test expects, and counting and picking them."""

import contextlib
import functools
import logging
import time
from typing import Any

from ptl.lib.cluster.waiting.matcher import (
    Condition,
    Expectation,
    amount,
    conditions,
    counted,
    groups,
    is_starting,
    label,
    value_of,
)
from ptl.lib.core import constants as c
from ptl.lib.core.attributes import default_of, misspelling
from ptl.lib.core.context import notes
from ptl.lib.core.errors import PbsStatusError, PtlExpectError
from ptl.lib.core.users import user_name
from ptl.lib.core.waiting import looks
from ptl.lib.daemons.server_base import ServerBase, User
from ptl.lib.formats.commands import Attributes, listed
from ptl.lib.formats.status import Status
from ptl.lib.hosts.base import ROOT

#: What an attempt takes beside its interval, in the runs that suites were written against.
_ATTEMPT_COST = 0.22
#: How long the scheduler may take to look at a new job.
_FIRST_CYCLE = 0.3
#: How long a MoM may take to report that a job has started. A wait is stretched for that.
_START_SECONDS = 3
#: How long a job must stay finished or gone before a wait for it to be live is given up.
_GONE_SECONDS = 0.5
#: The kinds that can be many, of which only some attributes are read: the wanted ones, and this.
_ALSO_READ = {c.JOB: "comment", c.NODE: "pcpus"}
_CHANGES_SHOWN = 8
_LINES_SHOWN = 4


class ServerExpect(ServerBase):
    """``expect``, ``counter`` and ``filter``."""

    def expect(
        self,
        obj_type: int,
        attrib: Attributes = None,
        id: Any = None,
        op: int = c.EQ,
        attrop: int = c.PTL_AND,
        attempt: int = 0,
        max_attempts: int | None = None,
        interval: float | None = None,
        count: bool | None = None,
        extend: str | None = None,
        offset: float = 0,
        runas: User = None,
        level: int = logging.INFO,
        msg: str | None = None,
        trigger_sched_cycle: bool = True,
    ) -> bool:
        """Wait until the attributes are as given, and return True; or raise ``PtlExpectError``.

        A value may be ``(operator, value)``, a callable, or a dict to compare with JSON. A key such
        as ``job_state=R`` counts objects. The wait starts after ``offset`` seconds and lasts as
        long as ``max_attempts`` times ``interval``; at each interval, a wait for jobs starts a
        scheduling cycle. ``msg`` goes into the error.
        """
        defaults = functools.partial(default_of, obj_type)
        wanted = Expectation(obj_type, attrib, op, attrop != c.PTL_OR, count, defaults)
        subject = f"{c.PBS_OBJ_MAP.get(obj_type)} {id or ''}".strip()
        self.logger.log(level, "expect: %s: %s", subject, wanted)
        time.sleep(max(offset or 0, 0))
        attempts = self.ptl_conf["max_attempts"] if max_attempts is None else max_attempts
        pace = (self.ptl_conf["attempt_interval"] if interval is None else interval) + _ATTEMPT_COST
        seconds = max(attempts - attempt - 1, 0) * pace + _ATTEMPT_COST
        history: list[tuple[float, str]] = []
        next_cycle = pace - _ATTEMPT_COST
        ended_at = None
        for waited in looks(seconds + _START_SECONDS):
            objects, met, found = self._attempt(obj_type, wanted, id, extend, user_name(runas))
            if met and objects is not None:
                if waited < seconds and self._unconsidered(obj_type, wanted, objects):
                    continue
                self._review(wanted, objects)
                return True
            if not history or history[-1][1] != found:
                self.logger.log(level, "expect: %s: found %s", subject, found)
                history.append((waited, found))
            if waited >= seconds and not (objects and wanted.only_start_pending(objects)):
                break
            if obj_type == c.JOB and wanted.wants_live_job and self._ended(id, objects, history):
                ended_at = waited if ended_at is None else ended_at
                if waited - ended_at >= _GONE_SECONDS:
                    found = "the job has finished or is gone"
                    break
            else:
                ended_at = None
            if obj_type == c.JOB and objects and any(map(is_starting, objects)):
                for mom in self.moms.values():
                    mom._nudge()
            if obj_type == c.JOB and trigger_sched_cycle and next_cycle <= waited < seconds:
                next_cycle = waited + pace
                self._start_cycle()
        words = f"expected on server {self.shortname}: {wanted} {subject} got: {found}"
        error = PtlExpectError(rv=False, rc=1, msg=f"{msg}: {words}" if msg else words)
        error.details = self._explain(obj_type, listed(id)[:1], wanted, waited, history)
        raise error

    def _attempt(
        self, kind: int, wanted: Expectation, id: Any, extend: str | None, user: str | None
    ) -> tuple[list[Status] | None, bool, str]:
        """Look once. Return the objects, or None with no answer; the verdict; what was found."""
        # All of one object is cheap, and suites read what a wait leaves in their Job.
        names = [*wanted.names, _ALSO_READ[kind]] if kind in _ALSO_READ and not id else None
        try:
            objects = [
                status
                for one in listed(id) or [""]
                for status in self._look(kind, one or None, names, extend, user)
            ]
        except PbsStatusError as error:
            return None, False, f"no answer from the server: {' '.join(error.msg)}"
        self.update_attributes(kind, objects)
        return objects, *wanted.judge(objects)

    def _unconsidered(self, kind: int, wanted: Expectation, jobs: list[Status]) -> bool:
        """Return whether a job is queued only because the scheduler has not got to it yet."""
        return (
            kind == c.JOB
            and time.monotonic() - notes.last_request < _FIRST_CYCLE
            and Condition("job_state", c.EQ, "Q") in wanted.conditions
            and any("comment" not in job for job in jobs)
            and self._scheduling()
        )

    def _ended(self, id: Any, jobs: list[Status] | None, history: list[Any]) -> bool:
        if jobs is None or not isinstance(id, str):
            return False
        if jobs:
            return all(job.get("job_state") == "F" for job in jobs)
        return id in self.jobs or len(history) > 1

    def is_history_enabled(self) -> bool:
        """Return whether the server keeps finished jobs."""
        return self._look(c.SERVER)[0].get("job_history_enable") == "True"

    def _scheduling(self) -> bool:
        with contextlib.suppress(PbsStatusError):
            return self._look(c.SERVER, names=["scheduling"])[0].get("scheduling") == "True"
        return False

    def _start_cycle(self) -> None:
        if self._scheduling():
            asked = notes.last_request
            last = self._client.last
            argv = ["qmgr", "-c", "set server scheduling=True"]
            if self._client.request(argv, None).rc:
                self._local.request(argv, None, user=ROOT)
            self._client.last, notes.last_request = last, asked

    def _review(self, wanted: Expectation, objects: list[Status]) -> None:
        """Note a pass that shows nothing."""
        for condition in wanted.conditions:
            if condition.op != c.UNSET or counted(condition.name):
                continue
            if remark := misspelling(condition.name):
                notes.doubt(f"UNSET holds for anything: {remark}")
            elif "." not in condition.name and any(
                key.startswith(f"{condition.name}.") for status in objects for key in status
            ):
                notes.doubt(f"UNSET on {condition.name} says nothing of its resources: name one")

    def _explain(
        self,
        kind: int,
        ids: list[str],
        wanted: Expectation,
        waited: float,
        history: list[tuple[float, str]],
    ) -> str:
        """Return all that is known about a wait that failed."""
        rows = [f"  wanted: {wanted}", f"  found, in {waited:.1f} s of waiting:"]
        rows += [f"    {when:6.1f} s  {found}" for when, found in history[-_CHANGES_SHOWN:]]
        for id in ids:
            with contextlib.suppress(PbsStatusError):
                finished = "x" if kind == c.JOB and self.is_history_enabled() else None
                for status in self._look(kind, id, extend=finished):
                    rows += [f"  comment: {status['comment']}"] if "comment" in status else []
            for daemon in (self, *self.schedulers.values(), *self.moms.values()):
                about = [line.text for line in daemon._log.fresh() if f";{id};" in line.text]
                if about:
                    rows.append(f"  {daemon._kind} log on {daemon.shortname}:")
                    rows += [f"    {text}" for text in about[-_LINES_SHOWN:]]
        return "\n".join(rows)

    def _grouped(
        self,
        obj_type: int | None,
        attrib: Attributes,
        op: int | None,
        attrop: int | None,
        bslist: list[Status] | None,
        **asked: Any,
    ) -> tuple[list[Condition], dict[str, list[Status]]]:
        wanted = conditions(attrib, c.EQ if op is None else op)
        wanted = [counted(condition.name) or condition for condition in wanted]
        if op == c.SET:
            wanted = [Condition(condition.name, c.SET, None) for condition in wanted]
        if bslist is None:
            names = [condition.name for condition in wanted]
            bslist = self.status(c.SERVER if obj_type is None else obj_type, names, **asked)
        return wanted, groups(bslist, wanted, every=attrop == c.PTL_AND)

    def counter(
        self,
        obj_type: int | None = None,
        attrib: Attributes = None,
        id: Any = None,
        extend: str | None = None,
        op: int | None = None,
        attrop: int | None = None,
        bslist: list[Status] | None = None,
        level: int = logging.INFO,
        idonly: bool = True,
        grandtotal: bool = False,
        db_access: Any = None,
        runas: User = None,
        resolve_indirectness: bool = False,
    ) -> dict[str, Any]:
        """Count objects: ``counter(NODE, {"state": "free"})`` gives ``{"state=free": 2}``.

        With ``grandtotal``, sum each attribute instead, sizes in kilobytes.
        """
        if not idonly:
            raise ValueError("counter gives numbers: use filter(idonly=False) for the objects")
        wanted, found = self._grouped(
            obj_type,
            attrib,
            op,
            attrop,
            bslist,
            id=id,
            extend=extend,
            level=level,
            db_access=db_access,
            runas=runas,
            resolve_indirectness=resolve_indirectness,
        )
        if grandtotal:
            return _totals(wanted, found)
        zeros = {label(each, {}): 0 for each in wanted if each.value is not None}
        return zeros | {key: len(members) for key, members in found.items()}

    def filter(
        self,
        obj_type: int | None = None,
        attrib: Attributes = None,
        id: Any = None,
        extend: str | None = None,
        op: int | None = None,
        attrop: int | None = None,
        bslist: list[Status] | None = None,
        idonly: bool = True,
        grandtotal: bool = False,
        db_access: Any = None,
        runas: User = None,
        resolve_indirectness: bool = False,
    ) -> dict[str, Any]:
        """Pick objects: ``filter(NODE, {"state": "free"})`` gives ``{"state=free": [ids]}``.

        With ``idonly=False`` the lists hold the objects' status.
        """
        wanted, found = self._grouped(
            obj_type,
            attrib,
            op,
            attrop,
            bslist,
            id=id,
            extend=extend,
            db_access=db_access,
            runas=runas,
            resolve_indirectness=resolve_indirectness,
        )
        if grandtotal:
            return _totals(wanted, found)
        return {key: [m["id"] if idonly else m for m in members] for key, members in found.items()}


def _totals(wanted: list[Condition], found: dict[str, list[Status]]) -> dict[str, Any]:
    members = {status["id"]: status for group in found.values() for status in group}.values()
    totals: dict[str, Any] = {}
    for condition in wanted:
        for status in members:
            if condition.met_by(status):
                value = amount(value_of(status, condition.name) or "")
                totals[condition.name] = totals.get(condition.name, 0) + (
                    1 if isinstance(value, str) else value
                )
    return totals
