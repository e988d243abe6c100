"""A cluster that is a snapshot, for handles that are made with ``snap`` or ``snapmap``."""

import os
from collections.abc import Mapping
from weakref import WeakValueDictionary

from ptl.lib.cluster.cluster import Cluster
from ptl.lib.cluster.options import Options
from ptl.lib.core.constants import PTL_CLI
from ptl.lib.hosts.recorded import RecordedHost

#: A server's schedulers share its cluster. The files are read anew once no handle is left.
_open: WeakValueDictionary[object, Cluster] = WeakValueDictionary()


def recorded(snap: str | None, snapmap: Mapping[int, str] | None) -> Cluster:
    """Return the cluster whose every host is this snapshot. Raises ``ValueError``, ``OSError``."""
    files = {kind: os.path.abspath(path) for kind, path in (snapmap or {}).items() if path}
    key = (snap and os.path.abspath(snap), *files.items())
    if (cluster := _open.get(key)) is None:
        host = RecordedHost(snap, files)
        cluster = _open[key] = Cluster(Options({"mode": PTL_CLI}), lambda name: host)
    return cluster
