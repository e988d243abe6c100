"""What the topics about hooks share: a cluster with things to look at, and a way to each event."""

import base64
import re
import time

from differential.comparing import SKIPPED
from ptl.lib.core.errors import NotModelled

ON_SERVER = ["queuejob", "modifyjob", "runjob", "jobobit", "periodic"]
ON_MOM = ["execjob_begin", "execjob_prologue", "execjob_epilogue", "execjob_end"]
EVENTS = [*ON_SERVER, *ON_MOM, "exechost_periodic"]

_TYPES = {"long": "3", "float": "1.5", "size": "2mb", "boolean": "true", "string": "a"}
_TYPES["string_array"] = "b"
_SETUP = [
    "set server scheduling=false, job_history_enable=true, managers=pbsmgr@*, comment=hello",
    *(f"create resource my_{kind} type={kind}" for kind in _TYPES),
    "create resource per_host type=long, flag=nh",
    "set server resources_max.walltime=9:00:00, resources_available.my_long=9",
    'set server max_run="[o:PBS_ALL=9]", max_run_res.ncpus="[u:PBS_GENERIC=8]"',
    'set queue workq Priority=5, resources_default.my_string=q, max_queued="[u:ann=3]"',
    'set queue workq max_queued+="[o:PBS_ALL=9]", acl_users="ann,bob", resources_min.ncpus=1',
    "create queue in queue_type=route, route_destinations=workq, enabled=true",
    "create queue side queue_type=execution, enabled=true, started=true",
    "set node headnode resources_available.ncpus=4, resources_available.mem=4gb, Priority=2",
    "set node headnode resources_available.per_host=2, comment=fine",
]
#: The options of a job that asks for nothing, of one that asks for much, and of an array.
OPTIONS = {
    "bare": "",
    "full": f"""
        -N name -A account -P project -p 7 -r n -j oe -m n -M ann,bob -q workq -k n -S /bin/sh
        -o out -v A=1,B=two -W umask=22 -W group_list=tstgrp00 -u pbsuser -l walltime=300,site=x
        -l select=1:ncpus=2:mem=1GB:per_host=1 -l place=pack
        -l {",".join(f"my_{kind}={value}" for kind, value in _TYPES.items())}
    """,
    "array": "-J 1-2 -l ncpus=1,mem=10mb,cput=1:00",
}
_ALTERATIONS = {
    "bare": ["-N", "new"],
    "full": ["-l", "my_long=4,walltime=10:00", "-p", "1", "-r", "y"],
    "array": ["-p", "2"],
}
_PLACES = {
    "bare": "(headnode:ncpus=1)",
    "full": "(headnode:ncpus=2:mem=1048576kb:per_host=1)",
    "array": "(headnode:ncpus=1:mem=10240kb)",
}


def carry_on(side, user, argv, stdin=""):
    """Run a command. What is not modelled still counts for the probe that is under way."""
    try:
        return side.run(user, argv, stdin, env={"PATH": "/usr/bin:/bin"})
    except NotModelled:
        return SKIPPED


def qmgr(side, *lines):
    done = side.run("root", ["qmgr"], "".join(f"{line}\n" for line in lines))
    assert not done["err"], done


def prepare(side):
    qmgr(side, *_SETUP)


def install(side, event, body, name="probe", settings=""):
    sent = f"{side.moms[0].pbs_conf['PBS_HOME']}/mom_priv/hooks"
    settings += ", freq=1" * (event == "periodic")
    qmgr(side, f"create hook {name} event={event}{settings}")
    if event.startswith("exec"):
        until(lambda: "per_host" in contents(side, f"{sent}/resourcedef"))
    load = ["qmgr", "-c", f"import hook {name} application/x-python base64 -"]
    done = carry_on(side, "root", load, base64.encodebytes(body.encode()).decode())
    assert done == SKIPPED or not done["rc"], done
    if event.startswith("exec"):
        contents(side, f"{sent}/{name}.PY")


def contents(side, path):
    """Wait for a file to have something in it, and return that."""

    def read():
        done = carry_on(side, "root", ["cat", path])
        return done != SKIPPED and done["out"]

    return until(read, lambda: side.log("mom_logs"))


def until(condition, evidence=list, patience=20):
    deadline = time.monotonic() + patience
    pause = 0.02
    while not (answer := condition()):
        assert time.monotonic() < deadline, evidence()
        time.sleep(pause)
        pause = min(pause * 1.5, 2)
    return answer


def provoke(side, event, hook, shape="bare"):
    """Bring a job to an event, calling ``hook`` just before. Return its id, and the last answer."""
    ends = event in ("jobobit", "execjob_epilogue", "execjob_end")
    program = ["/bin/true"] if ends else ["/bin/sleep", "999"]
    if event == "queuejob":
        hook()
    said = carry_on(side, "pbsuser", ["qsub", "-f", *OPTIONS[shape].split(), "--", *program])
    found = said != SKIPPED and re.match(r"(\d+)(\[\])?", said["out"])
    job = found and side.job(int(found[1])) + (found[2] or "")
    if event == "queuejob":
        return job, said
    if not event.endswith("periodic"):
        hook()
    if event == "modifyjob":
        return job, carry_on(side, "pbsuser", ["qalter", *_ALTERATIONS[shape], job])
    said = carry_on(side, "root", ["qrun", "-H", _PLACES[shape], job.replace("[]", "[1]")])
    if event.endswith("periodic"):
        side.settle()
        hook()
    return job, said


def answers_file(side):
    path = f"{side.server.pbs_conf['PBS_HOME']}/spool/answers"
    side.raw("root", ["rm", "-f", path])
    return path
