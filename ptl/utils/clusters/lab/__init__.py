"""Labs: private clusters that are kept under a name, to be entered and to run tests on."""
