"""Jobs, their runs, and the phases of a run. All times are epoch seconds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ptl.lib.formats.usage import USED, typed_usage
from ptl.utils.analysis.lives.holdings import Amounts, amount

Fields = Mapping[str, str]

#: How a run, or a job, came to its end. ``UNFINISHED``: it had not, when the log stopped.
#: ``LOST``: it must have, but the log doesn't say when, so the end is an estimate.
ENDED, DELETED, ABORTED, UNFINISHED, LOST = "ended", "deleted", "aborted", "unfinished", "lost"
#: Only runs end like this.
REQUEUED, CHECKPOINTED = "requeued", "checkpointed"
#: Only jobs end like this: the job went to another server.
MOVED = "moved"

#: The exit statuses with which PBS gives up a job before it has run.
FAILED_STARTS = frozenset({-1, -2, -3, -7, -10, -13, -16, -17, -21, -22, -23, -30})

_ASKED = "Resource_List."
_MOST_NAMED = 5


def some(names: Sequence[str]) -> str:
    """Write the first few of some names."""
    return ", ".join(names[:_MOST_NAMED]) + (", ..." if len(names) > _MOST_NAMED else "")


def whole(text: str | None) -> int | None:
    """Return a whole-number field; None if it is absent or no such number."""
    value = amount(text) if text else None
    return value if isinstance(value, int) else None


def request_in(fields: Fields) -> dict[str, str]:
    """Return ``Resource_List`` as text, by resource name."""
    return {key[len(_ASKED) :]: text for key, text in fields.items() if key.startswith(_ASKED)}


@dataclass(slots=True)
class Phase:
    """A stretch of a run in which the job held the same things."""

    start: float
    end: float
    suspended: bool
    #: The short names of its hosts. A suspended job has none, unless it keeps their CPUs.
    hosts: tuple[str, ...]
    #: The sum of its ``exec_vnode``.
    allotted: Amounts
    #: What other jobs could not have: whole vnodes if exclusive; what it kept if suspended.
    held: Amounts
    #: Those of the record that placed the job, such as ``exec_vnode``.
    fields: Fields
    #: Its part of the run's ``walltime``: what to charge for. 0 if suspended.
    walltime: float = 0

    @property
    def seconds(self) -> float:
        """Its length by the clock."""
        return self.end - self.start

    @property
    def request(self) -> dict[str, str]:
        """``Resource_List`` as the phase began. Releasing nodes shrinks it."""
        return request_in(self.fields)


@dataclass(slots=True)
class Run:
    """One stay of a job on its nodes. Its phases follow one another from ``start`` to ``end``."""

    start: float
    end: float
    ending: str
    #: PBS's ``run_count`` if the log gives it; otherwise one more than the run before.
    number: int
    phases: list[Phase]
    #: Those of its ``E`` or ``R`` record, or else of its start.
    fields: Fields
    #: Whether the log has its start. If not, it may lack a suspension or a release as well.
    start_logged: bool = True
    #: What was ambiguous about the record that ended it.
    ambiguities: tuple[str, ...] = ()

    @property
    def exit_status(self) -> int | None:
        """``Exit_status``. It is negative if PBS could not start the job, or ended it."""
        return whole(self.fields.get("Exit_status"))

    @property
    def usage(self) -> dict[str, Any]:
        """``resources_used``, typed, by resource name."""
        return typed_usage(self.fields)

    def used(self, resource: str) -> float | None:
        """Return one of ``resources_used`` as a number, bytes or seconds, if it is there."""
        text = self.fields.get(USED + resource)
        return amount(text) if text else None

    @property
    def walltime(self) -> float:
        """``resources_used.walltime``, or failing that the time for which it was not suspended."""
        return sum([phase.walltime for phase in self.phases])

    def charged(self, resource: str) -> float:
        """Return the amount held times the walltime, summed over the phases."""
        return sum([phase.held.get(resource, 0) * phase.walltime for phase in self.phases])


@dataclass(slots=True)
class Job:
    """All that the log says of a job, a subjob or an array. An array has no runs of its own."""

    id: str
    #: The latest word on it: its last full record, with any later ``qalter`` applied.
    fields: Fields
    #: Its last ``Q`` record before it ran, or its array's; empty if the log lacks that.
    submitted: Fields
    runs: list[Run] = field(default_factory=list)
    #: The time and the fields of each ``a`` record.
    altered: list[tuple[float, Fields]] = field(default_factory=list)
    outcome: str = UNFINISHED
    #: When it left the server, if it has.
    end: float | None = None
    #: When its deletion was first asked for. One that was running still has the outcome ``ENDED``.
    deleted: float | None = None
    #: When it was created, entered its queue and became eligible, as of its first start.
    ctime: float | None = None
    qtime: float | None = None
    etime: float | None = None

    @property
    def is_array(self) -> bool:
        """Whether this is an array itself. ``fields["array_indices"]`` may have its range."""
        return "[]" in self.id

    @property
    def array(self) -> str | None:
        """A subjob's array's id."""
        return array_of(self.id)

    @property
    def request(self) -> dict[str, str]:
        """``Resource_List`` in the end. ``request_in(job.submitted)`` is what it began as."""
        return request_in(self.fields)

    @property
    def depend(self) -> str:
        """Its dependencies as it was queued, such as ``afterok:1.host@host``."""
        return self.submitted.get("depend", "")

    @property
    def exit_status(self) -> int | None:
        """``Exit_status`` in its ``E`` record."""
        return whole(self.fields.get("Exit_status")) if self.outcome == ENDED else None

    def text(self, key: str) -> str:
        """Return ``user``, ``group``, ``project``, ``account``, ``queue``, ``resvID``, etc."""
        return self.fields.get(key, "")


def array_of(name: str) -> str | None:
    """Return the id of a subjob's array; None for any other id."""
    if "[" not in name or "[]" in name:
        return None
    return f"{name.partition('[')[0]}[]{name.partition(']')[2]}"


@dataclass(slots=True)
class Reservation:
    """One occurrence of a reservation that began. Its jobs have its ``id`` as their ``resvID``."""

    id: str
    start: float
    #: When it was to end, or was deleted if that came first.
    end: float
    held: Amounts
    #: Those of its ``B`` record: ``owner``, ``queue``, ``nodes``, ``Resource_List.*``.
    fields: Fields
