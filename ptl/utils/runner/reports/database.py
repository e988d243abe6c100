"""``--db-type sqlite``: a history, to which each run is added."""

import contextlib
import itertools
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from ptl.lib.core.caller import making
from ptl.utils.runner.errors import UsageError
from ptl.utils.runner.reports.history import FORMAT_VERSION, STEPS, add_run
from ptl.utils.runner.results.model import Run

_APPLICATION_ID = 0x50544C52  # "PTLR"


@contextlib.contextmanager
def _transaction(path: Path) -> Iterator[sqlite3.Connection]:
    try:
        with making(path):
            db = sqlite3.connect(path.absolute(), timeout=60, isolation_level=None)
        with contextlib.closing(db), db:
            db.execute("BEGIN IMMEDIATE")
            if not db.execute("SELECT 1 FROM sqlite_master").fetchone():
                version = 0
            elif db.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
                raise UsageError(f"--db-name: {path} is a database, but not of PTL's results")
            elif (version := db.execute("PRAGMA user_version").fetchone()[0]) > FORMAT_VERSION:
                raise UsageError(f"--db-name: {path} was written by a newer PTL")
            for statement in itertools.chain(*STEPS[version:]):
                db.execute(statement)
            db.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
            db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
            yield db
    except sqlite3.Error as error:
        raise UsageError(f"--db-name: {path}: {error}") from None


def check(path: Path) -> None:
    """Refuse a file that holds something else."""
    if path.exists():
        with _transaction(path):
            pass


def write(run: Run, path: Path) -> None:
    """Add the run to the database, whole or not at all."""
    with _transaction(path) as db:
        add_run(lambda statement, values: db.execute(statement, values).lastrowid, run)
