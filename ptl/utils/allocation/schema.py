"""The ledger's tables.

Version 2 only adds to those of version 1. So version 1's hooks, which refuse any other number, can
go on using a migrated file, and its number stays 1 until they are replaced.
"""

from sqlite3 import Connection

VERSION = 2
APPLICATION_ID = 0x50544C41  # "PTLA"

FIRST = """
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

_SECOND = (
    # When each run ended, if that is known. A run that has no row was charged by version 1.
    "CREATE TABLE endings (run INTEGER PRIMARY KEY REFERENCES runs, time INTEGER)",
    "CREATE INDEX runs_by_user ON runs (user, account)",
    # The accounts that only their members may use.
    "CREATE TABLE closed (account INTEGER PRIMARY KEY REFERENCES accounts)",
    "CREATE TABLE members (account INTEGER NOT NULL REFERENCES accounts, user TEXT NOT NULL,"
    " PRIMARY KEY (account, user)) WITHOUT ROWID",
    # The rest is for notes.py.
    "CREATE TABLE notes (name TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID",
    "CREATE TABLE plans (job TEXT PRIMARY KEY, hold INTEGER NOT NULL, usage TEXT NOT NULL)",
    "CREATE TRIGGER plans_go_with_holds AFTER DELETE ON holds"
    " BEGIN DELETE FROM plans WHERE job = old.job; END",
    "CREATE TABLE needs (job TEXT PRIMARY KEY, asked INTEGER NOT NULL, needed INTEGER NOT NULL)",
    "CREATE TABLE watches (project TEXT PRIMARY KEY, cheapest INTEGER, dearest INTEGER)",
    "CREATE TABLE records (id INTEGER PRIMARY KEY, job TEXT NOT NULL, record TEXT NOT NULL)",
    "CREATE INDEX records_by_job ON records (job)",
)


def version(db: Connection) -> int:
    """Return the file's version number."""
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def is_migrated(db: Connection) -> bool:
    """Tell whether the file has this version's tables."""
    return bool(db.execute("SELECT 1 FROM sqlite_master WHERE name = 'endings'").fetchall())


def migrate(db: Connection) -> None:
    """Bring a version 1 file up to date, in one transaction. Close ``db`` if this fails."""
    db.execute("BEGIN IMMEDIATE")
    if not is_migrated(db):
        for statement in _SECOND:
            db.execute(statement)
        # Installing hooks is what wrote this setting.
        if not db.execute("SELECT 1 FROM settings WHERE name = 'charge_only'").fetchall():
            shut_out_version_1(db)
    db.execute("COMMIT")


def shut_out_version_1(db: Connection) -> None:
    """Give a migrated file its new number."""
    db.execute(f"PRAGMA user_version = {VERSION}")
