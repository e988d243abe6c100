"""Creating, changing and deleting custom resources."""

import re
from collections.abc import Iterator

from ptl.lib.core.attributes import MANAGER, Resource
from ptl.sandbox.hooks import store
from ptl.sandbox.model import logs
from ptl.sandbox.model.errors import Code, Refusal, Unmodelled
from ptl.sandbox.model.objects import Attrs, Requester
from ptl.sandbox.model.world import World
from ptl.sandbox.server.admin.settings import Change

_RESOURCE_TYPES = ("string", "string_array", "boolean", "long", "float", "size")


def _defined(name: str, kind: str, flags: str, changes: list[Change]) -> Resource:
    for key, operator, value in reversed(changes):
        is_type = key == "type" and value in _RESOURCE_TYPES
        if not is_type and (key != "flag" or set(value) - set("hnfqirm")):
            raise Refusal(
                Code.INVALID_REQUEST if (key, operator) == ("type", "") else Code.BAD_VALUE
            )
        kind, flags = (value, flags) if is_type else (kind, value)
    on, counted = f'on resource "{name}"', "n" if "n" in flags else "f"
    faults = {
        f"'i' and 'r' {on}": flags.count("i") + flags.count("r") == 2,
        f"'{counted}' without 'h' {on}": counted in flags and "h" not in flags,
        f"'n' and 'f' {on}": set(flags) >= set("nf"),
        f"'n', 'f', or 'q' {on} which is type string, string_array, or boolean": (
            set(flags) & set("nfq") and kind in _RESOURCE_TYPES[:3]
        ),
    }
    for fault, found in faults.items():
        if found:
            raise Refusal(Code.BAD_VALUE, text=f"Erroneous to have flag {fault}.")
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
        keys = {f"{name}.{resource.name}" for name in ("Resource_List", "resources_used")}
        if in_select or keys & job.attrs.keys():
            raise Refusal(Code.RESOURCE_BUSY, "job")
    return resource


def _uses(world: World, resource: Resource) -> Iterator[tuple[str, Attrs, str]]:
    """Yield the kind of object, its attributes and the key, wherever the resource is set."""
    holders = [("queue", attrs) for attrs in world.queues.values()]
    holders += [("node", attrs) for n in world.nodes.values() for attrs in (n.own, n.reported)]
    for kind, attrs in [*holders, ("server", world.server)]:
        yield from ((kind, attrs, k) for k in list(attrs) if k.partition(".")[2] == resource.name)


def create_resource(world: World, who: Requester, name: str, changes: list[Change]) -> None:
    who.require(MANAGER)
    if not re.fullmatch(r"[A-Za-z][\w-]*", name, re.ASCII):
        raise Refusal(Code.BAD_VALUE)
    if world.resource(name):
        raise Refusal(Code.DUPLICATE)
    world.resources[name.lower()] = _defined(name, "string", "", changes)
    store.publish_resources(world)
    world.log.write(logs.ADMIN, "Resc", name, f"created at request of {who}")


def set_resource(world: World, who: Requester, name: str, changes: list[Change]) -> None:
    old = _custom(world, who, name)
    # A flag may be set, but not unset, while the resource is in use.
    is_deep = any(key == "type" or not operator for key, operator, _ in changes)
    for kind, _, _ in _uses(world, old) if is_deep else ():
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
