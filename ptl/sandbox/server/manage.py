"""Creating, changing and deleting the server's objects."""

from collections.abc import Iterator

from ptl.lib.core.attributes import MANAGER, OPERATOR, Resource
from ptl.lib.core.hostnames import short_name
from ptl.sandbox.hooks import store
from ptl.sandbox.model import logs
from ptl.sandbox.model.errors import Code, Refusal, Unmodelled
from ptl.sandbox.model.objects import Attrs, Node, Requester
from ptl.sandbox.model.world import SERVER_DEFAULTS, World
from ptl.sandbox.sched import formula
from ptl.sandbox.sched.checks import OLD_LIMITS
from ptl.sandbox.server import jobs, nodes, settings
from ptl.sandbox.server.settings import Change

_LONGEST_QUEUE_NAME = 15
_RUN_LIMITS = ("max_run", "max_run_res")
_QUEUED_LIMITS = ("max_queued", "queued_jobs_threshold")
_SHARED_WITH_SCHEDULER = ("scheduling", "scheduler_iteration")
_ROUTE_ONLY = ("route_destinations", "route_held_jobs", "route_waiting_jobs")
_EXECUTION_ONLY = ("default_chunk", "resources_available", "kill_delay", "max_run", "max_run_res")
_RESOURCE_TYPES = ("string", "string_array", "boolean", "long", "float", "size")


def _log(world: World, who: Requester, kind: str, name: str, changes: list[Change]) -> None:
    verb = "set" if changes and changes[0].operator else "unset"
    world.log.write(logs.ADMIN, kind, name, f"attributes {verb}:  at request of {who}")
    for key, operator, value in changes:
        sign = {"+=": "+", "-=": "-"}.get(operator, "=")
        world.log.write(logs.ADMIN, kind, name, f"attributes {verb}: {key} {sign} {value}")


def _changed(
    world: World, who: Requester, kind: str, attrs: Attrs, changes: list[Change], usual: Attrs
) -> Attrs:
    """Return the attributes after all of the changes. A refusal leaves the originals alone."""
    who.require(OPERATOR)
    attrs = dict(attrs)
    for change in changes:
        settings.apply(world, kind, attrs, change, who.level, usual)
    return attrs


def _check_limit_style(world: World, old: Attrs, new: Attrs, changes: list[Change]) -> None:
    """Refuse to set a limit of one style while any of the other stands, as far as PBS looks."""
    server = new if old is world.server else world.server
    queues = [new if attrs is old else attrs for attrs in world.queues.values()]
    standing = {key.partition(".")[0] for attrs in queues for key in attrs}
    standing |= {key.partition(".")[0] for key in server} - set(_QUEUED_LIMITS)
    asked = {change.key.partition(".")[0].lower() for change in changes if change.operator}
    newer = {*_RUN_LIMITS, *_QUEUED_LIMITS}
    older = {*OLD_LIMITS, "max_queuable"}
    is_newer = asked & {*newer, *(f"{name}_res" for name in _QUEUED_LIMITS)}
    if (is_newer and standing & older) or (asked & older and standing & newer):
        raise Refusal(Code.MIXED_LIMITS)


def _after_change(world: World, changes: list[Change]) -> None:
    world.log.mask = int(world.server["log_events"])
    world.scheduler.log.mask = int(world.sched["log_events"])
    if any(change.key.lower() == "scheduling" for change in changes):
        world.want_cycle()


def set_server(world: World, who: Requester, changes: list[Change]) -> None:
    attrs = _changed(world, who, "server", world.server, changes, SERVER_DEFAULTS)
    attrs = SERVER_DEFAULTS | attrs
    if attrs.get("default_queue") not in (world.server.get("default_queue"), None):
        world.queue(attrs["default_queue"])
    if attrs.get("job_sort_formula") != world.server.get("job_sort_formula"):
        if not world.is_root(who.user):
            raise Refusal(Code.READ_ONLY, "job_sort_formula")
        formula.check(world, attrs.get("job_sort_formula", "0"))
    _check_limit_style(world, world.server, attrs, changes)
    world.server = attrs
    world.sched |= {name: attrs[name] for name in _SHARED_WITH_SCHEDULER}
    if any(change.key.lower().startswith("job_history") for change in changes):
        jobs.review_history(world)
    jobs.settings_changed(world, None, [change.key for change in changes if change.operator])
    _log(world, who, "Svr", world.log.source, changes)
    _after_change(world, changes)


def set_sched(world: World, who: Requester, changes: list[Change]) -> None:
    attrs = _changed(world, who, "sched", world.sched, changes, world.sched_defaults)
    if "job_sort_formula" in attrs:
        raise Unmodelled("a scheduler's own job_sort_formula")
    world.sched = world.sched_defaults | attrs
    world.server |= {name: world.sched[name] for name in _SHARED_WITH_SCHEDULER}
    _log(world, who, "Sched", world.log.source, changes)
    _after_change(world, changes)


def _queue_attrs(
    world: World, who: Requester, name: str, old: Attrs, changes: list[Change]
) -> Attrs:
    attrs = _changed(world, who, "queue", old, changes, {})
    if kind := attrs.get("queue_type"):
        full = [word for word in ("Execution", "Route") if word.lower().startswith(kind.lower())]
        if not full:
            raise Refusal(Code.BAD_VALUE)
        kind = attrs["queue_type"] = full[0]
        for key in attrs:
            if key.partition(".")[0] in (_ROUTE_ONLY if kind == "Execution" else _EXECUTION_ONLY):
                raise Refusal(Code.QUEUE_TYPE, text=Code.QUEUE_TYPE.value[1].format(name, key))
    complete = kind == "Execution" or (kind and "route_destinations" in attrs)
    if attrs.get("enabled") == "True" != old.get("enabled") and not complete:
        raise Refusal(Code.INCOMPLETE_QUEUE)
    _check_limit_style(world, old, attrs, changes)
    return attrs


def create_queue(world: World, who: Requester, name: str, changes: list[Change]) -> None:
    who.require(MANAGER)
    if name in world.queues:
        raise Refusal(Code.QUEUE_EXISTS)
    if len(name) > _LONGEST_QUEUE_NAME:
        raise Refusal(Code.QUEUE_NAME)
    world.queues[name] = _queue_attrs(world, who, name, {}, changes)
    world.log.write(logs.ADMIN, "Que", name, f"created at request of {who}")


def set_queue(world: World, who: Requester, name: str, changes: list[Change]) -> None:
    who.require(OPERATOR)
    world.queues[name] = _queue_attrs(world, who, name, world.queue(name), changes)
    _log(world, who, "Que", name, changes)
    jobs.settings_changed(world, name, [change.key for change in changes if change.operator])


def delete_queue(world: World, who: Requester, name: str) -> None:
    who.require(MANAGER)
    world.queue(name)
    users = [job.attrs for job in world.live_jobs()] + [n.attrs for n in world.nodes.values()]
    if any(attrs.get("queue") == name for attrs in users):
        raise Refusal(Code.BUSY)
    for job in [job for job in world.jobs.values() if job.attrs["queue"] == name]:
        jobs.purge(world, job)
    del world.queues[name]
    world.log.write(logs.ADMIN, "Que", name, f"deleted at request of {who}")


def _change_node(world: World, who: Requester, node: Node, changes: list[Change]) -> None:
    own = dict(node.own)
    unset = []
    for change in changes:
        name = change.key.lower()
        if name == "mom" and change.operator:
            if world.layout.find_host(change.value) != node.mom.host:
                raise Unmodelled("a vnode with more than one MoM")
        elif name != "state":
            attrs = node.reported | own
            key = settings.apply(world, "node", attrs, change, who.level, {"Port": "15002"})
            own = {k: v for k, v in attrs.items() if k in own or k == key}
            unset += [] if change.operator else [key]
    if own.get("queue") not in (None, node.own.get("queue")):
        world.queue(own["queue"])
    for change in changes:
        if change.key.lower() == "state":
            nodes.set_state(node, change.operator, change.value or "free")
    node.own = own
    for key in unset:
        if key == "comment" or key.partition(".")[2] not in ("", "ncpus", "host", "vnode"):
            node.reported.pop(key, None)
    node.refresh()


def set_node(world: World, who: Requester, name: str, changes: list[Change]) -> None:
    who.require(OPERATOR)
    node = nodes.find(world, name)
    _change_node(world, who, node, changes)
    _log(world, who, "Node", node.name, changes)


def create_node(world: World, who: Requester, name: str, changes: list[Change]) -> None:
    who.require(MANAGER)
    named = [change.value for change in changes if change.key.lower() == "mom"]
    host = world.layout.find_host(named[0] if named else name)
    if not named and host:
        name = short_name(host)
    if name in world.nodes:
        raise Refusal(Code.NODE_EXISTS)
    if host is None:
        raise Refusal(Code.UNKNOWN_NODE)
    if host not in world.moms:
        raise Unmodelled("a node on a host that has no MoM")
    mom = world.moms[host]
    if name != short_name(host) and name not in mom.vnodes:
        raise Unmodelled("a vnode that its MoM does not define")
    node = nodes.add(world, name, mom)
    try:
        _change_node(world, who, node, changes)
    except (Refusal, Unmodelled):
        del world.nodes[name]
        raise
    world.log.write(logs.ADMIN, "Node", name, f"created at request of {who}")
    if nodes.reachable(world, mom):
        nodes.hear(world, mom)
        store.catch_up(world, mom)


def delete_node(world: World, who: Requester, name: str) -> None:
    who.require(MANAGER)
    node = nodes.find(world, name)
    runs = (job.run for job in world.suspended.values() if job.run)
    if node.cpus.held or any(share.node is node for run in runs for share in run.shares):
        raise Refusal(Code.BUSY)
    del world.nodes[node.name]
    world.log.write(logs.ADMIN, "Node", node.name, f"deleted at request of {who}")


def _defined(name: str, kind: str, flags: str, changes: list[Change]) -> Resource:
    for key, _, value in changes:
        if key.lower() not in ("type", "flag"):
            raise Refusal(Code.UNKNOWN_ATTRIBUTE)
        kind, flags = (value, flags) if key.lower() == "type" else (kind, value)
    if kind not in _RESOURCE_TYPES or set(flags) - set("hnfqirm"):
        raise Refusal(Code.BAD_VALUE)
    faults = {
        f"flag 'n', 'f', or 'q' on resource \"{name}\" which is type string, string_array, or "
        "boolean": set(flags) & set("nfq") and kind in _RESOURCE_TYPES[:3],
        f"flag 'n' without 'h' on resource \"{name}\"": "n" in flags and "h" not in flags,
        f"flag 'f' without 'h' on resource \"{name}\"": "f" in flags and "h" not in flags,
    }
    for fault, found in faults.items():
        if found:
            raise Refusal(Code.BAD_VALUE, text=f"Erroneous to have {fault}.")
    if set(flags) & set("if"):
        raise Unmodelled("the resource flags i and f")
    return Resource(name, kind, "".join(flag for flag in "hqnrm" if flag in flags))


def _custom(world: World, who: Requester, name: str) -> Resource:
    """Return a custom resource that no job uses."""
    who.require(MANAGER)
    if (resource := world.resource(name)) is None:
        raise Refusal(Code.UNKNOWN_RESOURCE)
    if resource.builtin:
        raise Refusal(Code.INVALID_REQUEST)
    for job in world.jobs.values():
        in_select = f":{resource.name}=" in job.attrs["schedselect"]
        if in_select or f"Resource_List.{resource.name}" in job.attrs:
            raise Refusal(Code.RESOURCE_BUSY, "job")
    return resource


def _uses(world: World, resource: Resource) -> Iterator[tuple[str, Attrs, str]]:
    """Yield the kind of object, its attributes and the key, wherever the resource is set."""
    holders = [("server", world.server), *(("queue", q) for q in world.queues.values())]
    holders += [("node", attrs) for n in world.nodes.values() for attrs in (n.own, n.reported)]
    for kind, attrs in holders:
        yield from ((kind, attrs, k) for k in list(attrs) if k.partition(".")[2] == resource.name)


def create_resource(world: World, who: Requester, name: str, changes: list[Change]) -> None:
    who.require(MANAGER)
    if world.resource(name):
        raise Refusal(Code.DUPLICATE)
    world.resources[name.lower()] = _defined(name, "string", "", changes)
    store.publish_resources(world)
    world.log.write(logs.ADMIN, "Resc", name, f"created at request of {who}")


def set_resource(world: World, who: Requester, name: str, changes: list[Change]) -> None:
    old = _custom(world, who, name)
    for kind, _, _ in _uses(world, old) if any(c.key == "type" for c in changes) else ():
        raise Refusal(Code.RESOURCE_BUSY, kind)
    world.resources[name.lower()] = _defined(old.name, old.kind, old.flags, changes)
    store.publish_resources(world)


def delete_resource(world: World, who: Requester, name: str) -> None:
    resource = _custom(world, who, name)
    for _, attrs, key in _uses(world, resource):
        del attrs[key]
    for node in world.nodes.values():
        node.assigned.pop(resource.name, None)
        node.refresh()
    for mom in world.moms.values():
        for attrs in mom.vnodes.values():
            attrs.pop(f"resources_available.{resource.name}", None)
    for job in world.running.values():
        for report in job.run.reports.values() if job.run else ():
            report.pop(resource.name, None)
    del world.resources[name.lower()]
    store.publish_resources(world)
    world.log.write(logs.ADMIN, "Resc", name, f"deleted at request of {who}")
