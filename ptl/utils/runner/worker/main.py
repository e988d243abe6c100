"""The process in which tests run, on a cluster. It does what the runner asks, one thing at a time.

Its standard output and error are the log: the runner files them under the running test.
"""

import atexit
import bdb
import contextlib
import io
import logging
import logging.config
import os
import queue
import sys
import threading
import time
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, TypeVar
from unittest import TestResult

from ptl.lib.cluster import counters
from ptl.lib.cluster.cluster import Cluster
from ptl.lib.cluster.current import use
from ptl.lib.cluster.options import Options
from ptl.lib.core.errors import ClusterError
from ptl.utils.clusters import providers
from ptl.utils.clusters.requirements import HostFacts
from ptl.utils.runner.errors import UsageError
from ptl.utils.runner.inputs import format_params
from ptl.utils.runner.outcomes import EXPECTED
from ptl.utils.runner.select.loading import load_module
from ptl.utils.runner.select.plugins import nose_config
from ptl.utils.runner.tracebacks import describe
from ptl.utils.runner.worker import channel, machines
from ptl.utils.runner.worker.channel import Message, plain
from ptl.utils.runner.worker.debugger import Debugger
from ptl.utils.runner.worker.execution import Execution, Fixtures, record
from ptl.utils.runner.worker.limits import Interrupted, Limits
from ptl.utils.runner.worker.parcels import Packer
from ptl.utils.runner.worker.prompt import NoTerminal, Terminal
from ptl.utils.runner.worker.threads import Threads
from ptl.utils.runner.worker.verdict import Events, settle

logger = logging.getLogger(__name__)
T = TypeVar("T")

#: The least time that the library's own work round a test is given, whatever the test's limit.
_HOUSEKEEPING = 600.0
#: How long a worker whose runner has died may go on cleaning up.
_ORPHAN_SECONDS = 8
#: The time for the tear-down of a suite whose cluster is wrecked, or whose runner has died.
_LAST_TEAR_DOWN = 5


class Worker:
    """Each public method but ``serve`` is a request, and returns its answer."""

    def __init__(self, limits: Limits, terminal: Terminal, post_mortem: bool) -> None:
        self._limits = limits
        self._terminal = terminal
        self._post_mortem = post_mortem
        self._debugger = Debugger(self._prompting, terminal.quit)
        self._one_prompt = threading.RLock()
        #: Whether to leave the cluster as it is at a failure, and whether that has come.
        self._keep = self._left = False
        #: The last failure that was stopped at; and the running test, with what it has raised.
        self._stopped_at: BaseException | str | None = None
        self._test: tuple[Any, Events] | None = None
        self._opened = False
        self._load = load_module
        self._threads = Threads()
        self._totals = TestResult()
        self._evidence: dict[str, str] = {}
        self._hook_errors: list[str] = []
        self._failed_first = self._times_model = False
        #: What the sandbox did not model while the current suite was set up.
        self._unmodelled: list[str] = []

    def serve(self, do: str, **arguments: Any) -> Message:
        """Answer a request. Between requests no time is skipped."""
        self._began = time.monotonic()
        with contextlib.ExitStack() as self._request:
            if self._opened:
                self._request.enter_context(self._context.clock.running())
            return getattr(self, do)(**arguments)

    def open(
        self,
        kind: str,
        options: dict[str, Any],
        log: dict[str, Any],
        user_plugins: list[str],
        strict: bool,
        rewrite_asserts: bool,
        keep_evidence: bool,
        keep_configuration: bool,
        counting: bool = False,
    ) -> Message:
        """Connect to the cluster, and describe it."""
        self._strict, self._keep_evidence, self._counting = strict, keep_evidence, counting
        _start_logging(**log)
        self._cluster = cluster = use(Cluster(Options(**options)))
        self._context = context = cluster.context
        self._packer = Packer(cluster)
        cluster.before_clean_up = self._on_clean_up
        self._config = nose_config(user_plugins)
        self._fixtures = Fixtures(self._config, self._limits, self._threads)
        if rewrite_asserts:
            from ptl.utils.runner.worker.assertions import load_rewritten

            self._load = load_rewritten
        topology = providers.topology_of(context.options.params)
        self._facts = HostFacts(topology)
        self._limits.start(_HOUSEKEEPING)
        with self._limits.enforced(interruptible=True):
            self._collect = providers.provider(kind).enter_worker(context)
            self._request.enter_context(context.clock.running())
            cluster.open()
            configuration = cluster.save() if keep_configuration else None
            self._opened = True
            described = machines.describe(topology, real=kind != "sandbox")
        self._config.plugins.begin()
        return {"configuration": configuration, **described}

    def run(
        self,
        path: str,
        suite: str,
        name: str,
        requirements: dict[str, Any],
        demanding: bool,
        warnings: list[str],
        limit: float,
        own_limit: float | None,
        times_model: bool,
        keep: bool = False,
    ) -> Message:
        """Run a test, after its fixtures. With ``keep``, a failure leaves all as it is."""
        self._keep, self._times_model, self._debugger.stopped = keep, times_model, False
        earlier_failure, self._stopped_at = self._stopped_at, None
        notes = self._cluster.new_run()
        self._evidence, self._hook_errors, self._failed_first = {}, [], False
        module = self._load(Path(path))
        cls = getattr(module, suite)
        cls.param = format_params(self._context.options.params)
        events, case, began = Events(), None, False
        unmet = (
            self._housekeep(events, lambda: self._facts.unmet(requirements)) if demanding else []
        )
        if unmet or events.problems:
            events.skip = "; ".join(unmet or ())
            return self._answer(events, warnings) | {"usable": bool(unmet), "counts": []}
        error = self._fixtures.enter(module, cls, limit)
        self._collect()
        self._unmodelled += notes.unmodelled
        notes.unmodelled[:] = self._unmodelled
        if error:
            record(events, error, "the suite's set-up")
            if events.problems:
                # Each of the suite's tests is given the same error, which is stopped at once.
                self._stopped_at = error if error is earlier_failure else None
                self._on_failure(error)
        elif not notes.unmodelled:
            # What the suite's set-up noted goes to its first test.
            earlier, notes = notes, self._cluster.new_run()
            notes.doubts, notes.faults = earlier.doubts, earlier.faults
            notes.reported, notes.killed = earlier.reported, earlier.killed
            self._housekeep(Events(), self._cluster.watch.mark_logs)  # A setUp may never do so.
            case = cls(name)
            case.requirements = requirements
            execution = Execution(
                case, self._limits, self._threads, limit, self._on_failure, lambda: self._left
            )
            self._test = case, execution.events
            execution.run(self._config, self._totals)
            self._debugger.end_test()
            events, began = execution.events, execution.began
            if self._debugger.stopped and getattr(case, "measurements", None):
                case.measurements = []
                notes.doubt("the test stopped at a breakpoint, so its measurements are left out")
            overdue = own_limit and execution.seconds > own_limit and not self._debugger.stopped
            if overdue and not events.problems:
                took = f"{execution.seconds:.1f} s"
                notes.doubt(f"the test took {took}, more than its own @timeout({own_limit:g})")
        cut_short = self._limits.interrupted and not (self._stopped_at and events.problems)
        self._housekeep(events, self._cluster.finish_test)
        counts = None if cut_short or self._left else self._housekeep(events, self._end_daemons)
        self._collect()
        if notes.faults or events.problems or (self._strict and (notes.doubts or warnings)):
            self._gather()
        answer = self._answer(events, warnings, case)
        answer |= {"counts": counts, "counts_lost": notes.killed}
        # A reset that a report has ended is not tried again, which would hide the report.
        unprepared = not began and self._cluster.broken and not notes.reported
        if answer["status"].failed:
            self._stop_at(answer["message"], case or cls(name))
        self._test = None
        if self._left:
            return answer | {"usable": False, "unprepared": unprepared}
        usable = bool(cut_short or self._housekeep(Events(), self._cluster.usable))
        answer["worn"] = not cut_short and bool(self._housekeep(Events(), self._cluster.worn))
        return answer | {"usable": usable, "cut_short": cut_short, "unprepared": unprepared}

    def leave(self, next_path: str | None, limit: float) -> Message:
        """Tear down the current suite, and its module unless the next test is in it too."""
        self._cluster.new_run()
        self._evidence, self._hook_errors, self._failed_first = {}, [], False
        events = Events()
        keep = self._load(Path(next_path)) if next_path else None
        self._keep, self._stopped_at = False, None
        for error in self._fixtures.leave(keep, limit):
            record(events, error, "the suite's tear-down")
            if events.problems and not self._context.run.unmodelled:
                self._stop_at(error)
        self._debugger.end_test()
        self._housekeep(events, self._cluster.watch.findings.note)
        self._collect()
        self._unmodelled = []
        return self._answer(events, []) | {"usable": True}

    def parcel(self, wanted: Message | None) -> Message:
        """Return the first part of the last test's evidence; with no ``wanted``, the next."""
        self._limits.start(_HOUSEKEEPING)
        with self._limits.enforced(interruptible=False):
            return self._packer.pack(wanted)

    def close(self, tidy: bool = True) -> Message:
        """Finish. A cluster that is about to be thrown away need not be left ``tidy``."""
        if self._opened:
            if not self._left:
                self._fixtures.leave(None, _LAST_TEAR_DOWN)
            self._config.plugins.report(sys.stdout)
            self._config.plugins.finalize(self._totals)
        if self._opened and tidy:
            self._limits.start(_HOUSEKEEPING)
            with self._limits.enforced(interruptible=False):
                self._cluster.close()
        return {}

    def _housekeep(self, events: Events, step: Callable[[], T]) -> T | None:
        """Run a step of the library's own; if it fails, so does the test."""
        self._limits.start(_HOUSEKEEPING)
        try:
            with self._limits.enforced(interruptible=False):
                return step()
        except BaseException as error:
            record(events, error, "PTL's checks of the cluster")
            return None
        finally:
            self._limits.stop()

    def _end_daemons(self) -> list[dict[str, str]] | None:
        """Have the daemons tell of their leaks and counts, if wanted. Return the counts."""
        options = self._context.options
        if not (self._counting or options.leaks) or options.switch("skip-teardown", default=False):
            return None
        with self._cluster.daemons_ended():
            return counters.take(self._context) if self._counting else None

    def _gather(self) -> None:
        if not self._hook_errors:  # A tear-down may yet delete the hooks.
            self._hook_errors = self._housekeep(Events(), self._cluster.watch.hook_errors) or []
        if self._keep_evidence and not self._evidence:
            trouble = Events()
            self._evidence = self._housekeep(trouble, self._cluster.watch.evidence) or {}
            if trouble.problems:
                self._evidence["incomplete.txt"] = trouble.problems[0][1]

    def _on_failure(self, error: BaseException) -> None:
        with self._limits.paused():
            self._collect()
            if self._times_model and type(error) is AssertionError:
                said = "".join(str(error).splitlines()[:1])
                self._context.run.unmodelled.append(f"PBS's speed, and a benchmark failed: {said}")
            self._failed_first = not self._context.run.unmodelled
            if self._failed_first:
                self._gather()
                self._stop_at(error)

    def _on_clean_up(self) -> None:
        """Before a test's jobs are deleted: stop at a failure that raised nothing."""
        if self._test and (self._post_mortem or self._keep) and not self._stopped_at:
            with self._limits.paused():
                case, events = self._test
                self._collect()
                status, message = settle(events, self._context.run, self._strict)
                if status.failed:
                    self._gather()
                    self._stop_at(message, case)

    def _stop_at(self, failure: BaseException | str, case: Any = None) -> None:
        """Do for a test's first failure what ``--pdb`` and ``--keep-on-failure`` ask."""
        wanted = self._post_mortem or self._keep
        if not wanted or self._stopped_at or self._limits.interrupted:
            return
        self._stopped_at = failure
        if self._post_mortem and not isinstance(failure, bdb.BdbQuit | NoTerminal):
            then = "keeps it" if self._keep else "tears it down"
            afterwards = f"The cluster is as the test left it; 'continue' {then}."
            self._debugger.post_mortem(failure, case, afterwards)
        if self._keep:
            self._left = True
            self._context.options.params["skip-teardown"] = "true"

    @contextlib.contextmanager
    def _prompting(self) -> Iterator[None]:
        """At a prompt no limit runs, no time is skipped, and nothing is held against the test."""
        with self._one_prompt, self._limits.paused(), contextlib.ExitStack() as afterwards:
            self._collect()
            self._request.close()
            afterwards.callback(lambda: self._request.enter_context(self._context.clock.running()))
            notes = self._context.run
            for noted in (notes.doubts, notes.faults, notes.unmodelled):
                afterwards.callback(noted.__setitem__, slice(None), noted[:])
            afterwards.callback(self._collect)
            with self._terminal.borrowed(), self._limits.enforced(interruptible=True):
                yield

    def _answer(self, events: Events, warnings: list[str], case: Any = None) -> Message:
        notes = self._context.run
        events.failed_first = self._failed_first
        for warning in warnings + events.doubts:
            notes.doubt(warning)
        status, message = settle(events, notes, self._strict)
        message += "".join(f"\n{each}\n" for each in self._hook_errors if status.failed)
        return {
            "status": status,
            "message": message,
            "warnings": notes.doubts,
            "expected_failure": message.startswith(EXPECTED),
            "raised": events.raised,
            "reported": notes.reported,
            "cluster_seconds": time.monotonic() - self._began,
            "measurements": plain(getattr(case, "measurements", [])),
            "additional_data": plain(getattr(case, "additional_data", {})),
            "evidence": self._evidence if status.failed else {},
        }


def _start_logging(level: int, layout: str, conf: str | None) -> None:
    # The log stays where it is while a debugger has the standard streams.
    stream = open(os.dup(2), "w", encoding="utf-8", errors="backslashreplace")  # noqa: SIM115
    handler = logging.StreamHandler(stream)
    logging.basicConfig(level=level, format=layout, handlers=[handler], force=True)
    logging.getLogger("paramiko").setLevel(logging.WARNING)
    logging.getLogger("nose").setLevel(logging.WARNING)
    if conf is not None:
        try:
            logging.config.fileConfig(io.StringIO(conf), disable_existing_loggers=False)
        except Exception as error:
            raise UsageError(f"--log-conf: {type(error).__name__}: {error}") from None
        logging.getLogger().addHandler(handler)


def _listen(
    runner: Connection, requests: queue.SimpleQueue[Message], limits: Limits, terminal: Terminal
) -> None:
    """Pass requests on. If the runner dies, end the test, clean up, and leave."""
    with contextlib.suppress(EOFError, OSError):
        while True:
            message = channel.receive(runner)
            if message["do"] == "interrupt":
                limits.interrupt()
            elif message["do"] == "borrow":
                terminal.grant(channel.receive_streams(runner, message["streams"]))
            elif message["do"] == "ctrl-c":
                terminal.interrupt()
            else:
                requests.put(message)
    limits.interrupt()
    requests.put({"do": "close"})
    time.sleep(_ORPHAN_SECONDS)
    os._exit(1)


def _serve(worker: Worker, request: Message) -> Message:
    try:
        return worker.serve(**request)
    except Interrupted:
        return {"error": "interrupted"}
    except (ClusterError, UsageError) as error:
        return {"error": str(error), "usage": isinstance(error, UsageError)}
    except BaseException as error:
        return {"error": describe(error)}


def main(connection: int, post_mortem: bool) -> None:
    """Serve the runner at the other end of a socket. ``post_mortem`` is ``--pdb``."""
    runner = Connection(connection)
    os.set_inheritable(connection, False)
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(encoding="utf-8", errors="backslashreplace", line_buffering=True)  # type: ignore[union-attr]
    pid = os.getpid()

    def send(message: Message) -> None:
        if os.getpid() != pid:  # a test forked, and the child came back here
            os._exit(0)
        with contextlib.suppress(OSError, ValueError):
            sys.__stdout__.flush()  # type: ignore[union-attr]
        with contextlib.suppress(OSError):
            channel.send(runner, message)

    limits = Limits(lambda seconds: send({"within": seconds}))
    terminal = Terminal(send)
    worker = Worker(limits, terminal, post_mortem)
    requests: queue.SimpleQueue[Message] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(runner, requests, limits, terminal), daemon=True).start()
    while True:
        request = requests.get()
        last = request["do"] == "close"
        answer = _serve(worker, request)
        limits.stop()
        if last:
            atexit._run_exitfuncs()  # noqa: SLF001 (os._exit skips them; there is no public way)
        send({"answer": answer})
        if last:
            os._exit(0)  # threads that tests left running must not keep the worker
