"""The ledger's SQLite file: its permissions and its transactions."""

from __future__ import annotations

import contextlib
import fcntl
import os
import sqlite3
import stat
import time
from collections.abc import Iterator
from pathlib import Path

from . import schema
from .records import Unavailable

#: Whoever opens the file next reads the whole log.
_SHORT_LOG = 2**20


class Store:
    """A connection to a ledger file, opened on first use."""

    def __init__(self, path: str, timeout: float) -> None:
        self.path = path
        self._timeout = timeout
        self._db: sqlite3.Connection | None = None

    def close(self, *, quick: bool = False) -> None:
        """Close the connection. The next transaction opens another.

        The last to close a file folds SQLite's log into it, and waits for the disk, unless it is
        read-only. A ``quick`` close thus leaves a short log for later.
        """
        db, self._db = self._db, None
        if db is None:
            return
        with contextlib.ExitStack() as stack:
            with contextlib.suppress(OSError, sqlite3.Error):
                path = os.path.realpath(self.path)
                if quick and 0 < os.path.getsize(f"{path}-wal") < _SHORT_LOG:
                    last = sqlite3.connect(f"{Path(path).as_uri()}?mode=ro", timeout=0, uri=True)
                    stack.callback(last.close)
                    schema.version(last)
            db.close()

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
            try:
                # In here, since a Ctrl-C in the wait for the lock is raised once that is taken.
                db.execute(begin)
                yield db
                db.execute(commit)
            except BaseException:
                for statement in undo if db.in_transaction else ():
                    db.execute(statement)
                raise
        except sqlite3.Error as error:
            raise Unavailable(f"{self.path}: {error}") from error

    def _open(self, create: bool) -> sqlite3.Connection:
        try:
            if create:
                _create(os.path.realpath(self.path))
            status = os.stat(self.path)
            if not stat.S_ISREG(status.st_mode) or not status.st_size:
                raise Unavailable(f"{self.path} is not a ledger")
            if not os.access(self.path, os.R_OK | os.W_OK):
                raise Unavailable(f"{self.path}: permission denied; a ledger is its owner's alone")
            with contextlib.ExitStack() as on_error:
                db = sqlite3.connect(
                    os.path.abspath(self.path),
                    timeout=self._timeout,
                    isolation_level=None,
                    check_same_thread=False,
                )
                on_error.callback(db.close)
                check_version(db, self.path)
                if not schema.is_migrated(db):
                    schema.migrate(db)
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
            raise Unavailable(f"cannot open {self.path}: {error.strerror}{hint}") from error


def check_version(db: sqlite3.Connection, path: str) -> None:
    """Refuse a database that is no ledger, or one of a later version."""
    if db.execute("PRAGMA application_id").fetchone()[0] != schema.APPLICATION_ID:
        raise Unavailable(f"{path} is a database, but not a ledger")
    version = schema.version(db)
    if not 1 <= version <= schema.VERSION:
        raise Unavailable(
            f"{path} has schema version {version}; this PTL reads versions 1 to {schema.VERSION}"
        )


def remove(*paths: str) -> None:
    """Delete those of the files that exist."""
    for path in paths:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(path)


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
                    f"BEGIN; {schema.FIRST} PRAGMA application_id = {schema.APPLICATION_ID};"
                    f"INSERT INTO settings VALUES ('created', {int(time.time())});"
                    "COMMIT;"
                )
                schema.migrate(db)
                db.execute("PRAGMA journal_mode = WAL")
            # SQLite would replay the log of a deleted ledger into the new one.
            remove(f"{path}-wal", f"{path}-shm")
            os.replace(draft, path)
        finally:
            remove(draft)
    finally:
        os.close(folder)
