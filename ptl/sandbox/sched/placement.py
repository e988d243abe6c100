"""Finding vnodes for a job's chunks, or the reason why there are none."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from ptl.lib.core.chunks import parse_select, unquote
from ptl.lib.core.hostnames import short_name
from ptl.lib.core.units import NUMERIC
from ptl.sandbox.model import select, values
from ptl.sandbox.model.objects import Attrs, Job, Node, Placement, Share
from ptl.sandbox.model.world import World
from ptl.sandbox.server import allocation

_NO_FREE_NODES = "Not enough free nodes available"


class Obstacle(Exception):
    """Why a job cannot run: ``comment`` for the job, ``logged`` for the scheduler's log."""

    def __init__(self, comment: str, logged: str = "", *, never: bool = False) -> None:
        self.comment = comment
        self.logged = logged or comment
        self.never = never


class Need(NamedTuple):
    """What one kind of chunk asks for."""

    times: int
    #: Consumable resources, and those that a vnode must only match.
    amounts: dict[str, float]
    wishes: Attrs


def matches(world: World, name: str, asked: str, offered: str | None) -> bool:
    """Tell whether a resource that is not consumed is offered as asked."""
    kind = world.kind(name)
    if kind in NUMERIC:
        return values.amount(kind, asked) <= values.amount(kind, offered or "0")
    if kind == "boolean":
        return values.normal(kind, asked) == (offered or "False")
    if name == "host":
        return short_name(asked).lower() == short_name(offered or "").lower()
    return asked in (values.items(offered or "") if kind == "string_array" else [offered])


def shortage(world: World, name: str, asked: float, free: float, total: float) -> str:
    request, available, whole = (values.written(world.kind(name), n) for n in (asked, free, total))
    return f"{name} (R: {request} A: {available} T: {whole})"


def _insufficient(detail: str, *, never: bool = False) -> Obstacle:
    return Obstacle(f"Insufficient amount of resource: {detail}", never=never)


class Placer:
    """Places jobs during one cycle."""

    def __init__(self, world: World, nodes: list[Node], checked: set[str]) -> None:
        self.world = world
        self.nodes = nodes
        self.checked = checked
        self._hosts: dict[str | None, list[list[Node]]] = {}
        self._bound = {node.attrs["queue"] for node in nodes if "queue" in node.attrs}

    def forget(self) -> None:
        """Look at every vnode again, because resources have been freed."""
        self._hosts.clear()

    def _pool(self, job: Job) -> str | None:
        """A queue that has vnodes of its own uses those alone, and no other queue does."""
        return job.attrs["queue"] if job.attrs["queue"] in self._bound else None

    def _usable(self, job: Job) -> list[Node]:
        pool = self._pool(job)
        return [node for node in self.nodes if node.attrs.get("queue") == pool]

    def _free_hosts(self, job: Job) -> list[list[Node]]:
        pool = self._pool(job)
        if pool not in self._hosts:
            hosts: dict[str, list[Node]] = {}
            for node in self._usable(job):
                if node.state == "free":
                    hosts.setdefault(node.host, []).append(node)
            self._hosts[pool] = list(hosts.values())
        return self._hosts[pool]

    def _needs(self, job: Job) -> list[Need]:
        needs = []
        for times, pairs in parse_select(job.attrs["schedselect"]):
            need = Need(times, {}, {})
            for name, text in pairs:
                if self.world.resources[name.lower()].consumable:
                    need.amounts[name] = self.world.amount(name, unquote(text))
                elif name.lower() in self.checked:
                    need.wishes[name] = unquote(text)
            needs.append(need)
        return needs

    def _total(self, node: Node, name: str) -> float:
        if name.lower() not in self.checked:
            return math.inf
        return self.world.amount(name, node.available.get(name, "0"))

    def left(self, node: Node, name: str) -> float:
        return self._total(node, name) - node.assigned.get(name, 0)

    def place(self, job: Job) -> Placement:
        """Return where the job can run now, or raise an ``Obstacle``."""
        needs = self._needs(job)
        how = select.place(job.attrs["Resource_List.place"])
        hosts = self._free_hosts(job)
        while hosts and hosts[0][0].state != "free":
            del hosts[0][0]
            if not hosts[0]:
                del hosts[0]
        attempt = _Attempt(self, how)
        for group in ([host] for host in hosts) if how.arrangement == "pack" else [hosts]:
            if placement := attempt.fill(needs, group):
                return placement + self._rest_of_hosts(placement, how)
        usable = self._usable(job)
        self._check_sums(needs, how, usable, total=True)
        self._check_sums(needs, how, usable, total=False)
        raise attempt.obstacle

    def _rest_of_hosts(self, placement: Placement, how: select.Place) -> Placement:
        """Return an empty chunk for each other vnode of the hosts that the job holds whole."""
        used = {share.node for chunk in placement for share in chunk}
        whole = {node.host for node in used if allocation.sharing(node, how.sharing) == "exclhost"}
        rest = (node for node in self.nodes if node.host in whole and node not in used)
        return [[Share(node, {})] for node in rest] if whole else []

    def _check_sums(
        self, needs: list[Need], how: select.Place, nodes: list[Node], *, total: bool
    ) -> None:
        """Raise what shows without placing: all vnodes together have, or have left, too little."""
        free = [node for node in nodes if node.state == "free"]
        if not total and not free:
            raise Obstacle(_NO_FREE_NODES)
        apart = sum(need.times for need in needs) if "scatter" in how.arrangement else 0
        if apart > len(nodes if total else free):
            reason = "Not enough total nodes available" if total else _NO_FREE_NODES
            raise Obstacle(reason, never=total)
        for name in sorted({name for need in needs for name in need.amounts}):
            asked = sum(need.times * need.amounts.get(name, 0) for need in needs)
            left = sum(max(0, self.left(node, name)) for node in free)
            whole = sum(self._total(node, name) for node in nodes)
            if asked > (whole if total else left):
                detail = shortage(self.world, name, asked, whole if total else left, whole)
                raise _insufficient(detail, never=total)
        for need in needs if total else ():
            for name, wish in need.wishes.items():
                offers = [node.available.get(name) for node in nodes]
                if not any(matches(self.world, name, wish, offer) for offer in offers):
                    raise _insufficient(self._mismatch(name, wish, offers), never=True)

    def _mismatch(self, name: str, wish: str, offers: Iterable[str | None]) -> str:
        kind = self.world.kind(name)
        known = list(dict.fromkeys(filter(None, offers)))
        if kind in NUMERIC:
            most = max((values.amount(kind, offer) for offer in known), default=0)
            return shortage(self.world, name, values.amount(kind, wish), most, most)
        if kind == "boolean":
            wish = values.normal(kind, wish)
            return f"{name} ({wish} != {wish != 'True'})"
        return f"{name} ({wish} != {','.join(known)})"

    def can_resume(self, placement: Placement) -> None:
        """Raise an ``Obstacle`` unless a suspended job's vnodes have room for it again."""
        asked: dict[tuple[Node, str], float] = {}
        for node, amounts in (share for chunk in placement for share in chunk):
            if node.state != "free":
                raise Obstacle(_NO_FREE_NODES)
            for name, amount in amounts.items():
                asked[node, name] = asked.get((node, name), 0) + amount
                if asked[node, name] > (left := self.left(node, name)):
                    whole = self._total(node, name)
                    raise _insufficient(shortage(self.world, name, asked[node, name], left, whole))


class _Attempt:
    """One job's search for vnodes. ``obstacle`` is the last one that it met."""

    def __init__(self, placer: Placer, how: select.Place) -> None:
        self.placer = placer
        self.how = how
        self.obstacle = Obstacle(_NO_FREE_NODES)
        self._taken: dict[Node, dict[str, float]] = {}

    def fill(self, needs: list[Need], hosts: list[list[Node]]) -> Placement | None:
        self._taken = {}
        placement = []
        for need in needs:
            at = 0
            for _ in range(need.times):
                while at < len(hosts) and not (shares := self._on_host(need, hosts[at])):
                    at += 1
                if at == len(hosts):
                    return None
                for node, amounts in shares:
                    taken = self._taken.setdefault(node, {})
                    taken |= {name: taken.get(name, 0) + n for name, n in amounts.items()}
                placement.append(shares)
        return placement

    def _left(self, node: Node, name: str) -> float:
        return self.placer.left(node, name) - self._taken.get(node, {}).get(name, 0)

    def _eligible(self, need: Need, node: Node) -> bool:
        world = self.placer.world
        if node.state != "free" or (self.how.arrangement == "vscatter" and node in self._taken):
            return False
        for name, wish in need.wishes.items():
            if not matches(world, name, wish, node.available.get(name)):
                self.obstacle = _insufficient(f"{name} ")
                return False
        sharing = allocation.sharing(node, self.how.sharing)
        rivals = [node] if sharing == "excl" else []
        if sharing == "exclhost":
            rivals = [other for other in self.placer.nodes if other.host == node.host]
        if any(rival.cpus.held for rival in rivals):
            self.obstacle = Obstacle("Job is requesting an exclusive node and node is in use")
            return False
        return True

    def _on_host(self, need: Need, host: list[Node]) -> list[Share]:
        """Put a chunk on one vnode of the host if it fits there, or else across several."""
        if self.how.arrangement == "scatter" and not self._taken.keys().isdisjoint(host):
            return []
        eligible = []
        for node in host:
            if self._eligible(need, node):
                if all(amount <= self._left(node, name) for name, amount in need.amounts.items()):
                    return [Share(node, need.amounts)]
                eligible.append(node)
        wanted, shares = dict(need.amounts), []
        for node in eligible:
            parts = {name: min(amount, self._left(node, name)) for name, amount in wanted.items()}
            if parts := {name: amount for name, amount in parts.items() if amount > 0}:
                shares.append(Share(node, parts))
                wanted = {name: amount - parts.get(name, 0) for name, amount in wanted.items()}
        if short := [name for name, amount in wanted.items() if amount > 0]:
            if eligible:
                self.obstacle = _insufficient(f"{short[0]} ")
            return []
        return shares
