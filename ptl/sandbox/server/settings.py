"""``set`` and ``unset`` on the attributes of the server, the scheduler, a queue or a vnode."""

from typing import NamedTuple

from ptl.lib.core.attributes import Attribute
from ptl.lib.core.units import NUMERIC
from ptl.sandbox.model import limits, schema, values
from ptl.sandbox.model.errors import Code, Refusal, Unmodelled
from ptl.sandbox.model.objects import Attrs, drop
from ptl.sandbox.model.world import World
from ptl.sandbox.server import request


class Change(NamedTuple):
    key: str
    #: ``=``, ``+=`` or ``-=``; empty to unset.
    operator: str = ""
    value: str = ""


def _list(row: Attribute, old: str, change: Change) -> str:
    have, named = values.items(old), values.items(change.value)
    if change.operator == "-=":
        return ",".join(item for item in have if item not in named)
    merged = named if change.operator == "=" else have + named
    if row.kind != "acl":
        return ",".join(merged if row.name == "route_destinations" else dict.fromkeys(merged))
    if len(set(merged)) < len(merged):
        raise Refusal(Code.DUPLICATE, row.name)
    if row.name in ("managers", "operators") and not all("@" in item for item in named):
        raise Refusal(Code.BAD_HOST)
    return ",".join(sorted(merged, key=lambda item: item.lstrip("+-")))


def _limits(kind: str, old: str, change: Change) -> str:
    have, named = limits.parse(old), limits.parse(change.value)
    if change.operator == "-=":
        return limits.written({key: value for key, value in have.items() if key not in named})
    named = {key: values.normal(kind, value) for key, value in named.items()}
    return limits.written(named if change.operator == "=" else have | named)


def _combined(row: Attribute, kind: str, old: str, change: Change) -> str:
    if row.kind.endswith("limits"):
        return _limits(kind if row.per_resource else "long", old, change)
    if kind in ("acl", "string_array"):
        return _list(row, old, change)
    value = values.normal(kind, change.value)
    if change.operator == "=":
        return value
    if kind in NUMERIC:
        return values.add(kind, old or None, value, 1 if change.operator == "+=" else -1)
    return old + value if change.operator == "+=" else old.replace(value, "", 1)


def apply(world: World, kind: str, attrs: Attrs, change: Change, level: int, usual: Attrs) -> str:
    """Make one change to ``attrs``, and return its proper key.

    What is not modelled may still be unset, switched off or given its ``usual`` value.
    """
    row = schema.attribute(kind, change.key)
    if row.writer > level:
        raise Refusal(Code.READ_ONLY, row.name)
    key, value_kind = row.name, row.kind
    if name := change.key.partition(".")[2]:
        if not row.per_resource or not (resource := world.resource(name)):
            raise Refusal(Code.UNKNOWN_RESOURCE, change.key)
        key, value_kind = f"{row.name}.{resource.name}", resource.kind
        if change.operator and row.kind == "resources":
            request.resource_value(world, row.name, name, change.value)
    if not change.operator:
        drop(attrs, key)
        return key
    try:
        if row.per_resource and not name:
            raise ValueError(key)
        value = _combined(row, value_kind, attrs.get(key, ""), change)
    except ValueError:
        raise Refusal(Code.BAD_VALUE) from None
    if world.shape.platform == "craysim":  # ``control.suspend`` knows where this one would tell.
        usual = usual | {"restrict_res_to_release_on_suspend": "ncpus"}
    if not row.modelled and value not in (usual.get(key, "False"), ""):
        raise Unmodelled(f"the {kind} attribute {row.name}")
    attrs[key] = value
    if not value:
        del attrs[key]
    return key
