"""``@requirements`` on a suite, a subclass and a case."""

from ptl.utils.pbs_testsuite import *


@tags("requirements")
@requirements(num_moms=2)
class TestRequirements(PBSTestSuite):
    """A test runs only on a cluster that gives what it asks for."""

    def test_from_the_suite(self):
        """A case has its suite's requirements, and the defaults for the rest."""
        self.assertEqual(self.requirements["num_moms"], 2)
        self.assertEqual(self.requirements["num_servers"], 1)
        self.assertGreaterEqual(len(self.moms), 2)

    @timeout(700)
    @requirements(num_moms=1)
    def test_from_the_case(self):
        """A case overrides its suite."""
        self.assertEqual(self.requirements["num_moms"], 1)

    @requirements(num_moms=1, platform="shasta")
    def test_other_platform(self):
        """This is skipped on all but one platform."""
        self.assertTrue(self.mom.is_shasta())
