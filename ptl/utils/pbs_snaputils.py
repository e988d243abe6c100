"""The names of ``pbs_snapshot``'s library. A test that takes a snapshot is skipped."""

import tarfile

from ptl.lib.core.snapshots import *

__all__ = [
    "ACCT_LOGS", "ACCT_LOGS_PATH", "COMM_LOGS_PATH", "CORE_DIR", "DFLT_SCHED_LOGS_PATH",
    "DFLT_SCHED_PRIV_PATH", "DF_H_OUT", "DMESG_OUT", "ETC_HOSTS", "ETC_NSSWITCH_CONF",
    "LSOF_PBS_OUT", "MOM_LOGS_PATH", "PBSNODES_AVFJSON_PATH", "PBS_RSTAT_F_PATH", "PG_LOGS",
    "QMGR_LPBSHOOK_OUT", "QMGR_LSCHED_PATH", "QMGR_PR_OUT", "QSTAT_BF_PATH", "QSTAT_F_JSON_PATH",
    "SVR_LOGS_PATH", "VMSTAT_OUT", "ObfuscateSnapshot", "PBSSnapUtils", "tarfile",
]  # fmt: skip
