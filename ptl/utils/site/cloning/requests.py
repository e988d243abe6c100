"""What a job or a reservation asked for, from what PBS shows of it."""

import re

from ptl.utils.site.model import Attributes

#: What PBS works out from ``select``.
_DERIVED = ("nodect", "nodes", "ncpus", "mem", "mpiprocs")


def resource_flags(status: Attributes) -> list[str]:
    """Return the ``-l`` flags that ask for the same again."""
    chunks = "+".join(status.get(key, "") for key in ("schedselect", "Resource_List.select"))
    summed = {*_DERIVED, *re.findall(r"([\w-]+)=", chunks)} if chunks != "+" else {"nodect"}
    flags = []
    for key, value in status.items():
        base, _, resource = key.partition(".")
        if base == "Resource_List" and resource not in summed:
            quoted = "," in value and resource != "select"
            flags += ["-l", f'{resource}="{value}"' if quoted else f"{resource}={value}"]
    return flags
