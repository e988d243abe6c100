"""What the ledger does inside the PBS server, at ``runjob``, ``jobobit`` and ``periodic``."""

from __future__ import annotations

import os
from typing import Any

from .ledger import Ledger
from .pricing import Usage, rated_resources
from .records import Hold, InsufficientFunds, LedgerError

#: The exit statuses with which a MoM says that it could not start a job.
FAILED_STARTS = frozenset({-1, -2, -3, -7, -10, -13, -16, -17, -21, -22, -23, -30})
DEFAULT_PROJECT = "_pbs_project_default"

#: The server does nothing else while a hook waits for another writer.
_LOCK_SECONDS = 5
#: A periodic hook sees the jobs as they were when the server forked it. A hold younger than
#: this may be for a job that has started since.
_SETTLE_SECONDS = 5


class Binding:
    """Keeps a ledger open from one event to the next, which is what makes an event cheap."""

    def __init__(self, path: str) -> None:
        self._ledger = Ledger(path, timeout=_LOCK_SECONDS)
        self._opened_as: tuple[int, int] | None = None
        self._checked_at = 0

    def close(self) -> None:
        """Close the ledger."""
        self._ledger.close()

    def handle(self, pbs: Any) -> None:
        """Act on the current event. ``pbs`` is the server's module."""
        event = pbs.event()
        try:
            self._reopen_if_stale()
            if event.type == pbs.RUNJOB:
                self._start(pbs, event.job)
            elif event.type == pbs.JOBOBIT:
                self._end(event.job)
            else:
                self._sweep(pbs, self._ledger.now() - _SETTLE_SECONDS)
        except LedgerError as error:
            if event.type == pbs.RUNJOB:
                event.reject(f"pbs_alloc: {error}")
            else:
                job = f"job {event.job.id} not charged: " if event.type == pbs.JOBOBIT else ""
                pbs.logmsg(pbs.LOG_WARNING, f"pbs_alloc: {job}{error}")

    def _reopen_if_stale(self) -> None:
        """A connection is no use after a fork, or once the file has been replaced."""
        try:
            current = (os.getpid(), os.stat(self._ledger.path).st_ino)
        except OSError:
            current = None
        if current != self._opened_as:
            self._ledger.close()
            self._opened_as = current

    def _start(self, pbs: Any, job: Any) -> None:
        ledger = self._ledger
        seconds = _seconds(_resource(job.Resource_List, "walltime"))
        if seconds is None:
            seconds = ledger.settings()["default_walltime"]
        usage = self._usage(job, seconds)._replace(run=_number(job.run_count) + 1)
        try:
            ledger.reserve(usage)
        except InsufficientFunds:
            ledger.release(usage.job)
            # Perhaps failed starts hold the funds. Look at most once a second: the look is
            # slow, and every job of a project without funds comes this way in every cycle.
            if self._checked_at == ledger.now():
                raise
            self._checked_at = ledger.now()
            if not self._sweep(pbs, self._checked_at, usage.project):
                raise
            ledger.reserve(usage)

    def _end(self, job: Any) -> None:
        run, start, end = _number(job.run_count), _number(job.stime), _number(job.obittime)
        if "[]" in str(job.id):
            return
        if not run or not start or _number(job.Exit_status) in FAILED_STARTS:
            self._ledger.release(str(job.id))
            return
        end = max(start, end or self._ledger.now())
        seconds = _seconds(_resource(job.resources_used, "walltime"))
        estimated = seconds is None
        if seconds is None:
            # The server clears a requeued job's usage before it calls the hook.
            limit = _seconds(_resource(job.Resource_List, "walltime"))
            seconds = min(end - start, limit or end - start)
        usage = self._usage(job, seconds)._replace(run=run, start=start, end=end)
        try:
            self._ledger.charge(usage, estimated=estimated)
        except InsufficientFunds:
            self._ledger.release(usage.job)
            raise

    def _usage(self, job: Any, seconds: int) -> Usage:
        asked = job.Resource_List
        rated = {name: _resource(asked, name) for name in rated_resources(self._ledger.rates())}
        return Usage(
            job=str(job.id),
            project=str(job.project or DEFAULT_PROJECT),
            seconds=seconds,
            processors=_number(_resource(asked, "ncpus")),
            user=str(job.euser or ""),
            queue=str(job.queue),
            resources={name: value for name, value in rated.items() if value is not None},
        )

    def _sweep(self, pbs: Any, settled: int, project: str | None = None) -> int:
        """Drop the holds of jobs that aren't running. PBS has no event for a refused start."""
        server = pbs.server()
        running = (
            pbs.JOB_STATE_RUNNING,
            pbs.JOB_STATE_EXITING,
            pbs.JOB_STATE_SUSPEND,
            pbs.JOB_STATE_SUSPEND_USERACTIVE,
        )

        def is_idle(hold: Hold) -> bool:
            job = server.job(hold.job)
            if job is None:
                return hold.start <= settled
            tried = _number(job.run_count) >= hold.run
            return job.job_state not in running and (tried or hold.start <= settled)

        idle = [hold for hold in self._ledger.holds(project=project) if is_idle(hold)]
        if not idle:
            return 0
        with self._ledger.transaction():
            return sum(self._ledger.remove_hold(hold.id) for hold in idle)


def _resource(resources: Any, name: str) -> str | None:
    """Return a resource's text; None if the job has none, or the server doesn't define it."""
    try:
        value = resources[name]
    except (AttributeError, KeyError):
        return None
    return None if value is None else str(value)


def _number(value: Any) -> int:
    return 0 if value is None else int(value)


def _seconds(duration: str | None) -> int | None:
    if duration is None:
        return None
    return sum(int(part) * 60**place for place, part in enumerate(duration.split(":")[::-1]))
