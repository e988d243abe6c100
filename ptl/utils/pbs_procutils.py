"""Processes on the cluster's hosts."""

from ptl.lib.shell.dshutils import DshUtils
from ptl.lib.shell.procutils import ProcInfo, ProcMonitor, ProcUtils

__all__ = ["DshUtils", "ProcInfo", "ProcMonitor", "ProcUtils"]
