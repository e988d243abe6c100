"""One of a run's ``-j`` places: it takes tests, tries them on its bench, and records them."""

import time

from ptl.lib.core.errors import ClusterError, NotModelled
from ptl.utils.clusters.base import Topology
from ptl.utils.runner.reports.display import Display
from ptl.utils.runner.results.model import Result, Status
from ptl.utils.runner.schedule.bench import Bench, Outcome
from ptl.utils.runner.schedule.dispatch import Dispatcher
from ptl.utils.runner.schedule.planning import Planned
from ptl.utils.runner.schedule.recorder import Recorder
from ptl.utils.runner.settings import Settings


def skipped(test: Planned, reason: str) -> Result:
    """Return the result of a test that never reaches a worker."""
    return Result(test.case, Status.SKIP, reason, warnings=test.warnings)


class Slot:
    """Used by one thread."""

    def __init__(
        self, bench: Bench, settings: Settings, recorder: Recorder, display: Display
    ) -> None:
        self.bench = bench
        self._settings = settings
        self._recorder = recorder
        self._display = display
        self._existing = settings.cluster == "existing"
        self._start_cost = 0.0

    def serve(self, dispatcher: Dispatcher) -> None:
        """Run tests until there are none for this slot."""
        while not self._recorder.stopped:
            topology = dispatcher.join(self.bench.topology, self._start_cost)
            if topology is None:
                break
            self._serve_topology(dispatcher, topology)
        self._recorder.doing(self, None)

    def _serve_topology(self, dispatcher: Dispatcher, topology: Topology) -> None:
        impossible = ""
        try:
            self._prepare(topology)
        except NotModelled as reason:
            impossible = str(reason)
        while not self._recorder.stopped and (test := dispatcher.take(topology, self._suite)):
            if skip := test.skip or impossible or self._recorder.gives_up_on(test.case.suite):
                self._recorder.add(skipped(test, skip))
            else:
                self._run(test, topology)
        self._leave(None)

    @property
    def _suite(self) -> str | None:
        return self.bench.entered.case.suite if self.bench.entered else None

    def _prepare(self, topology: Topology) -> None:
        """Have a cluster and a worker. A cluster of our own making gets a second try."""
        if self.bench.ready_for(topology):
            return
        self._recorder.doing(self, "starting a cluster")
        began = time.monotonic()
        try:
            self.bench.prepare(topology)
        except ClusterError as error:
            if self._existing or self._recorder.stopped:
                raise
            self._display.warn(f"a cluster did not start, so it is made again: {error}")
            self.bench.prepare(topology)
        self._start_cost = time.monotonic() - began
        self._recorder.describe_cluster(self.bench.product_version, self.bench.machines)

    def _run(self, test: Planned, topology: Topology) -> None:
        """Run a test, again if it fails and ``--retries`` allows, and record its last result."""
        retried: list[str] = []
        while not (outcome := self._try(test, topology, afresh=bool(retried))).cut_short:
            result = outcome.result
            wrecked = self._existing and not outcome.usable
            spare = len(retried) < self._settings.retries and not self._recorder.stopped
            again = result.status.failed and spare and not wrecked
            if not again:
                result.retried = retried
                self._recorder.add(result, outcome.evidence, outcome.additional_data)
            if wrecked:
                raise ClusterError(f"the cluster cannot be reset; see the log {result.log}")
            if not outcome.usable:
                self._replace(f"{test.case.id} left unusable")
            elif outcome.worn:
                self._leave(None)
                self.bench.release()
            if not again:
                return
            retried.append(result.message)
        if self._recorder.overdue:
            result = outcome.result
            earlier = result.message if result.status.failed else ""
            result.message = f"TimeOut: {self._recorder.run.stopped} during this test\n{earlier}"
            result.status, result.retried, result.expected_failure = Status.TIMEDOUT, retried, False
            self._recorder.add(result, outcome.evidence)

    def _try(self, test: Planned, topology: Topology, afresh: bool) -> Outcome:
        """Run a test once. What an earlier test did to the cluster is not held against it."""
        outcome = self._attempt(test, topology, afresh)
        if not outcome.unprepared or outcome.cut_short or (self._existing and not outcome.usable):
            return outcome
        cause = outcome.result.message.rstrip().rpartition("\n")[2]
        if self._existing:
            self._display.warn(f"the reset for {test.case.id} took two tries: {cause}")
        else:
            self._replace(f"could not be reset for {test.case.id}: {cause}")
        return self._attempt(test, topology, afresh=True)

    def _attempt(self, test: Planned, topology: Topology, afresh: bool) -> Outcome:
        if afresh or self._suite != test.case.suite:
            self._leave(test.case.path)
        self._prepare(topology)
        self._recorder.doing(self, test.case.id)
        if self._settings.verbose:
            self._display.say(f"Starting {test.case.id} on {topology}")
        return self.bench.run(test)

    def _replace(self, why: str) -> None:
        self._display.say(f"Replacing the cluster that {why}")
        self.bench.release()

    def _leave(self, next_path: str | None) -> None:
        if failure := self.bench.leave(next_path):
            self._recorder.add(failure)
