"""Sequences of commands over queues, limits, ACLs, arrays, dependencies and three hosts.

A case is input for ``qmgr``, followed by steps such as ``pbsuser1@headnode-m1 qhold -h u %Q0``.
``%Q0`` is the first job in state Q, counting round; besides a state there is ``J`` for the jobs
that aren't over, ``N`` for those not running, ``[`` for subjobs and ``*`` for all. ``owner`` is
that job's owner. A job runs until the step ``exit STATUS JOB``. ``await STATE JOB`` waits for what
takes PBS some seconds, and ``hook EVENT CODE`` installs a hook. A ``qsub`` that ends in ``-`` sends
the job as a script. A step, or a dependency, is left out if there is no such job. After each step
the cluster settles, and what has changed is noted.
"""

import re
import shlex

from differential.comparing import SKIPPED
from differential.topics import sequence_cases, sequence_steps
from ptl.lib.core.constants import JOB, NODE, QUEUE, SERVER
from ptl.lib.core.waiting import wait_until

MOMS = 3
LEAST_COMPARED = 0.9
CASES = sequence_steps.CASES
matrix = sequence_cases.matrix

#: Nothing is routed again unless a case asks, since the two clocks don't keep step.
_SITE = """\
set server flatuid=True,operators=pbsoper@*
create resource seats type=long,flag=q
set node headnode,headnode-m1,headnode-m2 resources_available.mem=4gb
set node headnode resources_available.ncpus=2
set node headnode-m1,headnode-m2 resources_available.ncpus=1
create queue fast queue_type=execution,enabled=True,started=True
create queue slow queue_type=execution,enabled=True,started=True
create queue hub queue_type=route,route_destinations=fast,route_retry_time=3600
create queue gate queue_type=route,route_destinations=slow,route_retry_time=3600
set queue hub,gate enabled=True,started=True
"""
#: PBS kills a shell's children first, so this one must not end just because its ``sleep`` has.
_JOB = "sleep 100000; until [ -e $PBS_JOBID.end ]; do :; done; read n <$PBS_JOBID.end; exit $n"
#: Takes a job's id, status and session, and ends the ``sleep`` that the session began with.
_EXIT = """\
end() {
    read name </proc/$1/comm; [ "$name" = sleep ] && kill $1 && return
    read children </proc/$1/task/$1/children
    for child in $children; do end $child && return; done; false
}
echo "$1" >"$0.end"; until end $2; do [ -d /proc/$2 ] || exit 1; done
"""
_REFERENCE = re.compile(r"%([A-Z*[])(\d)")
_KINDS = {
    "*": lambda job: True,
    "[": lambda job: re.search(r"\[\d", job["id"]),
    "J": lambda job: job["job_state"] != "F" and not _KINDS["["](job),
    "N": lambda job: job["job_state"] in "QHW" and not _KINDS["["](job),
    "R": lambda job: job["job_state"] == "R",
}
#: Whether a total of nothing is listed, and in which unit, depends on the cases before.
_LEFT = re.compile(r"resources_assigned\.\w+ = 0\D*$")
#: PBS doesn't bring these parts of ``depend`` up to date for a rank that has read it before. So the
#: steps, which root watches, leave them out, and a user reads all of it once at the end.
_STALE = re.compile(r"before:[^,]*,?|(before\w+:[^:,]+)[^,]*")
_OF_THE_SERVER = re.compile(r"total_jobs|resources_|default_|max_|queued_|scheduling")
_OF_A_NODE = re.compile(r"state|jobs|queue|resources_assigned")


class _Sequence:
    def __init__(self, side):
        self.side, self.linked = side, False
        self.server, self.jobs, self.shown, self.records = {}, [], {}, 0

    def _pick(self, kind, number):
        def in_state(job):
            return job["job_state"] == kind and not _KINDS["["](job)

        found = list(filter(_KINDS.get(kind, in_state), self.jobs))
        return found[int(number) % len(found)] if found else None

    def _exit(self, job, status):
        if job["job_state"] == "R":
            user, host = job["euser"], job["exec_host"].partition("/")[0]
            argv = ["/bin/sh", "-c", _EXIT, job["id"], status, job["session_id"]]
            assert self.side.raw(user, argv, host=host).rc == 0
            self._await(lambda states: states.get(job["id"]) != "R")

    def _await(self, holds):
        def look():
            self.side.settle()
            found = self.side.server.status(JOB, "job_state", extend="t")
            return holds({job["id"]: job["job_state"] for job in found})

        wait_until(look, 60)

    def _qdel(self, user, argv):
        """Delete a job, and wait for it to end.

        Subjobs end in no fixed order, so the scheduler is kept from giving away the first's CPUs.
        """
        side = self.side
        held = [job for job in self.jobs if job["job_state"] in "RS"]
        ending = [job["id"] for job in held if argv[-1] in (job["id"], job.get("array_id"))]
        pause = len(ending) > 1 and self.server["scheduling"] == "True"
        if pause:
            side.raw("root", ["qmgr", "-c", "set server scheduling=False"])
        answer = side.run(user, argv)
        if not answer["rc"]:
            self._await(lambda states: all(states.get(each, "X") == "X" for each in ending))
        if pause:
            side.settle()
            side.raw("root", ["qmgr", "-c", "set server scheduling=True"])
        return answer

    def _command(self, step):
        named = [self._pick(*each) for each in _REFERENCE.findall(step)]
        who, *argv = shlex.split(_REFERENCE.sub(lambda m: self._pick(*m.groups())["id"], step))
        user, _, host = who.partition("@")
        if user == "owner":
            user = named[0]["Job_Owner"].partition("@")[0] if named else "pbsuser1"
        if argv[0] == "exit":
            return self._exit(named[0], argv[1])
        if argv[0] == "await":
            return self._await(lambda states: states.get(named[0]["id"], "F") == argv[1])
        if argv[0] == "hook":
            self.side.run(user, ["qmgr", "-c", f"create hook site event={argv[1]}"])
            load = ["qmgr", "-c", "import hook site application/x-python default -"]
            return self.side.run(user, load, f"import pbs\ne = pbs.event()\n{argv[2]}\n")
        if argv[0] == "qdel":
            return self._qdel(user, argv)
        script = _JOB * (argv[-1] == "-")
        if argv[0] == "qsub":
            argv[1:] = ["-f", "-koe", *argv[1:], *([] if script else ["--", "/bin/sh", "-c", _JOB])]
        answer = self.side.run(user, argv, script, host or None)
        if "set server" in step:
            self.server = self.side.server.status(SERVER)[0]
        return answer

    def _changes(self, objects):
        """Return the attributes that differ from the last look; ``None`` for what has gone."""
        changes = dict.fromkeys(self.shown.keys() - objects.keys())
        for name, attrs in objects.items():
            old = self.shown.get(name, {})
            new = {key: attrs.get(key) for key in old | attrs if attrs.get(key) != old.get(key)}
            changes |= {name: new} if new else {}
        self.shown = objects
        return changes

    def _masked(self, attrs, wanted=None):
        keys = [key for key in attrs if key != "id" and (not wanted or wanted.match(key))]
        lines = self.side.mask("\n".join(f"{key} = {attrs[key]}" for key in keys))
        return dict(line.split(" = ", 1) for line in lines.splitlines() if not _LEFT.match(line))

    def _look(self):
        side = self.side
        history = self.server.get("job_history_enable") == "True"
        self.jobs = side.server.status(JOB, extend="xt" if history else "t")
        self.jobs.sort(key=lambda job: [int(n) for n in re.findall(r"\d+", job["id"])])
        records = [line for line in side.accounting() if not line.startswith("L;")]  # Hourly.
        fresh, self.records = records[self.records :], len(records)
        # PBS deals with several jobs at once, so only each job's own records have an order.
        fresh.sort(key=lambda line: line.split(";")[1])
        jobs = {side.mask(job["id"]): self._masked(job) for job in self.jobs}
        for job in (job for job in jobs.values() if "depend" in job):
            self.linked = True
            if current := _STALE.sub(r"\1", job.pop("depend")).rstrip(","):
                job["depend"] = current
        return {"jobs": self._changes(jobs), "accounting": fresh}

    def step(self, step):
        if not all(self._pick(*each) for each in _REFERENCE.findall(step)):
            if "-Wdepend" not in step:
                return None
            step = re.sub(r"-Wdepend=\S*", "", step)
        answer = self._command(step)
        if not answer or not answer["rc"] or " qrun " in step:  # Other refusals start nothing.
            self.side.settle()
        before = [job.get("array_id") for job in self.jobs if job["job_state"] == "R"]
        seen = {"step": step, "answer": answer, **self._look()}
        # Which subjob PBS preempts depends on whether a second ended between their starts.
        states = {(job.get("array_id"), job["job_state"]) for job in self.jobs}
        split = any((each, "S") in states and before.count(each) > 1 for each in before if each)
        return SKIPPED if split else seen

    def opening(self, directives):
        answer = self.side.run("root", ["qmgr"], f"{_SITE}{directives}\n")
        self.server = self.side.server.status(SERVER)[0]
        return answer

    def closing(self):
        status = self.side.server.status
        seen = {"server": self._masked(status(SERVER)[0], _OF_THE_SERVER)}
        if self.linked:
            listing = self.side.run("pbsuser", ["qstat", "-fw"])["out"]
            seen["depend"] = re.findall(r"Job Id: .*|depend = .*", listing)
        seen |= {queue["id"]: self._masked(queue) for queue in status(QUEUE)}
        return seen | {node["id"]: self._masked(node, _OF_A_NODE) for node in status(NODE)}


def observe(side, case):
    sequence, seen = _Sequence(side), []
    parts = [(sequence.opening, case[0]), *((sequence.step, step) for step in case[1:])]
    for part in [*parts, (sequence.closing,)]:
        seen.append(side.probe(*part))
        if seen[-1] == SKIPPED:
            break
    return seen
