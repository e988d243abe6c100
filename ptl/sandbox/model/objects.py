"""Jobs, vnodes, hooks and daemons. Attributes are text, keyed ``name`` or ``name.resource``."""

from __future__ import annotations

import asyncio
import functools
import heapq
import itertools
import time
from dataclasses import dataclass, field
from types import CodeType
from typing import NamedTuple

from ptl.sandbox.model.errors import Code, Refusal
from ptl.sandbox.model.logs import Log

Attrs = dict[str, str]


def now() -> str:
    return str(int(time.time()))


@functools.lru_cache(maxsize=1024)
def _by_attribute(keys: tuple[str, ...]) -> dict[str, list[tuple[str, str]]]:
    """Group keys by attribute, each with its resource. Most jobs have the same keys."""
    groups: dict[str, list[tuple[str, str]]] = {}
    for key in keys:
        name, _, resource = key.partition(".")
        groups.setdefault(name, []).append((key, resource))
    return groups


def under(attrs: Attrs, name: str) -> Attrs:
    """Return the values of a per-resource attribute, by resource."""
    return {resource: attrs[key] for key, resource in _by_attribute(tuple(attrs)).get(name, ())}


def drop(attrs: Attrs, *names: str) -> None:
    """Unset attributes, each with all of its resources."""
    groups = _by_attribute(tuple(attrs))
    for name in names:
        for key, _ in groups.get(name, [(name, "")]):
            attrs.pop(key, None)


class Requester(NamedTuple):
    user: str
    host: str
    #: ``USER``, ``OPERATOR`` or ``MANAGER``.
    level: int

    def __str__(self) -> str:
        return f"{self.user}@{self.host}"

    def require(self, level: int) -> None:
        """Refuse the request of someone below this rank."""
        if self.level < level:
            raise Refusal(Code.PERMISSION)


class Numbers:
    """Hands out the lowest numbers that no job holds."""

    def __init__(self) -> None:
        self.held: dict[Job, list[int]] = {}
        self._freed: list[int] = []
        self._fresh = itertools.count()

    def take(self, job: Job, count: int) -> None:
        held = self.held.setdefault(job, [])
        for _ in range(count):
            held.append(heapq.heappop(self._freed) if self._freed else next(self._fresh))

    def retake(self, job: Job, number: int) -> None:
        """Give a job a number that it had before, unless another has it now."""
        if number in self._freed:
            self._freed = sorted(set(self._freed) - {number})
            self.held.setdefault(job, []).append(number)

    def free(self, job: Job) -> None:
        for number in self.held.pop(job, ()):
            heapq.heappush(self._freed, number)

    def copy(self) -> dict[Job, list[int]]:
        return {job: numbers[:] for job, numbers in self.held.items()}

    def restore(self, held: dict[Job, list[int]]) -> None:
        """Give the same jobs the numbers that they had."""
        known = {*self._freed, *itertools.chain(*self.held.values())}
        self.held, self._freed = held, sorted(known.difference(*held.values()))


@dataclass(eq=False)
class Daemon:
    kind: str
    host: str
    home: str
    log: Log
    #: 0 while it is not running.
    pid: int = 0
    #: Set while its process is running and not stopped by a signal.
    awake: asyncio.Event = field(default_factory=asyncio.Event)
    gone: asyncio.Event = field(default_factory=asyncio.Event)
    #: What follows is a MoM's alone: whether it is ``pbs_mom -m``, and what it offers the server.
    mock: bool = False
    vnodes: dict[str, Attrs] = field(default_factory=dict)
    #: Her ``$usecp`` lines: a host pattern, a folder there, and the folder here that it is.
    shared_folders: list[tuple[str, str, str]] = field(default_factory=list)
    #: One number for each chunk that runs on the host.
    slots: Numbers = field(default_factory=Numbers)
    #: A MoM runs one job hook at a time.
    busy: asyncio.Lock = field(default_factory=asyncio.Lock)

    @property
    def priv(self) -> str:
        return f"{self.home}/{'server' if self.kind == 'comm' else self.kind}_priv"


@dataclass(eq=False)
class Node:
    name: str
    mom: Daemon
    #: What the MoM reported, and over that what a manager set.
    reported: Attrs = field(default_factory=dict)
    own: Attrs = field(default_factory=dict)
    #: Both together, and the vnode's ``resources_available``.
    attrs: Attrs = field(default_factory=dict)
    available: Attrs = field(default_factory=dict)
    #: Of ``offline``, ``down``, ``state-unknown`` and ``Stale``.
    marks: set[str] = field(default_factory=set)
    assigned: dict[str, float] = field(default_factory=dict)
    #: The CPU numbers that each running job holds, and the jobs that hold the whole vnode.
    cpus: Numbers = field(default_factory=Numbers)
    exclusive: set[Job] = field(default_factory=set)

    def refresh(self) -> None:
        self.attrs = self.reported | self.own
        self.available = under(self.attrs, "resources_available")

    @property
    def host(self) -> str:
        return self.available.get("host", self.mom.host)

    @property
    def state(self) -> str:
        states: list[str] = [
            mark for mark in ("state-unknown", "down", "Stale", "offline") if mark in self.marks
        ]
        if self.exclusive:
            states.append("job-exclusive")
        elif 0 < (cpus := int(self.available.get("ncpus", 0))) <= self.assigned.get("ncpus", 0):
            states += ["job-busy"] * (len(self.listed()) >= cpus)
        return ",".join(states) or "free"

    def listed(self) -> list[tuple[int, str]]:
        """Return each CPU that a job holds, with its id, the newest job first.

        Jobs that ``qrun -H`` has put on a full vnode share its last CPU. PBS forgets those on CPUs
        that were taken away later.
        """
        last = max(0, int(self.available.get("ncpus", 0)) - 1)
        return [
            (min(cpu, last), job.id)
            for job, cpus in reversed(self.cpus.held.items())
            for cpu in cpus or [0]
            if cpu <= last or (job.run and job.run.overflows)
        ]


class Share(NamedTuple):
    """What one vnode gives to one chunk."""

    node: Node
    amounts: dict[str, float]


#: The shares of each chunk of a job.
Placement = list[list[Share]]


@dataclass(eq=False)
class Run:
    """One attempt to run a job."""

    placement: Placement
    #: The job's MoMs, the mother superior first.
    moms: list[Daemon]
    #: The exit status of the job's top process, or the reason why it has none.
    ended: asyncio.Future[int]
    task: asyncio.Task[None] | None = None
    timers: list[asyncio.TimerHandle] = field(default_factory=list)
    #: Whether the job counts against vnodes, its queue and the server. Suspended, it does not.
    holding: bool = False
    #: Each chunk's number on its MoM, which ``exec_host`` shows.
    slots: list[int] = field(default_factory=list)
    #: Whether it was given more CPUs than a vnode had left.
    overflows: bool = False
    #: Whether the mother superior took the job, and whether the MoMs have let go of it.
    recorded: bool = False
    cleaned: bool = False
    #: Set when the mother superior has taken or refused the job; and her hook's words, if any.
    answered: asyncio.Event = field(default_factory=asyncio.Event)
    objection: str | None = None
    #: Whether that hook asked for the job to be run again, as against only rejecting it.
    rerun_asked: bool = False
    #: When the cycle began or ``qrun`` came that sent the job, and when its MoM started it.
    sent: float = field(default_factory=time.time)
    started: float = 0.0
    suspended: float = 0.0
    session: int = 0
    last_signal: float = 0.0
    #: When its processes were last looked at, and the most that they were seen to use.
    sampled: float = 0.0
    peaks: dict[str, float] = field(default_factory=dict)
    #: An exit status that stands in for the process's, such as -29 for too much walltime.
    verdict: int | None = None
    deleted_by: Requester | None = None
    #: Whether the MoM has been asked to end it.
    signalled: bool = False
    #: Whether the job is to be queued again even if it is not rerunnable.
    forced_again: bool = False
    #: The ``resources_used`` that hooks have set, for each MoM's host.
    reports: dict[str, Attrs] = field(default_factory=dict)

    @property
    def shares(self) -> list[Share]:
        return [share for chunk in self.placement for share in chunk]

    @property
    def walltime(self) -> float:
        return (self.suspended or time.time()) - self.started if self.started else 0.0


@dataclass(eq=False)
class Job:
    id: str
    attrs: Attrs
    script: bytes | None = None
    #: The resources that the job's owner asked for, as against defaults and sums.
    asked: Attrs = field(default_factory=dict)
    run: Run | None = None
    parent: Job | None = None
    subjobs: dict[str, Job] = field(default_factory=dict)
    unfinished: int = 0
    #: Whether a subjob has a record of its own.
    on_record: bool = False
    has_run: bool = False
    #: Whether the last check of limits refused it.
    met_limit: bool = False
    has_waited_for_others: bool = False
    #: Whether a status has shown it. PBS then keeps the text of its attributes.
    was_shown: bool = False
    #: What its queue's was when it last began to run.
    kill_delay: int = 10
    #: The exit status that dependencies go by, which a job has even if it never ran.
    outcome: int = 0
    #: The queues that routing has given up on, and when it will next be tried.
    refused_by: set[str] = field(default_factory=set)
    next_routing: float = 0.0
    #: Whether it has been deleted, and if so whether its history is to go too.
    deleted: bool = False
    forgotten: bool = False
    #: Resolved with the exit status when the job is over, if ``qsub`` is waiting for that.
    over: asyncio.Future[int | None] | None = None

    @property
    def state(self) -> str:
        return self.attrs["job_state"]

    @property
    def owner(self) -> str:
        return self.attrs["Job_Owner"].partition("@")[0]

    @property
    def number(self) -> str:
        return self.id.partition(".")[0].partition("[")[0]

    @property
    def resources(self) -> Attrs:
        return under(self.attrs, "Resource_List")

    @property
    def failed(self) -> bool:
        return self.attrs.get("Exit_status", "0") != "0"

    @property
    def holds(self) -> str:
        return self.attrs.get("Hold_Types", "").replace("n", "")


@dataclass(eq=False)
class Hook:
    name: str
    attrs: Attrs
    script: bytes = b""
    code: CodeType | None = None
    config: bytes | None = None
    timers: list[asyncio.Task[None]] = field(default_factory=list)

    @property
    def events(self) -> list[str]:
        return [event for event in self.attrs["event"].split(",") if event != '""']

    @property
    def for_moms(self) -> bool:
        return any(event.startswith("exec") for event in self.events)
