"""Configuration files: PBS's own, and the one that daemons are saved in."""
