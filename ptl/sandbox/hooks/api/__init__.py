"""The ``pbs`` module that hooks import."""
