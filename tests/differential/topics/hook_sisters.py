"""What each MoM's hooks see of a job that has two hosts."""

import re

from differential.topics import hook_setting

MOMS = 2
_PLACE = "(headnode:ncpus=1:mem=1024kb)+(headnode-m1:ncpus=1:mem=2048kb)"
_HOOK = """
import pbs
e = pbs.event()
CHANGING = ("session_id", "cookie", "pcpus", "resources_used", "resources_available")
def say(label, thing):
    for name in thing.attributes:
        try:
            value = getattr(thing, name)
            if name in CHANGING:
                value = sorted(value.keys()) if name[0] == "r" else type(value)
        except Exception:
            value = "(not modelled)"
        if name[0] != "_":
            pbs.logmsg(pbs.LOG_DEBUG, f"saw {label}.{name} = {value}")
say("job", e.job)
calls = e.job.in_ms_mom(), e.job.stdout_file(), list(e.vnode_list)
pbs.logmsg(pbs.LOG_DEBUG, f"saw calls = {calls}")
for name, vnode in e.vnode_list.items():
    say(name, vnode)
"""


def matrix():
    return hook_setting.ON_MOM


def observe(side, event):
    def run():
        hook_setting.prepare(side)
        hook_setting.install(side, event, _HOOK)
        side.settle()
        asked = "select=1:ncpus=1:mem=1mb+1:ncpus=1:mem=2mb,place=scatter,walltime=99"
        side.run("pbsuser", ["qsub", "-f", "-l", asked, "--", "/bin/true"])
        hook_setting.carry_on(side, "root", ["qrun", "-H", _PLACE, side.job(0)])
        done = ["qstat", "-xf", side.job(0)]
        hook_setting.until(
            lambda: "job_state = F" in str(hook_setting.carry_on(side, "root", done))
        )

    side.probe(run)
    seen = {}
    for host in ("headnode", "headnode-m1"):
        for line in side.log("mom_logs", host):
            if found := re.search(";saw (.*?) = (.*)", line):
                seen[f"{host}: {found[1]}"] = found[2]
    return seen
