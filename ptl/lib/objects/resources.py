"""What a job asks for, whether in its attributes or in its script's ``#PBS`` lines."""

import re
from collections.abc import Mapping
from typing import Any

from ptl.lib.core import chunks
from ptl.lib.core.ifl import ATTR_l

_LIST_OPTION = re.compile(rf"(?:^|\s)-l\s*((?:{chunks.QUOTED}|\S)+)")


def _pairs(resource_list: str) -> dict[str, str]:
    return {name.lower(): value for name, value in chunks.pairs(chunks.split(resource_list, ","))}


def in_attributes(attrs: Mapping[str, Any]) -> dict[str, str]:
    """Return the resources that these attributes ask for."""
    found: dict[str, str] = {}
    for name, value in attrs.items():
        kind, _, resource = name.partition(".")
        if kind == ATTR_l:
            found |= {resource.lower(): str(value)} if resource else _pairs(str(value))
    return found


def in_script(body: str | None) -> dict[str, str]:
    """Return the resources that a script asks for. As for ``qsub``, its first command ends them."""
    found: dict[str, str] = {}
    for line in map(str.strip, (body or "").splitlines()):
        if line.startswith("#PBS"):
            for match in _LIST_OPTION.finditer(line.removeprefix("#PBS").partition(" #")[0]):
                found |= _pairs(chunks.unquote(match[1]))
        elif line and not line.startswith(("#", ":")):
            break
    return found
