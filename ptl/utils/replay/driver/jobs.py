"""The workload's jobs in PBS: what is due for each, and what has become of it."""

import contextlib
import heapq
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

from ptl.lib.core.units import duration_seconds
from ptl.lib.formats.commands import QSUB_DEFAULTS
from ptl.utils.replay.driver import records
from ptl.utils.replay.driver.health import Crash
from ptl.utils.replay.driver.mom import SLOWEST, Mom
from ptl.utils.replay.driver.pbs import Pbs, Refused
from ptl.utils.replay.driver.setting_up import Setup
from ptl.utils.replay.driver.tails import Tail
from ptl.utils.replay.orders import News, Orders
from ptl.utils.replay.workload.accounting import short_id
from ptl.utils.replay.workload.model import Submission, Task

_ALWAYS = {
    **QSUB_DEFAULTS,
    "executable": "/bin/true",
    "Mail_Points": "n",
    "Keep_Files": "oe",
    # Only if a job has files to stage does the mock MoM cancel its timer, which would else end
    # whichever job is next in that memory. Nothing is copied.
    "stageout": "none@localhost:/dev/null",
}
#: Every mock job succeeds, so what waits for one that failed must wait for the opposite.
_OPPOSITE = {"afterok": "afternotok", "afternotok": "afterok"}
_START = re.compile(r" start=(\d+)")
_WALLTIME = re.compile(r" Resource_List\.walltime=([\d:]+)")
_ENDING_SECONDS = 600
#: Of one second's ends, and of its arrivals, so many are each seen by a cycle before the next.
#: Nodes that come free at once go to wide jobs, where narrow ones would have taken them one by one.
_APART = 3
_NOTES = {
    "displaced": "{} jobs that were running at the start could not be put on their nodes. "
    "They waited, and ran from their beginning.",
    "killed": "{} jobs were killed at a walltime that is shorter than the one they had.",
    "cut": f"{{}} jobs ended early: a mock job can't last more than {SLOWEST} times its walltime, "
    "with any time that it is suspended.",
}


class _Step(IntEnum):
    """What can be due, in its order within one second."""

    END = 0
    SUBMIT = 1
    PLACE = 2
    DELETE = 3
    #: These only stop the clock: for a job's start time, and to see a job go.
    WAKE = 4
    ENDED = 5


_Group = list[tuple[_Step, Any]]


@dataclass(eq=False)
class _Running:
    """One start of a job or subjob."""

    id: str
    task: Task
    #: How long it is to run, and how much of that it had run by ``since``.
    length: int
    #: When it last started or resumed; None while it is suspended.
    since: int | None
    ran: int = 0

    def used(self, now: int) -> int:
        return self.ran + (0 if self.since is None else now - self.since)


def _parent(id: str) -> str:
    return re.sub(r"\[.*", "[]", short_id(id))


def _busy(job: Submission) -> str | None:
    known = [task for task in job.tasks if task.cput is not None and task.run_time]
    if not known:
        return None
    share = sum(task.cput or 0 for task in known) / sum(task.run_time for task in known)
    return f"{max(share, 0.0001):.4f}"


class Jobs:
    """Adds to ``news`` as things happen."""

    def __init__(self, pbs: Pbs, orders: Orders, setup: Setup, mom: Mom, news: News) -> None:
        self._pbs, self._orders, self._setup, self.news = pbs, orders, setup, news
        self._mom = mom
        self._accounting = Tail(pbs.home / "server_priv" / "accounting")
        self._agenda: list[tuple[int, _Step, int, Any]] = []
        self._serial = itertools.count()
        self._by_id = {job.id: job for job in orders.workload.jobs}
        #: PBS's full id for each of the workload's that it accepted; and back, by its short one.
        self._ids: dict[str, str] = {}
        self._submitted: dict[str, Submission] = {}
        #: These are by PBS's short id: the jobs and subjobs that wait, and those that have started.
        self._waiting: dict[str, Task] = {}
        self._running: dict[str, _Running] = {}
        #: When each that is on its way out was stopped, and when the MoM was last reminded.
        self._ending: dict[str, int] = {}
        self._woken = 0
        #: When each was suspended that the MoM may yet report as running, by its full id.
        self._suspended: dict[str, int] = {}
        self._counts: Counter[str] = Counter()
        #: When a job last started, and when the last arrives.
        self.last_start = 0
        self.last_arrival = max([orders.workload.start, *(j.arrival for j in self._by_id.values())])
        for job in orders.workload.jobs:
            self._plan(job.arrival, _Step.SUBMIT, job)

    @property
    def any_running(self) -> bool:
        """Whether a job is running or suspended."""
        return bool(self._running)

    @property
    def any_waiting(self) -> bool:
        """Whether a job has yet to start, or to resume."""
        return bool(self._waiting) or any(run.since is None for run in self._running.values())

    def next_due(self) -> int | None:
        """Return when there is next something to do."""
        while self._agenda:
            when, step, _, subject = self._agenda[0]
            stale = step == _Step.ENDED and not self._ending
            if not stale and (step != _Step.END or self._ends_at(subject, when)):
                return when
            heapq.heappop(self._agenda)
        return None

    def take_due(self, now: int, cycles: bool) -> list[_Group]:
        """Return what is due, in groups for ``carry_out``. With ``cycles``, one follows each."""
        due = []
        while (when := self.next_due()) is not None and when <= now:
            due.append(heapq.heappop(self._agenda)[1::2])

        def split(step: _Step) -> list[_Group]:
            found, apart = [each for each in due if each[0] == step], _APART * cycles
            return [*([each] for each in found[:apart]), found[apart:]]

        first, *ends = split(_Step.END)
        first += [each for each in due if each[0] not in (_Step.END, _Step.SUBMIT)]
        return list(filter(None, [first, *ends, *split(_Step.SUBMIT)]))

    def carry_out(self, due: _Group, now: int) -> None:
        """Do one group of what is due."""
        # The cycle that followed an earlier group may have preempted a job.
        ends = (run for step, run in due if step == _Step.END and self._ends_at(run, now))
        self._stop([run.id for run in ends], now)
        for step, subject in due:
            if step == _Step.SUBMIT:
                self._submit(subject)
            elif step == _Step.PLACE:
                self._place(*subject)
            elif step == _Step.DELETE:
                self._delete(subject)
            elif step == _Step.WAKE:
                self._pbs.wake()

    def follow(self, now: int, rests: bool) -> bool:
        """Take in what PBS has done, and return whether it has been given more to do."""
        for file, line in self._accounting.read():
            _, kind, id, *_ = [*line.split(";", 3), "", ""]
            plain = records.plain(line, self._setup.hosts)
            self.news.records.append((file, self._follow(kind, id, plain, now)))
        if unwanted := self._mom.unwanted():
            self._stop(unwanted, now)
            return True
        if rests:
            self._keep_suspended(now)
        if not (rests and self._ending):
            return False
        id, since = next(iter(self._ending.items()))
        if now > since + _ENDING_SECONDS:
            raise Crash(f"PBS did not end its job {id} in {_ENDING_SECONDS} s.")
        if self._woken == now:
            return False
        self._woken = now
        self._plan(now + 1, _Step.ENDED, None)
        self._mom.wake()
        return True

    def reasons(self) -> dict[str, str]:
        """Return the comment of each job that waits, by the workload's id."""
        stuck = set(map(_parent, (*self._waiting, *self._running)))
        found = self._pbs.status("job", "comment", "job_state", "depend")
        return {
            self._submitted[short_id(id)].id: _reason(job)
            for id, job in found.items()
            if short_id(id) in stuck
        }

    def notes(self) -> Iterator[str]:
        """Yield the ways in which jobs did not follow the log."""
        return (_NOTES[kind].format(count) for kind, count in self._counts.items())

    # What users do.

    def _plan(self, when: int, step: _Step, subject: object) -> None:
        heapq.heappush(self._agenda, (when, step, next(self._serial), subject))

    def _tasks(self, job: Submission) -> Iterator[tuple[str, Task]]:
        """Yield PBS's full id for each of a job's tasks."""
        id = self._ids[job.id]
        return ((id.replace("[]", f"[{task.index}]"), task) for task in job.tasks)

    def _attributes(self, job: Submission) -> dict[str, str]:
        own = {
            "Job_Name": job.name or "STDIN",
            "group_list": job.group,
            "project": job.project,
            "Account_Name": job.account,
            "array_indices_submitted": job.indices,
            "Execution_Time": job.eligible and str(job.eligible),
            "depend": ",".join(self._dependencies(job)),
            **{f"Resource_List.{name}": value for name, value in job.resources.items()},
            f"Resource_List.{records.BUSY}": self._setup.counts_cput and _busy(job),
        }
        return {**_ALWAYS, **{name: value for name, value in own.items() if value}}

    def _dependencies(self, job: Submission) -> Iterator[str]:
        """Yield those that are not yet met. PBS deletes a job that names one that has gone."""
        for kind, name in job.depend:
            if id := self._ids.get(name):
                failed = any(task.exit_status for task in self._by_id[name].tasks)
                mock = _OPPOSITE.get(kind, kind) if failed else kind
                if mock == "afternotok" or self._pbs.status("job", "job_state", id=id):
                    yield f"{mock}:{id}"

    def _submit(self, job: Submission) -> None:
        try:
            id = self._ids[job.id] = self._pbs.submit(job.user, job.queue, self._attributes(job))
        except Refused as error:
            self.news.refused[job.id] = str(error)
            self.news.done += len(job.tasks)
            return
        self._submitted[short_id(id)] = job
        self.news.ids[short_id(id)] = job.id
        for each, task in self._tasks(job):
            self._waiting[short_id(each)] = task
            if task.start is not None and task.start < self._orders.workload.start:
                self._plan(max(task.start, job.arrival), _Step.PLACE, (each, task.exec_vnode))
        if job.eligible:
            self._plan(job.eligible, _Step.WAKE, None)
        if job.deleted is not None:
            self._plan(job.deleted, _Step.DELETE, job)

    def _place(self, id: str, exec_vnode: str) -> None:
        try:
            self._pbs.run(id, exec_vnode)
        except Refused:
            self._counts["displaced"] += 1

    def _delete(self, job: Submission) -> None:
        ids = [id for id, _ in self._tasks(job) if short_id(id) in self._waiting]
        for id in [self._ids[job.id]] if len(ids) == len(job.tasks) else ids:
            self._pbs.delete(id)
        for id in ids:
            self._forget(short_id(id))

    # What PBS does.

    def _ends_at(self, run: _Running, when: int) -> bool:
        current = (
            self._running.get(short_id(run.id)) is run and short_id(run.id) not in self._ending
        )
        return current and run.since is not None and run.used(when) >= run.length

    def _stop(self, ids: list[str], now: int) -> None:
        for id in map(short_id, ids):
            if id in self._running:
                self._ending.setdefault(id, now)
                self._woken = 0
        self._mom.end(ids)

    def _keep_suspended(self, now: int) -> None:
        """Undo a report that the MoM was holding, in which it calls a suspended job running."""
        for id, since in list(self._suspended.items()):
            if now > since:
                with contextlib.suppress(Refused):
                    self._pbs.signal(id, "resume")  # From a user, that only leaves it to a cycle.
            if now >= since + self._setup.hold:
                del self._suspended[id]

    def _forget(self, id: str) -> None:
        self.news.done += self._waiting.pop(id, None) is not None

    def _follow(self, kind: str, full_id: str, line: str, now: int) -> str:
        """Act on a record, and return it as it is to be kept."""
        id = short_id(full_id)
        run = self._running.get(id)
        if kind == "S" and id in self._waiting:
            self._started(full_id, line)
        elif run and kind == "z":
            run.ran, run.since = run.used(now), None
            self._suspended[full_id] = now
        elif run and kind == "r":
            run.since = self.last_start = now
            self._suspended.pop(full_id, None)
            self._plan(now + run.length - run.ran, _Step.END, run)
        elif run and kind == "R":
            self._waiting[id] = self._running.pop(id).task
            self._ending.pop(id, None)
        elif run and kind == "E":
            del self._running[id]
            self.news.done += 1
            ran = min(run.used(now), run.length)
            if not self._ending.pop(id, None) and ran < run.length - 1:
                self._counts["cut"] += 1
            return records.ended(line, run.task, ran)
        elif kind in ("A", "D") and id in self._submitted:
            for each, _ in self._tasks(self._submitted[id]):
                self._forget(short_id(each))
        return line

    def _started(self, id: str, line: str) -> None:
        task = self._waiting.pop(short_id(id))
        start = self.last_start = int(_START.findall(line)[-1])
        length = task.run_time
        asked = self._submitted[_parent(id)].resources.get("walltime")
        if given := _WALLTIME.search(line):
            limit = duration_seconds(given[1])
            if limit < length and (asked is None or limit < duration_seconds(asked)):
                length = limit
                self._counts["killed"] += 1
        self._running[short_id(id)] = run = _Running(id, task, length, start)
        self._plan(start + length, _Step.END, run)


def _reason(job: dict[str, str]) -> str:
    if job["job_state"] == "H" and "depend" in job:
        return "Held for a job that it depends on"
    return job.get("comment", f"Its state is {job['job_state']}, and it has no comment")
