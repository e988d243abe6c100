"""Tallies, which turn logs into figures."""
