"""The numbers that the ``pbs`` module names."""

from ptl.sandbox.model import logs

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
    "free": 0,
    "offline": 0x1,
    "down": 0x2,
    "job-busy": 0x10,
    "Stale": 0x20,
    "job-exclusive": 0x40,
    "state-unknown": 0x100,
}
SHARING = {
    "default_shared": 1,
    "default_excl": 2,
    "ignore_excl": 3,
    "force_excl": 4,
    "default_exclhost": 5,
    "force_exclhost": 6,
}

_STATE_NAMES = """
    T:TRANSIT Q:QUEUED H:HELD W:WAITING R:RUNNING E:EXITING X:EXPIRED B:BEGUN S:SUSPEND
    U:SUSPEND_USERACTIVE M:MOVED F:FINISHED
"""
_SUBSTATES = """
    QUEUED:10 HELD:20 DEPNHOLD:22 WAITING:30 PRERUN:41 RUNNING:42 SUSPEND:43 SCHSUSP:45 EXITING:50
    STAGEOUT:51 EXITED:53 RERUN:60 RERUN3:63 EXPIRED:69 BEGUN:70 TERMINATED:91 FINISHED:92 FAILED:93
"""
_NODE_NAMES = """
    FREE:free OFFLINE:offline DOWN:down JOBBUSY:job-busy STALE:Stale JOB_EXCLUSIVE:job-exclusive
"""
_LOG_EVENTS = "ERROR SYSTEM ADMIN JOB SECURITY SCHED DEBUG DEBUG2 DEBUG3 DEBUG4 FORCE"

#: The levels that are written whatever the daemon's log mask, as event 0006.
SEVERITIES = {"LOG_DEBUG": 0x0005, "LOG_WARNING": 0x0006, "LOG_ERROR": 0x0007}


def _pairs(text: str) -> list[list[str]]:
    return [word.split(":") for word in text.split()]


NAMES: dict[str, int] = {
    **{f"{p}{name.upper()}": bit for name, bit in EVENTS.items() for p in ("", "HOOK_EVENT_")},
    **{f"JOB_STATE_{name}": JOB_STATES[letter] for letter, name in _pairs(_STATE_NAMES)},
    **{f"JOB_SUBSTATE_{name}": int(number) for name, number in _pairs(_SUBSTATES)},
    **{f"ND_{p}{name}": NODE_STATES[s] for name, s in _pairs(_NODE_NAMES) for p in ("", "STATE_")},
    **{f"ND_{name.upper()}": number for name, number in SHARING.items()},
    **{f"EVENT_{name}": getattr(logs, name) for name in _LOG_EVENTS.split()},
    **SEVERITIES,
    "EVENT_JOB_USAGE": logs.USAGE,
    "MOM_EVENTS": sum(bit for name, bit in EVENTS.items() if name.startswith("exec")),
    "ND_STATE_UNKNOWN": NODE_STATES["state-unknown"],
    "ND_PBS": 0,
    "QTYPE_EXECUTION": 1,
    "QTYPE_ROUTE": 2,
}
