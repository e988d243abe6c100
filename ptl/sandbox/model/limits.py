"""Limits on the jobs of a user, a group, a project or everyone: ``[u:name=2],[o:PBS_ALL=9]``."""

import re
from collections.abc import Callable, Iterable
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


def breach(
    world: World,
    limits: dict[str, Attrs],
    job: Job,
    others: Iterable[Job],
    weight: Callable[[Job], int] = lambda job: 1,
) -> Breach | None:
    """Return the first limit that the job breaks when it is counted with the others."""
    counted = [job, *others] if limits else []

    def use(member: Job, resource: str) -> float:
        asked = member.attrs.get(f"Resource_List.{resource}", "0")
        return weight(member) * (world.amount(resource, asked) if resource else 1)

    for resource, entries in limits.items():
        if not use(job, resource):
            continue
        for entity in "ugpo":
            key = _KEYS.get(entity, "server")
            name = job.attrs[key] if entity in _KEYS else "PBS_ALL"
            own = entries.get(f"{entity}:{name}")
            if (limit := own or entries.get(f"{entity}:{GENERIC}")) is None:
                continue
            total = sum(use(j, resource) for j in counted if j.attrs[key] == job.attrs[key])
            if total > (world.amount(resource, limit) if resource else int(limit)):
                return Breach(entity, name if own and entity != "o" else "", resource)
    return None
