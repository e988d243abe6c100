"""``World``: all that the server, the scheduler and the MoMs know."""

import asyncio
import os
import traceback
from collections.abc import Coroutine, Iterator
from pathlib import Path
from typing import Any

from ptl.lib.core import constants as c
from ptl.lib.core.attributes import MANAGER, OPERATOR, RESOURCES, USER, Resource, fixed_defaults
from ptl.lib.core.hostnames import short_name
from ptl.lib.formats.config.pbs_conf import parse_conf
from ptl.lib.formats.text import decode
from ptl.sandbox.layout import VERSION, Layout
from ptl.sandbox.model import logs, values
from ptl.sandbox.model.errors import Code, Refusal, Unmodelled
from ptl.sandbox.model.logs import Log
from ptl.sandbox.model.objects import Attrs, Daemon, Hook, Job, Node, Requester, now
from ptl.sandbox.model.outbox import Outbox

_AT_START = fixed_defaults(c.SERVER) | {"mailer": "/usr/sbin/sendmail"}
_STAY_UNSET = ("default_chunk.ncpus", "node_fail_requeue", "power_provisioning")
#: Settings that come back when they are unset.
SERVER_DEFAULTS = {name: value for name, value in _AT_START.items() if name not in _STAY_UNSET}
_NEW_SERVER = _AT_START | {
    "default_queue": "workq",
    "license_count": "Avail_Global:1000000 Avail_Local:1000000 Used:0 High_Use:0",
    "pbs_version": VERSION,
}
_LOG_MASKS = {"server": 511, "sched": 767, "mom": logs.MOM_DEFAULT, "comm": 511}


def _host_matches(pattern: str, host: str) -> bool:
    pattern, host = pattern.lower(), host.lower()
    return host.endswith(pattern[1:]) if pattern.startswith("*") else pattern == host


def allows(acl: str, name: str, host: str = "") -> bool:
    """Tell whether an access list admits ``name`` or ``name@host``.

    The first match decides; with none, a lone ``+`` or ``-`` does.
    """
    for entry in values.items(acl):
        who, _, where = entry.lstrip("+-").partition("@")
        if _host_matches(who, name) and (not where or _host_matches(where, host)):
            return entry[0] != "-"
    return [entry for entry in values.items(acl) if entry in "+-"][-1:] == ["+"]


class World:
    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.shape = layout.shape
        self.host = self.shape.server
        self.name = short_name(self.host)
        self.daemon = self._daemon("server", self.host, f"Server@{self.name}")
        self.scheduler = self._daemon("sched", self.host, "pbs_sched")
        self.moms = {host: self._daemon("mom", host, "pbs_mom") for host in self.shape.moms}
        self.comms = {host: self._daemon("comm", host, f"Comm@{host}") for host in self.shape.comms}
        self.log = self.daemon.log
        self.accounting = Log(f"{self.daemon.priv}/accounting")
        self.sched_defaults = fixed_defaults(c.SCHED) | {
            "sched_host": self.host,
            "sched_priv": self.scheduler.priv,
            "sched_log": self.scheduler.log.folder,
            "scheduling": "True",
        }
        self.server: Attrs = _NEW_SERVER | {"server_host": self.host}
        self.sched = dict(self.sched_defaults)
        self.queues = {"workq": {"queue_type": "Execution", "enabled": "True", "started": "True"}}
        self.nodes: dict[str, Node] = {}
        self.resources = dict(RESOURCES)
        self.hooks: dict[str, Hook] = {}
        #: Every job but subjobs; those that wait to run; and those, subjobs too, that have a run.
        self.jobs: dict[str, Job] = {}
        self.waiting: dict[str, Job] = {}
        self.running: dict[str, Job] = {}
        self.suspended: dict[str, Job] = {}
        self.next_number = 0
        self.outbox = Outbox()
        #: For a queue (or ``None``), a limit on queued jobs and a resource: each entity's total.
        self.quotas: dict[tuple[str | None, str, str], dict[tuple[str, str], float]] = {}
        #: The scheduler's ``sched_config``: each option's values.
        self.policy: dict[str, list[str]] = {}
        #: The server does one thing at a time, even while it waits for a hook.
        self.lock = asyncio.Lock()
        self.cycle_wanted = asyncio.Event()
        self.cycle_lock = asyncio.Lock()
        self._tasks: set[asyncio.Task[None]] = set()

    def _daemon(self, kind: str, host: str, source: str) -> Daemon:
        home = self.layout.pbs_home(host)
        return Daemon(kind, host, home, Log(f"{home}/{kind}_logs", source, _LOG_MASKS[kind]))

    @property
    def daemons(self) -> list[Daemon]:
        return [*self.comms.values(), *self.moms.values(), self.scheduler, self.daemon]

    @property
    def cycling(self) -> bool:
        """Whether a scheduling cycle is due or under way."""
        return self.cycle_wanted.is_set() or self.cycle_lock.locked()

    @property
    def keeps_history(self) -> bool:
        return self.server.get("job_history_enable") == "True"

    def read_conf(self, host: str) -> dict[str, str]:
        return parse_conf(decode(Path(self.layout.conf(host)).read_bytes()))

    def environment(self, host: str, user: str) -> dict[str, str]:
        """Return the environment of a process that a daemon starts."""
        env = {name: os.environ[name] for name in ("LANG", "TZ") if name in os.environ}
        env["PATH"] = self.layout.search_path(os.environ.get("PATH", os.defpath))
        return env | self.layout.identity(host, user)

    def is_root(self, user: str) -> bool:
        return user in ("root", self.shape.owner)

    def requester(self, user: str, host: str) -> Requester:
        """Return who is asking, with the rank that the server gives them."""
        level = USER
        if (self.is_root(user) and host == self.host) or self._listed("managers", user, host):
            level = MANAGER
        elif self._listed("operators", user, host):
            level = OPERATOR
        return Requester(user, host, level)

    def _listed(self, role: str, user: str, host: str) -> bool:
        return allows(self.server.get(role, ""), user, host)

    def resource(self, name: str) -> Resource | None:
        """Return the resource with this name, in any letter case."""
        return self.resources.get(name.lower())

    def kind(self, resource: str) -> str:
        return self.resources[resource.lower()].kind

    def amount(self, resource: str, text: str) -> float:
        return values.amount(self.kind(resource), text)

    def queue(self, name: str) -> Attrs:
        """Return the queue of ``name`` or ``name@server``."""
        name, _, server = name.partition("@")
        if server and self.layout.find_host(server.partition(":")[0]) != self.host:
            raise Unmodelled("other servers")
        if name not in self.queues:
            raise Refusal(Code.UNKNOWN_QUEUE)
        return self.queues[name]

    def find_job(self, job_id: str) -> Job | None:
        """Return the job or subjob with this id, which need not name the server."""
        sequence, _, server = job_id.partition("@")[0].partition(".")
        if server and self.layout.find_host(server) != self.host:
            return None
        number, bracket, index = sequence.partition("[")
        job = self.jobs.get(f"{number}{'[]' if bracket else ''}.{self.name}")
        return job.subjobs.get(f"{sequence}.{self.name}") if job and index[:-1] else job

    def live_jobs(self) -> Iterator[Job]:
        return (job for job in self.jobs.values() if job.state != "F")

    def set_state(self, job: Job, state: str, substate: int) -> None:
        job.attrs.update(job_state=state, substate=str(substate), mtime=now())
        if state in "QB" and not job.parent:
            self.waiting[job.id] = job
        else:
            self.waiting.pop(job.id, None)
        if state == "S":
            self.suspended[job.id] = job
        else:
            self.suspended.pop(job.id, None)

    def log_job(self, job: Job, message: str, event: int = logs.JOB) -> None:
        self.log.write(event, "Job", job.id, message)

    def log_refusal(self, refusal: Refusal, request: int, who: Requester) -> str:
        line = f"Reject reply code={refusal.number}, aux=0, type={request}, from {who}"
        self.log.write(logs.DEBUG, "Req", "req_reject", line)
        return line

    def want_cycle(self) -> None:
        """Have the scheduler run a cycle, if scheduling is on."""
        if self.sched["scheduling"] == "True" and self.scheduler.pid:
            self.cycle_wanted.set()

    def background(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Run work that no command waits for."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._collect)
        return task

    def _collect(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            self.record(error)

    def record(self, error: BaseException) -> str:
        """Keep what went wrong where the runner will find it, and return one line about it."""
        if isinstance(error, Unmodelled):
            return self.layout.report(str(error))
        with open(self.layout.faults, "a", errors="backslashreplace") as file:
            traceback.print_exception(error, file=file)
        return f"fault in the sandbox: {error!r}"
