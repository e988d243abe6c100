"""Many vnodes on one MoM, written with only the calls that upstream PTL has too."""

import time

from ptl.lib.pbs_testlib import NODE
from ptl.utils.pbs_testsuite import PBSTestSuite, timeout


class TestManyVnodes(PBSTestSuite):
    """``-p vnodes=N`` sets the size."""

    @timeout(7200)
    def test_create_vnodes(self):
        """Time ``create_vnodes``, which returns once every vnode is free."""
        count = int(self.conf.get("vnodes", 10000))
        start = time.monotonic()
        self.mom.create_vnodes({"resources_available.ncpus": 1}, count, sharednode=False)
        figures = dict.fromkeys(("mean", "minimum", "maximum"), time.monotonic() - start)
        figures["std_dev"] = 0
        self.set_test_measurements({"test_measure": "create", "unit": "sec", "test_data": figures})
        self.assertEqual(len(self.server.status(NODE)), count + 1)
