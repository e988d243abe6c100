"""Which daemons are a Cray's, and what its server has by default."""

from ptl.lib.cluster.process.daemon import Daemon
from ptl.lib.core import ifl
from ptl.lib.hosts.base import CRAY_PLATFORMS

#: A suspended job keeps its memory on a compute node.
SERVER_DEFAULTS = {ifl.ATTR_restrict_res_to_release_on_suspend: "ncpus"}


def serves_one(daemon: Daemon) -> bool:
    """Tell whether a daemon is a Cray's. It may be on a plain host, with tests on a login node."""
    return any(h.platform in CRAY_PLATFORMS for h in (daemon.host, daemon.context.hosts.get()))
