"""``--db-type sqlite``: a history, to which each run is added."""

import contextlib
import dataclasses
import itertools
import json
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from ptl.lib.core.caller import making
from ptl.utils.runner.errors import UsageError
from ptl.utils.runner.reports import common
from ptl.utils.runner.results.model import Result, Run

_APPLICATION_ID = 0x50544C52  # "PTLR"

_VERSION_1 = (
    """CREATE TABLE runs (
        id INTEGER PRIMARY KEY, started TEXT, seconds REAL, command TEXT, user TEXT, cluster TEXT,
        pbs_version TEXT, params TEXT, machines TEXT, additional_data TEXT, incomplete TEXT)""",
    """CREATE TABLE results (
        id INTEGER PRIMARY KEY, run INTEGER REFERENCES runs, suite TEXT, name TEXT, file TEXT,
        repetition INTEGER, status TEXT, flaky INTEGER, expected_failure INTEGER, started TEXT,
        seconds REAL, message TEXT, log TEXT, hosts TEXT, tags TEXT, warnings TEXT,
        retried TEXT)""",
    """CREATE TABLE measurements (
        result INTEGER REFERENCES results, name TEXT, unit TEXT, mean REAL, data TEXT)""",
    "CREATE INDEX results_by_test ON results (suite, name)",
    f"PRAGMA application_id = {_APPLICATION_ID}",
)
_VERSION_2 = (
    "ALTER TABLE runs ADD clock TEXT DEFAULT 'real'",
    "ALTER TABLE runs ADD jobs TEXT DEFAULT ''",
    "ALTER TABLE results ADD clock TEXT DEFAULT 'real'",
    "ALTER TABLE results ADD cluster_seconds REAL",
    "ALTER TABLE results ADD clocks_differ INTEGER DEFAULT 0",
    "ALTER TABLE results ADD other_clock TEXT",
    "UPDATE results SET cluster_seconds = seconds",
)
_VERSION_3 = (
    "ALTER TABLE runs ADD pbs_exec TEXT",
    "ALTER TABLE runs ADD pbs_hash TEXT",
    "ALTER TABLE runs ADD mock_mom INTEGER",
    "ALTER TABLE runs ADD load REAL",
    "ALTER TABLE runs ADD cpus INTEGER",
    "ALTER TABLE results ADD load REAL",
    "ALTER TABLE results ADD evidence TEXT",
    "ALTER TABLE results ADD worker TEXT",
)
#: What makes each version of the one before.
_STEPS = (_VERSION_1, _VERSION_2, _VERSION_3)
FORMAT_VERSION = len(_STEPS)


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
            for statement in itertools.chain(*_STEPS[version:]):
                db.execute(statement)
            db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
            yield db
    except sqlite3.Error as error:
        raise UsageError(f"--db-name: {path}: {error}") from None


def check(path: Path) -> None:
    """Refuse a file that holds something else."""
    if path.exists():
        with _transaction(path):
            pass


def _insert(db: sqlite3.Connection, table: str, **row: object) -> int | None:
    """Add a row, with lists and dicts as JSON, and return its id."""
    cells = [json.dumps(cell) if isinstance(cell, list | dict) else cell for cell in row.values()]
    return db.execute(
        f"INSERT INTO {table} ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})",
        [common.printable(cell) if isinstance(cell, str) else cell for cell in cells],
    ).lastrowid


def _add_result(db: sqlite3.Connection, run: int | None, result: Result) -> None:
    number = _insert(
        db,
        "results",
        run=run,
        suite=result.case.suite,
        name=result.case.name,
        file=result.case.file,
        repetition=result.repetition,
        status=result.status.value,
        flaky=result.flaky,
        expected_failure=result.expected_failure,
        started=common.stamp(result.start),
        seconds=result.seconds,
        message=result.message,
        log=common.failure_log(result),
        hosts=result.hosts,
        tags=result.case.tags,
        warnings=result.warnings,
        retried=result.retried,
        clock=result.clock,
        cluster_seconds=result.cluster_seconds,
        load=result.load,
        evidence=result.evidence,
        worker=result.worker,
        clocks_differ=result.clocks_differ,
        other_clock=result.other
        and dataclasses.asdict(result.other) | {"log": common.other_log(result)},
    )
    for measurement in result.measurements:
        name, unit, mean = common.measure(measurement)
        data = json.dumps(measurement)
        _insert(db, "measurements", result=number, name=name, unit=unit, mean=mean, data=data)


def write(run: Run, path: Path) -> None:
    """Add the run to the database, whole or not at all."""
    with _transaction(path) as db:
        number = _insert(
            db,
            "runs",
            started=common.stamp(run.start),
            seconds=run.end - run.start,
            command=run.command,
            user=run.user,
            cluster=run.cluster or "existing",
            pbs_version=run.product_version,
            params=run.params,
            machines=run.machines,
            additional_data=run.additional_data,
            incomplete=common.shortfall(run),
            clock=run.clock,
            jobs=run.jobs,
            pbs_exec=run.build.get("path"),
            pbs_hash=run.build.get("hash"),
            mock_mom=run.mock_mom,
            load=run.load,
            cpus=run.cpus,
        )
        for result in run.results:
            _add_result(db, number, result)
