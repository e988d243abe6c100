"""PTL, the PBS Test Lab: test and benchmark the PBS batch system."""

__version__ = "1.0.0"
