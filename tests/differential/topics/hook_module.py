"""The ``pbs`` module as a hook sees it, in each event: ``hook_probes`` is the hook.

The whole matrix is too big to keep. Record it with ``-k recorded``.
"""

import json
from pathlib import Path

from differential.topics import hook_setting
from differential.topics.hook_calls import CALLS

LEAST_COMPARED = 0.9
_HOOK = Path(__file__).with_name("hook_probes.py").read_text()


_RECORDED = {
    "queuejob": ("read", "assign to the job", "calls", "constructors", "operators", "names"),
    "runjob": ("read", "calls"),
    "execjob_epilogue": ("read", "calls"),
}


def _cases():
    for event in hook_setting.EVENTS:
        yield from ((event, shape, "read") for shape in hook_setting.OPTIONS)
        yield from (
            (event, "full", probes)
            for probes in ("assign to the job", "assign to the rest", "calls")
        )
    for event in ("queuejob", "execjob_begin"):
        yield from ((event, "full", probes) for probes in ("constructors", "operators"))
    yield "queuejob", "full", "names"


def matrix():
    for event, shape, probes in _cases():
        recorded = shape == "full" and probes in _RECORDED.get(event, ())
        yield {"event": event, "job": shape, "probes": probes} | (
            {"recorded": 1} if recorded else {}
        )


def observe(side, case):
    event, path = case["event"], hook_setting.answers_file(side)
    body = f"PROBES, ANSWERS, CALLS = {case['probes']!r}, {path!r}, {CALLS!r}\n{_HOOK}"
    seen = {}

    def ask():
        hook_setting.prepare(side)
        side.run("pbsuser1", ["qsub", "-f", "-h", "--", "/bin/true"], env={"PATH": "/bin"})
        install = lambda: hook_setting.install(side, event, body)  # noqa: E731
        side.run("pbsuser1", ["qsub", "-f", "-h", "--", "/bin/true"], env={"PATH": "/bin"})
        side.run("pbsuser1", ["qdel", side.job(1)])
        hook_setting.provoke(side, event, install, case["job"])
        seen.update(json.loads(hook_setting.contents(side, path)))
        hook_setting.qmgr(side, "delete hook probe")

    # The hook marks each probe that is not modelled, so that the others still count.
    side.probe(ask)
    assert seen
    return seen
