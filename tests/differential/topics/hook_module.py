"""The ``pbs`` module as a hook sees it, in each event: ``hook_probes`` is the hook."""

import json
from pathlib import Path

from differential.topics import hook_setting
from differential.topics.hook_calls import CALLS

LEAST_COMPARED = 0.9
_HOOK = Path(__file__).with_name("hook_probes.py").read_text()


def matrix():
    for event in hook_setting.EVENTS:
        for shape in hook_setting.OPTIONS:
            yield {"event": event, "job": shape, "probes": "read"}
        for probes in ("assign to the job", "assign to the rest", "calls"):
            yield {"event": event, "job": "full", "probes": probes}
    for event in ("queuejob", "execjob_begin"):
        for probes in ("constructors", "operators"):
            yield {"event": event, "job": "bare", "probes": probes}
    yield {"event": "queuejob", "job": "bare", "probes": "names"}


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
