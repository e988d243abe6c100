"""Where jobs go by default on a Cray: to its compute nodes."""

from collections.abc import Mapping
from typing import Any

from ptl.lib.core.chunks import parse_select, split
from ptl.lib.core.ifl import ATTR_l
from ptl.lib.objects import resources

LAUNCHER = ("aprun", "-B")
SELECT = f"{ATTR_l}.select"
VNTYPE = f"{ATTR_l}.vntype"

_COMPUTE = "cray_compute"
_PLACING = {"vntype", "host", "vnode"}
# What may stand beside a select. Any other resource could be a chunk's, which PBS refuses there.
_JOB_WIDE = {
    *("walltime", "min_walltime", "max_walltime", "soft_walltime", "cput", "pcput"),
    *("place", "file", "nice", "pmem", "pvmem", "software", "site", "preempt_targets"),
}


def _chunk_resources(chunk: str) -> dict[str, str]:
    return {name.lower(): value for name, value in parse_select(chunk)[0].resources}


def with_vntype(select: str) -> str:
    """Send to compute nodes each chunk that names no ``vntype``, ``host`` or ``vnode``."""
    return "+".join(
        chunk if _PLACING & _chunk_resources(chunk).keys() else f"{chunk}:vntype={_COMPUTE}"
        for chunk in split(select, "+")
    )


def defaults(attrs: Mapping[str, Any], script: str | None) -> dict[str, str]:
    """Return the attributes to lay over ``attrs``. They keep all that the script asks for."""
    asked = resources.in_script(script) | resources.in_attributes(attrs)
    if _PLACING & asked.keys():
        return {}
    if SELECT in attrs:
        return {SELECT: with_vntype(str(attrs[SELECT]))}
    if "select" in resources.in_attributes(attrs):
        words = split(str(attrs.get(ATTR_l, "")), ",")
        placed = (
            f"select={with_vntype(word[7:])}" if word.startswith("select=") else word
            for word in words
        )
        return {ATTR_l: ",".join(placed)} if words else {}
    if "select" in asked:  # The script's, which qsub's own option replaces.
        placed_select = with_vntype(asked["select"])
        return {} if placed_select == asked["select"] else {SELECT: placed_select}
    return {SELECT: with_vntype("1:ncpus=1")} if asked.keys() <= _JOB_WIDE else {VNTYPE: _COMPUTE}


def uses_compute_nodes(attrs: Mapping[str, Any]) -> bool:
    """Tell whether these attributes ask for a compute node."""
    asked = resources.in_attributes(attrs)
    chunks = map(_chunk_resources, split(asked.get("select", ""), "+"))
    return any(request.get("vntype") == _COMPUTE for request in (asked, *chunks))
