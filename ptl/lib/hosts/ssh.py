"""A host reached over one SSH connection."""

from __future__ import annotations

import contextlib
import functools
import io
import logging
import re
import secrets
import selectors
import shlex
import subprocess
import threading
import time
from collections.abc import Mapping, Sequence
from typing import Any

import paramiko

from ptl.lib.core.errors import ClusterError
from ptl.lib.formats.text import decode, encode
from ptl.lib.hosts.base import Result, kill_group_command
from ptl.lib.hosts.inspected import Conversation, InspectedHost
from ptl.lib.hosts.ssh_settings import SshSettings

# paramiko logs every channel, and a traceback for each failure that it then raises.
logging.getLogger("paramiko").setLevel(logging.CRITICAL)

_BROKEN = (paramiko.SSHException, OSError, EOFError)
#: sshd allows ten sessions on a connection, and frees one a moment after it is closed.
#: Two are for the helpers that read files.
_SESSIONS = 5
_OPEN_TIMEOUT = 30
_KILL_TIMEOUT = 5
_DETACH_SECONDS = 5
_CHUNK = 1 << 20
_SMALL_INPUT = 1 << 15
# The command travels on standard input: the login shell never reads it, and it has no size limit.
_RECEIVER = """exec bash -c 'IFS= read -r -d "" _ptl && eval "$_ptl"'"""
# Marks part the command's output from what login scripts print, and tell its end from that of
# the daemons which it starts.
_SCRIPT = """
printf '{mark} %s\\n' $$; printf '{mark}\\n' >&2
exec 3>&2 2>/dev/null
(exec -- {command}) 2>&3 3>&-
printf '{mark} %s.' $?; printf '{mark}.' >&3
"""


class _Exchange:
    """One command's traffic."""

    def __init__(self, channel: paramiko.Channel, argv: Sequence[str]) -> None:
        self._channel = channel
        self._argv = argv
        self._mark = secrets.token_hex(12).encode()
        self._out, self._err = bytearray(), bytearray()
        self._scanned = {id(self._out): 0, id(self._err): 0}

    def send(self, stdin: bytes) -> None:
        script = _SCRIPT.format(mark=self._mark.decode(), command=shlex.join(self._argv))
        data = encode(script) + b"\0" + stdin
        if len(data) < _SMALL_INPUT:
            self._feed(data)
        else:
            threading.Thread(target=self._feed, args=[data], daemon=True).start()

    def _feed(self, data: bytes) -> None:
        # The command may end without reading it all; ``receive`` notices a lost connection.
        with contextlib.suppress(*_BROKEN):
            for start in range(0, len(data), _SMALL_INPUT):
                self._channel.sendall(data[start : start + _SMALL_INPUT])
            self._channel.shutdown_write()

    @property
    def leader(self) -> int | None:
        """The id of the command's process group, once it has started."""
        found = re.search(self._mark + rb" (\d+)\n", self._out)
        return int(found[1]) if found else None

    def _ended(self, stream: bytearray, ending: bytes) -> re.Match[bytes] | None:
        found = re.compile(self._mark + ending).search(stream, self._scanned[id(stream)])
        if not found:
            self._scanned[id(stream)] = max(0, len(stream) - 2 * len(self._mark))
        return found

    def receive(self, timeout: float | None) -> Result:
        channel, began = self._channel, time.monotonic()
        with selectors.PollSelector() as selector:
            selector.register(channel, selectors.EVENT_READ)
            while True:
                closed = channel.closed or channel.eof_received
                while channel.recv_ready():
                    self._out += channel.recv(_CHUNK)
                while channel.recv_stderr_ready():
                    self._err += channel.recv_stderr(_CHUNK)
                out, err = self._ended(self._out, rb" (\d+)\."), self._ended(self._err, rb"\.")
                if out and err:
                    self._await_close(selector)
                    return Result(int(out[1]), self._between(out), self._between(err))
                if closed:
                    raise EOFError(decode(bytes(self._err).replace(self._mark, b"")).strip())
                left = None if timeout is None else timeout - (time.monotonic() - began)
                if timeout is not None and left is not None and left <= 0:
                    raise subprocess.TimeoutExpired(list(self._argv), timeout)
                selector.select(left)

    def _await_close(self, selector: selectors.BaseSelector) -> None:
        """Let a new daemon finish writing to our streams: closing them would kill it."""
        channel, deadline = self._channel, time.monotonic() + _DETACH_SECONDS
        while not (channel.closed or channel.eof_received) and time.monotonic() < deadline:
            if channel.recv_ready():
                channel.recv(_CHUNK)
            elif channel.recv_stderr_ready():
                channel.recv_stderr(_CHUNK)
            else:
                selector.select(deadline - time.monotonic())

    def _between(self, end: re.Match[bytes]) -> bytes:
        start = end.string.index(b"\n", end.string.index(self._mark)) + 1
        return bytes(end.string[start : end.start()])


class _Output(io.RawIOBase):
    """A channel's standard output. paramiko's own file takes quadratic time over long reads."""

    def __init__(self, channel: paramiko.Channel) -> None:
        self._channel = channel

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._channel.recv(len(buffer))
        buffer[: len(data)] = data
        return len(data)


class SshHost(InspectedHost):
    """Connects on first use, and again after a drop. ``config`` is as ``ssh -F``."""

    def __init__(self, name: str, port: str | None = None, config: str | None = None) -> None:
        super().__init__(name)
        self.settings = SshSettings(name, port, config)
        self._client: paramiko.SSHClient | None = None
        self._connecting = threading.Lock()
        self._sessions = threading.BoundedSemaphore(_SESSIONS)

    def _transport(self, broken: paramiko.Transport | None = None) -> paramiko.Transport:
        with self._connecting:
            transport = self._client and self._client.get_transport()
            if not transport or transport is broken or not transport.is_active():
                self.close()
                self._client = self.settings.connect()
                transport = self._client.get_transport()
            assert transport
            return transport

    def _session(self) -> paramiko.Channel:
        """Return a channel that awaits a command. None has been sent, so a retry is safe."""
        transport = self._transport()
        try:
            return self._open(transport)
        except _BROKEN:
            transport = self._transport(broken=transport)
        try:
            return self._open(transport)
        except _BROKEN as error:
            raise ClusterError(f"{self.name} refuses SSH sessions: {error}") from None

    @staticmethod
    def _open(transport: paramiko.Transport) -> paramiko.Channel:
        channel = transport.open_session(timeout=_OPEN_TIMEOUT)
        channel.exec_command(_RECEIVER)
        return channel

    def _execute(self, argv: Sequence[str], stdin: bytes, timeout: float | None) -> Result:
        return self._exchange(argv, stdin, timeout, kill=True)

    def _exchange(
        self, argv: Sequence[str], stdin: bytes, timeout: float | None, kill: bool
    ) -> Result:
        if any("\0" in word for word in argv):
            raise ValueError("embedded null byte")
        exchange = None
        try:
            with self._sessions:
                channel = self._session()
                try:
                    exchange = _Exchange(channel, argv)
                    exchange.send(stdin)
                    return exchange.receive(timeout)
                finally:
                    with contextlib.suppress(*_BROKEN):
                        channel.close()
        except EOFError as error:
            raise ClusterError(
                f"The SSH session on {self.name} was lost during `{shlex.join(argv)}`, which may "
                f"have run and was not sent again. {error}".strip()
            ) from None
        except BaseException:
            if kill and exchange and (leader := exchange.leader):
                with contextlib.suppress(ClusterError, subprocess.TimeoutExpired):
                    self._exchange(kill_group_command(leader), b"", _KILL_TIMEOUT, kill=False)
            raise

    def _converse(self, argv: Sequence[str]) -> Conversation:
        channel = self._session()

        def close() -> None:
            with contextlib.suppress(*_BROKEN):
                channel.close()

        def send(data: bytes) -> None:
            try:
                channel.sendall(data)
            except _BROKEN as error:
                raise OSError(str(error)) from None

        send(encode(f"exec {shlex.join(argv)} 2>/dev/null\0"))
        return Conversation(send, io.BufferedReader(_Output(channel)), close)

    def close(self) -> None:
        """Close the connection. The next command opens another."""
        if self._client:
            self._client.close()
            self._client = None

    def terminal_command(
        self,
        argv: Sequence[str],
        *,
        user: str | None = None,
        cwd: str | None = None,
        env: Mapping[str, str] | None = None,
    ) -> list[str]:
        return self._ssh("-tt", self._wrap(argv, user, cwd, env))

    def pipe_command(self, argv: Sequence[str]) -> list[str]:
        return self._ssh("-T", argv)

    def _ssh(self, flag: str, argv: Sequence[str]) -> list[str]:
        options = [flag, "-o", "BatchMode=yes"]
        return [*self.settings.command, *options, "--", self.name, shlex.join(argv)]

    @functools.cached_property
    def login(self) -> str:
        return self.settings.user

    @functools.cached_property
    def _conf_variable(self) -> list[str]:
        return self.run(["printenv", "PBS_CONF_FILE"]).out

    @property
    def conf_file(self) -> str:
        return self._conf_variable[0] if self._conf_variable else super().conf_file
