"""What a job's end means."""

import signal

from ptl.utils.analysis.lives.model import ABORTED, DELETED, ENDED, MOVED, Job

#: PBS's own statuses, from its job.h. Torque's are others.
_STATUSES = {
    **dict.fromkeys((-1, -2, -3, -30), "could not start"),
    **dict.fromkeys((-4, -5, -6), "ended as its MoM restarted"),
    -7: "could not restart from a checkpoint",
    -10: "bad user or group",
    -11: "rerun",
    -12: "checkpointed and killed",
    **dict.fromkeys((-13, -23), "bad credentials"),
    **dict.fromkeys((-14, -20), "lost a MoM"),
    **dict.fromkeys((-16, -17), "rejected by a hook"),
    **dict.fromkeys((-18, -19), "ended by a hook"),
    -21: "unsafe PBS directory",
    -22: "a hook failed",
    **dict.fromkeys((-24, -25), "over its ncpus"),
    -26: "over its vmem",
    -27: "over its mem",
    -28: "over its cput",
    -29: "over its walltime",
}
_SIGNALS = {each.value: each.name for each in signal.Signals}
_UNENDED = {DELETED: "deleted", ABORTED: "aborted by the server", MOVED: "moved to another server"}


def ending(job: Job) -> tuple[str, str]:
    """Return the exit status of a job that has left, or ``none``, and what that means."""
    status = job.exit_status
    if job.outcome != ENDED:
        return "none", _UNENDED[job.outcome] + " without running" * (not job.runs)
    if status is None:
        return "none", "not logged"
    if status < 0:
        meaning = _STATUSES.get(status) if "exec_vnode" in job.fields else None
        return str(status), meaning or "ended by the batch system"
    if status > 256:
        return str(status), f"killed by {_SIGNALS.get(status - 256, 'a signal')}"
    return str(status), "failed" if status else "succeeded"
