"""No test changes another's verdict.

Most tests here make a mess, call ``setUp`` as the next test would, and look for what is left.
"""

import os
import time

from ptl.utils.pbs_testsuite import *

CGROUPS = "pbs_cgroups"
FOLDER = os.getcwd()


class Isolation(PBSTestSuite):
    """What the suites below share."""

    def as_root(self, daemon, script):
        """Run a script in a daemon's ``PBS_HOME``, behind the library's back; return its lines."""
        conf = daemon.pbs_conf
        script = f"PATH=$PATH:{conf['PBS_EXEC']}/bin; cd {conf['PBS_HOME']} && {script}"
        done = self.du.run_cmd(daemon.hostname, f"set -e; {script}", sudo=True, as_script=True)
        self.assertEqual(done["rc"], 0, done["err"])
        return done["out"]

    def in_a_job(self, variable):
        """Return a variable's value in a job on the first MoM."""
        folder = self.du.create_temp_dir(self.mom.hostname, asuser=TEST_USER, mode=0o755)
        job = Job(TEST_USER, {"Resource_List.select": f"1:host={self.mom.shortname}"})
        job.create_script(f'#!/bin/sh\necho "${variable}" > {folder}/value\n')
        self.server.expect(JOB, "queue", op=UNSET, id=self.server.submit(job))
        return self.as_root(self.mom, f"cat {folder}/value")[0]

    def pids(self):
        """Return the process id of each daemon."""
        return [each.get_pid() for each in (self.server, self.scheduler, self.mom, self.comm)]


@tags("isolation")
class TestPython(Isolation):
    """The two tests are the same, so whichever runs second finds what the first left."""

    @classmethod
    def setUpClass(cls):
        os.environ["PTL_SUITE"] = "mine"
        super().setUpClass()
        cls.server.set_attempt_interval(0.25)
        cls.scheduler.set_launcher(["env"])
        vars(cls.mom)["note"] = "the suite's"

    def look_then_change(self):
        self.assertEqual(os.environ["PTL_SUITE"], "mine")
        self.assertNotIn("PTL_TEST", os.environ)
        self.assertEqual(os.getcwd(), FOLDER)
        self.assertNotEqual(os.umask(0o137), 0o137)
        self.assertEqual(self.mom.ptl_conf["attempt_interval"], 0.25)
        self.assertEqual(self.mom.ptl_conf["max_attempts"], 180)
        self.assertEqual(
            (vars(self.mom)["note"], self.mom.revert_to_default), ("the suite's", True)
        )
        self.assertEqual((self.scheduler.launcher, self.mom.launcher), (["env"], None))
        self.assertNotIn("$logevent", self.mom.parse_config())
        self.assertNotIn("comment", self.server.attributes)
        self.assertNotIn("mine", self.conf)
        self.assertEqual(self.server.get_op_mode(), self.conf.get("mode", PTL_CLI))
        self.assertTrue(self.moms and self.server.isUp() and self.comm.isUp())
        self.assertTrue(self.du.isdir(path=FOLDER))
        self.assertEqual(Job.runtime, 100)

        self.server.manager(MGR_CMD_SET, SERVER, {"comment": "mine"})
        self.server.status(SERVER)
        os.environ.update(PTL_SUITE="changed", PTL_TEST="mine")
        os.chdir("/")
        self.server.set_max_attempts(1)
        self.server.set_op_mode(PTL_API)
        self.mom.ptl_conf["attempt_interval"] = 9
        vars(self.mom)["note"], self.mom.revert_to_default = "the test's", False
        self.mom.dflt_config["$logevent"] = 1
        self.mom.set_launcher(["false"])
        self.scheduler.set_launcher(None)
        self.conf["mine"] = "yes"
        self.moms.clear()
        for owner, name in ((self.server, "isUp"), (Comm, "isUp"), (self.du, "isdir")):
            setattr(owner, name, lambda *args, **kwargs: False)
        Job.runtime = 1

    def test_one(self):
        """A test finds what its suite set, and nothing that another test did."""
        self.look_then_change()

    def test_other(self):
        """So does the other."""
        self.look_then_change()


@tags("isolation")
class TestRestOfTheRun(Isolation):
    """What other suites find."""

    def test_no_other_suites_settings(self):
        """What ``TestPython`` set up has gone with it."""
        self.assertNotIn("PTL_SUITE", os.environ)
        self.assertEqual(self.server.ptl_conf["attempt_interval"], 0.5)
        self.assertIsNone(self.scheduler.launcher)

    def test_a_vnodes_own_name(self):
        name, node = "resources_available.vnode", self.mom.shortname
        self.as_root(self.server, f"qmgr -c 'unset node {node} {name}'")
        self.setUp()
        self.assertEqual(self.server.status(NODE, id=node)[0].get(name), node)

    @requirements(num_moms=2)
    def test_a_queues_own_nodes(self):
        """Deleting all nodes at once leaves a queue believing that it has some."""
        node = self.server.status(NODE)[-1]["id"]
        self.server.manager(MGR_CMD_SET, NODE, {"queue": "workq", "state": "offline"}, id=node)
        self.setUp()
        self.assertNotIn("hasnodes", self.server.status(QUEUE, id="workq")[0])

    def test_nothing_assigned(self):
        """A server that has run no job since it started has no cpu assigned."""
        self.server.restart()
        self.server.expect(SERVER, {"resources_assigned.ncpus": 0}, max_attempts=1)
        with self.assertRaises(PtlExpectError):
            self.server.expect(SERVER, {"resources_assigned.ncpus": 1}, max_attempts=1)

    def test_restart_keeps_the_counter(self):
        """A restart skips no job ids, even just after the server has saved its attributes."""
        first = self.server.submit(Job(TEST_USER, {ATTR_h: None}))
        self.as_root(self.server, "qmgr -c 'set server comment=saved'")
        self.server.restart()
        second = self.server.submit(Job(TEST_USER, {ATTR_h: None}))
        self.assertEqual(int(second.split(".")[0]), int(first.split(".")[0]) + 1)

    def test_background_qsub(self):
        """The ``qsub`` that stays in the background remembers no earlier test's options."""
        for _ in range(2):
            self.server.submit(Job(TEST_USER, {ATTR_R: "e", ATTR_h: None}))
        self.setUp()
        self.server.manager(MGR_CMD_SET, SERVER, {"default_qsub_arguments": "-Roe"})
        jid = self.server.submit(Job(TEST_USER, {ATTR_h: None}))
        self.server.expect(JOB, {ATTR_R: "oe"}, id=jid, max_attempts=1)

    def test_locked_out(self):
        """The reset gets past access lists that name nobody it knows."""
        self.server.submit(Job(TEST_USER))
        self.as_root(
            self.server,
            f"qmgr -c 'set server managers={TEST_USER}@*,acl_users={TEST_USER},"
            "acl_user_enable=True,acl_hosts=localhost,acl_host_enable=True'",
        )
        self.tearDown()
        self.assertEqual(self.as_root(self.server, "qselect"), [])
        self.server.stop()
        self.setUp()
        self.server.expect(JOB, {ATTR_state: "R"}, id=self.server.submit(Job(TEST_USER1)))

    def test_hidden_jobs(self):
        """It deletes the jobs that the caller may no longer see."""
        self.server.submit(Job(TEST_USER, {ATTR_h: None}))
        self.as_root(
            self.server, f"qmgr -c 'set server managers={TEST_USER}@*,query_other_jobs=False'"
        )
        self.setUp()
        self.assertEqual(self.server.status(JOB), [])


@tags("isolation")
class TestDaemonsMemory(Isolation):
    """What a daemon keeps after its files are as they were."""

    def test_no_needless_restart(self):
        """What a HUP undoes, or no daemon has read, restarts nothing."""
        pids = self.pids()
        self.mom.add_config({"$min_check_poll": 5})
        self.mom.unset_mom_config("$min_check_poll")
        self.du.set_pbs_environment(self.mom.hostname, environ={"PTL_LEFT": "yes"})
        self.server.create_import_hook("mine", {"event": "queuejob"}, "import pbs")
        self.setUp()
        self.assertNotIn("PTL_LEFT", self.du.parse_pbs_environment(self.mom.hostname))
        self.assertEqual(self.pids(), pids)

    def test_tmpdir(self):
        """A MoM forgets ``$tmpdir``, which outlasts a HUP."""
        folder = self.du.create_temp_dir(self.mom.hostname, asuser=ROOT_USER, mode=0o755)
        self.mom.add_config({"$tmpdir": folder})
        self.mom.unset_mom_config("$tmpdir")
        self.assertIn(folder, self.in_a_job("TMPDIR"))
        self.setUp()
        self.assertNotIn(folder, self.in_a_job("TMPDIR"))

    def test_config_by_hand(self):
        """It is restarted, too, if there is no telling what it has read."""
        pid = self.mom.get_pid()
        self.as_root(self.mom, "cd mom_priv; cp -p config kept; echo '$logevent 0' >> config")
        self.as_root(self.mom, f"kill -HUP {pid}; mv mom_priv/kept mom_priv/config")
        self.setUp()
        self.assertNotIn(self.mom.get_pid(), (pid, None))

    def test_dedicated_time(self):
        """The scheduler forgets dedicated time that has only left the file."""
        now = int(time.time())
        self.as_root(self.scheduler, "cp -p sched_priv/dedicated_time kept")
        self.scheduler.add_dedicated_time(start=now - 120, end=now + 3600)
        self.as_root(self.scheduler, "mv kept sched_priv/dedicated_time")
        self.setUp()
        jid = self.server.submit(Job(TEST_USER))
        self.server.expect(JOB, {ATTR_state: "R"}, id=jid, max_attempts=10)

    def test_environment(self):
        """A MoM forgets ``pbs_environment``, whether or not the test put that back."""
        for tidy in (False, True):
            self.du.set_pbs_environment(self.mom.hostname, environ={"PTL_LEFT": "yes"})
            self.mom.pi.restart_mom()
            if tidy:
                self.du.unset_pbs_environment(self.mom.hostname, environ=["PTL_LEFT"])
            self.assertEqual(self.in_a_job("PTL_LEFT"), "yes")
            self.setUp()
            self.assertEqual(self.in_a_job("PTL_LEFT"), "")

    def test_pbs_conf(self):
        """A daemon forgets a ``pbs.conf`` that the test put back."""
        name, host = "PBS_LOG_HIGHRES_TIMESTAMP", self.scheduler.hostname
        self.du.set_pbs_config(host, confs={name: 0})
        self.scheduler.restart()
        self.du.set_pbs_config(host, confs={name: 1})
        self.setUp()
        self.scheduler.run_scheduling_cycle()
        _, line = self.scheduler.log_match("Leaving Scheduling Cycle")
        self.assertRegex(line, r"^\S+ [\d:]+\.\d+;")

    def test_arguments(self):
        """A daemon loses a test's arguments and launcher. The others run on."""
        server, _, _, comm = self.pids()
        self.mom.restart(["-a", "77"])
        self.scheduler.stop()
        self.scheduler.start(launcher=["env"])
        messy = self.pids()
        self.setUp()
        self.assertEqual({server, comm}, set(self.pids()) & set(messy))
        self.assertNotIn("-a", self.as_root(self.mom, f"ps -o args= -p {self.mom.get_pid()}")[0])


@tags("isolation")
class TestHooksMemory(Isolation):
    """What hooks leave."""

    def after_a_hook(self, statement, expression, delete):
        """Run a statement in one test's hook; return an expression's value in the next one's."""
        attrs, start = {"event": "queuejob"}, "import os, sys, pbs\n"
        self.server.create_import_hook("first", attrs, start + statement)
        self.server.submit(Job(TEST_USER, {ATTR_h: None}))
        if delete:
            self.server.delete_hook("first")
        self.setUp()
        body = f"{start}pbs.event().job.Account_Name = {expression}"
        self.server.create_import_hook("second", attrs, body)
        jid = self.server.submit(Job(TEST_USER, {ATTR_h: None}))
        return self.server.status(JOB, id=jid)[0][ATTR_A]

    def test_interpreter(self):
        """A server hook finds no earlier test's Python objects."""
        found = self.after_a_hook("sys.left = 'yes'", "getattr(sys, 'left', 'no')", delete=True)
        self.assertEqual(found, "no")

    def test_servers_environment(self):
        """Nor what one did to the server's process."""
        statement = "os.environ['LEFT'] = 'yes'"
        self.assertEqual(self.after_a_hook(statement, "os.getenv('LEFT', 'no')", False), "no")

    def after_a_moms_hook(self, statement, wanted):
        """Let a periodic hook change the node; return the nodes after the next test's HUP."""
        body = f"import pbs\nnode = pbs.event().vnode_list[pbs.get_local_nodename()]\n{statement}"
        self.server.create_import_hook("first", {"event": "exechost_periodic", "freq": 5}, body)
        self.server.expect(NODE, wanted, id=self.mom.shortname)
        self.server.delete_hook("first")
        self.setUp()
        self.mom.signal("-HUP")
        time.sleep(3)  # It reports within two seconds.
        return self.server.status(NODE, id=self.mom.shortname)[0]

    @requirements(skip_clock=True)
    def test_sharing_from_a_moms_hook(self):
        """A MoM forgets what its hook did to a node that must be made anew."""
        statement = "node.sharing = pbs.ND_FORCE_EXCL"
        node = self.after_a_moms_hook(statement, {"sharing": "force_excl"})
        self.assertEqual(node["sharing"], "default_shared")

    def test_resource_from_a_moms_hook(self):
        """And to one that stays."""
        statement = "node.resources_available['file'] = pbs.size('17tb')"
        node = self.after_a_moms_hook(statement, {"resources_available.file": "17tb"})
        self.assertNotIn("resources_available.file", node)

    def test_pbs_own_hooks(self):
        """The hooks that come with PBS get their files back, however those were changed."""
        self.server.status(HOOK, id=CGROUPS)
        sums = "cksum pbs_cgroups.CF pbs_cgroups.PY PBS_power.CF PBS_power.PY"
        places = ((self.server, "server_priv/hooks"), (self.mom, "mom_priv/hooks"))
        wanted = self.as_root(self.server, f"cd server_priv/hooks; {sums}")
        importing = "echo {} | qmgr -c 'import %s application/x-%s default -'"
        self.server.import_hook_config("PBS_power", {"mine": 1}, "pbshook")
        for daemon, script in (
            (self.server, importing % (f"hook {CGROUPS}", "config")),
            (self.server, importing % (f"hook {CGROUPS}", "python")),
            (self.server, f"qmgr -c 'delete hook {CGROUPS}'"),
            (self.server, "echo | tee -a server_priv/hooks/PBS_power.PY"),
            (self.mom, "cd mom_priv/hooks; echo | tee -a PBS_power.PY pbs_cgroups.CF"),
        ):
            self.as_root(daemon, script)
            self.setUp()
            for place, folder in places:
                self.assertEqual(self.as_root(place, f"cd {folder}; {sums}"), wanted, script)
