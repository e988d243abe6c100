"""A site's nodes, as vnodes of the clone's MoMs."""

import re

from ptl.lib.cluster.process.mom import MomDaemon
from ptl.lib.cluster.process.server import ServerDaemon
from ptl.lib.cluster.reset.nodes import Nodes
from ptl.lib.cluster.reset.settings import plan
from ptl.lib.core import constants as c
from ptl.lib.core.attributes import custom_resource
from ptl.lib.core.errors import ClusterError
from ptl.lib.core.threads import at_once
from ptl.lib.formats.config.mom_config import format_vnodes
from ptl.lib.formats.text import encode
from ptl.lib.hosts.base import ROOT
from ptl.utils.site.cloning.asking import send
from ptl.utils.site.model import Attributes, Site

_FILE = "ptl_site"
_PLAIN = re.compile(r"[\w.,+\[\]-]+", re.ASCII)
#: What a MoM reports for its first vnode, and cannot be unset.
_SIZES = {"resources_available.ncpus", "resources_available.mem"}


def _spread(site: Site, moms: list[MomDaemon]) -> dict[str, MomDaemon]:
    """Give each MoM an equal run of the hosts. A MoM reports the node of its own name itself."""
    firsts: dict[str, Attributes] = {}
    for name, node in site.nodes.items():
        firsts.setdefault(site.host_of(name), node)
    owners, mom = {}, moms[0]
    for place, (host, node) in enumerate(firsts.items()):
        if node.keys() >= _SIZES:  # Only such a vnode can be a MoM's first, and stay as it is.
            mom = moms[place * len(moms) // len(firsts)]
        owners[host] = mom
    owners |= {site.host_of(mom.shortname): mom for mom in moms if mom.shortname in site.nodes}
    return {name: owners[site.host_of(name)] for name in site.nodes}


def _defined(site: Site, node: Attributes) -> Attributes:
    """Return what is quicker, or only possible, to give in a MoM's definition."""
    return {
        key: value
        for key, value in node.items()
        if key == "sharing" or key.startswith("resources_available.")
        if _PLAIN.fullmatch(value) and custom_resource(key) in (None, *site.resources)
    }


def remove(server: ServerDaemon) -> None:
    """Delete the nodes that the cluster has, and leave its MoMs stopped, with no definitions."""
    Nodes(server).delete_all()
    at_once(MomDaemon.stop, server.moms)
    for mom in server.moms:
        mom.host.remove([f"{mom.configd}/{name}" for name in mom.definitions()], user=ROOT)


def make(server: ServerDaemon, site: Site) -> dict[str, str]:
    """Make the nodes, and start the MoMs. Return the directives that were refused."""
    nodes = Nodes(server)
    if not site.nodes:
        at_once(MomDaemon.wake, server.moms)
        nodes.make_plain()
        site.omit("nodes", "the site names none, so the clone has its own hosts")
        return {}
    if not server.moms:
        raise ClusterError("a clone needs a MoM, to stand for the site's nodes")
    owners = _spread(site, server.moms)
    for mom in server.moms:
        own = {n: _defined(site, site.nodes[n]) for n in site.nodes if owners[n] is mom}
        own = {n: {"resources_available.vnode": n} | node for n, node in own.items()}
        if own:
            # The server takes what a MoM says of itself to be about its first node.
            first = mom.shortname if mom.shortname in own else next(iter(own))
            for key in sorted(_SIZES - site.nodes[first].keys()):
                site.omit(f"node {first} {key}", "unset at the site, and 0 in the clone")
            own[first] = dict.fromkeys(_SIZES, "0") | own[first]
            own = {mom.shortname if n == first else n: node for n, node in own.items()}
            mom.run(["mkdir", "-p", "--", mom.configd], ROOT)
            mom.host.write(f"{mom.configd}/{_FILE}", encode(format_vnodes(own)), user=ROOT)
    places = {
        name: mom.node_attributes(name) | {"resources_available.host": site.host_of(name)}
        for name, mom in owners.items()
    }
    found = nodes.create(places)
    at_once(MomDaemon.wake, server.moms)
    wanted = {name: found[name] | node for name, node in site.nodes.items()}
    steps = plan({c.NODE: {name: found[name] for name in wanted}}, {c.NODE: wanted})
    return send(server, steps)
