"""Creating, changing and deleting the server's objects."""

import re

from ptl.lib.core.attributes import MANAGER, OPERATOR
from ptl.lib.core.hostnames import short_name
from ptl.sandbox.hooks import store
from ptl.sandbox.model import logs, schema, values
from ptl.sandbox.model.errors import Code, Refusal, Unmodelled
from ptl.sandbox.model.objects import Attrs, Node, Requester, under
from ptl.sandbox.model.world import SERVER_DEFAULTS, World
from ptl.sandbox.sched import formula
from ptl.sandbox.sched.checks import OLD_LIMITS
from ptl.sandbox.server import jobs, nodes
from ptl.sandbox.server.admin import settings
from ptl.sandbox.server.admin.settings import Change

_MOST_SCRIPT_BYTES = 2 * 1024**3
_RUN_LIMITS = ("max_run", "max_run_res")
_QUEUED_LIMITS = ("max_queued", "queued_jobs_threshold")
_ITERATION = "scheduler_iteration"
_SHARED_WITH_SCHEDULER = ("scheduling", _ITERATION)
_NEVER_UNSET = ("state", "ntype", "vnode_pool", "resources_available", "resources_available.host")
_SET_AT_CREATION = ("resources_available.host", "resources_available.vnode")
#: The attributes that only one type of queue can have.
_ONLY_FOR = {
    "Execution": """default_chunk resources_available kill_delay max_user_run max_group_run max_run
        max_run_res max_user_res max_group_res""",
    "Route": "route_destinations alt_router route_held_jobs route_waiting_jobs route_retry_time",
}


def _log(world: World, who: Requester, kind: str, name: str, changes: list[Change]) -> None:
    verb = "set" if changes and changes[0].operator else "unset"
    world.log.write(logs.ADMIN, kind, name, f"attributes {verb}:  at request of {who}")
    verb = "set" if kind == "Node" else verb
    for key, operator, value in reversed(changes):
        sign = {"+=": "+", "-=": "-"}.get(operator, "=")
        world.log.write(logs.ADMIN, kind, name, f"attributes {verb}: {key} {sign} {value}")


def _in_order(changes: list[Change]) -> list[Change]:
    """Return changes as the server makes them: the last first."""
    if len({bool(change.value) for change in changes}) > 1:
        raise Unmodelled("an empty value among others, which is unset even if they are refused")
    return changes[::-1]


def _changed(
    world: World, who: Requester, kind: str, attrs: Attrs, changes: list[Change], usual: Attrs
) -> Attrs:
    """Return the attributes after all of the changes. A refusal leaves the originals alone."""
    who.require(OPERATOR)
    attrs = dict(attrs)
    for change in _in_order(changes):
        settings.apply(world, kind, attrs, change, who.level, usual)
    for name in under(attrs, "default_chunk"):
        if "h" not in world.resources[name.lower()].flags:
            raise Refusal(Code.BESIDE_SELECT, name)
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
    who.require(OPERATOR)
    named = {change.key.lower() for change in changes}
    if "acl_roots" in named and not (world.is_root(who.user) and who.host == world.host):
        raise Refusal(Code.READ_ONLY)
    attrs = _changed(world, who, "server", world.server, changes, SERVER_DEFAULTS)
    if "resources_default" in named and not changes[0].operator:
        raise Unmodelled("a server with no resources_default.ncpus")
    attrs = SERVER_DEFAULTS | attrs
    if _ITERATION not in {*named, *world.server}:
        del attrs[_ITERATION]
    if "default_queue" in named & attrs.keys():
        if "@" in attrs["default_queue"]:
            raise Unmodelled("a default_queue with a server's name")
        world.queue(attrs["default_queue"])
    if values.amount("size", attrs.get("jobscript_max_size", "0")) > _MOST_SCRIPT_BYTES:
        raise Refusal(Code.SCRIPT_LIMIT)
    if "job_sort_formula" in named & attrs.keys():
        if not world.is_root(who.user):
            raise Refusal(Code.PERMISSION, "job_sort_formula")
        formula.check(world, attrs["job_sort_formula"])
    _check_limit_style(world, world.server, attrs, changes)
    world.server = attrs
    world.sched |= {name: attrs[name] for name in named & set(_SHARED_WITH_SCHEDULER)}
    if Change("scheduling") in changes:  # The server's goes back to True, but not the scheduler's.
        world.sched["scheduling"] = "False"
    if any(change.key.lower().startswith("job_history") for change in changes):
        jobs.review_history(world)
    jobs.settings_changed(world, None, [change.key for change in changes if change.operator])
    _log(world, who, "Svr", world.log.source, changes)
    _after_change(world, changes)


def set_sched(world: World, who: Requester, changes: list[Change]) -> None:
    is_unset = Change(_ITERATION) in changes
    if is_unset and who.level >= OPERATOR:  # The server's goes, even if the request is refused.
        world.server.pop(_ITERATION, None)
    attrs = _changed(world, who, "sched", world.sched, changes, world.sched_defaults)
    if not re.fullmatch(
        r"(?i)[-+]?\d+|off|low|med(ium)?|high", attrs.get("opt_backfill_fuzzy", "0")
    ):
        raise Refusal(Code.BAD_VALUE)
    if "job_sort_formula" in attrs:
        raise Unmodelled("a scheduler's own job_sort_formula")
    world.sched = world.sched_defaults | attrs
    world.server["scheduling"] = world.sched["scheduling"]
    if not is_unset and any(change.key.lower() == _ITERATION for change in changes):
        world.server[_ITERATION] = world.sched[_ITERATION]
    _log(world, who, "Sched", world.log.source, changes)
    _after_change(world, changes)


def _queue_attrs(world: World, who: Requester, old: Attrs, changes: list[Change]) -> Attrs:
    who.require(OPERATOR)
    if Change("queue_type") in changes:
        raise Refusal(Code.NEEDS_QUEUE_TYPE)
    attrs = _changed(world, who, "queue", old, changes, {})
    if kind := attrs.get("queue_type"):
        full = [word for word in _ONLY_FOR if word.lower().startswith(kind.lower())]
        if not full:
            raise Refusal(Code.BAD_VALUE, "queue_type")
        kind = attrs["queue_type"] = full[0]
    elif "queue_type" in old:
        raise Unmodelled("a queue that loses its type")
    if kind != "Route" and any(change[:2] == ("route_destinations", "-=") for change in changes):
        raise Unmodelled("taking destinations from a queue that does not route")
    complete = kind == "Execution" or (kind and "route_destinations" in attrs)
    enables = any(change.key.lower() == "enabled" for change in changes)
    if enables and attrs.get("enabled") == "True" and not complete:
        raise Refusal(Code.INCOMPLETE_QUEUE)
    _check_limit_style(world, old, attrs, changes)
    return attrs


def _warn_of_type(name: str, attrs: Attrs) -> None:
    """Complain of an attribute of the other type of queue. It has been set all the same."""
    kind = attrs.get("queue_type")
    for key in schema.listed("queue", tuple(attrs), MANAGER):
        attribute = key.partition(".")[0]
        own = next((each for each, names in _ONLY_FOR.items() if attribute in names.split()), kind)
        if own != (kind := kind or own):
            raise Refusal(Code.QUEUE_TYPE, text=Code.QUEUE_TYPE.value[1].format(name, attribute))


def _is_in_use(world: World, queue: str) -> bool:
    users = [job.attrs for job in world.live_jobs()] + [n.attrs for n in world.nodes.values()]
    return any(attrs.get("queue") == queue for attrs in users)


def create_queue(world: World, who: Requester, name: str, changes: list[Change]) -> None:
    who.require(MANAGER)
    if name in world.queues:
        raise Refusal(Code.QUEUE_EXISTS)
    world.queues[name] = _queue_attrs(world, who, {}, changes)
    world.log.write(logs.ADMIN, "Que", name, f"created at request of {who}")
    _warn_of_type(name, world.queues[name])


def set_queue(world: World, who: Requester, name: str, changes: list[Change]) -> None:
    who.require(OPERATOR)
    old = world.queue(name)
    attrs = _queue_attrs(world, who, old, changes)
    if attrs.get("queue_type") != old.get("queue_type") and _is_in_use(world, name):
        raise Unmodelled("changing the type of a queue that has jobs or nodes")
    world.queues[name] = attrs
    _log(world, who, "Que", name, changes)
    jobs.settings_changed(world, name, [change.key for change in changes if change.operator])
    if changes[0].operator:
        _warn_of_type(name, attrs)


def delete_queue(world: World, who: Requester, name: str) -> None:
    who.require(MANAGER)
    world.queue(name)
    if _is_in_use(world, name):
        raise Refusal(Code.BUSY)
    del world.queues[name]
    world.log.write(logs.ADMIN, "Que", name, f"deleted at request of {who}")


def _change_node(world: World, who: Requester, node: Node, changes: list[Change]) -> None:
    own = dict(node.own)
    unset = []
    for change in changes if not changes or not changes[0].operator else ():
        if change.key.lower() in _NEVER_UNSET:
            raise Refusal(Code.BAD_NODE_STATE, change.key)
    for change in _in_order(changes):
        name = change.key.lower()
        if change.operator and not change.value and name.startswith(("state", "resources_")):
            raise Unmodelled(f"an empty {name} on a vnode")
        if name == "mom" and change.operator and who.level == MANAGER:
            if world.layout.find_host(change.value) != node.mom.host:
                raise Unmodelled("a vnode with more than one MoM")
        elif name != "state":
            attrs = node.reported | own
            try:
                key = settings.apply(world, "node", attrs, change, who.level, {"Port": "15002"})
            except Refusal as refusal:  # For a vnode, only these name the attribute.
                is_named = refusal.code in (Code.READ_ONLY, Code.UNKNOWN_RESOURCE)
                raise refusal if is_named else Refusal(refusal.code) from None
            own = {k: v for k, v in attrs.items() if k in own or k == key}
            unset += [] if key in attrs else [key]
    if own.get("queue") not in (None, node.own.get("queue")):
        if "@" in own["queue"]:
            raise Unmodelled("a vnode's queue with a server's name")
        if world.queue(own["queue"]).get("queue_type") != "Execution":
            raise Unmodelled("a vnode for a queue that is not an execution queue")
    ncpus = "resources_available.ncpus"
    if node.cpus.held and own.get(ncpus) != node.own.get(ncpus):
        if node.marks:
            raise Unmodelled("changing the CPUs of a vnode that has jobs, and is offline or down")
        numbers = (number for held in node.cpus.held.values() for number in held)
        if max(numbers, default=0) >= int(node.available.get("ncpus", 0)):
            raise Unmodelled("changing the CPUs of a vnode whose jobs hold more than it has")
    for change in reversed(changes):
        if change.key.lower() == "state":
            nodes.set_state(node, change.operator, change.value)
    node.own = own
    for key in unset:
        if key in ("comment", "resv_enable") or key.partition(".")[2] not in ("", "ncpus"):
            node.reported.pop(key, None)
    node.refresh()


def set_node(world: World, who: Requester, name: str, changes: list[Change]) -> None:
    who.require(OPERATOR)
    node = nodes.find(world, name)
    if any(change.value and change.key.lower() in _SET_AT_CREATION for change in changes):
        raise Refusal(Code.READ_ONLY)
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
    if nodes.reachable(world, mom):
        nodes.hear(world, mom)
        store.catch_up(world, mom)


def delete_node(world: World, who: Requester, name: str) -> None:
    who.require(MANAGER)
    node = nodes.find(world, name)
    runs = (job.run for job in world.suspended.values() if job.run)
    if node.cpus.held or any(share.node is node for run in runs for share in run.shares):
        raise Refusal(Code.BUSY)
    queues = (each.attrs.get("queue") for each in world.nodes.values() if each is not node)
    if "queue" in node.attrs and node.attrs["queue"] in queues:
        raise Unmodelled("deleting one of a queue's vnodes, after which PBS forgets the others")
    del world.nodes[node.name]
    world.log.write(logs.ADMIN, "Node", node.name, f"deleted at request of {who}")
