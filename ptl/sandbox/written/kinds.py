"""The kinds of line that the sandbox writes, each known by a sign: a pattern for some of its words.

A search whose own text holds a sign can match only lines that hold it too. The differential topic
``logs`` shows that such lines are the same on PBS and here. A sign may not look beyond its match.
Those under ``SOMETIMES`` decide no verdict: a search for one is only given its whole time.
"""

import importlib
import re
import sys
from typing import Any

from ptl.lib.hosts.partial import Coverage

_parser = importlib.import_module("re._parser" if sys.version_info >= (3, 11) else "sre_parse")

_HOOKS = (
    *("encountered an exception", "evaluating Python script"),
    *("alarm call while", "request rejected by"),
)
SIGNS: dict[str, dict[Coverage, tuple[str, ...]]] = {
    "server_logs": {
        Coverage.EXACT: (
            *_HOOKS,
            *("Job Queued", "Job Run", "Job Rerun", "Job moved", "Job sent signal", "Exit_status="),
            *("Job Modified at request of [a-z]", r"Holds \w+ (set|released)"),
            *("[Dd]ependency on job", "mgr_hook_import", ";node down: communication"),
            "attributes set: scheduling",
        ),
        Coverage.SOMETIMES: (
            *("at request of", "queuing", "Obit", "signaled", "attributes (un)?set", ";Hook;"),
            *("node (up|down)", "Reject reply", "successfully", "alarm call", "Scheduler sent"),
            *("Job (Modified|to be)", "delete job", "resources_used"),
        ),
    },
    "sched_logs": {
        Coverage.EXACT: ("Job run", "Job preempted"),
        Coverage.ALWAYS: (
            *("Considering job", "will never run"),
            *("Formula Evaluation", "formula (value|threshold)"),
        ),
        Coverage.SOMETIMES: (
            *("Scheduling Cycle", "Failed to run"),
            *("Insufficient", "limit reached", "Not enough"),
        ),
    },
    "mom_logs": {
        Coverage.EXACT: (*_HOOKS, "Started, pid", "JOIN_JOB as", r"(walltime|cput) \S+ exceeded"),
        Coverage.SOMETIMES: (
            *("pbs_python", "Obit sent", "[Tt]erminated", "kill_job", "signal job", "Staged"),
            *("request received", "cput=", "exceeded"),
        ),
    },
}
#: The one kind of accounting record that PBS writes, once an hour, and the sandbox does not.
LICENSE_RECORD = "L;license;floating license hour:0 day:0 month:0 max:0"
#: Stands for the part of a pattern that is not fixed text.
GAP = "\0"
_MOST_READINGS = 64


def of_text(log: str, text: str) -> Coverage:
    """Return how far a log has PBS's lines that hold this text."""
    levels = SIGNS.get(log, {}).items()
    found = (level for level, signs in levels if re.search("|".join(signs), text))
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
