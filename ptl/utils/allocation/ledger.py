"""``Ledger``: accounts, holds and charges."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from sqlite3 import Connection
from typing import Any

from . import books, pricing
from .pricing import Usage
from .records import (
    FOREVER,
    Account,
    Charge,
    Entry,
    Hold,
    InsufficientFunds,
    LedgerError,
    NotAMember,
    Statement,
    check_name,
    check_number,
    check_optional,
    check_period,
)
from .store import Store

#: ``grace``: the seconds that a hold outlasts its walltime. ``default_walltime``: what is held
#: for a job that has none. ``charge_only``: 1 if the hooks reserve nothing. ``charge_by``: which
#: of a job's names is its account's.
DEFAULT_SETTINGS = {
    "grace": 600,
    "default_walltime": 3600,
    "charge_only": 0,
    "charge_by": "project",
}
CHARGE_BY = ("project", "account", "group")

_HOLDS = (
    "SELECT holds.id, job, run, project, user, amount, starts, ends"
    " FROM holds JOIN accounts ON accounts.id = account"
)
#: A charge, and any correction to it, belongs to the time at which its run ended.
_JOURNAL = (
    "FROM (SELECT id, account, action, journal.run, amount, coalesce(e.time, journal.time) AS dated"
    " FROM journal LEFT JOIN endings e ON e.run = journal.run AND action != 'refund') j"
    " JOIN accounts a ON a.id = j.account"
)


class Ledger:
    """An allocation ledger in an SQLite file, which the first deposit creates.

    Each method is one transaction, and raises ``LedgerError`` without changing anything. Any
    number of processes may use one file; each thread needs its own ``Ledger``, and none may be open
    across a fork. A writer waits up to ``timeout`` seconds for another.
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

    def close(self, *, quick: bool = False) -> None:
        """Close the file. A ``quick`` close seldom waits for the disk."""
        self._store.close(quick=quick)

    def transaction(
        self, *, write: bool = True, quick: bool = False
    ) -> AbstractContextManager[Any]:
        """Make the operations in a ``with`` block one transaction.

        Only one that may ``write`` waits for others. A power cut may undo a ``quick`` one.
        """
        return self._store.transaction(write=write, quick=quick)

    def now(self) -> int:
        """Return the ledger's time, in seconds since the epoch."""
        return int(self._clock())

    # Settings and rates.

    def settings(self) -> dict[str, Any]:
        """Return the settings, and ``created``: when the ledger was made."""
        with self._store.transaction(write=False) as db:
            return {**DEFAULT_SETTINGS, **dict(db.execute("SELECT name, value FROM settings"))}

    def configure(self, **settings: int | str) -> None:
        """Change ``grace``, ``default_walltime``, ``charge_only`` or ``charge_by``."""
        check_settings(settings)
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
            account = books.account_id(db, project)
            books.allocate(db, account, (start or 0, end or FOREVER), amount, credit_limit)
            books.record(db, self.now(), account, "deposit", None, amount)
            return account

    def withdraw(self, project: str, amount: int) -> None:
        """Take away credits that are valid now and not held, the earliest-expiring first."""
        with self._store.transaction(write=True) as db:
            self._take(db, project, amount, "withdraw")

    def transfer(self, source: str, target: str, amount: int) -> None:
        """Withdraw credits from one account and add them to another. They keep their dates."""
        if source == target:
            raise LedgerError("a transfer needs two different projects")
        with self._store.transaction(write=True) as db:
            account = books.account_id(db, target)
            for period, share in self._take(db, source, amount, "transfer"):
                books.allocate(db, account, period, share)
            books.record(db, self.now(), account, "transfer", None, amount)

    def _take(
        self, db: Connection, project: str, amount: int, action: str
    ) -> list[tuple[tuple[int, int], int]]:
        check_number("amount", amount, least=1)
        now = self.now()
        account = books.account(db, project, now)
        if amount > account.balance:
            raise InsufficientFunds(
                f"Insufficient balance to {action} {amount} credits: project {project} has "
                f"{account.amount}, of which jobs hold {account.reserved}"
            )
        books.record(db, now, account.id, action, None, -amount)
        return books.take(db, account.id, amount, now)

    def balance(self, project: str) -> Account:
        """Return a project's account."""
        with self._store.transaction(write=False) as db:
            return books.account(db, project, self.now())

    def accounts(self, *, user: str | None = None) -> list[Account]:
        """Return all accounts, or those in which a user is a member or has a hold or a charge."""
        query = "SELECT project FROM accounts a"
        if user is not None:
            check_name("user", user)
            query += " WHERE " + " OR ".join(
                f"EXISTS (SELECT 1 FROM {table} WHERE user = :user AND account = a.id)"
                for table in ("members", "runs", "holds")
            )
        with self._store.transaction(write=False) as db:
            rows = db.execute(f"{query} ORDER BY id", {"user": user}).fetchall()
            return [books.account(db, project, self.now()) for (project,) in rows]

    def members(self, project: str) -> list[str] | None:
        """Return the users who may draw on a project; None if anybody may."""
        with self._store.transaction(write=False) as db:
            key = (books.account_id(db, project),)
            if not db.execute("SELECT 1 FROM closed WHERE account = ?", key).fetchall():
                return None
            rows = db.execute("SELECT user FROM members WHERE account = ? ORDER BY user", key)
            return [user for (user,) in rows]

    def set_members(self, project: str, users: Iterable[str] | None) -> None:
        """Let only these users draw on a project. None lets anybody."""
        if isinstance(users, str):
            raise LedgerError("give the members as a list of names")
        with self._store.transaction(write=True) as db:
            account = books.account_id(db, project)
            for table in ("members", "closed"):
                db.execute(f"DELETE FROM {table} WHERE account = ?", (account,))
            if users is not None:
                db.execute("INSERT INTO closed VALUES (?)", (account,))
                for user in users:
                    check_name("user", user)
                    db.execute("REPLACE INTO members VALUES (?, ?)", (account, user))

    def check_member(self, project: str, user: str) -> None:
        """Raise ``NotAMember`` unless the user may draw on the project."""
        members = self.members(project)
        if members is not None and user not in members:
            raise NotAMember(f"{user} is not a member of project {project}")

    # Holds.

    def quote(self, usage: Usage, *, cost_only: bool = False) -> int:
        """Return what a run would cost. Unless ``cost_only``, the project must have that much."""
        if usage.job:
            check_name("job", usage.job)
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
            account = books.account_id(db, usage.project)
            if not force:
                self._check_funds(db, usage, amount, "reserve")
            start = self.now() if usage.start is None else usage.start
            check_period(start, usage.end)
            end = usage.end or min(start + usage.seconds + self.settings()["grace"], FOREVER)
            run = usage.run or books.last_number(books.runs(db, usage.job)) + 1
            made = db.execute(
                "REPLACE INTO holds VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)",
                (usage.job, run, account, usage.user, amount, start, end),
            )
            number = made.lastrowid or 0
            return Hold(number, usage.job, run, usage.project, usage.user, amount, start, end)

    def _check_funds(self, db: Connection, usage: Usage, amount: int, verb: str) -> None:
        account = books.account(db, usage.project, self.now())
        if usage.user:
            self.check_member(usage.project, usage.user)
        own = db.execute(
            "SELECT amount FROM holds WHERE job = ? AND account = ? AND ends > ?",
            (usage.job, account.id, self.now()),
        ).fetchone()
        available = account.available + (own[0] if own else 0)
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
                books.account_id(db, project)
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

    def charge(
        self, usage: Usage, *, estimated: bool = False, phases: Sequence[Usage] | None = None
    ) -> Charge:
        """Debit what a run used, even past the account's limit, and drop its hold.

        Without ``usage.run``, the run is the one that holds credits, or else the job's last.
        Charging a run again takes nothing, except that exact usage corrects an ``estimated`` one.
        ``phases`` are priced in place of ``usage``, for a run whose resources changed.
        """
        _check(usage)
        with self._store.transaction(write=True, quick=True) as db:
            amount = pricing.price(usage, _rates(db), phases)
            runs = books.runs(db, usage.job)
            number = usage.run or books.infer_number(db, usage, runs)
            run = books.find(runs, number, usage.start)
            if run is None:
                books.charge(db, self.now(), usage._replace(run=number), amount, estimated)
            elif run.estimated and not estimated:
                books.correct(db, self.now(), usage, amount, run)
            else:
                amount = run.charged
            released = self._drop("job = ? AND run <= ?", usage.job, number)
            return Charge(usage.job, number, amount, run is not None, released)

    def is_charged(self, job: str, run: int, start: int | None = None) -> bool:
        """Tell whether a run has been charged for its exact usage."""
        with self._store.transaction(write=False) as db:
            found = books.find(books.runs(db, job), run, start)
            return found is not None and not found.estimated

    def refund(self, job: str, amount: int | None = None, *, run: int | None = None) -> int:
        """Give back part of a run's charge, or all that is left of it. Return the amount."""
        check_name("job", job)
        check_optional("amount", amount)
        check_optional("run", run)
        with self._store.transaction(write=True) as db:
            runs = [each for each in books.runs(db, job) if run in (None, each.number)]
            if not runs:
                raise LedgerError(f"job {job} has no charge" + (f" for run {run}" if run else ""))
            if len(runs) > 1 and run is None:
                listed = ", ".join(
                    f"run {r.number} ({books.outstanding(db, r)} credits)" for r in runs
                )
                raise LedgerError(f"job {job} ran more than once; name one run: {listed}")
            # A restart from a checkpoint keeps its run's number, and is charged by itself.
            parts = [each for each in runs[::-1] if each.account == runs[-1].account]
            part = next((each for each in parts if books.outstanding(db, each)), runs[-1])
            left = books.outstanding(db, part)
            if not left or (amount or 0) > left:
                raise LedgerError(
                    f"job {job} was charged {part.charged} credits, of which {left} can be refunded"
                )
            books.give_back(db, self.now(), part, amount or left, "refund")
            return amount or left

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
        columns = "dated, action, project, user, job, number, amount"
        order = "ORDER BY dated, j.id"
        if summarize:
            columns = "NULL, action, project, user, NULL, NULL, sum(amount)"
            order = "GROUP BY project, action, user, amount < 0"
        with self._store.transaction(write=False) as db:
            if project is not None:
                books.account_id(db, project)
            where, values = _where(project=project)
            beginning, ending = db.execute(
                "SELECT sum(amount * (dated < ?)), sum(amount * (dated < ?))"
                f" {_JOURNAL} WHERE {where}",
                (start, end, *values),
            ).fetchone()
            where, values = _where(project=project, user=user)
            rows = db.execute(
                f"SELECT {columns} {_JOURNAL} LEFT JOIN runs ON runs.id = j.run"
                f" WHERE {where} AND dated >= ? AND dated < ? {order}",
                (*values, start, end),
            )
            entries = [Entry(*row) for row in rows]
        credits = sum(entry.amount for entry in entries if entry.amount > 0)
        debits = sum(entry.amount for entry in entries) - credits
        return Statement(beginning or 0, credits, debits, ending or 0, entries)


def check_settings(settings: dict[str, Any]) -> None:
    """Refuse an unknown setting, or a value that it can't have."""
    for name, value in settings.items():
        if name not in DEFAULT_SETTINGS:
            raise LedgerError(f"no setting {name}; there are {', '.join(DEFAULT_SETTINGS)}")
        if name != "charge_by":
            check_number(name.replace("_", " "), value, most=10**9)
        elif value not in CHARGE_BY:
            raise LedgerError(f"jobs are charged by {' or '.join(CHARGE_BY)}, not {value!r}")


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


def _rates(db: Connection) -> dict[str, int]:
    return {**pricing.DEFAULT_RATES, **dict(db.execute("SELECT name, millionths FROM rates"))}
