"""Upstream's import path for these names of ``pbs_testlib``."""

from ptl.lib.pbs_testlib import MoM, get_mom_obj

__all__ = ["MoM", "get_mom_obj"]
