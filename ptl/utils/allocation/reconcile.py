"""Repairs a ledger from what PBS knows: the accounting log, and the jobs that are running."""

import contextlib
import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from ptl.lib.cluster.current import get_host
from ptl.lib.core.constants import JOB
from ptl.lib.core.units import duration_seconds
from ptl.lib.formats.accounting import Record, parse_records
from ptl.lib.formats.logs import day_name
from ptl.lib.formats.status import Status, parse_status
from ptl.lib.formats.text import decode
from ptl.lib.hosts.base import ROOT, Host
from ptl.utils.allocation.hook import DEFAULT_PROJECT, FAILED_STARTS
from ptl.utils.allocation.install import pbs_command, pbs_conf
from ptl.utils.allocation.ledger import Ledger
from ptl.utils.allocation.pricing import Usage
from ptl.utils.allocation.records import Charge, Hold, LedgerError

_RUNNING_STATES = {"R", "E", "S", "U"}
_ASKED = "Resource_List."
_USED_WALLTIME = "resources_used.walltime"
_PRICED_FIELDS = ("project", "start", "run_count", f"{_ASKED}ncpus", _USED_WALLTIME)


@dataclass
class Repairs:
    """What ``reconcile`` did, and in ``problems`` what it could not do."""

    charged: list[Charge] = field(default_factory=list)
    #: Runs that a hook charged by estimate, and that now have their logged usage.
    corrected: list[Charge] = field(default_factory=list)
    released: list[Hold] = field(default_factory=list)
    reserved: list[Hold] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


class _DryRun(Exception):
    """Rolls the repairs back."""


def reconcile(
    ledger: Ledger,
    lines: Iterable[str] | None = None,
    *,
    since: int | None = None,
    ask_server: bool = True,
    dry_run: bool = False,
    host: Host | None = None,
) -> Repairs:
    """Charge the runs that the ledger missed, and make its holds those of the running jobs.

    ``lines`` is an accounting log. By default it is the server's own, from when the ledger was
    created. Without ``ask_server``, the only holds dropped are those of runs that have ended.
    """
    settings = ledger.settings()
    host = host or get_host()
    # In this order, a job that starts or ends meanwhile is neither missed nor released.
    held = ledger.holds()
    jobs = parse_status(pbs_command(host, "qstat", "-f", "-t"), JOB) if ask_server else None
    if lines is None:
        since = settings["created"] if since is None else since
        lines = _server_log(host, since)
    repairs = Repairs()
    ended, missed = _read_log(ledger, lines, since or 0, repairs, {hold.job for hold in held})
    running = {job["id"]: job for job in jobs or () if job.get("job_state") in _RUNNING_STATES}
    with contextlib.suppress(_DryRun), ledger.transaction():
        for hold in held:
            over = (hold.job, hold.run) in ended if jobs is None else hold.job not in running
            if over and ledger.remove_hold(hold.id):
                repairs.released.append(hold)
        for usage in missed:
            with _noting(repairs, f"job {usage.job} not charged"):
                if not ledger.is_charged(usage.job, usage.run or 1, usage.start):
                    charge = ledger.charge(usage)
                    (repairs.corrected if charge.repeated else repairs.charged).append(charge)
        for job in () if settings["charge_only"] else running.values():
            with _noting(repairs, f"job {job['id']} has no hold"):
                usage = _planned(job, settings["default_walltime"])
                current = any(hold.run >= (usage.run or 1) for hold in ledger.holds(job=usage.job))
                if not current and not ledger.is_charged(usage.job, usage.run or 1, usage.start):
                    repairs.reserved.append(ledger.reserve(usage, force=True))
        if dry_run:
            raise _DryRun
    return repairs


@contextlib.contextmanager
def _noting(repairs: Repairs, what: str) -> Iterator[None]:
    """One job's trouble doesn't stop the repair of the others."""
    try:
        yield
    except (LedgerError, ValueError) as error:
        repairs.problems.append(f"{what}: {error}")


def _server_log(host: Host, since: int) -> Iterator[str]:
    folder = f"{pbs_conf(host)['PBS_HOME']}/server_priv/accounting"
    try:
        if not host.existing([folder], user=ROOT):
            raise LedgerError(f"cannot read {folder} as root; is this the server's host?")
        for path in sorted(host.sizes([folder], user=ROOT)):
            day = path.rpartition("/")[2]
            if day.isdigit() and day >= day_name(since):
                # What follows the last newline is still being written.
                yield from decode(host.read(path, user=ROOT)).split("\n")[:-1]
    except OSError as error:
        raise LedgerError(f"cannot read the accounting log: {error}") from error


def _read_log(
    ledger: Ledger, lines: Iterable[str], since: int, repairs: Repairs, holders: set[str]
) -> tuple[set[tuple[str, int]], list[Usage]]:
    """Return the holders' runs that have ended, and every run that is still to be charged."""
    ended, missed = set(), []
    unreadable: list[str] = []
    for record in parse_records(lines, lambda line: unreadable.append(line[:80])):
        if record.type not in "ER" or record.time < since or "[]" in record.id:
            continue
        run = record.number("run_count") or 1
        if record.id in holders:
            ended.add((record.id, run))
        start = record.number("start")
        if start and record.number("Exit_status") not in FAILED_STARTS:
            with _noting(repairs, f"job {record.id} not charged"):
                if not ledger.is_charged(record.id, run, start):
                    missed.append(_used(record, run, start))
    if unreadable:
        repairs.problems.append(
            f"{len(unreadable)} lines are not accounting records; the first is {unreadable[0]!r}"
        )
    return ended, missed


def _used(record: Record, run: int, start: int) -> Usage:
    for doubt in record.ambiguities:
        if doubt.split()[0] in _PRICED_FIELDS:
            raise ValueError(f"its record is ambiguous: {doubt}")
    fields, end = record.fields, record.number("end")
    if not end or not fields.keys() & {"Exit_status", _USED_WALLTIME}:
        raise ValueError("its record is cut short")
    seconds = max(end - start, 0)
    if _USED_WALLTIME in fields:
        seconds = duration_seconds(fields[_USED_WALLTIME])
    elif f"{_ASKED}walltime" in fields:
        seconds = min(seconds, duration_seconds(fields[f"{_ASKED}walltime"]))
    usage = _usage(record.id, fields, seconds, fields.get("user", ""))
    return usage._replace(run=run, start=start, end=max(start, end))


def _planned(job: Status, default_walltime: int) -> Usage:
    seconds = duration_seconds(job.get(f"{_ASKED}walltime", str(default_walltime)))
    start = int(time.mktime(time.strptime(job["stime"]))) if "stime" in job else None
    usage = _usage(job["id"], job, seconds, job.get("euser", ""))
    return usage._replace(run=int(job.get("run_count", 1)), start=start)


def _usage(job: str, fields: Mapping[str, str], seconds: int, user: str) -> Usage:
    asked = {key[len(_ASKED) :]: text for key, text in fields.items() if key.startswith(_ASKED)}
    processors = int(asked.pop("ncpus", 0))
    project = fields.get("project", DEFAULT_PROJECT)
    return Usage(job, project, seconds, processors, user, fields.get("queue"), asked)
