"""A job's attributes as asked for: checking them, and working out its resources."""

import functools
import re

from ptl.lib.core.attributes import OPERATOR
from ptl.lib.core.chunks import format_chunk, parse_select, unquote
from ptl.sandbox.model import schema, select, values
from ptl.sandbox.model.errors import Code, Refusal, Unmodelled
from ptl.sandbox.model.objects import Attrs, under
from ptl.sandbox.model.world import World

#: More chunks than this in one job are refused at once.
_MOST_CHUNKS = 1_000_000
#: Values that ask for nothing more than the sandbox does.
_HARMLESS = {"Checkpoint": ("u", "n"), "sandbox": ("HOME",), "tolerate_node_failures": ("none",)}
_SHAPES = {
    "Job_Name": r"[\w+\-.]{1,236}",
    "Hold_Types": r"[uosp]+|n",
    "Join_Path": r"oe|eo|n",
    "Keep_Files": r"[oed]{1,3}|n",
    "Remove_Files": r"[oe]{1,2}",
    "Mail_Points": r"[abej]+|n",
    "array_indices_submitted": r"\d+-\d+(:\d+)?",
    "depend": r"((after(ok|notok|any)?|before(ok|notok|any)?|on|runone)(:[^:,]+)+,?)+",
    "umask": r"[0-7]{1,4}",
    "run_count": r"\d+",
}


@functools.lru_cache(maxsize=256)
def well_formed(name: str, value: str) -> bool:
    """Tell whether a value has the shape that both the commands and the server insist on."""
    if name == "Priority":
        return bool(re.fullmatch(r"[-+]?\d+", value)) and -1024 <= int(value) <= 1023
    if not re.fullmatch(_SHAPES.get(name, ".*"), value, re.DOTALL | re.ASCII):
        return False
    if name == "array_indices_submitted":
        first, last, step = [*map(int, re.split("[-:]", value)), 1][:3]
        return first < last and step > 0
    return True


def resource_value(world: World, label: str, name: str, value: str) -> tuple[str, str]:
    """Return a resource's proper name and value. ``label`` names its attribute in refusals."""
    resource = world.resource(name)
    if resource is None:
        raise Refusal(Code.UNKNOWN_RESOURCE, f"{label}.{name}")
    if not resource.modelled:
        raise Unmodelled(f"the resource {resource.name}")
    if value.startswith("@") and label == "resources_available":
        raise Unmodelled("indirect resources")
    try:
        value = values.normal(resource.kind, value)
        if resource.builtin and resource.kind == "long" and int(value) < 0:
            raise ValueError(value)
        if resource.name == "place":
            select.place(value)
        elif resource.name == "select":
            _check_select(world, value)
    except ValueError:
        raise Refusal(Code.BAD_VALUE, f"{label}.{name}") from None
    return resource.name, value


def _check_select(world: World, text: str) -> None:
    chunks = parse_select(text)
    filled = all(all(pair) for chunk in chunks for pair in chunk.resources)
    if not (chunks and filled and all(0 < chunk.times <= _MOST_CHUNKS for chunk in chunks)):
        raise ValueError(text)
    for chunk in chunks:
        seen = set()
        for name, value in chunk.resources:
            if (resource := world.resource(name)) is None:
                raise Refusal(Code.UNKNOWN_RESOURCE, text=f"Unknown resource: {name}")
            resource_value(world, "select", name, unquote(value))
            if "h" not in resource.flags:
                raise Refusal(Code.NOT_A_CHUNK, name)
            if resource.name in seen:
                raise Refusal(Code.TWICE_IN_CHUNK, name)
            seen.add(resource.name)


def checked(world: World, asked: Attrs, level: int) -> Attrs:
    """Return attributes with their proper names and values, if this rank may set them."""
    attrs = {}
    for key, value in asked.items():
        row = schema.attribute("job", key)
        if row.writer > level:
            raise Refusal(Code.READ_ONLY, key)
        if not row.modelled and value not in (*_HARMLESS.get(row.name, ()), "False"):
            raise Unmodelled(f"the job attribute {row.name}")
        if row.per_resource:
            name, value = resource_value(world, row.name, key.partition(".")[2], value)
            hidden = {"r", "i"} & set(world.resources[name.lower()].flags)
            if level < OPERATOR and (hidden or name == "nodect"):
                raise Refusal(Code.READ_ONLY, key)
            attrs[f"{row.name}.{name}"] = value
            continue
        try:
            attrs[row.name] = values.normal(row.kind, value)
        except ValueError:
            raise Refusal(Code.BAD_VALUE) from None
        if not well_formed(row.name, attrs[row.name]):
            raise Refusal(Code.BAD_VALUE)
    return attrs


def _in_chunks(world: World, name: str) -> bool:
    return "h" in world.resources[name.lower()].flags


def check_style(world: World, asked: Attrs) -> None:
    """Refuse a request that mixes ``select`` and ``place`` with the older style."""
    if "select" in asked or "place" in asked:
        for name in sorted(asked, reverse=True):
            if _in_chunks(world, name) or name == "nodes":
                raise Refusal(Code.BESIDE_SELECT, name)
        if "select" not in asked:
            raise Refusal(Code.PLACE_ALONE)


def _from_nodes(asked: Attrs) -> Attrs:
    match = re.fullmatch(r"(\d+)(?::ppn=(\d+))?", asked["nodes"])
    if not match or asked.keys() & {"ncpus", "mem", "vmem"}:
        raise Unmodelled("-l nodes in any form but N or N:ppn=M")
    each = f"ncpus={match[2]}:mpiprocs={match[2]}" if match[2] else "ncpus=1"
    return {"select": f"{match[1]}:{each}", "place": "scatter"}


def resources(world: World, asked: Attrs, queue: Attrs) -> Attrs:
    """Return the ``Resource_List`` and ``schedselect`` that a request comes to in a queue."""
    defaults = under(world.server, "resources_max") | under(queue, "resources_max")
    defaults |= under(world.server, "resources_default") | under(queue, "resources_default")
    if "nodes" in asked and "select" not in asked:
        asked = _from_nodes(asked) | asked
    wanted = defaults | asked
    if "select" not in wanted:
        chunk = {name: wanted[name] for name in sorted(wanted) if _in_chunks(world, name)}
        wanted["select"] = format_chunk(1, chunk or {"ncpus": "1"})
        wanted.setdefault("place", "pack")
    wanted.setdefault("place", "free")
    chunk_defaults = under(world.server, "default_chunk") | under(queue, "default_chunk")
    sums: Attrs = {}
    filled = []
    for times, pairs in parse_select(wanted["select"]):
        chunk = {world.resources[name.lower()].name: value for name, value in pairs}
        chunk |= {name: value for name, value in chunk_defaults.items() if name not in chunk}
        filled.append(format_chunk(times, chunk))
        for name, value in [*chunk.items(), ("nodect", "1")]:
            resource = world.resources[name.lower()]
            if resource.consumable or "q" in resource.flags:
                value = values.normal(resource.kind, unquote(value))
                sums[name] = values.add(resource.kind, sums.get(name), value, times)
    attrs = {f"Resource_List.{name}": value for name, value in (wanted | sums).items()}
    return attrs | {"schedselect": "+".join(filled)}
