"""Copies a ledger that is in use, and puts a copy back."""

import contextlib
import os
import sqlite3
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from ptl.utils.allocation import notes, schema
from ptl.utils.allocation.ledger import Ledger
from ptl.utils.allocation.records import LedgerError, Unavailable
from ptl.utils.allocation.store import check_version

#: These tell of the hooks that are installed now, whatever the backup's were.
_HOOKS_SETTINGS = ("charge_only", "charge_by")


@contextlib.contextmanager
def _draft(beside: str, doing: str) -> Iterator[str]:
    """Yield the path of an empty, private file in the folder of ``beside``."""
    try:
        with tempfile.TemporaryDirectory(dir=os.path.dirname(os.path.realpath(beside))) as folder:
            Path(folder, "draft").touch(0o600)
            yield f"{folder}/draft"
    except (OSError, sqlite3.Error) as error:
        raise LedgerError(f"cannot {doing}: {getattr(error, 'strerror', None) or error}") from error


def backup(ledger: Ledger, path: str | os.PathLike[str]) -> None:
    """Write the ledger as it is at one moment to a new file. Nobody waits meanwhile."""
    path = os.fspath(path)
    if os.path.lexists(path):
        raise LedgerError(f"{path} exists; a backup needs a new file")
    with ledger.transaction(write=False) as db, _draft(path, f"write {path}") as draft:
        with contextlib.closing(sqlite3.connect(draft)) as copy:
            db.backup(copy)
        os.replace(draft, path)


def restore(ledger: Ledger, path: str | os.PathLike[str]) -> str | None:
    """Make the ledger what a backup holds. Return where its former content was saved, if any."""
    path, live = os.fspath(path), os.path.realpath(ledger.path)
    if os.path.realpath(path) == live:
        raise LedgerError(f"{path} is the ledger itself")
    saved = f"{live}.before-restore-{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(2).hex()}"
    with _draft(live, f"restore {path}") as draft:
        _copy_checked(path, draft)
        try:
            backup(ledger, saved)
            _carry_over(ledger, draft)
        except Unavailable:
            if os.path.exists(live) and not _is_ruined(live):
                raise
            ledger.close()
            return _replace(live, draft, saved)
        # Through SQLite, so that the change is one transaction, which every process sees.
        with (
            contextlib.closing(sqlite3.connect(draft)) as source,
            contextlib.closing(sqlite3.connect(live, timeout=30)) as target,
        ):
            source.backup(target)
    return saved


def _copy_checked(path: str, draft: str) -> None:
    with open(path, "rb"):
        pass
    # A backup may be where nothing can be written, even SQLite's own files.
    mode = "mode=ro" if os.path.exists(f"{path}-wal") else "immutable=1"
    uri = f"{Path(path).absolute().as_uri()}?{mode}"
    with (
        contextlib.closing(sqlite3.connect(uri, uri=True)) as source,
        contextlib.closing(sqlite3.connect(draft)) as copy,
    ):
        check_version(source, path)
        source.backup(copy)
        if (verdict := copy.execute("PRAGMA integrity_check").fetchone()[0]) != "ok":
            raise LedgerError(f"{path} is damaged: {verdict}")
        copy.execute("PRAGMA journal_mode = WAL")


def _is_ruined(path: str) -> bool:
    """Tell a damaged file from one that is locked, forbidden, or of a later version."""
    try:
        with contextlib.closing(sqlite3.connect(path)) as db:
            is_empty = not db.execute("SELECT count(*) FROM sqlite_master").fetchone()[0]
            return is_empty or db.execute("PRAGMA quick_check").fetchone()[0] != "ok"
    except sqlite3.DatabaseError as error:
        return not isinstance(error, sqlite3.OperationalError)


def _replace(live: str, draft: str, saved: str) -> str | None:
    """Move what is left of a ledger aside, with the log that SQLite would replay."""
    existed = os.path.exists(live)
    for suffix in ("", "-wal", "-shm"):
        with contextlib.suppress(FileNotFoundError):
            os.rename(live + suffix, saved + suffix)
    os.replace(draft, live)
    return saved if existed else None


def _carry_over(ledger: Ledger, draft: str) -> None:
    with ledger.transaction(write=False) as db:
        settings, version = ledger.settings(), schema.version(db)
        bound, cursor = notes.get(db, notes.BOUND), notes.get(db, notes.CURSOR)
    with Ledger(draft) as copy, copy.transaction() as db:
        copy.configure(**{name: settings[name] for name in _HOOKS_SETTINGS})
        db.execute(f"PRAGMA user_version = {version}")
        if bound is None or notes.get(db, notes.BOUND) is None:
            notes.put(db, notes.BOUND, bound)
            notes.put(db, notes.CURSOR, cursor)
