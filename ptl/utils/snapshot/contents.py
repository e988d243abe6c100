"""What each part of a snapshot holds: by key, its path and the command whose output it is."""

import shlex

from ptl.lib.core import snapshots as s

Part = dict[int, tuple[str, list[str] | None]]


def _part(*rows: tuple[int, str, str]) -> Part:
    return {key: (path, shlex.split(command) or None) for key, path, command in rows}


SERVER = _part(
    (s.QSTAT_BF_OUT, s.QSTAT_BF_PATH, "bin/qstat -Bf"),
    (s.QSTAT_QF_OUT, s.QSTAT_QF_PATH, "bin/qstat -Qf"),
    (s.QSTAT_B_OUT, s.QSTAT_B_PATH, "bin/qstat -B"),
    (s.QSTAT_Q_OUT, s.QSTAT_Q_PATH, "bin/qstat -Q"),
    (s.QMGR_PS_OUT, s.QMGR_PS_PATH, "bin/qmgr -c 'print server'"),
    (s.QMGR_PR_OUT, s.QMGR_PR_PATH, "bin/qmgr -c 'print resource'"),
    (s.QMGR_PQ_OUT, s.QMGR_PQ_PATH, "bin/qmgr -c 'print queue @default'"),
    (s.SVR_PRIV, s.SVR_PRIV_PATH, ""),
    (s.SVR_LOGS, s.SVR_LOGS_PATH, ""),
    (s.ACCT_LOGS, s.ACCT_LOGS_PATH, ""),
)
JOBS = _part(
    (s.QSTAT_F_OUT, s.QSTAT_F_PATH, "bin/qstat -f"),
    (s.QSTAT_TF_OUT, s.QSTAT_TF_PATH, "bin/qstat -tf"),
    (s.QSTAT_OUT, s.QSTAT_PATH, "bin/qstat"),
    (s.QSTAT_T_OUT, s.QSTAT_T_PATH, "bin/qstat -t"),
    (s.QSTAT_X_OUT, s.QSTAT_X_PATH, "bin/qstat -x"),
    (s.QSTAT_XF_OUT, s.QSTAT_XF_PATH, "bin/qstat -xf"),
    (s.QSTAT_NS_OUT, s.QSTAT_NS_PATH, "bin/qstat -ns"),
    (s.QSTAT_FX_DSV_OUT, s.QSTAT_FX_DSV_PATH, "bin/qstat -fx -F dsv"),
    (s.QSTAT_F_DSV_OUT, s.QSTAT_F_DSV_PATH, "bin/qstat -f -F dsv"),
    (s.QSTAT_F_JSON_OUT, s.QSTAT_F_JSON_PATH, "bin/qstat -f -F json"),
)
NODES = _part(
    (s.PBSNODES_VA_OUT, s.PBSNODES_VA_PATH, "bin/pbsnodes -va"),
    (s.PBSNODES_A_OUT, s.PBSNODES_A_PATH, "bin/pbsnodes -a"),
    (s.PBSNODES_AVSJ_OUT, s.PBSNODES_AVSJ_PATH, "bin/pbsnodes -avSj"),
    (s.PBSNODES_ASJ_OUT, s.PBSNODES_ASJ_PATH, "bin/pbsnodes -aSj"),
    (s.PBSNODES_AVS_OUT, s.PBSNODES_AVS_PATH, "bin/pbsnodes -avS"),
    (s.PBSNODES_AS_OUT, s.PBSNODES_AS_PATH, "bin/pbsnodes -aS"),
    (s.PBSNODES_AFDSV_OUT, s.PBSNODES_AFDSV_PATH, "bin/pbsnodes -aFdsv"),
    (s.PBSNODES_AVFDSV_OUT, s.PBSNODES_AVFDSV_PATH, "bin/pbsnodes -avFdsv"),
    (s.PBSNODES_AVFJSON_OUT, s.PBSNODES_AVFJSON_PATH, "bin/pbsnodes -avFjson"),
    (s.QMGR_PN_OUT, s.QMGR_PN_PATH, "bin/qmgr -c 'print node @default'"),
    (s.MOM_PRIV, s.MOM_PRIV_PATH, ""),
    (s.MOM_LOGS, s.MOM_LOGS_PATH, ""),
)
COMMS = _part((s.COMM_LOGS, s.COMM_LOGS_PATH, ""))
HOOKS = _part(
    (s.QMGR_LPBSHOOK_OUT, s.QMGR_LPBSHOOK_PATH, "bin/qmgr -c 'list pbshook'"),
    (s.QMGR_PH_OUT, s.QMGR_PH_PATH, "bin/qmgr -c 'print hook @default'"),
)
SCHEDULERS = _part(
    (s.QMGR_LSCHED_OUT, s.QMGR_LSCHED_PATH, "bin/qmgr -c 'list sched'"),
    (s.QMGR_PSCHED_OUT, s.QMGR_PSCHED_PATH, "bin/qmgr -c 'print sched'"),
    (s.SCHED_PRIV, s.DFLT_SCHED_PRIV_PATH, ""),
    (s.SCHED_LOGS, s.DFLT_SCHED_LOGS_PATH, ""),
)
RESERVATIONS = _part(
    (s.PBS_RSTAT_F_OUT, s.PBS_RSTAT_F_PATH, "bin/pbs_rstat -f"),
    (s.PBS_RSTAT_OUT, s.PBS_RSTAT_PATH, "bin/pbs_rstat"),
)
CORES = _part(
    (s.CORE_SERVER, s.CORE_SERVER_PATH, ""),
    (s.CORE_MOM, s.CORE_MOM_PATH, ""),
    (s.CORE_SCHED, s.CORE_SCHED_PATH, ""),
)
SYSTEM = _part(
    (s.PBS_PROBE_OUT, s.PBS_PROBE_PATH, "sbin/pbs_probe -v"),
    (s.PBS_HOSTN_OUT, s.PBS_HOSTN_PATH, "bin/pbs_hostn -v"),
    (s.PBS_ENVIRONMENT, s.PBS_ENV_PATH, ""),
    (s.OS_INFO, s.OS_PATH, "sh -c 'uname -srm; echo; echo /etc/os-release:; cat /etc/os-release'"),
    (s.PROCESS_INFO, s.PROCESS_PATH, "sh -c 'ps aux | grep \"[p]bs\"'"),
    (s.ETC_HOSTS, s.ETC_HOSTS_PATH, "cat /etc/hosts"),
    (s.ETC_NSSWITCH_CONF, s.ETC_NSSWITCH_PATH, "cat /etc/nsswitch.conf"),
    (s.LSOF_PBS_OUT, s.LSOF_PBS_PATH, "sh -c 'lsof -nw | grep \"[p]bs\"'"),
    (s.VMSTAT_OUT, s.VMSTAT_PATH, "vmstat"),
    (s.DF_H_OUT, s.DF_H_PATH, "df -h"),
    (s.DMESG_OUT, s.DMESG_PATH, "dmesg -T"),
    (s.PS_LEAF_OUT, s.PS_LEAF_PATH, "ps -leaf"),
)
#: The commands that ``--basic`` runs.
BASIC = {
    s.QSTAT_BF_OUT,
    s.QSTAT_QF_OUT,
    s.QSTAT_F_OUT,
    s.QSTAT_TF_OUT,
    s.PBSNODES_VA_OUT,
    s.QMGR_LPBSHOOK_OUT,
    s.QMGR_LSCHED_OUT,
    s.PBS_RSTAT_F_OUT,
}
