"""Queues, their limits, and custom resources."""

from ptl.utils.pbs_testsuite import *

OPEN = {"enabled": True, "started": True}


@tags("queues")
class TestQueues(PBSTestSuite):
    """Each test finds only ``workq``, whatever the one before it made."""

    def make_queue(self, name, **attributes):
        settings = {"queue_type": "execution", **OPEN, **attributes}
        self.server.manager(MGR_CMD_CREATE, QUEUE, settings, id=name)

    def test_defaults_and_maximum(self):
        """A queue fills in what a job leaves out, and refuses what is too much."""
        self.make_queue("short")
        limits = {"resources_default.mem": "2mb", "resources_max.walltime": "00:10:00"}
        self.server.manager(MGR_CMD_SET, QUEUE, limits, id="short")
        jid = self.server.submit(Job(attrs={ATTR_queue: "short", ATTR_h: None}))
        self.server.expect(JOB, {"Resource_List.mem": "2048kb"}, id=jid)
        with self.assertRaises(PbsSubmitError) as refusal:
            self.server.submit(Job(attrs={ATTR_queue: "short", "Resource_List.walltime": 601}))
        self.assertIn("violates queue and/or server resource limits", refusal.exception.msg[0])

    def test_routing(self):
        """A routing queue passes jobs on."""
        self.make_queue("short")
        self.make_queue("door", queue_type="route", route_destinations="short")
        jid = self.server.submit(Job(attrs={ATTR_queue: "door"}))
        self.server.expect(JOB, {ATTR_queue: "short"}, id=jid)

    def test_stopped_queue(self):
        """A job waits in a stopped queue, and runs once moved out of it."""
        self.make_queue("short", started=False)
        jid = self.server.submit(Job(attrs={ATTR_queue: "short"}))
        self.server.expect(JOB, {ATTR_comment: (MATCH_RE, "Queue not started")}, id=jid)
        self.server.movejob(jid, "workq")
        self.server.expect(JOB, {ATTR_state: "R", ATTR_queue: "workq"}, id=jid)

    def test_custom_resource(self):
        """Jobs wait for a resource that the server has run out of."""
        self.server.manager(MGR_CMD_CREATE, RSC, {"type": "long", "flag": "q"}, id="seats")
        self.server.manager(MGR_CMD_SET, SERVER, {"resources_available.seats": 1})
        self.scheduler.add_resource("seats")
        job = Job(attrs={"Resource_List.seats": 1})
        first, second = self.server.submit(job), self.server.submit(job)
        self.server.expect(JOB, {ATTR_state: "R"}, id=first)
        self.server.expect(JOB, {ATTR_comment: (MATCH_RE, "server resource: seats")}, id=second)

    def test_list_with_both_kinds_of_quote(self):
        """No one directive can hold these items, and they arrive in order."""
        self.server.manager(MGR_CMD_CREATE, RSC, {"type": "string_array"}, id="labels")
        self.server.manager(MGR_CMD_SET, SERVER, {"resources_available.labels": ["a'", 'b"', "c"]})
        self.server.expect(SERVER, {"resources_available.labels": "a',b\",c"}, max_attempts=1)
