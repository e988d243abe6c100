"""The fairshare tree, as ``resource_group`` defines it and as ``pbsfs`` shows it."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from ptl.lib.cluster.current import get_host
from ptl.lib.core.errors import PbsFairshareError
from ptl.lib.formats.config.holidays import entries
from ptl.lib.formats.text import encode
from ptl.lib.hosts.base import ROOT, Result

TREE_ROOT = "TREEROOT"

_PBSFS_ROW = re.compile(
    r"(\S+?)\s*: Grp:\s*(-?\d+)\s*cgrp:\s*(-?\d+)\s*Shares:\s*(-?\d+)"
    r"\s*Usage:\s*(-?\d+)\s*Perc:\s*(\S+)%"
)


@dataclass
class FairshareNode:
    """An entity or a group. ``perc`` has its share of the whole tree under ``"TREEROOT"``."""

    name: str | None = None
    id: int | None = None
    parent_name: str | None = None
    parent_id: int | None = None
    nshares: int | None = None
    usage: int | None = None
    perc: dict[str, float] | None = None

    def __str__(self) -> str:
        parent = "root" if self.parent_name == TREE_ROOT else self.parent_name
        return f"{self.name}\t{self.id}\t{parent}\t{self.nshares}"


@dataclass
class FairshareTree:
    """Fairshare nodes by name, parents before their children."""

    hostname: str | None = None
    #: The path of the file that the tree was read from.
    resource_group: str | None = None
    nodes: dict[str, FairshareNode] = field(default_factory=dict, init=False)

    @property
    def root(self) -> FairshareNode | None:
        """The top of the tree."""
        return self.nodes.get(TREE_ROOT)

    def get_node(self, name: object = None, id: int | str | None = None) -> FairshareNode | None:
        """Return the node with this name or, given none, with this id."""
        if name is not None:
            return self.nodes.get(TREE_ROOT if name == "root" else str(name))
        return next((node for node in self.nodes.values() if str(node.id) == str(id)), None)

    def get_next_id(self) -> int:
        """Return an id that no node has."""
        return max([1, *(node.id or 0 for node in self.nodes.values())]) + 1

    def add_node(self, node: FairshareNode, apply: bool = True) -> None:
        """Add a node under the parent that it names or numbers; with ``apply``, to the file too."""
        if parent := self.get_node(node.parent_name, node.parent_id):
            node.parent_name, node.parent_id = parent.name, parent.id
        self.nodes[str(node.name)] = node
        if apply:
            self.update_resource_group()

    def create_node(self, name: object, id: int, parent_name: object, nshares: int) -> bool:
        """Add an entity to the tree and to its file."""
        self.add_node(FairshareNode(str(name), id, str(parent_name), nshares=nshares))
        return True

    def update_resource_group(self) -> bool:
        """Write the tree to its file, if it has one. The scheduler reads that on a HUP."""
        if self.resource_group:
            get_host(self.hostname).write(self.resource_group, encode(str(self)), user=ROOT)
        return bool(self.resource_group)

    def update(self) -> None:
        """Link each node to its parent, after nodes were added out of order."""
        for node in list(self):
            self.add_node(node, apply=False)

    def __iter__(self) -> Iterator[FairshareNode]:
        return iter(self.nodes.values())

    def __str__(self) -> str:
        return "".join(f"{node}\n" for node in self if node.name not in (TREE_ROOT, "unknown"))


def parse_resource_group(text: str, tree: FairshareTree) -> FairshareTree:
    """Add the entries of a ``resource_group`` file to a tree."""
    tree.add_node(FairshareNode(TREE_ROOT, 0, parent_id=-1), apply=False)
    for line in entries(text):
        try:
            name, number, parent, shares = line.split()[:4]
            tree.add_node(
                FairshareNode(name, int(number), parent, nshares=int(shares)), apply=False
            )
        except ValueError:
            problem = f"{tree.resource_group}: {line!r} is not: name, id, parent, shares"
            raise PbsFairshareError(rv=None, rc=1, msg=[problem]) from None
    return tree


def parse_pbsfs(text: str) -> FairshareTree:
    """Return the tree that ``pbsfs`` prints."""
    tree = FairshareTree()
    for name, *numbers, percent in _PBSFS_ROW.findall(text):
        parent, number, shares, usage = map(int, numbers)
        share = {TREE_ROOT: float(percent)}
        tree.add_node(FairshareNode(name, number, None, parent, shares, usage, share), apply=False)
    return tree


def read_tree(pbsfs: Callable[..., Result]) -> FairshareTree:
    """Return the tree, with its usage, from a function that runs ``pbsfs``."""
    result = pbsfs()
    if result.rc:
        raise PbsFairshareError(rv=None, rc=result.rc, msg=result.err)
    return parse_pbsfs("\n".join(result.out))


class Fairshare:
    """A scheduler's fairshare usage. ``pbsfs`` runs that command with the given arguments."""

    def __init__(self, pbsfs: Callable[..., Result]) -> None:
        self._pbsfs = pbsfs

    def query_fairshare(
        self, name: object = None, id: int | str | None = None
    ) -> FairshareTree | FairshareNode:
        """Return the node with this name or id or, given neither, the whole tree."""
        tree = read_tree(self._pbsfs)
        if name is None and id is None:
            return tree
        node = tree.get_node(name, id)
        if node is None:
            raise PbsFairshareError(rv=None, rc=1, msg=f"Unknown entity {name or id}")
        return node

    def set_fairshare_usage(self, name: object = None, usage: float | None = None) -> bool:
        """Set an entity's usage; return False if there is no such entity."""
        if name is None or usage is None:
            raise ValueError("set_fairshare_usage needs an entity's name and its usage")
        return self._pbsfs("-s", str(name), str(usage)).rc == 0

    def cmp_fairshare_entities(self, name1: object = None, name2: object = None) -> str | None:
        """Return the more deserving entity, ``"a == b"`` for a tie, None for an unknown one."""
        result = self._pbsfs("-c", str(name1), str(name2))
        return None if result.rc else result.out[0]

    def revert_fairshare(self) -> bool:
        """Forget the usage of every entity that ``resource_group`` does not name."""
        return self._pbsfs("-e").rc == 0
