"""Each module is a topic: its cases, and what is observed of each."""
