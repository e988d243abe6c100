"""Waiting for objects, log lines and hooks, and judging what is found."""
