"""Tests that do nothing, so that their time is the framework's."""

from ptl.utils.pbs_testsuite import PBSTestSuite


class TestEmpty(PBSTestSuite):
    """Four tests give three intervals from one start to the next."""

    def test_1(self):
        """Do nothing."""

    def test_2(self):
        """Do nothing."""

    def test_3(self):
        """Do nothing."""

    def test_4(self):
        """Do nothing."""
