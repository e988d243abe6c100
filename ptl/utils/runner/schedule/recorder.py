"""Where the workers' results meet: stored, shown, and counted against the run's limits."""

import collections
import dataclasses
import shlex
import threading
import time
from collections.abc import Mapping
from typing import Any

from ptl.lib.core.caller import as_called
from ptl.utils.runner.reports.display import Display, counted
from ptl.utils.runner.reports.outputs import Outputs
from ptl.utils.runner.results import results_file
from ptl.utils.runner.results.model import GIVEN_UP, Result, Run
from ptl.utils.runner.settings import Settings, on_real_pbs

#: What the results say until the run replaces them at its end.
UNFINISHED = "the run was killed, or is still going on"
#: Each result goes to a journal. The results file is written again when the journal has this
#: share of the results, or after so many seconds for each result in the file. Both keep the cost
#: for each test the same however many there are.
_JOURNAL_SHARE = 1 / 16
_SECONDS_PER_RESULT = 0.01


class Recorder:
    """Safe to use from several threads."""

    def __init__(
        self, run: Run, total: int, settings: Settings, display: Display, outputs: Outputs
    ) -> None:
        self.run = run
        self.repetition = 1
        self._total = run.not_run = total
        self._settings = settings
        self._display = display
        self._outputs = outputs
        self._lock = threading.RLock()
        self._failures: collections.Counter[str] = collections.Counter()
        self._running: dict[object, str] = {}
        self._finished = False
        self._began = time.monotonic()
        #: How many results the file holds, and when it was written.
        self._saved = 0, time.monotonic()

    def stop(self, reason: str) -> None:
        """Start no more tests. The first reason stands."""
        self.run.stopped = self.run.stopped or reason

    @property
    def overdue(self) -> bool:
        """Whether ``--timeout`` has been reached with tests still to finish."""
        limit = self._settings.timeout
        unfinished = self.run.not_run or self.run.undecided
        if limit is None or not unfinished or time.monotonic() - self._began < limit:
            return False
        self.stop(f"the run reached its --timeout of {limit:g} s")
        return True

    @property
    def stopped(self) -> bool:
        """Whether no more tests are to start."""
        return self.overdue or bool(self.run.stopped)

    def gives_up_on(self, suite: str) -> str:
        """Return why the rest of a suite is skipped, or an empty string."""
        most = self._settings.tc_failure_threshold
        if most and self._failures[suite] >= most:
            failures = counted(most, "failure")
            return f"{GIVEN_UP}{suite} reached --tc-failure-threshold with {failures}"
        return ""

    def log_of(self, name: str) -> str:
        """Return the path of a test's log, if it has one."""
        path = self._outputs.log_path(name)
        return str(path) if path.exists() else ""

    def describe_cluster(self, product_version: str, machines: Mapping[str, Any]) -> None:
        """Note a cluster that is ready."""
        with self._lock:
            news = (
                product_version != self.run.product_version or machines.keys() - self.run.machines
            )
            self.run.product_version = product_version
            self.run.machines.update(machines)
            if news:
                self.save()

    def doing(self, worker: object, activity: str | None) -> None:
        """Note what a worker is busy with, for the progress line."""
        with self._lock:
            self._running.pop(worker, None)
            if activity:
                self._running[worker] = activity
            self.show_progress()

    def show_progress(self) -> None:
        """Bring the progress line up to date."""
        with self._lock:
            if not self._finished:
                done, failed = self._total - self.run.not_run, self._failures.total()
                elapsed, busy = (
                    time.time() - self.run.start,
                    ", ".join(dict.fromkeys(self._running.values())),
                )
                counts = f"{done}/{self._total} done, {failed} failed"
                self._display.progress(f"{counts}, {elapsed:.0f} s | {busy}")

    def add(
        self,
        result: Result,
        evidence: Mapping[str, str] | None = None,
        additional_data: Mapping[str, Any] | None = None,
    ) -> None:
        """Record a result. It is on disk before it is on the screen."""
        with self._lock:
            if self._finished:
                return
            result.repetition = self.repetition
            if result.measurements and self._settings.sandbox_unasked:
                result.measurements = []
                result.warnings.append("measurements are left out: --cluster sandbox keeps them")
            self.run.add(result)
            self.run.additional_data.update(data := dict(additional_data or {}))
            results_file.append(self.run, result, data, self._settings.results_path)
            footnotes = self._count_failure(result, evidence) if result.status.failed else []
            if result.evidence and not result.status.failed:
                footnotes.append(f"Kept: {result.evidence}")
            if result.unmodelled:
                again = self._settings.rerun_command(result.case.path, result.case.selector)
                footnotes.append(f"On real PBS: {on_real_pbs(again)}")
            self.save_if_due()
            self._display.result(result, self._total - self.run.not_run, self._total, footnotes)

    def defer(self, result: Result) -> None:
        """Note a result that a rerun on the real clock is to replace. It counts for nothing."""
        with self._lock:
            if not self._finished:
                self.run.defer(result)
                self._display.deferred(result)

    def _count_failure(self, result: Result, evidence: Mapping[str, str] | None) -> list[str]:
        settings, case = self._settings, result.case
        self._failures[case.suite] += 1
        most = settings.cumulative_tc_failure_threshold
        if settings.stop_on_failure:
            self.stop(f"--stop-on-failure, at {case.id}")
        elif most and self._failures.total() >= most:
            self.stop(f"--cumulative-tc-failure-threshold, at {counted(most, 'failure')}")
        footnotes = [f"Log: {result.log}"] if result.log else []
        footnotes += [f"Evidence: {result.evidence}"] if result.evidence else []
        kept = settings.max_postdata_threshold
        if settings.post_analysis_data and (not kept or self._failures[case.suite] <= kept):
            texts = {**(evidence or {}), "failure.txt": result.message}
            folder = self._outputs.keep_analysis_data(case.id, texts, result.evidence)
            footnotes.append(f"With PBS's state: {folder}")
        again = as_called(settings.rerun_command(case.path, case.selector))
        return [*footnotes, f"Rerun: {shlex.join(again)}"]

    def save_if_due(self) -> None:
        """Bring the results file up to date if the journal has grown long or old."""
        with self._lock:
            (saved, when), count = self._saved, len(self.run.results)
            old = time.monotonic() - when >= saved * _SECONDS_PER_RESULT
            if count > saved and (old or count - saved >= count * _JOURNAL_SHARE):
                self.save()

    def save(self) -> None:
        """Write the results so far, as those of a run that has not ended."""
        with self._lock:
            if not self._finished:
                self._saved = len(self.run.results), time.monotonic()
                so_far = dataclasses.replace(
                    self.run, end=time.time(), stopped=self.run.stopped or UNFINISHED
                )
                results_file.save(so_far, self._settings.results_path)

    def finish(self) -> None:
        """Take no more results."""
        with self._lock:
            self._finished = True
            self.run.end = time.time()
