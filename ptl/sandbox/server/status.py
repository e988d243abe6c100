"""What the server reports about each kind of object, to a requester of a given rank."""

from collections import Counter
from collections.abc import Iterable

from ptl.lib.core.attributes import MANAGER
from ptl.sandbox.model import schema, values
from ptl.sandbox.model.objects import Attrs, Job, Node
from ptl.sandbox.model.world import World
from ptl.sandbox.mom import usage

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
    attrs = world.server | _counts(world.jobs.values()) | {"server_state": state}
    return _shown("server", attrs, level)


def sched(world: World, level: int = MANAGER) -> Attrs:
    busy = world.cycling or world.cycle_wanted.is_set()
    state = ("scheduling" if busy else "idle") if world.scheduler.pid else "down"
    return _shown("sched", world.sched | {"state": state}, level)


def queue(world: World, name: str, level: int = MANAGER) -> Attrs:
    attrs = world.queue(name)
    name = name.partition("@")[0]
    attrs = attrs | _counts(job for job in world.jobs.values() if job.attrs["queue"] == name)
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
    if held := vnode.cpus.held:
        slots = sorted((cpu, job.id) for job, cpus in held.items() for cpu in cpus or [0])
        attrs["jobs"] = ", ".join(f"{job_id}/{cpu}" for cpu, job_id in slots)
    return _shown("node", attrs, level)


def _ranges(indices: list[int], step: int) -> str:
    spans: list[list[int]] = []
    for index in indices:
        if spans and spans[-1][-1] + step == index:
            spans[-1].append(index)
        else:
            spans.append([index])
    suffix = f":{step}" if step > 1 else ""
    texts = (f"{s[0]}-{s[-1]}{suffix}" if len(s) > 2 else ",".join(map(str, s)) for s in spans)
    return ",".join(texts) or "-"


def _array(job: Job) -> Attrs:
    letters = Counter(subjob.state.replace("S", "R") for subjob in job.subjobs.values())
    left = [int(j.attrs["array_index"]) for j in job.subjobs.values() if j.state in "QHW"]
    step = job.attrs["array_indices_submitted"].partition(":")[2]
    counts = f"Queued:{len(left)} Running:{letters['R']} Exiting:{letters['E']}"
    return {
        "array_state_count": f"{counts} Expired:{letters['X']}",
        "array_indices_remaining": _ranges(left, int(step or 1)),
    }


def job(world: World, subject: Job, level: int = MANAGER) -> Attrs:
    attrs = subject.attrs
    if subject.subjobs:
        attrs = attrs | _array(subject)
    elif subject.parent and subject.state in "QHW" and "run_version" not in attrs:
        hidden = ("array", "array_indices_submitted", "stime")
        attrs = {key: value for key, value in subject.parent.attrs.items() if key not in hidden}
        attrs["job_state"] = subject.state
    elif subject.run and "jobdir" in attrs and subject.state != "E":
        attrs = attrs | usage.so_far(world, subject, subject.run)
    return _shown("job", attrs, level)
