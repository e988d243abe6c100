"""Makes the ledger's holds those of the running jobs."""

import time
from collections.abc import Mapping, Sequence
from typing import Any

from ptl.lib.core.units import duration_seconds
from ptl.lib.formats.status import Status
from ptl.utils.allocation import books, notes
from ptl.utils.allocation.binding.charging import rated
from ptl.utils.allocation.binding.repairs import Repairs, noting
from ptl.utils.allocation.ledger import Ledger
from ptl.utils.allocation.pricing import Usage, rated_resources
from ptl.utils.allocation.records import FOREVER, Hold
from ptl.utils.allocation.requests import DEFAULT_PROJECT, PAYER, cheapest_queue
from ptl.utils.analysis.lives.model import request_in


def is_running(job: Status) -> bool:
    """Tell whether a job or a subjob is on its nodes, though perhaps suspended."""
    return job.get("job_state") in ("R", "E", "S", "U") and "[]" not in job["id"]


def is_routed(job: Status) -> bool:
    """Tell whether a job is in a routing queue, and so has yet to get its defaults and group."""
    return job.get("queue_type", "E") != "E"


def started(job: Status) -> int | None:
    """Return when a job last started."""
    return int(time.mktime(time.strptime(job["stime"]))) if "stime" in job else None


def asked(job: Status, settings: Mapping[str, Any], rates: Mapping[str, str]) -> Usage:
    """Return a listed job's request. In a routing queue, that is the least that it can come to."""
    request = request_in(job)
    walltime = request.get("walltime") or request.get("min_walltime")
    default = 1 if is_routed(job) else settings["default_walltime"]
    return Usage(
        job=job["id"],
        project=job.get(PAYER[settings["charge_by"]]) or DEFAULT_PROJECT,
        seconds=duration_seconds(walltime) if walltime else default,
        processors=int(request.get("ncpus", 0)),
        user=job.get("euser", ""),
        queue=cheapest_queue(rates) if is_routed(job) else job.get("queue"),
        resources=rated(request, rated_resources(rates)),
    )


def match_holds(
    ledger: Ledger, before: Sequence[Hold], jobs: Sequence[Status], repairs: Repairs
) -> None:
    """Drop, make, resize and prolong holds.

    ``before`` are the holds from before ``jobs`` were listed. Any other is newer than the listing,
    and is left alone.
    """
    running = {job["id"]: job for job in jobs if is_running(job)}
    settings, rates, had = ledger.settings(), ledger.rates(), {hold.job: hold for hold in before}
    for hold in before:
        if hold.job not in running and ledger.remove_hold(hold.id):
            repairs.released.append(hold)
    # Most jobs need nothing, and the hooks must not wait while all are looked at.
    for name, job in () if settings["charge_only"] else running.items():
        with noting(repairs, f"job {name} has no hold"):
            hold_had = had.get(name)
            usage = _renewed(ledger, job, asked(job, settings, rates), hold_had, settings["grace"])
            if usage and (made := _replace(ledger, usage, hold_had)):
                repairs.reserved.append(made)


def _renewed(
    ledger: Ledger, job: Status, usage: Usage, hold: Hold | None, grace: int
) -> Usage | None:
    """Return what a running job's hold should be for, or None if it is so already."""
    used = duration_seconds(job.get("resources_used.walltime", "0"))
    seconds = usage.seconds
    if "Resource_List.walltime" not in job and seconds:
        seconds *= used // seconds + 1
    # Suspension puts off a job's end.
    due = ledger.now() + max(seconds - used, 0)
    with ledger.transaction(write=False) as db:
        plan = notes.plan(db, usage.job)
    if hold and plan and plan.seconds == seconds and hold.end > due:
        return None
    start = hold.start if hold else started(job)
    end = min(max(due, (start or 0) + seconds) + grace + 1, FOREVER)
    run = int(job.get("run_count", 1))
    return (plan or usage)._replace(seconds=seconds, run=run, start=start, end=end)


def _replace(ledger: Ledger, usage: Usage, hold: Hold | None) -> Hold | None:
    """Make a hold, unless a hook has seen the job since. Return it if its amount is new."""
    with ledger.transaction(quick=True) as db:
        if ledger.holds(job=usage.job) != ([hold] if hold else []):
            return None
        if not hold and books.find(books.runs(db, usage.job), usage.run or 1, usage.start):
            return None
        made = ledger.reserve(usage, force=True)
        notes.keep_plan(db, made, usage)
    return None if hold and hold.amount == made.amount else made
