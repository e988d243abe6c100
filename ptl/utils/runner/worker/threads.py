"""In a worker: what a suite's threads raise, which Python only prints."""

import collections
import contextlib
import threading
import time
import weakref
from collections.abc import Iterator

from ptl.utils.runner.outcomes import as_unittest

#: How long the end of a test waits for threads that it did not join.
_JOIN_SECONDS = 2.0


class Threads:
    """Collects the exceptions of every thread but those that have outlived their test."""

    def __init__(self) -> None:
        self._raised: collections.deque[tuple[str, BaseException]] = collections.deque()
        self._before: set[threading.Thread] = set()
        self._strays: weakref.WeakSet[threading.Thread] = weakref.WeakSet()

    def begin(self) -> None:
        """Begin a test or a fixture. The hook is set each time, as a test may have replaced it."""
        threading.excepthook = self._on_exception
        self._before = set(threading.enumerate())

    def take(self) -> Iterator[tuple[str, BaseException]]:
        """Yield what has been raised since the last call, each with where."""
        while self._raised:
            yield self._raised.popleft()

    def end_test(self, wait: bool) -> list[str]:
        """Disown the test's threads. Return the names of those, daemons aside, that still run."""
        started = [each for each in threading.enumerate() if each not in self._before]
        awaited = [each for each in started if not each.daemon]
        deadline = time.monotonic() + _JOIN_SECONDS * wait
        for thread in awaited:
            with contextlib.suppress(RuntimeError):  # it is only now starting
                thread.join(max(deadline - time.monotonic(), 0))
        self._strays.update(started)
        return [each.name for each in awaited if each.is_alive()]

    def _on_exception(self, args: threading.ExceptHookArgs) -> None:
        threading.__excepthook__(args)
        if args.thread and args.exc_value and args.thread not in self._strays:
            try:
                with as_unittest():
                    raise args.exc_value
            except SystemExit:  # a thread's way of ending itself
                pass
            except BaseException as error:
                self._raised.append((f"the thread {args.thread.name}", error))
