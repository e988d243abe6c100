"""Waiting for, counting and picking objects."""

from ptl.utils.pbs_testsuite import *


class TestWaiting(PBSTestSuite):
    """expect, counter and filter."""

    def held(self, **attrs):
        return self.server.submit(Job(TEST_USER, {ATTR_h: None, **attrs}))

    def test_count_and_pick(self):
        """Jobs can be counted and picked by any attribute."""
        first = self.held(Job_Name="a")
        self.held(Job_Name="b")
        self.server.expect(JOB, {"job_state=H": 2, "job_state=Q": 0})
        self.assertEqual(self.server.counter(JOB, "Job_Name"), {"Job_Name=a": 1, "Job_Name=b": 1})
        self.assertEqual(self.server.filter(JOB, {"Job_Name": "a"}), {"Job_Name=a": [first]})
        totals = self.server.counter(JOB, "Resource_List.ncpus", grandtotal=True)
        self.assertEqual(totals, {"Resource_List.ncpus": 2})

    def test_a_formula_is_worked_out(self):
        """Resources stand for their amounts, and functions are Python's."""
        jid = self.held(**{"Resource_List.ncpus": 3})
        self.assertEqual(self.server.evaluate_formula(jid, "ceil(ncpus / 2) * 10", full=False), 20)

    def test_failure_explains_itself(self):
        """A failed wait says what was found, and shows the job's comment and log lines."""
        jid = self.server.submit(Job(TEST_USER, {"Resource_List.ncpus": 9999}))
        self.server.expect(JOB, "comment", op=SET, id=jid)
        with self.assertRaises(PtlExpectError) as failure:
            self.server.expect(JOB, {"job_state": "R"}, id=jid, max_attempts=1)
        for part in ("job_state = Q", "Insufficient amount of resource", "Job Queued"):
            self.assertIn(part, str(failure.exception))

    def test_a_short_wait_sees_a_start_through(self):
        """A job that has been sent to its MoM gets the time to start there."""
        self.server.manager(MGR_CMD_SET, SERVER, {"scheduling": False})
        jid = self.server.submit(Job(TEST_USER))
        self.server.runjob(jid)
        self.server.expect(JOB, {"job_state": "R"}, id=jid, max_attempts=2)

    @requirements(mock_mom=False)
    def test_usage_of_a_suspended_job_is_final(self):
        """No report that its MoM still held changes the usage afterwards."""
        self.mom.add_config({"$min_check_poll": 4, "$max_check_poll": 4})
        jid = self.server.submit(Job(TEST_USER))
        self.server.expect(JOB, {"job_state": "R"}, id=jid)
        time.sleep(3.5)
        self.server.sigjob(jid, "suspend")
        first = self.server.status(JOB, "resources_used.walltime", id=jid)
        time.sleep(3)
        self.assertEqual(self.server.status(JOB, "resources_used.walltime", id=jid), first)

    def test_no_wait_for_a_job_that_is_gone(self):
        """A wait for a deleted job to run ends early."""
        jid = self.held()
        self.server.delete(jid, wait=True)
        with self.assertRaisesRegex(PtlExpectError, "has finished or is gone"):
            self.server.expect(JOB, {"job_state": "R"}, id=jid, max_attempts=10000)

    def test_a_range_of_subjobs_is_seen_gone(self):
        """No log names the range, but its array was there."""
        array = self.held(**{ATTR_J: "1-4"})
        self.server.delete(array, wait=True)
        self.server.expect(JOB, "queue", op=UNSET, id=array.replace("[]", "[2-3]"))

    def test_errors_are_the_commands_own(self):
        """A refusal carries the command's words and exit status."""
        with self.assertRaises(PbsStatusError) as refusal:
            self.server.status(QUEUE, id="nowhere")
        self.assertEqual(refusal.exception.msg, ["qstat: Unknown queue nowhere"])
        self.assertEqual(refusal.exception.rc, 170)
        with self.assertRaises(PbsSubmitError) as rejection:
            self.server.submit(Job(TEST_USER, {ATTR_queue: "nowhere"}))
        self.assertEqual(rejection.exception.msg, ["qsub: Unknown queue"])
        self.assertIsNone(rejection.exception.rv)

    @requirements(num_moms=2)
    def test_submit_from_another_host(self):
        """Commands run on the server's client, which a test can change."""
        self.server.client = host = self.moms.values()[1].shortname
        self.server.expect(JOB, {"Job_Owner": (MATCH, f"@{host}")}, id=self.held())

    def test_awkward_text(self):
        """Text that a shell would act on reaches PBS as it is."""
        text = "=$(touch x) `id` <script>; it's"
        self.server.manager(MGR_CMD_SET, SERVER, {"comment": text}, runas=MGR_USER)
        self.assertEqual(self.server.status(SERVER, "comment")[0]["comment"], text)


class TestReset(PBSTestSuite):
    """What setUp puts back."""

    def state(self):
        kinds = (SERVER, QUEUE, NODE, SCHED, HOOK, RSC)
        changing = ("resources_assigned", "last_", "state", "total_jobs", "license")
        return [
            {name: value for name, value in each.items() if not name.startswith(changing)}
            for kind in kinds
            for each in self.server.status(kind)
        ]

    def test_everything_comes_back(self):
        """Settings, queues, nodes, resources, hooks and jobs are all as they were."""
        before = self.state()
        self.server.add_resource("fuel", "long", "nh")
        self.server.manager(MGR_CMD_CREATE, QUEUE, {"queue_type": "execution"}, id="other")
        self.server.manager(MGR_CMD_SET, QUEUE, {"Priority": 5}, id="workq")
        sizes = {"resources_available.fuel": 3, "resources_available.ncpus": 17}
        self.server.manager(MGR_CMD_SET, NODE, sizes, id=self.mom.shortname)
        self.server.manager(MGR_CMD_SET, SCHED, {"log_events": 2047})
        self.server.submit(Job(TEST_USER, {ATTR_h: None, "Resource_List.fuel": 1}))
        self.server.create_import_hook("h", {"event": "queuejob"}, "import pbs")
        attrs = {"default_queue": "other", "scheduling": False, "max_run": "[u:PBS_GENERIC=1]"}
        self.server.manager(MGR_CMD_SET, SERVER, attrs)
        self.setUp()
        self.assertEqual(self.state(), before)
        self.assertEqual(self.server.status(JOB), [])

    def test_a_node_is_busy_at_its_own_size(self):
        """A node that a test made larger fills up, afterwards, as a new one would."""
        name, ncpus = self.mom.shortname, "resources_available.ncpus"
        size = self.server.status(NODE, id=name)[0][ncpus]
        self.server.manager(MGR_CMD_SET, NODE, {ncpus: int(size) + 5}, id=name)
        self.setUp()
        self.server.submit(Job(TEST_USER, {"Resource_List.select": f"ncpus={size}:vnode={name}"}))
        self.server.expect(NODE, {"state": "job-busy"}, id=name)

    @requirements(mock_mom=False)
    def test_a_resource_can_come_back_with_another_type(self):
        """MoMs forget the last test's resources."""
        for kind, value in (("long", 3), ("string", "abc")):
            self.server.add_resource("fuel", kind, "m")
            jid = self.server.submit(Job(TEST_USER, {"Resource_List.fuel": value}))
            self.server.expect(JOB, {"job_state": "R"}, id=jid, max_attempts=20)
            self.setUp()

    def test_a_scheduler_puts_back_its_own_attributes_only(self):
        """Its own reset leaves the server's as they are."""
        self.server.manager(MGR_CMD_SET, SCHED, {"log_events": 2047})
        self.server.manager(MGR_CMD_SET, SERVER, {"comment": "kept"})
        self.scheduler.revert_to_defaults()
        self.assertEqual(self.server.status(SCHED)[0]["log_events"], "767")
        self.assertEqual(self.server.status(SERVER)[0]["comment"], "kept")

    def test_saved_configuration(self):
        """A server's configuration can be saved to a file and loaded again."""
        self.server.manager(MGR_CMD_CREATE, QUEUE, {"queue_type": "execution"}, id="kept")
        self.server.create_import_hook("h", {"event": "queuejob"}, "import pbs\n# kept\n")
        before = self.state()
        path = self.du.create_temp_file()
        self.server.save_configuration(path)
        self.scheduler.save_configuration(path, "a")
        self.scheduler.set_sched_config({"round_robin": "True ALL"})
        self.setUp()
        self.server.load_configuration(path)
        self.scheduler.load_configuration(path)
        self.assertEqual(self.state(), before)
        self.server.manager(MGR_CMD_EXPORT, HOOK, "application/x-python default", id="h")
        self.assertEqual(self.server.last_out, ["import pbs", "# kept"])
