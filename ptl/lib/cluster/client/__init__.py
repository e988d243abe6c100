"""The ways to a server: its commands, and ``libpbs``."""
