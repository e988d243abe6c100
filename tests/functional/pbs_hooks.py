"""Hooks on the server and on MoMs."""

from ptl.utils.pbs_testsuite import *

NEEDS_PROJECT = """
import pbs
event = pbs.event()
if not event.job.project:
    event.reject("name a project")
event.job.Account_Name = "billed-" + str(event.job.project)
"""

ANNOUNCE = """
import pbs
pbs.logmsg(pbs.LOG_WARNING, "beginning " + pbs.event().job.id)
"""

METER = """
import pbs
pbs.event().job.resources_used["pages"] = 12
"""

LINGER = """
import time
import pbs
pbs.logmsg(pbs.LOG_WARNING, "lingering")
time.sleep(300)
"""


@tags("hooks")
class TestHooks(PBSTestSuite):
    """A hook's source is a string in the test."""

    def test_queuejob(self):
        """A queuejob hook refuses one job and changes another."""
        self.server.create_import_hook("project", {"event": "queuejob"}, NEEDS_PROJECT)
        with self.assertRaises(PbsSubmitError) as refusal:
            self.server.submit(Job())
        self.assertEqual(refusal.exception.msg, ["qsub: name a project"])
        jid = self.server.submit(Job(attrs={ATTR_project: "ice", ATTR_h: None}))
        self.server.expect(JOB, {ATTR_A: "billed-ice"}, id=jid)

    def test_execjob_begin(self):
        """A MoM runs a hook as a job begins."""
        self.server.create_import_hook("announce", {"event": "execjob_begin"}, ANNOUNCE)
        select = f"1:ncpus=1:host={self.mom.shortname}"
        jid = self.server.submit(Job(attrs={"Resource_List.select": select}))
        self.mom.log_match(f"beginning {jid}")

    @requirements(mock_mom=False)
    def test_epilogue_reports_usage(self):
        """What an epilogue hook measures reaches the accounting log."""
        self.server.manager(MGR_CMD_CREATE, RSC, {"type": "long", "flag": "h"}, id="pages")
        self.server.create_import_hook("meter", {"event": "execjob_epilogue"}, METER)
        job = Job()
        job.set_sleep_time(1)
        jid = self.server.submit(job)
        _, record = self.server.accounting_match(f";E;{jid};")
        self.assertIn("resources_used.pages=12", record)

    def test_revert_ends_a_lingering_hook(self):
        """A hook that outlasts its job does not hold up the next one."""
        job = Job(attrs={"Resource_List.select": f"1:ncpus=1:host={self.mom.shortname}"})
        self.server.create_import_hook("linger", {"event": "execjob_begin", "alarm": 300}, LINGER)
        self.server.submit(job)
        self.mom.log_match("lingering")
        self.server.cleanup_jobs()
        self.server.manager(MGR_CMD_DELETE, HOOK, id="linger")
        self.mom.revert_to_defaults()
        self.server.expect(JOB, {ATTR_state: "R"}, id=self.server.submit(job), max_attempts=60)

    @requirements(mock_mom=False)
    def test_a_new_resource_reaches_the_hook(self):
        """A job submitted at once does not outrun the resource's definition."""
        self.server.create_import_hook("meter", {"event": "execjob_prologue"}, METER)
        self.server.add_resource("pages", "long")
        jid = self.server.submit(Job())
        path = os.path.join(self.mom.pbs_conf["PBS_HOME"], "mom_priv", "hooks", "resourcedef")
        self.assertIn("pages type=long", self.du.cat(self.mom.hostname, path, sudo=True)["out"])
        self.server.expect(JOB, {"resources_used.pages": 12}, id=jid, max_attempts=20)

    @requirements(num_moms=2)
    def test_a_silent_mom_does_not_hold_up_a_hook(self):
        """The server soon gives up on it, and serves the other."""
        awake, silent = self.moms.values()[:2]
        silent.signal("-STOP")
        self.addCleanup(silent.signal, "-CONT")
        self.server.create_hook("announce", {"event": "execjob_begin"})
        self.server.import_hook("announce", ANNOUNCE)
        awake.log_match("announce.PY;copy hook-related file", max_attempts=40, interval=1)
