"""Upstream's import path for these names of ``pbs_testlib``."""

from ptl.lib.pbs_testlib import Server

__all__ = ["Server"]
