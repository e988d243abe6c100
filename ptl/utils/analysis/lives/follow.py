"""``Lives`` follows jobs through accounting records, and hands each over when it is done."""

import math
import re
from collections import OrderedDict
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from ptl.lib.formats.accounting import Record
from ptl.utils.analysis.lives.holdings import Nodes, amount, summed
from ptl.utils.analysis.lives.model import (
    ABORTED,
    CHECKPOINTED,
    DELETED,
    ENDED,
    LOST,
    MOVED,
    REQUEUED,
    UNFINISHED,
    Fields,
    Job,
    Reservation,
    array_of,
    some,
)
from ptl.utils.analysis.lives.phases import PLACED, RESUMED, SUSPENDED, OpenRun
from ptl.utils.analysis.lives.timeline import FURTHEST, Timeline

#: The field of each type of record that holds the time at which it was written.
_NOW = {"Q": "qtime", "S": "start", "E": "end", "R": "end"}
_GONE = {"D": DELETED, "A": ABORTED, "M": MOVED}
#: An ``a`` record has attributes' own names.
_RENAMED = {"Account_Name": "account", "Job_Name": "jobname"}
#: How long a job may outlast its walltime before its end is taken to be missing.
_GRACE = 3600
_SUBJOB = re.compile(r"\[\d+\]")
_REMEMBERED = 10_000


@dataclass(slots=True)
class _Life:
    job: Job
    #: The time of its latest record.
    seen: float
    run: OpenRun | None = None
    #: The run before, for a record that tells of it again.
    before: OpenRun | None = None
    #: The outcome and the time of a ``D``, ``A`` or ``M`` record, which an ``E`` may yet follow.
    gone: tuple[str, float] | None = None


class Lives:
    """Takes one server's records in their order. It keeps only the jobs that have yet to end.

    ``nodes`` is needed only to size exclusive hosts, and exclusive jobs whose start is missing.
    """

    def __init__(self, nodes: Nodes | None = None) -> None:
        self.nodes = nodes
        self.timeline = Timeline()
        self.reservations: list[Reservation] = []
        self._live: dict[str, _Life] = {}
        #: The jobs that were just handed over, as PBS may tell of an end twice.
        self._left: OrderedDict[str, tuple[str, str]] = OrderedDict()
        self._done: list[Job] = []
        self._lost: list[tuple[str, float, float]] = []
        self._begun: dict[str, Reservation] = {}
        self._takers: dict[str, Callable[[Record, float], None]] = {
            "Q": self._queued,
            "S": self._started,
            "T": self._restarted,
            "C": self._checkpointed,
            "a": self._altered,
            "B": self._reserved,
            **dict.fromkeys("ER", self._ended),
            **dict.fromkeys("ucse", self._placed),
            **dict.fromkeys("zr", self._paused),
            **dict.fromkeys(_GONE, self._removed),
            **dict.fromkeys("Kk", self._unreserved),
        }

    def read(self, records: Iterable[Record]) -> Iterator[Job]:
        """Yield each job as it ends, and then those that the log leaves unfinished."""
        for record in records:
            yield from self.take(record)
        yield from self.finish()

    def take(self, record: Record) -> Sequence[Job]:
        """Take the next record, and return the jobs that it completes."""
        key = _NOW.get(record.type)
        when = self.timeline.place(record.time, _epoch(record.fields, key) if key else None)
        if taker := self._takers.get(record.type):
            taker(record, when)
        if not self._done:
            return ()
        done, self._done = self._done, []
        return done

    def finish(self, running: Container[str] = ()) -> list[Job]:
        """Return the jobs that have no end in the log. Those in ``running`` are known to go on."""
        for life in list(self._live.values()):
            if life.job.id in running:
                life.seen = self.timeline.last
            self._abandon(life, self.timeline.last, UNFINISHED)
        done, self._done = self._done, []
        return done

    def warnings(self, start: float = -math.inf, end: float = math.inf) -> list[str]:
        """Return what the log lacks between these times, and what was done about it."""
        found = self.timeline.warnings(start, end)
        if lost := [name for name, began, ended in self._lost if began < end and ended > start]:
            found.append(
                f"{len(lost)} run(s) have no end in the log, and are taken to end at their "
                f"walltime, their next start or a gap, whichever is first: {some(lost)}"
            )
        return found

    def _life(self, record: Record, when: float) -> _Life:
        """Return the life that a record with all of a job's fields belongs to."""
        name, fields = record.id, record.fields
        life = self._live.get(name)
        # A subjob is made anew for each run. Any other job with a new ctime only has the same id.
        ctime = fields.get("ctime")
        if life and ctime and life.job.fields.get("ctime", ctime) != ctime and not life.job.array:
            self._abandon(life, when, LOST)
            life = None
        if life is None:
            array = self._live.get(array_of(name) or "") if "[" in name else None
            job = Job(name, fields, array.job.submitted if array else {})
            life = self._live[name] = _Life(job, when)
        return life

    def _note(self, life: _Life, fields: Fields, when: float, skew: float = 0) -> None:
        job = life.job
        job.fields, life.seen = fields, when
        if not job.runs and not (life.run and life.run.start_logged):
            job.ctime = _epoch(fields, "ctime", skew)
            job.qtime = _epoch(fields, "qtime", skew)
            job.etime = _epoch(fields, "etime", skew)

    def _queued(self, record: Record, when: float) -> None:
        life = self._life(record, when)
        if life.run:
            self._cut(life, when, LOST)
        fields, life.gone = record.fields, None
        if "user" not in fields:
            # Torque gives only the queue.
            fields = {**life.job.fields, **fields}
        self._note(life, fields, when)
        life.job.qtime = life.job.qtime or when
        if not life.job.runs:
            life.job.submitted = fields

    def _started(self, record: Record, when: float) -> None:
        if "start" in record.fields and self._left.get(record.id) == _identity(record.fields):
            # The log is out of order, and this run's end has been taken.
            return
        life, fields = self._life(record, when), record.fields
        start, skew = _moment(fields, "start", when)
        if life.run:
            self._cut(life, start, LOST)
        self._note(life, fields, when, skew)
        life.gone = None
        if "[]" not in record.id:
            life.run = OpenRun(start, fields, True)

    def _restarted(self, record: Record, when: float) -> None:
        if life := self._live.get(record.id):
            if life.run:
                self._cut(life, when, CHECKPOINTED)
            life.run, life.seen = OpenRun(when, None, True), when
            if life.before:
                # A restarted job's walltime goes on from where it was.
                life.run.fields = life.before.place
                life.run.carried = life.before.carried + life.job.runs[-1].walltime

    def _checkpointed(self, record: Record, when: float) -> None:
        if (life := self._live.get(record.id)) and life.run:
            life.seen = when
            self._cut(life, when, CHECKPOINTED)

    def _ended(self, record: Record, when: float) -> None:
        name, fields = record.id, record.fields
        if name not in self._live and _is_known(self._left.get(name), fields):
            return
        life = self._life(record, when)
        end, skew = _moment(fields, "end", when)
        start = _epoch(fields, "start", skew)
        if "user" not in fields and record.type == "R":
            # Torque's R may have no fields.
            fields = {**life.job.fields, **fields}
        self._note(life, fields, when, skew)
        if "[]" not in name:
            self._end_run(life, record, start, end)
        if record.type == "E":
            self._leave(life, ENDED, end)

    def _end_run(self, life: _Life, record: Record, start: float | None, end: float) -> None:
        run, runs, fields = life.run, life.job.runs, life.job.fields
        ending = ENDED if record.type == "E" else REQUEUED
        if run and run.start and start and start > run.start + 2 and self._gap_since(run.start):
            # The end of that run, and the start of this one, are in the gap.
            life.seen = run.start
            self._cut(life, start, LOST)
            run = None
        if run is None and runs and life.before and (not start or abs(start - runs[-1].start) <= 2):
            # The same run again: 20.0.1 writes R twice, and an E may follow an R or a C.
            last = runs[-1]
            walltime = _walltime(fields)
            if walltime is None or walltime < (last.used("walltime") or 0):
                return
            if record.type == "R" and last.ending == CHECKPOINTED:
                return
            if record.type == "E":
                ending, end = last.ending, last.end
            run = life.before
            runs.pop()
        run = run or OpenRun()
        run.start = run.start or start
        if not run.start and ("start" not in fields or _walltime(fields)):
            run.start = max(end - (_walltime(fields) or 0), 0)
        life.run = None
        if run.start and (run.fields or "exec_host" in fields or _has_usage(fields)):
            self._close(life, run, end, ending, fields)
            runs[-1].ambiguities = record.ambiguities

    def _close(self, life: _Life, run: OpenRun, end: float, ending: str, fields: Fields) -> None:
        runs = life.job.runs
        runs.append(run.close(end, ending, fields, runs[-1].number + 1 if runs else 1, self.nodes))
        life.before = run

    def _placed(self, record: Record, when: float) -> None:
        if "[]" in record.id:
            return
        life, fields = self._life(record, when), record.fields
        if life.run is None and life.job.runs and record.type == "e":
            return
        run = life.run = life.run or OpenRun()
        run.start = run.start or _epoch(fields, "start")
        if record.type in "cs":
            run.changes.append((when, PLACED, fields))
        elif (place := run.place) is None or place.get("exec_vnode") != fields.get("exec_vnode"):
            # A u or an e tells of the phase that it ends, whose beginning the log lacks.
            if run.fields is None and record.type == "u":
                run.fields = fields
            else:
                run.changes.append((self._unseen_since(life), PLACED, fields))
        life.seen = when

    def _paused(self, record: Record, when: float) -> None:
        life = self._live.get(record.id) or self._life(record, self.timeline.first)
        run = life.run = life.run or OpenRun()
        if record.type == "r" and not run.suspended:
            run.changes.append((self._unseen_since(life), SUSPENDED, {}))
        run.changes.append((when, SUSPENDED if record.type == "z" else RESUMED, record.fields))
        life.seen = when

    def _gap_since(self, when: float) -> bool:
        return self.timeline.gap_after(when) is not None

    def _unseen_since(self, life: _Life) -> float:
        """Return when to date a change whose record is missing: as the log last resumed."""
        if life.run and life.run.start_logged and not self._gap_since(life.seen):
            return self.timeline.last
        return self.timeline.gaps[-1].end if self.timeline.gaps else self.timeline.first

    def _altered(self, record: Record, when: float) -> None:
        if life := self._live.get(record.id):
            job = life.job
            job.altered.append((when, record.fields))
            changed = {_RENAMED.get(key, key): text for key, text in record.fields.items()}
            merged = {**job.fields, **changed}
            job.fields = {key: text for key, text in merged.items() if changed.get(key) != "UNSET"}

    def _removed(self, record: Record, when: float) -> None:
        self._unreserved(record, when)
        name = record.id
        array = self._live.get(array_of(name) or "") if _SUBJOB.search(name) else None
        if array and array.job.submitted and name not in self._live and name not in self._left:
            # A subjob that has not run has no record but this.
            job = replace(array.job, id=name, runs=[], altered=[], deleted=None)
            self._live[name] = _Life(job, array.seen)
        if life := self._live.get(record.id):
            job, outcome = life.job, _GONE[record.type]
            life.gone = life.gone or (outcome, when)
            if outcome == DELETED and job.deleted is None:
                job.deleted = when
            if not (life.run or job.is_array or self._gap_since(life.seen)):
                self._leave(life, outcome, when)

    def _reserved(self, record: Record, when: float) -> None:
        fields, known = record.fields, self._begun.get(record.id)
        start, end = _epoch(fields, "start") or when, _epoch(fields, "end") or when
        if known and start < known.end:
            # It was altered, or the server restarted.
            known.end = start = max(when, known.start)
        held = summed(fields.get("nodes", ""))
        self._begun[record.id] = Reservation(record.id, start, max(start, end), held, fields)
        self.reservations.append(self._begun[record.id])

    def _unreserved(self, record: Record, when: float) -> None:
        if known := self._begun.pop(record.id, None):
            known.end = max(known.start, min(known.end, when))

    def _cut(self, life: _Life, latest: float, ending: str) -> str:
        """End a run that has no record of its end, and return how it is taken to have ended."""
        run, life.run, job = life.run, None, life.job
        assert run
        if run.start is None:
            return ending
        limits = []
        if gap := self.timeline.gap_after(life.seen):
            limits.append(gap.start)
        if walltime := amount(job.fields.get("Resource_List.walltime", "")):
            due = run.due(walltime)
            if due is not None and max(due, life.seen) + _GRACE < latest:
                limits.append(max(due, life.seen))
        if limits and min(limits) < latest:
            latest, ending = min(limits), LOST
        if ending == LOST and latest > run.start:
            self._lost.append((job.id, run.start, latest))
        fields = {key: text for key, text in job.fields.items() if not _is_result(key)}
        self._close(life, run, latest, ending, fields)
        return ending

    def _abandon(self, life: _Life, latest: float, outcome: str) -> None:
        end = None
        if life.gone:
            outcome, end = life.gone
        if life.run and self._cut(life, end or latest, outcome) == LOST and not life.gone:
            outcome = LOST
        self._leave(life, outcome, end)

    def _leave(self, life: _Life, outcome: str, end: float | None) -> None:
        job = life.job
        del self._live[job.id]
        job.outcome, job.end = outcome, end
        self._left[job.id] = _identity(job.fields)
        if len(self._left) > _REMEMBERED:
            self._left.popitem(last=False)
        if job.fields:
            self._done.append(job)


def _epoch(fields: Fields, key: str, skew: float = 0) -> float | None:
    """PBS writes a time that it has not set as 0."""
    text = fields.get(key, "")
    if text.isdecimal() and len(text) <= 10 and (value := int(text)):
        return value + skew
    return None


def _moment(fields: Fields, key: str, when: float) -> tuple[float, float]:
    """Return a record's own time, and what to add to its epoch fields if the stamp belies them."""
    epoch = _epoch(fields, key)
    if epoch is None:
        return when, 0
    return (epoch, 0) if abs(epoch - when) <= FURTHEST else (when, when - epoch)


def _identity(fields: Fields) -> tuple[str, str]:
    return fields.get("ctime", ""), fields.get("start", "0")


def _is_known(left: tuple[str, str] | None, fields: Fields) -> bool:
    """Return whether an end is that of a job that has left, maybe deleted before it ran."""
    if left is None:
        return False
    ctime, start = _identity(fields)
    return left == (ctime, start) or (start == "0" and left[0] in ("", ctime))


def _walltime(fields: Fields) -> float | None:
    return amount(fields.get("resources_used.walltime", ""))


def _has_usage(fields: Fields) -> bool:
    return any(key.startswith("resources_used.") for key in fields)


def _is_result(key: str) -> bool:
    return key.startswith("resources_used.") or key in ("Exit_status", "end", "run_count")
