"""``--db-type pgsql``, on a server of its own that listens only on a socket in its folder."""

import contextlib
import glob
import os
import pwd
import shutil
import signal
import sqlite3
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from pathlib import Path

import pytest

from ptl.bin import pbs_benchpress
from ptl.lib.core.waiting import wait_until
from ptl.utils.runner import reports
from ptl.utils.runner.errors import UsageError
from ptl.utils.runner.reports import database
from ptl.utils.runner.results import results_file
from ptl.utils.runner.results.model import Case, Result, Run, Status
from ptl.utils.runner.settings import Settings

psycopg = pytest.importorskip("psycopg")

AWKWARD = "'); DROP TABLE runs; -- %s ? \\ café \x00\udce9"
MEASURE = {"test_measure": AWKWARD, "unit": "s", "test_data": {"mean": 0.1234567890123}}
RUN = Run(
    command=AWKWARD,
    user="somebody",
    results=[
        Result(Case("Suite", "test_a"), Status.PASS, measurements=[MEASURE], retried=["once"]),
        Result(Case("Suite", "test_b", tags=[AWKWARD]), Status.FAIL, AWKWARD, seconds=1e-9),
    ],
)


@pytest.fixture(scope="module")
def server():
    """The folder of the server's socket."""
    search = os.pathsep.join([*glob.glob("/usr/lib/postgresql/*/bin"), os.environ["PATH"]])
    if not (initdb := shutil.which("initdb", path=search)):
        pytest.skip("needs PostgreSQL's server")
    with tempfile.TemporaryDirectory() as folder:
        how = {"cwd": folder, "stdout": subprocess.DEVNULL, "env": {"LC_ALL": "C"}}
        if os.geteuid() == 0:  # PostgreSQL won't run as root.
            how["user"] = pwd.getpwnam("nobody").pw_uid
            os.chown(folder, how["user"], -1)
        options = ["--no-sync", "--auth=trust", "--username=admin", "--encoding=UTF8"]
        subprocess.run([initdb, *options, "data"], check=True, **how)
        postgres = [Path(initdb).with_name("postgres"), "-F", "-D", "data", "-h", "", "-k", folder]
        with subprocess.Popen(postgres, stderr=subprocess.DEVNULL, **how) as process:
            try:
                pid_file = Path(folder, "data/postmaster.pid")
                wait_until(
                    lambda: pid_file.exists() and "ready" in pid_file.read_text(), 60, OSError
                )
                yield folder
            finally:
                process.send_signal(signal.SIGQUIT)


@pytest.fixture
def db(server):
    with psycopg.connect(
        host=server, port=5432, user="admin", dbname="postgres", autocommit=True
    ) as db:
        db.execute("DROP SCHEMA IF EXISTS ptl CASCADE")
        yield db


@pytest.fixture
def settings(server, tmp_path):
    text = (
        f"\ufeff# ours\r\nhost={server} port=5432\r\npassword=\r\nuser = admin\r\ndbname=other\r\n"
    )
    (tmp_path / "access").write_text(text)
    return Settings(db_type="pgsql", db_access=str(tmp_path / "access"), db_name="postgres")


def test_the_rows_are_those_of_sqlite(db, settings, tmp_path):
    reports.check(settings)
    assert reports.write(RUN, settings) == ["the PostgreSQL database postgres"]
    database.write(RUN, tmp_path / "history")
    with contextlib.closing(sqlite3.connect(tmp_path / "history")) as lite:
        for table in ("runs", "results", "measurements"):
            theirs = lite.execute(f"SELECT * FROM {table}")
            names = [column[0] for column in theirs.description]
            wanted = [dict(zip(names, row, strict=True)) for row in theirs]
            for row in wanted if "started" in names else ():
                row["started"] = datetime.fromisoformat(row["started"])
            ours = db.cursor(row_factory=psycopg.rows.dict_row)
            assert ours.execute(f"SELECT * FROM ptl.{table} ORDER BY 1").fetchall() == wanted != []


def test_the_command_adds_saved_results(db, settings, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    results_file.save(RUN, Path("saved.json"))
    flags = ["--db-type", "pgsql", "--db-access", "access", "--db-name", "postgres"]
    assert pbs_benchpress.main(["--merge-results", "saved.json", *flags]) == 1
    assert "ptl_test_results.json, the PostgreSQL database postgres" in capsys.readouterr().out
    assert db.execute('SELECT "user" FROM ptl.runs').fetchall() == [("somebody",)]


def test_runs_that_end_together_are_all_added(db, settings):
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(reports.write, [RUN] * 3, [settings] * 3))
    query = "SELECT run, count(*) FROM ptl.results GROUP BY run ORDER BY run"
    assert db.execute(query).fetchall() == [(1, 2), (2, 2), (3, 2)]


def test_a_run_is_added_whole_or_not_at_all(db, settings):
    reports.check(settings)
    db.execute("ALTER TABLE ptl.results ADD CHECK (status = 'PASS')")
    with pytest.raises(UsageError, match="--merge-results can add it"):
        reports.write(RUN, settings)
    assert db.execute("SELECT * FROM ptl.runs").fetchall() == []


def test_a_database_that_cannot_take_a_run_is_refused_at_the_start(db, settings):
    def refused(words):
        with pytest.raises(UsageError, match=words):
            reports.check(settings)

    db.execute("CREATE SCHEMA ptl; CREATE TABLE ptl.runs (x int)")
    refused("holds something other than results")
    db.execute("DROP TABLE ptl.runs")
    reports.check(settings)
    db.execute("CREATE ROLE reader LOGIN IN ROLE pg_read_all_data")
    with open(settings.db_access, "a") as file:
        file.write("user=reader\n")
    refused("permission denied for table runs")
    db.execute("UPDATE ptl.results_format SET version = version + 1")
    refused("written by a newer PTL")
    settings.db_name = None
    refused('database "other" does not exist')


@pytest.mark.parametrize(
    ("kind", "text", "words"),
    [
        ("pgsql", None, "needs --db-access"),
        ("pgsql", "# nothing", "holds no settings"),
        ("pgsql", "user=a\npassword=two secrets", "line 2: expected"),
        ("json", "user=a", "is for --db-type pgsql"),
    ],
)
def test_wrong_access(tmp_path, kind, text, words):
    (tmp_path / "access").write_text(text or "")
    with pytest.raises(UsageError, match=words) as raised:
        reports.check(Settings(db_type=kind, db_access=text and str(tmp_path / "access")))
    assert "secrets" not in str(raised.value)
