"""The numbers that the ``pbs`` module names."""

from collections.abc import Iterator

#: Every event of PBS, in the order in which ``qmgr`` lists them.
EVENTS = {
    "queuejob": 0x1,
    "postqueuejob": 0x8000000,
    "modifyjob": 0x2,
    "modifyvnode": 0x400000,
    "management": 0x200000,
    "resvsub": 0x4,
    "modifyresv": 0x4000000,
    "movejob": 0x8,
    "jobobit": 0x800000,
    "runjob": 0x10,
    "provision": 0x20,
    "periodic": 0x8000,
    "resv_confirm": 0x2000000,
    "resv_begin": 0x1000000,
    "resv_end": 0x10000,
    "execjob_begin": 0x40,
    "execjob_prologue": 0x80,
    "execjob_epilogue": 0x100,
    "execjob_preterm": 0x400,
    "execjob_end": 0x200,
    "exechost_periodic": 0x1000,
    "execjob_launch": 0x800,
    "exechost_startup": 0x2000,
    "execjob_attach": 0x4000,
    "execjob_resize": 0x20000,
    "execjob_abort": 0x40000,
    "execjob_postsuspend": 0x80000,
    "execjob_preresume": 0x100000,
}
MODELLED = {
    *("queuejob", "modifyjob", "runjob", "jobobit", "periodic", "exechost_periodic"),
    *("execjob_begin", "execjob_prologue", "execjob_epilogue", "execjob_end"),
}

JOB_STATES = {letter: number for number, letter in enumerate("TQHWREXBMF")} | {"S": 400, "U": 410}
NODE_STATES = {
    **{"free": 0, "offline": 0x1, "down": 0x2, "unresolvable": 0x8, "job-busy": 0x10},
    **{"Stale": 0x20, "job-exclusive": 0x40, "busy": 0x80, "state-unknown": 0x100},
    **{"initializing": 0x400, "provisioning": 0x800, "wait-provisioning": 0x1000},
    **{"resv-exclusive": 0x2000, "offline_by_mom": 0x4000, "maintenance": 0x20000},
    "sleep": 0x40000,
}
SHARING = {
    "default_shared": 1,
    "default_excl": 2,
    "ignore_excl": 3,
    "force_excl": 4,
    "default_exclhost": 5,
    "force_exclhost": 6,
}

#: The words that ``pbs_bool`` takes for false, and for true.
TRUTHS = ("false False FALSE f F n 0", "true True TRUE t T y 1")
FIXED_VARIABLES = """
    PBS_ENVIRONMENT PBS_JOBDIR PBS_JOBID PBS_JOBNAME PBS_NODEFILE PBS_QUEUE TMPDIR PBS_O_HOME
    PBS_O_HOST PBS_O_LANG PBS_O_LOGNAME PBS_O_MAIL PBS_O_PATH PBS_O_QUEUE PBS_O_SHELL PBS_O_SYSTEM
    PBS_O_TZ PBS_O_WORKDIR
"""

#: Families of numbers. A word with no number of its own is one more than the last.
_FAMILIES = {
    "JOB_STATE_": """
        TRANSIT:0 QUEUED HELD WAITING RUNNING EXITING EXPIRED BEGUN MOVED FINISHED SUSPEND:400
        SUSPEND_USERACTIVE:410
    """,
    "JOB_SUBSTATE_": """
        UNKNOWN:-1 TRANSIN TRANSICM TRNOUT TRNOUTCM QUEUED:10 PRESTAGEIN SYNCRES:13 STAGEIN STAGEGO
        STAGECMP HELD:20 SYNCHOLD DEPNHOLD WAITING:30 STAGEFAIL:37 PRERUN:41 RUNNING SUSPEND
        SCHSUSP:45 EXITING:50 STAGEOUT STAGEDEL EXITED ABORT KILLSIS:56 RUNEPILOG OBIT TERM RERUN
        RERUN1 RERUN2 RERUN3 EXPIRED:69 BEGUN PROVISION WAITING_JOIN_JOB TERMINATED:91 FINISHED
        FAILED MOVED DELJOB:153
    """,
    "RESV_STATE_": """
        NONE:0 UNCONFIRMED CONFIRMED WAIT TIME_TO_RUN RUNNING FINISHED BEING_DELETED DELETED
        DELETING_JOBS DEGRADED BEING_ALTERED IN_CONFLICT
    """,
    "ND_ ND_STATE_": """
        FREE:0 OFFLINE DOWN UNRESOLVABLE:8 JOBBUSY:16 STALE:32 JOB_EXCLUSIVE:64 BUSY:128 PROV:2048
        WAIT_PROV:4096 RESV_EXCLUSIVE:8192 SLEEP:262144
    """,
    "ND_STATE_": """
        DELETED:4 UNKNOWN:256 NEEDS_HELLOSVR:512 INIT:1024 OFFLINE_BY_MOM:16384 MARKEDDOWN:32768
        NEED_ADDRS:65536 MAINTENANCE:131072 NEED_CREDENTIALS:524288 VNODE_UNAVAILABLE:409903
    """,
    "EVENT_": """
        ERROR:1 SYSTEM ADMIN:4 JOB:8 JOB_USAGE:16 SECURITY:32 SCHED:64 DEBUG:128 DEBUG2:256 RESV:512
        DEBUG3:1024 DEBUG4:2048 FORCE:32768
    """,
    "LOG_": "DEBUG:5 WARNING ERROR",
    "QTYPE_": "EXECUTION:1 ROUTE",
    "SV_STATE_": "IDLE:1 HOT ACTIVE SHUTDEL SHUTIMM SHUTSIG",
    "MGR_CMD_": "NONE:-1 CREATE DELETE SET UNSET LIST PRINT ACTIVE IMPORT EXPORT LAST",
    "MGR_OBJ_": "NONE:-1 SERVER QUEUE JOB NODE RESV RSC SCHED HOST HOOK PBS_HOOK LAST:12",
    "BRP_CHOICE_": "NULL:1 Queue RdytoCom Commit Select Status Text Locate RescQuery PreemptJobs",
    "BATCH_OP_": "SET:0 UNSET INCR DECR EQ NE GE GT LE LT DFLT",
    "ATR_VFLAG_": "SET:1 MODIFY DEFLT:4 MODCACHE:8 INDIRECT:16 TARGET:32 HOOK:64",
}


def _numbered() -> Iterator[tuple[str, int]]:
    for prefixes, words in _FAMILIES.items():
        number = 0
        for name, _, given in (word.partition(":") for word in words.split()):
            number = int(given or number + 1)
            yield from ((prefix + name, number) for prefix in prefixes.split())


_BITS = EVENTS | {"mom_events": sum(bit for name, bit in EVENTS.items() if name[:4] == "exec")}
NAMES: dict[str, int] = {
    **{f"{p}{name.upper()}": bit for name, bit in _BITS.items() for p in ("", "HOOK_EVENT_")},
    **{f"ND_{name.upper()}": number for name, number in SHARING.items()},
    **dict(_numbered()),
    "ND_PBS": 0,
    "NAS_mod": 0,
}


def named(prefix: str) -> dict[int, str]:
    """Return the name of each number of a family."""
    return {number: name for name, number in NAMES.items() if name.startswith(prefix)}
