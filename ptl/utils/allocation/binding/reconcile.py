"""Repairs a ledger from what PBS knows: the accounting log, and the jobs that are running."""

import contextlib
import functools
import tempfile
from collections.abc import Callable, Iterable

from ptl.lib.cluster.current import get_host
from ptl.lib.formats.accounting import Record, parse_records
from ptl.lib.hosts.base import Host
from ptl.utils.allocation.backups import backup
from ptl.utils.allocation.binding.charging import charge_runs
from ptl.utils.allocation.binding.following import lines_since, unreadable_into
from ptl.utils.allocation.binding.holding import match_holds
from ptl.utils.allocation.binding.repairs import Repairs
from ptl.utils.allocation.binding.server import Server
from ptl.utils.allocation.ledger import Ledger
from ptl.utils.analysis.lives.follow import Lives


def reconcile(
    ledger: Ledger,
    lines: Iterable[str] | None = None,
    *,
    since: int | None = None,
    ask_server: bool = True,
    dry_run: bool = False,
    host: Host | None = None,
) -> Repairs:
    """Give every logged run its exact charge, and make the holds those of the running jobs.

    ``lines`` is an accounting log. By default it is the server's own, from when the ledger was
    created. Without ``ask_server``, the only holds dropped are those of runs that have ended.
    """
    read = None if lines is None else functools.partial(parse_records, lines)
    return repair(ledger, read, since, ask_server=ask_server, dry_run=dry_run, host=host)


def repair(
    ledger: Ledger,
    read: Callable[[Callable[[str], None]], Iterable[Record]] | None,
    since: int | None,
    *,
    ask_server: bool,
    dry_run: bool,
    host: Host | None = None,
) -> Repairs:
    """Reconcile with the records that ``read`` yields, given what to tell of other lines."""
    created, repairs = ledger.settings()["created"], Repairs()
    with contextlib.ExitStack() as stack:
        if dry_run:
            # On a copy, which keeps no hook waiting.
            copy = f"{stack.enter_context(tempfile.TemporaryDirectory())}/ledger.db"
            backup(ledger, copy)
            ledger = stack.enter_context(Ledger(copy, clock=ledger.now))
        # In this order, a job that starts or ends meanwhile is neither missed nor released.
        before = ledger.holds()
        jobs = Server(host or get_host()).jobs() if ask_server else None
        if read is None:
            since = created if since is None else since
            read = functools.partial(parse_records, lines_since(Server(host or get_host()), since))
        charge_runs(ledger, Lives().read(read(unreadable_into(repairs))), since or 0, repairs)
        if jobs is not None:
            match_holds(ledger, before, jobs, repairs)
    return repairs
