"""What each ``pbs_alloc`` command does and prints."""

import gzip
import json
import os
import sys
import time
import zlib
from argparse import Namespace
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from ptl.lib.formats.text import decode
from ptl.utils.allocation import install
from ptl.utils.allocation.ledger import Ledger
from ptl.utils.allocation.pricing import Usage, rated_resources
from ptl.utils.allocation.reconcile import reconcile as repair
from ptl.utils.allocation.records import Account, Entry, Hold, LedgerError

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
        ledger.set_rate(args.name, args.value)
        print(f"Successfully {'removed' if args.remove else 'set'} the rate for {args.name}")


def install_hooks(ledger: Ledger, args: Namespace) -> None:
    """Make this host's PBS server reserve and charge from the ledger."""
    install.install_hooks(
        ledger,
        charge_only=args.charge_only,
        grace=args.grace,
        default_walltime=args.default_walltime,
        sweep_seconds=install.SWEEP_SECONDS if args.sweep is None else args.sweep,
    )
    verbs = "charges" if args.charge_only else "reserves and charges"
    print(f"PBS now {verbs} from {os.path.abspath(ledger.path)}")


def remove_hooks(ledger: Ledger, args: Namespace) -> None:
    """Delete this ledger's hooks from this host's PBS server. The ledger stays as it is."""
    print(f"Successfully deleted {_count(install.remove_hooks(ledger), 'hook')}")


def _log_lines(paths: Sequence[str]) -> Iterator[str]:
    for given in map(Path, paths):
        path = given
        try:
            files = sorted(filter(Path.is_file, given.iterdir())) if given.is_dir() else [given]
            for path in files:
                with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as stream:
                    yield from map(decode, stream)
        except (OSError, EOFError, zlib.error) as error:
            cause = getattr(error, "strerror", None) or error
            raise LedgerError(f"cannot read {path}: {cause}") from error


def reconcile(ledger: Ledger, args: Namespace) -> int:
    """Repair the ledger from the accounting log and the running jobs."""
    repairs = repair(
        ledger,
        _log_lines(args.logs) if args.logs else None,
        since=args.start,
        ask_server=not args.offline,
        dry_run=args.dry_run,
    )
    done = {name: rows for name, rows in vars(repairs).items() if name != "problems"}
    for name, rows in done.items():
        for row in rows:
            print(f"{name} job {row.job}, run {row.run}: {row.amount} credits")
    summary = ", ".join(f"{len(rows)} {name}" for name, rows in done.items())
    print(f"Dry run, nothing changed: {summary}" if args.dry_run else f"Reconciled: {summary}")
    for problem in repairs.problems:
        print(f"pbs_alloc: {problem}", file=sys.stderr)
    return 1 if repairs.problems else 0
