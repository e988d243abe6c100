"""``pbsnodes``."""

from ptl.lib.core.hostnames import short_name
from ptl.sandbox.commands import qmgr, render
from ptl.sandbox.commands.call import Call, Exit
from ptl.sandbox.model import values
from ptl.sandbox.model.errors import Code, Refusal, Unmodelled
from ptl.sandbox.model.objects import Attrs, Node, Requester
from ptl.sandbox.model.world import World
from ptl.sandbox.server import manage, nodes, status
from ptl.sandbox.server.settings import Change

_USAGE = """\
usage:
\tpbsnodes [-{o|r}][-C comment][-s server] host host ...
\tpbsnodes -l [-s server]
\tpbsnodes [-s server] -v vnode vnode ...
\tpbsnodes -a[v][S[j][L]][-F format][-D delim][-s server]
\tpbsnodes -[H][S[j][L]][-F format][-D delim] host host ...
\tpbsnodes --version"""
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


def _on_host(world: World, name: str) -> list[Node]:
    found = [node for node in world.nodes.values() if node.host == short_name(name)]
    return found or [nodes.find(world, name)]


def _gigabytes(text: str) -> str:
    size = values.amount("size", text)
    power = max((p for p in range(1, 5) if size >= 1024**p), default=1)
    return f"{round(size / 1024**power)}{' kmgt'[power]}b"


def _summary(rows: dict[str, Attrs], *, jobs: bool) -> list[str]:
    if jobs:
        lines = [f"{'mem       ncpus   nmics   ngpus':>87}"]
        lines.append(
            f"{'vnode':16}{'state':16}njobs   run   susp      f/t        f/t     f/t     f/t   jobs"
        )
        widths = [15, 15, 6, 5, 6, 12, 7, 7, 7, 7]
    else:
        lines = [
            f"{'vnode':16}{'state':16}OS       hardware {'host':16}"
            "queue        mem     ncpus   nmics   ngpus  comment"
        ]
        widths = [15, 15, 8, 8, 15, 10, 8, 7, 7, 7, 9]
    lines.append(" ".join("-" * width for width in widths))
    for name, attrs in rows.items():
        counted = ("mem", "ncpus", "nmics", "ngpus")
        total = {n: attrs.get(f"resources_available.{n}", "0") for n in counted}
        if jobs:
            ids = list(dict.fromkeys(j.split(".")[0] for j in values.items(attrs.get("jobs", ""))))
            used = {n: attrs.get(f"resources_assigned.{n}", "0") for n in counted}
            free = values.add("size", total["mem"], used["mem"], -1)
            left = [name, attrs["state"]]
            memory = f"{_gigabytes(free)}/{_gigabytes(total['mem'])}"
            right = [str(len(ids)), str(len(ids)), "0", memory]
            right += [f"{int(total[n]) - int(used[n])}/{total[n]}" for n in counted[1:]]
            last = ",".join(ids)
        else:
            keys = [*(f"resources_available.{n}" for n in ("OS", "hardware", "host")), "queue"]
            left = [name, attrs["state"], *(attrs.get(key, "--") for key in keys)]
            right = [_gigabytes(total["mem"]), *(total[n] for n in counted[1:])]
            last = attrs.get("comment", "")
        cells = [text[:width].ljust(width) for text, width in zip(left, widths, strict=False)]
        lines.append(" ".join([*cells, *map(str.rjust, right, widths[len(left) :]), last or "--"]))
    return lines


def _show(call: Call, rows: dict[str, Attrs], flags: Attrs) -> None:
    form = flags.get("F", "").lower()
    if "S" in flags:
        lines = _summary(rows, jobs="j" in flags)
    elif form == "json":
        objects = {}
        for name, attrs in rows.items():
            objects[name] = members = render.members("node", attrs.items())
            assigned = members["resources_assigned"]
            if isinstance(assigned, dict):
                members["resources_assigned"] = {
                    k: v for k, v in assigned.items() if v not in (0, "0kb")
                }
            if "jobs" in attrs:
                ids = (slot.partition("/")[0] for slot in values.items(attrs["jobs"]))
                members["jobs"] = list(dict.fromkeys(ids))
        lines = [render.document(call.world.host, "nodes", objects)]
    elif form == "dsv":
        delimiter = flags.get("D", "|")
        lines = [
            render.delimited(f"Name={n}", attrs.items(), delimiter) for n, attrs in rows.items()
        ]
    else:
        lines = [
            "\n".join([name, *(f"     {k} = {v}" for k, v in render.entries(attrs)), ""])
            for name, attrs in rows.items()
        ]
    if rows:
        call.print("\n".join(lines))


async def _mark(call: Call, names: list[str], flags: Attrs) -> int:
    changes = []
    if flags.keys() & set("orc"):
        changes.append(Change("state", "+=" if "o" in flags else "-=", "offline"))
    if "C" in flags:
        changes.append(Change("comment", "=", flags["C"]))
    result = 0
    for name in names:
        try:
            async with call.server(9) as who:
                for node in _on_host(call.world, name):
                    manage.set_node(call.world, who, node.name, changes)
        except Refusal as refusal:
            call.complain(f"Error marking node {name} - {refusal.text}")
            result = 1
    return result


async def pbsnodes(call: Call) -> int:
    options, names = call.options("aC:cD:F:HjlLorSs:v", _USAGE)
    flags, world = dict(options), call.world
    if "L" in flags or flags.keys() >= {"S", "F"}:
        raise Unmodelled("pbsnodes -L, or -S with -F")
    qmgr.check_server(call, flags.get("s", "default"))
    if bool(names) == bool(flags.keys() & set("al")):
        raise Exit(1, _USAGE)
    if flags.keys() & set("orcC"):
        return await _mark(call, names, flags)
    rows, result = {}, 0
    async with call.server(58) as who:
        if not world.nodes:
            raise Exit(1, f"pbsnodes: {Code.NO_NODES.value[1]}")
        if not names:
            hosts = (node.host for node in world.nodes.values())
            names = list(world.nodes if "v" in flags else dict.fromkeys(hosts))
        for name in names:
            try:
                vnodes = [nodes.find(world, name)] if "v" in flags else _on_host(world, name)
                rows[vnodes[0].name if len(vnodes) == 1 else name] = _host(world, who, vnodes)
            except Refusal as refusal:
                call.complain(f"Node: {name},  Error: {refusal.text}")
                result = 1
    if "l" not in flags:
        _show(call, rows, flags)
    for name, attrs in rows.items() if "l" in flags else ():
        if {"down", "offline"} & set(values.items(attrs["state"])):
            call.print(f"{name:20} {attrs['state']} {attrs.get('comment', '')}")
    return result
