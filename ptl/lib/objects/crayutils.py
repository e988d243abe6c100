"""``CrayUtils``: what ALPS says of a Cray's compute nodes."""

import shlex
from collections.abc import Sequence
from typing import Any

from ptl.lib.cluster.current import get_host
from ptl.lib.core.constants import NODE
from ptl.lib.core.errors import PtlUtilError

_SIMULATOR = "/opt/alps/tester"
#: For each platform, the command and its environment.
_APSTAT: dict[str, tuple[list[str], dict[str, str]]] = {
    "cray": (["apstat"], {}),
    "craysim": (
        [f"{_SIMULATOR}/usr/bin/apstat", "-d", "."],
        {
            "LD_LIBRARY_PATH": f"{_SIMULATOR}/usr/lib/",
            "ALPS_CONFIG_FILE": f"{_SIMULATOR}/alps.conf",
            "apsched_sharedDir": f"{_SIMULATOR}/",
        },
    ),
}
_SUMMARY = "Compute node summary"


def parse_apstat(lines: Sequence[str]) -> tuple[list[dict[str, Any]], dict[str, str]]:
    """Return the nodes' rows and the summary in the output of ``apstat -n``."""
    rows = [line.split() for line in lines if line.strip()]
    end = next((i for i, row in enumerate(rows) if " ".join(row).startswith(_SUMMARY)), len(rows))
    nodes = []
    for row in rows[1:end]:
        names = rows[0]
        # A state is two words, such as "UP  B", and a node may run several applications or none.
        if "State" in names:
            at = names.index("State")
            row[at : at + 2] = ["  ".join(row[at : at + 2])]
        last = " ".join(row[len(names) - 1 :]) or None
        nodes.append(dict(zip(names, [*row[: len(names) - 1], last], strict=False)))
    summary = rows[end + 1 : end + 3]
    return nodes, dict(zip(*summary, strict=False)) if summary[1:] else {}


class CrayUtils:
    """A view of ``apstat -rn``, taken when the object is made. Off a Cray it is empty."""

    def __init__(self) -> None:
        self.node_status, self.node_summary = self.parse_apstat_rn()

    def call_apstat(self, options: str) -> dict[str, Any] | None:
        """Run ``apstat``; return ``rc``, ``out`` and ``err``, or None off a Cray."""
        host = get_host()
        if host.platform not in _APSTAT:
            return None
        command, env = _APSTAT[host.platform]
        result = host.run([*command, *shlex.split(options)], env=env)
        return {"rc": result.rc, "out": result.out, "err": result.err}

    def parse_apstat_rn(self) -> tuple[list[dict[str, Any]], dict[str, str]]:
        """Return each node's row, and the summary, as they are now."""
        return parse_apstat((self.call_apstat("-rn") or {}).get("out", []))

    def count_node_summ(self, cnsumm: str = "up") -> int:
        """Return a column of the summary: config, up, resv, use, avail or down."""
        if cnsumm not in self.node_summary:
            raise PtlUtilError(f"the summary of apstat -rn has no {cnsumm!r}: {self.node_summary}")
        return int(self.node_summary[cnsumm])

    def count_node_state(self, state: str = "UP  B") -> int:
        """Return how many nodes are in this state."""
        return sum(node["State"].split() == state.split() for node in self.node_status)

    def get_numthreads(self, nid: int | str) -> int | None:
        """Return how many threads each of a node's cores has, or None off a Cray."""
        answer = self.call_apstat(f"-N {int(nid)} -n -f nid,c/cu") or {}
        nodes, _ = parse_apstat(answer.get("out", []))
        return int(list(nodes[0].values())[1]) if nodes else None

    def num_compute_vnodes(self, server: Any) -> int:
        """Return how many of the server's vnodes are compute nodes."""
        name = "resources_available.vntype"
        return sum(node.get(name) == "cray_compute" for node in server.status(NODE))
