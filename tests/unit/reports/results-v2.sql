PRAGMA application_id = 1347701842;
PRAGMA user_version = 2;
BEGIN TRANSACTION;
CREATE TABLE measurements (
        result INTEGER REFERENCES results, name TEXT, unit TEXT, mean REAL, data TEXT);
INSERT INTO "measurements" VALUES(2,'rate','jobs/sec',12.5,'{"test_measure": "rate", "unit": "jobs/sec", "test_data": {"mean": 12.5}}');
CREATE TABLE results (
        id INTEGER PRIMARY KEY, run INTEGER REFERENCES runs, suite TEXT, name TEXT, file TEXT,
        repetition INTEGER, status TEXT, flaky INTEGER, expected_failure INTEGER, started TEXT,
        seconds REAL, message TEXT, log TEXT, hosts TEXT, tags TEXT, warnings TEXT,
        retried TEXT, clock TEXT DEFAULT 'real', cluster_seconds REAL, clocks_differ INTEGER DEFAULT 0, other_clock TEXT);
INSERT INTO "results" VALUES(1,1,'Suite','test_quick','pbs_a.py',1,'PASS',0,0,'2030-03-17T17:46:40+00:00',1.5,'','','servers=ptl01,moms=ptl01,comms=ptl01,clients=ptl01','[]','[]','[]','skip',302.5,0,NULL);
INSERT INTO "results" VALUES(2,1,'Suite','test_differs','pbs_a.py',1,'PASS',0,0,'2030-03-17T17:46:45+00:00',12.0,'','','servers=ptl01,moms=ptl01,comms=ptl01,clients=ptl01','[]','[]','[]','real',12.0,1,'{"clock": "skip", "status": "FAIL", "message": "AssertionError: early", "seconds": 0.5, "cluster_seconds": 11.0, "log": ""}');
CREATE TABLE runs (
        id INTEGER PRIMARY KEY, started TEXT, seconds REAL, command TEXT, user TEXT, cluster TEXT,
        pbs_version TEXT, params TEXT, machines TEXT, additional_data TEXT, incomplete TEXT, clock TEXT DEFAULT 'real', jobs TEXT DEFAULT '');
INSERT INTO "runs" VALUES(1,'2030-03-17T17:46:40+00:00',20.0,'pbs_benchpress --cluster private -j 2','root','private','23.06.06','{}','{}','{}','interrupted by SIGINT; 1 not run; Suite.test_open has no verdict: FAIL on the skipping clock, and not run to its end on the real one','skip','2');
CREATE INDEX results_by_test ON results (suite, name);
COMMIT;
