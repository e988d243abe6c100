"""The older forms of calls, and the steps that suites override."""
# ruff: noqa: F403, F405

from unittest import mock

from ptl.utils.pbs_testsuite import *

STEPS = ["parse_param", "init_param", "check_users_exist", "init_servers", "init_schedulers"]
STEPS += ["init_comms", "init_moms", "populate_test_dict", "skip_cray_tests", "log_end_setup"]


class CpusetMom(MoM):
    def is_cpuset_mom(self):
        return True

    def is_only_linux(self):
        return False


def noting(name):
    def step(cls, *args):
        cls.called.append(name)
        return getattr(super(TestSteps, cls), name)(*args)

    return classmethod(step)


class TestSteps(PBSTestSuite):
    called = []  # noqa: RUF012
    locals().update({name: noting(name) for name in STEPS})

    @classmethod
    def setUpClass(cls):
        cls.param += ",colour=red,servers=elsewhere"
        super().setUpClass()

    @classmethod
    def init_mom(cls, hostname, pbsconf_file=None, server=None):
        return CpusetMom(hostname, pbsconf_file=pbsconf_file, server=cls.server)

    @classmethod
    def run_only_on_linux(cls):
        """This suite's MoMs will do."""

    @staticmethod
    def kicksched_action(server, obj_type, *args, **kwargs):
        server.manager(MGR_CMD_SET, SERVER, {"scheduling": True})

    @runOnlyOnLinux
    def test_overrides_count(self):
        self.assertEqual(self.called[: len(STEPS)], STEPS)
        self.assertEqual(self.conf["colour"], "red")
        self.assertEqual(list(self.servers), [self.server.shortname])
        self.assertIsInstance(self.mom, CpusetMom)
        self.assertIs(self.server.moms[self.mom.shortname], self.mom)
        self.assertEqual(list(self.test_dict), ["test_overrides_count", "test_skipped"])
        self.server.manager(MGR_CMD_SET, SERVER, {"scheduling": False})
        self.server.expect(JOB, {"job_state": "R"}, self.server.submit(Job()), interval=0.05)

    @skipOnCpuSet
    def test_skipped(self):
        self.fail("the MoM that init_mom made has cpusets")


class TestOlderForms(PBSTestSuite):
    @tags(SMOKE)
    def test_vnodes_and_handles(self):
        cpus = {"resources_available.ncpus": 3}
        self.server.create_vnodes("vn", cpus, 2, self.mom, sharednode=False)
        self.server.expect(NODE, cpus | {"resources_available.host": "vn[1]"}, "vn[1]")
        host = self.server.hostname
        for made in (Comm(), MoM(host), Scheduler(host, self.server), get_mom_obj(self.server)):
            self.assertEqual((made.hostname, made.server.hostname), (host, host))
        self.assertTrue(self.server.version > "9.1")
        self.assertEqual(self.server.logutils.convert_hhmmss_time("0:01:01"), 61)
        self.assertEqual(self.server.get_special_attr_val(SERVER, "log_events"), "511")

    def test_actions(self):
        calls = []
        self.server.add_expect_action(
            "note", ExpectAction(atype=QUEUE, action=lambda *a: calls.append(a))
        )
        never = (QUEUE, {"enabled": False}, "workq")
        with self.assertRaises(PtlExpectError):
            self.server.expect(*never, max_attempts=2, interval=0.1)
        self.assertEqual(calls[0][:4], (self.server, *never))
        self.assertLessEqual(len(calls), 6)
        self.server.actions.disable_all_actions()
        calls.clear()
        with self.assertRaises(PtlExpectError):
            self.server.expect(*never, max_attempts=2, interval=0.1)
        self.assertEqual(calls, [])

    def test_actions_end_with_their_test(self):
        found = [(each.name, each.enabled) for each in self.server.actions.get_all_actions()]
        self.assertEqual(found, [("kicksched", True)])


class TestOnRealPbs(PBSTestSuite):
    def test_requests(self):
        server = self.server
        server.manager(MGR_CMD_SET, SERVER, {"scheduling": "false", "comment": "x"}, expect=True)
        with mock.patch.object(server, "expect", wraps=server.expect) as expect:
            server.manager(MGR_CMD_UNSET, SERVER, "comment", expect=True)
        self.assertEqual(expect.call_args.args, (SERVER, "comment", None, UNSET))
        server.manager(MGR_CMD_CREATE, QUEUE, {"queue_type": "e"}, "q", expect=True)
        ids = [server.submit(Job(TEST_USER, {"Job_Name": name})) for name in "ab"]
        found = server.selstat({"Job_Name": "b"}, "job_state")
        self.assertEqual(found, [{"id": ids[1], "job_state": "Q"}])
        server.cleanup_jobs(extend="force", runas=TEST_USER1)
        self.assertEqual(server.status(JOB), [])

    def test_delete_current_state(self):
        self.server.add_resource("seats", "long")
        self.server.manager(MGR_CMD_SET, SERVER, {"resources_available.seats": 1})
        self.server.submit(Job())
        self.delete_current_state(self.server, self.moms)
        self.assertEqual([self.server.status(kind) for kind in (JOB, QUEUE, RSC)], [[], [], []])
        self.assertIn("managers", self.server.status(SERVER)[0])

    def test_fairshare(self):
        for number, user in enumerate((TEST_USER, TEST_USER1), 10):
            self.scheduler.add_to_resource_group(user, number, "root", 50)
        self.scheduler.set_fairshare_usage(TEST_USER, 77)
        self.assertEqual(self.scheduler.query_fairshare(name=TEST_USER).usage, 77)
        self.assertEqual(self.scheduler.cmp_fairshare_entities(TEST_USER, TEST_USER1), "pbsuser1")

    def test_resourcedef(self):
        self.server.write_resourcedef({"seats": Resource("seats", "long", "q")})
        self.server.expect(RSC, {"type": "long", "flag": "q"}, "seats")
        self.server.add_resource("colour", "string")
        found = self.server.parse_resourcedef()
        self.assertEqual(
            list(map(str, found.values())), ["seats type=long flag=q", "colour type=string"]
        )

    def test_schedulers(self):
        self.server.manager(MGR_CMD_CREATE, SCHED, {"partition": "P1"}, "sc1")
        self.scheds["sc1"].create_scheduler()
        folder = self.scheds["sc1"].attributes["sched_priv"]
        self.server.delete_sched_config()
        self.assertEqual([each["id"] for each in self.server.status(SCHED)], ["default"])
        self.assertFalse(self.du.isdir(self.server.hostname, path=folder, sudo=True))
        self.assertEqual({self.scheduler.version, self.mom.version}, {self.server.version})

    def test_valgrind(self):
        if self.du.which(exe="valgrind") == "valgrind":
            self.skipTest("needs valgrind")
        report = self.scheduler.valgrind()
        self.scheduler.stop()
        self.assertIn("Memcheck", self.du.cat(filename=report, sudo=True)["out"][0])

    def test_mom(self):
        path = self.mom.add_mom_dyn_res("seats", "echo 7", suffix=" .scr")
        query = [
            f"{self.mom.pbs_conf['PBS_EXEC']}/unsupported/pbs_rmget",
            "-m",
            self.mom.shortname,
            "seats",
        ]
        self.assertEqual(self.du.run_cmd(cmd=query, sudo=True)["out"], ["[0] seats=7"])
        self.mom.cleanup_files()
        self.assertFalse(self.mom.isfile(path, sudo=True))
        self.mom.stop()
        self.mom.initialise_service()
        self.server.delete_nodes()
        self.assertTrue(self.mom.create_pbsnode(self.mom.shortname, {"comment": "a b"}))
        self.assertFalse(self.mom.create_pbsnode(self.mom.shortname, {}))
        self.server.expect(NODE, {"state": "free", "comment": "a b"}, self.mom.shortname)
        self.assertRegex(self.mom.get_os_info(), r"^Linux-\d")

    def test_interactive_job_and_logs(self):
        job = Job(ROOT_USER)
        job.interactive_script = [("echo $((6 * 7))", "42")]
        self.server.submit_interactive_job(
            job, [f"{self.server.pbs_conf['PBS_EXEC']}/bin/qsub", "-I"]
        )
        self.server.accounting_match(";E;", starttime=int(time.time()) - 60)
        self.analyze_logs()
        self.assertEqual(self.metrics_data["server"]["num_jobs_run"], 1)

    def test_pbs_py_spawn(self):
        def spawn(job, body):
            script = self.du.create_temp_file(body=f"import os, sys; {body}")
            command = [sys.executable, "-m", "ptl.bin.pbs_py_spawn", "-j", job, "-e", "A=4,B=1"]
            done = self.du.run_cmd(cmd=[*command, script, "-2"], logerr=False)
            return done["rc"], done["err"]

        job = self.server.submit(Job(self.du.get_current_user()))
        self.server.expect(JOB, {"job_state": "R"}, job)
        self.assertEqual(spawn(job, "sys.exit(int(os.environ['A'] + sys.argv[1][1]))"), (42, []))
        self.assertEqual(spawn(job, "os.kill(os.getpid(), 9)"), (137, []))
        self.assertEqual(spawn(f"9{job}", ""), (2, [f"pbs_py_spawn: 9{job}: Unknown Job Id"]))
