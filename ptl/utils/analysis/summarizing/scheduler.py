"""The tally of a scheduler's log: its cycles, and how its estimates of start times drifted."""

import bisect
import time
from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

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
from ptl.utils.analysis.reading.sources import SCHEDULER
from ptl.utils.analysis.summarizing.tally import DaemonTally, Summary, events, spread

_DRIFT_LIMITS = (15 * 60, 3600, 3 * 3600)
_DRIFT_KEYS = ("drifted_sub_15mn", "drifted_sub_1hr", "drifted_sub_3hr", "drifted_over_3hr")
#: What each cycle adds to each total.
_COUNTS: dict[str, Callable[[PBSCycleInfo], Any]] = {
    "num_cycles": lambda cycle: 1,
    "num_jobs_considered": lambda cycle: cycle.num_considered,
    "num_jobs_failed_to_run": lambda cycle: len(cycle.run_failure),
    "num_jobs_preempted": lambda cycle: cycle.num_preempted,
    "num_cycles_unfinished": lambda cycle: not cycle.finished,
}
_TIMES: dict[str, Callable[[PBSCycleInfo], Any]] = {
    "scheduler_solver_time": lambda cycle: cycle.scheduler_solver_time,
    "time_to_calendar": lambda cycle: sum(cycle.calendarduration.values()),
}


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
        self._totals: Counter[str] = Counter()
        #: Every finished cycle, and when each job was run.
        self.timings: list[Timing] = []
        self.run_times = array("d")

    def take(self, events: Iterable[tuple[float, bytes, bytes]]) -> None:
        for when, name, text in events:
            message = decode(text)
            self._reader.feed(when, decode(name), message)
            if message == JOB_RUN:
                self.run_times.append(when)
            if self.with_estimates:
                self._estimate(when, decode(name), message)
        # An unfinished last cycle may go on in the next block.
        cycles = self._reader.cycles
        over = cycles[:] if cycles and cycles[-1].finished else cycles[:-1]
        del cycles[: len(over)]
        self._totals.update(_totals(over))
        self.timings += _timings(over)
        if self.keep_cycles:
            self._kept += over

    def _estimate(self, when: float, job: str, message: str) -> None:
        if message.startswith(TOP_JOB):
            try:
                estimate = _ctime(message.removeprefix(TOP_JOB))
            except (ValueError, OverflowError):
                self.unreadable += 1
            else:
                info = self.estimates.setdefault(job, JobEstimatedStartTimeInfo(job))
                info.add_estimate(estimate)
        elif message == JOB_RUN and job in self.estimates:
            self.estimates[job].started_at = when

    @property
    def cycles(self) -> list[PBSCycleInfo]:
        """The cycles that were kept."""
        return self._kept + self._reader.cycles

    def figures(self) -> Summary:
        totals = _totals(self._reader.cycles)
        totals.update(self._totals)
        figures = _figures(totals, self.timings, self.run_times)
        if self.with_estimates:
            figures["estimates"] = summarize_estimates(self.estimates.values())
        return figures


def _ctime(text: str) -> float:
    """Read ``Mon May  6 12:00:00 2024``. PBS can estimate a year of more than four digits."""
    rest, _, year = text.strip().rpartition(" ")
    parts = time.strptime(f"{rest} 2000")
    return time.mktime((int(year), *parts[1:]))


def _totals(cycles: Sequence[PBSCycleInfo]) -> Counter[str]:
    return Counter({key: sum(map(part, cycles)) for key, part in (_COUNTS | _TIMES).items()})


def _timings(cycles: Iterable[PBSCycleInfo]) -> list[Timing]:
    return [Timing(c.start, c.duration, c.num_considered) for c in cycles if c.finished]


def _figures(totals: Counter[str], timings: Sequence[Timing], runs: Sequence[float]) -> Summary:
    durations = [timing.duration for timing in timings]
    figures: Summary = {key: totals[key] for key in _COUNTS}
    figures["duration"] = format_seconds(sum(durations))
    figures |= {key: format_seconds(totals[key]) for key in _TIMES}
    if timings:
        for key, pick in (("min_cycle_time", min), ("max_cycle_time", max)):
            figures[key] = format_moment(timings[durations.index(pick(durations))].start)
    figures |= spread("cycle_duration", durations)
    return figures | {"job_run_rate": format_rate(runs), "num_jobs_run": len(runs)}


def summarize_cycles(cycles: Sequence[PBSCycleInfo]) -> Summary:
    """Return the figures of just these cycles."""
    runs = [when for cycle in cycles for when in cycle.sched_job_run.values()]
    return _figures(_totals(cycles), _timings(cycles), runs)
