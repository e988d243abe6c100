PRAGMA application_id = 1347701842;
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE measurements (
        result INTEGER REFERENCES results, name TEXT, unit TEXT, mean REAL, data TEXT);
CREATE TABLE results (
        id INTEGER PRIMARY KEY, run INTEGER REFERENCES runs, suite TEXT, name TEXT, file TEXT,
        repetition INTEGER, status TEXT, flaky INTEGER, expected_failure INTEGER, started TEXT,
        seconds REAL, message TEXT, log TEXT, hosts TEXT, tags TEXT, warnings TEXT, retried TEXT);
INSERT INTO "results" VALUES(1,1,'Suite','test_old','',1,'PASS',0,0,'2030-03-17T17:46:40+00:00',2.0,'','','','[]','[]','[]');
CREATE TABLE runs (
        id INTEGER PRIMARY KEY, started TEXT, seconds REAL, command TEXT, user TEXT, cluster TEXT,
        pbs_version TEXT, params TEXT, machines TEXT, additional_data TEXT, incomplete TEXT);
INSERT INTO "runs" VALUES(1,'2030-03-17T17:46:40+00:00',2.0,'pbs_benchpress','pbsroot','sandbox','','{}','{}','{}','');
CREATE INDEX results_by_test ON results (suite, name);
COMMIT;
