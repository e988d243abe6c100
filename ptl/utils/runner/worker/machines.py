"""In a worker: what the results file says of the cluster's hosts."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

from ptl.lib.cluster.current import get_host
from ptl.lib.cluster.identity import build_hash
from ptl.utils.clusters.base import Topology
from ptl.utils.runner.results.model import BUILD_KEYS

#: Upstream's word for a host, by the first of these roles that it has.
_INSTALL_TYPES = {
    "servers": "server",
    "moms": "execution",
    "comms": "communication",
    "clients": "client",
}


def _machine(topology: Topology, name: str) -> dict[str, str]:
    uname = " ".join(get_host(name).run(["uname", "-snrvm"]).out)
    words = uname.split()
    role = next(role for role in _INSTALL_TYPES if name in getattr(topology, role))
    return {
        "platform": uname,
        "os_info": "-".join(words[:1] + words[2:3] + words[-1:]),
        "pbs_install_type": _INSTALL_TYPES[role],
    }


def describe(topology: Topology, real: bool) -> dict[str, Any]:
    """Return PBS's version and each host's system; for ``real`` PBS, the server's build too."""
    with ThreadPoolExecutor() as pool:
        found = {name: pool.submit(_machine, topology, name) for name in topology.hosts}
    machines = {name: future.result() for name, future in found.items()}
    server = topology.servers[0]
    host = get_host(server)
    prefix = host.read_conf(topology.conf_file(server)).get("PBS_EXEC", "")
    if real:
        machines[server] |= {
            BUILD_KEYS["path"]: prefix,
            BUILD_KEYS["hash"]: build_hash(host, prefix),
        }
    said = host.run([f"{prefix}/bin/qmgr", "--version"]).out
    return {"product_version": "".join(said[:1]).partition("=")[2].strip(), "machines": machines}
