"""Server, Scheduler, MoM and Comm: the handles that suites hold. The cluster owns their state."""
