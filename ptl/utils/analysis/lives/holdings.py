"""What a job was given, and what it keeps from other jobs."""

import functools
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from ptl.lib.core.hostnames import short_name
from ptl.lib.core.units import duration_seconds, size_bytes

#: Resources by name. Sizes are in bytes. These are shared between jobs: don't change one.
Amounts = Mapping[str, float]

_ASSIGNED = "resource_assigned."
_AVAILABLE = "resources_available."
_CLOCK = re.compile(r"(\d{1,12}):(\d\d):(\d\d)", re.ASCII)
_NUMBER = re.compile(r"-?\d{1,20}(\.\d+)?(e[-+]?\d\d?)?", re.ASCII)
_GPUS = re.compile(r"(?:^|\+)(?:(\d{1,9})(?=:))?[^+]*?:gpus=(\d{1,9})", re.ASCII)
_SLOTS = re.compile(r"(\d{1,9})(?:-(\d{1,9})|\*(\d{1,9}))?", re.ASCII)


@functools.lru_cache(maxsize=4096)
def amount(text: str) -> float | None:
    """Return a number, a size in bytes or a duration in seconds; None for any other text."""
    if text.endswith("kb") and len(text) < 22 and text[:-2].isdecimal():
        return int(text[:-2]) << 10
    if clock := _CLOCK.fullmatch(text):
        return int(clock[1]) * 3600 + int(clock[2]) * 60 + int(clock[3])
    if number := _NUMBER.fullmatch(text):
        return float(text) if number[1] or number[2] else int(text)
    try:
        value = duration_seconds(text) if ":" in text else size_bytes(text)
    except (ValueError, OverflowError):
        return None
    return value if value < 1e30 else None


def amounts(fields: Mapping[str, str], prefix: str) -> dict[str, float]:
    """Return the amounts among the fields whose keys start with ``prefix``."""
    found = ((key, amount(text)) for key, text in fields.items() if key.startswith(prefix))
    return {key[len(prefix) :]: value for key, value in found if value is not None}


def _total(parts: Iterable[Amounts]) -> dict[str, float]:
    total: dict[str, float] = {}
    for part in parts:
        for name, value in part.items():
            total[name] = total.get(name, 0) + value
    return total


@functools.lru_cache(maxsize=4096)
def _chunk(text: str) -> Amounts:
    pairs = (pair.partition("=") for pair in text.split(":"))
    return {name: value for name, _, each in pairs if (value := amount(each)) is not None}


def by_vnode(exec_vnode: str) -> list[tuple[str, Amounts]]:
    """Return each part of an ``exec_vnode``: a vnode's name, and the amounts taken from it."""
    parts = (part.strip("()").partition(":") for part in exec_vnode.split("+") if part)
    return [(name, _chunk(text)) for name, _, text in parts]


def summed(exec_vnode: str) -> Amounts:
    """Return all that an ``exec_vnode`` lists."""
    if "+" in exec_vnode:
        return _total(part for _, part in by_vnode(exec_vnode))
    return _chunk(exec_vnode.rstrip(")").partition(":")[2])


def _slots(exec_host: str) -> int:
    """Count the processors in ``a/0+a/1``, ``a/0-3,6`` or ``a/0*2``."""
    return sum(
        int(times) if times else max(int(last or first) - int(first), 0) + 1
        for part in exec_host.split("+")
        for first, last, times in _SLOTS.findall(part.partition("/")[2])
    )


def _gpus(nodes: str) -> int:
    """Count the GPUs in Torque's ``2:ppn=4:gpus=2+n3:gpus=1``."""
    return sum(int(count or 1) * int(gpus) for count, gpus in _GPUS.findall(nodes))


def _allotted(fields: Mapping[str, str]) -> Amounts:
    if exec_vnode := fields.get("exec_vnode"):
        given = summed(exec_vnode)
        # A site may count GPUs for the whole job, and not on its vnodes.
        if "ngpus" not in given and (gpus := amount(fields.get("Resource_List.ngpus", ""))):
            return {**given, "ngpus": gpus}
        return given
    # Torque has no exec_vnode, and its ncpus need not be what the job was given.
    asked = amounts(fields, "Resource_List.")
    if "ncpus" not in asked and (used := amount(fields.get("resources_used.ncpus", ""))):
        asked["ncpus"] = used
    found: dict[str, float] = {
        name: asked[name] for name in ("ncpus", "ngpus", "mem") if name in asked
    }
    if "Resource_List.select" not in fields and (slots := _slots(fields.get("exec_host", ""))):
        found["ncpus"] = max(slots, found.get("ncpus", 0))
    if gpus := _slots(fields.get("exec_gpus", "")) or _gpus(fields.get("Resource_List.nodes", "")):
        found["ngpus"] = gpus
    return found


class Vnode(NamedTuple):
    """A vnode's host, its size, and its ``sharing`` attribute."""

    host: str
    size: Amounts
    sharing: str


class Nodes:
    """A cluster's vnodes, from their status as ``pbsnodes -av`` or ``Server.status`` gives it."""

    def __init__(self, statuses: Iterable[Mapping[str, str]]) -> None:
        self.vnodes: dict[str, Vnode] = {}
        #: The names of each host's vnodes.
        self.hosts: dict[str, list[str]] = defaultdict(list)
        for node in statuses:
            size = amounts(node, _AVAILABLE)
            if "np" in node:
                # Torque's names.
                size = {
                    "ncpus": amount(node["np"]) or 0,
                    "ngpus": amount(node.get("gpus", "")) or 0,
                }
            host = node.get(f"{_AVAILABLE}host", node["id"])
            self.vnodes[node["id"]] = Vnode(host, size, node.get("sharing", "default_shared"))
            self.hosts[host].append(node["id"])
        #: The size of the whole cluster.
        self.total: Amounts = _total(vnode.size for vnode in self.vnodes.values())
        self._shared = not any(v.sharing.endswith(("_excl", "host")) for v in self.vnodes.values())

    def exclusive(self, exec_vnode: str, place: str) -> tuple[Amounts, bool] | None:
        """Return what a job holds, and whether it has a whole host; None if it shares all."""
        if self._shared and "excl" not in place:
            return None
        words = place.split(":")
        asked = next((word for word in ("exclhost", "excl", "shared") if word in words), "")
        whole: dict[str, None] = {}
        shared, hosts = [], False
        for name, part in by_vnode(exec_vnode):
            vnode = self.vnodes.get(name)
            way = _sharing(vnode.sharing, asked) if vnode else "shared"
            if vnode and way == "exclhost":
                whole |= dict.fromkeys(self.hosts[vnode.host])
                hosts = True
            elif way == "excl":
                whole[name] = None
            else:
                shared.append(part)
        if not whole:
            return None
        return _total([*shared, *(self.vnodes[name].size for name in whole)]), hosts


def _sharing(sharing: str, asked: str) -> str:
    rule, _, way = sharing.partition("_")
    return "shared" if rule == "ignore" else way if rule == "force" else asked or way


class Holding(NamedTuple):
    """Where a job is, and what it has there."""

    hosts: tuple[str, ...]
    #: What the scheduler gave it: the sum of its ``exec_vnode``.
    allotted: Amounts
    #: What other jobs can't have. That is more than was allotted if it has vnodes to itself.
    held: Amounts


def holding(fields: Mapping[str, str], nodes: Nodes | None = None) -> Holding:
    """Return the holding that a record's fields, or a running job's status, tell of."""
    allotted = held = _allotted(fields)
    # A start's resource_assigned has exclusive vnodes whole, at the size that they had then.
    # It lacks the other vnodes of an exclusive host.
    assigned = fields.get(f"{_ASSIGNED}ncpus")
    place = fields.get("Resource_List.place", "")
    if assigned and ("excl" in place or amount(assigned) != allotted.get("ncpus")):
        held = _larger(allotted, amounts(fields, _ASSIGNED))
    whole = nodes.exclusive(fields.get("exec_vnode", ""), place) if nodes else None
    if whole and (whole[1] or not assigned):
        held = _larger(held, whole[0])
    return Holding(_hosts(fields.get("exec_host", "")), allotted, held)


@functools.lru_cache(maxsize=1 << 15)
def _host(name: str) -> str:
    return short_name(name.partition(":")[0])


def _hosts(exec_host: str) -> tuple[str, ...]:
    if "+" not in exec_host:
        return (_host(exec_host.partition("/")[0]),) if exec_host else ()
    return tuple(dict.fromkeys([_host(p.partition("/")[0]) for p in exec_host.split("+") if p]))


def _larger(one: Amounts, other: Amounts) -> Amounts:
    return {**one, **{name: max(value, one.get(name, -math.inf)) for name, value in other.items()}}


def kept(running: Holding, released: str | None) -> Holding:
    """Return what a job holds while suspended, given its ``resources_released`` if it has one."""
    if released is None:
        return Holding((), running.allotted, {})
    freed = summed(released)
    left = {name: value - freed.get(name, 0) for name, value in running.allotted.items()}
    held = {name: value for name, value in left.items() if value > 0}
    return Holding(running.hosts if "ncpus" in held else (), running.allotted, held)
