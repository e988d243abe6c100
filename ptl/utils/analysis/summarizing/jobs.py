"""``JobBook``: jobs' comings and goings, whichever log tells of them."""

import bisect
from array import array
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from ptl.lib.formats.figures import format_rate
from ptl.utils.analysis.summarizing.tally import Summary, spread

QUEUED, RUNNING = "queued", "running"


def _times() -> "array[float]":
    return array("d")


@dataclass(slots=True)
class _Job:
    queued: float | None = None
    started: float | None = None
    state: str | None = None


class JobBook:
    """Counts each job once, however often it is routed or rerun, and forgets it when it ends.

    An array counts as a job and so does each subjob, but only subjobs wait and run.
    """

    def __init__(self) -> None:
        self.queued, self.started, self.ended = _times(), _times(), _times()
        #: In the order in which the jobs started, and ended.
        self.waits, self.run_times = _times(), _times()
        self.restarts = 0
        self._live: dict[bytes, _Job] = defaultdict(_Job)
        self._entries = {QUEUED: _times(), RUNNING: _times()}
        self._exits = {QUEUED: _times(), RUNNING: _times()}

    def _move(self, job: _Job, state: str | None, when: float) -> None:
        if job.state != state:
            if job.state:
                self._exits[job.state].append(when)
            if state:
                self._entries[state].append(when)
            job.state = state

    def queue(self, name: bytes, when: float) -> None:
        """Note that a job entered a queue."""
        job = self._live[name]
        if job.queued is None and job.started is None:
            job.queued = when
            self.queued.append(when)
        self._move(job, QUEUED, when)

    def start(self, name: bytes, when: float, wait: float | None = None) -> None:
        """Note that a job started. ``wait`` is for a log that says how long it waited."""
        job = self._live[name]
        is_array = b"[]" in name
        if job.started is None:
            self.started.append(when)
            if wait is None and (since := self._waiting_since(name, job)) is not None:
                wait = when - since
            if wait is not None and not is_array:
                self.waits.append(wait)
        else:
            self.restarts += 1
        job.started = when
        self._move(job, None if is_array else RUNNING, when)

    def _waiting_since(self, name: bytes, job: _Job) -> float | None:
        """A subjob is queued only as it starts, so its wait began with its array's."""
        if b"[" in name:
            parent = self._live.get(name.partition(b"[")[0] + b"[]" + name.partition(b"]")[2])
            return parent.queued if parent else None
        return job.queued

    def requeue(self, name: bytes, when: float) -> None:
        """Note that a job's run was given up, and that it waits again."""
        job = self._live.get(name)
        if job and job.state == RUNNING:
            self._move(job, QUEUED, when)

    def dequeue(self, name: bytes, when: float) -> None:
        """Note that a job left its queue, perhaps for another."""
        if job := self._live.get(name):
            self._move(job, None, when)

    def delete(self, name: bytes, when: float) -> None:
        """Note that a job is to go. One that runs has yet to end."""
        job = self._live.get(name)
        if job and job.state != RUNNING:
            self._move(self._live.pop(name), None, when)

    def has_started(self, name: bytes) -> bool:
        """Return whether the start of a job that has not ended was seen."""
        job = self._live.get(name)
        return job is not None and job.started is not None

    def end(self, name: bytes, when: float, run_time: float | None = None) -> None:
        """Note that a job ended. ``run_time`` is for a log that says how long it ran."""
        self.ended.append(when)
        if job := self._live.pop(name, None):
            self._move(job, None, when)
            if run_time is None and job.started is not None:
                run_time = when - job.started
        if run_time is not None and b"[]" not in name:
            self.run_times.append(run_time)

    def span(self) -> tuple[float, float] | None:
        """Return the times of the first and the last change of any job's state."""
        series = [times for times in (*self._entries.values(), *self._exits.values()) if times]
        return (min(map(min, series)), max(map(max, series))) if series else None

    def levels(self, state: str, times: Sequence[float]) -> list[int]:
        """Return how many jobs were in ``state`` at each time: at most, since the one before."""
        entries, exits = sorted(self._entries[state]), sorted(self._exits[state])
        levels, seen = [], 0
        for when in times:
            upto = bisect.bisect_right(entries, when)
            peaks = (i + 1 - bisect.bisect_right(exits, entries[i]) for i in range(seen, upto))
            levels.append(max(upto - bisect.bisect_right(exits, when), max(peaks, default=0)))
            seen = upto
        return levels

    def throughput(self) -> float | None:
        """Return the jobs ended each second, from the first that was queued to the last end."""
        span = max(self.ended) - min(self.queued) if self.ended and self.queued else 0
        return len(self.ended) / span if span > 0 else None

    def figures(self) -> Summary:
        """Return counts, rates, and the spread of waits and run times."""
        throughput = self.throughput()
        return {
            **flow(self.queued, self.started, self.ended),
            "num_jobs_restarted": self.restarts,
            **({"job_throughput": f"{throughput:.6g}/s"} if throughput else {}),
            **spread("job_wait_time", self.waits),
            **spread("job_run_time", self.run_times),
        }


def flow(queued: Sequence[float], started: Sequence[float], ended: Sequence[float]) -> Summary:
    """Return counts and rates of the jobs that were queued, started and ended at these times."""
    return {
        "num_jobs_queued": len(queued),
        "num_jobs_run": len(started),
        "num_jobs_ended": len(ended),
        "job_submit_rate": format_rate(queued),
        "job_run_rate": format_rate(started),
        "job_end_rate": format_rate(ended),
    }
