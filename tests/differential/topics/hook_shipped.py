"""What ``qmgr`` shows of the hooks that come with PBS, alone and beside one of the site's."""

from differential.topics import hook_setting

LEAST_COMPARED = 0.4
_DIRECTIVES = """
    list hook|list hook @default|list hook enabled|list hook pbs_cgroups|list hook mine,pbs_cgroups
    list hook pbs_cgroups event,order|list hook PBS_CGROUPS|print hook mine alarm
    print hook mine|create hook pbs_cgroups|create hook pbs_cgroups event=queuejob
    list hook PBS_power|set hook PBS_power enabled=false|delete hook PBS_power
    create hook PBS_power|export hook PBS_power application/x-config default
    list pbshook|list pbshook PBS_power|set hook pbs_cgroups enabled=false
"""
#: Of these only the status is kept, since they print PBS's script.
_LONG = ["print hook", "print hook pbs_cgroups alarm"]
_LONG += ["export hook pbs_cgroups application/x-python base64"]


def matrix():
    return [[], ["create hook mine event=execjob_begin", "create hook a"]]


def observe(side, case):
    def run(text):
        done = side.run("root", ["qmgr", "-c", text])
        return done | ({"out": bool(done["out"])} if text in _LONG else {})

    hook_setting.qmgr(side, *case)
    texts = [text for line in _DIRECTIVES.strip().splitlines() for text in line.strip().split("|")]
    return {text: side.probe(run, text) for text in texts + _LONG}
