"""``set`` and ``unset`` on the attributes of the server, the scheduler, a queue or a vnode."""

import functools
import re
from typing import NamedTuple

from ptl.lib.core.attributes import MANAGER, Attribute
from ptl.lib.core.units import NUMERIC
from ptl.sandbox.model import limits, schema, values
from ptl.sandbox.model.errors import Code, Refusal, Unmodelled
from ptl.sandbox.model.objects import Attrs, drop
from ptl.sandbox.model.world import World
from ptl.sandbox.server.intake import request

#: The settings for which a value below 0 is modelled.
_SIGNED = ("Priority", "preempt_queue_prio", "job_sort_formula_threshold", "node_fail_requeue")


class Change(NamedTuple):
    key: str
    #: ``=``, ``+=`` or ``-=``; empty to unset.
    operator: str = ""
    value: str = ""


def _host_order(one: str, other: str) -> int:
    """Compare hosts from their ends: longer names first, and a wildcard after its equals."""
    for mine, theirs in zip(one[:0:-1], other[:0:-1], strict=False):
        if mine != theirs:
            return ord(theirs) - ord(mine)
    if len(one) != len(other) or not one:
        return len(other) - len(one)
    return 1 if one[0] == "*" else -1 if other[0] == "*" else ord(other[0]) - ord(one[0])


def _rank(name: str, entry: str) -> tuple:
    """Return an entry's place in an access list, where the first match decides."""
    entry, by_host = entry[entry[0] in "+-" :], functools.cmp_to_key(_host_order)
    if name.endswith("hosts"):
        return (by_host(entry),)
    user, at, host = entry.partition("@")
    return (entry,) if name.endswith("groups") else (user + at, by_host(host))


def _list(row: Attribute, old: str, change: Change) -> str:
    have, named = values.items(old), values.items(values.normal("acl", change.value))
    if change.operator == "-=":
        for item in named:
            if item in have:
                have.remove(item)
        return ",".join(have)
    merged = named if change.operator == "=" else have + named
    if row.kind != "acl":
        return ",".join(merged)
    if len(set(merged)) < len(merged):
        raise Refusal(Code.DUPLICATE, change.key)
    if len({item.lstrip("+-") for item in merged}) < len(merged):
        raise Unmodelled("an access list that names someone twice, with different signs")
    if {"+", "-"} & set(merged) and row.name.endswith("hosts"):
        raise Unmodelled("a list of hosts with a default of its own, + or -")
    return ",".join(sorted(merged, key=functools.partial(_rank, row.name)))


def _limits(kind: str, old: str, change: Change) -> str:
    have, named = limits.parse(old), limits.parse(change.value)
    if len(named) < len(values.items(change.value)):
        raise ValueError(change.value)
    named = {key: value and values.normal(kind, value) for key, value in named.items()}
    if change.operator == "-=":
        gone = [
            key
            for key in have.keys() & named.keys()
            if not named[key] or values.amount(kind, named[key]) == values.amount(kind, have[key])
        ]
        return limits.written({key: value for key, value in have.items() if key not in gone})
    if not all(named.values()):
        raise Refusal(Code.BAD_VALUE)
    return limits.written(named if change.operator == "=" else have | named)


def _combined(row: Attribute, kind: str, old: str, change: Change) -> str:
    if row.kind.endswith("limits"):
        return _limits(kind if row.per_resource else "long", old, change)
    if kind in ("acl", "string_array"):
        return _list(row, old, change)
    value, adds = values.normal(kind, change.value), change.operator == "+="
    if change.operator == "=" or (adds and not old):
        return value
    if kind == "boolean":
        return str("True" in (old, value) if adds else (old, value) == ("True", "False"))
    if kind == "size" and not adds and "w" in old + value:
        raise Unmodelled("subtracting sizes in words")
    if kind == "size" and not adds and values.amount(kind, value) > values.amount(kind, old or "0"):
        raise ValueError(value)
    if kind in NUMERIC:
        return values.increased(kind, old, value) if adds else values.add(kind, old, value, -1)
    rest = old + value if adds else old.replace(value, "")
    return rest if row.per_resource else rest or old


def _key(world: World, row: Attribute, change: Change, level: int) -> tuple[str, str]:
    """Return the proper key that a change is about, and the type of its values."""
    name = change.key.partition(".")[2]
    if name and not row.per_resource:
        raise Unmodelled("a resource of an attribute that has none")
    if not name:
        if row.per_resource and change.value:
            raise Refusal(Code.UNKNOWN_RESOURCE, change.key)
        return row.name, row.kind
    if not (resource := world.resource(name)):
        if row.kind != "resources" and not change.value:
            return change.key, row.kind
        is_name = not change.value or re.fullmatch(r"[A-Za-z][\w-]*", name)
        raise Refusal(Code.UNKNOWN_RESOURCE if is_name else Code.BAD_VALUE, change.key)
    if resource.name == "nodect" and level < MANAGER and row.kind == "resources":
        raise Refusal(Code.READ_ONLY if change.value else Code.PERMISSION, change.key)
    if change.value and row.kind == "resources":
        request.resource_value(world, change.key.partition(".")[0], name, change.value)
    elif change.value and resource.kind not in NUMERIC:
        raise Refusal(Code.BESIDE_SELECT, text=f"{Code.BESIDE_SELECT.value[1][:-1]} {change.key}")
    return f"{row.name}.{resource.name}", resource.kind


def apply(world: World, kind: str, attrs: Attrs, change: Change, level: int, usual: Attrs) -> str:
    """Make one change to ``attrs``, and return its proper key.

    What is not modelled may still be unset, switched off or given its ``usual`` value.
    """
    row = schema.attribute(kind, change.key)
    if row.writer > level:
        raise Refusal(Code.READ_ONLY, change.key)
    if row.name == "job_sort_formula" and change.value and change.operator != "=":
        raise Refusal(Code.PERMISSION, change.key)
    key, value_kind = _key(world, row, change, level)
    if not change.value:
        if change.operator and key in usual:
            raise Unmodelled(f"an empty {key}, which leaves it without its default")
        drop(attrs, key)
        return key
    try:
        value = _combined(row, value_kind, attrs.get(key, ""), change)
    except ValueError:
        raise Refusal(Code.BAD_VALUE, change.key) from None
    if world.shape.platform == "craysim":  # ``control.suspend`` knows where this one would tell.
        usual = usual | {"restrict_res_to_release_on_suspend": "ncpus"}
    if not row.modelled and value not in (usual.get(key, "False" * (row.kind == "boolean")), ""):
        raise Unmodelled(f"the {kind} attribute {row.name}")
    if value_kind in NUMERIC and not row.kind.endswith("limits"):
        is_large = value_kind == "long" and abs(int(value)) >= 2**31
        if is_large or (value.startswith("-") and row.name not in _SIGNED):
            raise Unmodelled(f"a {row.name} below 0, or of 2147483648 and more")
    attrs[key] = value
    if not value:
        del attrs[key]
    return key
