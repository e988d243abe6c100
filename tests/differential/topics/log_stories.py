"""What an admin ordinarily does to a cluster, for the sake of what the daemons then log."""

from ptl.lib.core.constants import JOB, NODE

_BOTH = "select=2:ncpus=1,place=scatter"
_SAYS = """import pbs
for level in (pbs.LOG_DEBUG, pbs.LOG_ERROR, pbs.EVENT_DEBUG, pbs.EVENT_DEBUG3, pbs.EVENT_DEBUG4):
    pbs.logmsg(level, "zebra %d" % level)
pbs.logjobmsg("7.elsewhere", "zebra of a job")
"""
_BODIES = {
    "accepts": _SAYS,
    "rejects": "import pbs\npbs.event().reject('zebra objects')\n",
    "rejects silently": "import pbs\npbs.event().reject()\n",
    "raises": "import pbs\n\nraise ValueError('zebra')\n",
    "overruns": "import time\ntime.sleep(20)\n",
}
_EVENTS = """queuejob modifyjob runjob jobobit periodic execjob_begin execjob_prologue
    execjob_epilogue execjob_end exechost_periodic"""
_PERIODS = {"periodic": 2, "exechost_periodic": 100}
SISTER = "headnode-m1"


class Story:
    """Each public method but ``qmgr`` is a story."""

    def __init__(self, side):
        self._side = side

    def _do(self, *argv, user="root", stdin=""):
        done = self._side.raw(user, argv, stdin)
        self._side.settle()
        return done

    def qmgr(self, *directives):
        for directive in directives:
            self._do("qmgr", "-c", directive)

    def _submit(self, *options, script="sleep 3000"):
        return "".join(self._do("qsub", "-f", *options, user="pbsuser", stdin=script).out)

    def _await(self, job, **wanted):
        self._side.server.expect(JOB, wanted, id=job, extend="x", trigger_sched_cycle=False)
        self._side.settle()

    def _finish(self, *options, script="true"):
        self._await(self._submit(*options, script=script), job_state="F")

    def ending(self):
        self._finish("-N", "plain")
        self._finish("-l", _BOTH, script="exit 3")
        self._finish("-koe")

    def overrunning(self):
        self._finish("-l", "walltime=1", script="sleep 3000")

    def deleting(self):
        for options in ["-h"], [], ["-l", _BOTH]:
            job = self._submit(*options)
            self._do("qdel", job, user="pbsuser")
            self._await(job, job_state="F")
        self._do("qdel", "-x", job)
        self._do("qdel", "-Wforce", self._submit())

    def changing(self):
        self.qmgr("create queue other queue_type=e,enabled=true")
        job = self._submit("-h")
        self._do("qalter", "-N", "renamed", job, user="pbsuser")
        self._do("qhold", "-h", "os", job)
        self._do("qmove", "other", job)
        self._do("qrls", "-h", "uos", job)
        self._do("qrun", job)
        self._do("qalter", "-l", "walltime=500", job)

    def signalling(self):
        job = self._submit()
        for name in "suspend", "resume", "SIGCONT":
            self._do("qsig", "-s", name, job)
        self.qmgr("set server scheduling=false")
        self._do("qrerun", job)
        self._await(job, job_state="Q")
        self._do("qrun", "-H", "(headnode:ncpus=1)", job)
        self._do("qsig", "-s", "SIGKILL", job)
        self._await(job, job_state="F")

    def refusing(self):
        job = self._submit("-h")
        self._submit("-q", "nowhere")
        self.qmgr(
            "set server resources_max.ncpus=1", "delete queue workq", "set queue no comment=x"
        )
        self._submit("-l", "ncpus=2")
        for argv in ["qalter", "-N", "x"], ["qhold"], ["qrerun"], ["qsig"], ["qdel"], ["qrun"]:
            self._do(*argv, job, user="pbsuser1")
        self._do("qmgr", "-c", "set server comment=x", user="pbsuser1")

    def arrays(self):
        self._finish("-J", "1-2")
        array = self._submit("-J", "1-4", "-l", "ncpus=2")
        self._do("qdel", array.replace("[]", "[4]"))
        self._do("qdel", array)
        self._await(array, job_state="F")

    def depending(self):
        first = self._submit("-h", script="true")
        waiting = [
            self._submit("-W", f"depend={kind}:{first}") for kind in ("afterok", "afternotok")
        ]
        self._do("qrls", first)
        self._await(waiting[0], job_state="R")

    def routing(self):
        self.qmgr("create queue router queue_type=r,route_destinations=workq")
        self._do("qenable", "router")
        self._do("qstart", "router")
        self._submit("-q", "router")

    def waiting(self):
        self._submit("-l", "ncpus=50")
        self._submit("-l", "select=3:ncpus=2")
        self._submit()
        self.qmgr("set server max_run=[u:PBS_GENERIC=1]")
        self._submit()

    def preempting(self):
        self.qmgr("create queue express queue_type=e,enabled=true,started=true,Priority=200")
        self._submit("-l", "select=3:ncpus=2")
        self._finish("-q", "express")

    def scoring(self):
        self.qmgr("set server job_sort_formula=ncpus*1.5", "set sched job_sort_formula_threshold=2")
        self._submit("-l", "ncpus=1")
        self._submit("-l", "ncpus=2")

    def managing(self):
        self.qmgr(
            *("create resource foo type=long,flag=nh", "create queue other queue_type=e"),
            *("set queue other Priority=5,enabled=true", "unset queue other Priority"),
            *("set server operators+=pbsuser@*", "set server operators-=pbsuser@*"),
            *("set server comment=hello", "unset server comment", "set sched comment=hello"),
            *(f"set node {SISTER} resources_available.foo=3", f"set node {SISTER} state=offline"),
            *(f"unset node {SISTER} resources_available.foo", "set resource foo flag=h"),
            *("delete resource foo", "delete queue other", f"delete node {SISTER}"),
            f"create node {SISTER}",
        )
        self._side.server.expect(NODE, {"state": "free"}, id=SISTER)

    def configuring(self):
        side = self._side
        side.scheduler.set_sched_config({"round_robin": "true"})
        side.moms[1].signal("-HUP")

    def restarting(self):
        side = self._side
        side.moms[1].stop()
        side.server.expect(NODE, {"state": "down"}, id=SISTER)
        side.moms[1].start()
        side.server.expect(NODE, {"state": "free"}, id=SISTER)
        side.scheduler.restart()

    def restarting_under_a_job(self):
        job = self._submit("-l", f"select=1:host={SISTER}")
        self.qmgr("set server scheduling=false")
        self._side.moms[1].restart()
        self._await(job, job_state="Q")

    def restarting_the_server(self):
        self._submit()
        self._side.server.restart()
        self._side.server.expect(NODE, {"state=free": 3})

    def hook(self, event, body):
        """One run of a hook on each host where it runs."""
        settings = f"event={event},alarm={1 if body == 'overruns' else 30}"
        periodic = event in _PERIODS
        self.qmgr(f"create hook okapi {settings}" + f",freq={_PERIODS.get(event)}" * periodic)
        self.qmgr("set server scheduling=false")
        self._do(
            "qmgr", "-c", "import hook okapi application/x-python default -", stdin=_BODIES[body]
        )
        if periodic:
            self._do("sleep", str(1 + (event == "periodic") * 2 + (body == "overruns")))
        elif job := self._submit(script="true"):
            self._do("qalter", "-N", "renamed", job)
            if not self._do("qrun", "-H", "(headnode:ncpus=1)", job).rc:
                self._side.server.expect(
                    JOB, {"job_state": lambda state: state in "FQH"}, id=job, extend="x"
                )
                self._side.settle()
        self.qmgr("delete hook okapi")


def stories():
    names = [name for name in vars(Story) if name[0] != "_" and name not in ("qmgr", "hook")]
    hooks = [["hook", event, body] for event in _EVENTS.split() for body in _BODIES]
    return [[name] for name in names] + hooks
