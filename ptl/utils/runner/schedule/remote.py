"""The runner's handle on a worker process."""

import contextlib
import fcntl
import json
import math
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from multiprocessing.connection import Pipe, wait
from typing import Any, Protocol

from ptl.lib.core.errors import ClusterError
from ptl.utils.clusters.base import Cluster
from ptl.utils.runner.errors import UsageError
from ptl.utils.runner.reports import terminal
from ptl.utils.runner.worker import channel
from ptl.utils.runner.worker.channel import Message

#: The worker gets the runner's import path, and not its own folder in front of that.
_BOOT = (
    "import json, sys; path, *args = json.loads(sys.argv.pop()); sys.path[:] = path; "
    "from ptl.utils.runner.worker.main import main; main(*args)"
)
_FIRST_WORD_SECONDS = 600.0
_LOOK_SECONDS = 1.0
_TAIL_BYTES = 4000
_CHUNK = 2**20
_OVER_LIMIT = "The test did not end at its time limit, so it was killed."
_OVER_PATIENCE = (
    "The test was killed after {:g} real seconds, the most that the skipping clock allows. "
    "A greater -p default-testcase-timeout allows more."
)


class WorkerLost(ClusterError):
    """The worker died, or was killed for not ending a test."""

    def __init__(self, message: str, hung: bool = False) -> None:
        super().__init__(message)
        self.hung = hung


class Handle(Protocol):
    """What a bench needs of a worker, on whichever machine that is. See ``RemoteWorker``."""

    def ask(self, do: str, output: Callable[[bytes], None], **arguments: Any) -> Message: ...

    def interrupt(self) -> None: ...

    def kill(self) -> None: ...

    def dispose(self) -> None: ...


class RemoteWorker:
    """Starts a worker on a cluster, and puts requests to it.

    Whatever time the worker asks for, no one step gets more than ``patience`` real seconds.
    With ``post_mortem``, it opens a debugger at each failure. A debugger gets this process's
    terminal only if that is ``attended``.
    """

    def __init__(
        self, cluster: Cluster, post_mortem: bool, patience: float = math.inf, attended: bool = True
    ) -> None:
        self._patience, self._attended = patience, attended
        self._connection, theirs = Pipe()
        path = [os.path.abspath(entry) for entry in sys.path]
        boot = json.dumps([path, theirs.fileno(), post_mortem])
        self._sending = threading.Lock()
        self._tail = b""
        self._output, write_end = os.pipe()
        os.set_blocking(self._output, False)
        # A skipping clock takes a worker that waits for room in the pipe to be idle.
        with contextlib.suppress(OSError):
            fcntl.fcntl(write_end, fcntl.F_SETPIPE_SZ, _CHUNK)
        try:
            # In a session of its own, so that Ctrl-C reaches it only when the runner says so.
            self._process = subprocess.Popen(
                cluster.worker_command([sys.executable, "-c", _BOOT, boot]),
                stdin=subprocess.DEVNULL,
                stdout=write_end,
                stderr=write_end,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        except OSError as error:
            raise ClusterError(f"cannot start a worker: {error}") from None
        finally:
            theirs.close()
            os.close(write_end)

    def ask(self, do: str, output: Callable[[bytes], None], **arguments: Any) -> Message:
        """Make a request and return its answer. What the worker prints goes to ``output``."""
        self._send({"do": do, **arguments})
        with contextlib.ExitStack() as loan:
            return self._await_answer(output, loan)

    def _await_answer(self, output: Callable[[bytes], None], loan: contextlib.ExitStack) -> Message:
        deadline = time.monotonic() + _FIRST_WORD_SECONDS
        why = _OVER_LIMIT
        sources: list[Any] = [self._connection, self._output]
        while time.monotonic() < deadline:
            ready = wait(sources, _LOOK_SECONDS)
            # Output first: all that was printed before an answer belongs with it.
            if not self._drain(output):
                sources = [self._connection]
            if self._connection not in ready:
                if self._process.poll() is not None:
                    raise self._death(output)
                continue
            try:
                message = channel.receive(self._connection)
            except (EOFError, OSError):
                raise self._death(output) from None
            if "answer" in message:
                self._drain(output)
                return _checked(message["answer"])
            if "quit" in message:
                terminal.QUIT.set()
                continue
            if "terminal" in message:
                deadline = self._lend(loan, message["terminal"])
                continue
            within = message["within"]
            deadline = time.monotonic() + min(within, self._patience)
            why = _OVER_PATIENCE.format(self._patience) if within > self._patience else _OVER_LIMIT
        self.kill()
        raise WorkerLost(why, hung=True)

    def _lend(self, loan: contextlib.ExitStack, wanted: bool) -> float:
        """Give the terminal to the worker's debugger, or take it back. Return the next deadline."""
        loan.close()
        if wanted and not self._attended:
            self._send({"do": "borrow", "streams": 0})
        if not (wanted and self._attended):
            return time.monotonic() + _FIRST_WORD_SECONDS
        streams = loan.enter_context(terminal.lent(lambda: self._send({"do": "ctrl-c"})))
        self._send({"do": "borrow", "streams": len(streams)}, streams)
        return math.inf

    def _send(self, message: Message, streams: Sequence[int] = ()) -> None:
        with self._sending, contextlib.suppress(OSError):  # ``ask`` notices a dead worker
            channel.send(self._connection, message)
            channel.send_streams(self._connection, streams)

    def _drain(self, output: Callable[[bytes], None]) -> bool:
        """Pass on what has been printed; return whether more can come."""
        try:
            data = os.read(self._output, _CHUNK)
        except BlockingIOError:
            return True
        self._tail = (self._tail + data)[-_TAIL_BYTES:]
        output(data)
        return bool(data)

    def _death(self, output: Callable[[bytes], None]) -> WorkerLost:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(_LOOK_SECONDS)
        self.kill()
        self._drain(output)
        status = self._process.wait()
        how = f"signal {signal.Signals(-status).name}" if status < 0 else f"exit status {status}"
        last = "\n".join(self._tail.decode(errors="replace").splitlines()[-8:])
        return WorkerLost(f"The process that runs tests ended with {how}. It last said:\n{last}")

    def interrupt(self) -> None:
        """Ask the worker to end its test and tear it down. Any thread may call this."""
        self._send({"do": "interrupt"})

    def kill(self) -> None:
        """End the worker, and the commands that it is running, now."""
        if self._process.returncode is None:
            with contextlib.suppress(OSError):
                os.killpg(self._process.pid, signal.SIGKILL)

    def dispose(self) -> None:
        """Release the worker, which has been closed or killed."""
        self._connection.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(_LOOK_SECONDS)
        self.kill()
        self._process.wait()
        os.close(self._output)


def _checked(answer: Message) -> Message:
    if "error" in answer:
        raise (UsageError if answer.get("usage") else ClusterError)(answer["error"])
    return answer
