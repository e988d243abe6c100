"""Bringing a server's nodes to a known state."""

from collections.abc import Mapping

from ptl.lib.cluster.process.mom import MomDaemon
from ptl.lib.cluster.process.server import NCPUS, ServerDaemon
from ptl.lib.cluster.reset.settings import creation, plan, settable
from ptl.lib.core import constants as c
from ptl.lib.core import ifl
from ptl.lib.core.errors import ClusterError
from ptl.lib.core.hostnames import short_name
from ptl.lib.core.threads import at_once
from ptl.lib.formats.commands import directive
from ptl.lib.formats.status import Status
from ptl.lib.hosts.base import ROOT

_HOST = "resources_available.host"
_VNODE = "resources_available.vnode"
_DELETE_ALL = "delete node @default"
#: The attributes whose effects only go with the node.
_FOR_LIFE = ("state", "Mom", "Port", "sharing", "vnode_pool", "current_aoe", _HOST, _VNODE)
#: The server takes quadratic time to shrink a node's list of slots; deleting one is linear.
_FEW_CPUS = 2000


def _creation(id: str, attrs: Status) -> str:
    """Return the directive that makes a node.

    A host that is not its MoM's can't be set later, and a restart forgets one that the MoM gave.
    """
    mom = short_name(attrs.get("Mom", id).partition(",")[0])
    if attrs.get(_HOST, mom) == mom:
        return creation(c.NODE, id, attrs)
    given = {name: attrs[name] for name in ("Mom", "Port", _HOST) if name in attrs}
    return directive(ifl.MGR_CMD_CREATE, c.NODE, given, id)


class Nodes:
    """A server's nodes, each as its settable attributes."""

    def __init__(self, server: ServerDaemon) -> None:
        self._server = server
        self._connection = server.connection

    def _read(self) -> dict[str, Status]:
        nodes = self._connection.on_server.look(c.NODE, user=ROOT)
        return {node["id"]: settable(c.NODE, node) for node in nodes}

    def delete_all(self) -> None:
        """Delete every node. Their queues would go on waiting for them, unless they are told."""
        nodes = self._connection.look(c.NODE, None, ["state", "queue"])
        tied = [node["id"] for node in nodes if "queue" in node]
        steps = [directive(ifl.MGR_CMD_UNSET, c.NODE, "queue", id) for id in tied]
        self._connection.qmgr([*steps, _DELETE_ALL] if nodes else [])

    def strip(self, found: Mapping[str, Status], wanted: Mapping[str, Status]) -> None:
        """Take off the nodes what a test put there, or else delete them.

        Unsetting, unlike setting, gives a resource back to the MoM to report.
        """
        changes = self._server.changes
        changes.nodes_differed = found != wanted
        if list(found) != list(wanted):
            return self.delete_all()
        touched = {(id, name) for kind, id, name in changes.touched if kind == c.NODE}
        touched |= {
            (id, name)
            for id, attrs in found.items()
            for name, _ in attrs.items() ^ wanted[id].items()
        }
        if changes.most_cpus > _FEW_CPUS or any(name in _FOR_LIFE for _, name in touched):
            return self.delete_all()
        steps = []
        for id, name in sorted(touched):
            if name == NCPUS and name in wanted.get(id, ()):
                # Only setting resizes the node's list of slots, which decides when it is busy.
                steps.append(directive(ifl.MGR_CMD_SET, c.NODE, {name: wanted[id][name]}, id))
            if name in found.get(id, ()):
                steps.append(directive(ifl.MGR_CMD_UNSET, c.NODE, name, id))
        self._connection.qmgr(steps)

    def _replace(self, nodes: Mapping[str, Status]) -> dict[str, Status]:
        """Make these nodes in place of all."""
        self.delete_all()
        return self.create(nodes)

    def create(self, nodes: Mapping[str, Status]) -> dict[str, Status]:
        """Make each MoM's first node; the MoM then reports its other vnodes. Return them all."""
        server = self._server
        first: dict[tuple[str, str], str] = {}
        for id, attrs in nodes.items():
            first.setdefault((attrs.get("Mom", id), attrs.get("Port", "")), id)
        hosts = {short_name(host) for host, _ in first}
        moms = [mom for mom in server.moms if mom.shortname in hosts]
        # Several MoMs would report theirs in any order, and the scheduler goes by that.
        ordered = 1 < len(moms) == len(first) < len(nodes)
        at_once(MomDaemon.stop, moms if ordered else [])
        steps = [_creation(id, nodes[id]) for id in (nodes if ordered else first.values())]
        if errors := " ".join(self._connection.qmgr(steps).err[:4]):
            raise ClusterError(f"{self._server.hostname}: cannot create the nodes: {errors}")
        at_once(MomDaemon.wake, moms)
        server.await_nodes(list(nodes))
        return self._read()

    def apply(self, wanted: Mapping[str, Status]) -> None:
        """Finish what ``strip`` began, now that the MoMs have their files back."""
        found, changes = self._read(), self._server.changes
        if list(found) != list(wanted):
            found = self._replace(wanted)
        self._connection.qmgr(plan({c.NODE: found}, {c.NODE: dict(wanted)}))
        self._server.await_nodes(list(wanted))
        changes.touched = {entry for entry in changes.touched if entry[0] != c.NODE}
        changes.most_cpus = 0

    def make_plain(self) -> dict[str, Status]:
        """Make a plain node for each MoM, in place of all others, and return them."""
        server = self._server
        own = [mom for mom in server.moms if short_name(mom.server_name) == server.shortname]
        return self._replace({mom.shortname: mom.node_attributes(mom.shortname) for mom in own})

    def once_up(self) -> dict[str, Status]:
        """Return the nodes, when their MoMs have reported."""
        self._server.await_nodes(list(self._read()))
        return self._read()
