"""In a worker: borrowing the runner's terminal, for as long as a debugger prompts on it."""

import contextlib
import os
import queue
import signal
import sys
import threading
from collections.abc import Callable, Iterator

import psutil

from ptl.utils.runner.worker.channel import Message


class NoTerminal(Exception):
    """Nobody can answer a debugger."""


class Terminal:
    """``send`` asks the runner for it, whose answers go to ``grant`` and ``interrupt``."""

    def __init__(self, send: Callable[[Message], None]) -> None:
        self._send = send
        self._pid = os.getpid()
        self._granted: queue.SimpleQueue[list[int]] = queue.SimpleQueue()
        #: While it is borrowed: by which thread, and the processes that the test had started.
        self._borrower: tuple[int, list[psutil.Process]] | None = None

    def grant(self, streams: list[int]) -> None:
        """From any thread: take the terminal's input and output, or nothing."""
        self._granted.put(streams)

    def interrupt(self) -> None:
        """From any thread: do for the prompt, and what it has started, what Ctrl-C does."""
        if borrower := self._borrower:
            thread, earlier = borrower
            for child in set(psutil.Process().children()).difference(earlier):
                with contextlib.suppress(psutil.Error):
                    for process in (*child.children(recursive=True), child):
                        process.send_signal(signal.SIGINT)
            if thread == threading.main_thread().ident:  # The signal would be raised in no other.
                signal.pthread_kill(thread, signal.SIGINT)

    def quit(self) -> None:
        """Tell the runner to start no more tests."""
        self._send({"quit": True})

    @contextlib.contextmanager
    def borrowed(self) -> Iterator[None]:
        """Make it this process's standard streams, and so those of its commands."""
        if os.getpid() != self._pid:
            raise NoTerminal("the debugger does not work in a process that a test has forked")
        with contextlib.ExitStack() as undo:
            self._send({"terminal": True})
            undo.callback(self._send, {"terminal": False})
            if not (streams := self._granted.get()):
                raise NoTerminal("the debugger needs a run that reads its terminal")
            keyboard, screen = streams
            for number, stream in enumerate((keyboard, screen, screen)):
                undo.callback(os.close, saved := os.dup(number))
                undo.callback(os.dup2, saved, number)
                os.dup2(stream, number)
            for stream in streams:
                os.close(stream)
            for name in ("stdin", "stdout", "stderr"):  # which a test may have replaced
                undo.callback(setattr, sys, name, getattr(sys, name))
                setattr(sys, name, getattr(sys, f"__{name}__"))
            undo.callback(sys.stdout.flush)
            self._borrower = threading.get_ident(), psutil.Process().children()
            undo.callback(setattr, self, "_borrower", None)
            yield
