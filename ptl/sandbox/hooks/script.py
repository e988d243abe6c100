"""Having a hook's script run, and answering what it asks meanwhile.

The server keeps one interpreter, so what a hook leaves in memory is there for the next. A periodic
hook gets a fork of that, and a MoM's hook a new one.
"""

import asyncio
import contextlib
import functools
import os
import pickle
import signal
import socket
import weakref
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from typing import Any

from ptl.sandbox.hooks import interpreter, views
from ptl.sandbox.hooks.link import Event, Order, Outcome, framed
from ptl.sandbox.model import children, logs
from ptl.sandbox.model.errors import Unmodelled
from ptl.sandbox.model.objects import Attrs, Daemon, Hook
from ptl.sandbox.model.world import World

#: How long a hook may go on after its alarm.
_GRACE_SECONDS = 30


@dataclass
class _Memory:
    """What one process of the server keeps. Its variables outlast its interpreter."""

    pid: int
    interpreter: socket.socket | None = None
    environ: Attrs = field(default_factory=dict)


_memories: weakref.WeakKeyDictionary[Daemon, _Memory] = weakref.WeakKeyDictionary()


def config_path(daemon: Daemon, hook: Hook) -> str:
    return f"{daemon.priv}/hooks/{hook.name}.CF"


def _start(world: World, daemon: Daemon, environ: Attrs) -> socket.socket:
    ours, theirs = socket.socketpair()
    with theirs:
        if os.fork() == 0:
            interpreter.main(world, daemon, theirs, environ)
    return ours


def forget(daemon: Daemon) -> None:
    """End the server's interpreter."""
    if (memory := _memories.get(daemon)) and memory.interpreter:
        memory.interpreter.close()
        memory.interpreter = None


def _connect(world: World, daemon: Daemon) -> socket.socket:
    ours, theirs = socket.socketpair()
    with theirs, contextlib.ExitStack() as stack:
        if daemon.kind == "mom":
            control = stack.enter_context(_start(world, daemon, {}))
        else:
            if daemon not in _memories or _memories[daemon].pid != daemon.pid:
                forget(daemon)
                _memories[daemon] = _Memory(daemon.pid)
            kept = _memories[daemon]
            control = kept.interpreter = kept.interpreter or _start(world, daemon, kept.environ)
        socket.send_fds(control, [b"."], [theirs.fileno()])
    return ours


def log(daemon: Daemon, event: int, kind: str, name: str | None, text: str) -> None:
    """Write a line as the process that runs the daemon's hooks."""
    source = daemon.log.source
    daemon.log.source = "pbs_python" if daemon.kind == "mom" else source
    daemon.log.write(event, kind, name or daemon.log.source, text)
    daemon.log.source = source


async def _converse(
    line: socket.socket, order: Order, answers: dict[str, Callable[..., Any]]
) -> Outcome:
    reader, writer = await asyncio.open_unix_connection(sock=line)
    with contextlib.closing(writer):
        writer.write(framed(order))
        while True:
            length = int.from_bytes(await reader.readexactly(4), "big")
            question, *details = pickle.loads(await reader.readexactly(length))
            if question == "finished":
                writer.write(framed(None))
                return details[0]
            writer.write(framed(answers[question](*details)))


async def within(seconds: float, work: Coroutine[Any, Any, Outcome]) -> Outcome:
    """Do as ``wait_for``, which before Python 3.12 drops a cancellation as the work ends."""
    task = asyncio.create_task(work)
    try:
        if not (await asyncio.wait([task], timeout=seconds))[0]:
            raise asyncio.TimeoutError
        return task.result()
    finally:
        task.cancel()


async def run(world: World, daemon: Daemon, hook: Hook, event: Event, *, first: bool) -> Outcome:
    """Run the script. On the server, each hook but an event's first goes on from the last."""
    config = None if hook.config is None else config_path(daemon, hook)
    custom = [resource for resource in world.resources.values() if not resource.builtin]
    fresh = event if first or event.on_mom else None
    order = Order(fresh, hook.name, hook.script, hook.attrs, config, custom)
    pids: list[int] = []
    answers: dict[str, Callable[..., Any]] = {
        "started": pids.append,
        "log": functools.partial(log, daemon),
        "unmodelled": world.layout.report,
        "look": views.looker(world, event),
    }
    # A MoM that waits for a hook kills it at its alarm. Any other hook is only interrupted.
    waits = event.name in ("execjob_begin", "execjob_prologue", "execjob_epilogue")
    if waits:
        order.settings = hook.attrs | {"alarm": "0"}
    limit = int(hook.attrs["alarm"]) + (0 if waits else _GRACE_SECONDS)
    outcome = None
    try:
        outcome = await within(limit, _converse(_connect(world, daemon), order, answers))
    except asyncio.TimeoutError:
        if waits:
            daemon.log.write(*interpreter.ALARM_LINE)
            line = f"prematurely completed {daemon.priv}/hooks/{hook.name}.PY, exit=-3"
            daemon.log.write(logs.DEBUG, "Hook", hook.name, line)
        else:
            world.record(Unmodelled("a hook that goes on long after its alarm"))
    except (asyncio.IncompleteReadError, ConnectionError):
        world.record(Unmodelled("a hook that ends its own process"))
    finally:
        for pid in pids if waits or not outcome else ():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
            children.signal_session(pid, signal.SIGKILL)
        if not outcome and event.name != "periodic":
            forget(daemon)
    if outcome and not event.on_mom and event.name != "periodic":
        _memories[daemon].environ = outcome.environ
    return outcome or Outcome(accepted=False, alarm=True)
