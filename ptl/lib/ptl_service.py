"""Upstream's import path for these names of ``pbs_testlib``."""

from ptl.lib.pbs_testlib import PBSInitServices, PBSService

__all__ = ["PBSInitServices", "PBSService"]
