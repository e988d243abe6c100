"""Hosts whose files and processes are read by a helper that stays, not by a command each time.

Waiting means reading logs, lock files and the process table many times a second. Through sudo or
SSH each command costs several processes; a question to the helper costs none.
"""

import functools
import logging
import os
import socket
import threading
from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from ptl.lib.formats.text import decode
from ptl.lib.hosts import inspection
from ptl.lib.hosts.base import ROOT, File, Host, Process

logger = logging.getLogger(__name__)

_BOOT = "import sys; exec(sys.stdin.buffer.read(int(sys.stdin.buffer.readline())))"


class Conversation(NamedTuple):
    """A running command's input and output. ``send`` raises ``OSError`` once it has gone."""

    send: Callable[[bytes], object]
    output: BinaryIO
    close: Callable[[], object]

    @classmethod
    def over(cls, ours: socket.socket) -> "Conversation":
        """Return the conversation with the command at the other end of a socket."""
        output = ours.makefile("rb")

        def close() -> None:
            output.close()
            ours.close()

        return cls(ours.sendall, output, close)


class _Helper:
    """``inspection`` running as one user on one host: started on first use, and after a loss."""

    def __init__(self, start: Callable[[], Conversation]) -> None:
        self._start = start
        self._conversation: Conversation | None = None
        self._startable = True
        self._lock = threading.Lock()

    def _greet(self, conversation: Conversation) -> None:
        source = Path(inspection.__file__).read_bytes()
        self._startable = False
        conversation.send(b"%d\n%s" % (len(source), source))
        # Login scripts may have printed something first.
        lines = iter(conversation.output.readline, b"")
        if not any(line.endswith(inspection.GREETING) for line in lines):
            raise EOFError
        self._startable = True

    def ask(self, name: str, arguments: tuple[Any, ...]) -> tuple[int, Any]:
        """Return an error's number and the result, which is None if the helper did not answer."""
        with self._lock:
            # Until the answer is in, an interruption leaves the streams out of step.
            conversation, self._conversation = self._conversation, None
            try:
                if conversation is None:
                    if not self._startable:
                        raise EOFError
                    conversation = self._start()
                    self._greet(conversation)
                conversation.send(inspection.frame((name, arguments)))
                answer = inspection.receive(conversation.output)
                self._conversation = conversation
                return answer
            except (OSError, EOFError):
                return 0, None
            finally:
                if conversation and not self._conversation:
                    conversation.close()


class InspectedHost(Host):
    """Uses a helper for root and for the login user; commands for others, or with no Python."""

    #: The interpreter that runs the helper.
    _python = "python3"

    @abstractmethod
    def _converse(self, argv: Sequence[str]) -> Conversation:
        """Start a command as the login user, and leave it running."""

    @functools.cached_property
    def _helpers(self) -> dict[str, _Helper]:
        def start(user: str) -> Conversation:
            return self._converse(self._wrap([self._python, "-ISc", _BOOT], user, None, None))

        return {user: _Helper(functools.partial(start, user)) for user in (ROOT, self.login)}

    def _ask(self, user: str, name: str, arguments: tuple[Any, ...]) -> tuple[int, Any]:
        return self._helpers[user].ask(name, arguments) if user in self._helpers else (0, None)

    def _inspect(self, function: Callable[..., Any], user: str | None, *arguments: Any) -> Any:
        """Return the function's result, or None if a command must get it. Reading twice is safe."""
        user = user or self.login
        logger.debug("%s@%s: %s %s", user, self.name, function.__name__, arguments)
        if self.is_local and user == self.login:
            return function(*arguments)
        number, result = self._ask(user, function.__name__, arguments)
        if number:
            raise OSError(number, os.strerror(number), f"{self.name}:{decode(arguments[0])}")
        return result

    def read(self, path: str, *, user: str | None = None, offset: int = 0) -> bytes:
        if self.is_local and user in (None, self.login):
            return inspection.read(path, offset)
        data = self._inspect(inspection.read, user, os.fsencode(path), offset)
        return super().read(path, user=user, offset=offset) if data is None else data

    def read_files(self, paths: Iterable[str], *, user: str | None = None) -> dict[str, File]:
        paths = list(paths)
        found = self._inspect(inspection.read_files, user, list(map(os.fsencode, paths)))
        if found is None:
            return super().read_files(paths, user=user)
        return {os.fsdecode(path): File(*file) for path, file in found.items()}

    def sizes(self, folders: Iterable[str], *, user: str | None = None) -> dict[str, int]:
        folders = list(folders)
        found = self._inspect(inspection.sizes, user, list(map(os.fsencode, folders)))
        if found is None:
            return super().sizes(folders, user=user)
        return {os.fsdecode(path): size for path, size in found.items()}

    def stamps(self, paths: Iterable[str], *, user: str | None = None) -> dict[str, int]:
        paths = list(paths)
        found = self._inspect(inspection.stamps, user, list(map(os.fsencode, paths)))
        if found is None:
            return super().stamps(paths, user=user)
        return {os.fsdecode(path): stamp for path, stamp in found.items()}

    def processes(self) -> list[Process]:
        return self._processes(0)

    def process(self, pid: int) -> list[Process]:
        return [each for each in self._processes(pid) if each.pid == pid]

    def _processes(self, only: int) -> list[Process]:
        if (rows := self._inspect(inspection.processes, None, only)) is None:
            return super().processes()
        return [
            Process(p, pp, sid, state, user, decode(line)) for p, pp, sid, state, user, line in rows
        ]

    def activity(self, programs: Sequence[str]) -> int:
        found = self._inspect(inspection.activity, None, list(map(os.fsencode, programs)))
        return super().activity(programs) if found is None else found
