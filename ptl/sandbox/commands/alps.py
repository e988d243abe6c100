"""``apstat``, as the ALPS simulator has it."""

from ptl.sandbox import craysim
from ptl.sandbox.commands.call import Call
from ptl.sandbox.model.errors import Unmodelled


async def apstat(call: Call) -> int:
    flags = dict(call.options(craysim.APSTAT_OPTIONS, "usage: apstat [-n] [-r] [-N nid]")[0])
    world = call.world
    nodes = [world.nodes.get(name) for host in world.moms for name in craysim.compute_nodes(host)]
    reserved = [bool(node and node.cpus.held) for node in nodes]
    if (text := craysim.apstat(flags, reserved, world.shape.ncpus)) is None:
        raise Unmodelled(" ".join(["apstat", *call.args]))
    call.print(text)
    return 0
