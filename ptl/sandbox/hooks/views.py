"""The server's objects as its own hooks see them, and as a MoM's hooks do."""

import functools
import html
import re
from collections.abc import Callable
from typing import Any

from ptl.lib.core.hostnames import short_name
from ptl.sandbox.hooks.api import constants
from ptl.sandbox.hooks.link import Event, View
from ptl.sandbox.layout import VERSION
from ptl.sandbox.model import values
from ptl.sandbox.model.errors import Unmodelled
from ptl.sandbox.model.objects import Attrs, Daemon, Job, Node, Run, drop
from ptl.sandbox.model.world import World
from ptl.sandbox.mom import usage
from ptl.sandbox.mom.files import JobFiles
from ptl.sandbox.server import status

#: What a MoM is told of a job, besides the resources with the flag ``m`` and ``place``.
_SENT = """
    Job_Name Job_Owner queue server Account_Name Checkpoint Error_Path exec_vnode group_list
    Join_Path Keep_Files Output_Path Remove_Files schedselect Shell_Path_List sandbox stagein
    stageout Variable_List euser egroup hashname umask run_count executable argument_list array_id
    array_index project run_version tolerate_node_failures Submit_Host mtime
"""
_BLANKS = ("Submit_arguments", "comment", "array_state_count")
#: For at least this long, a sister has measured nothing.
_FIRST_POLL_SECONDS = 2
#: The state and substate that a MoM gives a job in each event.
_STATES = {
    "execjob_begin": ("T", "0"),
    "execjob_prologue": ("R", "41"),
    "execjob_epilogue": ("E", "50"),
    "execjob_end": ("E", "58"),
    "exechost_periodic": ("R", "42"),
}


def _ports(exec_host: str, world: World) -> str:
    slots = (slot.partition("/") for slot in exec_host.split("+"))
    return "+".join(f"{world.layout.find_host(h) or h}:15002/{cpus}" for h, _, cpus in slots)


def as_sent(attrs: Attrs) -> View:
    """Return a job's attributes in the form that ``qsub`` sends, which ``qstat`` does not show."""
    view: View = dict(attrs)
    if program := attrs.get("executable"):
        view["executable"] = re.sub("</?jsdl-hpcpa:Executable>", "", program)
    if (line := attrs.get("Submit_arguments")) and not line.startswith("<jsdl"):
        words = (html.escape(word, quote=False) for word in line.split(" "))
        joined = "".join(f"<jsdl-hpcpa:Argument>{word}</jsdl-hpcpa:Argument>" for word in words)
        # An argument that held a blank has left one in some other attribute.
        others = (text for key, text in attrs.items() if key not in _BLANKS)
        view["Submit_arguments"] = None if any(" " in text for text in others) else joined
    return view


def job(world: World, subject: Job, *, remote: bool = False) -> View:
    """Return a job as the server holds it, or as it reports it to a MoM's hook."""
    view: View = {"id": subject.id, **as_sent(status.job(world, subject))}
    ran = "run_version" in view
    if exec_host := view.get("exec_host"):
        view["exec_host2"] = _ports(exec_host, world)
    if remote:
        view.pop("exec_host2", None)
    else:
        view |= {"hop_count": "1", "eligible_time": "00:00:00", "sample_starttime": view["ctime"]}
        view |= {"job_kill_delay": str(subject.kill_delay)} if ran else {}
    return view


def vnode(world: World, node: Node, *, remote: bool = False) -> View:
    view: View = {"name": node.name, **status.node(world, node), "ntype": "0"}
    view["state"] = str(sum(constants.NODE_STATES[word] for word in node.state.split(",")))
    view["sharing"] = str(constants.SHARING[node.attrs["sharing"]])
    return view if remote else view | {"license_info": None, "topology_info": None}


def listed_vnode(world: World, node: Node) -> View:
    """Return a vnode as a periodic hook's ``vnode_list`` has it."""
    view = vnode(world, node, remote=True)
    return {key: text for key, text in view.items() if key not in ("Port", "pbs_version")}


def _server(world: World, *, remote: bool) -> View:
    view: View = {"name": world.name, **status.server(world)}
    return view if remote else view | {"server_state": "0", "has_runjob_hook": None}


def _queue(world: World, name: str) -> View:
    inside = (each for each in _jobs(world, remote=False) if each.attrs["queue"] == name)
    total = sum(each.state != "F" for each in inside)
    return {"name": name, **status.queue(world, name), "total_jobs": str(total)}


def _jobs(world: World, *, remote: bool) -> list[Job]:
    """The server's own list holds its history, and the subjobs that are running."""
    if remote:
        return list(world.live_jobs())
    return [*world.jobs.values(), *(each for each in world.running.values() if each.parent)]


def _look(world: World, remote: bool, kind: str, name: str) -> Any:
    if remote and not (world.daemon.pid and world.daemon.awake.is_set()):
        world.record(Unmodelled("a MoM's hook that asks a server which is not running"))
    if kind == "job":
        found = world.find_job(name)
        if found and found.parent and not found.run and not remote:
            found = found.parent
        gone = not found or (remote and found.state == "F")
        return None if gone or not found else job(world, found, remote=remote)
    if kind == "queue":
        return _queue(world, name) if name in world.queues else None
    if kind == "vnode":
        return vnode(world, world.nodes[name], remote=remote) if name in world.nodes else None
    if kind == "host":
        return name == "localhost" or world.layout.find_host(name)
    if kind == "server":
        return _server(world, remote=remote)
    if kind == "jobs":
        return [j.id for j in _jobs(world, remote=remote) if name in ("", j.attrs["queue"])]
    names = {"queues": list(world.queues), "vnodes": list(world.nodes), "resvs": []}
    return world.name if kind == "server name" else names[kind]


def _unassigned(kind: str, view: Any) -> Any:
    """PBS counts a job against its vnodes, queue and server only once her MoM has taken it."""
    if view and kind in ("server", "queue", "vnode"):
        drop(view, "resources_assigned")
        view["resources_assigned.*"] = None
    return view


def _uncounted(kind: str, view: Any) -> Any:
    """PBS has already made a job of the subjob that it is about to run."""
    return view | {"total_jobs": None} if view and kind == "queue" else view


def looker(world: World, event: Event) -> Callable[[str, str], Any]:
    """Return what answers a hook's questions. For a periodic hook, time stands still."""
    look = functools.partial(_look, world, event.on_mom)
    if event.name == "execjob_begin":
        return lambda kind, name: _unassigned(kind, look(kind, name))
    if event.name == "runjob" and event.job and "array_id" in event.job:
        return lambda kind, name: _uncounted(kind, look(kind, name))
    if event.name != "periodic":
        return look
    asked = [(kind, "") for kind in ("server", "jobs", "queues", "vnodes")]
    asked += [("jobs", name) for name in world.queues]
    asked += [(kind, name) for kind in ("job", "queue", "vnode") for name in look(f"{kind}s", "")]
    then = {question: look(*question) for question in asked}
    return lambda kind, name: then[kind, name] if (kind, name) in then else look(kind, name)


def job_on_mom(world: World, subject: Job, run: Run, mom: Daemon, event: str) -> View:
    """Return a job as one of its MoMs knows it: with her own usage, not the total."""
    attrs, first = subject.attrs, mom is run.moms[0]
    view: View = {
        "id": subject.id,
        **as_sent({key: attrs[key] for key in _SENT.split() if key in attrs}),
    }
    for name, text in subject.resources.items():
        known = world.resource(name)  # A job's end hooks can outlast a resource.
        if name == "place" or (known and "m" in known.flags and name != "nodect"):
            view[f"Resource_List.{name}"] = text
    view["job_state"], view["substate"] = _STATES[event]
    view["exec_host2"] = _ports(attrs.get("exec_host", ""), world)
    view |= {"job_kill_delay": str(subject.kill_delay), "cookie": None}
    used: View = dict(run.reports.get(mom.host, {}))
    if event == "execjob_begin" and not first:
        used.setdefault("walltime", "00:00:00")
    files = JobFiles(world, subject, run)
    if event != "execjob_begin":
        view |= {key: attrs[key] for key in ("stime", "Exit_status") if key in attrs}
    if event == "execjob_prologue":
        lists = ("failed_mom_list", "succeeded_mom_list")
        view |= dict.fromkeys(lists, "" if len(run.moms) == 1 else None)
    elif event == "execjob_end" or run.started:
        measured = usage.measured(world, subject, run)
        polled = run.walltime > _FIRST_POLL_SECONDS or event == "exechost_periodic"
        used = (measured if first else dict.fromkeys(measured if polled else ())) | used
        view |= {"session_id": str(run.session) if run.session else None, "jobdir": files.home}
    view |= {f"resources_used.{name}": text for name, text in used.items()}
    if not first:
        view["Variable_List"] = f"{attrs['Variable_List']},PBS_NODEFILE={files.node_file}"
        view |= dict.fromkeys(("job_state", "substate", "session_id", "stime", "jobdir"))
    files.letters = "oe"  # She names both files, even if the streams are joined.
    for key, letter in (("_stdout_file", "o"), ("_stderr_file", "e")):
        view[key] = "" if event == "execjob_begin" else files.stream(letter)
    return view | ({"_msmom": "True"} if first else {})


def _natural(mom: Daemon) -> View:
    own = mom.vnodes.get(short_name(mom.host), {})
    kept = ("pcpus", *(f"resources_available.{name}" for name in ("ncpus", "mem", "arch")))
    return {"pbs_version": VERSION, **{key: own[key] for key in kept if key in own}}


def in_order(listed: dict[str, View]) -> dict[str, View]:
    """Return jobs or vnodes in the order in which a MoM lists them."""
    return {name: listed[name] for name in sorted(listed, key=lambda name: f"{name}.")}


def vnodes_of_job(run: Run, mom: Daemon) -> dict[str, View]:
    """Return a job's vnodes as a MoM lists them: little but what the job has of each."""
    listed: dict[str, View] = {}
    for node, amounts in run.shares:
        view = listed.setdefault(node.name, {"name": node.name})
        view["resources_assigned.host"] = node.mom.host
        for name, kind in (("ncpus", "long"), ("mem", "size")):
            key, more = f"resources_assigned.{name}", values.written(kind, amounts.get(name, 0))
            view[key] = values.add(kind, view.get(key), more)
    if (name := short_name(mom.host)) in listed:
        listed[name] |= _natural(mom)
    return in_order(listed)


def vnodes_of_mom(mom: Daemon) -> dict[str, View]:
    """Return a MoM's vnodes as her own definitions give them."""
    listed: dict[str, View] = {name: {"name": name, **attrs} for name, attrs in mom.vnodes.items()}
    for view in listed.values():
        if sharing := view.get("sharing"):
            view["sharing"] = str(constants.SHARING[sharing])
    listed.setdefault(name := short_name(mom.host), {"name": name}).update(_natural(mom))
    return in_order(listed)
