"""One user's bridge process: started on demand, and replaced when it would be out of date."""

import contextlib
import functools
import marshal
import os
import re
import sys
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

from ptl.lib.cluster.client.libpbs import bridge
from ptl.lib.hosts.base import Host
from ptl.lib.hosts.local import readable

#: The variables that change what a command prints or sends.
_VARIABLES = re.compile(rb"PBS_.*|HOME|LANG|LOGNAME|MAIL|PATH|PWD|SHELL|TZ")
_BUSY_SECONDS = 1

# The code is piped in: other users may be unable to read PTL's files, and tests that search the
# process table for PBS's programs must find nothing in this command line.
_LOADER = "import marshal, sys; exec(marshal.load(sys.stdin.buffer))"


@functools.cache
def _program() -> bytes:
    return marshal.dumps(compile(Path(bridge.__file__).read_bytes(), "bridge", "exec"))


class _Pipes(NamedTuple):
    requests: IO[bytes]
    replies: IO[bytes]


class BridgeError(Exception):
    """The bridge is busy, did not start, or did not answer."""


class Channel:
    """Carries requests to a bridge that runs as ``user`` and ends after ``idle_seconds``."""

    def __init__(
        self, host: Host, library: str, conf_file: str, user: str | None, idle_seconds: float
    ) -> None:
        self._host = host
        self._conf_file = conf_file
        self._user = user
        self._arguments = (library, idle_seconds)
        self._lock = threading.Lock()
        self._pipes: _Pipes | None = None
        self._collect: Callable[[], object] = lambda: None
        self._started_with: object = None
        self._failed_with: object = None
        #: What callers have learnt that holds only as long as this bridge's settings.
        self.memo: dict[Any, Any] = {}
        os.register_at_fork(after_in_child=self._disown)

    @contextlib.contextmanager
    def reserved(self) -> Iterator[None]:
        """Keep other threads out, with a bridge that has read today's settings."""
        if not self._lock.acquire(timeout=_BUSY_SECONDS):
            raise BridgeError
        try:
            settings = self._settings()
            if settings == self._failed_with:
                raise BridgeError
            # Between requests, all that can come is the end of the pipe.
            alive = self._pipes and not readable(self._pipes.replies.fileno(), 0)
            if not alive or settings != self._started_with:
                self._start(settings)
            yield
        finally:
            self._lock.release()

    def call(self, *request: Any, timeout: float | None = None) -> Any:
        """Return the answer to a request, inside ``reserved``."""
        if not (pipes := self._pipes):
            raise BridgeError
        try:
            bridge.send(pipes.requests, request)
            if timeout is not None and not readable(pipes.replies.fileno(), timeout):
                raise BridgeError
            return bridge.receive(pipes.replies)
        except BaseException as error:
            self.close()  # Else a late reply would answer the next request.
            if isinstance(error, BrokenPipeError | EOFError):
                raise BridgeError from error
            raise

    def close(self) -> None:
        """End the bridge. The next request starts another."""
        if self._hang_up():
            self._collect()

    def _settings(self) -> object:
        try:
            conf = self._host.read(self._conf_file)
        except OSError as error:
            raise BridgeError from error
        names = filter(_VARIABLES.fullmatch, os.environb)
        return conf, os.getuid(), {name: os.environb.get(name) for name in names}

    def _start(self, settings: object) -> None:
        self.close()
        self.memo.clear()
        (stdin, requests), (replies, stdout) = os.pipe(), os.pipe()
        self._pipes = pipes = _Pipes(open(requests, "wb"), open(replies, "rb"))  # noqa: SIM115
        try:
            try:
                argv, env = [sys.executable, "-ISc", _LOADER], {"PBS_CONF_FILE": self._conf_file}
                self._collect = self._host.start(argv, self._user, env, stdin, stdout)
            finally:
                os.close(stdin)
                os.close(stdout)
            pipes.requests.write(_program())
            self.call(*self._arguments)
        except (OSError, BridgeError) as error:
            self.close()
            self._failed_with = settings
            raise BridgeError from error
        self._started_with = settings

    def _disown(self) -> None:
        """In a forked child, leave the parent's bridge to the parent."""
        self._lock = threading.Lock()
        self._hang_up()

    def _hang_up(self) -> bool:
        """Close the pipes below the buffers, whose locks a thread awaiting a reply may hold."""
        pipes, self._pipes = self._pipes, None
        for pipe in pipes or ():
            pipe.raw.close()  # type: ignore[attr-defined]
        return bool(pipes)
