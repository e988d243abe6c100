"""The MoMs: their configuration, and the jobs that they run."""
