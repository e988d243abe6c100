"""Putting into accounting records what real MoMs would have, and taking out the driver's marks."""

import re
from collections.abc import Mapping

from ptl.lib.core.units import format_duration
from ptl.utils.replay.workload.model import Task

#: The resource that holds how many CPUs a job kept busy. A mock job uses no ``cput``.
BUSY = "replay_busy_cpus"
#: What the scheduler assumes of a job with no walltime. A mock job with none ends at once.
FOREVER_SECONDS = 5 * 365 * 24 * 3600
FOREVER = format_duration(FOREVER_SECONDS)
#: The resource that tells a job's request from its use, in a formula that is given both. Each job
#: has it by default, but it is not sent to the MoM, which reports 0.
ASKED = "cpupercent"
#: The status of a job that SIGTERM has ended.
_KILLED = 271

_MARKS = re.compile(rf" Resource_List\.(?:{BUSY}=\S*|{ASKED}=1\b|walltime={FOREVER})")
_PLACE = re.compile(r" exec_host=(\S+) exec_vnode=(\S+)")
_FIRST_VNODES = re.compile(r"\(([^:+)]+)")
_TOLD = re.compile(r" (Exit_status|resources_used\.(?:cput|walltime))=(\S+)")


def plain(line: str, hosts: Mapping[str, str]) -> str:
    """Return a record without marks, and with each chunk on its vnode's host, not the MoM's."""

    def placed(found: re.Match[str]) -> str:
        chunks = zip(_FIRST_VNODES.findall(found[2]), found[1].split("+"), strict=False)
        named = (f"{hosts.get(vnode, vnode)}/{slot.partition('/')[2]}" for vnode, slot in chunks)
        return f" exec_host={'+'.join(named) or found[1]} exec_vnode={found[2]}"

    return _PLACE.sub(placed, _MARKS.sub("", line), 1)


def ended(line: str, task: Task, ran: int) -> str:
    """Return an E record with the status and the use of a task that ran for so many seconds."""
    told = {
        "Exit_status": str(task.exit_status if ran == task.run_time else _KILLED),
        "resources_used.walltime": format_duration(ran),
        "resources_used.cput": format_duration((task.cput or 0) * ran / (task.run_time or 1)),
    }
    return _TOLD.sub(lambda found: f" {found[1]}={told[found[1]]}", line)
