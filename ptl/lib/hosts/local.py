"""The machine that PTL runs on."""

import ctypes
import functools
import os
import select
import socket
import subprocess
import sys
from collections.abc import Callable, Sequence
from pwd import getpwuid  # The sandbox replaces the one in the module, for tests.
from typing import Any, BinaryIO

from ptl.lib.hosts.base import Result, kill_group_command
from ptl.lib.hosts.inspected import Conversation, InspectedHost

_NOT_FOUND = 127
_LIBC = ctypes.CDLL(None, use_errno=True)
_CLOSE_ON_EXEC = 1


def _memory_file(data: bytes = b"") -> BinaryIO:
    # libc's, because some builds of Python, such as conda-forge's, lack ``os.memfd_create``.
    descriptor = _LIBC.memfd_create(b"ptl", _CLOSE_ON_EXEC)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    os.pwrite(descriptor, data, 0)
    return open(descriptor, "r+b")


def collected(run: Callable[[Sequence[int]], int | None], stdin: bytes) -> Result | None:
    """Lend ``run`` a command's three streams. It returns the exit status, or None for no result."""
    # Files, not pipes: a daemon that inherits them must not keep the command from ending.
    with _memory_file(stdin) as given, _memory_file() as out, _memory_file() as err:
        status = run([given.fileno(), out.fileno(), err.fileno()])
        out.seek(0)
        err.seek(0)
        return None if status is None else Result(status, out.read(), err.read())


def readable(descriptor: int, seconds: float) -> bool:
    """Return whether input, or its end, comes in this time."""
    poller = select.poll()
    poller.register(descriptor, select.POLLIN)
    return bool(poller.poll(max(seconds, 0) * 1000))


def connected_to(argv: Sequence[str], **options: Any) -> socket.socket:
    """Start a command that is not our child, and return a socket to its input and output."""
    ours, theirs = socket.socketpair()
    with theirs:
        script = ["sh", "-c", 'exec 3<&0; "$@" <&3 3<&- &', "sh"]
        subprocess.run([*script, *argv], stdin=theirs.fileno(), stdout=theirs.fileno(), **options)
    return ours


class LocalHost(InspectedHost):
    """Runs commands as child processes."""

    is_local = True
    _python = sys.executable

    def _execute(self, argv: Sequence[str], stdin: bytes, timeout: float | None) -> Result:
        def run(streams: Sequence[int]) -> int:
            given, out, err = streams
            try:
                child = subprocess.Popen(
                    argv, stdin=given, stdout=out, stderr=err, start_new_session=True
                )
            except (FileNotFoundError, PermissionError) as error:
                os.write(err, os.fsencode(f"{argv[0]}: {error.strerror}\n"))
                return _NOT_FOUND
            try:
                return child.wait(timeout)
            except BaseException:
                subprocess.run(kill_group_command(child.pid), capture_output=True)
                child.poll()
                raise

        result = collected(run, stdin)
        assert result
        return result

    def _converse(self, argv: Sequence[str]) -> Conversation:
        ours = connected_to(argv, stderr=subprocess.DEVNULL, start_new_session=True)
        return Conversation.over(ours)

    @functools.cached_property
    def login(self) -> str:
        return getpwuid(os.getuid()).pw_name

    @property
    def conf_file(self) -> str:
        return os.environ.get("PBS_CONF_FILE", super().conf_file)
