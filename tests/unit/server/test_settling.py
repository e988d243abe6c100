"""Settling, against a scripted cluster on which one thing at a time is still going on."""

from types import SimpleNamespace
from unittest import mock

import pytest

from ptl.lib.cluster.waiting.settling import Settling
from ptl.lib.core.constants import JOB, SCHED
from ptl.lib.hosts.base import File

SENT = {"id": "1.h1", "job_state": "R", "substate": "41", "exec_host": "h1/0"}
STARTING = SENT | {"stime": "1"}


class Scripted:
    """Whatever ``busy`` names goes on for the first ``looks`` times that it is asked about."""

    shortname = "h1"
    names = (shortname,)
    priv_dir = "/priv"

    def __init__(self, busy, looks):
        self.busy, self.looks = busy, looks
        self.connection = self.host = self
        self.schedulers, self.moms = {}, [self]
        self.nudge, self.working = mock.Mock(), lambda: SimpleNamespace(command="pbs_mom")

    def process(self):
        return not self.still("loss")

    def still(self, what):
        going = what == self.busy and self.looks > 0
        self.looks -= going
        return going

    def activity(self, programs):
        return -1 if self.still("running") else self.looks * self.still("waking")

    def setting(self, name):
        return f"Queued:1 Running:{int(self.busy != 'exit')} Exiting:{int(self.busy == 'exit')}"

    def look(self, kind, *which):
        if kind == SCHED:
            return [{"id": "default", "state": "scheduling" if self.still("cycle") else "idle"}]
        assert kind == JOB
        exiting = [STARTING | {"job_state": "E", "substate": "51"}] * self.still("exit")
        sent = [SENT] * self.still("sending")
        running = [STARTING | {"substate": "42", "session_id": "7"}]
        return exiting + sent + running + [STARTING] * self.still("start")

    def stamps(self, paths, user):
        return {} if self.still("end") else dict.fromkeys(paths, 1)

    def in_touch(self):
        return not self.still("greeting")

    def read_files(self, paths, user):
        last = b"h1:15002 a %d 2\n" % self.still("hook")
        return {"tracking": File(b"h1:15002 a 2 1\n" + last, 0o600)}

    def settling(self, context):
        daemons = SimpleNamespace(servers_in_use=lambda: [self], hosts_in_use=lambda: {self})
        return Settling(context, daemons)


@pytest.mark.parametrize(
    ("busy", "waited_for_by"),
    [
        ("running", "rest wait starts"),
        ("waking", "rest wait starts"),
        ("cycle", "rest wait starts"),
        ("exit", "wait starts"),
        ("end", "wait starts"),
        ("sending", "wait starts"),
        ("loss", "wait starts"),
        ("greeting", "wait starts"),
        ("hook", "wait starts"),
        ("start", "starts"),
    ],
)
@pytest.mark.parametrize("how", ["rest", "wait", "starts"])
def test_what_is_waited_for(context, busy, waited_for_by, how):
    cluster = Scripted(busy, looks=6)
    settling = cluster.settling(context)
    settling.at_rest() if how == "rest" else settling.wait(starts=how == "starts")
    assert (cluster.looks == 0, context.run.doubts) == (how in waited_for_by, [])


def test_a_suspended_daemon_is_not_waited_for(context):
    cluster = Scripted("greeting", looks=6)
    cluster.moms = [mock.Mock(in_touch=cluster.in_touch, working=lambda: None, names=[])]
    cluster.settling(context).wait(starts=True)
    assert cluster.looks > 0


def test_a_cycle_that_lasts_is_waited_for_once_and_is_a_doubt(context):
    context.options.max_wait = 0
    cluster = Scripted("cycle", looks=10**6)
    cluster.settling(context).wait(starts=False)
    assert "cycle was under way" in context.run.doubts[0]
    context.options.max_wait, cluster.looks = None, 20
    cluster.settling(context).wait(starts=False)
    assert cluster.looks > 0
