"""What the server reports about each kind of object, to a requester of a given rank."""

from collections import Counter
from collections.abc import Iterable

from ptl.lib.core.attributes import MANAGER
from ptl.sandbox.model import schema, values
from ptl.sandbox.model.objects import Attrs, Job, Node
from ptl.sandbox.model.world import World
from ptl.sandbox.mom import usage
from ptl.sandbox.server import arrays

_STATES = ("Transit", "Queued", "Held", "Waiting", "Running", "Exiting", "Begun")


def _shown(kind: str, attrs: Attrs, level: int) -> Attrs:
    return {key: attrs[key] for key in schema.listed(kind, tuple(attrs), level)}


def _counts(jobs: Iterable[Job]) -> Attrs:
    letters = Counter(job.attrs["job_state"].replace("S", "R") for job in jobs)
    states = "".join(f"{state}:{letters[state[0]]} " for state in _STATES)
    return {"total_jobs": str(letters.total()), "state_count": states}


def server(world: World, level: int = MANAGER) -> Attrs:
    state = "Active" if world.server["scheduling"] == "True" else "Idle"
    if world.cycling:
        state = "Scheduling"
    known = (each for job in world.jobs.values() for each in arrays.on_record(job))
    attrs = world.server | _counts(known) | {"server_state": state}
    return _shown("server", attrs, level)


def sched(world: World, level: int = MANAGER) -> Attrs:
    busy = world.cycling or world.cycle_wanted.is_set()
    state = ("scheduling" if busy else "idle") if world.scheduler.pid else "down"
    return _shown("sched", world.sched | {"state": state}, level)


def queue(world: World, name: str, level: int = MANAGER) -> Attrs:
    attrs = world.queue(name)
    name = name.partition("@")[0]
    known = (each for job in world.live_jobs() for each in arrays.on_record(job))
    attrs = attrs | _counts(j for j in known if j.attrs["queue"] == name and j.state != "X")
    if any(node.attrs.get("queue") == name for node in world.nodes.values()):
        attrs["hasnodes"] = "True"
    return _shown("queue", attrs, level)


def node(world: World, vnode: Node, level: int = MANAGER) -> Attrs:
    attrs = vnode.attrs | {"state": vnode.state}
    for resource in world.resources.values():
        name = resource.name
        if resource.consumable and (resource.builtin or name in vnode.assigned):
            amount = values.written(resource.kind, vnode.assigned.get(name, 0))
            attrs[f"resources_assigned.{name}"] = amount
    if slots := sorted(vnode.listed(), key=lambda slot: slot[0]):
        attrs["jobs"] = ", ".join(f"{job_id}/{cpu}" for cpu, job_id in slots)
    return _shown("node", attrs, level)


def job(world: World, subject: Job, level: int = MANAGER, *, listed: bool = False) -> Attrs:
    (subject.parent or subject).was_shown = True
    attrs = arrays.shown(subject, listed=listed)
    if subject.run and "jobdir" in attrs and subject.state != "E":
        attrs = attrs | usage.so_far(world, subject, subject.run)
    return _shown("job", attrs, level)
