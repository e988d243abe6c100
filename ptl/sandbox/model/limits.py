"""Limits on the jobs of a user, a group, a project or everyone: ``[u:name=2],[o:PBS_ALL=9]``."""

import re
from typing import NamedTuple

from ptl.sandbox.model import values
from ptl.sandbox.model.objects import Attrs, Job, under
from ptl.sandbox.model.world import World

GENERIC = "PBS_GENERIC"
ENTITIES = {"u": "user", "g": "group", "p": "project"}

_KEYS = {"u": "euser", "g": "egroup", "p": "project"}
_ENTRY = re.compile(r"""\s*\[\s*([ugpo]):\s*("[^"]*"|[^=\]\s]+)\s*(?:=\s*([^\]\s]+))?\s*\]\s*""")


class Breach(NamedTuple):
    """The limit that one more job would break."""

    #: ``u``, ``g``, ``p`` or ``o``.
    entity: str
    #: Whose limit it is; empty for a generic or overall one.
    name: str
    #: Empty for a limit on the number of jobs.
    resource: str


def parse(text: str) -> Attrs:
    """Return each ``entity:name`` with its value, or raise ``ValueError``."""
    found = {}
    for entry in values.items(text):
        match = _ENTRY.fullmatch(entry)
        if not match or (match[1] == "o") != (match[2] == "PBS_ALL"):
            raise ValueError(entry)
        found[match[1] + ":" + match[2].strip('"')] = match[3] or ""
    return found


def written(entries: Attrs) -> str:
    return ",".join(f"[{key}={value}]" for key, value in sorted(entries.items()))


def of(attrs: Attrs, name: str) -> dict[str, Attrs]:
    """Return the limits in ``name`` and ``name_res``, by resource; on jobs under ``""``."""
    texts = {"": attrs[name]} if name in attrs else {}
    return {key: parse(text) for key, text in (texts | under(attrs, f"{name}_res")).items()}


def entities(job: Job) -> Attrs:
    """Return the name under which a job counts, for each kind of entity."""
    return {"o": "PBS_ALL"} | {entity: job.attrs[key] for entity, key in _KEYS.items()}


def breach(
    world: World, entries: Attrs, entity: tuple[str, str], resource: str, total: float
) -> Breach | None:
    """Return the limit that this total breaks for one user, group or project, or for everyone."""
    kind, name = entity
    own = entries.get(f"{kind}:{name}")
    limit = own or entries.get(f"{kind}:{GENERIC}")
    if not limit:
        return None
    most = world.amount(resource, limit) if resource else int(limit)
    if values.exceeds(total, most, most):
        return Breach(kind, name if own and kind != "o" else "", resource)
    return None
