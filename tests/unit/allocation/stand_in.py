"""Stands for the server's ``pbs`` module, as OpenPBS 23.06 has it. It runs on Python 3.6.

As a program, it takes a job through every event of the hook in the file that it is given.
"""

import sys
import time
from types import SimpleNamespace

_UNSET = "run_count stime obittime Exit_status Job_Name User_List group_list Account_Name"


class Rejected(BaseException):
    pass


class Pbs:
    QUEUEJOB, MODIFYJOB, RUNJOB, JOBOBIT, PERIODIC, LOG_WARNING, QTYPE_EXECUTION = range(7)
    ND_DEFAULT_EXCL, ND_FORCE_EXCL, ND_DEFAULT_EXCLHOST, ND_FORCE_EXCLHOST = range(1, 5)
    ND_IGNORE_EXCL = 5
    hold_types = str

    def __init__(self, script):
        self.script = compile(script, "hook", "exec")
        self.log, self.cycles_ended = [], 0
        self.workq = Queue(name="workq", queue_type=self.QTYPE_EXECUTION, partition=None)
        self.workq.resources_default, self.workq.resources_max = {}, {}
        self.node = SimpleNamespace(sharing=0, resources_available={"ncpus": 4, "mem": "1gb"})

    def job(self, job_id, **asked):
        unset = dict.fromkeys(_UNSET.split())
        job = SimpleNamespace(id=job_id, project="bio", euser="amy", queue=self.workq, **unset)
        job.Hold_Types, job.exec_vnode, job.resources_used = "n", "(n1:ncpus=2)", {}
        job.Resource_List = {"ncpus": 2, **asked}
        return job

    def fire(self, kind, job=None, **more):
        event = SimpleNamespace(type=kind, job=job, reject=self.reject, requestor="amy", **more)
        self.event = lambda: event
        exec(self.script, {})
        return job

    def submit(self, job):
        return self.fire(self.QUEUEJOB, job)

    def alter(self, job, **asked):
        self.fire(self.MODIFYJOB, self.job(job.id, **asked), job_o=job)

    def start(self, job):
        self.fire(self.RUNJOB, job)
        job.run_count = (job.run_count or 0) + 1
        return job

    def end(self, job, status, walltime, elapsed=9):
        job.obittime = int(time.time())
        job.stime, job.Exit_status = job.obittime - elapsed, status
        job.resources_used["walltime"] = walltime
        self.fire(self.JOBOBIT, job)

    def reject(self, message):
        raise Rejected(message)

    def server(self):
        return SimpleNamespace(
            vnode=lambda name: self.node,
            resources_default={},
            resources_max={},
            scheduler_restart_cycle=lambda: setattr(self, "cycles_ended", self.cycles_ended + 1),
        )

    def logmsg(self, level, message):
        self.log.append(message)


class Queue(SimpleNamespace):
    def __str__(self):
        return self.name


if __name__ == "__main__":
    with open(sys.argv[1]) as stream:
        pbs = sys.modules["pbs"] = Pbs(stream.read())
    job = pbs.start(pbs.submit(pbs.job("1.h", select="1:ncpus=2", place="excl", walltime="10")))
    pbs.alter(job, walltime="20")
    pbs.end(job, 0, "00:00:05")
    asking = pbs.job("")
    asking.Job_Name = "pbsalloc_balance"
    for step, job in ((pbs.start, pbs.job("2[1].h", walltime="999999")), (pbs.submit, asking)):
        try:
            step(job)
        except Rejected as reason:
            print(reason)
    pbs.fire(pbs.PERIODIC)
    sys.exit("\n".join(pbs.log) or None)
