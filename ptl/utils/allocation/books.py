"""How credits move between allocations and runs. The caller has begun a transaction."""

from __future__ import annotations

from sqlite3 import Connection
from typing import NamedTuple

from .pricing import Usage
from .records import Account, InsufficientFunds, check_name

_VALID = (
    "FROM allocations WHERE account = :account AND starts <= :t AND :t < ends ORDER BY ends, id"
)


class Run(NamedTuple):
    """A run that has been charged. ``early`` says that version 1 of the ledger did that."""

    id: int
    number: int
    started: int
    account: int
    charged: int
    estimated: int
    early: int
    ended: int | None


def account_id(db: Connection, project: str) -> int:
    """Return the id of a project's account."""
    check_name("project", project)
    row = db.execute("SELECT id FROM accounts WHERE project = ?", (project,)).fetchone()
    if row is None:
        raise InsufficientFunds(f"project {project} has no account; a deposit creates one")
    return int(row[0])


def account(db: Connection, project: str, now: int) -> Account:
    """Add up a project's allocations and holds."""
    number = account_id(db, project)
    amount = limit = inactive = 0
    for starts, ends, held, credit in db.execute(
        "SELECT starts, ends, amount, credit_limit FROM allocations WHERE account = ?", (number,)
    ):
        if starts <= now < ends:
            amount, limit = amount + held, limit + credit
        else:
            inactive += held
    (reserved,) = db.execute(
        "SELECT coalesce(sum(amount), 0) FROM holds WHERE account = ? AND ends > ?", (number, now)
    ).fetchone()
    balance = amount - reserved
    return Account(number, project, amount, reserved, balance, limit, balance + limit, inactive)


def ceiling(db: Connection, project: str, now: int) -> int:
    """Return the most that a project could spend on one job without a further deposit."""
    rows = db.execute(
        "SELECT starts, ends, amount + credit_limit FROM allocations"
        " WHERE account = ? AND ends > ?",
        (account_id(db, project), now),
    ).fetchall()
    moments = {now, *(max(now, starts) for starts, _, _ in rows)}
    return max(sum(worth for starts, ends, worth in rows if starts <= t < ends) for t in moments)


def allocate(
    db: Connection, account: int, period: tuple[int, int], amount: int, credit_limit: int = 0
) -> None:
    """Add credits to the account's allocation for a period, or to a new one."""
    key = (account, *period)
    same = db.execute(
        "SELECT id FROM allocations WHERE account = ? AND starts = ? AND ends = ?", key
    ).fetchone()
    if same and not credit_limit:
        _add(db, same[0], amount)
    else:
        db.execute(
            "INSERT INTO allocations VALUES (NULL, ?, ?, ?, ?, ?)", (*key, credit_limit, amount)
        )


def take(db: Connection, account: int, amount: int, now: int) -> list[tuple[tuple[int, int], int]]:
    """Remove credits in order of expiry. Return each period, and how many came from it."""
    taken = []
    for allocation, starts, ends, held in db.execute(
        f"SELECT id, starts, ends, amount {_VALID}", {"account": account, "t": now}
    ).fetchall():
        share = min(amount, held)
        if share > 0:
            _add(db, allocation, -share)
            taken.append(((starts, ends), share))
            amount -= share
    return taken


def record(
    db: Connection, now: int, account: int, action: str, run: int | None, amount: int
) -> None:
    """Write a change of an account's total in the journal."""
    db.execute(
        "INSERT INTO journal VALUES (NULL, ?, ?, ?, ?, ?)", (now, account, action, run, amount)
    )


def runs(db: Connection, job: str) -> list[Run]:
    """Return a job's charged runs, in the order of their charges."""
    rows = db.execute(
        "SELECT id, number, started, account, charged, estimated, run IS NULL, time"
        " FROM runs LEFT JOIN endings ON run = id WHERE job = ?",
        (job,),
    )
    return sorted(Run(*row) for row in rows)


def last_number(runs: list[Run]) -> int:
    """Return the highest number among the runs, or 0."""
    return max((run.number for run in runs), default=0)


def find(runs: list[Run], number: int, start: int | None) -> Run | None:
    """Return the run with this number, unless it is known to have started at another time."""
    same = [r for r in runs if r.number == number and (not start or r.started in (0, start))]
    return same[-1] if same else None


def find_by_times(runs: list[Run], start: int, end: int) -> Run | None:
    """Return the run that began at ``start``. Two can share that only if one took no time."""
    return next((r for r in runs if r.started == start < min(end, r.ended or 0)), None)


def infer_number(db: Connection, usage: Usage, runs: list[Run]) -> int:
    """Return the number of a run that was given none."""
    for run in runs:
        if run.started and run.started == usage.start:
            return run.number
    held = db.execute("SELECT run FROM holds WHERE job = ?", (usage.job,)).fetchone()
    if held:
        return int(held[0])
    last = last_number(runs)
    return last if find(runs, last, usage.start) else last + 1


def outstanding(db: Connection, run: Run) -> int:
    """Return what a run has paid, less what it was given back."""
    return sum(row[0] for row in db.execute("SELECT amount FROM debits WHERE run = ?", (run.id,)))


def charge(db: Connection, now: int, usage: Usage, amount: int, estimated: bool) -> None:
    """Put a new run on the books."""
    payer = account_id(db, usage.project)
    made = db.execute(
        "INSERT INTO runs VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)",
        (usage.job, usage.run, usage.start or 0, payer, usage.user, amount, estimated),
    )
    run = made.lastrowid or 0
    date(db, now, run, usage)
    _debit(db, now, usage, amount, payer, run)
    record(db, now, payer, "charge", run, -amount)


def correct(db: Connection, now: int, usage: Usage, amount: int, run: Run) -> None:
    """Make a run's charge exactly ``amount``."""
    db.execute("UPDATE runs SET charged = ?, estimated = 0 WHERE id = ?", (amount, run.id))
    date(db, now, run.id, usage)
    excess = min(run.charged - amount, outstanding(db, run))
    if amount > run.charged:
        _debit(db, now, usage, amount - run.charged, run.account, run.id)
        record(db, now, run.account, "adjust", run.id, run.charged - amount)
    elif excess:
        give_back(db, now, run, excess, "adjust")


def date(db: Connection, now: int, run: int, usage: Usage) -> None:
    """Note when a run ended, which is when statements show its charge."""
    end = _end(usage, now)
    verb = "INSERT OR IGNORE" if end is None else "REPLACE"
    db.execute(f"{verb} INTO endings VALUES (?, ?)", (run, end and min(end, now)))


def _end(usage: Usage, now: int) -> int | None:
    if usage.end is None and usage.start is not None:
        return min(usage.start + usage.seconds, now)
    return usage.end


def _debit(db: Connection, now: int, usage: Usage, amount: int, account: int, run: int) -> None:
    """Take from credits, then from credit limits, each in order of expiry."""
    end = _end(usage, now) or now
    start = end - usage.seconds if usage.start is None else usage.start
    # An allocation that expired while the job ran pays only if no other can.
    for moment in (end, start, now):
        valid = db.execute(
            f"SELECT id, amount, credit_limit {_VALID}", {"account": account, "t": moment}
        ).fetchall()
        if valid:
            break
    else:
        raise InsufficientFunds(
            f"Insufficient funds: project {usage.project} has no valid allocation"
        )
    shares = {row[0]: 0 for row in valid}
    left = amount
    for overdraw in (False, True):
        for allocation, held, limit in valid:
            share = max(0, min(left, held + limit * overdraw - shares[allocation]))
            shares[allocation] += share
            left -= share
    shares[valid[0][0]] += left
    for allocation, share in shares.items():
        if share:
            _move(db, run, allocation, share)


def give_back(db: Connection, now: int, run: Run, amount: int, action: str) -> None:
    """Return credits to the allocations that paid for a run, the latest-expiring first."""
    left = amount
    for allocation, taken in db.execute(
        "SELECT id, debits.amount FROM debits JOIN allocations ON id = allocation"
        " WHERE run = ? ORDER BY ends DESC, id DESC",
        (run.id,),
    ).fetchall():
        _move(db, run.id, allocation, -min(left, taken))
        left -= min(left, taken)
    record(db, now, run.account, action, run.id, amount)


def _add(db: Connection, allocation: int, amount: int) -> None:
    db.execute("UPDATE allocations SET amount = amount + ? WHERE id = ?", (amount, allocation))


def _move(db: Connection, run: int, allocation: int, amount: int) -> None:
    """Move credits from an allocation to a run, or back if ``amount`` is negative."""
    _add(db, allocation, -amount)
    db.execute(
        "INSERT INTO debits VALUES (?, ?, ?)"
        " ON CONFLICT (run, allocation) DO UPDATE SET amount = amount + excluded.amount",
        (run, allocation, amount),
    )
