"""The tally of a scheduler's log: its cycles, and how its estimates of start times drifted."""

import bisect
import contextlib
import time
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from ptl.lib.formats.cycles import (
    CYCLE_END,
    CYCLE_START,
    JOB_RUN,
    TOP_JOB,
    CycleReader,
    PBSCycleInfo,
)
from ptl.lib.formats.figures import format_moment, format_rate, format_seconds
from ptl.lib.formats.text import decode
from ptl.utils.analysis.sources import SCHEDULER
from ptl.utils.analysis.tally import DaemonTally, Summary, events, spread

_DRIFT_LIMITS = (15 * 60, 3600, 3 * 3600)
_DRIFT_KEYS = ("drifted_sub_15mn", "drifted_sub_1hr", "drifted_sub_3hr", "drifted_over_3hr")


class Timing(NamedTuple):
    """What is kept of every finished cycle."""

    start: float
    duration: float
    considered: int


class JobEstimatedStartTimeInfo:
    """A job's estimated start times. It drifts when one is later than all before it."""

    def __init__(self, jobid: str) -> None:
        self.jobid = jobid
        self.estimated_at: list[float] = []
        self.started_at: float | None = None
        self.num_drifts = 0
        self.drift_time = 0.0

    def add_estimate(self, tm: float) -> None:
        """Take the job's newest estimate."""
        later = tm - self.estimated_at[0] - self.drift_time if self.estimated_at else 0
        if later > 0:
            self.num_drifts += 1
            self.drift_time += later
        self.estimated_at.append(tm)

    def summary(self) -> Summary:
        """Return the estimates, their drift, and by how many seconds the last one was out."""
        info: Summary = {
            "job_id": self.jobid,
            "estimated": [format_moment(when) for when in dict.fromkeys(self.estimated_at)],
            "num_estimates": len(self.estimated_at),
            "num_drifts": self.num_drifts,
            "job_drift_duration": self.drift_time,
            "estimated_start_time_range": max(self.estimated_at) - min(self.estimated_at),
        }
        if self.started_at is not None:
            info["job_start_time"] = format_moment(self.started_at)
            error = self.started_at - self.estimated_at[-1]
            info["estimated_start_time_accuracy"] = round(error, 6)
        return info


def summarize_estimates(jobs: Iterable[JobEstimatedStartTimeInfo]) -> Summary:
    """Return each job's estimates, and how many jobs drifted how far."""
    jobs = list(jobs)
    drifts = [job.drift_time for job in jobs if job.num_drifts]
    bands = Counter(bisect.bisect_right(_DRIFT_LIMITS, drift) for drift in drifts)
    overall = {
        "num_jobs_drifted": len(drifts),
        "num_jobs_no_drift": len(jobs) - len(drifts),
        **{key: bands[band] for band, key in enumerate(_DRIFT_KEYS)},
        **spread("drift_duration", drifts),
    }
    return {
        "estimated_jobs": [job.summary() for job in jobs],
        "estimated_start_time_summary": overall,
    }


class SchedulerTally(DaemonTally):
    """Scheduling cycles. Only with ``keep_cycles`` does memory grow with the jobs considered."""

    kind = SCHEDULER
    pattern = events(
        *(text.encode() for text in (CYCLE_START, CYCLE_END)),
        JOB_RUN.encode() + rb"(?= *(?:\n|\Z))",
        rb"Considering job to run|Failed to run|Job preempted by|Job failed to be preempted",
        TOP_JOB.encode() + rb".*",
        rb"/\S* startup pid ",
    )

    def __init__(self, keep_cycles: bool = False, estimates: bool = False) -> None:
        super().__init__()
        self.keep_cycles = keep_cycles
        self.with_estimates = estimates
        self.estimates: dict[str, JobEstimatedStartTimeInfo] = {}
        self._reader = CycleReader()
        self._kept: list[PBSCycleInfo] = []
        self._timings: list[Timing] = []
        self._run_times = array("d")
        self._totals: dict[str, float] = defaultdict(int)

    def take(self, events: Iterable[tuple[float, bytes, bytes]]) -> None:
        for when, name, text in events:
            message = decode(text)
            self._reader.feed(when, decode(name), message)
            if message == JOB_RUN:
                self._run_times.append(when)
            if self.with_estimates:
                self._estimate(when, decode(name), message)
        # The newest cycle may go on in the next block.
        for cycle in self._reader.cycles[:-1]:
            _add(cycle, self._totals, self._timings)
            if self.keep_cycles:
                self._kept.append(cycle)
        del self._reader.cycles[:-1]

    def _estimate(self, when: float, job: str, message: str) -> None:
        if message.startswith(TOP_JOB):
            with contextlib.suppress(ValueError):
                estimate = time.mktime(time.strptime(message.removeprefix(TOP_JOB).strip()))
                self.estimates.setdefault(job, JobEstimatedStartTimeInfo(job)).add_estimate(
                    estimate
                )
        elif message == JOB_RUN and job in self.estimates:
            self.estimates[job].started_at = when

    @property
    def cycles(self) -> list[PBSCycleInfo]:
        """The cycles that were kept."""
        return self._kept + self._reader.cycles

    def _all(self) -> tuple[dict[str, float], list[Timing]]:
        totals, timings = defaultdict(int, self._totals), list(self._timings)
        for cycle in self._reader.cycles:
            _add(cycle, totals, timings)
        return totals, timings

    @property
    def timings(self) -> list[Timing]:
        """Every finished cycle."""
        return self._all()[1]

    @property
    def run_times(self) -> "array[float]":
        """When each job was run."""
        return self._run_times

    def figures(self) -> Summary:
        figures = _figures(*self._all()) | {"job_run_rate": format_rate(self._run_times)}
        figures["num_jobs_run"] = len(self._run_times)
        if self.with_estimates:
            figures["estimates"] = summarize_estimates(self.estimates.values())
        return figures


def _add(cycle: PBSCycleInfo, totals: dict[str, float], timings: list[Timing]) -> None:
    totals["num_cycles"] += 1
    totals["num_jobs_considered"] += cycle.num_considered
    totals["num_jobs_failed_to_run"] += len(cycle.run_failure)
    totals["num_jobs_preempted"] += cycle.num_preempted
    totals["scheduler_solver_time"] += cycle.scheduler_solver_time
    totals["time_to_calendar"] += sum(cycle.calendarduration.values())
    if cycle.finished:
        timings.append(Timing(cycle.start, cycle.duration, cycle.num_considered))


def _figures(totals: dict[str, float], timings: list[Timing]) -> Summary:
    counts = ("num_cycles", "num_jobs_considered", "num_jobs_failed_to_run", "num_jobs_preempted")
    durations = [timing.duration for timing in timings]
    figures: Summary = {key: totals[key] for key in counts}
    figures["num_cycles_unfinished"] = totals["num_cycles"] - len(timings)
    figures["duration"] = format_seconds(sum(durations))
    for key in ("scheduler_solver_time", "time_to_calendar"):
        figures[key] = format_seconds(totals[key])
    if timings:
        for key, pick in (("min_cycle_time", min), ("max_cycle_time", max)):
            figures[key] = format_moment(timings[durations.index(pick(durations))].start)
    return figures | spread("cycle_duration", durations)


def summarize_cycles(cycles: Iterable[PBSCycleInfo]) -> Summary:
    """Return the figures of just these cycles."""
    totals: dict[str, float] = defaultdict(int)
    timings: list[Timing] = []
    runs: list[float] = []
    for cycle in cycles:
        _add(cycle, totals, timings)
        runs += cycle.sched_job_run.values()
    return _figures(totals, timings) | {
        "num_jobs_run": len(runs),
        "job_run_rate": format_rate(runs),
    }
