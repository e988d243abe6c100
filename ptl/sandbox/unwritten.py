"""The lines that PBS logs and the sandbox does not. A search for one would prove nothing."""

import re

#: Each topic, and a pattern for words of its lines.
_TOPICS = {
    "hook timings": r"hook_perf_stat|profile_st(art|op)|_process_hooks",
    "hook internals": r"figure out the exception|KeyboardInterrupt|hook set job|mom hook request"
    r"|in job_obit|could not be parsed|Not allowed to update vnode|owned by a different mom",
    "overdue hook updates": r"Timing out previous send|pending copy hook",
    "the Python interpreter": r"Restarting Python|python_restart_\w+ is now|Current memory usage",
    "the scheduler's reasoning": r"equivalence classes|Evaluating subchunk|top job|Policy change"
    r"|will run for duration|start time estimate|total eligible_time|Decaying Fairshare"
    r"|holiday file|undesirable state|Unknown Node State|server data structure",
    "how preemption went": r"failed to be preempted|escalate its priority|preempted by (ch|req)",
    "node state changes": r"set_vnode_state|set_all_state|ND_STATE_",
    "changes to job numbering": r"svr_max_job_sequence_id",
    "how the scheduler runs jobs": r"Type (23|96|97) request",
    "deprecated settings": r"is being deprecated",
    "a MoM's files": r"absent spool file|shared jobdir|non-secure file access",
    "lists of jobs to delete": r"delete job list|delete job request to one or more",
    "the network": r"pbs_comm at|Leaf registered|authentication method|sigpipe",
}


def unwritten_topic(wanted: str) -> str | None:
    """Return the topic of a text or pattern that is searched for, if it is one of these."""
    words = wanted.replace("\\", "")
    return next((topic for topic, sign in _TOPICS.items() if re.search(sign, words)), None)
