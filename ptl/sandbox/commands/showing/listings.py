"""What ``qmgr`` prints for ``list`` and ``print``."""

import base64
from collections.abc import Iterable, Iterator

from ptl.lib.core.attributes import NOBODY
from ptl.sandbox.commands.showing import render
from ptl.sandbox.hooks import store
from ptl.sandbox.model import schema, values
from ptl.sandbox.model.errors import Code, Refusal
from ptl.sandbox.model.objects import Attrs, Hook, Requester
from ptl.sandbox.model.world import World
from ptl.sandbox.server import nodes, status

_WIDTH = 80
_HEADINGS = {
    "queue": "Create queues and set their attributes.",
    "node": "Create nodes and set their properties.",
    "resource": "Create resources and set their properties.",
    "hook": "Create hooks and set their properties.",
}
_NOT_PRINTED = ("Mom", "Port")


def everything(world: World, kind: str) -> list[str]:
    """Return the names of all objects of a kind."""
    if kind == "node" and not world.nodes:
        raise Refusal(Code.NO_NODES)
    custom = [resource.name for resource in world.resources.values() if not resource.builtin]
    names: dict[str, Iterable[str]] = {"server": [world.host], "sched": ["default"]}
    names |= {"queue": world.queues, "node": world.nodes, "resource": custom}
    names["hook"] = store.listed(world)
    return list(names.get(kind, ()))


def attributes(world: World, who: Requester, kind: str, name: str) -> Attrs:
    if kind == "resource":
        if not (resource := world.resource(name)):
            raise Refusal(Code.UNKNOWN_RESOURCE)
        shown = "long" if resource.kind == "duration" else resource.kind
        return {"type": shown} | ({"flag": resource.flags} if resource.flags else {})
    if kind == "hook":
        if name not in (hooks := store.listed(world)):
            raise store.refusal("hook not found")
        return hooks[name]
    if kind == "queue":
        return status.queue(world, name, who.level)
    if kind == "node":
        return status.node(world, nodes.find(world, name), who.level)
    return (status.server if kind == "server" else status.sched)(world, who.level)


def listed(kind: str, name: str, attrs: Attrs) -> Iterator[str]:
    yield f"{kind.capitalize()} {name}"
    for key, value in render.entries(attrs, dates=False):
        line = f"    {key} = "
        column = len(line) + 4
        for number, member in enumerate(value.split(",")):
            column += len(member) + 1
            is_broken = number and column >= _WIDTH
            line += "," * bool(number) + (f"\n\t{member.lstrip()}" if is_broken else member)
        yield render.printable(line)
    yield ""


def banner(text: str) -> list[str]:
    return ["#", f"# {text}", "#"]


def heading(kind: str) -> list[str]:
    return banner(_HEADINGS[kind]) if kind in _HEADINGS else []


def _quoted(value: str) -> str:
    if not set(value) & set(" ,\"'"):
        return value
    return f"'{value}'" if '"' in value else f'"{value}"'


def in_base64(data: bytes) -> bytes:
    """Encode a hook's file as PBS does: 512 bytes to a line, each with its own padding."""
    return b"".join(
        base64.b64encode(data[at : at + 512]) + b"\n" for at in range(0, len(data), 512)
    )


def _imports(hook: Hook) -> Iterator[str]:
    for content, data in (("python", hook.script), ("config", hook.config or b"")):
        yield f"import hook {hook.name} application/x-{content} base64 -"
        yield in_base64(data).decode()


def printed(world: World, kind: str, name: str, attrs: Attrs) -> Iterator[str]:
    """Yield the directives that would make an object as it is."""
    if kind == "server":
        yield from banner("Set server attributes.")
    else:
        yield from banner(f"Create and define {'scheduler' if kind == 'sched' else kind} {name}")
        other_host = kind == "node" and attrs.get("Mom", name) != name
        yield f"create {kind} {name}" + (f" Mom={attrs['Mom']}" if other_host else "")
    target = kind if kind in ("server", "sched") else f"{kind} {name}"
    for key, value in render.entries(attrs, dates=False):
        row = schema.TABLES.get(kind, {}).get(key.partition(".")[0].lower())
        if row and (row.writer == NOBODY or row.name in _NOT_PRINTED) and key != "state":
            continue
        if key == "state" and (value == "down" or value.startswith("state-unknown")):
            continue
        resource = world.resource(key.partition(".")[2])
        value_kind = resource.kind if resource else row.kind if row else ""
        is_list = value_kind in ("acl", "string_array") or key in ("event", "fail_action")
        is_list |= (kind, key) == ("node", "state")
        for number, member in enumerate(values.items(value) if is_list else [value]):
            yield render.printable(f"set {target} {key} {'+' * bool(number)}= {_quoted(member)}")
    if kind == "hook":
        yield from _imports(store.find(world, name))
