"""The runner's cluster and worker, driven by pytest one test at a time."""

import concurrent.futures
import dataclasses
from collections.abc import Callable, Sequence

from ptl.lib.core.errors import ClusterError, NotModelled
from ptl.utils.runner.errors import UsageError
from ptl.utils.runner.reports.display import Display
from ptl.utils.runner.reports.outputs import Outputs
from ptl.utils.runner.results.model import Result, Status
from ptl.utils.runner.schedule import reruns
from ptl.utils.runner.schedule.bench import Bench, cluster_maker
from ptl.utils.runner.schedule.planning import Planned
from ptl.utils.runner.settings import Settings

#: How long a test may take to tear down after Ctrl-C.
_TEAR_DOWN_SECONDS = 7


class Driver:
    """Has one cluster at a time, and replaces it when a test needs another shape or clock."""

    def __init__(
        self, name: str, settings: Settings, tests: Sequence[Planned], say: Callable[[str], None]
    ) -> None:
        self._name, self._settings, self._tests, self._say = name, settings, tests, say
        self._bench: Bench | None = None
        self._unusable = ""
        self._interrupted = False
        # pytest raises Ctrl-C in the main thread, which must not be the one that talks to a worker.
        self._thread = concurrent.futures.ThreadPoolExecutor(1)

    def run(self, test: Planned) -> list[Result]:
        """Run a test. Return its result, after that of any tear-down that failed before it."""
        return self._call(lambda: self._run(test))

    def leave(self, test: Planned, *, module_too: bool) -> list[Result]:
        """Tear down a test's suite, and return the failure if there is one."""
        bench = self._bench
        if not (bench and bench.ready_for(bench.venue)):
            return []
        if not bench.entered:  # the suite was left, but its module may not have been
            if not (bench.venue and bench.venue.topology == test.topology):
                return []
            bench.entered = [dataclasses.replace(test, clock=bench.venue.clock)]
        return self._call(lambda: self._leave(None if module_too else test.case.path))

    def close(self) -> None:
        """Give up the cluster."""
        self._thread.submit(self._release).result()
        self._thread.shutdown()

    def _call(self, work: Callable[[], list[Result]]) -> list[Result]:
        self._interrupted = False
        future = self._thread.submit(work)
        try:
            return future.result()
        finally:
            if not future.done() and (bench := self._bench):
                self._interrupted = True
                bench.interrupt()
                try:
                    concurrent.futures.wait([future], _TEAR_DOWN_SECONDS)
                finally:
                    if not future.done():
                        bench.kill()
                self._thread.submit(self._release).result()

    def _run(self, test: Planned) -> list[Result]:
        *failures, result = self._attempt(test)
        return [*failures, *self._settle(test, result)]

    def _settle(self, test: Planned, result: Result) -> list[Result]:
        """Let the real clock decide, if the result calls for that."""
        rerun = reruns.on_the_real_clock(test, result)
        if not rerun or self._interrupted:
            return [result]
        *failures, result = self._attempt(rerun)
        return [*failures, reruns.decide(rerun, result)]

    def _attempt(self, test: Planned) -> list[Result]:
        failures = []
        if self._bench and self._bench.venue != test.venue:
            failures = self._leave(None)
        try:
            bench = self._prepare(test)
        except NotModelled as reason:
            return [*failures, Result(test.case, Status.SKIP, str(reason))]
        except (ClusterError, UsageError) as error:
            self._unusable = self._unusable or f"The cluster is unusable: {error}"
            return [*failures, Result(test.case, Status.ERROR, self._unusable)]
        outcome = bench.run(test)
        if not outcome.usable:
            bench.release()
            if self._settings.cluster == "existing":
                self._unusable = f"The cluster is no longer usable after {test.case.id}"
        elif outcome.worn:
            failures += self._leave(None)
            bench.release()
        return [*failures, outcome.result]

    def _prepare(self, test: Planned) -> Bench:
        assert test.venue
        if self._unusable:
            raise ClusterError(self._unusable)
        if self._bench is None:
            make_cluster = cluster_maker(self._settings, self._tests)
            outputs = Outputs(self._settings, Display(live=False))
            self._bench = Bench(self._name, self._settings, make_cluster, outputs, self._say)
        self._bench.prepare(test.venue)
        return self._bench

    def _leave(self, next_path: str | None) -> list[Result]:
        failure = self._bench and self._bench.leave(next_path)
        return self._settle(*failure) if failure else []

    def _release(self) -> None:
        bench, self._bench = self._bench, None
        if bench:
            bench.release()
