"""Inside a run: copies of tests that list their checks, or that make one of them wrong.

A copy tells what it saw as a measurement, which reaches the results file.
"""

import contextlib
import functools
import inspect
import json
import math
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from types import MethodType
from typing import Any
from unittest import mock

from mutations import CHECKS, mutations

from ptl.lib import pbs_testlib as pbs
from ptl.lib.cluster.current import current
from ptl.utils.pbs_testsuite import requirements
from ptl.utils.runner.select.collection import load_module

CAUGHT, REFUSED, DOUBTED, SURVIVED = OUTCOMES = ("caught", "refused", "strict only", "survived")
_INTERVAL = 0.5


class _Answered(BaseException):
    """Ends a test, past its own ``except Exception``, once the wrong check has answered."""


class Probe:
    """Stands between one test and its checks. A place is a ``file:line`` in the tree.

    Only the first call from each place counts, and only from the thread that runs the test.
    """

    def __init__(self, plan: dict[str, Any], task: dict[str, Any]) -> None:
        self._tree, self._cap, self._seed = Path(plan["tree"]), plan["cap"], plan["seed"]
        self._place, self._kind = task.get("place"), task.get("kind")
        self._seen: set[str] = set()
        self._thread, self._began = threading.current_thread(), time.monotonic()
        #: The checks that held, by place; or what became of the mutant.
        self.found: dict[str, Any] = {}

    def watch(self, name: str, method: Callable[..., Any]) -> Callable[..., Any]:
        """Return what stands for a daemon's method while the test runs."""

        @functools.wraps(method)
        def watched(daemon: object, *args: Any, **kwargs: Any) -> Any:
            check = MethodType(method, daemon)
            caller = sys._getframe(1)  # noqa: SLF001 - documented, despite its name
            path = Path(caller.f_code.co_filename).resolve()
            if path.is_relative_to(self._tree) and threading.current_thread() is self._thread:
                place = f"{path.relative_to(self._tree)}:{caller.f_lineno}"
                if place not in self._seen and self._place in (None, place):
                    self._seen.add(place)
                    given = inspect.signature(check).bind(*args, **kwargs).arguments
                    wrong = mutations(name, given, f"{self._seed} {place}")
                    if not self._place:
                        return self._note(place, sorted(wrong), check, given)
                    if self._kind in wrong:
                        self._mutate(check, given, wrong[self._kind])
                    raise _Answered
            return check(*args, **kwargs)

        return watched

    def _note(self, place: str, kinds: list[str], check: Callable[..., Any], given: Any) -> Any:
        called = time.monotonic()
        answer = check(**given)
        waited = time.monotonic() - called - (given.get("offset") or 0)
        self.found[place] = {"kinds": kinds, "at": time.monotonic() - self._began, "waited": waited}
        return answer

    def _mutate(self, check: Callable[..., Any], given: Any, wrong: dict[str, Any]) -> None:
        asked = given | wrong
        attempts, interval = asked.get("max_attempts"), asked.get("interval") or _INTERVAL
        if attempts is None or attempts * interval > self._cap:
            asked |= {"max_attempts": math.ceil(self._cap / _INTERVAL), "interval": _INTERVAL}
        doubts = current().context.run.doubts
        doubts.clear()  # Only this check's own say what --strict makes of it.
        try:
            check(**asked)
            outcome, said = DOUBTED if doubts else SURVIVED, "; ".join(doubts)
        except (pbs.PtlExpectError, pbs.PtlLogMatchError):
            outcome, said = CAUGHT, ""
        except Exception as error:
            outcome, said = REFUSED, repr(error)
        [(name, value)] = wrong.items()
        change = f"{check.__name__} {name}: {given.get(name, 'default')!r} -> {value!r}"
        if name not in ("attrib", "msg"):
            change += f", in {given.get('attrib') or given.get('msg')!r}"
        self.found = {"outcome": outcome, "change": change, "said": said}


def _copy(method: Callable[..., Any], plan: dict[str, Any], task: dict[str, Any]) -> Any:
    @functools.wraps(method)
    def test(self: Any) -> None:
        probe = Probe(plan, task)
        with contextlib.ExitStack() as stack, contextlib.suppress(_Answered):
            stack.callback(lambda: self.set_test_measurements({"probe": probe.found}))
            for daemon in (pbs.Server, pbs.Scheduler, pbs.MoM, pbs.Comm):
                for name in CHECKS.keys() & dir(daemon):
                    watched = probe.watch(name, getattr(daemon, name))
                    stack.enter_context(mock.patch.object(daemon, name, watched))
            method(self)

    return test


def suites(module: str, path: Path) -> dict[str, type]:
    """Return, for a module of this name, the suites that carry out the plan in a file."""
    plan = json.loads(path.read_text())
    made: dict[str, type] = {}
    for name, task in plan["tasks"].items():
        suite, test = task["test"].split(".")
        original = getattr(load_module(Path(plan["tree"], task["file"])), suite)
        own_suite, own_test = name.split(".")
        if own_suite not in made:
            # With the clock required, the real one doesn't take over a test that measures.
            on_clock = requirements(**{f"{plan['clock']}_clock": True})
            made[own_suite] = on_clock(type(own_suite, (original,), {"__module__": module}))
        setattr(made[own_suite], own_test, _copy(getattr(original, test), plan, task))
    return made
