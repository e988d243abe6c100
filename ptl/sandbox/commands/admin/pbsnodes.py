"""``pbsnodes``."""

from ptl.lib.core.attributes import OPERATOR
from ptl.lib.core.hostnames import short_name
from ptl.sandbox.commands.call import Call, Exit
from ptl.sandbox.commands.showing import nodetables, render
from ptl.sandbox.model import values
from ptl.sandbox.model.errors import Code, Refusal, Unmodelled
from ptl.sandbox.model.objects import Attrs, Node, Requester
from ptl.sandbox.model.world import World
from ptl.sandbox.server import nodes, status
from ptl.sandbox.server.admin import manage
from ptl.sandbox.server.admin.settings import Change

_USAGE = """\
usage:\t{0} [-{{o|r}}][-C comment][-s server] host host ...
\t{0} -l [-s server]
\t{0} [-s server] -v vnode vnode ...
\t{0} -a[v][S[j][L]][-F format][-D delim][-s server]
\t{0} -[H][S[j][L]][-F format][-D delim] host host ...
\t{0} --version
"""
#: The options that choose what to do; and for each option, the choices that it may follow.
_ACTIONS = "acCdHlor"
_FOLLOWS = dict.fromkeys("DjLS", "aH") | {"v": "a", "o": "C", "r": "C", "C": "or"}
_LONGEST_COMMENT = 79
_VARIOUS = "<various>"


def _host(world: World, who: Requester, vnodes: list[Node]) -> Attrs:
    """Return one host's vnodes as one: amounts added up, and what differs as ``<various>``."""
    each = [status.node(world, node, who.level) for node in vnodes]
    if len(each) == 1:
        return each[0]
    merged: Attrs = {}
    for key in dict.fromkeys(key for attrs in each for key in attrs):
        found = [attrs[key] for attrs in each if key in attrs]
        resource = world.resource(key.partition(".")[2])
        if resource and resource.consumable:
            total = sum(values.amount(resource.kind, text) for text in found)
            merged[key] = values.written(resource.kind, total)
        elif key == "jobs":
            merged[key] = ", ".join(found)
        elif key != "in_multivnode_host":
            merged[key] = found[0] if len(set(found)) == 1 or "_time" in key else _VARIOUS
    for key in [key for key in merged if key.startswith("resources_assigned")]:
        merged.setdefault(
            key.replace("assigned", "available"),
            values.add(world.kind(key.partition(".")[2]), None, "0"),
        )
    return dict(sorted(merged.items(), key=lambda pair: pair[0].startswith("resources_")))


async def _mark(call: Call, action: str, names: list[str], flags: Attrs) -> int:
    changes = [Change("comment", "=", flags["C"][:_LONGEST_COMMENT])] if "C" in flags else []
    if action != "C":
        marks = "offline,down" if action == "c" else "offline"
        changes.append(Change("state", "+=" if action == "o" else "-=", marks))
    result = 0
    for name in filter(None, names) if action == "C" else names:
        try:
            async with call.server(9) as who:
                who.require(OPERATOR)
                mom = call.world.moms.get(call.world.layout.find_host(name) or "")
                if not mom or not (vnodes := nodes.of(call.world, mom)):
                    raise Refusal(Code.UNKNOWN_NODE)
                for node in vnodes:
                    manage.set_node(call.world, who, node.name, changes)
        except Refusal as refusal:
            if "q" not in flags:
                call.complain(f"Error marking node {name} - {refusal.text}")
            result = 1
    return result


def _read(call: Call) -> tuple[str, Attrs, list[str]]:
    """Return the letter of what is to be done, if any; all the options; and the operands."""
    action, names, is_wrong = "", [], False
    flags: Attrs = {}
    for letter, value in call.scan("acC:dD:F:HjlLoqrs:Sv", call.args):
        names += [value] * (not letter)
        if not letter:
            continue
        if letter in "cdlor" and "v" in flags:
            action = ""
        is_wrong |= letter == "?" or (
            letter == "F" and value.lower() not in ("json", "dsv", "default")
        )
        if letter not in "Fqs?" and action not in _FOLLOWS.get(letter, ""):
            is_wrong = True
        elif letter in _ACTIONS and not (letter == "C" and action):
            action = letter
        flags[letter] = value.lower() if letter == "F" else value
    is_wrong |= bool(names) if action == "l" else not names and action not in ("a", "d")
    if is_wrong or ("S" in flags and action not in ("", "a", "H")):
        raise Exit(1, _USAGE.format(call.program) * ("q" not in flags))
    if action == "d":
        raise Unmodelled("pbsnodes -d")
    if not all(names) and action != "C":
        raise Unmodelled("a node with an empty name")
    call.require_own_server(flags.get("s", ""))
    return action, flags, names


def _groups(
    world: World, action: str, names: list[str], flags: Attrs
) -> list[tuple[str, list[Node]]]:
    """Return each name to show with its vnodes, which are none for a name that is unknown."""
    hosts: dict[str, list[Node]] = {}
    for node in world.nodes.values():
        hosts.setdefault(node.host, []).append(node)
    vnodes = {name: [node] for name, node in world.nodes.items()}
    known = vnodes if "v" in flags else hosts
    if action in ("a", "l"):
        return list(known.items())
    if action == "H":
        found = [(name, [node]) for name, node in world.nodes.items() if node.host in names]
        return found + [(name, []) for name in names if name not in hosts]
    return [
        (n, known.get(n) or known.get(short_name(world.layout.find_host(n) or ""), []))
        for n in names
    ]


async def pbsnodes(call: Call) -> int:
    action, flags, names = _read(call)
    if action and action in "cCor":
        return await _mark(call, action, names, flags)
    world, is_json = call.world, flags.get("F") == "json"
    async with call.server(58) as who:
        if not world.nodes and (action or "v" in flags):
            raise Exit(1, f"{call.program}: {Code.NO_NODES.value[1]}" * ("q" not in flags))
        groups = _groups(world, action, names, flags)
        rows = [(name, _host(world, who, vnodes) if vnodes else {}) for name, vnodes in groups]
    unknown = (Code.UNKNOWN_NODE if world.nodes else Code.NO_NODES).value[1]
    if action == "l":
        for name, attrs in rows:
            if {"down", "offline"} & set(values.items(attrs["state"])):
                call.print(
                    f"{name:20} {attrs['state']} {render.printable(attrs.get('comment', ''))}"
                )
    elif is_json:
        objects = {
            name: nodetables.members(name, attrs, flags) if attrs else {name: unknown}
            for name, attrs in rows
        }
        call.print(render.document(flags.get("s", world.host), {"nodes": objects}))
    else:
        shown = [nodetables.shown_as_text(name, attrs, flags) for name, attrs in rows if attrs]
        if shown:
            call.print(
                "\n".join(
                    nodetables.heading(flags) * ("S" in flags and flags.get("F") != "dsv") + shown
                )
            )
        for name in (name for name, attrs in rows if not attrs):
            call.complain(f"Node: {name},  Error: {unknown}")
    return int(not is_json and not all(attrs for _, attrs in rows))
