"""The simulated Cray, which the sandbox and private clusters share: its vnodes and ALPS."""

from collections.abc import Mapping, Sequence

from ptl.lib.core.hostnames import short_name

#: The options of ``apstat``, as ``getopt`` takes them.
APSTAT_OPTIONS = "d:f:nN:r"
#: The body of ``aprun``, which on the simulator only runs its command.
APRUN = """\
while [ $# -gt 0 ]; do
    case $1 in -[adFjLmnNpSt] | -cc) shift 2 ;; -*) shift ;; *) break ;; esac
done
exec "$@"
"""
_COMPUTE_NODES = 4


def compute_nodes(host: str) -> list[str]:
    """Return the names of the compute vnodes that a login node's MoM reports."""
    return [f"{short_name(host)}_{nid}" for nid in range(1, _COMPUTE_NODES + 1)]


def vnodes(host: str, sizes: Mapping[str, str]) -> dict[str, dict[str, str]]:
    """Return what makes a host a login node, and the attributes of its compute vnodes."""
    found = {short_name(host): {"resources_available.vntype": "cray_login"}}
    for name in compute_nodes(host):
        found[name] = {
            **sizes,
            "resources_available.arch": "XT",
            "resources_available.host": name,
            "resources_available.vntype": "cray_compute",
            "sharing": "force_exclhost",
        }
    return found


def apstat(flags: Mapping[str, str], reserved: Sequence[bool], cpus: int) -> str | None:
    """Return ``apstat``'s output for nodes that are reserved or not; None if it isn't simulated."""
    if "n" not in flags or flags.get("f", "nid,c/cu") != "nid,c/cu":
        return None
    rows = [(n, held) for n, held in enumerate(reserved, 1) if flags.get("N", str(n)) == str(n)]
    if "f" in flags:
        return "\n".join(["  NID C/CU", *(f"{nid:5}    1" for nid, _ in rows)])
    lines = ["  NID Arch State CU Rv Pl  PgSz     Avl    Conf Placed PEs Apids"]
    for nid, held in rows:
        used, pages = (cpus, 4194304) if held else ("-", 0)
        lines.append(f"{nid:5}   XT UP  B {cpus:2} {used:>2}  -    4K 4194304 {pages:7}      0   0")
    count, taken = len(reserved), sum(reserved)
    lines += ["Compute node summary", "    arch config     up   resv    use  avail   down"]
    lines.append("      XT" + "".join(f"{n:7}" for n in (count, count, taken, 0, count - taken, 0)))
    return "\n".join(lines)
