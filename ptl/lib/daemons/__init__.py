"""Server, Scheduler, MoM and Comm."""
