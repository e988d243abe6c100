"""From all the jobs of a source to those of a period, with what is unknown filled in."""

import statistics
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from ptl.utils.analysis.lives.holdings import amount
from ptl.utils.replay.workload.model import MOST_JOBS, Gap, Submission, Task, WorkloadError

UNKNOWN_TIME = "Had not ended when the log stops: their run time is estimated from other jobs'"
DELETED_UNRUN = (
    "Were deleted before they ran: they are deleted at the same time, and run for an estimated "
    "time if they start before it"
)
NEVER_ELIGIBLE = "Were held for as long as the log shows them: they are left out"
HELD = (
    "Became eligible late, for a hold, a start time or a dependency that the log does not give: "
    "they become eligible at the same time"
)
RENUMBERED = "Are arrays whose remaining indices are no range: those are numbered again"

#: How long after its parents' end a job may become eligible, with nothing else holding it.
_SOON = 60
#: How long after its creation a job may become eligible, with nothing holding it.
_ROUTING = 1
_DEFAULT_RUN_TIME = 3600


@dataclass(slots=True)
class Draft:
    """A job as its source has it. An ``estimated`` task has only its run time so far."""

    job: Submission
    flaws: frozenset[str] = field(default_factory=frozenset)
    #: Whether the source never shows it as eligible.
    held: bool = False


def refuse_past_limit(count: int) -> None:
    """Refuse a workload of more jobs than ``MOST_JOBS``."""
    if count > MOST_JOBS:
        raise WorkloadError(
            f"a replay takes at most {MOST_JOBS:,} jobs: choose a period with --from and --to"
        )


def _walltime(job: Submission) -> float | None:
    return amount(job.resources.get("walltime", ""))


class _Estimator:
    """Gives a task the run time of its array's others, or else the usual share of its walltime."""

    def __init__(self, jobs: Iterable[Submission]) -> None:
        ended = [(t.run_time, _walltime(j)) for j in jobs for t in j.tasks if not t.estimated]
        self._share = statistics.median([min(t / limit, 1) for t, limit in ended if limit] or [1])
        self._usual = statistics.median([t for t, _ in ended] or [_DEFAULT_RUN_TIME])

    def filled(self, job: Submission, tasks: Sequence[Task]) -> list[Task]:
        if not any(task.estimated for task in tasks):
            return list(tasks)
        walltime = _walltime(job)
        others = [task.run_time for task in job.tasks if not task.estimated]
        guess = statistics.median(others or [walltime * self._share if walltime else self._usual])
        return [
            replace(task, run_time=max(task.run_time + 1, round(guess))) if task.estimated else task
            for task in tasks
        ]


def _is_over(job: Submission, task: Task, start: int) -> bool:
    if task.start is None:
        return job.deleted is not None and job.deleted < start
    return task.start < start and not task.estimated and not task.running_at(start)


def _as_range(tasks: list[Task]) -> list[Task]:
    """Return tasks whose indices ``qsub -J`` can name. It takes no array of one."""
    indices = [task.index for task in tasks if task.index is not None]
    if len(indices) < 2:
        return [replace(task, index=None) for task in tasks] if indices else tasks
    if indices == list(range(indices[0], indices[-1] + 1, indices[1] - indices[0])):
        return tasks
    return [replace(task, index=index) for index, task in enumerate(tasks, indices[0])]


def _released(depend: Iterable[tuple[str, str]], jobs: dict[str, Submission]) -> int:
    """Return when these dependencies were really met."""
    times = (t.start if how == "after" else t.end for how, on in depend for t in jobs[on].tasks)
    return max((when or 0 for when in times), default=0)


def cut(drafts: Sequence[Draft], start: int, end: int) -> tuple[tuple[Submission, ...], list[Gap]]:
    """Return the jobs that were there between these times, and what is lacking in them."""
    estimator = _Estimator(draft.job for draft in drafts)
    jobs: dict[str, Submission] = {}
    flaws: Counter[str] = Counter()
    # Of jobs that arrive in the same second, the one with the lower number came first.
    for draft in sorted(drafts, key=lambda d: (d.job.arrival, _number(d.job.id))):
        job, own = draft.job, set(draft.flaws)
        left = [task for task in job.tasks if not _is_over(job, task, start)]
        if job.arrival > end or not left:
            continue
        depend = tuple(pair for pair in job.depend if pair[1] in jobs)
        if draft.held and not depend:
            flaws[NEVER_ELIGIBLE] += 1
            continue
        eligible = job.eligible
        met = _released(depend, jobs) + _SOON if depend else 0
        if eligible and eligible <= max(job.arrival + _ROUTING, met):
            eligible = None
        if eligible and eligible > start:
            own.add(HELD)
        for task in left:
            if task.estimated:
                own.add(DELETED_UNRUN if job.deleted and task.start is None else UNKNOWN_TIME)
        tasks = _as_range(estimator.filled(job, left))
        if len(tasks) > 1 and [t.index for t in tasks] != [t.index for t in left]:
            own.add(RENUMBERED)
        jobs[job.id] = replace(job, tasks=tuple(tasks), depend=depend, eligible=eligible)
        flaws.update(own)
    gaps = [Gap(text, count) for text, count in sorted(flaws.items(), key=lambda f: (-f[1], f[0]))]
    return tuple(jobs.values()), gaps


def _number(name: str) -> tuple[int, str]:
    digits = name.partition("[")[0]
    return len(digits), digits
