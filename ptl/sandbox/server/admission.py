"""Whether a queue takes a job, and as whom the job will run."""

from ptl.lib.core.attributes import MANAGER
from ptl.lib.core.units import NUMERIC
from ptl.sandbox.model import limits, values
from ptl.sandbox.model.errors import Code, Refusal
from ptl.sandbox.model.objects import Attrs, Job, drop, under
from ptl.sandbox.model.world import World, allows
from ptl.sandbox.server import request

#: The limits on queued jobs: the states that each counts, and how its refusals end.
_LIMITS = {
    "max_queued": ("QHWRSEBT", "", ""),
    "queued_jobs_threshold": ("Q", " in 'Q' state", " for jobs in 'Q' state"),
}


def _for_this_host(world: World, listed: str) -> str | None:
    entries = [entry.partition("@") for entry in values.items(listed)]
    named = [name for name, _, host in entries if world.layout.find_host(host) == world.host]
    return next(iter(named + [name for name, _, host in entries if not host]), None)


def identity(world: World, attrs: Attrs) -> Attrs:
    """Return the job's ``euser`` and ``egroup``."""
    owner, _, host = attrs["Job_Owner"].partition("@")
    user = _for_this_host(world, attrs.get("User_List", "")) or owner
    groups = world.layout.groups.get(user)
    trusted = world.server.get("flatuid") == "True" or host == world.host
    if not groups or user != owner or not trusted:
        raise Refusal(Code.BAD_USER)
    is_barred = user == "root" != world.shape.owner
    if is_barred and not allows(world.server.get("acl_roots", ""), owner, host):
        raise Refusal(Code.BAD_USER)
    group = _for_this_host(world, attrs.get("group_list", "")) or groups[0]
    if group not in groups:
        raise Refusal(Code.BAD_GROUP)
    return {"euser": user, "egroup": group}


def _check_access(world: World, job: Job, queue: Attrs) -> None:
    host = job.attrs["Job_Owner"].partition("@")[2]
    if queue.get("acl_host_enable") == "True" and not allows(queue.get("acl_hosts", ""), host):
        raise Refusal(Code.BAD_HOST)
    users, groups = queue.get("acl_users", ""), queue.get("acl_groups", "")
    if queue.get("acl_user_enable") == "True" and not allows(users, job.owner, host):
        raise Refusal(Code.PERMISSION)
    in_group = any(allows(groups, group) for group in world.layout.groups[job.attrs["euser"]])
    if queue.get("acl_group_enable") == "True" and not in_group:
        raise Refusal(Code.PERMISSION)


def check_bounds(world: World, wanted: Attrs, queue: Attrs) -> None:
    """Hold a ``Resource_List`` to ``resources_min`` and ``resources_max``."""
    most = under(world.server, "resources_max") | under(queue, "resources_max")
    for sign, bounds in ((1, most), (-1, under(queue, "resources_min"))):
        for name in bounds.keys() & wanted.keys():
            if world.kind(name) in NUMERIC:
                beyond = sign * (
                    world.amount(name, wanted[name]) - world.amount(name, bounds[name])
                )
            else:
                beyond = wanted[name] != bounds[name]
            if beyond > 0:
                raise Refusal(Code.EXCEEDS_LIMITS)


def _limit_text(breach: limits.Breach, queue: str | None, state: str, ending: str) -> str:
    place = f"queue {queue}" if queue else "complex"
    entity = limits.ENTITIES.get(breach.entity)
    if breach.resource:
        whose = f"{entity} {breach.name}'s " if breach.name else f"per-{entity} " if entity else ""
        return f"would exceed {whose}limit on resource {breach.resource} in {place}{ending}"
    if entity and not breach.name:
        scope = "queue generic" if queue else "complex"
        return f"would exceed {scope}'s per-{entity} limit" + (state and f" of jobs{state}")
    whose = f" for {entity} {breach.name}" if entity else ""
    return f"Maximum number of jobs{state}{whose} already in {place}"


def _check_limits(world: World, job: Job, name: str | None, attrs: Attrs) -> None:
    for setting, (states, *wording) in _LIMITS.items():
        if not (found := limits.of(attrs, setting)):
            continue

        def weight(member: Job, states: str = states) -> int:
            return sum(each.state in states for each in member.subjobs.values() or [member])

        others = (j for j in world.live_jobs() if j.id != job.id)
        others = (j for j in others if name in (None, j.attrs["queue"]))
        if breach := limits.breach(world, found, job, others, weight):
            code = Code.RESOURCE_LIMIT if breach.resource else Code.JOB_LIMIT
            raise Refusal(code, text=_limit_text(breach, name, *wording))


def admit(world: World, job: Job, name: str, *, routed: bool = False, level: int = 0) -> Attrs:
    """Return the job's attributes as they would be in this queue, or refuse it."""
    queue = world.queue(name)
    name = name.partition("@")[0]
    attrs = dict(job.attrs)
    drop(attrs, "Resource_List")
    attrs |= request.resources(world, job.asked, queue)
    attrs |= {"queue": name, "queue_type": queue.get("queue_type", "U")[0]}
    if level == MANAGER:
        return attrs
    if queue.get("enabled") != "True":
        raise Refusal(Code.QUEUE_DISABLED)
    if queue.get("from_route_only") == "True" and not routed:
        raise Refusal(Code.QUEUE_ACCESS)
    _check_access(world, job, queue)
    if len(job.subjobs) > int(queue.get("max_array_size", len(job.subjobs))):
        raise Refusal(Code.ARRAY_SIZE)
    if "max_queuable" in queue:
        inside = sum(j.attrs["queue"] == name for j in world.live_jobs() if j is not job)
        if inside >= int(queue["max_queuable"]):
            raise Refusal(Code.QUEUE_FULL)
    check_bounds(world, under(attrs, "Resource_List"), queue)
    candidate = Job(job.id, attrs | {"job_state": "Q"}, subjobs=job.subjobs)
    _check_limits(world, candidate, name, queue)
    if job.id not in world.jobs:
        _check_limits(world, candidate, None, world.server)
    return attrs
