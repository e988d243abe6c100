"""``Observer``: a cluster of either kind, with a process inside that observes a topic's cases."""

import json
import os
import subprocess
import sys
from pathlib import Path

from ptl.utils.clusters import providers
from ptl.utils.clusters.base import Clock, Topology

HOSTS = ("headnode", "headnode-m1", "headnode-m2")
_TESTS = str(Path(__file__).parents[1])
_OPTIONS = {"private": {"visible": [_TESTS], "clock": Clock(skips=True)}, "sandbox": {}}


class Observer:
    def __init__(self, kind, topic):
        self._kind, self._topic = kind, topic
        self._cluster = self._process = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._stop()

    def _start(self):
        moms = HOSTS[: getattr(self._topic, "MOMS", 1)]
        topology = Topology(HOSTS[:1], moms, HOSTS[:1], HOSTS[:1])
        self._cluster = providers.provider(self._kind)(topology, **_OPTIONS[self._kind])
        self._cluster.start()
        argv = [sys.executable, "-m", "differential.side", self._kind]
        argv += [json.dumps(topology.params()), self._topic.__name__]
        self._process = subprocess.Popen(
            self._cluster.worker_command(argv),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | {"PYTHONPATH": _TESTS},
        )

    def _stop(self):
        if self._cluster:
            self._cluster.stop()
        if self._process:
            self._process.kill()
            self._process.communicate()
        self._cluster = self._process = None

    def observe(self, case):
        """Return what was seen, what is not modelled, and any faults."""
        if not self._process:
            self._start()
        print(json.dumps(case), file=self._process.stdin, flush=True)
        line = self._process.stdout.readline()
        answer = json.loads(line) if line else {"seen": None, "gaps": [], "faults": ["it died"]}
        answer["faults"] = [f"{self._kind}: {fault}" for fault in answer["faults"]]
        if answer["faults"] or self._kind in getattr(self._topic, "FRESH", ()):
            self._stop()
        return answer
