"""A job's attributes as asked for: checking them, and working out its resources."""

import re

from ptl.lib.core.attributes import OPERATOR, Resource
from ptl.lib.core.chunks import format_chunk, parse_select, unquote
from ptl.sandbox.model import schema, select, values
from ptl.sandbox.model.errors import Code, Refusal, Unmodelled
from ptl.sandbox.model.objects import Attrs, Job, under
from ptl.sandbox.model.world import World

#: More chunks than this in one job are refused at once.
_MOST_CHUNKS = 1_000_000
#: Values that ask for nothing more than the sandbox does.
_HARMLESS = {"Checkpoint": ("u", "n"), "sandbox": ("HOME",), "tolerate_node_failures": ("none",)}
#: What the server itself insists on. Commands are stricter: see ``commands.verify``.
_SHAPES = {"Job_Name": r".{0,230}", "Hold_Types": r"[uospn]*", "project": r"""[^]/[";:|<>+,?*]*"""}
#: The values whose effect is modelled.
_USUAL = {"umask": r"[0-7]{1,4}", "Execution_Time": r"\d{1,11}", "run_count": r"\d{1,9}"}
_USUAL |= {"max_run_subjobs": r"\d{1,9}"}
_NOT_ALTERED = {"executable", "argument_list", "Submit_arguments", "Submit_Host", "block"}
_NOT_ALTERED |= {"Variable_List", "interactive"}
_NODE = re.compile(r"(?:([0-9]+)|([A-Za-z][\w.-]*))(?::ppn=([1-9][0-9]*))?")


def fits(name: str, value: str) -> bool:
    """Tell whether the server can hold this value in a job's attribute."""
    return bool(re.fullmatch(_SHAPES.get(name, ".*"), value, re.DOTALL))


def resource_value(world: World, label: str, name: str, value: str) -> tuple[str, str]:
    """Return a resource's proper name and value. ``label`` names its attribute in refusals."""
    resource = world.resource(name)
    if resource is None:
        is_name = re.fullmatch(r"[A-Za-z][\w-]*", name, re.ASCII)
        raise Refusal(Code.UNKNOWN_RESOURCE if is_name else Code.BAD_VALUE, f"{label}.{name}")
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
    if resource.kind == "long" and abs(int(value)) >= 2**31:
        raise Unmodelled("counts of 2147483648 and more")
    if resource.name == "host" and label == "Resource_List" and not re.fullmatch(r"[\w.-]+", value):
        raise Unmodelled("a host with such a name")
    return resource.name, value


def _check_select(world: World, text: str) -> None:
    chunks = parse_select(text)
    if not (chunks and all(name for chunk in chunks for name, _ in chunk.resources)):
        raise ValueError(text)
    for chunk in chunks:
        if not 0 < chunk.times <= _MOST_CHUNKS or not all(value for _, value in chunk.resources):
            raise Unmodelled("a chunk with an empty value, or with a count of 0 or over a million")
        seen = set()
        for name, value in chunk.resources:
            if (resource := world.resource(name)) is None:
                raise Refusal(Code.UNKNOWN_RESOURCE, text=f"Unknown resource: {name}")
            if name in seen:
                raise Refusal(Code.TWICE_IN_CHUNK, name)
            if name.endswith("_walltime"):
                raise Unmodelled(f"the resource {name}")
            if "h" not in resource.flags:
                raise Refusal(Code.NOT_A_CHUNK, name)
            if name != resource.name or value.endswith(")"):
                raise Unmodelled("a chunk with a name in another letter case, or with a bracket")
            seen.add(name)
            try:
                resource_value(world, "select", name, unquote(value))
            except Refusal:
                if not (resource.consumable or resource.kind == "boolean"):
                    raise Unmodelled("a chunk with a wrong value that PBS lets by") from None
                raise Refusal(Code.BAD_VALUE) from None


def _is_reserved(resource: Resource | None) -> bool:
    return bool(resource and "r" in resource.flags)


def check_chunk_access(world: World, text: str) -> None:
    """Refuse a ``select`` with a resource that users may not ask for."""
    for name in (name for chunk in parse_select(text) for name, _ in chunk.resources):
        if _is_reserved(world.resource(name)):
            raise Refusal(Code.NOT_A_CHUNK, name)


def _resource(world: World, key: str, value: str, level: int) -> tuple[str, str]:
    label, _, name = key.partition(".")
    resource = world.resource(name)
    if level < OPERATOR:
        if _is_reserved(resource):
            raise Refusal(Code.READ_ONLY, key)
        check_chunk_access(world, value * (name == "select"))
    if resource and not value:
        raise Unmodelled("a resource with an empty value")
    return resource_value(world, label, name, value)


def checked(world: World, asked: Attrs, level: int) -> Attrs:
    """Return attributes with their proper names and values, if this rank may set them."""
    attrs: Attrs = {}
    # What is wrong inside a ``select`` is found last.
    for key, value in sorted(asked.items(), key=lambda pair: pair[0] == "Resource_List.select"):
        row = schema.attribute("job", key)
        if row.writer > level:
            raise Refusal(Code.READ_ONLY, key)
        if row.per_resource and row.modelled:
            try:
                name, value = _resource(world, f"{row.name}.{key.partition('.')[2]}", value, level)
            except Refusal:
                if key == "Resource_List.select":
                    check_style(world, under(attrs, row.name) | {"select": value})
                raise
            attrs[f"{row.name}.{name}"] = value
            continue
        if not value and row.kind != "long":
            raise Unmodelled(f"an empty {row.name}")
        try:
            value = attrs[row.name] = values.normal(row.kind, value or "0")
        except ValueError:
            raise Refusal(Code.BAD_VALUE, key) from None
        if not fits(row.name, value):
            raise Refusal(Code.BAD_VALUE, key)
        is_harmless = value in _HARMLESS.get(row.name, ["False"] * (row.kind == "boolean"))
        if not (row.modelled or is_harmless):
            raise Unmodelled(f"the job attribute {row.name}")
        if not re.fullmatch(_USUAL.get(row.name, ".*"), value, re.DOTALL):
            raise Unmodelled(f"the job attribute {row.name} with the value {value!r}")
        if row.name == "Hold_Types":
            attrs[row.name] = "".join(letter for letter in "soup" if letter in value) or "n"
    return attrs


def _is_stored_though_wrong(resource: Resource | None, text: str) -> bool:
    try:
        if resource and resource.kind == "boolean":
            values.normal("boolean", unquote(text))
    except ValueError:
        return True
    return bool(resource and "h" not in resource.flags)


def require_modelled_change(world: World, job: Job, asked: Attrs) -> None:
    """Allow only those alterations that PBS treats as it does a new job's attributes."""
    for name in asked.keys() & _NOT_ALTERED:
        raise Unmodelled(f"altering a job's {name}")
    if "p" in asked.get("Hold_Types", ""):
        raise Unmodelled("the hold for a bad password")
    for name, value in under(asked, "Resource_List").items():
        if not (resource := world.resource(name)):
            continue
        if resource.name == "nodes" or ("nodes" in job.asked and "h" in resource.flags):
            raise Unmodelled("altering a job's nodes")
        if not value and (resource.kind == "long" or resource.name == "place"):
            raise Unmodelled(f"an empty {name}, which PBS does not take for no value")
        if resource.name != name:
            raise Unmodelled("altering a resource by a name in another letter case")
        for chunk in parse_select(value) if name == "select" else ():
            if any(_is_stored_though_wrong(world.resource(n), text) for n, text in chunk.resources):
                raise Unmodelled("a wrong select that qalter stores all the same")


def _in_chunks(world: World, name: str) -> bool:
    return "h" in world.resources[name.lower()].flags


def check_style(world: World, asked: Attrs) -> None:
    """Refuse a request that mixes ``select`` and ``place`` with the older style."""
    if "select" in asked or "place" in asked:
        for name in sorted(asked, key=str.lower, reverse=True):
            if name == "nodes":
                raise Refusal(Code.NODES_BESIDE_SELECT, name)
            if _in_chunks(world, name):
                raise Refusal(Code.BESIDE_SELECT, name)
        if "select" not in asked:
            raise Refusal(Code.PLACE_ALONE)


def _from_nodes(world: World, asked: Attrs) -> Attrs:
    """Return the ``select`` and ``place`` for ``nodes``, with ``ncpus`` and ``mem`` shared out."""
    text, excl = asked["nodes"].removesuffix("#excl"), ":excl" * ("#" in asked["nodes"])
    terms = []
    for term in text.split("+"):
        match = _NODE.fullmatch(term)
        if not match or (match[2] and match[2] not in world.nodes):
            raise Unmodelled("-l nodes in any form but counts or hosts with :ppn=N, and #excl")
        terms.append((int(match[1] or 1), match[2], int(match[3] or 1)))
    if not all(count for count, _, _ in terms):
        raise Refusal(Code.BAD_NODE_SPEC)
    processes = sum(count * ppn for count, _, ppn in terms)
    each, over = divmod(int(asked.get("ncpus", processes)), processes)
    if over:
        raise Refusal(Code.BAD_VALUE)
    shares = {}
    if "mem" in asked:
        kilobytes = -(-int(world.amount("mem", asked["mem"])) // 1024)
        shares["mem"] = f"{kilobytes // sum(count for count, _, _ in terms)}KB"
    chunks = []
    for count, host, ppn in terms:
        chunk = {"ncpus": str(ppn * max(1, each))} | shares | ({"host": host} if host else {})
        chunks.append(format_chunk(count, chunk | ({"mpiprocs": str(ppn)} if ppn > 1 else {})))
    return {"select": "+".join(chunks), "place": f"scatter{excl}"}


def _quoted(value: str) -> str:
    """Return a value as it must be written in a chunk."""
    if not set(value) & set("\"'+:=()"):
        return value
    return f"'{value}'" if '"' in value else f'"{value}"'


def _scheduled(kind: str, value: str) -> str:
    """Return a chunk's value as it is written in ``schedselect``."""
    if kind == "boolean":
        return values.normal(kind, value)
    return value + "b" * (value[-1] not in "bBwW") if kind == "size" else _quoted(value)


def _chunks(select: str) -> list[tuple[int, Attrs]]:
    return [(times, {n: unquote(v) for n, v in pairs}) for times, pairs in parse_select(select)]


def _sums(world: World, chunks: list[tuple[int, Attrs]]) -> Attrs:
    sums: Attrs = {}
    for times, chunk in chunks:
        for name, value in [*chunk.items(), ("nodect", "1")]:
            resource = world.resources[name.lower()]
            if resource.consumable or "q" in resource.flags:
                value = values.scaled(resource.kind, values.normal(resource.kind, value), times)
                sums[name] = values.increased(resource.kind, sums.get(name), value)
    return sums


def written_totals(world: World, select: str) -> Attrs:
    """Return the ``Resource_List`` entries that a ``select`` adds up to, with no defaults."""
    return {f"Resource_List.{n}": value for n, value in _sums(world, _chunks(select)).items()}


def resources(world: World, asked: Attrs, queue: Attrs) -> Attrs:
    """Return the ``Resource_List`` and ``schedselect`` that a request comes to in a queue."""
    defaults = under(world.server, "resources_max") | under(queue, "resources_max")
    defaults |= under(world.server, "resources_default") | under(queue, "resources_default")
    if "nodes" in asked and "select" not in asked:
        asked = _from_nodes(world, asked) | asked
    wanted = defaults | asked
    if "select" not in wanted:
        names = sorted(wanted, key=str.lower)
        chunk = {name: _quoted(wanted[name]) for name in names if _in_chunks(world, name)}
        wanted["select"] = format_chunk(1, chunk or {"ncpus": "1"})
        wanted.setdefault("place", "pack")
    wanted.setdefault("place", "free")
    own = under(queue, "default_chunk")
    shared = {n: v for n, v in under(world.server, "default_chunk").items() if n not in own}
    chunk_defaults = [pair for each in (own, shared) for pair in sorted(each.items())]
    chunks = _chunks(wanted["select"])
    for _, chunk in chunks:
        chunk |= {name: value for name, value in chunk_defaults if name not in chunk}
    filled = [
        format_chunk(times, {n: _scheduled(world.kind(n), v) for n, v in chunk.items()})
        for times, chunk in chunks
    ]
    sums = _sums(world, chunks)
    attrs = {f"Resource_List.{name}": value for name, value in (wanted | sums).items()}
    return attrs | {"schedselect": "+".join(filled)}
