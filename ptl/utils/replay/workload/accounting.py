"""The jobs of accounting logs, as they were submitted."""

import math
import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from ptl.lib.formats.accounting import Record
from ptl.utils.analysis.lives.follow import Lives
from ptl.utils.analysis.lives.holdings import amount
from ptl.utils.analysis.lives.model import CHECKPOINTED, ENDED, LOST, UNFINISHED, Job, Run
from ptl.utils.analysis.lives.model import request_in as logged_request
from ptl.utils.replay.workload.cutting import Draft, refuse_past_limit
from ptl.utils.replay.workload.model import Stay, Submission, Task
from ptl.utils.replay.workload.requests import request
from ptl.utils.replay.workload.sizing import Sizes

NO_Q = "Have no Q record, which alone gives dependencies and routing"
RAN_AGAIN = "Were requeued: only their last run is replayed"
SUSPENDED = "Were suspended: they last as long as they ran"
SHRUNK = "Released nodes early: they keep all of them to the end"
ALTERED = "Were altered with qalter: they arrive with the request that they ran with"
RESERVED = (
    "Were in reservations, which are not made again: they go to the default queue, and are "
    "eligible from their real start"
)
END_LOST = "Have no end in the log: they end at their walltime, or where records are missing"
ODD_DEPEND = "Had a before or runone dependency, which is left out"
INDEX_LOST = (
    "Are arrays with indices that were deleted unrun, or have no record: those are left out"
)
NO_OWNER = "Have no user or no times in the log: they are left out"

_AFTER = ("after", "afterok", "afternotok", "afterany")
_RANGE = re.compile(r"(\d{1,9})-(\d{1,9})(?::([1-9]\d{0,8}))?(?:%\d+)?")
_INDEX = re.compile(r"\[(\d{1,9})\]")
#: A run that the clock makes this much longer than its walltime was suspended. Staging is shorter.
_STAGING = 600
_UNRUN = Task(0, estimated=True)


def short_id(name: str) -> str:
    """Return a job's id without its server."""
    return name.partition(".")[0]


def run_time(run: Run) -> float:
    """Return for how long a run held its nodes. Older logs have no records of suspension."""
    clock = sum(phase.seconds for phase in run.phases if not phase.suspended)
    return run.walltime if run.walltime and clock > run.walltime + _STAGING else clock


def cpus_of(run: Run) -> list[Stay]:
    """Return the CPUs that a run was given, while it was not suspended."""
    return [(p.start, p.end, p.allotted.get("ncpus", 0)) for p in run.phases if not p.suspended]


@dataclass
class _Array:
    """An array's own records, if the log has them, and its subjobs."""

    parent: Draft | None = None
    #: How many indices it had, and those that may have yet to run.
    size: int = 0
    indices: range = range(0)
    ended: float | None = None
    subjobs: dict[int, Draft] = field(default_factory=dict)


class Reader:
    """Turns records into drafts. It keeps only the jobs that were there between two times."""

    def __init__(self, start: float, end: float) -> None:
        self.lives, self.sizes = Lives(), Sizes()
        #: The log's offset from UTC, at a time in each hour. Stamps must be read as UTC.
        self.offsets: dict[float, float] = {}
        #: When each job with ``NO_OWNER`` came and went.
        self.left_out: list[tuple[float, float]] = []
        self._start, self._end = start, end
        self._first_queues: dict[str, str] = {}
        self._plain: dict[tuple[str, int], Draft] = {}
        self._arrays: dict[str, list[_Array]] = {}
        self._count = 0

    def read(self, records: Iterable[Record]) -> list[Draft]:
        """Return the jobs, each with an id of its own."""
        for job in self.lives.read(self._watched(records)):
            self._take(job)
        arrays = (array for each in self._arrays.values() for array in each)
        drafts = [*self._plain.values(), *filter(None, map(self._joined, arrays))]
        times: Counter[str] = Counter()
        for draft in sorted(drafts, key=lambda draft: draft.job.arrival):
            name = draft.job.id
            times[name] += 1
            if times[name] > 1:
                draft.job = replace(
                    draft.job, id=re.sub(r"(?=\[)|$", f"~{times[name]}", name, count=1)
                )
        return drafts

    def _watched(self, records: Iterable[Record]) -> Iterator[Record]:
        timeline, sampled = self.lives.timeline, 0.0
        for record in records:
            if record.type == "Q":
                self._first_queues.setdefault(record.id, record.fields.get("queue", ""))
            yield record
            if record.type in "QSE" and abs(record.time - sampled) >= 900:
                # Only a record with its own time in it has told the timeline anything.
                when = record.time + timeline.shift
                told = (record.number(key) for key in ("qtime", "start", "end"))
                if any(epoch and abs(epoch - when) <= 2 for epoch in told):
                    self.offsets[when], sampled = -timeline.shift, record.time

    def _take(self, job: Job) -> None:
        first_queue = self._first_queues.pop(job.id, "")
        arrival = job.ctime or job.qtime or (job.runs[0].start if job.runs else None)
        if arrival is None or not job.text("user"):
            self.left_out.append((arrival or -math.inf, job.end or math.inf))
            return
        if arrival > self._end:
            return
        over = job.end is not None and job.end < self._start
        if over and not job.array:
            self._arrays.pop(job.id, None)
            return
        if not over:
            for run in job.runs:
                for phase in run.phases:
                    if not phase.suspended:
                        self.sizes.add(phase, alone=run.ending == LOST or _paused_unseen(run))
        draft = _draft(job, int(arrival), first_queue)
        if job.is_array:
            self._take_array(job, draft)
        elif job.array and (index := _INDEX.search(job.id)):
            each = self._arrays.setdefault(job.array, [_Array()])
            if each[-1].ended and arrival > each[-1].ended:
                each.append(_Array())
            each[-1].subjobs[int(index[1])] = draft
        elif job.runs or (job.id, int(arrival)) not in self._plain:
            self._plain[job.id, int(arrival)] = draft
        self._count += not over
        refuse_past_limit(self._count)

    def _take_array(self, job: Job, draft: Draft) -> None:
        each = self._arrays.setdefault(job.id, [_Array()])
        if each[-1].parent and each[-1].parent.job.arrival != draft.job.arrival:
            each.append(_Array())
        array = each[-1]
        array.parent, array.ended = draft, job.end
        text = job.submitted.get("array_indices") or job.text("array_indices")
        if match := _RANGE.fullmatch(text):
            indices = range(int(match[1]), int(match[2]) + 1, int(match[3] or 1))
            array.size = len(indices)
            # An index that an ended array has no record of was deleted by itself, at no known time.
            if job.outcome != ENDED or job.deleted:
                array.indices = indices

    def _joined(self, array: _Array) -> Draft | None:
        self._count += max(len(array.indices) - len(array.subjobs), 0)
        refuse_past_limit(self._count)
        tasks = dict.fromkeys(array.indices, _UNRUN)
        tasks |= {i: sub.job.tasks[0] for i, sub in array.subjobs.items() if sub.job.tasks[0].start}
        for index, sub in array.subjobs.items():
            if sub.job.deleted and not (array.parent and array.ended and array.indices):
                # A replay deletes only whole arrays.
                tasks.pop(index, None)
        parts = [*filter(None, [array.parent]), *array.subjobs.values()]
        if not tasks:
            return None
        first = array.parent or min(parts, key=lambda draft: draft.job.arrival)
        job = replace(
            first.job,
            id=_INDEX.sub("[]", first.job.id),
            tasks=tuple(replace(tasks[index], index=index) for index in sorted(tasks)),
        )
        ran = [task.start for task in job.tasks if task.start]
        if len(ran) == len(tasks):
            job = replace(job, deleted=None)
        flaws = frozenset().union(*(part.flaws for part in parts))
        if len(tasks) < array.size:
            flaws |= {INDEX_LOST}
        if RESERVED in flaws:
            job = replace(job, eligible=min(ran, default=None))
        return Draft(job, flaws, first.held and not ran)


def _paused_unseen(run: Run) -> bool:
    return len(run.phases) == 1 and run_time(run) < run.end - run.start


def _task(job: Job) -> Task:
    """Return a job's last run. A job that waits to run again has yet to run."""
    if not job.runs:
        return _UNRUN
    last, stays = job.runs[-1], tuple(stay for run in job.runs for stay in cpus_of(run))
    if job.outcome == UNFINISHED and last.ending != UNFINISHED:
        return replace(_UNRUN, stays=stays)
    seconds = run_time(last) + sum(run_time(r) for r in job.runs[:-1] if r.ending == CHECKPOINTED)
    cput = last.used("cput")
    return Task(
        round(seconds),
        start=int(last.start),
        end=None if last.ending == UNFINISHED else int(last.end),
        exec_vnode=last.phases[0].fields.get("exec_vnode", ""),
        exit_status=last.exit_status or 0,
        cput=None if cput is None else int(cput),
        estimated=last.ending == UNFINISHED,
        stays=stays if len(job.runs) > 1 or len(last.phases) > 1 else (),
    )


def _draft(job: Job, arrival: int, first_queue: str) -> Draft:
    task, last = _task(job), job.runs[-1] if job.runs else None
    logged = logged_request(last.phases[0].fields if last else job.fields) or job.request
    if (amount(job.request.get("walltime", "")) or 0) > (amount(logged.get("walltime", "")) or 0):
        # It was given more time as it ran.
        logged = logged | {"walltime": job.request["walltime"]}
    resources, flaws = request(logged)
    terms = [term.split(":") for term in job.depend.split(",") if term]
    reserved = bool(job.text("resvID"))
    phases = last.phases if last else []
    found = {
        NO_Q: not job.submitted,
        RAN_AGAIN: len(job.runs) > 1,
        SUSPENDED: last and (any(phase.suspended for phase in phases) or _paused_unseen(last)),
        SHRUNK: any(phase.allotted != phases[0].allotted for phase in phases),
        ALTERED: any("Resource_List." in key for _, fields in job.altered for key in fields),
        RESERVED: reserved,
        END_LOST: last and last.ending == LOST,
        ODD_DEPEND: any(how not in _AFTER for how, *_ in terms),
    }
    eligible = task.start if reserved else job.etime and int(job.etime)
    queue, project = "" if reserved else job.text("queue"), job.text("project")
    submission = Submission(
        id=short_id(job.id),
        arrival=min(arrival, task.start or arrival),
        user=sys.intern(job.text("user")),
        group=sys.intern(job.text("group")),
        project=sys.intern(project) if project != "_pbs_project_default" else "",
        account=sys.intern(job.text("account")),
        queue=sys.intern(queue),
        name=job.text("jobname"),
        resources=resources,
        tasks=(task,),
        depend=tuple((how, short_id(on)) for how, *ids in terms if how in _AFTER for on in ids),
        eligible=min(eligible, task.start or eligible) if eligible else None,
        deleted=None if task.start or job.end is None else int(job.deleted or job.end),
        route=(first_queue, queue) if queue and first_queue not in ("", queue) else None,
    )
    held = task.start is None and (reserved or not (job.etime or job.runs))
    return Draft(submission, flaws.union(flaw for flaw, has in found.items() if has), held)
