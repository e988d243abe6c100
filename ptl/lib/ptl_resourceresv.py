"""Upstream's import path for these names of ``pbs_testlib``."""

from ptl.lib.pbs_testlib import InteractiveJob, Job, Reservation, ResourceResv

__all__ = ["InteractiveJob", "Job", "Reservation", "ResourceResv"]
