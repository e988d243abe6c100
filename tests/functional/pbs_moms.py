"""A MoM's configuration and vnodes, and jobs that span MoMs."""

from ptl.utils.pbs_testsuite import *

TWO_CPUS = {"resources_available.ncpus": 2}


@tags("moms")
class TestMomSetup(PBSTestSuite):
    """What a test does to a MoM lasts until the next reset."""

    def test_config(self):
        """Directives are added, replaced and removed one at a time."""
        default = dict(self.mom.parse_config())
        self.mom.add_config({"$logevent": 4095, "$max_check_poll": 20})
        self.mom.add_config({"$max_check_poll": 30})
        self.mom.unset_mom_config("$logevent")
        self.assertEqual(self.mom.parse_config(), {**default, "$max_check_poll": "30"})
        self.mom.revert_to_defaults()
        self.assertEqual(self.mom.parse_config(), default)

    def test_revert_restarts_only_when_needed(self):
        """A HUP takes back some directives, and others need a restart."""
        pid = self.mom.get_pid()
        self.mom.add_config({"$max_check_poll": 20})
        self.mom.revert_to_defaults()
        self.assertEqual(self.mom.get_pid(), pid)
        self.mom.add_config({"$logevent": 4095})
        self.mom.revert_to_defaults()
        self.assertNotEqual(self.mom.get_pid(), pid)

    def test_saved_configuration(self):
        """A saved configuration comes back whole."""
        self.mom.add_config({"$max_check_poll": 20})
        self.mom.save_configuration()
        self.mom.revert_to_defaults()
        self.mom.load_configuration()
        self.assertEqual(self.mom.parse_config()["$max_check_poll"], "20")

    @skipOnCray
    def test_vnodes(self):
        """A job's chunks spread over the vnodes that a test made."""
        self.mom.create_vnodes(TWO_CPUS, 3, vname="socket")
        self.assertTrue(self.mom.has_vnode_defs())
        job = Job(attrs={"Resource_List.select": "3:ncpus=2"})
        self.server.expect(JOB, {ATTR_state: "R"}, id=self.server.submit(job))
        self.assertCountEqual(job.get_vnodes(), ["socket[0]", "socket[1]", "socket[2]"])

    @skipOnCray
    def test_vnodes_are_gone(self):
        """There is one vnode for each MoM, even after the test above."""
        self.assertFalse(self.mom.has_vnode_defs())
        self.assertCountEqual([node["id"] for node in self.server.status(NODE)], self.moms.keys())


@tags("moms")
@requirements(num_moms=2)
class TestTwoMoms(PBSTestSuite):
    """Jobs on more than one host."""

    def test_scatter(self):
        """A scattered job gets a host for each chunk."""
        job = Job(attrs={"Resource_List.select": "2:ncpus=1", "Resource_List.place": "scatter"})
        self.server.expect(JOB, {ATTR_state: "R"}, id=self.server.submit(job))
        self.assertEqual(len(job.get_hosts()), 2)
        self.assertLessEqual(set(job.get_hosts()), set(self.moms.keys()))

    def test_offline_node_is_passed_over(self):
        """A job goes to the one node that is not offline."""
        *others, last = self.moms.keys()
        for name in others:
            self.server.manager(MGR_CMD_SET, NODE, {"state": "offline"}, id=name)
        job = Job()
        self.server.expect(JOB, {ATTR_state: "R"}, id=self.server.submit(job))
        self.assertEqual(job.get_hosts(), [last])

    def test_each_has_its_own_config(self):
        """A directive for one MoM does not reach another."""
        first, second = self.moms.values()[:2]
        second.add_config({"$max_check_poll": 20})
        self.assertIn("$max_check_poll", second.parse_config())
        self.assertNotIn("$max_check_poll", first.parse_config())

    @skipOnCray
    def test_nodes_keep_the_order_they_were_made_in(self):
        """One MoM's vnodes come before the next MoM's node."""
        first, second = self.moms.values()[:2]
        self.server.manager(MGR_CMD_DELETE, NODE, id="@default")
        first.insert_vnode_def(first.create_vnode_def("socket", TWO_CPUS, 1))
        for mom in (first, second):
            self.server.manager(MGR_CMD_CREATE, NODE, id=mom.shortname)
        names = [node["id"] for node in self.server.status(NODE)]
        self.assertEqual(names, [first.shortname, "socket[0]", second.shortname])
