"""In a worker: calling a test's method, and making sure that it did the testing."""

import inspect
import sys
import threading
from collections.abc import Callable
from types import FrameType
from typing import Any

from ptl.utils.runner.select.source import Function


class _Lookout:
    """Sees whether the function that a decorator has wrapped is entered, in any thread."""

    def __init__(self, name: str) -> None:
        self._name = name
        self.missed = True

    def __enter__(self) -> None:
        threading.setprofile(self)
        sys.setprofile(self)

    def __call__(self, frame: FrameType, event: str, argument: Any) -> None:
        if frame.f_code.co_name == self._name:
            self.missed = False
        if not self.missed:
            sys.setprofile(None)

    def __exit__(self, *_: object) -> None:
        self.missed &= sys.getprofile() is self  # or else a profiler has taken its place
        threading.setprofile(None)
        sys.setprofile(None)


def call(method: Callable[[], Any], written: Function | None) -> None:
    """Call a test, whose ``def`` is ``written``. Raise if its body is left out, or says False."""
    if written and written.decorator_list and not sys.getprofile():
        lookout = _Lookout(written.name)
        with lookout:
            returned = method()
        if lookout.missed:
            raise TypeError(
                "the test's body was never run: a decorator lacks its parentheses, "
                "or doesn't call what it wraps"
            )
    else:
        returned = method()
    if returned is False:
        raise AssertionError("the test returned False")
    if inspect.isgenerator(returned) or inspect.iscoroutine(returned):
        returned.close()
        raise TypeError("the test returned a generator or a coroutine, which would never be run")
