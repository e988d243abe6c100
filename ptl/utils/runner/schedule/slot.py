"""One of a run's ``-j`` places: it takes tests, tries them on its bench, and records them."""

import contextlib
import dataclasses
import time
from collections.abc import Iterator
from typing import Any

from ptl.lib.core.errors import ClusterError, NotModelled
from ptl.utils.runner.reports import terminal
from ptl.utils.runner.reports.display import Display
from ptl.utils.runner.results.model import TEAR_DOWN, Attempt, Result, Status
from ptl.utils.runner.schedule import keeping, reruns
from ptl.utils.runner.schedule.bench import Bench, Outcome
from ptl.utils.runner.schedule.dispatch import Dispatcher
from ptl.utils.runner.schedule.planning import Planned, Venue
from ptl.utils.runner.schedule.recorder import Recorder
from ptl.utils.runner.schedule.spread.post import Gone, Post
from ptl.utils.runner.settings import Settings


def skipped(test: Planned, reason: str) -> Result:
    """Return the result of a test that never reaches a worker."""
    other = Attempt.of(test.first) if test.first else None
    return Result(test.case, Status.SKIP, reason, warnings=test.warnings, other=other)


class Slot:
    """Used by one thread. With a ``post``, its bench's clusters are at that Dask worker."""

    _dispatcher: Dispatcher

    def __init__(
        self,
        bench: Bench,
        settings: Settings,
        recorder: Recorder,
        display: Display,
        post: Post | None = None,
    ) -> None:
        self.bench = bench
        self.post = post
        self._settings = settings
        self._recorder = recorder
        self._display = display
        self._existing = settings.cluster == "existing"
        self._start_cost = 0.0
        #: Whether the bench has been given the test that is being tried.
        self._begun = False

    def serve(self, dispatcher: Dispatcher) -> None:
        """Run tests until there are none for this slot, and none can come. May raise ``Gone``."""
        self._dispatcher = dispatcher
        if self.post:
            offer = self.post.offer
            dispatcher.place(self, (offer.host, offer.cores), offer.room)
        try:
            while not self._recorder.stopped:
                self._check_post()
                if venue := dispatcher.join(self, self.bench.venue, self._start_cost):
                    self._serve_venue(venue)
                    self._recorder.doing(self, None)
                elif self.bench.venue and dispatcher.in_the_way(self.bench.venue, self):
                    self.bench.release()
                elif not dispatcher.wait(self):
                    break
        finally:
            dispatcher.leave(self)
            self._recorder.doing(self, None)

    def _check_post(self) -> None:
        if self.post:
            self.post.check()

    def _serve_venue(self, venue: Venue) -> None:
        impossible = ""
        try:
            if not venue.clock.start:  # each test starts its own
                self._prepare(venue)
        except NotModelled as reason:
            impossible = str(reason)
        while not self._recorder.stopped and (test := self._dispatcher.take(self)):
            if skip := test.skip or impossible or self._recorder.gives_up_on(test.case.suite):
                self._recorder.add(skipped(test, skip))
            else:
                self._run(test, venue)
        self._leave(None)

    @property
    def _suite(self) -> str | None:
        return self.bench.entered[-1].case.suite if self.bench.entered else None

    def _prepare(self, venue: Venue) -> None:
        """Have a cluster and a worker. A cluster of our own making gets a second try."""
        if self.bench.ready_for(venue):
            return
        self._recorder.doing(self, "starting a cluster")
        began = time.monotonic()
        try:
            self.bench.prepare(venue)
        except ClusterError as error:
            if self._existing or self._recorder.stopped:
                raise
            self._display.warn(f"a cluster did not start, so it is made again: {error}")
            self.bench.prepare(venue)
        self._start_cost = time.monotonic() - began
        self._recorder.describe_cluster(self.bench.product_version, self.bench.machines)

    def _run(self, test: Planned, venue: Venue) -> None:
        """Run a test, again if it fails and ``--retries`` allows, and record its last result."""
        retried = list(test.retried)
        while not (outcome := self._try_or_give_back(test, venue, retried)).cut_short:
            result = outcome.result
            self._heed_quit()
            wrecked = self._existing and not outcome.usable
            spare = len(retried) < self._settings.retries and not self._recorder.stopped
            deferred = self._defer(test, result)
            again = result.status.failed and spare and not wrecked and not deferred
            if not again and not deferred:
                result.retried = retried
                with self._keeping(result):
                    result = reruns.decide(test, result)
                    self._recorder.add(result, outcome.evidence, outcome.additional_data)
            if wrecked:
                raise ClusterError(f"the cluster cannot be reset; see the log {result.log}")
            if not outcome.usable and self._settings.keep_on_failure and result.status.failed:
                self.bench.release()  # The test may not have been torn down.
            elif not outcome.usable:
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
            self._recorder.add(reruns.decide(test, result), outcome.evidence)

    def _heed_quit(self) -> None:
        if terminal.QUIT.is_set():
            terminal.QUIT.clear()
            self._recorder.stop("quit in the debugger")

    @contextlib.contextmanager
    def _keeping(self, result: Result) -> Iterator[None]:
        """Keep the cluster, if this is the failure for it. The block records the result."""
        lines = []
        try:
            lines = keeping.keep(self.bench, self._settings, result)
        except (ClusterError, OSError) as error:
            self._display.warn(f"the cluster of {result.case.id} could not be kept: {error}")
        if lines and self._settings.lab:
            self._recorder.stop(f"--keep-on-failure has stopped the lab, at {result.case.id}")
        yield
        for line in lines:
            self._display.say(f"    {line}")

    def _defer(self, test: Planned, result: Result) -> bool:
        """Leave the verdict to the real clock, if the result calls for that."""
        rerun = reruns.on_the_real_clock(test, result, apart=self._settings.auto)
        if rerun:
            self._recorder.defer(result)
            self._dispatcher.add(rerun, self._settings.stop_on_failure and result.status.failed)
        return rerun is not None

    def _try_or_give_back(self, test: Planned, venue: Venue, retried: list[str]) -> Outcome:
        """If a Dask worker can't see a test through, another is to."""
        self._begun = False
        try:
            outcome = self._try(test, venue, afresh=bool(retried))
        except (Gone, ClusterError) as error:
            if self.post:
                again = dataclasses.replace(test, retried=tuple(retried))
                lost = isinstance(error, Gone) and not self.post.unfit
                self._give_back(again, self._begun and lost)
            raise
        self._sign(test, outcome.result)
        return outcome

    def _give_back(self, test: Planned, begun: bool) -> None:
        """A test that may be what ends workers gets only one more."""
        assert self.post
        address = self.post.address
        if begun and test.lost:
            message = f"The test lost two Dask workers while it ran: {test.lost[0]} and {address}\n"
            result = Result(test.case, Status.ERROR, message, hosts=str(test.topology))
            result.worker, result.retried = address, list(test.retried)
            result.clock = "skip" if test.clock.skips else "real"
            result.log = self._recorder.log_of(test.log_name)
            self._recorder.add(reruns.decide(test, result))
        elif begun:
            self._display.say(f"Again, on another worker: {test.case.id}")
            self._dispatcher.add(dataclasses.replace(test, lost=(address,)))
        else:
            self._dispatcher.add(test)

    def _sign(self, test: Planned, result: Result) -> None:
        if self.post:
            result.worker, result.load = self.post.address, self.post.load
            result.warnings += [f"an earlier try was lost with the worker {w}" for w in test.lost]

    def _try(self, test: Planned, venue: Venue, afresh: bool) -> Outcome:
        """Run a test once. What an earlier test did to the cluster is not held against it."""
        outcome = self._attempt(test, venue, afresh)
        if not outcome.unprepared or outcome.cut_short or (self._existing and not outcome.usable):
            return outcome
        cause = outcome.result.message.rstrip().rpartition("\n")[2]
        if self._existing:
            self._display.warn(f"the reset for {test.case.id} took two tries: {cause}")
        else:
            self._replace(f"could not be reset for {test.case.id}: {cause}")
        return self._attempt(test, venue, afresh=True)

    def _attempt(self, test: Planned, venue: Venue, afresh: bool) -> Outcome:
        if afresh or test.replay or self._suite != test.case.suite:
            self._leave(test.case.path)
        self._prepare(venue)
        self._check_post()
        self._begun = True
        self._recorder.doing(self, test.case.id)
        if self._settings.verbose:
            self._display.say(f"Starting {test.case.id} on {venue}")
        return self.bench.run(test)

    def _replace(self, why: str) -> None:
        self._display.say(f"Replacing the cluster that {why}")
        self.bench.release()

    def _leave(self, next_path: str | None) -> None:
        entered = tuple(dict.fromkeys(self.bench.entered))
        try:
            failure = self.bench.leave(next_path)
        except Gone:  # The tear-down might have failed, so it is owed, after the same tests.
            case = dataclasses.replace(entered[-1].case, name=TEAR_DOWN, doc="")
            fresh: dict[str, Any] = {"first": None, "lost": (), "retried": ()}
            self._give_back(
                dataclasses.replace(entered[-1], case=case, replay=entered, **fresh), True
            )
            return
        self._heed_quit()
        if failure:
            test, result = dataclasses.replace(failure[0], lost=(), retried=()), failure[1]
            self._sign(test, result)
            if not self._defer(test, result):
                with self._keeping(result):
                    self._recorder.add(result)
