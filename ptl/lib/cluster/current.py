"""The one module-level reference: upstream's constructors, such as ``Job()``, take no cluster."""

from ptl.lib.cluster.cluster import Cluster
from ptl.lib.hosts.base import Host

_current = Cluster()


def current() -> Cluster:
    """Return the cluster that this process works on."""
    return _current


def use(cluster: Cluster) -> Cluster:
    """Work on this cluster from now on."""
    global _current
    _current = cluster
    return cluster


def get_host(name: str | None = None) -> Host:
    """Return the current cluster's host of this name; by default, the one that tests run on."""
    return _current.context.hosts.get(name)
