"""``Scheduler`` and its parts."""
