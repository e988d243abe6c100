"""What a job or a reservation asked for, from what PBS shows of it."""

import re

from ptl.lib.cluster.process.server import ServerDaemon
from ptl.lib.cluster.reset.objects import Objects
from ptl.lib.core import constants as c
from ptl.utils.site.model import Attributes

#: What PBS works out from ``select``.
_DERIVED = ("nodect", "nodes", "ncpus", "mem", "mpiprocs")


def withheld(server: ServerDaemon) -> set[str]:
    """Return the attributes for resources that users can't ask for: defaults and hooks set them."""
    resources = Objects(server).read([c.RSC])[c.RSC]
    names = [name for name, each in resources.items() if {"i", "r"} & set(each.get("flag", ""))]
    return {f"Resource_List.{name}" for name in ("soft_walltime", *names)}


def resource_flags(status: Attributes) -> list[str]:
    """Return the ``-l`` flags that ask for the same again."""
    chunks = "+".join(status.get(key, "") for key in ("schedselect", "Resource_List.select"))
    summed = {*_DERIVED, *re.findall(r"([\w-]+)=", chunks)} if chunks != "+" else {"nodect"}
    flags = []
    for key, value in status.items():
        base, _, resource = key.partition(".")
        if base == "Resource_List" and resource not in summed:
            plain = resource == "select" or not re.search(r"""[\s,"']""", value)
            mark = "" if plain else "'" if '"' in value else '"'
            flags += ["-l", f"{resource}={mark}{value}{mark}"]
    return flags
