"""The kinds of line that the sandbox writes, each known by a sign: a pattern for some of its words.

A search whose own text holds a sign can match only lines that hold it too. The differential topic
``logs`` shows that such lines are the same on PBS and here. A sign may not look beyond its match.
"""

import importlib
import re
import sys
from typing import Any

from ptl.lib.hosts.partial import Coverage

_parser = importlib.import_module("re._parser" if sys.version_info >= (3, 11) else "sre_parse")

_HOOKS = r"encountered an exception|alarm call while|request rejected by|evaluating Python script"
SIGNS = {
    "server_logs": {
        Coverage.EXACT: rf"{_HOOKS}|Job Queued|Job Run|Job moved|Job sent signal|Exit_status="
        r"|Job Modified at request of [a-z]|Holds \w+ (set|released)|[Dd]ependency on job"
        r"|mgr_hook_import|node down: communication|attributes set: scheduling",
        Coverage.SOMETIMES: r"at request of|queuing|Obit|signaled|attributes (un)?set|node up"
        r"|Reject reply|successfully sent|alarm call|;Hook;|Job (Modified|Rerun|to be)"
        r"|delete job|resources_used|Scheduler sent",
    },
    "sched_logs": {
        Coverage.EXACT: r"Job run|Job preempted",
        Coverage.ALWAYS: r"Considering job|Formula Evaluation|formula (value|threshold)"
        r"|will never run",
        Coverage.SOMETIMES: r"Scheduling Cycle|Insufficient|limit reached|Not enough|Failed to run",
    },
    "mom_logs": {
        Coverage.EXACT: rf"{_HOOKS}|Started, pid|JOIN_JOB as|exceeded limit",
        Coverage.SOMETIMES: r"pbs_python|Obit sent|[Tt]erminated|kill_job|signal job|Staged"
        r"|request received|cput=",
    },
}
#: The one kind of accounting record that PBS writes, once an hour, and the sandbox does not.
LICENSE_RECORD = "L;license;floating license hour:0 day:0 month:0 max:0"
#: Stands for the part of a pattern that is not fixed text.
GAP = "\0"
_MOST_READINGS = 64


def of_text(log: str, text: str) -> Coverage:
    """Return how far a log has PBS's lines that hold this text."""
    found = (level for level, sign in SIGNS.get(log, {}).items() if re.search(sign, text))
    return max(found, default=Coverage.UNKNOWN)


def readings(message: str, regexp: bool) -> list[str]:
    """Return a search's fixed text, once for each way through its alternatives."""
    if not regexp:
        return [message]
    return [GAP] if re.compile(message).flags & re.IGNORECASE else _fixed(_parser.parse(message))


def _fixed(pattern: Any) -> list[str]:
    texts = [""]
    for kind, value in pattern:
        endings = [GAP]
        if kind is _parser.LITERAL:
            endings = [chr(value)]
        elif kind is _parser.BRANCH:
            endings = [text for branch in value[1] for text in _fixed(branch)]
        elif kind is _parser.SUBPATTERN and not value[1]:
            endings = _fixed(value[3])
        endings = endings if len(texts) * len(endings) <= _MOST_READINGS else [GAP]
        texts = [text + ending for text in texts for ending in endings]
    return texts
