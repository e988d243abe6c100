"""Upstream's import path for these names of ``pbs_testlib``."""

from ptl.lib.pbs_testlib import Comm

__all__ = ["Comm"]
