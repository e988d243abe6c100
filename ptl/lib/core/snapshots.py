"""The names that suites about ``pbs_snapshot`` import. PTL itself takes no snapshots."""

from typing import Any, NoReturn
from unittest import SkipTest

# Where things are inside a snapshot.
ACCT_LOGS_PATH = "server_priv/accounting"
COMM_LOGS_PATH = "comm_logs"
CORE_DIR = "core_file_bt"
DFLT_SCHED_LOGS_PATH = "sched_logs"
DFLT_SCHED_PRIV_PATH = "sched_priv"
MOM_LOGS_PATH = "mom_logs"
PBS_RSTAT_F_PATH = "reservation/pbs_rstat_f.out"
PBSNODES_AVFJSON_PATH = "node/pbsnodes_avFjson.out"
QMGR_LSCHED_PATH = "scheduler/qmgr_lsched.out"
QSTAT_BF_PATH = "server/qstat_Bf.out"
QSTAT_F_JSON_PATH = "job/qstat_f_F_json.out"
SVR_LOGS_PATH = "server_logs"

# Keys for the parts of a snapshot.
QMGR_LPBSHOOK_OUT = 16
QMGR_PR_OUT = 19
LSOF_PBS_OUT, ETC_HOSTS, ETC_NSSWITCH_CONF, VMSTAT_OUT, DF_H_OUT, DMESG_OUT = range(39, 45)
ACCT_LOGS = 46
PG_LOGS = 50


class _Unsupported:
    def __new__(cls, *args: Any, **kwargs: Any) -> NoReturn:
        raise SkipTest(f"this PTL does not take snapshots, and the test uses {cls.__name__}")


class PBSSnapUtils(_Unsupported):
    """Would capture a snapshot. Making one skips the test."""


class ObfuscateSnapshot(_Unsupported):
    """Would hide the names in a snapshot. Making one skips the test."""
