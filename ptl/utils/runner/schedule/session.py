"""A run from start to end: slots in threads, rounds, Ctrl-C and ``--timeout``."""

import contextlib
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from types import FrameType

from ptl.lib.core.errors import ClusterError
from ptl.utils.clusters.base import Cluster
from ptl.utils.runner.errors import UsageError
from ptl.utils.runner.reports import terminal
from ptl.utils.runner.reports.display import Display
from ptl.utils.runner.reports.outputs import Outputs
from ptl.utils.runner.results.model import Run
from ptl.utils.runner.schedule.bench import Bench, cluster_maker
from ptl.utils.runner.schedule.dispatch import Dispatcher
from ptl.utils.runner.schedule.planning import Planned, Venue
from ptl.utils.runner.schedule.recorder import Recorder
from ptl.utils.runner.schedule.remote import Handle
from ptl.utils.runner.schedule.slot import Slot, skipped
from ptl.utils.runner.schedule.spread.crew import Crew
from ptl.utils.runner.schedule.spread.post import Gone, Post, Seat
from ptl.utils.runner.settings import Settings

#: After Ctrl-C or ``--timeout``: the seconds until workers are killed, and until clusters are no
#: longer awaited.
_TEAR_DOWN_SECONDS = 7.0
_LAST_SECOND = 9.0
_TICK = 0.2
#: The run ends when so many Dask workers are lost before their first test, with no result between.
_MOST_VAIN = 10
_ENDINGS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Session:
    """Runs the planned tests. Afterwards ``run`` has the results."""

    def __init__(
        self, run: Run, tests: Sequence[Planned], settings: Settings, display: Display
    ) -> None:
        self.run = run
        #: What ended the run early, if not a limit or a signal.
        self.error: BaseException | None = None
        #: The signal that ended it, or 0.
        self.signal = 0
        self._tests = tests
        self._settings = settings
        self._display = display
        self._interrupted_at = 0.0
        make_cluster = None if settings.dask else cluster_maker(settings, tests)
        self._outputs = Outputs(settings, display)
        self.coverage = self._outputs.coverage
        total = len(tests) * settings.repeat_count
        self.recorder = Recorder(self.run, total, settings, display, self._outputs)
        self._most = max(1, sum(bool(test.topology) for test in tests))
        self._slots: list[Slot] = []
        self._threads: list[threading.Thread] = []
        self._turning = threading.Condition()
        self._dispatcher: Dispatcher | None = None
        self._crew = Crew(settings, tests, display) if settings.dask else None
        #: Since the last result: how many there were, and the Dask workers that have been lost.
        self._vain: tuple[int, set[Post]] = 0, set()
        if make_cluster:
            for _ in range(min(settings.jobs, self._most)):
                self._add_slot(make_cluster)

    def _add_slot(
        self,
        make_cluster: Callable[[Venue], Cluster],
        start_worker: Callable[[Cluster, bool, float], Handle] | None = None,
        post: Post | None = None,
    ) -> Slot:
        name, say = f"cluster-{len(self._slots) + 1}", self._display.say
        bench = Bench(name, self._settings, make_cluster, self._outputs, say, start_worker)
        self._slots.append(Slot(bench, self._settings, self.recorder, self._display, post))
        return self._slots[-1]

    def _start(self, slot: Slot) -> None:
        # A daemon, so that the process can end even if a cluster will not.
        self._threads.append(threading.Thread(target=self._drive, args=(slot,), daemon=True))
        self._threads[-1].start()

    def execute(self) -> None:
        """Run everything, and leave nothing running."""
        with self._catching_signals(), contextlib.ExitStack() as stack:
            if self._crew:
                stack.callback(self._crew.close)
                self._crew.start()
            self.recorder.save()
            for slot in self._slots:
                self._start(slot)
            while self._worth_waiting():
                if alive := [thread for thread in self._threads if thread.is_alive()]:
                    alive[0].join(_TICK)
                elif self._recruiting:
                    time.sleep(_TICK)
                else:
                    break
                self._tick()
        self.recorder.finish()
        if not (self.run.not_run or self.run.undecided or self._interrupted_at or self.error):
            self.run.stopped = ""
        for glob in self._settings.collect:
            if self.run.results and glob not in self._outputs.matched:
                self._display.warn(f"--collect {glob} matched no file after any test")
        if not any(thread.is_alive() for thread in self._threads):
            self._outputs.close()

    def _tick(self) -> None:
        if not self._interrupted_at and self.recorder.overdue:
            self._interrupt()
        self.recorder.show_progress()
        try:
            if self._crew and self._recruiting:
                self._recruit(self._crew)
            self.recorder.save_if_due()
        except (UsageError, ClusterError) as error:
            self._fail(error)

    def _fail(self, error: Exception) -> None:
        self.error = self.error or error
        unusable = isinstance(error, ClusterError)
        self.recorder.stop(f"the cluster is unusable: {error}" if unusable else str(error))

    def _drive(self, slot: Slot) -> None:
        dispatcher = None
        try:
            try:
                while dispatcher := self._round_after(dispatcher):
                    slot.serve(dispatcher)
            finally:
                slot.bench.release()
        except Exception as error:
            if self._interrupted_at:
                return
            if slot.post and isinstance(error, Gone | ClusterError):
                slot.post.end(str(error), unfit=True)
                self._count_loss(slot.post)
            else:
                self._fail(error)

    # Dask's workers.

    @property
    def _recruiting(self) -> bool:
        """Whether one more Dask worker might have something to do."""
        last = self.recorder.repetition == self._settings.repeat_count
        finished = last and self._dispatcher and self._dispatcher.done
        return bool(self._crew) and not finished and not self.recorder.stopped

    def _recruit(self, crew: Crew) -> None:
        if not self._dispatcher:  # Tests that need no cluster need no worker either.
            self._round_after(None)
        for post in crew.arrivals():
            room = post.offer.room
            count = min(room.skipping + room.real if room else self._settings.jobs, self._most)
            self._display.say(
                f"Worker: {post.address} on {post.offer.host} ({room or f'{count} at once'})"
            )
            for number in range(count):
                seat = Seat(post, number)
                self._start(self._add_slot(seat.make_cluster, seat.start_worker, post))
        if self._recruiting:
            crew.check()

    def _count_loss(self, post: Post) -> None:
        """Workers that die as they start a cluster may be replaced for ever."""
        with self._turning:
            if self._vain[0] != len(self.run.results):
                self._vain = len(self.run.results), set()
            if not post.unfit and not post.has_tested:
                self._vain[1].add(post)
            if len(self._vain[1]) >= _MOST_VAIN:
                self._fail(ClusterError(f"{_MOST_VAIN} Dask workers were lost before any test"))

    # Rounds.

    def _round_after(self, last: Dispatcher | None) -> Dispatcher | None:
        """Return the round that a slot serves next, once the one before is over for every slot."""
        with self._turning:
            while not self.recorder.stopped:
                if self._dispatcher is not last:
                    return self._dispatcher
                if last and self.recorder.repetition == self._settings.repeat_count:
                    break
                if last and not last.done:
                    self._turning.wait(_TICK)
                else:
                    self._begin_round()
                    self._turning.notify_all()
        return None

    def _begin_round(self) -> None:
        """Called in one thread, when every slot has finished the round before."""
        if self._dispatcher:
            resume = time.monotonic() + self._settings.repeat_delay
            while not self.recorder.stopped and (left := resume - time.monotonic()) > 0:
                time.sleep(min(left, _TICK))
        first, self._dispatcher = (
            not self._dispatcher,
            Dispatcher(
                self._tests,
                parallel=bool(self._crew) or len(self._slots) > 1,
                in_order=self._settings.shuffle is not None,
                room=self._settings.limits,
                elastic=bool(self._crew),
            ),
        )
        self.recorder.repetition += not first
        unplaced = [test for test in self._tests if not test.topology]
        if unplaced and not self.recorder.stopped:
            for test in unplaced:
                self.recorder.add(skipped(test, test.skip))

    # Ending early.

    @contextlib.contextmanager
    def _catching_signals(self) -> Iterator[None]:
        # SIGHUP stays ignored under nohup.
        ignored = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
        numbers = [number for number in _ENDINGS if not (ignored and number == signal.SIGHUP)]
        before = {number: signal.signal(number, self._on_signal) for number in numbers}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        if number == signal.SIGINT and not self.signal and terminal.pass_interrupt():
            return
        if self.signal:
            for slot in self._slots:
                slot.bench.kill()
            os._exit(128 + number)
        self.signal = number
        self.run.stopped = f"interrupted by {signal.Signals(number).name}"
        self._interrupt()
        with contextlib.suppress(OSError):
            os.write(2, b"\nInterrupted: tearing down. Press Ctrl-C again to leave at once.\n")

    def _interrupt(self) -> None:
        self._interrupted_at = time.monotonic()
        for slot in self._slots:
            slot.bench.interrupt()

    def _worth_waiting(self) -> bool:
        waited = time.monotonic() - self._interrupted_at if self._interrupted_at else 0
        if waited > _TEAR_DOWN_SECONDS:
            for slot in self._slots:
                slot.bench.kill()
        return waited < _LAST_SECOND
