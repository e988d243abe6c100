"""The cluster under test: all that PTL knows of it, and all that it does to it."""
