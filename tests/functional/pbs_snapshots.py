"""Snapshots and the server's reports, held to PBS itself."""

import tempfile

from ptl.utils.pbs_snaputils import PBSSnapUtils
from ptl.utils.pbs_testsuite import *

#: The numbers of the requests that connect, authenticate, disconnect or ask for status.
READING = {0, 19, 20, 21, 58, 59, 71, 81, 82, 83, 95}
#: The request by which ``qmgr`` changes things, and also fetches a hook's script.
MANAGER = 9


class TestSnapshots(PBSTestSuite):
    def test_a_snapshot_only_asks_for_status(self):
        self.server.manager(MGR_CMD_SET, SERVER, {"scheduling": False, "log_events": 2047})
        jid = self.server.submit(Job(TEST_USER))
        self.scheduler.stop()
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        began = time.time()
        with PBSSnapUtils(folder.name, acct_logs=1, daemon_logs=1, with_sudo=True) as snapshot:
            path = snapshot.capture_all()
        ended = time.time()
        requests, exports = (
            self.server.log_match(
                text, regexp=True, allmatch=True, n="ALL", starttime=began, endtime=ended
            )
            for text in (r"Type \d+ request received", "mgr_hook_export at request")
        )
        kinds = [int(kind) for _, line in requests for kind in re.findall(r"Type (\d+)", line)]
        self.assertEqual([kind for kind in kinds if kind not in READING], [MANAGER] * len(exports))
        self.assertEqual(Server(snap=path).status(JOB, "job_state")[0]["id"], jid)

    def test_the_remainder_of_a_limit_is_what_pbs_still_takes(self):
        self.server.manager(MGR_CMD_SET, NODE, {"resources_available.ncpus": 2}, self.mom.shortname)
        for limit, left in (("max_queued", 2), ("queued_jobs_threshold", 4)):
            self.server.manager(MGR_CMD_SET, SERVER, {limit: f"[u:{TEST_USER}=7]"})
            self.server.submit(Job(TEST_USER, {ATTR_h: None}))
            array = self.server.submit(Job(TEST_USER, {ATTR_J: "1-4"}))
            self.server.expect(JOB, {"job_state": "R"}, id=array.replace("[]", "[2]"))
            self.assertEqual([row["remainder"] for row in self.server.limits_info()], [left])
            for _ in range(left):
                self.server.submit(Job(TEST_USER))
            with self.assertRaises(PbsSubmitError):
                self.server.submit(Job(TEST_USER))
            self.server.cleanup_jobs()
            self.server.manager(MGR_CMD_UNSET, SERVER, limit)

    def test_only_a_job_that_fits_the_hole_is_backfilled(self):
        self.server.manager(MGR_CMD_SET, NODE, {"resources_available.ncpus": 2}, self.mom.shortname)
        self.scheduler.set_sched_config({"strict_ordering": "true all"})

        def submit(ncpus, walltime):
            wanted = {"Resource_List.ncpus": ncpus, "Resource_List.walltime": walltime}
            return self.server.submit(Job(TEST_USER, wanted))

        self.server.expect(JOB, {"job_state": "R"}, id=submit(1, 3600))
        self.server.expect(JOB, "estimated.start_time", op=SET, id=submit(2, 60))
        (length,) = self.server.whats_available()
        hole = PbsTypeDuration(length).duration
        longer, shorter = submit(1, hole + 60), submit(1, hole - 60)
        self.server.expect(JOB, {"job_state": "R"}, id=shorter)
        self.server.expect(JOB, {"job_state": "Q"}, id=longer)
