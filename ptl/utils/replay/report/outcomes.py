"""What became of each job of a workload: really, or in a replay."""

import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from ptl.utils.analysis.lives.files import records
from ptl.utils.analysis.lives.follow import Lives
from ptl.utils.analysis.lives.holdings import summed
from ptl.utils.analysis.lives.model import ABORTED, ENDED, UNFINISHED, Job
from ptl.utils.analysis.reading.sources import ACCOUNTING, Finder
from ptl.utils.replay.report.run import COMPLETE, Run
from ptl.utils.replay.workload.accounting import cpus_of, short_id
from ptl.utils.replay.workload.model import Stay, Submission, Task, Workload

#: ``DELETED``: by its owner, as in the log. ``UNREACHED``: the replay, or the log, stops first.
RAN, CUT_SHORT, REFUSED, NEVER_RAN = "ran", "cut_short", "refused", "never_ran"
DELETED, UNREACHED = "deleted", "unreached"
FATES = (RAN, CUT_SHORT, REFUSED, NEVER_RAN, DELETED, UNREACHED)

#: A job that is shorter than this has the slowdown that one of this length would.
SHORTEST = 10
#: The seconds by which a replay may miss a time.
PRECISION = 10


@dataclass(slots=True)
class Outcome:
    """One plain job's, or one array index's."""

    job: Submission
    task: Task
    fate: str
    reason: str = ""
    #: The start of its last run, and when it left the server.
    start: float | None = None
    left: float = math.inf
    #: When it had arrived, and nothing held it any more.
    ready: float = math.inf

    @property
    def wait(self) -> float:
        """The seconds from being ready to starting. Without a start there is no end to it."""
        return math.inf if self.start is None else self.start - self.ready

    @property
    def slowdown(self) -> float:
        """Bounded slowdown: the time from being ready to ending, over the run time."""
        if self.start is None:
            return math.inf
        seconds = min(self.task.run_time, self.left - self.start)
        return max((self.left - self.ready) / max(seconds, SHORTEST), 1)


@dataclass
class History:
    """Each outcome by ``Submission.task_id``, and the CPUs that jobs were given."""

    outcomes: dict[str, Outcome]
    cpus: list[Stay]

    def backlog(self) -> Iterator[Stay]:
        """Yield the time for which each job was ready and had not started."""
        for each in self.outcomes.values():
            until = each.left if each.start is None else each.start
            if each.fate != REFUSED and each.ready < until:
                yield each.ready, until, 1


def real_history(workload: Workload) -> History:
    """Return what the workload's source says happened."""
    outcomes = []
    cpus: list[Stay] = []
    for job in workload.jobs:
        for task in job.tasks:
            cpus += task.stays
            if task.start is None:
                fate = DELETED if job.deleted else UNREACHED
                outcomes.append(Outcome(job, task, fate, left=job.deleted or math.inf))
                continue
            end = task.start + task.run_time
            outcomes.append(Outcome(job, task, RAN, start=task.start, left=task.end or end))
            if not task.stays:
                cpus.append((task.start, end, summed(task.exec_vnode).get("ncpus", job.ncpus)))
    return History(_with_readiness(outcomes), cpus)


def replayed_history(run: Run) -> History:
    """Return what a replay's accounting logs say happened."""
    tasks = {job.task_id(task): (job, task) for job in run.workload.jobs for task in job.tasks}
    found: dict[str, Outcome] = {}
    cpus: list[Stay] = []
    for job in _jobs(run):
        number, bracket, index = short_id(job.id).partition("[")
        name = run.ids.get(number + "[]" * bool(bracket), "")
        name = re.sub(r"\[\]$", bracket + index, name) if bracket else name
        if name in tasks:
            found[name] = _outcome(run, *tasks[name], job)
        for each in job.runs:
            if each.ending == UNFINISHED:
                # The log of a run that was cut off stops before the replay does.
                each.phases[-1].end = max(run.reached, each.phases[-1].start)
            cpus += cpus_of(each)
    outcomes = (found.get(name) or _outcome(run, *pair, None) for name, pair in tasks.items())
    return History(_with_readiness(outcomes), cpus)


def _jobs(run: Run) -> Iterable[Job]:
    if not any(run.accounting.glob("*")):
        return ()
    return Lives().read(records(Finder().files([str(run.accounting)], ACCOUNTING)))


def _outcome(run: Run, job: Submission, task: Task, life: Job | None) -> Outcome:
    last = life.runs[-1] if life and life.runs else None
    if last and last.ending == ENDED:
        if last.walltime + PRECISION < task.run_time:
            reason = f"It was ended after {last.walltime:.0f} s of its {task.run_time} s"
            return Outcome(job, task, CUT_SHORT, reason, last.start, last.end)
        return Outcome(job, task, RAN, "", last.start, last.end)
    if job.id in run.refused:
        return Outcome(job, task, REFUSED, run.refused[job.id], left=job.arrival)
    left = life.end if life and life.end else math.inf
    known_until = math.inf if run.status == COMPLETE else run.reached
    if job.deleted and job.deleted <= known_until and task.start is None and not last:
        return Outcome(job, task, DELETED, left=min(left, job.deleted))
    if run.status != COMPLETE and left == math.inf:
        return Outcome(job, task, UNREACHED, start=last.start if last else None)
    if life and life.outcome == ABORTED:
        reason = "PBS deleted it, as it does when a dependency can't be met or no queue takes a job"
    elif last:
        reason = f"It started, and never ended. {run.waiting.get(job.id, '')}".strip()
    else:
        reason = run.waiting.get(job.id) or "It has no start in the log, and PBS gave no reason"
    return Outcome(job, task, NEVER_RAN, reason, left=left)


def _with_readiness(outcomes: Iterable[Outcome]) -> dict[str, Outcome]:
    """Work out when each was ready. Parents come first."""
    found = {}
    began: dict[str, float] = {}
    ended: dict[str, float] = {}
    for each in outcomes:
        job, start = each.job, each.left if each.start is None else each.start
        met = ((began if how == "after" else ended).get(on, 0) for how, on in job.depend)
        each.ready = max(job.arrival, job.eligible or 0, *met)
        if each.start is not None:
            each.ready = min(each.ready, each.start)
        began[job.id] = min(began.get(job.id, math.inf), start)
        ended[job.id] = max(ended.get(job.id, 0), each.left)
        found[job.task_id(each.task)] = each
    return found
