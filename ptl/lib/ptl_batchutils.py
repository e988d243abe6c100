"""Upstream's import path for these names of ``pbs_testlib``."""

from ptl.lib.pbs_testlib import BatchUtils, PbsBatchObject, PbsBatchStatus

__all__ = ["BatchUtils", "PbsBatchObject", "PbsBatchStatus"]
