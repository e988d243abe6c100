"""``Ledger``: accounts, holds and charges."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from sqlite3 import Connection
from typing import Any, NamedTuple

from . import pricing
from .pricing import Usage
from .records import (
    FOREVER,
    Account,
    Charge,
    Entry,
    Hold,
    InsufficientFunds,
    LedgerError,
    Statement,
    check_name,
    check_number,
    check_optional,
    check_period,
)
from .store import Store

#: ``grace``: the seconds that a hold outlasts its walltime. ``default_walltime``: what is held
#: for a job that has none. ``charge_only``: 1 if the hooks reserve nothing.
DEFAULT_SETTINGS = {"grace": 600, "default_walltime": 3600, "charge_only": 0}

_HOLDS = (
    "SELECT holds.id, job, run, project, user, amount, starts, ends"
    " FROM holds JOIN accounts ON accounts.id = account"
)
_RUNS = "SELECT id, number, started, account, charged, estimated FROM runs WHERE job = ?"


class _Run(NamedTuple):
    id: int
    number: int
    started: int
    account: int
    charged: int
    estimated: int


class Ledger:
    """An allocation ledger in an SQLite file, which the first deposit creates.

    Each method is one transaction, and raises ``LedgerError`` without changing anything. Any
    number of processes may use one file; each thread needs its own ``Ledger``. A writer waits up
    to ``timeout`` seconds for another.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        timeout: float = 30,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self.path = os.fspath(path)
        self._store = Store(self.path, timeout)
        self._clock = clock

    def __enter__(self) -> Ledger:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the file."""
        self._store.close()

    def transaction(self) -> AbstractContextManager[Any]:
        """Make the operations in a ``with`` block one transaction."""
        return self._store.transaction(write=True)

    def now(self) -> int:
        """Return the ledger's time, in seconds since the epoch."""
        return int(self._clock())

    # Settings and rates.

    def settings(self) -> dict[str, int]:
        """Return the settings, and ``created``: when the ledger was made."""
        with self._store.transaction(write=False) as db:
            return {**DEFAULT_SETTINGS, **dict(db.execute("SELECT name, value FROM settings"))}

    def configure(self, **settings: int) -> None:
        """Change ``grace``, ``default_walltime`` or ``charge_only``."""
        for name, value in settings.items():
            if name not in DEFAULT_SETTINGS:
                raise LedgerError(f"no setting {name}; there are {', '.join(DEFAULT_SETTINGS)}")
            check_number(name.replace("_", " "), value, most=10**9)
        with self._store.transaction(write=True, create=True) as db:
            db.executemany("REPLACE INTO settings VALUES (?, ?)", settings.items())

    def rates(self) -> dict[str, str]:
        """Return the rates, as decimal numbers."""
        with self._store.transaction(write=False) as db:
            return {name: pricing.decimal(rate) for name, rate in _rates(db).items()}

    def set_rate(self, name: str, rate: str | float | None) -> None:
        """Set the rate of a resource, ``queue:NAME`` or ``fee``. None removes it."""
        name = pricing.rate_name(name)
        value = None if rate is None else pricing.millionths("a rate", rate)
        if value and value > 10**9 * pricing.ONE:
            raise LedgerError(f"a rate is at most {10**9}, not {rate}")
        with self._store.transaction(write=True, create=value is not None) as db:
            if value is not None:
                db.execute("REPLACE INTO rates VALUES (?, ?)", (name, value))
            elif not db.execute("DELETE FROM rates WHERE name = ?", (name,)).rowcount:
                raise LedgerError(f"no rate is set for {name}")

    # Accounts.

    def deposit(
        self,
        project: str,
        amount: int,
        *,
        start: int | None = None,
        end: int | None = None,
        credit_limit: int = 0,
    ) -> int:
        """Add credits that are valid from ``start`` until ``end``. Return the account's id."""
        check_name("project", project)
        check_number("amount", amount)
        check_number("credit limit", credit_limit)
        check_period(start or 0, end)
        with self._store.transaction(write=True, create=True) as db:
            db.execute("INSERT OR IGNORE INTO accounts (project) VALUES (?)", (project,))
            account = _account_id(db, project)
            key = (account, start or 0, end or FOREVER)
            same = db.execute(
                "SELECT id FROM allocations WHERE account = ? AND starts = ? AND ends = ?", key
            ).fetchone()
            if same and not credit_limit:
                _add(db, same[0], amount)
            else:
                db.execute(
                    "INSERT INTO allocations VALUES (NULL, ?, ?, ?, ?, ?)",
                    (*key, credit_limit, amount),
                )
            self._record(db, account, "deposit", None, amount)
            return account

    def balance(self, project: str) -> Account:
        """Return a project's account."""
        with self._store.transaction(write=False) as db:
            return self._account(db, _account_id(db, project), project)

    def accounts(self, *, user: str | None = None) -> list[Account]:
        """Return all accounts, or those on which a user has a hold or a charge."""
        query = "SELECT id, project FROM accounts"
        if user is not None:
            check_name("user", user)
            query += (
                " WHERE id IN (SELECT account FROM holds WHERE user = :user"
                " UNION SELECT account FROM runs WHERE user = :user)"
            )
        with self._store.transaction(write=False) as db:
            rows = db.execute(f"{query} ORDER BY id", {"user": user}).fetchall()
            return [self._account(db, *row) for row in rows]

    def _account(self, db: Connection, account: int, project: str) -> Account:
        now = self.now()
        amount = limit = inactive = 0
        for starts, ends, held, credit in db.execute(
            "SELECT starts, ends, amount, credit_limit FROM allocations WHERE account = ?",
            (account,),
        ):
            if starts <= now < ends:
                amount, limit = amount + held, limit + credit
            else:
                inactive += held
        (reserved,) = db.execute(
            "SELECT coalesce(sum(amount), 0) FROM holds WHERE account = ? AND ends > ?",
            (account, now),
        ).fetchone()
        balance = amount - reserved
        return Account(
            account, project, amount, reserved, balance, limit, balance + limit, inactive
        )

    # Holds.

    def quote(self, usage: Usage, *, cost_only: bool = False) -> int:
        """Return what a run would cost. Unless ``cost_only``, the project must have that much."""
        with self._store.transaction(write=False) as db:
            amount = pricing.price(usage, _rates(db))
            if not cost_only:
                self._check_funds(db, usage, amount, "quote")
            return amount

    def reserve(self, usage: Usage, *, force: bool = False) -> Hold:
        """Hold a run's cost, in place of any hold that the job has.

        The hold counts until ``usage.end``: by default the start, plus the duration and the grace
        period. With ``force`` it is made even if funds are short.
        """
        _check(usage)
        with self._store.transaction(write=True, quick=True) as db:
            amount = pricing.price(usage, _rates(db))
            account = _account_id(db, usage.project)
            if not force:
                self._check_funds(db, usage, amount, "reserve")
            start = self.now() if usage.start is None else usage.start
            check_period(start, usage.end)
            end = usage.end or min(start + usage.seconds + self.settings()["grace"], FOREVER)
            run = usage.run or _last_number(_runs(db, usage.job)) + 1
            made = db.execute(
                "REPLACE INTO holds VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)",
                (usage.job, run, account, usage.user, amount, start, end),
            )
            number = made.lastrowid or 0
            return Hold(number, usage.job, run, usage.project, usage.user, amount, start, end)

    def _check_funds(self, db: Connection, usage: Usage, amount: int, verb: str) -> None:
        account = _account_id(db, usage.project)
        own = db.execute(
            "SELECT amount FROM holds WHERE job = ? AND account = ? AND ends > ?",
            (usage.job, account, self.now()),
        ).fetchone()
        available = self._account(db, account, usage.project).available + (own[0] if own else 0)
        if amount > available:
            job = f" (JobId {usage.job})" if usage.job else ""
            raise InsufficientFunds(
                f"Insufficient balance to {verb} job{job}: it needs {amount} credits, "
                f"and project {usage.project} has {available} available"
            )

    def holds(
        self,
        *,
        job: str | None = None,
        project: str | None = None,
        user: str | None = None,
        active: bool | None = None,
    ) -> list[Hold]:
        """Return the holds, oldest first. ``active`` picks those that count, or the expired."""
        where, values = _where(job=job, project=project, user=user)
        if active is not None:
            where += " AND ends > ?" if active else " AND ends <= ?"
            values.append(self.now())
        with self._store.transaction(write=False) as db:
            if project is not None:
                _account_id(db, project)
            rows = db.execute(f"{_HOLDS} WHERE {where} ORDER BY holds.id", values)
            return [Hold(*row) for row in rows]

    def release(self, job: str) -> int:
        """Drop a job's hold. Return how many were dropped: 0 or 1."""
        check_name("job", job)
        return self._drop("job = ?", job)

    def remove_hold(self, hold_id: int) -> int:
        """Drop the hold with this id, which a replacement doesn't share. Return 0 or 1."""
        check_number("reservation id", hold_id)
        return self._drop("id = ?", hold_id)

    def purge(self) -> int:
        """Drop the expired holds, and return how many there were."""
        return self._drop("ends <= ?", self.now())

    def _drop(self, where: str, *values: object) -> int:
        with self._store.transaction(write=True, quick=True) as db:
            return db.execute(f"DELETE FROM holds WHERE {where}", values).rowcount

    # Charges.

    def charge(self, usage: Usage, *, estimated: bool = False) -> Charge:
        """Debit what a run used, even past the account's limit, and drop its hold.

        Without ``usage.run``, the run is the one that holds credits, or else the job's last.
        Charging a run again takes nothing, except that exact usage corrects an ``estimated`` one.
        """
        _check(usage)
        with self._store.transaction(write=True, quick=True) as db:
            amount = pricing.price(usage, _rates(db))
            account = _account_id(db, usage.project)
            runs = _runs(db, usage.job)
            number = usage.run or _infer_number(db, usage, runs)
            run = _find(runs, number, usage.start)
            if run is None:
                made = db.execute(
                    "INSERT INTO runs VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)",
                    (usage.job, number, usage.start or 0, account, usage.user, amount, estimated),
                )
                self._debit(db, made.lastrowid or 0, account, amount, usage, "charge")
            elif run.estimated and not estimated:
                self._correct(db, run, amount, usage)
            else:
                amount = run.charged
            released = self._drop("job = ? AND run <= ?", usage.job, number)
            return Charge(usage.job, number, amount, run is not None, released)

    def is_charged(self, job: str, run: int, start: int | None = None) -> bool:
        """Tell whether a run has been charged for its exact usage."""
        with self._store.transaction(write=False) as db:
            found = _find(_runs(db, job), run, start)
            return found is not None and not found.estimated

    def _correct(self, db: Connection, run: _Run, amount: int, usage: Usage) -> None:
        db.execute("UPDATE runs SET charged = ?, estimated = 0 WHERE id = ?", (amount, run.id))
        if amount > run.charged:
            self._debit(db, run.id, run.account, amount - run.charged, usage, "adjust")
        elif excess := min(run.charged - amount, _outstanding(db, run)):
            self._give_back(db, run, excess, "adjust")

    def _debit(
        self, db: Connection, run: int, account: int, amount: int, usage: Usage, action: str
    ) -> None:
        """Take from credits, then from credit limits, each in order of expiry."""
        end = self.now() if usage.end is None else usage.end
        start = end - usage.seconds if usage.start is None else usage.start
        # An allocation that expired while the job ran pays only if no other can.
        for moment in (end, start, self.now()):
            valid = db.execute(
                "SELECT id, amount, credit_limit FROM allocations"
                " WHERE account = :account AND starts <= :t AND :t < ends ORDER BY ends, id",
                {"account": account, "t": moment},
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
        self._record(db, account, action, run, -amount)

    def refund(self, job: str, amount: int | None = None, *, run: int | None = None) -> int:
        """Give back part of a run's charge, or all that is left of it. Return the amount."""
        check_name("job", job)
        check_optional("amount", amount)
        check_optional("run", run)
        with self._store.transaction(write=True) as db:
            runs = [each for each in _runs(db, job) if run in (None, each.number)]
            if not runs:
                raise LedgerError(f"job {job} has no charge" + (f" for run {run}" if run else ""))
            if len(runs) > 1 and run is None:
                listed = ", ".join(f"run {r.number} ({_outstanding(db, r)} credits)" for r in runs)
                raise LedgerError(f"job {job} ran more than once; name one run: {listed}")
            left = _outstanding(db, runs[-1])
            if not left or (amount or 0) > left:
                raise LedgerError(
                    f"job {job} was charged {runs[-1].charged} credits, "
                    f"of which {left} can be refunded"
                )
            self._give_back(db, runs[-1], amount or left, "refund")
            return amount or left

    def _give_back(self, db: Connection, run: _Run, amount: int, action: str) -> None:
        left = amount
        for allocation, taken in db.execute(
            "SELECT id, debits.amount FROM debits JOIN allocations ON id = allocation"
            " WHERE run = ? ORDER BY ends DESC, id DESC",
            (run.id,),
        ).fetchall():
            _move(db, run.id, allocation, -min(left, taken))
            left -= min(left, taken)
        self._record(db, run.account, action, run.id, amount)

    def _record(
        self, db: Connection, account: int, action: str, run: int | None, amount: int
    ) -> None:
        db.execute(
            "INSERT INTO journal VALUES (NULL, ?, ?, ?, ?, ?)",
            (self.now(), account, action, run, amount),
        )

    def statement(
        self,
        project: str | None = None,
        *,
        user: str | None = None,
        start: int | None = None,
        end: int | None = None,
        summarize: bool = False,
    ) -> Statement:
        """Report the period from ``start`` until ``end``.

        ``user`` narrows the entries and their totals, but not the two balances. ``summarize``
        gives one entry for each action, project and user.
        """
        check_period(start, end)
        start, end = start or 0, FOREVER if end is None else end
        source = "FROM journal j JOIN accounts a ON a.id = j.account"
        columns, order = "time, action, project, user, job, number, amount", "ORDER BY j.id"
        if summarize:
            columns = "NULL, action, project, user, NULL, NULL, sum(amount)"
            order = "GROUP BY project, action, user, amount < 0"
        with self._store.transaction(write=False) as db:
            if project is not None:
                _account_id(db, project)
            where, values = _where(project=project)
            beginning, ending = db.execute(
                f"SELECT sum(amount * (time < ?)), sum(amount * (time < ?)) {source} WHERE {where}",
                (start, end, *values),
            ).fetchone()
            where, values = _where(project=project, user=user)
            rows = db.execute(
                f"SELECT {columns} {source} LEFT JOIN runs ON runs.id = j.run"
                f" WHERE {where} AND time >= ? AND time < ? {order}",
                (*values, start, end),
            )
            entries = [Entry(*row) for row in rows]
        credits = sum(entry.amount for entry in entries if entry.amount > 0)
        debits = sum(entry.amount for entry in entries) - credits
        return Statement(beginning or 0, credits, debits, ending or 0, entries)


def _check(usage: Usage) -> None:
    check_name("job", usage.job)
    if usage.user != "":
        check_name("user", usage.user)
    check_optional("run", usage.run)
    check_period(usage.start, usage.end, empty=True)


def _where(**names: str | None) -> tuple[str, list[object]]:
    given = {column: name for column, name in names.items() if name is not None}
    for column, name in given.items():
        check_name(column, name)
    return " AND ".join(["1", *(f"{column} = ?" for column in given)]), list(given.values())


def _account_id(db: Connection, project: str) -> int:
    check_name("project", project)
    row = db.execute("SELECT id FROM accounts WHERE project = ?", (project,)).fetchone()
    if row is None:
        raise InsufficientFunds(f"project {project} has no account; a deposit creates one")
    return int(row[0])


def _rates(db: Connection) -> dict[str, int]:
    return {**pricing.DEFAULT_RATES, **dict(db.execute("SELECT name, millionths FROM rates"))}


def _runs(db: Connection, job: str) -> list[_Run]:
    return sorted(_Run(*row) for row in db.execute(_RUNS, (job,)))


def _last_number(runs: list[_Run]) -> int:
    return max((run.number for run in runs), default=0)


def _find(runs: list[_Run], number: int, start: int | None) -> _Run | None:
    """Return the run with this number, unless it is known to have started at another time."""
    same = [r for r in runs if r.number == number and (not start or r.started in (0, start))]
    return same[-1] if same else None


def _infer_number(db: Connection, usage: Usage, runs: list[_Run]) -> int:
    for run in runs:
        if run.started and run.started == usage.start:
            return run.number
    if held := db.execute("SELECT run FROM holds WHERE job = ?", (usage.job,)).fetchone():
        return int(held[0])
    last = _last_number(runs)
    return last if _find(runs, last, usage.start) else last + 1


def _outstanding(db: Connection, run: _Run) -> int:
    return sum(row[0] for row in db.execute("SELECT amount FROM debits WHERE run = ?", (run.id,)))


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
