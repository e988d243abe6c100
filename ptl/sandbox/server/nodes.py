"""The server's list of vnodes, as the MoMs report them and as they come and go."""

from ptl.lib.core import constants as c
from ptl.lib.core.attributes import fixed_defaults
from ptl.lib.core.hostnames import short_name
from ptl.sandbox.layout import VERSION
from ptl.sandbox.model import logs, values
from ptl.sandbox.model.errors import Code, Refusal, Unmodelled
from ptl.sandbox.model.objects import Daemon, Node, now
from ptl.sandbox.model.world import World

_LOST = "node down: communication closed"
_STATES = ("free", "offline", "down")
_OTHER_STATES = {
    *("busy", "job-busy", "job-exclusive", "resv-exclusive", "Stale", "state-unknown", "sleep"),
    *("provisioning", "wait-provisioning", "maintenance", "unresolvable", "offline_by_mom"),
}


def reachable(world: World, mom: Daemon) -> bool:
    return bool(mom.pid) and any(comm.pid for comm in world.comms.values())


def of(world: World, mom: Daemon) -> list[Node]:
    return [node for node in world.nodes.values() if node.mom is mom]


def find(world: World, name: str) -> Node:
    """Return a vnode by its name or, for a MoM's own, by any name of its host."""
    host = world.layout.find_host(name) or ""
    if node := world.nodes.get(name) or world.nodes.get(short_name(host)):
        return node
    raise Refusal(Code.UNKNOWN_NODE)


def mark(node: Node, marks: set[str]) -> None:
    if marks != node.marks:
        node.marks = marks
        node.reported["last_state_change_time"] = now()
    node.refresh()


def set_state(node: Node, operator: str, text: str) -> None:
    """Apply a manager's ``state = ...``, ``+=`` or ``-=``."""
    named = set(values.items(text))
    for state in named & _OTHER_STATES:
        raise Unmodelled(f"setting a vnode's state to {state}")
    if {"free"} < named <= set(_STATES):
        raise Refusal(Code.EXCLUSIVE_VALUES, "state")
    is_senseless = "free" in named and operator != "=" and node.state != "free"
    if not named or not named <= set(_STATES) or is_senseless:
        raise Refusal(Code.BAD_NODE_STATE, "state")
    if operator == "-=":
        mark(node, node.marks - named)
    elif "free" in named:
        mark(node, node.marks - {"offline"} - ({"down"} if node.mom.pid else set()))
    else:
        mark(node, node.marks | named)


def add(world: World, name: str, mom: Daemon) -> Node:
    node = world.nodes[name] = Node(name, mom, marks={"state-unknown", "down"})
    node.reported = {
        "Mom": mom.host,
        "Port": "15002",
        "pbs_version": "unavailable",
        "ntype": "PBS",
        "resources_available.host": short_name(mom.host),
        "resources_available.vnode": name,
        **fixed_defaults(c.NODE),
        "last_state_change_time": now(),
    }
    node.refresh()
    return node


def hear(world: World, mom: Daemon) -> None:
    """Take in a MoM's vnodes if the server knows the MoM and can reach it, or mark them down."""
    known = of(world, mom)
    if not known or not world.daemon.pid:
        return
    if not reachable(world, mom):
        for node in known:
            if "down" not in node.marks:
                node.reported["comment"] = _LOST
                world.log.write(logs.SYSTEM, "Node", node.name, _LOST)
                mark(node, node.marks | {"down"})
        return
    if "down" in known[0].marks:
        world.log.write(logs.SYSTEM, "Node", mom.host, "Hello from MoM on port=15002")
        world.log.write(logs.SYSTEM, "Node", mom.host, "node up")
    for name, attrs in mom.vnodes.items():
        node = world.nodes.get(name) or add(world, name, mom)
        node.reported |= {"pbs_version": VERSION, "license": "l"} | attrs
    nodes = of(world, mom)
    for node in nodes:
        if node.reported.get("comment") == _LOST:
            del node.reported["comment"]
        if len(nodes) > 1:
            node.reported["in_multivnode_host"] = "1"
        stale = {"Stale"} if node.name not in mom.vnodes else set()
        mark(node, node.marks & {"offline"} | stale)
