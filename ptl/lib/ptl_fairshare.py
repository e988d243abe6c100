"""Upstream's import path for these names of ``pbs_testlib``."""

from ptl.lib.pbs_testlib import Fairshare, FairshareNode, FairshareTree

__all__ = ["Fairshare", "FairshareNode", "FairshareTree"]
