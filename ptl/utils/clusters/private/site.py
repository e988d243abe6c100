"""A private cluster as a site's clone: making it one from inside, and taking tests back to that."""

import json
import pickle
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from ptl.lib.cluster.cluster import Cluster
from ptl.lib.cluster.context import Context
from ptl.lib.cluster.options import Options, Origin
from ptl.lib.core import constants as c
from ptl.lib.core.errors import ClusterError, PtlException
from ptl.lib.hosts.base import ROOT
from ptl.utils.site.cloning import Cloned, clone
from ptl.utils.site.cloning.reservations import Reservations
from ptl.utils.site.model import Omission, Site

#: In the first server's host: the clone's configuration, and the site's reservations.
_KEPT = "/var/spool/ptl_site.json"
_BOOT = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import inside; inside()"


def make(placed: Callable[[Sequence[str]], list[str]], site: Site, options: Options) -> Cloned:
    """Make a cluster that has started like a site. ``placed`` is its ``worker_command``."""
    path = [str(Path(__file__).parents[4]), *filter(None, sys.path)]
    done = subprocess.run(
        placed([sys.executable, "-c", _BOOT, *path]),
        input=pickle.dumps((site, options)),
        capture_output=True,
        start_new_session=True,
    )
    if done.returncode:
        raise ClusterError(f"Cannot clone the site: {done.stderr.decode(errors='replace').strip()}")
    omissions, reservations = json.loads(done.stdout)
    return Cloned([Omission(*each) for each in omissions], reservations)


def inside() -> None:
    """Do the work of ``make``, on the cluster's own clock."""
    from ptl.utils.clusters.private import PrivateCluster

    site, options = pickle.load(sys.stdin.buffer)
    cluster = Cluster(options)
    PrivateCluster.reach(cluster.context)
    try:
        with cluster.context.clock.running():
            cluster.open()
            [server] = cluster.daemons.servers.values()
            omissions = clone(server, site, isolated=True)
            nodes = reversed(server.connection.look(c.NODE, names=["Mom"]))
            kept: dict[str, Any] = {
                "configuration": cluster.save(),
                "naturals": {node["Mom"]: node["id"] for node in nodes},
            }
            reservations = Reservations(server)
            reservations.make(site.reservations)
            made = reservations.queues
            kept["reservations"] = {
                id: each for id, each in site.reservations.items() if id.partition(".")[0] in made
            }
            kept["told"] = reservations.omissions
            server.host.write(_KEPT, json.dumps(kept).encode(), user=ROOT)
    except (ClusterError, PtlException) as error:
        sys.exit(str(error))
    json.dump([omissions + reservations.omissions, reservations.queues], sys.stdout)


def begin_tests_there(context: Context) -> None:
    """If this cluster is a clone, have each reset go back to the site."""
    options = context.options
    if options.use_current_setup or not Path(_KEPT).exists():
        return
    kept = json.loads(Path(_KEPT).read_bytes())

    def reserve(server: Any) -> None:
        reservations = Reservations(server)
        reservations.make(kept["reservations"])
        for omission in reservations.omissions:
            if list(omission) not in kept["told"]:
                context.run.doubt(f"the test did not begin as the site did: {omission}")

    options.origin = Origin(kept["configuration"], reserve, kept["naturals"])
    options.use_current_setup = True
