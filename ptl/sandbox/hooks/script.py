"""Running one hook's script, in a fork of the engine that sees the cluster as it is now."""

import asyncio
import contextlib
import marshal
import os
import signal
import socket
import sys
import tempfile
from dataclasses import asdict, dataclass, field
from types import ModuleType
from typing import IO, Any, NoReturn

from ptl.lib.core.hostnames import short_name
from ptl.sandbox.hooks import constants, objects, types
from ptl.sandbox.hooks.objects import Backing
from ptl.sandbox.model import children, logs
from ptl.sandbox.model.objects import Attrs, Daemon, Hook
from ptl.sandbox.model.world import World

_NODE_WRITABLE = ("state", "comment", "resources_available", "Priority")


@dataclass
class Event:
    """What has happened, as a hook is to see it."""

    name: str
    daemon: Daemon
    requestor: str = ""
    requestor_host: str = ""
    job: Backing | None = None
    #: The job as it was before the request, for ``modifyjob``.
    original: Backing | None = None
    in_mother_superior: bool = False
    vnodes: list[str] | None = None
    #: The MoM's running jobs, for ``exechost_periodic``.
    job_list: dict[str, Backing] | None = None


@dataclass
class Outcome:
    accepted: bool = True
    message: str | None = None
    #: The type and text of an exception that the script did not catch.
    error: list[str] = field(default_factory=list)
    alarm: bool = False
    #: What the script set on the event's job, on other jobs and on vnodes. Empty text unsets.
    job: Attrs = field(default_factory=dict)
    jobs: dict[str, Attrs] = field(default_factory=dict)
    vnodes: dict[str, Attrs] = field(default_factory=dict)
    rerun: bool = False
    delete: bool = False


class _Event:
    def __init__(
        self, world: World, hook: Hook, event: Event, outcome: Outcome, vnodes: list[Backing]
    ) -> None:
        self._world, self._outcome = world, outcome
        self.type = constants.EVENTS[event.name]
        self.hook_name, self.hook_type = hook.name, "site"
        self.alarm = int(hook.attrs["alarm"])
        self.requestor, self.requestor_host = event.requestor, event.requestor_host
        on_mom = event.daemon.kind == "mom"
        if event.job:
            calls = {
                "in_ms_mom": lambda: _Truth(event.in_mother_superior),
                "rerun": lambda: setattr(outcome, "rerun", True),
                "delete": lambda: setattr(outcome, "delete", True),
            }
            self.job = objects.seen_job(event.job, **calls if on_mom else {})
        if event.original:
            self.job_o = objects.seen_job(event.original)
        if event.vnodes is not None:
            self.vnode_list = {each.name: objects.seen_vnode(each) for each in vnodes}
        if event.job_list is not None:
            self.job_list = {name: objects.seen_job(b) for name, b in event.job_list.items()}
        if event.name.endswith("periodic"):
            self.freq = int(hook.attrs["freq"])

    def accept(self, *_: object) -> NoReturn:
        raise SystemExit

    def reject(self, message: object = None, *code: object) -> NoReturn:
        if code:
            objects.unmodelled(self._world, "an error code in a hook's reject()")
        self._outcome.accepted = False
        self._outcome.message = str(message) if message else None
        raise SystemExit

    def __getattr__(self, name: str) -> NoReturn:
        if name in ("job", "job_o", "job_list", "vnode_list") or name.startswith("__"):
            raise types.EventIncompatibleError(f"{name} not found in self._param")
        objects.unmodelled(self._world, f"pbs.event().{name}")


class _Truth(int):
    """What ``in_ms_mom`` returns: usable as a flag, and shown as PBS shows it."""

    def __repr__(self) -> str:
        return repr(str(self))

    def __str__(self) -> str:
        return str(bool(self))


def config_path(daemon: Daemon, hook: Hook) -> str:
    return f"{daemon.priv}/hooks/{hook.name}.CF"


def _module(world: World, hook: Hook, event: Event, current: _Event) -> ModuleType:
    daemon = event.daemon
    log = logs.Log(daemon.log.folder, daemon.log.source, daemon.log.mask)
    log.microseconds = daemon.log.microseconds
    if daemon.kind == "mom":
        log.source = "pbs_python"

    def logmsg(level: int, message: str) -> None:
        if not isinstance(message, str):
            raise TypeError(f"logmsg() argument 2 must be str, not {type(message).__name__}")
        severe = level in constants.SEVERITIES.values()
        log.write(logs.SYSTEM | logs.ADMIN if severe else level, "Hook", log.source, message)

    def missing(name: str) -> NoReturn:
        if name.startswith("__"):
            raise AttributeError(name)
        objects.unmodelled(world, f"pbs.{name} in hooks")

    module = ModuleType("pbs")
    exported = """
        size duration pbs_int pbs_float pbs_str pbs_bool pbs_env exec_vnode priority size_to_kbytes
        BadAttributeValueError UnsetAttributeNameError BadResourceValueError
        UnsetResourceNameError EventIncompatibleError
    """
    vars(module).update(
        constants.NAMES | types.TEXT_TYPES | {n: getattr(types, n) for n in exported.split()},
        event=lambda: current,
        server=lambda: objects.server(world),
        logmsg=logmsg,
        logjobmsg=lambda job_id, message: log.write(logs.JOB, "Job", job_id, message),
        get_local_nodename=lambda: short_name(daemon.host),
        hook_config_filename=None if hook.config is None else config_path(daemon, hook),
        pbs_conf=world.read_conf(daemon.host),
        get_pbs_conf=lambda: world.read_conf(daemon.host),
        __getattr__=missing,
    )
    return module


def _become(world: World, daemon: Daemon, keep: int) -> None:
    """Turn the fork into a process of root's on the daemon's host, holding none of the engine."""
    os.setsid()
    signal.set_wakeup_fd(-1)
    for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        signal.signal(number, signal.SIG_DFL)
    os.closerange(3, keep)
    os.closerange(keep + 1, os.sysconf("SC_OPEN_MAX"))
    os.chdir(daemon.priv)
    os.environ.update(world.environment(daemon.host, "root"))
    socket.gethostname = lambda: daemon.host


def _evaluate(world: World, hook: Hook, event: Event) -> Outcome:
    outcome = Outcome()
    names = dict.fromkeys(event.vnodes or ())
    vnodes = [objects.node_backing(world, name, _NODE_WRITABLE) for name in names]
    current = _Event(world, hook, event, outcome, vnodes)
    sys.modules["pbs"] = _module(world, hook, event, current)
    try:
        with contextlib.suppress(SystemExit):
            exec(hook.code or "", {"__name__": "builtins"})
        outcome.job = event.job.collect() if event.job else {}
        outcome.jobs = {name: each.collect() for name, each in (event.job_list or {}).items()}
        if event.vnodes is not None and current.vnode_list.keys() - event.vnodes:
            objects.unmodelled(world, "vnodes that hooks create")
        outcome.vnodes = {each.name: each.collect() for each in vnodes}
    except BaseException as error:
        kind = str(type(error)).replace(types.__name__, "pbs.v1._exc_types")
        outcome.error = [kind, str(error)]
    return outcome


def _child(world: World, hook: Hook, event: Event, answer: IO[bytes]) -> NoReturn:
    try:
        _become(world, event.daemon, answer.fileno())
        marshal.dump(asdict(_evaluate(world, hook, event)), answer)
        answer.flush()
    except BaseException as error:
        world.record(error)
    finally:
        os._exit(0)


async def run(world: World, hook: Hook, event: Event) -> Outcome:
    """Run the script, for no longer than the hook's alarm."""
    with tempfile.TemporaryFile(dir=world.layout.root) as answer:
        if (pid := os.fork()) == 0:
            _child(world, hook, event, answer)
        try:
            await asyncio.wait_for(children.ending(pid), int(hook.attrs["alarm"]))
        except (asyncio.TimeoutError, asyncio.CancelledError) as error:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
            children.signal_session(pid, signal.SIGKILL)
            if isinstance(error, asyncio.CancelledError):
                raise
            return Outcome(accepted=False, alarm=True)
        answer.seek(0)
        fields: dict[str, Any] = marshal.loads(answer.read() or marshal.dumps({}))
    return Outcome(**fields) if fields else Outcome(error=["exit", "the hook's process ended"])
