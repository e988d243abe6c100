"""``apstat``, as the ALPS simulator has it. There ``aprun`` only runs its command."""

from ptl.lib.core.hostnames import short_name
from ptl.sandbox.commands.call import Call
from ptl.sandbox.model.errors import Unmodelled
from ptl.sandbox.mom.config import COMPUTE_NODES


async def apstat(call: Call) -> int:
    flags = dict(call.options("d:f:nN:r", "usage: apstat [-n] [-r] [-N nid]")[0])
    if "n" not in flags or flags.get("f", "nid,c/cu") != "nid,c/cu":
        raise Unmodelled(" ".join(["apstat", *call.args]))
    world = call.world
    names = [f"{short_name(host)}_{n + 1}" for host in world.moms for n in range(COMPUTE_NODES)]
    nodes = [world.nodes.get(name) for name in names]
    reserved = [bool(node and node.cpus.held) for node in nodes]
    rows = [(n, held) for n, held in enumerate(reserved, 1) if flags.get("N", str(n)) == str(n)]
    if "f" in flags:
        call.print("\n".join(["  NID C/CU", *(f"{nid:5}    1" for nid, _ in rows)]))
        return 0
    cpus = world.shape.ncpus
    call.print("  NID Arch State CU Rv Pl  PgSz     Avl    Conf Placed PEs Apids")
    for nid, held in rows:
        taken, pages = (cpus, 4194304) if held else ("-", 0)
        call.print(f"{nid:5}   XT UP  B {cpus:2} {taken:>2}  -    4K 4194304 {pages:7}      0   0")
    count, taken_count = len(nodes), sum(reserved)
    call.print("Compute node summary\n    arch config     up   resv    use  avail   down")
    call.print(
        "      XT"
        + "".join(f"{n:7}" for n in (count, count, taken_count, 0, count - taken_count, 0))
    )
    return 0
