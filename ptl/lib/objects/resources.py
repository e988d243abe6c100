"""What a job asks for, whether in its attributes or in its script's ``#PBS`` lines."""

import re
from collections.abc import Mapping
from typing import Any

from ptl.lib.core.ifl import ATTR_l

_QUOTED = r"""(?:"[^"]*"|'[^']*')"""
_LIST_OPTION = re.compile(rf"(?:^|\s)-l\s*((?:{_QUOTED}|\S)+)")


def split(text: str, separator: str) -> list[str]:
    """Split at each ``separator`` that is outside quotes."""
    return re.findall(rf"(?:{_QUOTED}|[^{re.escape(separator)}])+", text)


def _pairs(resource_list: str) -> dict[str, str]:
    words = (word.partition("=") for word in split(resource_list, ","))
    return {name.strip().lower(): value for name, _, value in words}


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
                found |= _pairs(re.sub(r"""^(["'])(.*)\1$""", r"\2", match[1]))
        elif line and not line.startswith(("#", ":")):
            break
    return found
