"""What comes of a hook: the command's answer, the job, the vnode, accounting and log lines.

A case is an event, a list of actions and an ending. Each action is one probe, on a job of its own.
Record it with ``-k recorded``: the rest is slow, since it waits for MoMs.
"""

import json
import re
import time

from differential.topics import hook_setting
from differential.topics.hook_setting import ON_MOM, carry_on, until

LEAST_COMPARED = 0.6
#: Does what a file says, once.
_HOOK = """
import os, sys, time, pbs
e, s = pbs.event(), pbs.server()
if os.path.exists(ORDERS):
    with open(ORDERS) as file:
        orders = file.read()
    os.remove(ORDERS)
    j = e.job if hasattr(e, "job") else [None, *getattr(e, "job_list", {}).values()][-1]
    r = j and j.Resource_List
    v = e.vnode_list["headnode"] if hasattr(e, "vnode_list") else s.vnode("headnode")
    exec(orders)
"""
_REQUEST = r"""
r["walltime"] = pbs.duration("20:00"); r["cput"] = 90; r["site"] = "a b"
r["my_long"] = 2.9; r["my_float"] = 2; r["my_size"] = pbs.size(2048); r["my_boolean"] = False
r["my_string"] = "x"; r["my_string_array"] = "x,y"; r.SOFTWARE = pbs.software("z")
r["walltime"] = r["my_long"] = r["site"] = None; r["my_string"] = ""
r["my_float"] = r["my_size"] = r["my_boolean"] = r["my_string_array"] = None
r["ncpus"] = None
r["per_host"] = None
r["mem"] = r["vmem"] = r["arch"] = None
r["nodes"] = None
r["place"] = None
r["walltime"] = 36000
r["select"] = pbs.select("2:ncpus=1:mem=1mb"); r["place"] = pbs.place("scatter")
r["select"] = pbs.select("1:widgets=1")
r["select"] = None
r["ncpus"] = 3
r["nodect"] = 3
r["my_long"] = -1
r["pmem"] = pbs.size("1gb")
j.Job_Name = "other"; j.Account_Name = "a b"; j.project = "p"; j.Priority = -5; j.comment = "hi"
j.Job_Name = j.Account_Name = j.project = j.Priority = j.Mail_Users = j.comment = None
j.Execution_Time = None
j.Rerunable = None
j.Hold_Types = None
j.Join_Path = pbs.join_path("eo"); j.Keep_Files = pbs.keep_files("eo"); j.Rerunable = True
j.Mail_Points = pbs.mail_points("eb"); j.Mail_Users = pbs.email_list("c@d"); j.umask = 27
j.Output_Path = "headnode:/tmp/o"; j.Error_Path = "/tmp/e"
j.Output_Path = None
j.Hold_Types = pbs.hold_types("us")
j.Execution_Time = time.time() + 9999
j.depend = pbs.depend("afterok:" + next(s.jobs()).id)
j.Variable_List["C"] = "3"; j.Variable_List["A"] = None; j.Variable_List["B"] = 2
j.Variable_List["C"] = "a\\,b c"; del j.Variable_List["A"]
j.Variable_List["C"] = "a,b"
j.queue = s.queue("side")
j.queue = s.queue("nowhere")
j.array_indices_submitted = pbs.range("1-3")
j.run_count = 3
j.User_List = pbs.user_list("pbsuser1")
j.group_list = pbs.group_list("tstgrp05")
j.Remove_Files = "x"
j.eligible_time = 5
j.sched_hint = 1
"""
_RUN = r"""
r["walltime"] = pbs.duration("20:00"); r["my_long"] = 8
r["ncpus"] = 1
r["site"] = None
j.Output_Path = "headnode:/tmp/o"; j.Error_Path = "headnode:/tmp/e"
j.Variable_List["C"] = "3"
j.Hold_Types = pbs.hold_types("u")
j.Hold_Types += pbs.hold_types("o") if str(j.Hold_Types) != "n" else "n"
j.Execution_Time = int(time.time()) + 9999
j.project = "p"
"""
_ON_MOM = r"""
pass
j.resources_used["my_long"] = 3; j.resources_used["my_size"] = pbs.size("1k")
j.resources_used["my_boolean"] = True; j.resources_used["my_float"] = 0.5
j.resources_used["my_string"] = "a b"; j.resources_used["my_string_array"] = "a,b"
j.resources_used["widgets"] = 3
j.Variable_List["C"] = "3"
j.Hold_Types = pbs.hold_types("s"); j.rerun()
j.Hold_Types = pbs.hold_types("u")
j.comment = "hi"
r["walltime"] = 100
j.rerun()
j.delete()
"""
_ENDINGS = r"""
sys.exit(3)
e.reject()
e.reject("why", 7)
e.reject("two\nlines")
1 / 0
raise KeyError
j.Job_name = "x"
pbs.logmsg(pbs.LOG_ERROR, "probe says"); pbs.logmsg(pbs.EVENT_DEBUG3, "probe whispers")
pbs.logjobmsg("7.elsewhere", "probe says"); pbs.logmsg(pbs.EVENT_FORCE, "probe insists")
exec("try: e.accept()\nexcept: e.reject('caught')")
exec("try: e.reject('no')\nexcept: e.accept()")
exec("try: e.reject('no')\nexcept: pass")
s.scheduler_restart_cycle()
"""
_VNODE = r"""
v.state = pbs.ND_OFFLINE
v.state = pbs.ND_FREE
v.comment = "hi"; v.resources_available["my_long"] = 5; v.resources_available["ncpus"] = 7
v.sharing = pbs.ND_FORCE_EXCL
v.Priority = 9; v.resources_available["my_long"] = None
v.comment = None
s.vnode("headnode").comment = "elsewhere"
e.vnode_list["new"] = pbs.vnode("new")
"""
_ALARM = r"""
time.sleep(3)
"""
_MEMORY = r"""
pbs.kept = sys.kept = 1; os.environ["KEPT"] = "1"
e.reject(str([hasattr(pbs, "kept"), hasattr(sys, "kept"), "KEPT" in os.environ]))
"""
#: For a first hook to do, before ``_SECOND`` runs.
_CHAIN = r"""
j.Variable_List["C"] = 3
r["walltime"] = 90; r["my_long"] = None
j.resources_used["my_long"] = 3
e.reject("first")
"""
_SECOND = """
import os, traceback, pbs
j = pbs.event().job
seen = [j.Variable_List.get("C"), j.Resource_List["walltime"], j.Resource_List["my_long"]]
seen += [j.resources_used["my_long"], open(pbs.hook_config_filename).read()]
try:
    j.Resource_List["mem"] > pbs.size("x")
except TypeError:
    seen += traceback.format_exc().splitlines()[1:2]
pbs.logmsg(pbs.LOG_DEBUG, f"probe {seen} {pbs.event().hook_name} {pbs.hook_config_filename}")
"""
_ACTIONS = {"request": _REQUEST, "run": _RUN, "mom": _ON_MOM, "endings": _ENDINGS}
_ACTIONS |= {"alarm": _ALARM, "memory": _MEMORY, "vnode": _VNODE, "chain": _CHAIN}
_ACCEPT, _REJECT = "e.accept()", "e.reject('probe objects')"


_RECORDED = {"queuejob request", "queuejob memory", "runjob run", "runjob endings", "runjob chain"}


def matrix():
    for case in _cases():
        yield case | ({"recorded": 1} if "{event} {actions}".format(**case) in _RECORDED else {})


def _cases():
    def cases(events, actions, endings=(_ACCEPT,)):
        return [{"event": e, "actions": actions, "then": t} for e in events for t in endings]

    both = (_ACCEPT, _REJECT)
    yield from cases(["queuejob", "modifyjob"], "request")
    yield from cases(["runjob"], "run", both)
    yield from cases([*ON_MOM, "exechost_periodic"], "mom", both)
    yield from cases(["queuejob", "runjob", "execjob_begin"], "chain")
    for actions in ("endings", "alarm"):
        yield from cases(hook_setting.EVENTS, actions, ["pass"])
    yield from cases(["queuejob", "periodic", "execjob_begin"], "memory", ["pass"])
    yield from cases(["runjob", "periodic", "execjob_begin", "exechost_periodic"], "vnode", both)


def _attributes(done):
    return dict(re.findall(r"^ +(\S+) = (.*)", done["out"].replace("\n\t", ""), re.MULTILINE))


def _lines(side, folder):
    """Return a log's lines about the hook's run, and those that it wrote."""
    lines = [
        line
        for line in side.log(folder)
        if re.search(r"probe\b(?!\.)|Python script|_hook(_alarm)?;", line)
    ]
    return [
        line
        for line in lines
        if not re.search(r";will run on|;execve |at request of|ran successfully", line)
    ]


def observe(side, case):
    event, orders = case["event"], f"{side.server.pbs_conf['PBS_HOME']}/spool/orders"
    periodic = event.endswith("periodic")
    hook_setting.prepare(side)
    hook_setting.qmgr(side, "set server log_events=2047")
    side.moms[0].add_config({"$logevent": "2047"})
    side.run("pbsuser1", ["qsub", "-f", "-h", "--", "/bin/true"])
    settings = ", alarm=1" * (case["actions"] == "alarm") + ", freq=1" * (
        event == "exechost_periodic"
    )
    hook_setting.install(side, event, f"ORDERS = {orders!r}{_HOOK}", settings=settings)
    if case["actions"] == "chain":
        hook_setting.install(side, event, _SECOND, "second", ", order=2")
        load = "import hook second application/x-config default -"
        side.run("root", ["qmgr", "-c", load], "{}")
        side.settle()
    folder = "mom_logs" if event.startswith("exec") else "server_logs"

    def attempt(action):
        side.settle()
        lines, records = len(_lines(side, folder)), len(side.accounting())

        def order(text=f"{action}\n{case['then']}"):
            side.run("root", ["sh", "-c", 'cat > "$0.new" && mv "$0.new" "$0"', orders], text)

        def taken():
            return side.run("root", ["test", "-e", orders])["rc"]

        if case["actions"] == "vnode" and not periodic:
            side.run("root", ["pbsnodes", "-r", "headnode"])
        job, said = hook_setting.provoke(side, event, order, "full")
        try:
            if event not in ("queuejob", "modifyjob", "runjob"):
                until(taken)
                if periodic:  # One run is over when the next has begun.
                    order("pass")
                    until(taken)
                time.sleep(1.5 * (case["actions"] == "alarm"))
                side.settle()
            if event == "exechost_periodic" and 'resources_used["my_' in action:
                until(
                    lambda: "used.my_" in side.run("root", ["qstat", "-fw", job])["out"],
                    patience=130,
                )
            seen = {"said": said, "log": _lines(side, folder)[lines:]}
            if periodic:  # It has run with nothing to do, too.
                seen["log"] = [
                    x for x in seen["log"] if not re.search("(started|finished|accepted)$", x)
                ]
            seen["accounting"] = [x for x in side.accounting()[records:] if x[0] in "aA"]
            ends = (x for x in side.accounting()[records:] if job and x[0] in "ER")
            seen["ends"] = [[x[0], *re.findall(r"Exit_status=\S+", x)] for x in ends]
            if job:
                seen["job"] = _attributes(side.run("root", ["qstat", "-xfw", job]))
            if case["actions"] == "vnode":
                node = _attributes(side.run("root", ["pbsnodes", "-v", "headnode"]))
                seen["node"] = {
                    k: v
                    for k, v in node.items()
                    if not re.match("pcpus|last_|resources_assigned", k)
                }
            # A probe that is not modelled may or may not use up a job's number.
            return json.loads(
                re.sub(r"\d+(?=(\[\])?\.headnode)|(?<=\.[oe])\d+", "N", json.dumps(seen))
            )
        finally:
            if job:
                carry_on(side, "root", ["qdel", "-W", "force", job])

    actions = _ACTIONS[case["actions"]].strip().splitlines()
    return {action: side.probe(attempt, action) for action in actions}
