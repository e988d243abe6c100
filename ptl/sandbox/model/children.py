"""The engine's child processes: daemons, jobs and hooks."""

import asyncio
import contextlib
import os
import resource
import subprocess
from collections.abc import Callable, Sequence
from typing import Any

import psutil

Watcher = Callable[[int, resource.struct_rusage], None]

_watchers: dict[int, Watcher] = {}


def spawn(argv: Sequence[str], **options: Any) -> int:
    """Start a process in a session of its own, and return its id."""
    process = subprocess.Popen(argv, start_new_session=True, **options)
    process.returncode = 0  # ``reap`` waits for it, and Popen must not.
    return process.pid


def watch(pid: int, watcher: Watcher) -> None:
    """Call ``watcher`` with the wait status whenever the child stops, continues or ends."""
    _watchers[pid] = watcher


def has_ended(status: int) -> bool:
    return os.WIFEXITED(status) or os.WIFSIGNALED(status)


def ending(pid: int) -> asyncio.Future[tuple[int, resource.struct_rusage]]:
    """Return a future of the child's exit code, negative for a signal, and its usage."""
    future = asyncio.get_running_loop().create_future()

    def changed(status: int, usage: resource.struct_rusage) -> None:
        if has_ended(status) and not future.done():
            future.set_result((os.waitstatus_to_exitcode(status), usage))

    watch(pid, changed)
    return future


def reap() -> None:
    """Collect every change in the children's states."""
    with contextlib.suppress(ChildProcessError):
        while (change := os.wait4(-1, os.WNOHANG | os.WUNTRACED | os.WCONTINUED))[0]:
            pid, status, usage = change
            watcher = _watchers.pop(pid, None) if has_ended(status) else _watchers.get(pid)
            if watcher:
                watcher(status, usage)


def members(session: int) -> list[int]:
    """Return the processes of a session."""
    found = []
    for pid in psutil.pids():
        with contextlib.suppress(OSError):
            if os.getsid(pid) == session:
                found.append(pid)
    return found


def signal_session(session: int, number: int) -> None:
    """Signal every process of a session, in whichever process group."""
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(session, number)
    for pid in members(session):
        with contextlib.suppress(ProcessLookupError, PermissionError):
            if os.getpgid(pid) != session:
                os.kill(pid, number)
