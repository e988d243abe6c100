"""Whether a queue takes a job, and as whom the job will run."""

from ptl.lib.core.attributes import MANAGER
from ptl.lib.core.units import NUMERIC
from ptl.sandbox.model import values
from ptl.sandbox.model.errors import Code, Refusal, Unmodelled
from ptl.sandbox.model.objects import Attrs, Job, Requester, drop, under
from ptl.sandbox.model.world import World, allows
from ptl.sandbox.server import arrays
from ptl.sandbox.server.intake import quotas, request


def _for_this_host(world: World, listed: str) -> str | None:
    entries = [entry.partition("@") for entry in values.items(listed)]
    named = [name for name, _, host in entries if world.layout.find_host(host) == world.host]
    return next(iter(named + [name for name, _, host in entries if not host]), None)


def identity(world: World, attrs: Attrs) -> Attrs:
    """Return the job's ``euser`` and ``egroup``."""
    owner, _, host = attrs["Job_Owner"].partition("@")
    user = _for_this_host(world, attrs.get("User_List", owner)) or ""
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


def _check_access(world: World, job: Job, queue: Attrs, who: Requester | None) -> None:
    host = job.attrs["Job_Owner"].partition("@")[2]
    hosts = queue.get("acl_hosts", world.host)
    known = allows(hosts, host) or (who and allows(hosts, who.host))
    if queue.get("acl_host_enable") == "True" and not known:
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


def with_defaults(world: World, attrs: Attrs, wanted: Attrs, queue: Attrs) -> Attrs:
    """Return attributes with the ``Resource_List`` that these resources come to in a queue."""
    attrs = dict(attrs)
    drop(attrs, "Resource_List")
    return attrs | request.resources(world, wanted, queue)


def _goes_unshown(job: Job, attrs: Attrs) -> bool:
    """PBS goes on showing a job's old resources, unless it gains one or takes a default."""
    old, new = job.resources, under(attrs, "Resource_List")
    return old != new and new.keys() <= old.keys()


def add_defaults(world: World, job: Job) -> None:
    """Give a job the defaults that were set after it came, as PBS does whenever it is changed."""
    attrs = with_defaults(world, job.attrs, job.resources, world.queues[job.attrs["queue"]])
    if _goes_unshown(job, attrs):
        raise Unmodelled("a default_chunk that changes the totals of a job that is already there")
    job.attrs = attrs
    arrays.refresh(job)


def _check_entry(world: World, job: Job, name: str, who: Requester | None) -> None:
    queue = world.queues[name]
    if queue.get("enabled") != "True":
        raise Refusal(Code.QUEUE_DISABLED)
    if "max_queuable" in queue:
        known = (each for live in world.live_jobs() for each in arrays.on_record(live))
        inside = sum(each.attrs["queue"] == name and each.state != "X" for each in known)
        if inside >= int(queue["max_queuable"]):
            raise Refusal(Code.QUEUE_FULL)
    if len(job.subjobs) > int(queue.get("max_array_size", len(job.subjobs))):
        raise Refusal(Code.ARRAY_SIZE)
    if queue.get("from_route_only") == "True" and who:
        raise Refusal(Code.QUEUE_ACCESS)
    _check_access(world, job, queue, who)
    for scope in [name] if job.id in world.jobs else [name, None]:
        quotas.check(world, job, scope, resources=False)


def _check_movable(world: World, job: Job) -> None:
    """After some alterations, PBS no longer takes a job's defaults for defaults."""
    if job.asked.keys() & {"select", "place", "ncpus"} == {"select", "ncpus"}:
        raise Unmodelled("moving a job that asked for ncpus, and was given a select afterwards")
    anew = request.resources(world, job.asked, world.queues[job.attrs["queue"]])
    if job.resources["select"].count("=") > anew["Resource_List.select"].count("="):
        raise Unmodelled("moving a job whose select has taken in a default")


def _check_shown_anew(world: World, job: Job, attrs: Attrs) -> None:
    holders = (world.server, world.queues[job.attrs["queue"]], world.queues[attrs["queue"]])
    kinds = ("resources_default", "resources_max")
    defaults = {name for each in holders for kind in kinds for name in under(each, kind)}
    if _goes_unshown(job, attrs) and defaults <= {*job.asked, "select", "place"}:
        raise Unmodelled("moving a job whose resources change with no new default")


def admit(world: World, job: Job, name: str, who: Requester | None) -> Attrs:
    """Return the job's attributes as they would be in this queue, or refuse it.

    ``who`` submits or moves the job; nobody does when it is routed. A manager may move it anywhere.
    """
    queue = world.queue(name)
    name = name.partition("@")[0]
    is_inside = job.id in world.jobs
    if is_inside:
        _check_movable(world, job)
    attrs = with_defaults(world, job.attrs, job.asked, queue)
    attrs |= {"queue": name, "queue_type": queue.get("queue_type", "U")[0]}
    if is_inside and (who or job.was_shown):
        _check_shown_anew(world, job, attrs)
    if is_inside and who and who.level == MANAGER:
        return attrs
    _check_entry(world, job, name, who)
    if is_inside:
        job.attrs = with_defaults(world, job.attrs, job.asked, world.queues[job.attrs["queue"]])
    # As in PBS, a job that is moved counts twice towards the server's limits on resources.
    for scope in (name, None):
        quotas.check(world, Job(job.id, attrs, subjobs=job.subjobs), scope, resources=True)
    check_bounds(world, under(attrs, "Resource_List"), queue)
    return attrs
