"""Finding vnodes for a job's chunks, or the reason why there are none."""

import itertools
import math
from collections.abc import Iterable
from typing import NamedTuple

from ptl.lib.core.chunks import parse_select, unquote
from ptl.lib.core.units import NUMERIC
from ptl.sandbox.model import select, values
from ptl.sandbox.model.errors import Unmodelled
from ptl.sandbox.model.objects import Attrs, Job, Node, Placement, Run, Share
from ptl.sandbox.model.world import World
from ptl.sandbox.sched.obstacles import Obstacle, matches, shortage
from ptl.sandbox.server import allocation

_NO_FREE_NODES = "Not enough free nodes available"
_NO_RESOURCES = "No available resources on nodes"
_NAMES = {"host", "vnode"}


class Need(NamedTuple):
    """What one kind of chunk asks for."""

    times: int
    #: Consumable resources, and those that a vnode must only match.
    amounts: dict[str, float]
    wishes: Attrs


def _insufficient(detail: str, *, never: bool = False) -> Obstacle:
    return Obstacle(f"Insufficient amount of resource: {detail}", never=never)


class Placer:
    """Places jobs during one cycle."""

    def __init__(self, world: World, nodes: list[Node], checked: set[str]) -> None:
        self.world = world
        self.nodes = nodes
        self.checked = checked
        self._hosts: dict[str | None, list[list[Node]]] = {}
        self._pools: dict[str | None, list[Node]] = {None: []}
        for node in nodes:
            self._pools.setdefault(node.attrs.get("queue"), []).append(node)
        #: What is left on a vnode that fills during the cycle still counts in the sums.
        self._were_free = {node for node in nodes if node.state == "free"}
        #: Whether any host has several vnodes, across which a chunk may be split.
        self.split = len({node.host for node in nodes}) < len(nodes)

    def forget(self) -> None:
        """Look at every vnode again, because resources have been freed."""
        self._hosts.clear()
        self._were_free = {node for node in self.nodes if node.state == "free"}

    def _pool(self, job: Job) -> str | None:
        """A queue that has vnodes of its own uses those alone, and no other queue does."""
        return job.attrs["queue"] if job.attrs["queue"] in self._pools else None

    def _usable(self, job: Job) -> list[Node]:
        return self._pools[self._pool(job)]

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

    def total(self, node: Node, name: str) -> float:
        if name.lower() not in self.checked:
            return math.inf
        return self.world.amount(name, node.available.get(name, "0"))

    def left(self, node: Node, name: str) -> float:
        return self.total(node, name) - node.assigned.get(name, 0)

    def too_little(self, need: Need, node: Node) -> str | None:
        """Return a resource that the vnode lacks for this chunk even when it is empty."""
        for name, wish in reversed(need.wishes.items()):
            offer = node.available.get(name)
            if name not in _NAMES and not matches(self.world, name, wish, offer):
                return name
        return next((n for n, amount in need.amounts.items() if amount > self.total(node, n)), None)

    def signature(self, node: Node) -> tuple[object, ...]:
        """Return what vnodes that PBS takes to be alike have in common."""
        names = sorted(node.available.keys() - _NAMES)
        return tuple((n, node.available[n]) for n in names if n.lower() in self.checked)

    def may_use(self, job: Job, run: Run) -> bool:
        return all(share.node in self._usable(job) for share in run.shares)

    def wants(self, job: Job, run: Run) -> bool:
        """Tell whether a chunk of this job could use any of a run's vnodes."""
        return any(
            self.split or not self.too_little(need, share.node)
            for need in self._needs(job)
            for share in run.shares
        )

    def place(self, job: Job, *, forced: bool) -> Placement:
        """Return where the job can run now, or raise an ``Obstacle``."""
        needs = self._needs(job)
        how = select.place(job.attrs["Resource_List.place"])
        packed, named = how.arrangement == "pack", any(_NAMES & n.wishes.keys() for n in needs)
        if how.sharing == "excl" and not (packed or named or forced or self.split):
            return self._place_whole(needs, how, self._usable(job))
        hosts = self._free_hosts(job)
        while hosts and hosts[0][0].state != "free":
            del hosts[0][0]
            if not hosts[0]:
                del hosts[0]
        apart = packed and (self.split or sum(need.times for need in needs) > 1)
        attempt, obstacle = _Attempt(self, how, apart), None
        for group in ([host] for host in hosts) if apart else [hosts]:
            if placement := attempt.fill(needs, group):
                return placement + self._rest_of_hosts(placement, how)
            obstacle = obstacle or attempt.obstacle
        raise obstacle or attempt.conflict or Obstacle(_NO_RESOURCES)

    def _place_whole(self, needs: list[Need], how: select.Place, nodes: list[Node]) -> Placement:
        """Fill empty vnodes, taking those that are alike together, as PBS does for ``excl``."""
        alike: dict[object, list[Node]] = {}
        for node in (node for node in nodes if not node.marks):
            alike.setdefault((self.signature(node), node.attrs.get("Priority")), []).append(node)
        nodes = [node for group in alike.values() for node in group]
        empty = [node for node in nodes if node.state == "free" and not node.cpus.held]
        placement: Placement = []
        for need in needs:
            room = {node: self._room(need, how, node) for node in nodes}
            if sum(room.values()) < need.times:
                raise Unmodelled("an exclusive job that the working vnodes could never hold")
            chosen: list[Node] = []
            for node in empty:
                chosen += [node] * room[node] * (len(chosen) < need.times)
            chosen.sort(key=self.nodes.index)
            placement += [[Share(node, need.amounts)] for node in chosen[: need.times]]
            empty = [node for node in empty if node not in chosen]
        if len(placement) < sum(need.times for need in needs):
            raise Obstacle(_NO_RESOURCES)
        return placement

    def _room(self, need: Need, how: select.Place, node: Node) -> int:
        """Return how many of these chunks an empty vnode holds."""
        if self.too_little(need, node):
            return 0
        fits = (self.total(node, name) / amount for name, amount in need.amounts.items() if amount)
        return int(min([*fits, 1 if "scatter" in how.arrangement else need.times]))

    def check_totals(self, job: Job) -> None:
        """Raise what shows without placing: all vnodes together have, or have left, too little."""
        nodes = self._usable(job)
        try:
            self._check_sums(job, nodes, total=False)
        except Obstacle:
            self._check_sums(job, nodes, total=True)
            raise

    def _rest_of_hosts(self, placement: Placement, how: select.Place) -> Placement:
        """Return an empty chunk for each other vnode of the hosts that the job holds whole."""
        used = {share.node for chunk in placement for share in chunk}
        whole = {node.host for node in used if allocation.sharing(node, how.sharing) == "exclhost"}
        rest = (node for node in self.nodes if node.host in whole and node not in used)
        return [[Share(node, {})] for node in rest] if whole else []

    def _check_sums(self, job: Job, nodes: list[Node], *, total: bool) -> None:
        world, needs = self.world, self._needs(job)
        how = select.place(job.attrs["Resource_List.place"])
        apart = sum(need.times for need in needs) if "scatter" in how.arrangement else 1

        counted = nodes if total else [node for node in nodes if node in self._were_free]
        free = (node for node in counted if total or node.state == "free")
        if apart > len(list(itertools.islice(free, apart))):
            reason = "Not enough total nodes available" if total else _NO_FREE_NODES
            raise Obstacle(reason, never=total)
        for name, text in sorted(job.resources.items()):
            if name.lower() in self.checked and world.resources[name.lower()].consumable:
                asked = world.amount(name, text)
                has = self.total if total else self.left
                sums = itertools.accumulate((has(node, name) for node in counted), initial=0.0)
                if all(values.exceeds(asked, each, each) for each in sums):
                    left = max(0, sum(has(node, name) for node in counted))
                    whole = sum(self.total(node, name) for node in nodes)
                    raise _insufficient(shortage(world, name, asked, left, whole), never=total)
        for name, wish in (pair for need in needs for pair in reversed(need.wishes.items())):
            if not any(matches(world, name, wish, node.available.get(name)) for node in nodes):
                offers = [node.available.get(name) for node in nodes]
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
                raise Obstacle(_NO_RESOURCES)
            for name, amount in amounts.items():
                asked[node, name] = asked.get((node, name), 0) + amount
                if asked[node, name] > self.left(node, name):
                    raise _insufficient(f"{name} ")


class _Attempt:
    """One job's search for vnodes.

    ``obstacle`` is the last one that the last chunk met, and ``conflict`` one over sharing.
    """

    def __init__(self, placer: Placer, how: select.Place, by_host: bool) -> None:
        self.placer = placer
        self.how = how
        #: Whether the job is to be packed, and hosts are tried one at a time.
        self._by_host = by_host
        self.obstacle: Obstacle | None = None
        self.conflict: Obstacle | None = None
        #: The kinds of vnode that were found too small for the chunk in hand.
        self._ruled_out: set[object] = set()
        self._taken: dict[Node, dict[str, float]] = {}
        #: The vnodes that this chunk's like have emptied.
        self._spent: set[Node] = set()

    def fill(self, needs: list[Need], hosts: list[list[Node]]) -> Placement | None:
        self._taken = {}
        placement = []
        for need in needs:
            at = 0
            self._ruled_out.clear()
            self._spent = set()
            for _ in range(need.times):
                self.obstacle = None
                while at < len(hosts) and not (shares := self._on_host(need, hosts[at])):
                    at += 1
                if at == len(hosts):
                    return None
                for node, amounts in shares:
                    taken = self._taken.setdefault(node, {})
                    taken |= {name: taken.get(name, 0) + n for name, n in amounts.items()}
                    if amounts and all(self._left(node, name) <= 0 for name in need.amounts):
                        self._spent.add(node)
                placement.append(shares)
        return placement

    def _left(self, node: Node, name: str) -> float:
        return self.placer.left(node, name) - self._taken.get(node, {}).get(name, 0)

    def _fits(self, need: Need, node: Node) -> bool:
        return not any(
            values.exceeds(amount, self._left(node, name), self.placer.total(node, name))
            for name, amount in need.amounts.items()
        )

    def _eligible(self, need: Need, node: Node) -> bool:
        world = self.placer.world
        if node.state != "free" or (self.how.arrangement == "vscatter" and node in self._taken):
            return False
        sharing = allocation.sharing(node, self.how.sharing)
        rivals = [node] if sharing == "excl" else []
        if sharing == "exclhost":
            rivals = [other for other in self.placer.nodes if other.host == node.host]
        if any(rival.cpus.held for rival in rivals):
            self.conflict = Obstacle("Job is requesting an exclusive node and node is in use")
            return False
        if self._ruled_out and self.placer.signature(node) in self._ruled_out:
            return False
        for name, wish in reversed(need.wishes.items()):
            if not matches(world, name, wish, node.available.get(name)):
                self._lacks(need, [node], name)
                return False
        return True

    def _lacks(self, need: Need, nodes: list[Node], name: str) -> None:
        if not self.placer.split and (always := self.placer.too_little(need, nodes[0])):
            self._ruled_out.add(self.placer.signature(nodes[0]))
            name = always
        self.obstacle = _insufficient(f"{name} ")

    def _on_host(self, need: Need, host: list[Node]) -> list[Share]:
        """Put a chunk on one vnode of the host if it fits there, or else across several."""
        if self.how.arrangement == "scatter" and not self._taken.keys().isdisjoint(host):
            return []
        for node in itertools.filterfalse(self._spent.__contains__, host) if self._spent else ():
            if self._fits(need, node) and self._eligible(need, node):
                return [Share(node, need.amounts)]
        eligible = []
        for node in host:
            if self._eligible(need, node):
                if self._fits(need, node):
                    return [Share(node, need.amounts)]
                eligible.append(node)
        wanted, shares = dict(need.amounts), []
        for node in eligible:
            parts = {name: min(amount, self._left(node, name)) for name, amount in wanted.items()}
            if parts := {name: amount for name, amount in parts.items() if amount > 0}:
                shares.append(Share(node, parts))
                wanted = {name: amount - parts.get(name, 0) for name, amount in wanted.items()}
        if short := [name for name, amount in wanted.items() if amount > 0]:
            if self._by_host:  # PBS then finds fault only where there is none at all.
                short = [name for name in wanted if any(self._left(n, name) < 1 for n in eligible)]
            if eligible and short:
                self._lacks(need, eligible, short[0])
            return []
        return shares
