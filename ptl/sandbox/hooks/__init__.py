"""Hooks, and the ``pbs`` module that they import."""
