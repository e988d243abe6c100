"""From a logged ``Resource_List`` back to a request. PBS refuses much of what it adds to one."""

import functools
import re
from collections.abc import Mapping

from ptl.lib.core.attributes import RESOURCES
from ptl.lib.core.chunks import format_chunk, parse_select
from ptl.utils.analysis.lives.holdings import amount

NO_SELECT = "Have no select in the log: it is made from their counts of nodes and CPUs"
SOFT_WALLTIME = "Had a soft_walltime, which only a hook or a default can set again"

#: The older ways to ask for nodes, which PBS refuses beside ``select``. Most are Torque's.
_OLDER = ("nodes", "neednodes", "procs", "procct")
#: What PBS works out or only managers set, and what belongs in a chunk.
_NOT_JOB_WIDE = {*_OLDER, *(name for name, r in RESOURCES.items() if set(r.flags) & set("hri"))}


def in_chunks(select: str) -> set[str]:
    """Return the names of the resources in a ``select``."""
    return {name for chunk in parse_select(select) for name, _ in chunk.resources}


def grouping(place: str) -> set[str]:
    """Return the name of the resource that a ``place`` groups by, if it does."""
    return set(re.findall(r"group=([^:]+)", place))


def request(logged: Mapping[str, str]) -> tuple[Mapping[str, str], frozenset[str]]:
    """Return what to give ``qsub -l``, and the ways in which that falls short."""
    return _request(tuple(logged.items()))


@functools.lru_cache(maxsize=4096)
def _request(items: tuple[tuple[str, str], ...]) -> tuple[Mapping[str, str], frozenset[str]]:
    logged, flaws = dict(items), set()
    if not logged.get("select"):
        logged |= _from_counts(logged)
        flaws.add(NO_SELECT)
    if "soft_walltime" in logged:
        flaws.add(SOFT_WALLTIME)
    dropped = _NOT_JOB_WIDE | in_chunks(logged["select"])
    if "min_walltime" in logged:
        # The scheduler chose the walltime, and will again.
        dropped.add("walltime")
    kept = {name: text for name, text in logged.items() if name not in dropped and text}
    return kept, frozenset(flaws)


def _from_counts(logged: Mapping[str, str]) -> dict[str, str]:
    """Return a ``select``, and a ``place`` if it needs one, as PBS converts the older requests."""
    shapes = []
    for term in filter(None, logged.get("nodes", "").split("+")):
        count, ppn = re.match(r"(\d{1,6})(?:[:#]|$)", term), re.search(r":ppn=(\d{1,6})", term)
        shapes.append((int(count[1]) if count else 1, int(ppn[1]) if ppn else 1))
    if not shapes:
        procs, nodect, ncpus = (
            max(int(amount(logged.get(name, "")) or 1), 1) for name in ("procs", "nodect", "ncpus")
        )
        shapes = [(procs, 1) if "procs" in logged else (nodect, -(-ncpus // nodect))]
    each = int(amount(logged.get("mem", "")) or 0) // 1024 // (sum(n for n, _ in shapes) or 1)
    memory = {"mem": f"{each}kb"} if each > 0 else {}
    select = "+".join(format_chunk(count, {"ncpus": ncpus, **memory}) for count, ncpus in shapes)
    return {"select": select} | ({"place": "scatter"} if "nodes" in logged else {})
