"""In a worker: running fixtures and tests through nose, and catching all that they raise."""

import contextlib
import functools
import inspect
import logging
import sys
import time
import unittest
from collections.abc import Callable, Iterator
from typing import Any

import nose.case
from nose.config import Config
from nose.proxy import ResultProxy
from nose.suite import ContextSuite

from ptl.lib.core.errors import TimeOut
from ptl.utils.runner.outcomes import as_unittest, full_name
from ptl.utils.runner.results.model import Status
from ptl.utils.runner.select import source
from ptl.utils.runner.tracebacks import describe
from ptl.utils.runner.worker import body
from ptl.utils.runner.worker.limits import Interrupted, Limits
from ptl.utils.runner.worker.threads import Threads
from ptl.utils.runner.worker.verdict import Events
from ptl.utils.suite.surroundings import Surroundings

logger = logging.getLogger(__name__)

#: Called at a test's first failure, before anything is torn down.
OnFailure = Callable[[BaseException], None]


def record(events: Events, error: BaseException, where: str = "") -> None:
    """Add an exception to what a test has raised."""
    if isinstance(error, unittest.SkipTest):
        events.skip = str(error) or "skipped"
    elif not isinstance(error, Interrupted):
        status = Status.FAIL if isinstance(error, AssertionError) else Status.ERROR
        status = Status.TIMEDOUT if isinstance(error, TimeOut) else status
        events.raised = events.raised or list(map(full_name, type(error).__mro__))
        events.problems.append((status, (f"In {where}:\n" if where else "") + describe(error)))
        logger.error("%s raised:", where or "The test", exc_info=error)


class _Result(unittest.TestResult):
    """Takes what nose reports of one test."""

    def __init__(self, events: Events, places: dict[int, str]) -> None:
        super().__init__()
        self._events = events
        self._places = places

    def addError(self, test: Any, err: Any) -> None:
        place = self._places.get(id(err[1]), "")
        if isinstance(err[1], BaseException):
            record(self._events, err[1], place)
        else:  # a plugin's formatError has made it text
            self._events.problems.append((Status.ERROR, f"{err[0].__name__}: {err[1]}"))

    def addFailure(self, test: Any, err: Any) -> None:
        self.addError(test, err)
        self._events.problems[-1] = (Status.FAIL, self._events.problems[-1][1])

    def addSkip(self, test: Any, reason: Any) -> None:
        self._events.skip = str(reason) or "skipped"


class _Proxy(ResultProxy):
    """nose's result proxy, with the parts of unittest that it lacks."""

    def __init__(self, execution: "Execution", *args: Any) -> None:
        super().__init__(*args)
        self._execution = execution

    @property
    def failfast(self) -> bool:
        """Whether a failed ``subTest`` ends the test."""
        return self._execution.cut_short

    def _prepareErr(self, err: Any) -> Any:
        return err

    def addSkip(self, test: Any, reason: str) -> None:
        if test in (self.test, self.test.test):
            super().addSkip(test, reason)
        else:
            logger.info("Skipped %s: %s", test, reason)

    def addSubTest(self, test: Any, subtest: Any, err: Any) -> None:
        if err:
            described = str(subtest).removeprefix(str(test)).strip()
            self._execution.places[id(err[1])] = f"subTest {described}"
            (self.addFailure if issubclass(err[0], AssertionError) else self.addError)(test, err)

    def addExpectedFailure(self, test: Any, err: Any) -> None:
        if isinstance(err[1], TimeOut | Interrupted):
            self.addError(test, err)
        else:
            self._execution.events.expected_failure = describe(err[1])

    def addUnexpectedSuccess(self, test: Any) -> None:
        error = AssertionError("unexpected success: the test is marked expectedFailure")
        self.addFailure(test, (AssertionError, error, None))


class Execution:
    """One run of one test: ``setUp``, the method, ``tearDown`` and the clean-ups."""

    def __init__(
        self,
        case: Any,
        limits: Limits,
        threads: Threads,
        limit: float,
        on_failure: OnFailure,
        abandoned: Callable[[], bool] = bool,
    ) -> None:
        """Once the test is ``abandoned``, no more of it runs and nothing is torn down."""
        self._abandoned = abandoned
        self.events = Events()
        #: Where each exception was raised, by its ``id``, if not in the method.
        self.places: dict[int, str] = {}
        #: The seconds that ``setUp`` and the method took.
        self.seconds = 0.0
        #: Whether the method was reached.
        self.began = False
        self._case = case
        self._limits = limits
        self._threads = threads
        self._limit = limit
        self._on_failure: OnFailure | None = on_failure
        self._raised: list[BaseException] = []
        self._started = time.monotonic()

    @property
    def cut_short(self) -> bool:
        """Whether time is up, or the test or the run is ending."""
        return self._limits.expired or self._limits.interrupted or self._abandoned()

    def run(self, config: Config, totals: unittest.TestResult) -> None:
        """Run the test. Its outcome is then in ``events``, and in ``totals`` for plugins."""
        case = self._case
        method = getattr(case, case._testMethodName)
        flaw = source.flaw(type(case), case._testMethodName)
        deferred = (inspect.isgeneratorfunction, inspect.isasyncgenfunction)
        awaited = inspect.iscoroutinefunction(method)
        if any(kind(method) for kind in deferred) or (
            awaited and not isinstance(case, unittest.IsolatedAsyncioTestCase)
        ):
            flaw = "a test that yields, or is async, would never be run"
        if flaw:
            record(self.events, TypeError(flaw))
            return
        if not awaited:
            case._callTestMethod = functools.partial(self._call_body, case._callTestMethod)
        # unittest calls each part through these, so a test's own call of setUp() is untouched.
        case._callSetUp = self._guarded(case._callSetUp, "setUp")
        case._callTestMethod = self._guarded(case._callTestMethod, "")
        case._callTearDown = self._guarded(case._callTearDown, "tearDown", cleaning=True)
        case._callCleanup = self._guarded(case._callCleanup, "a clean-up", cleaning=True)
        case.subTest = self._watched(case.subTest)
        result = _Result(self.events, self.places)
        test = nose.case.Test(case, config, lambda *args: _Proxy(self, *args, config))
        self._threads.begin()
        self._limits.start(self._limit)
        try:
            test(result)
        finally:
            self._limits.stop()
        for name in self._threads.end_test(wait=not self.cut_short):
            self.events.doubts.append(f"the test ended while its thread {name} was still running")
        self._record_threads()
        totals.testsRun += 1
        for status, message in self.events.problems[:1]:
            (totals.failures if status is Status.FAIL else totals.errors).append((test, message))

    def _call_body(self, hook: Callable[[Callable[[], None]], None], method: Any) -> None:
        written = source.definitions(type(self._case), self._case._testMethodName)
        hook(functools.partial(body.call, method, written[0] if written else None))

    def _record_threads(self) -> None:
        for place, error in self._threads.take():
            record(self.events, error, place)

    def _guarded(self, part: Callable[..., Any], place: str, cleaning: bool = False) -> Any:
        def call(*args: Any, **kwargs: Any) -> None:
            if self._abandoned():
                return
            self.began = self.began or not place
            if cleaning:
                self._limits.start(self._limit)
            try:
                with self._limits.enforced(interruptible=not cleaning), as_unittest():
                    part(*args, **kwargs)
                    for where, raised in self._threads.take():
                        self.places[id(raised)] = where
                        raise raised
            except KeyboardInterrupt as error:  # from the test itself: nobody pressed Ctrl-C
                raise RuntimeError("the test raised KeyboardInterrupt") from error
            except BaseException as error:
                self.places.setdefault(id(error), place)
                self._notice(error)
                self._record_threads()
                raise
            finally:
                if not cleaning:
                    self.seconds = time.monotonic() - self._started

        return call

    def _watched(self, sub_test: Callable[..., Any]) -> Callable[..., Any]:
        @contextlib.contextmanager
        def watched(*args: Any, **kwargs: Any) -> Iterator[None]:
            with sub_test(*args, **kwargs):
                try:
                    with as_unittest():
                        yield
                except BaseException as error:
                    self._notice(error)
                    raise

        return watched

    def _notice(self, error: BaseException) -> None:
        self._raised.append(error)  # kept alive, so that its id is nothing else's
        expected = self._case._outcome and self._case._outcome.expecting_failure
        steering = isinstance(error, unittest.SkipTest | Interrupted | unittest.case._ShouldStop)  # type: ignore[attr-defined]
        if self._on_failure and not expected and not steering:
            on_failure, self._on_failure = self._on_failure, None
            on_failure(error)


class Fixtures:
    """The packages, module and suite that are set up now, outermost first."""

    def __init__(self, config: Config, limits: Limits, threads: Threads) -> None:
        self._nose = ContextSuite(config=config)
        self._limits = limits
        self._threads = threads
        #: Each context, with what its set-up raised.
        self._open: list[tuple[Any, BaseException | None]] = []
        #: For each, what undoes its set-up's changes to this process.
        self._undoers: list[Callable[[], None]] = []

    @staticmethod
    def _chain(module: Any, suite: type | None = None) -> list[Any]:
        parts = module.__name__.split(".")
        packages = [sys.modules.get(".".join(parts[:depth])) for depth in range(1, len(parts))]
        return [context for context in (*packages, module, suite) if context]

    def enter(self, module: Any, suite: type, limit: float) -> BaseException | None:
        """Set up whatever is not set up yet; return what that raised, now or the first time."""
        for context in self._chain(module, suite)[len(self._open) :]:
            if self._open and self._open[-1][1]:
                break
            before = Surroundings()
            self._open.append((context, self._call(self._nose.setupContext, context, limit, True)))
            self._undoers.append(before.undoer())
        return self._open[-1][1]

    def leave(self, keep: Any, limit: float) -> list[BaseException]:
        """Tear down all but the module ``keep`` and its packages; return what was raised."""
        kept = self._chain(keep) if keep else []
        raised: list[BaseException | None] = []
        while self._open and self._open[-1][0] not in kept:
            context, error = self._open.pop()
            with Surroundings():
                if not error:
                    raised.append(self._call(self._nose.teardownContext, context, limit, False))
                raised.append(self._call(_clean_up, context, limit, False))
            self._undoers.pop()()
            raised += [info[1] for info in vars(context).get("tearDown_exceptions", ())]
        return [error for error in raised if error]

    def _call(
        self, fixture: Callable[[Any], None], context: Any, limit: float, interruptible: bool
    ) -> BaseException | None:
        raised = []
        self._threads.begin()
        self._limits.start(limit)
        try:
            with self._limits.enforced(interruptible=interruptible), as_unittest():
                fixture(context)
        except BaseException as error:
            raised.append(error)
        finally:
            self._limits.stop()
        raised += [error for _, error in self._threads.take()]
        return raised[0] if raised else None


def _clean_up(context: Any) -> None:
    """Run what ``addClassCleanup`` or ``addModuleCleanup`` was given."""
    if isinstance(context, type):
        context.doClassCleanups()  # type: ignore[attr-defined]
    else:
        unittest.case.doModuleCleanups()
