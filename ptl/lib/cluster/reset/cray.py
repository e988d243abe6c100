"""How the defaults of a Cray's server and scheduler differ from others'."""

from ptl.lib.cluster.process.daemon import Daemon
from ptl.lib.core import ifl
from ptl.lib.formats.sched_config import format_sched_config, parse_sched_config, split_resources
from ptl.lib.hosts.base import CRAY_PLATFORMS

#: A suspended job keeps its memory on a compute node.
SERVER_DEFAULTS = {ifl.ATTR_restrict_res_to_release_on_suspend: "ncpus"}
#: What PBS's installer adds. The scheduler ignores a request for a resource that it isn't given.
_SCHEDULED = ("vntype", "hbmem")


def serves_one(daemon: Daemon) -> bool:
    """Tell whether a daemon is a Cray's. It may be on a plain host, with tests on a login node."""
    return any(h.platform in CRAY_PLATFORMS for h in (daemon.host, daemon.context.hosts.get()))


def sched_config(plain: str) -> str:
    """Return a Cray's ``sched_config``, given the one that comes with PBS."""
    config = parse_sched_config(plain)
    names = dict.fromkeys([*split_resources(str(config.get("resources", ""))), *_SCHEDULED])
    return format_sched_config({**config, "resources": f'"{", ".join(names)}"'}, plain)
