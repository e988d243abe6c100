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
from collections.abc import Callable
from typing import Any

from ptl.sandbox.hooks import interpreter, views
from ptl.sandbox.hooks.link import Event, Order, Outcome, framed
from ptl.sandbox.model import children, logs
from ptl.sandbox.model.errors import Unmodelled
from ptl.sandbox.model.objects import Daemon, Hook
from ptl.sandbox.model.world import World

#: How long a hook may go on after its alarm.
_GRACE_SECONDS = 30
#: The socket to each server's interpreter, with the id of the server's process that it belongs to.
_interpreters: weakref.WeakKeyDictionary[Daemon, tuple[int, socket.socket]] = (
    weakref.WeakKeyDictionary()
)


def config_path(daemon: Daemon, hook: Hook) -> str:
    return f"{daemon.priv}/hooks/{hook.name}.CF"


def _start(world: World, daemon: Daemon) -> socket.socket:
    ours, theirs = socket.socketpair()
    with theirs:
        if os.fork() == 0:
            interpreter.main(world, daemon, theirs)
    return ours


def forget(daemon: Daemon) -> None:
    """End the server's interpreter."""
    if daemon in _interpreters:
        _interpreters.pop(daemon)[1].close()


def _connect(world: World, daemon: Daemon) -> socket.socket:
    ours, theirs = socket.socketpair()
    with theirs, contextlib.ExitStack() as stack:
        if daemon.kind == "mom":
            control = stack.enter_context(_start(world, daemon))
        else:
            if _interpreters.get(daemon, (None,))[0] != daemon.pid:
                forget(daemon)
                _interpreters[daemon] = daemon.pid, _start(world, daemon)
            control = _interpreters[daemon][1]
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
        conversation = _converse(_connect(world, daemon), order, answers)
        outcome = await asyncio.wait_for(conversation, limit)
    except asyncio.TimeoutError:
        if waits:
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
    return outcome or Outcome(accepted=False, alarm=True)
