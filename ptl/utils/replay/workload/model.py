"""A workload: what users asked for, and what really became of it. Times are epoch seconds."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from ptl.lib.core.chunks import parse_select

#: The most jobs that a workload may have. Each index of an array counts.
MOST_JOBS = 1_000_000

#: A start, an end, and an amount.
Stay = tuple[float, float, float]


class WorkloadError(Exception):
    """Input that can't be replayed. The message names it and says why."""


@dataclass(frozen=True, slots=True)
class Task:
    """What runs: a plain job, or one index of an array."""

    #: How long it holds its nodes, in all.
    run_time: int
    #: The array index; None for a plain job.
    index: int | None = None
    #: When it really started and ended, and where. None if the log does not show that it did.
    start: int | None = None
    end: int | None = None
    exec_vnode: str = ""
    exit_status: int = 0
    #: The CPU seconds that it used, if the log gives them.
    cput: int | None = None
    #: Whether ``run_time`` is a guess, as it never ran or had not ended.
    estimated: bool = False
    #: The CPUs that it really had, if it was requeued, suspended or released nodes.
    stays: tuple[Stay, ...] = ()

    def running_at(self, when: int) -> bool:
        """Return whether it had really started before this time, and had not ended."""
        return self.start is not None and self.start < when < self.start + self.run_time


@dataclass(frozen=True, slots=True)
class Submission:
    """One ``qsub``."""

    #: The id in the log, without the server: ``17``, or ``17[]`` for an array.
    id: str
    #: Before the workload's start, for a job that was queued or running then.
    arrival: int
    user: str
    #: What to give ``qsub -l``.
    resources: Mapping[str, str]
    #: One for a plain job; for an array, one for each index, in order.
    tasks: tuple[Task, ...]
    #: These are empty where PBS's default applies.
    group: str = ""
    project: str = ""
    account: str = ""
    queue: str = ""
    name: str = ""
    #: Pairs such as ``("afterok", "16")``. Each id is that of an earlier job of the workload.
    depend: tuple[tuple[str, str], ...] = ()
    #: When a hold or a start time let it go, if that was after its arrival.
    eligible: int | None = None
    #: When its owner deleted it, if it had not started by then.
    deleted: int | None = None
    #: The queue that it first entered and the one that it ended in, if those differ.
    route: tuple[str, str] | None = None

    @property
    def ncpus(self) -> int:
        """The CPUs that it asks for; for an array, each index. A chunk has one unless it says."""
        chunks = parse_select(self.resources.get("select", "1"))
        sizes = ((chunk.times, dict(chunk.resources).get("ncpus", "")) for chunk in chunks)
        return sum(times * (int(text) if text.isdecimal() else 1) for times, text in sizes)

    @property
    def indices(self) -> str:
        """What to give ``qsub -J``; empty for a plain job."""
        found = [task.index for task in self.tasks if task.index is not None]
        if len(found) < 2:
            return ""
        step = found[1] - found[0]
        return f"{found[0]}-{found[-1]}" + (f":{step}" if step > 1 else "")

    def task_id(self, task: Task) -> str:
        """Return ``17``, or ``17[3]`` for an array's index."""
        return self.id if task.index is None else self.id.replace("[]", f"[{task.index}]")


@dataclass(frozen=True)
class Gap:
    """Something that the log could not give, and what is done in its place."""

    text: str
    #: How many jobs that affects; None if there is no telling.
    jobs: int | None


@dataclass(frozen=True)
class SeenVnode:
    """A vnode's host, and the most of each resource that jobs had there at once."""

    host: str
    #: Sizes are in bytes.
    peak: Mapping[str, float]


@dataclass(frozen=True)
class Workload:
    """The jobs of a period, in order of arrival."""

    jobs: tuple[Submission, ...]
    start: int
    #: The end of the period. No job arrives after it.
    end: int
    #: A name from the time zone database.
    timezone: str = "UTC"
    gaps: tuple[Gap, ...] = ()
    #: What it was read from, for the report.
    source: str = ""
    #: The number of ``nodes``, and their ``ncpus`` in all, if the source states them.
    machine: Mapping[str, int] = field(default_factory=dict)
    #: The vnodes that jobs ran on.
    vnodes: Mapping[str, SeenVnode] = field(default_factory=dict)
