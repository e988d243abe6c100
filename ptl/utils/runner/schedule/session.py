"""A run from start to end: slots in threads, rounds, Ctrl-C and ``--timeout``."""

import contextlib
import os
import signal
import threading
import time
from collections.abc import Iterator, Sequence
from types import FrameType

from ptl.lib.core.errors import ClusterError
from ptl.utils.runner.errors import UsageError
from ptl.utils.runner.reports import terminal
from ptl.utils.runner.reports.display import Display
from ptl.utils.runner.reports.outputs import Outputs
from ptl.utils.runner.results.model import Run
from ptl.utils.runner.schedule.bench import Bench, cluster_maker
from ptl.utils.runner.schedule.dispatch import Dispatcher
from ptl.utils.runner.schedule.planning import Planned
from ptl.utils.runner.schedule.recorder import Recorder
from ptl.utils.runner.schedule.slot import Slot, skipped
from ptl.utils.runner.settings import Settings

#: After Ctrl-C or ``--timeout``: the seconds until workers are killed, and until clusters are no
#: longer awaited.
_TEAR_DOWN_SECONDS = 7.0
_LAST_SECOND = 9.0
_TICK = 0.2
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
        make_cluster = cluster_maker(settings, tests)
        self._outputs = Outputs(settings, display)
        total = len(tests) * settings.repeat_count
        self.recorder = Recorder(self.run, total, settings, display, self._outputs)
        count = max(1, min(settings.jobs, sum(bool(test.topology) for test in tests)))
        self._benches = [
            Bench(f"cluster-{number + 1}", settings, make_cluster, self._outputs, display.say)
            for number in range(count)
        ]
        self._slots = [Slot(bench, settings, self.recorder, display) for bench in self._benches]
        self._rounds = threading.Barrier(count, action=self._begin_round)
        self._dispatcher: Dispatcher | None = None

    def execute(self) -> None:
        """Run everything, and leave nothing running."""
        # Daemon threads, so that the process can end even if a cluster will not.
        threads = [
            threading.Thread(target=self._drive, args=(slot,), daemon=True) for slot in self._slots
        ]
        self.recorder.save()
        with self._catching_signals():
            for thread in threads:
                thread.start()
            while (alive := [t for t in threads if t.is_alive()]) and self._worth_waiting():
                alive[0].join(_TICK)
                self._tick()
        self.recorder.finish()
        if not (self.run.not_run or self.run.undecided or self._interrupted_at or self.error):
            self.run.stopped = ""
        for glob in self._settings.collect:
            if self.run.results and glob not in self._outputs.matched:
                self._display.warn(f"--collect {glob} matched no file after any test")
        if not alive:
            self._outputs.close()

    def _tick(self) -> None:
        if not self._interrupted_at and self.recorder.overdue:
            self._interrupt()
        self.recorder.show_progress()
        try:
            self.recorder.save_if_due()
        except UsageError as error:
            self._fail(error)

    def _fail(self, error: Exception) -> None:
        self.error = self.error or error
        unusable = isinstance(error, ClusterError)
        self.recorder.stop(f"the cluster is unusable: {error}" if unusable else str(error))

    def _drive(self, slot: Slot) -> None:
        try:
            try:
                for _ in range(self._settings.repeat_count):
                    self._rounds.wait()
                    if self.recorder.stopped or not self._dispatcher:
                        break
                    slot.serve(self._dispatcher)
            finally:
                if self.recorder.stopped:
                    self._rounds.abort()
                slot.bench.release()
        except threading.BrokenBarrierError:
            pass
        except Exception as error:
            if not self._interrupted_at:
                self._fail(error)
            self._rounds.abort()

    def _begin_round(self) -> None:
        """Called in one thread, when every slot has finished the round before."""
        if self._dispatcher:
            resume = time.monotonic() + self._settings.repeat_delay
            while not self.recorder.stopped and (left := resume - time.monotonic()) > 0:
                time.sleep(min(left, _TICK))
            self.recorder.repetition += 1
        self._dispatcher = Dispatcher(
            self._tests,
            parallel=len(self._slots) > 1,
            in_order=self._settings.shuffle is not None,
            room=self._settings.limits,
        )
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
            for bench in self._benches:
                bench.kill()
            os._exit(128 + number)
        self.signal = number
        self.run.stopped = f"interrupted by {signal.Signals(number).name}"
        self._interrupt()
        with contextlib.suppress(OSError):
            os.write(2, b"\nInterrupted: tearing down. Press Ctrl-C again to leave at once.\n")

    def _interrupt(self) -> None:
        self._interrupted_at = time.monotonic()
        for bench in self._benches:
            bench.interrupt()

    def _worth_waiting(self) -> bool:
        waited = time.monotonic() - self._interrupted_at if self._interrupted_at else 0
        if waited > _TEAR_DOWN_SECONDS:
            for bench in self._benches:
                bench.kill()
        return waited < _LAST_SECOND
