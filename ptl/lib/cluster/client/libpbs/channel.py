"""One user's bridge process: started on demand, and replaced when it would be out of date."""

import contextlib
import marshal
import os
import subprocess
import sys
import threading
from collections.abc import Iterator
from multiprocessing import connection
from pathlib import Path
from typing import Any

from ptl.lib.cluster.client.libpbs import bridge
from ptl.lib.hosts.base import Host

#: Besides ``PBS_*``, the variables that change what a command prints or sends.
_VARIABLES = frozenset({"HOME", "LANG", "LOGNAME", "MAIL", "PATH", "PWD", "SHELL", "TZ"})
_EXIT_SECONDS = 2
_BUSY_SECONDS = 1

# The source is piped in: other users may be unable to read PTL's files, and tests that search the
# process table for PBS's programs must find nothing in this command line.
_LOADER = "import marshal, sys; exec(marshal.load(sys.stdin.buffer))"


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
        self._process: subprocess.Popen[bytes] | None = None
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
            alive = self._process and self._process.poll() is None
            if not alive or settings != self._started_with:
                self._start(settings)
            yield
        finally:
            self._lock.release()

    def call(self, *request: Any, timeout: float | None = None) -> Any:
        """Return the answer to a request, inside ``reserved``."""
        process = self._process
        if not (process and process.stdin and process.stdout):
            raise BridgeError
        try:
            bridge.send(process.stdin, request)
            if timeout is not None and not connection.wait([process.stdout.fileno()], timeout):
                raise BridgeError
            return bridge.receive(process.stdout)
        except BaseException as error:
            self.close()  # Else a late reply would answer the next request.
            if isinstance(error, BrokenPipeError | EOFError):
                raise BridgeError from error
            raise

    def close(self) -> None:
        """End the bridge. The next request starts another."""
        if process := self._hang_up():
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(_EXIT_SECONDS)

    def _settings(self) -> object:
        try:
            conf = Path(self._conf_file).read_bytes()
        except OSError as error:
            raise BridgeError from error
        names = [name for name in os.environ if name in _VARIABLES or name.startswith("PBS_")]
        return conf, os.getuid(), {name: os.environ.get(name) for name in names}

    def _start(self, settings: object) -> None:
        self.close()
        self.memo.clear()
        argv = self._host.terminal_command(
            [sys.executable, "-I", "-S", "-c", _LOADER],
            user=self._user,
            env={"PBS_CONF_FILE": self._conf_file},
        )
        try:
            self._process = subprocess.Popen(
                argv,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                cwd="/",
                start_new_session=True,
            )
            assert self._process.stdin
            marshal.dump(Path(bridge.__file__).read_bytes(), self._process.stdin)
            self.call(*self._arguments)
        except (OSError, BridgeError) as error:
            self.close()
            self._failed_with = settings
            raise BridgeError from error
        self._started_with = settings

    def _disown(self) -> None:
        """In a forked child, leave the parent's bridge to the parent."""
        self._lock = threading.Lock()
        if process := self._hang_up():
            process.returncode = 0

    def _hang_up(self) -> subprocess.Popen[bytes] | None:
        """Close the pipes below the buffers, whose locks a thread awaiting a reply may hold."""
        process, self._process = self._process, None
        for pipe in (process.stdin, process.stdout) if process else ():
            pipe.raw.close()  # type: ignore[union-attr]
        return process
