"""``MoM`` and its parts."""
