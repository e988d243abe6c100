"""Usage that hooks report on each of a job's MoMs, as PBS merges it."""

from ptl.utils.pbs_testsuite import *

REPORT = """
import json
import pbs
host = pbs.get_local_nodename().split(".")[0]
used = pbs.event().job.resources_used
used["joules"] = 7
used["scratch"] = pbs.size("512mb")
if host != %r:
    used["per_host"] = json.dumps({host: {"note": "a=1 b=2;c", "gpus": [0, 1]}})
"""
REPORTED = {"note": "a=1 b=2;c", "gpus": [0, 1]}


@tags("hooks", "usage")
@requirements(num_moms=3, mock_mom=False)
class TestMergedUsage(PBSTestSuite):
    """A job runs on three MoMs, and an epilogue hook on each sets ``resources_used``."""

    def setUp(self):
        super().setUp()
        self.hosts = [mom.shortname for mom in self.moms.values()][:3]
        for name, kind in (("joules", "long"), ("scratch", "size"), ("per_host", "string")):
            self.server.manager(MGR_CMD_CREATE, RSC, {"type": kind, "flag": "h"}, id=name)
        self.server.manager(MGR_CMD_SET, SERVER, {"job_history_enable": "True"})

    def run_job(self, silent=None):
        """Run the job to its end. The MoM named ``silent`` leaves ``per_host`` unset."""
        hook = {"event": "execjob_epilogue", "enabled": "True"}
        self.server.create_import_hook("report", hook, REPORT % silent, wait_for_moms=True)
        select = "+".join(f"1:ncpus=1:host={host}" for host in self.hosts)
        job = Job(TEST_USER, {"Resource_List.select": select})
        job.set_sleep_time(1)
        jid = self.server.submit(job)
        self.server.expect(JOB, {"job_state": "F"}, id=jid, extend="x")
        return jid

    def test_merged(self):
        """Numbers and sizes are summed, and JSON objects merged, in qstat and in the log."""
        jid = self.run_job()
        merged = dict.fromkeys(self.hosts, REPORTED)
        self.server.expect(JOB, {"resources_used.per_host": merged}, id=jid, extend="x")
        for source in ("qstat", "accounting"):
            usage = self.server.job_usage(jid, source=source)
            self.assertEqual(usage["per_host"], merged, source)
            self.assertEqual(usage["joules"], 21, source)
            self.assertEqual(usage["scratch"], PbsTypeSize("1536mb"), source)
            self.assertEqual(usage["ncpus"], 3, source)
        self.assertEqual(self.server.moms_missing_from(jid, "per_host"), [])

    def test_silent_sister(self):
        """A sister that reports nothing is left out, and is named."""
        jid = self.run_job(silent=self.hosts[1])
        self.assertEqual(self.server.moms_missing_from(jid, "per_host"), [self.hosts[1]])
        with self.assertRaises(PtlExpectError):
            wanted = {"resources_used.per_host": dict.fromkeys(self.hosts, REPORTED)}
            self.server.expect(JOB, wanted, id=jid, extend="x", max_attempts=1)

    def test_silent_first_mom(self):
        """If the job's first MoM reports nothing, PBS drops what the sisters reported."""
        jid = self.run_job(silent=self.hosts[0])
        self.assertNotIn("per_host", self.server.job_usage(jid, source="accounting"))
        self.assertEqual(self.server.moms_missing_from(jid, "per_host"), self.hosts)
