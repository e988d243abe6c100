"""Scheduling cycles, read from the lines of a scheduler's log."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from ptl.lib.formats.figures import format_moment, format_seconds
from ptl.lib.formats.logs import parse_stamp

CYCLE_START = "Starting Scheduling Cycle"
CYCLE_END = "Leaving Scheduling Cycle"
TOP_JOB = "Job is a top job and will run at "
JOB_RUN = "Job run"


@dataclass
class PBSCycleInfo:
    """One scheduling cycle. Jobs go by their ids without the server; times are epoch seconds."""

    start: float = 0
    #: The time of the cycle's last line, also while it is unfinished.
    end: float = 0
    finished: bool = False
    #: Jobs in the order in which they were considered; an array is there once for each try.
    political_order: list[str] = field(default_factory=list)
    #: When each job was considered, run, put in the calendar, or refused by the server.
    consider: dict[str, float] = field(default_factory=dict)
    sched_job_run: dict[str, float] = field(default_factory=dict)
    calendared_jobs: dict[str, float] = field(default_factory=dict)
    run_failure: dict[str, float] = field(default_factory=dict)
    #: Seconds spent on each job: to run it, to put it in the calendar, to find that it can't run.
    runduration: dict[str, float] = field(default_factory=dict)
    calendarduration: dict[str, float] = field(default_factory=dict)
    cantrunduration: dict[str, float] = field(default_factory=dict)
    #: The jobs that were preempted, by the job that they made room for.
    preempted_jobs: dict[str, list[str]] = field(default_factory=dict)
    num_preempt_failure: int = 0
    #: Seconds until the first job was considered, spent in asking the server for its state.
    queryduration: float = 0

    @property
    def duration(self) -> float:
        """The cycle's length in seconds."""
        return self.end - self.start

    @property
    def num_considered(self) -> int:
        """How many times a job was considered."""
        return len(self.political_order)

    @property
    def num_preempted(self) -> int:
        """How many jobs were preempted."""
        return sum(map(len, self.preempted_jobs.values()))

    @property
    def lastjob(self) -> str | None:
        """The job that was considered last."""
        return self.political_order[-1] if self.political_order else None

    @property
    def inschedduration(self) -> dict[str, float]:
        """Seconds spent on each job, to run it or to find that it can't run."""
        return {**self.cantrunduration, **self.runduration}

    @property
    def scheduler_solver_time(self) -> float:
        """Seconds spent on jobs, but for the calendar."""
        return sum(self.runduration.values()) + sum(self.cantrunduration.values())

    def summary(self, showjobs: bool = False) -> dict[str, Any]:
        """Return the cycle's figures; with ``showjobs``, each job's too."""
        info: dict[str, Any] = {
            "cycle_start_time": format_moment(self.start),
            "cycle_duration": format_seconds(self.duration),
            "query_duration": format_seconds(self.queryduration),
            "num_jobs_considered": self.num_considered,
            "num_jobs_run": len(self.sched_job_run),
            "num_jobs_failed_to_run": len(self.run_failure),
            "num_jobs_calendared": len(self.calendared_jobs),
            "num_jobs_failed_to_preempt": self.num_preempt_failure,
            "num_jobs_preempted": self.num_preempted,
            "scheduler_solver_time": round(self.scheduler_solver_time, 6),
            "time_to_calendar": round(sum(self.calendarduration.values()), 6),
        }
        if showjobs:
            spent = {
                "time_to_run": self.runduration,
                "time_to_discard": self.cantrunduration,
                "time_to_calendar": self.calendarduration,
            }
            info["jobs"] = [
                {"job_id": job} | {key: round(by[job], 6) for key, by in spent.items() if job in by}
                for job in self.consider
            ]
        return info


class CycleReader:
    """Builds cycles from a scheduler's messages, given in the order of its log."""

    def __init__(self) -> None:
        self.cycles: list[PBSCycleInfo] = []
        self._open: PBSCycleInfo | None = None
        #: The job under consideration, until its fate is known, and since when.
        self._pending: str | None = None
        self._since = 0.0

    def feed(self, when: float, name: str, message: str) -> None:
        """Take a message about the object ``name``. One outside any cycle is ignored."""
        if message == CYCLE_START:
            self._open, self._pending = PBSCycleInfo(start=when, end=when), None
            self.cycles.append(self._open)
        elif " startup pid " in message:
            # The scheduler died in mid-cycle, and this is its successor.
            self._open = None
        elif cycle := self._open:
            cycle.end = when
            if message == CYCLE_END:
                self._discard(cycle, when)
                cycle.finished, self._open = True, None
            else:
                self._job_message(cycle, when, name.partition(".")[0], message)

    def _job_message(self, cycle: PBSCycleInfo, when: float, job: str, message: str) -> None:
        if message == "Considering job to run":
            self._discard(cycle, when)
            if not cycle.political_order:
                cycle.queryduration = when - cycle.start
            cycle.political_order.append(job)
            cycle.consider[job] = self._since = when
            self._pending = job
        elif message == JOB_RUN:
            # An array is considered, and one of its subjobs is run.
            began = self._since if self._pending else when
            cycle.consider.setdefault(job, began)
            cycle.sched_job_run[job] = when
            cycle.runduration[job] = when - began
            self._pending = None
        elif message.startswith(TOP_JOB):
            cycle.calendared_jobs[job] = when
            cycle.calendarduration[job] = when - self._since if self._pending else 0
            self._since = when
        elif message.startswith("Failed to run"):
            cycle.run_failure[job] = when
        elif message.startswith("Job preempted by"):
            cycle.preempted_jobs.setdefault(cycle.lastjob or "", []).append(job)
        elif message.startswith("Job failed to be preempted"):
            cycle.num_preempt_failure += 1

    def _discard(self, cycle: PBSCycleInfo, when: float) -> None:
        if self._pending:
            cycle.cantrunduration[self._pending] = when - self._since
        self._pending = None


def parse_cycles(lines: Iterable[str]) -> list[PBSCycleInfo]:
    """Return the cycles that start in these lines, oldest first. The last may be unfinished."""
    reader = CycleReader()
    for line in lines:
        parts = line.rstrip().split(";", 5)
        if len(parts) == 6 and (stamp := parse_stamp(line)):
            reader.feed(stamp[0], parts[4], parts[5])
    return reader.cycles
