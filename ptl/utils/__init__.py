"""Suites, the runner and the tools built on the library."""
