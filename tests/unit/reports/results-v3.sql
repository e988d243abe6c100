PRAGMA application_id = 1347701842;
PRAGMA user_version = 3;
BEGIN TRANSACTION;
CREATE TABLE measurements (
        result INTEGER REFERENCES results, name TEXT, unit TEXT, mean REAL, data TEXT);
INSERT INTO "measurements" VALUES(1,'rate','jobs/sec',12.5,'{"test_measure": "rate", "unit": "jobs/sec", "test_data": {"mean": 12.5}}');
CREATE TABLE results (
        id INTEGER PRIMARY KEY, run INTEGER REFERENCES runs, suite TEXT, name TEXT, file TEXT,
        repetition INTEGER, status TEXT, flaky INTEGER, expected_failure INTEGER, started TEXT,
        seconds REAL, message TEXT, log TEXT, hosts TEXT, tags TEXT, warnings TEXT,
        retried TEXT, clock TEXT DEFAULT 'real', cluster_seconds REAL, clocks_differ INTEGER DEFAULT 0, other_clock TEXT, load REAL, evidence TEXT, worker TEXT);
INSERT INTO "results" VALUES(1,1,'Suite','test_differs','pbs_a.py',1,'PASS',0,0,'2030-03-17T17:46:45+00:00',12.0,'','','servers=ptl01,moms=ptl01,comms=ptl01,clients=ptl01','[]','[]','[]','real',12.0,0,NULL,1.25,'','');
CREATE TABLE runs (
        id INTEGER PRIMARY KEY, started TEXT, seconds REAL, command TEXT, user TEXT, cluster TEXT,
        pbs_version TEXT, params TEXT, machines TEXT, additional_data TEXT, incomplete TEXT, clock TEXT DEFAULT 'real', jobs TEXT DEFAULT '', pbs_exec TEXT, pbs_hash TEXT, mock_mom INTEGER, load REAL, cpus INTEGER);
INSERT INTO "runs" VALUES(1,'2030-03-17T17:46:40+00:00',20.0,'pbs_benchpress --pbs-exec /opt/new --against /opt/old --mock-mom','root','private','23.06.06','{}','{"ptl01": {"platform": "Linux ptl01", "os_info": "Linux", "pbs_install_type": "server", "pbs_exec": "/opt/new", "pbs_hash": "0123456789abcdef"}}','{}','','skip','1','/opt/new','0123456789abcdef',1,0.5,8);
CREATE INDEX results_by_test ON results (suite, name);
COMMIT;
