"""The ledger's file: its versions, and its backups."""

import contextlib
import sqlite3
from pathlib import Path

import pytest

from ptl.bin.pbs_alloc import main
from ptl.utils.allocation import notes
from ptl.utils.pbs_allocation import Ledger, LedgerError, Usage, backup, restore

HOOKED = "INSERT INTO settings VALUES ('charge_only', 0);"


def version(path):
    with contextlib.closing(sqlite3.connect(path)) as db:
        return db.execute("PRAGMA user_version").fetchone()[0]


@pytest.mark.parametrize("number", [1, 2])
def test_each_version_is_read(ledger, load, number):
    load(ledger.path, number)
    assert ledger.balance("bio")[2:7] == (940, 200, 740, 50, 790)
    assert ledger.members("bio") == (None if number == 1 else ["amy"])
    assert ledger.charge(Usage("1.h", "bio", 1)).repeated
    assert ledger.refund("1.h") == 60
    assert version(ledger.path) == 2


def test_migration_only_adds_and_gives_the_schema_of_a_new_ledger(ledger, load, dump, tmp_path):
    load(ledger.path, 1)
    before = dump(ledger.path)
    ledger.accounts()
    assert set(before) < set(dump(ledger.path))
    with Ledger(tmp_path / "new.db") as new:
        new.deposit("bio", 1)
    load(tmp_path / "sample.db", 2)
    schemas = [
        sorted(line for line in dump(path) if line.startswith("CREATE"))
        for path in (ledger.path, new.path, tmp_path / "sample.db")
    ]
    assert schemas[0] == schemas[1] == schemas[2]


def test_version_1s_hooks_can_go_on_using_a_migrated_ledger(ledger, load, capsys):
    load(ledger.path, 1, HOOKED)
    assert main(["--db", ledger.path, "members", "-p", "bio", "--add", "amy"]) == 0
    assert "run install-hooks again" in capsys.readouterr().err
    assert version(ledger.path) == 1
    with contextlib.closing(sqlite3.connect(ledger.path, isolation_level=None)) as db:
        db.execute("INSERT INTO runs VALUES (NULL, '2.h', 1, 5, 1, 'amy', 0, 0)")
        assert db.execute("DELETE FROM holds WHERE job = '2.h'").rowcount == 1
    assert ledger.is_charged("2.h", 1)


def test_a_restore_is_seen_by_those_who_have_the_ledger_open(ledger, tmp_path):
    ledger.deposit("bio", 100)
    backup(ledger, tmp_path / "copy?#.db")
    assert (tmp_path / "copy?#.db").stat().st_mode & 0o777 == 0o600
    ledger.charge(Usage("1.h", "bio", 30))
    with Ledger(ledger.path) as other:
        saved = restore(other, tmp_path / "copy?#.db")
    assert ledger.balance("bio").amount == 100
    ledger.close()
    assert ledger.balance("bio").amount == 100
    with Ledger(saved) as former:
        assert former.balance("bio").amount == 70


def test_a_restored_ledger_stays_bound(ledger, load, tmp_path):
    load(tmp_path / "old.db", 1, HOOKED)
    ledger.configure(charge_by="group")
    with ledger.transaction() as db:
        notes.put(db, notes.BOUND, 5)
    restore(ledger, tmp_path / "old.db")
    with ledger.transaction() as db:
        assert (notes.get(db, notes.BOUND), ledger.settings()["charge_by"]) == (5, "group")
    assert (ledger.balance("bio").amount, version(ledger.path)) == (940, 2)


@pytest.mark.parametrize("content", [None, b"", b"rubbish" * 999])
def test_a_lost_or_ruined_ledger_is_restored_whatever_its_log_holds(ledger, tmp_path, content):
    ledger.deposit("bio", 100)
    backup(ledger, tmp_path / "copy.db")
    ledger.deposit("bio", 5)
    stale = Path(f"{ledger.path}-wal").read_bytes()
    ledger.close()
    Path(ledger.path).unlink()
    if content is not None:
        Path(ledger.path).write_bytes(content)
    if not content:
        Path(f"{ledger.path}-wal").write_bytes(stale)
    restore(ledger, tmp_path / "copy.db")
    assert ledger.balance("bio").amount == 100


def test_bad_backups_and_targets_change_nothing(ledger, dump, tmp_path):
    ledger.deposit("bio", 100)
    backup(ledger, tmp_path / "good.db")
    (tmp_path / "cut.db").write_bytes((tmp_path / "good.db").read_bytes()[:20_000])
    (tmp_path / "empty.db").touch()
    before = dump(ledger.path), sorted(tmp_path.iterdir())
    for call, name, cause in [
        (restore, "cut.db", "malformed"),
        (restore, "empty.db", "not a ledger"),
        (restore, "none.db", "No such file"),
        (restore, "ledger.db", "the ledger itself"),
        (backup, "good.db", "exists"),
        (backup, "no/copy.db", "No such file"),
    ]:
        with pytest.raises(LedgerError, match=cause):
            call(ledger, tmp_path / name)
    assert (dump(ledger.path), sorted(tmp_path.iterdir())) == before


@pytest.mark.parametrize("table", ["settings", "notes"])
def test_a_ledger_with_one_ruined_page_is_restored(ledger, tmp_path, table):
    ledger.deposit("bio", 100)
    backup(ledger, tmp_path / "copy.db")
    with ledger.transaction() as db:
        query = "SELECT (rootpage - 1) * page_size FROM sqlite_master, pragma_page_size"
        (offset,) = db.execute(f"{query} WHERE name = ?", (table,)).fetchone()
    ledger.close()
    with open(ledger.path, "r+b") as stream:
        stream.seek(offset)
        stream.write(b"rubbish")
    assert b"rubbish" in Path(restore(ledger, tmp_path / "copy.db")).read_bytes()
    assert (ledger.balance("bio").amount, ledger.settings()["grace"]) == (100, 600)
