"""Finding attributes in PBS's tables, as the server does."""

import functools

from ptl.lib.core import constants as c
from ptl.lib.core.attributes import ATTRIBUTES, Attribute
from ptl.sandbox.model.errors import Code, Refusal

TABLES = {c.PBS_OBJ_MAP[kind]: table for kind, table in ATTRIBUTES.items()}


def attribute(kind: str, key: str) -> Attribute:
    """Return the attribute of ``name`` or ``name.resource``, in any letter case."""
    try:
        return TABLES[kind][key.partition(".")[0].lower()]
    except KeyError:
        raise Refusal(Code.UNKNOWN_ATTRIBUTE) from None


@functools.lru_cache(maxsize=1024)
def listed(kind: str, keys: tuple[str, ...], level: int) -> list[str]:
    """Return those of the keys that a requester of this rank sees, in PBS's order."""
    rows = ((attribute(kind, key), key) for key in keys)
    ranked = ((row.rank, key.lower(), key) for row, key in rows if row.reader <= level)
    return [key for *_, key in sorted(ranked)]
