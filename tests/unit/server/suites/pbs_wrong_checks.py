"""Checks that only a server can show to be wrong. A test's name starts with its right result."""

# ruff: noqa: F403, F405
import contextlib
import os
import re

from ptl.utils.pbs_testsuite import *


class TestChecks(PBSTestSuite):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.server.manager(MGR_CMD_CREATE, QUEUE, id="early", sudo=True)
        cls.server.manager(MGR_CMD_DELETE, QUEUE, id="early", sudo=True)

    def held(self, **attrs):
        return self.server.submit(Job(TEST_USER, {ATTR_h: None, **attrs}))

    def qmgr(self, directive):
        qmgr = os.path.join(self.server.pbs_conf["PBS_EXEC"], "bin", "qmgr")
        self.assertEqual(self.du.run_cmd(cmd=[qmgr, "-c", directive], sudo=True)["rc"], 0)

    def mismatch(self, *args, **more):
        with self.assertRaises(PtlExpectError):
            self.server.expect(*args, max_attempts=1, **more)

    def test_pass_ids_of_a_list(self):
        named, plain, gone = self.held(Account_Name="a"), self.held(), self.held()
        self.server.delete(gone, wait=True)
        self.server.expect(JOB, {"job_state": "H"}, id=[named, plain])
        self.server.expect(JOB, {"job_state=H": 2}, id=[named, plain, named])
        self.mismatch(JOB, {"job_state": "H"}, id=[named, gone])
        self.mismatch(JOB, {"job_state=H": 1}, id=[named, gone])
        self.mismatch(JOB, {"Account_Name": "a"}, id=[named, plain])
        self.mismatch(JOB, "queue", op=UNSET, id=[gone, plain])

    def test_pass_unset_of_what_has_gone(self):
        self.server.expect(JOB, {"job_state=Q": 0}, id="workq")
        qsub, qdel = (
            os.path.join(self.server.pbs_conf["PBS_EXEC"], "bin", n) for n in ("qsub", "qdel")
        )
        command = [qsub, "-h", "--", "/bin/true"]
        [jid] = self.du.run_cmd(cmd=command, runas=TEST_USER, cwd="/")["out"]
        self.du.run_cmd(cmd=[qdel, jid], runas=TEST_USER)
        self.server.expect(JOB, "queue", op=UNSET, id=jid)
        array = self.held(**{ATTR_J: "1-2"})
        self.server.delete(array, wait=True)
        self.server.expect(JOB, "queue", op=UNSET, id=array.replace("[]", "[2]"))
        for kind, noun in ((QUEUE, "queue"), (HOOK, "hook"), (RSC, "resource")):
            self.qmgr(f"create {noun} brief")
            self.qmgr(f"delete {noun} brief")
            self.server.expect(kind, "enabled" if kind != RSC else "type", op=UNSET, id="brief")
        self.server.expect(SERVER, "resources_available.brief", op=UNSET)
        self.server.manager(MGR_CMD_SET, SERVER, {"log_events": 0})
        self.server.manager(MGR_CMD_CREATE, QUEUE, {"queue_type": "e"}, id="unlogged")
        self.server.manager(MGR_CMD_DELETE, QUEUE, id="unlogged")
        self.server.expect(QUEUE, "enabled", op=UNSET, id="unlogged")

    def test_pass_unset_is_the_default_and_nothing_else(self):
        node = self.mom.shortname
        self.server.expect(SERVER, ["mailer", "resources_default"], op=UNSET)
        self.server.expect(SCHED, ["sched_priv", "sched_log", "sched_host", "scheduling"], op=UNSET)
        self.server.manager(MGR_CMD_SET, SERVER, {"resources_default.mem": "1gb"})
        self.server.manager(MGR_CMD_SET, SCHED, {"scheduling": False}, id="default")
        self.server.manager(MGR_CMD_SET, NODE, {"resources_available.ncpus": 77}, id=node)
        self.mismatch(SERVER, "resources_default", op=UNSET)
        self.mismatch(SCHED, "scheduling", op=UNSET)
        self.mismatch(NODE, "resources_available.ncpus", op=UNSET, id=node)

    def test_pass_custom_resources_have_their_types(self):
        for name, kind in (("release", "string"), ("scratch", "size"), ("share", "float")):
            self.server.manager(MGR_CMD_CREATE, RSC, {"type": kind}, id=name)
        asked = {"release": "3.10", "scratch": "1gb", "share": "0.5"}
        jid = self.held(**{f"Resource_List.{name}": value for name, value in asked.items()})
        same = {"release": re.compile(r"^3\.10$"), "scratch": "1024mb", "share": "0.50"}
        self.server.expect(JOB, {f"Resource_List.{n}": v for n, v in same.items()}, id=jid)
        self.mismatch(JOB, {"Resource_List.release": "3.1"}, id=jid)
        self.assertEqual(self.server.filter(JOB, {"Resource_List.release": "3.1"}), {})
        self.assertEqual(self.server.counter(JOB, "depend", op=UNSET), {"depend unset": 1})

    def test_doubt_value_beside_set(self):
        self.server.expect(SERVER, {"log_events": 511}, op=SET)

    def test_doubt_what_was_gone_before_the_test(self):
        self.server.expect(QUEUE, "enabled", op=UNSET, id="early")

    def test_error_queue_that_never_existed(self):
        self.server.expect(QUEUE, "enabled", op=UNSET, id="wrokq")

    def test_error_job_that_never_existed(self):
        with contextlib.suppress(PbsDeljobError):
            self.server.deljob("987654")
        self.server.expect(JOB, "queue", op=UNSET, id="987654")

    def test_error_subjob_that_never_existed(self):
        array = self.held(**{ATTR_J: "1-2"})
        self.server.expect(JOB, "queue", op=UNSET, id=array.replace("[]", "[9]"))

    def test_error_misspelt_count_key(self):
        self.server.expect(JOB, {"job_stat=H": 0})

    def test_error_unheard_of_attribute(self):
        self.server.expect(SERVER, "zzyzx", op=UNSET)

    def test_error_misspelt_resource(self):
        self.server.expect(JOB, "Resource_List.ncpu", op=UNSET, id=self.held())

    def test_error_is_no_mismatch(self):
        self.mismatch(JOB, {"Resource_List.ncpu": 1}, id=self.held())

    def test_error_misspelt_in_counter(self):
        self.server.counter(JOB, {"state": "R"})

    def test_error_id_beside_bslist(self):
        self.server.filter(QUEUE, "enabled", id="other", bslist=self.server.status(QUEUE))

    def test_fail_though_the_error_is_caught(self):
        with contextlib.suppress(Exception):
            self.server.expect(SERVER, {})
