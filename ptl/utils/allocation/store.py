"""The ledger's SQLite file: its schema, its permissions and its transactions."""

from __future__ import annotations

import contextlib
import fcntl
import os
import sqlite3
import stat
import time
from collections.abc import Iterator
from pathlib import Path

from .records import LedgerError

VERSION = 1
_APPLICATION_ID = 0x50544C41  # "PTLA"

_SCHEMA = """
CREATE TABLE settings (name TEXT PRIMARY KEY, value INTEGER NOT NULL) WITHOUT ROWID;
CREATE TABLE rates (name TEXT PRIMARY KEY, millionths INTEGER NOT NULL) WITHOUT ROWID;
CREATE TABLE accounts (id INTEGER PRIMARY KEY, project TEXT NOT NULL UNIQUE);
CREATE TABLE allocations (
    id INTEGER PRIMARY KEY,
    account INTEGER NOT NULL REFERENCES accounts,
    starts INTEGER NOT NULL,
    ends INTEGER NOT NULL,
    credit_limit INTEGER NOT NULL,
    amount INTEGER NOT NULL
        CONSTRAINT "an allocation holds at most 10^18 credits" CHECK (abs(amount) <= 1e18)
);
CREATE INDEX allocations_by_expiry ON allocations (account, ends);
-- The unique job is what makes a second hold impossible.
CREATE TABLE holds (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    job TEXT NOT NULL UNIQUE,
    run INTEGER NOT NULL,
    account INTEGER NOT NULL REFERENCES accounts,
    user TEXT NOT NULL,
    amount INTEGER NOT NULL,
    starts INTEGER NOT NULL,
    ends INTEGER NOT NULL
);
CREATE INDEX holds_by_expiry ON holds (account, ends, amount);
-- A charged run. PBS reuses job ids, so the start (0 if unknown) is part of the key.
CREATE TABLE runs (
    id INTEGER PRIMARY KEY,
    job TEXT NOT NULL,
    number INTEGER NOT NULL,
    started INTEGER NOT NULL,
    account INTEGER NOT NULL REFERENCES accounts,
    user TEXT NOT NULL,
    charged INTEGER NOT NULL,
    estimated INTEGER NOT NULL,
    UNIQUE (job, number, started)
);
-- What a run has taken from each allocation, less what was given back.
CREATE TABLE debits (
    run INTEGER NOT NULL REFERENCES runs,
    allocation INTEGER NOT NULL REFERENCES allocations,
    amount INTEGER NOT NULL,
    PRIMARY KEY (run, allocation)
) WITHOUT ROWID;
-- Every change to an account's total. Rows are only ever added.
CREATE TABLE journal (
    id INTEGER PRIMARY KEY,
    time INTEGER NOT NULL,
    account INTEGER NOT NULL REFERENCES accounts,
    action TEXT NOT NULL,
    run INTEGER REFERENCES runs,
    amount INTEGER NOT NULL
);
"""


class Store:
    """A connection to a ledger file, opened on first use."""

    def __init__(self, path: str, timeout: float) -> None:
        self.path = path
        self._timeout = timeout
        self._db: sqlite3.Connection | None = None

    def close(self) -> None:
        """Close the connection. The next transaction opens another."""
        if self._db is not None:
            self._db.close()
            self._db = None

    @contextlib.contextmanager
    def transaction(
        self, *, write: bool, create: bool = False, quick: bool = False
    ) -> Iterator[sqlite3.Connection]:
        """Commit the block's changes, or none of them. Transactions nest.

        A ``quick`` commit doesn't wait for the disk, so a power cut may undo it. That is for holds
        and charges, which PBS's own records can restore.
        """
        try:
            db = self._db = self._db or self._open(create)
            if db.in_transaction:
                begin, commit = "SAVEPOINT inner", "RELEASE inner"
                undo = ["ROLLBACK TO inner", commit]
            else:
                begin, commit = "BEGIN IMMEDIATE" if write else "BEGIN", "COMMIT"
                undo = ["ROLLBACK"]
                db.execute("PRAGMA synchronous = NORMAL" if quick else "PRAGMA synchronous = FULL")
            db.execute(begin)
            try:
                yield db
                db.execute(commit)
            except BaseException:
                for statement in undo if db.in_transaction else ():
                    db.execute(statement)
                raise
        except sqlite3.Error as error:
            raise LedgerError(f"{self.path}: {error}") from error

    def _open(self, create: bool) -> sqlite3.Connection:
        try:
            if create:
                _create(os.path.realpath(self.path))
            status = os.stat(self.path)
            if not stat.S_ISREG(status.st_mode) or not status.st_size:
                raise LedgerError(f"{self.path} is not a ledger")
            if not os.access(self.path, os.R_OK | os.W_OK):
                raise LedgerError(f"{self.path}: permission denied; a ledger is its owner's alone")
            with contextlib.ExitStack() as on_error:
                db = sqlite3.connect(
                    os.path.abspath(self.path),
                    timeout=self._timeout,
                    isolation_level=None,
                    check_same_thread=False,
                )
                on_error.callback(db.close)
                self._check_version(db)
                if status.st_mode & 0o077:
                    for suffix in ("", "-wal", "-shm"):
                        with contextlib.suppress(FileNotFoundError):
                            os.chmod(os.path.realpath(self.path) + suffix, 0o600)
                # A checkpoint waits for the disk: have one every few hundred jobs, not every 70.
                db.execute("PRAGMA wal_autocheckpoint = 4000")
                on_error.pop_all()
            return db
        except OSError as error:
            hint = "; a deposit creates it" if not create and error.errno == 2 else ""
            raise LedgerError(f"cannot open {self.path}: {error.strerror}{hint}") from error

    def _check_version(self, db: sqlite3.Connection) -> None:
        if db.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
            raise LedgerError(f"{self.path} is a database, but not a ledger")
        version = db.execute("PRAGMA user_version").fetchone()[0]
        if version != VERSION:
            raise LedgerError(
                f"{self.path} has schema version {version}; this PTL reads version {VERSION}"
            )


def _create(path: str) -> None:
    """Put an empty ledger at a path that has no content. Nobody ever sees a half-made one."""
    folder = os.open(os.path.dirname(path), os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        if os.path.exists(path) and (os.path.getsize(path) or not os.path.isfile(path)):
            return
        draft = f"{path}.{os.urandom(6).hex()}"
        os.close(os.open(draft, os.O_CREAT | os.O_EXCL, 0o600))
        try:
            with contextlib.closing(sqlite3.connect(draft, isolation_level=None)) as db:
                db.executescript(
                    f"BEGIN; {_SCHEMA} PRAGMA application_id = {_APPLICATION_ID};"
                    f"INSERT INTO settings VALUES ('created', {int(time.time())});"
                    f"PRAGMA user_version = {VERSION}; COMMIT; PRAGMA journal_mode = WAL;"
                )
            # SQLite would replay the log of a deleted ledger into the new one.
            for suffix in ("-wal", "-shm"):
                Path(path + suffix).unlink(missing_ok=True)
            os.replace(draft, path)
        finally:
            Path(draft).unlink(missing_ok=True)
    finally:
        os.close(folder)
