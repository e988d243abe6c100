"""Holds the sandbox to real PBS: see README.md."""
