"""What each ``pbs_alloc`` command does and prints."""

import functools
import json
import os
import sys
import time
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from ptl.lib.cluster.current import get_host
from ptl.lib.formats.accounting import Record
from ptl.utils.allocation import backups, schema
from ptl.utils.allocation.binding import install, sweep
from ptl.utils.allocation.binding.reconcile import repair
from ptl.utils.allocation.binding.repairs import Repairs
from ptl.utils.allocation.binding.server import Server
from ptl.utils.allocation.hook import BALANCE_HEAD, BALANCE_JOB, MARK
from ptl.utils.allocation.ledger import Ledger
from ptl.utils.allocation.pricing import Usage, rate_name, rated_resources
from ptl.utils.allocation.records import Account, Entry, Hold, LedgerError
from ptl.utils.analysis.lives.files import records
from ptl.utils.analysis.reading.sources import ACCOUNTING, AnalysisError, Finder

_TIMES = {"time", "start", "end"}
_NUMBERS = {"run", *Account._fields} - {"project"}


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def _cell(name: str, value: object) -> str:
    if name in _TIMES and isinstance(value, int):
        return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(value))
    return "" if value is None else str(value)


def _print_table(columns: Sequence[str], rows: Sequence[Any]) -> None:
    """Print these fields of named tuples. Plain padding keeps a million lines quick."""
    heads = [name.title().replace("_", "") for name in columns]
    cells = [[_cell(name, getattr(row, name)) for name in columns] for row in rows]
    widths = [max(map(len, column)) for column in zip(heads, *cells, strict=True)]
    layout = "  ".join(
        f"{{:{'>' if name in _NUMBERS else '<'}{width}}}"
        for name, width in zip(columns, widths, strict=True)
    )
    for line in (heads, ["-" * width for width in widths], *cells):
        print(layout.format(*line).rstrip())


def _print_rows(args: Namespace, columns: Sequence[str], rows: Sequence[Any]) -> None:
    if args.json:
        print(json.dumps([row._asdict() for row in rows], indent=2))
    else:
        _print_table(columns, rows)


def _usage(ledger: Ledger, args: Namespace) -> Usage:
    resources = {"nodect": args.nodes, "mem": args.memory, **dict(args.resource)}
    resources = {name.lower(): value for name, value in resources.items() if value is not None}
    for name in sorted(resources.keys() - {"ncpus", *rated_resources(ledger.rates())}):
        print(f"pbs_alloc: {name} has no rate, so it costs nothing", file=sys.stderr)
    start, end = getattr(args, "start", None), getattr(args, "end", None)
    seconds = args.seconds
    if seconds is None:
        if start is None or end is None or end < start:
            raise LedgerError("give the duration with -t, or a start and a later end (-s and -e)")
        seconds = end - start
    return Usage(
        job=args.job or "",
        project=args.project or "",
        seconds=seconds,
        processors=args.processors,
        user=args.user or "",
        queue=args.queue,
        resources=resources,
        run=getattr(args, "run", None),
        start=start,
        end=end,
    )


def _bound_server(ledger: Ledger) -> Server | None:
    """Return this host's server if its hooks are for this very file, which may be a copy."""
    if not os.path.exists(ledger.path) or not sweep.is_bound(ledger):
        return None
    if not get_host().existing([get_host().conf_file]):
        return None
    server = Server(get_host())
    ours = install.JOB_HOOK in server.hooks() and server.is_for(install.JOB_HOOK, ledger.path)
    return server if ours else None


def tell_pbs(ledger: Ledger) -> None:
    """After a change to the funds, hold and release jobs at once, not at the next sweep."""
    try:
        if server := _bound_server(ledger):
            repairs = Repairs()
            with sweep.turn(ledger):
                released = sweep.sweep_jobs(ledger, server, repairs)
            for problem in repairs.problems:
                print(f"pbs_alloc: {problem}", file=sys.stderr)
            if released:
                print(f"Released {_count(released, 'job')} that waited for credits")
    except LedgerError as error:
        print(f"pbs_alloc: done, but jobs must wait for the next sweep: {error}", file=sys.stderr)


def warn_of_old_hooks(ledger: Ledger) -> None:
    """Say so if version 1's hooks may still be using the ledger."""
    if os.path.exists(ledger.path):
        with ledger.transaction(write=False) as db:
            if schema.version(db) < schema.VERSION:
                print(
                    "pbs_alloc: this ledger's hooks are of an earlier release; "
                    "run install-hooks again, or remove-hooks",
                    file=sys.stderr,
                )


def deposit(ledger: Ledger, args: Namespace) -> None:
    """Add credits to a project's account, and create it if need be."""
    if args.amount is None and args.credit_limit is None:
        raise LedgerError("give an amount (-z), a credit limit (-L), or both")
    amount = args.amount or 0
    account = ledger.deposit(
        args.project, amount, start=args.start, end=args.end, credit_limit=args.credit_limit or 0
    )
    print(f"Successfully deposited {amount} credits into account {account}")
    if args.end is not None and args.end <= ledger.now():
        print("pbs_alloc: that allocation has already expired", file=sys.stderr)


def withdraw(ledger: Ledger, args: Namespace) -> None:
    """Take credits out of a project's account."""
    ledger.withdraw(args.project, args.amount)
    print(f"Successfully withdrew {args.amount} credits from project {args.project}")


def transfer(ledger: Ledger, args: Namespace) -> None:
    """Move credits from one project's account to another's."""
    ledger.transfer(args.source, args.target, args.amount)
    print(f"Successfully transferred {args.amount} credits from {args.source} to {args.target}")


def members(ledger: Ledger, args: Namespace) -> None:
    """List or change the users who may draw on a project."""
    if args.anyone and (args.add or args.drop):
        raise LedgerError("--anyone cannot go with --add or --drop")
    with ledger.transaction():
        users = ledger.members(args.project)
        for user in sorted(set(args.drop) - set(users or ())):
            raise LedgerError(f"{user} is not a listed member of project {args.project}")
        if args.anyone or args.add or args.drop:
            users = None if args.anyone else sorted({*(users or ()), *args.add} - set(args.drop))
            ledger.set_members(args.project, users)
    everybody = f"{'Anybody' if users is None else 'Nobody'} may draw on project {args.project}"
    print("\n".join(users) if users else everybody)


def mybalance(args: Namespace) -> None:
    """Show your own balances. Any user may, wherever qsub works; it needs no --db."""
    server = Server(get_host())
    named = () if args.project is None else ("-P", args.project)
    # The hook knows from PBS who is asking. It refuses this job, and answers in the reason.
    job, said = server.run("qsub", "-h", "-N", BALANCE_JOB, *named, "--", "true", user=None)
    if not said:
        server.run("qdel", job.strip(), user=None)
        raise LedgerError("the PBS server has no ledger, or cannot open it")
    answer = "\n".join(said)
    if BALANCE_HEAD not in answer:
        raise LedgerError(answer.partition(MARK)[2] or answer)
    print(answer.partition(BALANCE_HEAD)[2].partition("\n")[2])


def balance(ledger: Ledger, args: Namespace) -> None:
    """Show the accounts."""
    accounts = ledger.accounts(user=args.user)
    if args.project is not None:
        wanted = ledger.balance(args.project).id
        accounts = [account for account in accounts if account.id == wanted]
    _print_rows(args, Account._fields, accounts)


def quote(ledger: Ledger, args: Namespace) -> None:
    """Say what a job would cost, and fail if the project can't afford it."""
    if args.project is None and not args.cost_only:
        raise LedgerError("give a project (-p), or --cost-only")
    amount = ledger.quote(_usage(ledger, args), cost_only=args.cost_only)
    print(f"Successfully quoted {amount} credits")


def reserve(ledger: Ledger, args: Namespace) -> None:
    """Hold credits for a job, in place of any hold that it has."""
    hold = ledger.reserve(_usage(ledger, args))
    print(f"Successfully reserved {hold.amount} credits for job {hold.job}")


def charge(ledger: Ledger, args: Namespace) -> None:
    """Debit what a run used, and drop its hold."""
    made = ledger.charge(_usage(ledger, args))
    if made.repeated:
        print(f"Run {made.run} of job {made.job} was already charged, for {made.amount} credits")
    else:
        print(f"Successfully charged job {made.job} for {made.amount} credits")
    if made.released:
        print(f"{made.released} reservations were removed")


def release(ledger: Ledger, args: Namespace) -> None:
    """Drop a job's hold, if it has one, and charge nothing."""
    print(f"Successfully released {_count(ledger.release(args.job), 'Reservation')}")


def refund(ledger: Ledger, args: Namespace) -> None:
    """Give back all or part of a charge."""
    amount = ledger.refund(args.job, args.amount, run=args.run)
    print(f"Successfully refunded {amount} credits for job {args.job}")


def lsres(ledger: Ledger, args: Namespace) -> None:
    """List the holds."""
    holds = ledger.holds(job=args.job, project=args.project, user=args.user, active=args.active)
    _print_rows(args, Hold._fields, holds)


def rmres(ledger: Ledger, args: Namespace) -> None:
    """Delete a hold, or all that have expired."""
    number = args.id if args.bare_id is None else args.bare_id
    if args.expired:
        count = ledger.purge()
    elif args.job is not None:
        if not (count := ledger.release(args.job)):
            raise LedgerError(f"job {args.job} has no reservation")
    elif not (count := ledger.remove_hold(number)):
        raise LedgerError(f"there is no reservation {number}")
    print(f"Successfully deleted {_count(count, 'Reservation')}")


def statement(ledger: Ledger, args: Namespace) -> None:
    """Show a period's credits and debits."""
    report = ledger.statement(
        args.project, user=args.user, start=args.start, end=args.end, summarize=args.summarize
    )
    if args.json:
        entries = [entry._asdict() for entry in report.entries]
        print(json.dumps({**report._asdict(), "entries": entries}, indent=2))
        return
    labels = ("Beginning Balance:", "Total Credits:", "Total Debits:", "Ending Balance:")
    for label, amount in zip(labels, report[:4], strict=True):
        print(f"{label:<19}{amount:>20}")
    columns = ("action", "project", "user", "amount") if args.summarize else Entry._fields
    for title, is_debit in (("Credit Detail", False), ("Debit Detail", True)):
        print(f"\n{title}")
        _print_table(
            columns,
            [e for e in report.entries if (e.amount < 0 or e.action == "charge") == is_debit],
        )


def rate(ledger: Ledger, args: Namespace) -> None:
    """List the rates, or set or remove one."""
    if args.name is None and not args.remove:
        for name, value in sorted(ledger.rates().items()):
            print(name, value)
    elif args.name is None or args.remove == (args.value is not None):
        raise LedgerError("give a NAME, and either a VALUE or --remove")
    else:
        if not args.remove and (server := _bound_server(ledger)):
            install.check_rates(server, [rate_name(args.name)])
        ledger.set_rate(args.name, args.value)
        print(f"Successfully {'removed' if args.remove else 'set'} the rate for {args.name}")


def install_hooks(ledger: Ledger, args: Namespace) -> None:
    """Make this host's PBS server reserve and charge from the ledger."""
    install.install_hooks(
        ledger,
        charge_only=args.charge_only,
        grace=args.grace,
        charge_by=args.charge_by,
        default_walltime=args.default_walltime,
        sweep_seconds=install.SWEEP_SECONDS if args.sweep is None else args.sweep,
    )
    verbs = "charges" if args.charge_only else "reserves and charges"
    print(f"PBS now {verbs} from {os.path.abspath(ledger.path)}")


def remove_hooks(ledger: Ledger, args: Namespace) -> None:
    """Delete this ledger's hooks from this host's PBS server, and release the jobs they held."""
    print(f"Successfully deleted {_count(install.remove_hooks(ledger), 'hook')}")


def backup(ledger: Ledger, args: Namespace) -> None:
    """Copy the ledger to a new file, even while it is in use."""
    backups.backup(ledger, args.file)
    print(f"Successfully wrote {args.file}")


def restore(ledger: Ledger, args: Namespace) -> None:
    """Make the ledger what a backup holds, even while it is in use."""
    with sweep.turn(ledger):
        saved = backups.restore(ledger, args.file)
    print(f"Successfully restored {args.file}")
    if saved:
        print(f"What the ledger held is in {saved}")


def _records(logs: Sequence[str], unreadable: Callable[[str], None]) -> Iterator[Record]:
    """Read files as the analyzer does: oldest first, and each record once and whole."""
    # The analyzer would pass over some of a folder's files in silence.
    paths = []
    for log in logs:
        paths += [str(path) for path in Path(log).glob("*") if path.is_file()] or [log]
    try:
        yield from records(Finder().files(paths, ACCOUNTING), unreadable)
    except AnalysisError as error:
        raise LedgerError(str(error).removesuffix(", with --sudo")) from error


def reconcile(ledger: Ledger, args: Namespace) -> int:
    """Repair the ledger from the accounting log and the running jobs."""
    read = functools.partial(_records, args.logs) if args.logs else None
    repairs = repair(ledger, read, args.start, ask_server=not args.offline, dry_run=args.dry_run)
    done = {name: rows for name, rows in vars(repairs).items() if name != "problems"}
    for name, rows in done.items():
        for row in rows:
            print(f"{name} job {row.job}, run {row.run}: {row.amount} credits")
    summary = ", ".join(f"{len(rows)} {name}" for name, rows in done.items())
    print(f"Dry run, nothing changed: {summary}" if args.dry_run else f"Reconciled: {summary}")
    for problem in repairs.problems:
        print(f"pbs_alloc: {problem}", file=sys.stderr)
    return 1 if repairs.problems else 0
