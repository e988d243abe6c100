"""What comes of the assignments that hooks make to jobs and vnodes."""

import re
import time

from ptl.lib.core.attributes import MANAGER
from ptl.sandbox.hooks.api import constants
from ptl.sandbox.hooks.link import Outcome
from ptl.sandbox.model import logs, schema, values
from ptl.sandbox.model.errors import Code, Refusal, Unmodelled
from ptl.sandbox.model.objects import Attrs, Daemon, Hook, Job, Node, Requester, Run, drop, under
from ptl.sandbox.model.world import World
from ptl.sandbox.server import accounting, jobs, nodes
from ptl.sandbox.server.intake import request

#: What a ``runjob`` hook may change only if it rejects, and only if it accepts.
_IF_REJECTED = ("Execution_Time", "Hold_Types", "project", "depend")
_IF_ACCEPTED = ("Output_Path", "Error_Path")
#: What becomes of the attributes that a hook unsets in a request.
_EMPTIED = {"Job_Name": "none", "project": "_pbs_project_default", "Priority": "0"}
_EMPTIED |= dict.fromkeys(("Account_Name", "Mail_Users", "comment", "Execution_Time"), "")
#: These have a form of their own in a request.
_UNCHECKED = ("executable", "argument_list", "Submit_arguments", "Submit_Host")


def gap(world: World, what: str) -> None:
    world.record(Unmodelled(what))


def plain(world: World, changes: Attrs) -> Attrs:
    """Return a job's changes, unless PBS would read a variable otherwise than it was meant."""
    item = r"""\w[^=,]*=([^\\,'"\n]|\\[\\,'"])*"""
    if not re.fullmatch(rf"{item}(,{item})*", changes.get("Variable_List", "a=")):
        gap(world, "a hook that leaves a comma, a quote or a line's end bare in a variable")
    return changes


def _holds(text: str) -> str:
    return "".join(letter for letter in "suop" if letter in text) or "n"


def in_request(world: World, changes: Attrs, *, new: bool) -> Attrs:
    """Return changes to a request. What a hook unsets reaches the server as an empty value."""
    for key in [key for key, text in changes.items() if not text and key != "queue"]:
        resource = world.resource(key.partition(".")[2])
        if key in _EMPTIED and (new or key != "Execution_Time"):
            changes[key] = _EMPTIED[key]
        elif not resource:
            gap(world, f"a hook that unsets a job's {key}")
        elif resource.name in ("select", "place"):
            world.next_number += new
            raise Refusal(Code.BAD_VALUE, key)
        elif resource.kind == "long" and (new or "h" not in resource.flags):
            changes[key] = "0"
    for key, text in changes.items():
        name, _, named = key.partition(".")
        if name.lower() not in schema.TABLES["job"] or (named and not world.resource(named)):
            raise Unmodelled(f"a hook that sets a job's {key}")
        if key in _UNCHECKED or (key == "Remove_Files" and text.strip("oe")):
            raise Unmodelled(f"a hook that sets a job's {key} to {text!r}")
        if key == "Hold_Types" and text:
            changes[key] = _holds(text)
    return plain(world, changes)


def in_alteration(world: World, who: Requester, job: Job, asked: Attrs, changes: Attrs) -> Attrs:
    """Return a hook's changes with the resources that were asked for, in PBS's order."""
    if select := changes.get("Resource_List.select"):
        try:
            request.resource_value(world, "Resource_List", "select", select)
        except Refusal:
            raise Unmodelled(
                "a modifyjob hook that sets a select which qalter would refuse"
            ) from None
    least = under(world.queues[job.attrs["queue"]], "resources_min")
    for name, text in under(changes, "Resource_List").items():
        if not text and world.kind(name) == "long" and (name in least or "select" not in job.asked):
            raise Unmodelled(f"a modifyjob hook that unsets {name}")
    own = {key: text for key, text in asked.items() if "." in key and key not in changes}
    request.checked(world, {key: text for key, text in own.items() if text}, who.level)
    ranks = {name: rank for rank, name in enumerate(world.resources)}
    both = own | changes
    return {
        k: both[k] for k in sorted(both, key=lambda k: ranks.get(k.lower().partition(".")[2], -1))
    }


def _set_at_runjob(world: World, hook: Hook, job: Job, key: str, text: str) -> None:
    resource = world.resource(key.partition(".")[2])
    if (
        not text
        or key in ("depend", "create_resv_from_job")
        or (job.parent and (resource or key in _IF_REJECTED))
    ):
        gap(world, f"this change to a job's {key} by a runjob hook")
    elif resource and (set(resource.flags) & set("hq") or resource.name in ("select", "place")):
        gap(world, f"a runjob hook that changes a job's {resource.name}")
    else:
        proper = _holds(text) if key == "Hold_Types" else text
        job.attrs |= (changed := request.checked(world, {key: proper}, MANAGER))
        job.asked |= under(changed, "Resource_List")
        shown = time.ctime(int(text)) if key == "Execution_Time" else text
        world.log_job(job, f"'{hook.name}' hook set job's {key} = {shown}")
        if key == "Hold_Types" and job.holds:
            job.attrs["comment"] = f"Job held by '{hook.name}' hook on {time.ctime()}\n"
        if key in ("Hold_Types", "Execution_Time"):
            jobs.settle(world, job)
        else:
            accounting.record(world, "a", job, f"{key}={text}")


def at_runjob(world: World, hook: Hook, job: Job, outcome: Outcome, done: Attrs) -> None:
    """Apply what one hook has set, beyond what is ``done``. That may turn it into a refusal."""
    changes = {k: v for k, v in plain(world, outcome.job).items() if done.get(k) != v}
    done |= changes
    barred = [key for key in _IF_REJECTED if key in changes]
    if outcome.accepted and (barred or outcome.vnodes):
        for key in barred[:1]:
            line = f"Found job '{key}' attribute flagged to be set"
            world.log.write(logs.DEBUG2, "Hook", hook.name, line)
        what = "vnode" if outcome.vnodes else "job"
        why = f"'{hook.name}': cannot modify {what} after runjob request has been accepted."
        world.log.write(logs.DEBUG2, "Hook", hook.name, f"runjob request rejected by {why}")
        raise Refusal(Code.HOOK, text=f"request rejected by filter hook {why}")
    order = _IF_ACCEPTED if outcome.accepted else (*_IF_ACCEPTED[::-1], *_IF_REJECTED)
    for key in sorted(changes, key=lambda key: order.index(key) if key in order else len(order)):
        if key in _IF_ACCEPTED and not outcome.accepted:
            line = f"cannot modify job attribute '{key}' after runjob request has been rejected."
            world.log.write(logs.DEBUG2, "Hook", hook.name, line)
        else:
            _set_at_runjob(world, hook, job, key, changes[key])


def on_mom(world: World, job: Job, run: Run, mom: Daemon, changes: Attrs, event: str) -> None:
    """Apply what a MoM's hook has set on her copy of a job."""
    report = run.reports.setdefault(mom.host, {})
    for key, text in plain(world, changes).items():
        name, _, resource = key.partition(".")
        if name == "resources_used" and world.resource(resource):
            report[resource] = text and values.normal(world.kind(resource), text)
            if not text:
                del report[resource]
        elif key == "Variable_List" and event != "exechost_periodic":
            job.attrs |= {key: text} if mom is run.moms[0] and event != "execjob_end" else {}
        elif key == "Hold_Types" and text and event == "execjob_begin" and mom is run.moms[0]:
            job.attrs[key] = _holds(text)
        else:
            gap(world, f"setting a job's {key} in an {event} hook")


def on_run(world: World, job: Job, run: Run, mom: Daemon, outcome: Outcome, event: str) -> None:
    """Settle what a MoM's hooks ask for the run, unless on PBS that races with the job."""
    asked = outcome.delete or outcome.rerun
    if event == "execjob_epilogue":
        run.forced_again |= outcome.rerun
        outcome.delete |= not (outcome.accepted or outcome.rerun or outcome.error or outcome.alarm)
    elif asked and (outcome.accepted or event == "execjob_end"):
        gap(world, f"rerun() or delete() in an {event} hook that does not stop the job")
    elif event == "execjob_prologue" and outcome.delete:
        job.attrs["jobdir"] = world.layout.home(job.attrs["euser"])
    elif event == "execjob_begin" and not outcome.accepted and run.reports.get(mom.host):
        gap(world, "resources_used from a hook that rejects the job")


def _set_on_vnode(world: World, node: Node, key: str, text: str, held: Attrs) -> None:
    name, _, resource = key.partition(".")
    if key == "state" and text in ("0", "1"):
        nodes.set_state(node, "=", "offline" if int(text) else "free")
    elif key == "sharing" and text in map(str, constants.SHARING.values()):
        held[key] = next(word for word, code in constants.SHARING.items() if code == int(text))
    elif key in ("comment", "Priority") or (name == "resources_available" and resource):
        whole = key == "Priority" or getattr(world.resource(resource), "kind", "") == "long"
        if not text and whole and held is node.own:
            text = "0"
        if resource and text:
            text = request.resource_value(world, name, resource, text)[1]
        drop(node.own, key)
        drop(node.reported, key)
        held |= {key: text} if text else {}
    else:
        raise Unmodelled(f"a hook that sets a vnode's {key} to {text!r}")


def on_vnodes(world: World, daemon: Daemon, changed: dict[str, Attrs]) -> None:
    """Apply a hook's changes. The server's count as a manager's, and a MoM's as her report."""
    for name, changes in changed.items():
        if (node := world.nodes.get(name)) is None:
            gap(world, "vnodes that hooks create")
        elif changes and daemon.kind == "mom" and node.mom is not daemon:
            gap(world, "a hook that changes another MoM's vnode")
        elif changes:
            for key, text in changes.items():
                try:
                    held = node.reported if daemon.kind == "mom" else node.own
                    _set_on_vnode(world, node, key, text, held)
                except (Unmodelled, Refusal) as error:
                    gap(world, str(error) if isinstance(error, Unmodelled) else f"a hook's {key}")
            node.refresh()
            world.want_cycle()
