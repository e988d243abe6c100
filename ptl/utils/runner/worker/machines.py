"""In a worker: what the results file says of the cluster's hosts."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

from ptl.lib.cluster.current import get_host
from ptl.utils.clusters.base import Topology
from ptl.utils.runner.results.model import BUILD_KEYS

#: Upstream's word for a host, by the first of these roles that it has.
_INSTALL_TYPES = {
    "servers": "server",
    "moms": "execution",
    "comms": "communication",
    "clients": "client",
}
#: Hashes the programs and libraries in a ``PBS_EXEC``, with their names.
_HASH = """
set -eo pipefail; cd "$1"
find bin/ sbin/ lib/ libexec/ -type f ! -name '*.a' ! -name '*.pyc' -print0 |
    LC_ALL=C sort -z | xargs -0 sha256sum | sha256sum
"""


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
        hashed = host.run(["bash", "-c", _HASH, "bash", prefix], user="root")
        digest = "" if hashed.rc else "".join(hashed.out)[:16]
        machines[server] |= {BUILD_KEYS["path"]: prefix, BUILD_KEYS["hash"]: digest}
    said = host.run([f"{prefix}/bin/qmgr", "--version"]).out
    return {"product_version": "".join(said[:1]).partition("=")[2].strip(), "machines": machines}
