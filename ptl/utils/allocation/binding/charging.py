"""Charges the runs that ``analysis.lives`` finds in an accounting log."""

import itertools
import re
import time
from collections.abc import Iterable, Iterator, Mapping
from sqlite3 import Connection

from ptl.lib.core.units import duration_seconds
from ptl.utils.allocation import books
from ptl.utils.allocation.binding.repairs import Repairs, noting
from ptl.utils.allocation.hook import FAILED_STARTS
from ptl.utils.allocation.ledger import Ledger
from ptl.utils.allocation.pricing import Usage, rated_resources
from ptl.utils.allocation.requests import DEFAULT_PROJECT
from ptl.utils.analysis.lives.model import (
    CHECKPOINTED,
    ENDED,
    REQUEUED,
    Job,
    Phase,
    Run,
    request_in,
)

_WALLTIME = "resources_used.walltime"
_CUT_SHORT = "its record is cut short"
_PRICED_FIELDS = ("start", "run_count", "Resource_List.ncpus", "exec_vnode", _WALLTIME)
#: The hooks wait for the ledger's lock, so it is taken for a few runs at a time, with a pause.
_BATCH = 500
_PAUSE = 0.03


def charge_runs(ledger: Ledger, jobs: Iterable[Job], since: int, repairs: Repairs) -> None:
    """Give each run whose end is logged, at ``since`` or later, its exact charge."""
    till = _Till(ledger, repairs)
    runs = _ended(jobs, since, repairs)
    while batch := list(itertools.islice(runs, _BATCH)):
        with ledger.transaction() as db:
            for job, run in batch:
                with noting(repairs, f"job {job} not charged"), ledger.transaction():
                    till.charge(db, job, run)
        if len(batch) == _BATCH:
            time.sleep(_PAUSE)


def _ended(jobs: Iterable[Job], since: int, repairs: Repairs) -> Iterator[tuple[str, Run]]:
    for job in jobs:
        if not job.runs and "end" not in job.fields and job.outcome == ENDED:
            repairs.problems.append(f"job {job.id} not charged: {_CUT_SHORT}")
        for run in job.runs:
            if run.ending in (ENDED, REQUEUED, CHECKPOINTED) and run.end >= since:
                yield job.id, run


class _Till:
    """Prices runs by a ledger's settings and rates."""

    def __init__(self, ledger: Ledger, repairs: Repairs) -> None:
        self._ledger, self._repairs = ledger, repairs
        self._by = ledger.settings()["charge_by"]
        self._rated = rated_resources(ledger.rates())

    def charge(self, db: Connection, job: str, run: Run) -> None:
        holds, runs = self._ledger.holds(job=job), books.runs(db, job)
        start, end = int(run.start), int(run.end)
        # A run that is logged without its run_count is numbered by how much of the log is read.
        known = books.find(runs, run.number, start) or books.find_by_times(runs, start, end)
        number = known.number if known else run.number
        for hold in holds:
            if hold.run == number and hold.start <= run.end:
                self._ledger.remove_hold(hold.id)
                self._repairs.released.append(hold)
        if known and not known.estimated and not known.early:
            return
        self._check(run)
        usage = Usage(
            job=job,
            project=run.fields.get(self._by) or DEFAULT_PROJECT,
            seconds=round(run.walltime),
            user=run.fields.get("user", ""),
            queue=run.fields.get("queue"),
            run=number,
            start=start,
            end=end,
        )
        never_began = run.exit_status in FAILED_STARTS and not run.walltime
        phases = [] if never_began else [self._held(usage, phase) for phase in run.phases]
        if known and not known.estimated and not self._reopen(db, known, usage, run):
            return
        if known or phases:
            charge = self._ledger.charge(usage, phases=phases)
            if not known:
                self._repairs.charged.append(charge)
            elif charge.amount != known.charged:
                self._repairs.corrected.append(charge)

    def _check(self, run: Run) -> None:
        for doubt in run.ambiguities:
            if doubt.split()[0] in (self._by, *_PRICED_FIELDS):
                raise ValueError(f"its record is ambiguous: {doubt}")
        is_whole = "end" in run.fields and run.fields.keys() & {"Exit_status", _WALLTIME}
        if not is_whole and run.ending != CHECKPOINTED:
            raise ValueError(_CUT_SHORT)
        duration_seconds(run.fields.get(_WALLTIME, "0"))

    def _held(self, usage: Usage, phase: Phase) -> Usage:
        """Return a phase's share. What is job-wide, as licences are, is only in its request."""
        resources: dict[str, object] = dict(rated(phase.request, self._rated))
        for name, value in phase.held.items():
            if name.lower() in self._rated:
                is_size = _is_size(name, phase.fields)
                resources[name.lower()] = f"{int(value)}b" if is_size else f"{value:.6f}"
        processors = int(phase.held.get("ncpus", 0))
        return usage._replace(
            seconds=round(phase.walltime), processors=processors, resources=resources
        )

    def _reopen(self, db: Connection, known: books.Run, usage: Usage, run: Run) -> bool:
        """Date one of version 1's charges, and make it an estimate if it is safe to price again.

        Version 1 charged for the request as it was at the end. If that comes to another amount
        today, then the rates have changed, or the charge was made by hand.
        """
        books.date(db, self._ledger.now(), known.id, usage)
        # Its hook saw what was left after a release of nodes, and its reconcile the E record.
        priced = [
            usage._replace(
                processors=int(asked.get("ncpus", 0)), resources=rated(asked, self._rated)
            )
            for asked in (run.phases[-1].request, request_in(run.fields))
        ]
        if any(self._ledger.quote(then, cost_only=True) == known.charged for then in priced):
            db.execute("UPDATE runs SET estimated = 1 WHERE id = ?", (known.id,))
            return True
        if run.charged("ncpus") != priced[0].processors * usage.seconds:
            self._repairs.problems.append(
                f"job {usage.job}, run {usage.run}, held other processors than it paid for, but "
                f"its {known.charged} credits are not by today's rates, so they stand"
            )
        return False


def rated(request: Mapping[str, str], names: list[str]) -> dict[str, str]:
    """Return the resources of a request that have these lower-case names."""
    return {name.lower(): text for name, text in request.items() if name.lower() in names}


def _is_size(name: str, fields: Mapping[str, str]) -> bool:
    texts = [fields.get(f"{kind}.{name}", "") for kind in ("Resource_List", "resource_assigned")]
    texts += re.findall(rf":{re.escape(name)}=(\w+)", fields.get("exec_vnode", ""))[:1]
    return any(text.lower().endswith(("b", "w")) for text in texts)
