"""Replaying a workload on a private cluster."""
