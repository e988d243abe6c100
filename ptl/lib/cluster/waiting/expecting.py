"""Waiting for objects to be as a test expects."""

import contextlib
import logging
import time
from collections.abc import Callable, Container
from dataclasses import dataclass, field
from typing import Any

from ptl.lib.cluster.client.connection import Connection
from ptl.lib.cluster.interventions import START_CYCLE
from ptl.lib.cluster.process.server import ServerDaemon
from ptl.lib.cluster.waiting.evidence import Evidence
from ptl.lib.cluster.waiting.matcher import Expectation, Look, is_starting
from ptl.lib.cluster.waiting.settling import Settling, scheduler_behind
from ptl.lib.core import constants as c
from ptl.lib.core.errors import PbsStatusError, PtlExpectError
from ptl.lib.formats.commands import listed
from ptl.lib.formats.status import Status
from ptl.lib.hosts.base import ROOT

logger = logging.getLogger(__name__)

#: What an attempt takes beside its interval, in the runs that suites were written against.
_ATTEMPT_COST = 0.22
#: How long a MoM may take to report that a job has started. A wait is stretched for that.
_START_SECONDS = 3
#: How long a job must stay finished or gone before a wait for it to be live is given up.
_GONE_SECONDS = 0.5
#: The kinds that can be many, of which only some attributes are read: the wanted ones, and these.
_ALSO_READ = {c.JOB: ["comment", "job_state"], c.NODE: ["pcpus"]}
#: A server lists what it has assigned only once a job has used it, which may be another test's.
_NONE_ASSIGNED = {f"resources_assigned.{name}": "0" for name in ("ncpus", "nodect", "mpiprocs")}
_NONE_ASSIGNED |= {f"resources_assigned.{name}": "0kb" for name in ("mem", "vmem")}
#: The kinds that PBS changes by itself, after it has answered a request.
_ACTED_ON = (c.JOB, c.NODE, c.HOST, c.RESV)
#: And what it changes so of a server or a queue.
_TOTALS = ("total_jobs", "state_count", "resources_assigned")
_CHANGES_SHOWN = 8
_LINES_SHOWN = 4


class _Nudges:
    """What is done to PBS during a wait for jobs, to save waiting for its own timers."""

    def __init__(self, server: ServerDaemon, interval: float, last_cycle: float) -> None:
        self._server = server
        self._pace = interval + _ATTEMPT_COST
        self._next_cycle = interval
        self._last_cycle = last_cycle

    def after_look(self, waited: float, jobs: list[Status]) -> None:
        server = self._server
        for mom in server.moms if any(map(is_starting, jobs)) else ():
            mom.nudge()
        if self._next_cycle <= waited < self._last_cycle:
            # Where waiting is free, the cycles would be most of a long wait's cost.
            self._next_cycle = waited + max(self._pace, waited / 10 * server.context.clock.skips)
            _start_cycle(server)


def _start_cycle(server: ServerDaemon) -> bool:
    """Have the scheduler look at the jobs, unless scheduling is off; return whether it will."""
    connection, argv = server.connection, ["qmgr", "-c", "set server scheduling=True"]
    with contextlib.suppress(PbsStatusError):
        if connection.setting("scheduling") == "True" and server.context.intervene(
            START_CYCLE, server
        ):
            return not (connection.client.run(argv).rc and connection.local.run(argv, ROOT).rc)
    return False


@dataclass
class Wait:
    """One ``expect``: which objects, as whom, and what they should be."""

    server: ServerDaemon
    connection: Connection
    settling: Settling
    kind: int
    wanted: Expectation
    evidence: Evidence
    id: Any
    extend: str | None
    user: str | None
    level: int
    #: The jobs that are known to have existed.
    known: Container[str]
    #: Hears the objects at each look.
    seen: Callable[[int, list[Status]], None]
    #: Hears how long it has waited, after each look that is followed by another.
    missed: Callable[[float], None] = lambda waited: None
    #: Each change in what was found, with its time.
    _history: list[tuple[float, str]] = field(default_factory=list)
    _ended_at: float | None = None
    _last: Look = field(default_factory=dict)

    @property
    def _subject(self) -> str:
        return f"{c.PBS_OBJ_MAP.get(self.kind)} {self.id or ''}".strip()

    @property
    def _on_amounts(self) -> bool:
        """Whether it only compares the server's values, and asks nothing about what is set."""
        conditions = self.wanted.conditions
        asks = any(each.op in (c.SET, c.UNSET) or each.value is None for each in conditions)
        return self.kind == c.SERVER and not asks

    @property
    def _acted_on(self) -> bool:
        return self.kind in _ACTED_ON or any(n.startswith(_TOTALS) for n in self.wanted.names)

    def run(
        self, offset: float, attempts: int, interval: float, cycles: bool, msg: str | None
    ) -> None:
        """Return once the objects are as wanted, or raise ``PtlExpectError``."""
        logger.log(self.level, "expect: %s: %s", self._subject, self.wanted)
        time.sleep(max(offset, 0))
        seconds = max(attempts - 1, 0) * (interval + _ATTEMPT_COST) + _ATTEMPT_COST
        nudges = _Nudges(self.server, interval, seconds if cycles else 0)
        for waited in self.server.context.looks(seconds + _START_SECONDS):
            objects, met, found = self._settled_look(cycles)
            if met and objects is not None:
                return
            if not self._history or self._history[-1][1] != found:
                logger.log(self.level, "expect: %s: found %s", self._subject, found)
                self._history.append((waited, found))
            if waited >= seconds and not (objects and self.wanted.only_start_pending(self._last)):
                break
            if self._server_gone(objects):
                found = "the server is not running"
                break
            if self._hopeless(objects, waited):
                found = "the job has finished or is gone"
                break
            if self.kind == c.JOB:
                nudges.after_look(waited, objects or [])
            self.missed(waited)
        words = f"expected on server {self.server.shortname}: {self.wanted} {self._subject}"
        words += f" got: {found}"
        error = PtlExpectError(rv=False, rc=1, msg=f"{msg}: {words}" if msg else words)
        error.details = self._explain(waited)
        raise error

    def _look(self) -> tuple[list[Status] | None, bool, str]:
        """Look once. Return the objects, or None with no answer; the verdict; what was found."""
        kind, ids = self.kind, listed(self.id)
        # All of one object is cheap, and suites read what a wait leaves in their Job.
        names = (
            list(dict.fromkeys([*self.wanted.names, *_ALSO_READ[kind]]))
            if kind in _ALSO_READ and not self.id
            else None
        )
        try:
            self._last = dict(self._fetch(one, names) for one in ids or [""])
        except PbsStatusError as error:
            return None, False, f"no answer from the server: {' '.join(error.msg)}"
        objects = [status for found in self._last.values() for status in found]
        self.seen(kind, objects)
        if self._on_amounts:
            self._last = {
                id: [_NONE_ASSIGNED | each for each in own] for id, own in self._last.items()
            }
        self.evidence.note_look(self.wanted.names, objects)
        met, words = self.wanted.judge(self._last)
        if met:
            gone = (id for id, found in self._last.items() if id and not found)
            self.evidence.require_existed(kind, [id for id in gone if id not in self.known])
        return objects, met, words

    def _fetch(self, id: str, names: list[str] | None) -> tuple[str, list[Status]]:
        found = self.connection.look(self.kind, id or None, names, self.extend, self.user)
        # To qstat a queue's name stands for its jobs, and having none is no fault of the id.
        by_queue = self.kind == c.JOB and id and not found and not id[0].isdigit()
        return "" if by_queue and self.connection.look(c.QUEUE, id) else id, found

    def _settled_look(self, cycles: bool) -> tuple[list[Status] | None, bool, str]:
        """Look, and if what is found could hold merely because it is early, look again later."""
        objects, met, found = self._look()
        if not met:
            return objects, met, found
        if not self.wanted.could_be_early:
            if self._history or not self._acted_on:
                return objects, met, found
            # It held from the first, so the test's last request may be about to undo it.
            self.settling.briefly(self.server, listed(self.id) if self.kind == c.JOB else None)
            return self._look()
        jobs = (objects or []) if self.kind == c.JOB else []
        self.settling.wait(starts=False)
        queued = any(job.get("job_state") == "Q" for job in jobs) and self.wanted.reads_run
        if queued and cycles and scheduler_behind(self.server) and _start_cycle(self.server):
            self.settling.wait(starts=False)
        objects, met, found = self._look()
        if met and self.id and self.kind == c.JOB and any(map(is_starting, objects or ())):
            self.settling.wait(starts=True)
            objects, met, found = self._look()
        if met and self.wanted.undone_by_starts(self._last):
            return objects, False, f"{found}, but jobs are starting"
        return objects, met, found

    def _server_gone(self, objects: list[Status] | None) -> bool:
        """Return whether the server has no process, and none to take over from it."""
        server = self.server
        return objects is None and "PBS_SECONDARY" not in server.conf and not server.instances()

    def _hopeless(self, jobs: list[Status] | None, waited: float) -> bool:
        """Return whether the one job that should be live has ended, and stayed so."""
        ended = self.kind == c.JOB and self.wanted.wants_live_job and isinstance(self.id, str)
        if jobs:
            ended &= all(job.get("job_state") == "F" for job in jobs)
        else:
            ended = ended and jobs is not None and (self.id in self.known or len(self._history) > 1)
        if not ended or self._ended_at is None:
            self._ended_at = waited if ended else None
            return False
        return waited - self._ended_at >= _GONE_SECONDS

    def _explain(self, waited: float) -> str:
        """Return all that is known about a wait that failed."""
        rows = [f"  wanted: {self.wanted}", f"  found, in {waited:.1f} s of waiting:"]
        rows += [f"    {when:6.1f} s  {found}" for when, found in self._history[-_CHANGES_SHOWN:]]
        for id in listed(self.id)[:1]:
            with contextlib.suppress(PbsStatusError):
                finished = self.connection.with_history() if self.kind == c.JOB else None
                for status in self.connection.look(self.kind, id, extend=finished):
                    rows += [f"  comment: {status['comment']}"] if "comment" in status else []
            for daemon in (self.server, *self.server.schedulers.values(), *self.server.moms):
                if about := [line.text for line in daemon.log.fresh() if f";{id};" in line.text]:
                    rows.append(f"  {daemon.kind} log on {daemon.shortname}:")
                    rows += [f"    {text}" for text in about[-_LINES_SHOWN:]]
        return "\n".join(rows)
