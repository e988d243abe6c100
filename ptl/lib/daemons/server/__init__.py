"""``Server`` and its parts."""
