"""The tables of a history of runs, and a run's rows: for SQLite and PostgreSQL alike."""

import dataclasses
import json
from collections.abc import Callable

from ptl.utils.runner.reports import common
from ptl.utils.runner.results.model import Result, Run

#: Runs an ``INSERT``, binding a value to each ``?``, and returns the row's ``id`` if it has one.
Execute = Callable[[str, list[object]], int | None]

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
STEPS = (_VERSION_1, _VERSION_2, _VERSION_3)
FORMAT_VERSION = len(STEPS)


def _insert(db: Execute, table: str, **row: object) -> int | None:
    """Add a row, with lists and dicts as JSON, and return its id."""
    columns = ", ".join(f'"{name}"' for name in row)
    statement = f"INSERT INTO {table} ({columns}) VALUES ({', '.join('?' * len(row))})"
    return db(statement, [_cell(value) for value in row.values()])


def _cell(value: object) -> object:
    if isinstance(value, list | dict):
        value = json.dumps(value)
    if isinstance(value, str):
        return common.printable(value)
    return int(value) if isinstance(value, bool) else value


def _add_result(db: Execute, run: int | None, result: Result) -> None:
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


def add_run(db: Execute, run: Run) -> None:
    """Add the rows of a run."""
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
