"""Real PBS daemons on throw-away hosts in Linux namespaces."""

from ptl.utils.clusters.private.cluster import PrivateCluster

__all__ = ["PrivateCluster"]
