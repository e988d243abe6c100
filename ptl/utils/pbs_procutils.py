"""Processes on the cluster's hosts."""

from ptl.lib.hosts.dshutils import DshUtils
from ptl.lib.hosts.procutils import ProcInfo, ProcMonitor, ProcUtils

__all__ = ["DshUtils", "ProcInfo", "ProcMonitor", "ProcUtils"]
