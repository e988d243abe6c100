"""What the daemons log, at their usual levels and at high ones, in stories and in sequences.

Lines of the kinds in ``ptl.sandbox.written.kinds``, and a hook's own, must be the same on both
sides. Of the others the sandbox may leave out any, but may add none. Record with
``-k recorded --examples 0``.
"""

import re

from hypothesis import strategies as st

from differential.comparing import SKIPPED
from differential.topics import log_stories, sequences
from ptl.lib.hosts.partial import Coverage
from ptl.sandbox.written import kinds

MOMS = sequences.MOMS
LEAST_COMPARED = 0.8
CASES = st.fixed_dictionaries({"sequence": sequences.CASES, "verbose": st.booleans()})

_LOGS = [("server_logs", None), ("sched_logs", None), ("comm_logs", None), ("mom_logs", None)]
_LOGS += [("mom_logs", "headnode-m1"), ("mom_logs", "headnode-m2")]
#: What differs from one run to the next on PBS itself.
_MASKS = {
    r"(?<=sock=)\d+|(?<=pid )\d+|(?<=Thread )\d+|(?<=pcpus=)\d+|(?<=OS reports )\d+": "N",
    r"(?<![.\w])(cput|mem|walltime|cputime)=[\d:.]+(kb)?": r"\1=USED",
    r"\d+:\d\d:\d\d$": "TIME",
    r"(?<=qmgr_hook)\w+|0x[\da-f]{6,}": "N",
    r"walltime \d+ exceeded": "walltime N exceeded",
    # A deleted script's shell may see its child die before it gets the signal itself.
    "Exit_status=143": "Exit_status=271",
}
_RECORDED_HOOKS = [
    *(("queuejob", "accepts"), ("queuejob", "overruns"), ("modifyjob", "raises")),
    *(("runjob", "rejects"), ("execjob_begin", "raises"), ("execjob_prologue", "rejects")),
    *(("execjob_epilogue", "accepts"), ("execjob_end", "overruns")),
]
#: PTL's own looks, which go through ``libpbs`` where there is one.
_POLL = re.compile(r"(request received|type=\d+,) from pbsroot@")


def matrix():
    cases = []
    for story in log_stories.stories():
        recorded = story[0] != "hook" or tuple(story[1:]) in _RECORDED_HOOKS
        cases += [{"story": story, "verbose": False}, {"story": story, "verbose": True}]
        cases[-1] |= {"recorded": True} if recorded else {}
    return cases


def _masked(line):
    for pattern, mask in _MASKS.items():
        line = re.sub(pattern, mask, line)
    return line


def _sorted(folder, lines, counted):
    """Return a log's lines by how far they must agree."""
    known, others = [], {SKIPPED: 1}
    for line in sorted(_masked(line) for line in lines if not _POLL.search(line)):
        coverage = Coverage.EXACT if "zebra" in line else kinds.of_text(folder, line)
        if coverage < Coverage.ALWAYS:
            others[line] = 1
        elif line not in known or (counted and coverage is Coverage.EXACT):
            known.append(line)
    return {"known": known, "others": others}


def observe(side, case):
    story = log_stories.Story(side)
    if case["verbose"]:
        story.qmgr("set server log_events=2047", "set sched log_events=2047")
        for mom in side.moms:
            mom.add_config({"$logevent": "2047"})
    if "story" in case:
        story.qmgr("set server job_history_enable=true")
        story.qmgr("set node @default resources_available.ncpus=2")
    side.settle()
    before = [len(side.log(*log)) for log in _LOGS]
    name, *arguments = case.get("story", [None])
    if name:
        getattr(story, name)(*arguments)
    elif SKIPPED in sequences.observe(side, case["sequence"]):
        return SKIPPED
    side.settle()
    # The two clocks don't keep step, so the server's periodic hook may run once more on one.
    counted = "periodic" not in arguments
    return {
        f"{folder} {host or ''}".strip(): _sorted(folder, side.log(folder, host)[start:], counted)
        for (folder, host), start in zip(_LOGS, before, strict=True)
    }
