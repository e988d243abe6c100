PRAGMA application_id = 1347701825;
PRAGMA user_version = 2;
BEGIN TRANSACTION;
CREATE TABLE accounts (id INTEGER PRIMARY KEY, project TEXT NOT NULL UNIQUE);
INSERT INTO "accounts" VALUES(1,'bio');
CREATE TABLE allocations (
    id INTEGER PRIMARY KEY,
    account INTEGER NOT NULL REFERENCES accounts,
    starts INTEGER NOT NULL,
    ends INTEGER NOT NULL,
    credit_limit INTEGER NOT NULL,
    amount INTEGER NOT NULL
        CONSTRAINT "an allocation holds at most 10^18 credits" CHECK (abs(amount) <= 1e18)
);
INSERT INTO "allocations" VALUES(1,1,0,253402300799,50,940);
CREATE TABLE closed (account INTEGER PRIMARY KEY REFERENCES accounts);
INSERT INTO "closed" VALUES(1);
CREATE TABLE debits (
    run INTEGER NOT NULL REFERENCES runs,
    allocation INTEGER NOT NULL REFERENCES allocations,
    amount INTEGER NOT NULL,
    PRIMARY KEY (run, allocation)
) WITHOUT ROWID;
INSERT INTO "debits" VALUES(1,1,60);
CREATE TABLE endings (run INTEGER PRIMARY KEY REFERENCES runs, time INTEGER);
INSERT INTO "endings" VALUES(1,1899999999);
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
INSERT INTO "holds" VALUES(1,'2.h',1,1,'amy',200,1900000000,1900000700);
CREATE TABLE journal (
    id INTEGER PRIMARY KEY,
    time INTEGER NOT NULL,
    account INTEGER NOT NULL REFERENCES accounts,
    action TEXT NOT NULL,
    run INTEGER REFERENCES runs,
    amount INTEGER NOT NULL
);
INSERT INTO "journal" VALUES(1,1900000000,1,'deposit',NULL,1000);
INSERT INTO "journal" VALUES(2,1900000000,1,'charge',1,-60);
CREATE TABLE members (account INTEGER NOT NULL REFERENCES accounts, user TEXT NOT NULL, PRIMARY KEY (account, user)) WITHOUT ROWID;
INSERT INTO "members" VALUES(1,'amy');
CREATE TABLE needs (job TEXT PRIMARY KEY, asked INTEGER NOT NULL, needed INTEGER NOT NULL);
INSERT INTO "needs" VALUES('3.h',225,900);
CREATE TABLE notes (name TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
INSERT INTO "notes" VALUES('bound','1899990000');
INSERT INTO "notes" VALUES('cursor','["20300317", 512]');
CREATE TABLE plans (job TEXT PRIMARY KEY, hold INTEGER NOT NULL, usage TEXT NOT NULL);
INSERT INTO "plans" VALUES('2.h',1,'["2.h", "bio", 100, 1, "amy", null, null, 1, null, null]');
CREATE TABLE rates (name TEXT PRIMARY KEY, millionths INTEGER NOT NULL) WITHOUT ROWID;
INSERT INTO "rates" VALUES('ncpus',2000000);
CREATE TABLE records (id INTEGER PRIMARY KEY, job TEXT NOT NULL, record TEXT NOT NULL);
INSERT INTO "records" VALUES(1,'2.h','[1900000000, "S", "2.h", "user=amy start=1900000000"]');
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
INSERT INTO "runs" VALUES(1,'1.h',1,0,1,'amy',60,0);
CREATE TABLE settings (name TEXT PRIMARY KEY, value INTEGER NOT NULL) WITHOUT ROWID;
INSERT INTO "settings" VALUES('charge_by','project');
INSERT INTO "settings" VALUES('created',1798687057);
CREATE TABLE watches (project TEXT PRIMARY KEY, cheapest INTEGER, dearest INTEGER);
INSERT INTO "watches" VALUES('bio',900,NULL);
CREATE INDEX allocations_by_expiry ON allocations (account, ends);
CREATE INDEX holds_by_expiry ON holds (account, ends, amount);
CREATE INDEX runs_by_user ON runs (user, account);
CREATE TRIGGER plans_go_with_holds AFTER DELETE ON holds BEGIN DELETE FROM plans WHERE job = old.job; END;
CREATE INDEX records_by_job ON records (job);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('holds',1);
COMMIT;
