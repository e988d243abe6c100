"""PBSTestSuite, its decorators and the reset."""
