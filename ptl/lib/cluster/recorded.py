"""A cluster that is a snapshot, for handles that are made with ``snap`` or ``snapmap``."""

from collections.abc import Mapping

from ptl.lib.cluster.cluster import Cluster
from ptl.lib.cluster.options import Options
from ptl.lib.core.constants import PTL_CLI
from ptl.lib.hosts.recorded import RecordedHost


class _Opened(dict[int, str]):
    """A ``snapmap`` whose files have been read. A server hands it on to its schedulers."""

    cluster: Cluster


def opened(snap: str | None, snapmap: Mapping[int, str] | None) -> _Opened:
    """Return ``snapmap``, with the cluster whose every host is this snapshot.

    Raises ``ValueError`` and ``OSError``.
    """
    if not isinstance(snapmap, _Opened):
        snapmap = _Opened({kind: path for kind, path in (snapmap or {}).items() if path})
        host = RecordedHost(snap, snapmap)
        snapmap.cluster = Cluster(Options({"mode": PTL_CLI}), lambda name: host)
    return snapmap
