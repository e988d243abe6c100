"""In a worker: what the results file says of the cluster's hosts."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

from ptl.lib.cluster.current import get_host
from ptl.utils.clusters.base import Topology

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


def _version(topology: Topology) -> str:
    server = topology.servers[0]
    host = get_host(server)
    prefix = host.read_conf(topology.conf_file(server)).get("PBS_EXEC", "")
    said = host.run([f"{prefix}/bin/qmgr", "--version"]).out
    return "".join(said[:1]).partition("=")[2].strip()


def describe(topology: Topology) -> dict[str, Any]:
    """Return PBS's version, and each host's system."""
    with ThreadPoolExecutor() as pool:
        found = {name: pool.submit(_machine, topology, name) for name in topology.hosts}
    machines = {name: future.result() for name, future in found.items()}
    return {"product_version": _version(topology), "machines": machines}
