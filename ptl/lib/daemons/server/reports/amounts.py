"""Reading amounts and states out of status, for all the reports."""

import re
from collections.abc import Iterable, Mapping, Sequence

from ptl.lib.cluster.waiting.conditions import keys_of
from ptl.lib.cluster.waiting.values import amount
from ptl.lib.core import attributes, chunks
from ptl.lib.formats.status import Status
from ptl.lib.formats.usage import apparent_type

AVAILABLE, ASSIGNED = "resources_available.", "resources_assigned."
#: The states of jobs that hold their resources.
HOLDING = ("R", "E")
_OUT = {"down", "offline", "offline_by_mom", "state-unknown", "stale", "unresolvable"}
_OUT |= {"maintenance", "sleep", "initializing"}
_CLOSED = {"job-exclusive", "resv-exclusive", "busy", "provisioning", "wait-provisioning"}
_ENTITIES = {"u": "euser", "g": "egroup", "p": "project"}


def kind_of(resource: str, text: str) -> str:
    """Return a resource's type: PBS's for its own, and else that which this value looks to have."""
    known = attributes.RESOURCES.get(resource.lower())
    return known.kind if known else apparent_type(text)


def number(resource: str, text: str | None) -> int | float | None:
    """Return an amount: a size in kilobytes, a duration in seconds. None if it is no amount."""
    value = None if text is None else amount(str(text), kind_of(resource, str(text)))
    return None if isinstance(value, str | bool) else value


def spelt(names: Iterable[str], objects: Sequence[Status]) -> list[str]:
    """Return attributes' names in the letter case that the objects have them in."""
    found = ([key for each in objects for key in keys_of(each, name)] or [name] for name in names)
    return list(dict.fromkeys(key for keys in found for key in keys))


def spelt_resources(resources: Iterable[str], nodes: Sequence[Status]) -> list[str]:
    """Do the same for the names of vnodes' resources."""
    return [
        name.removeprefix(AVAILABLE) for name in spelt((AVAILABLE + x for x in resources), nodes)
    ]


def _states(node: Status) -> set[str]:
    return set(node.get("state", "").lower().replace(" ", "").split(","))


def is_up(node: Status) -> bool:
    """Return whether a vnode is in service."""
    return _OUT.isdisjoint(_states(node))


def is_open(node: Status) -> bool:
    """Return whether a job could start on what a vnode has left."""
    return is_up(node) and _CLOSED.isdisjoint(_states(node))


def free(node: Status, resource: str) -> int | float | None:
    """Return how much of a consumable resource a new job could get of a vnode."""
    if (total := number(resource, node.get(AVAILABLE + resource))) is None:
        return None
    assigned = number(resource, node.get(ASSIGNED + resource)) or 0
    return max(total - assigned, 0) if is_open(node) else 0


def direct(nodes: Iterable[Status]) -> list[Status]:
    """Return vnodes with each ``@vnode`` value replaced by that vnode's own."""
    named = {node["id"]: node for node in nodes}
    return [
        {
            k: named.get(v[1:], {}).get(k, v) if str(v).startswith("@") else v
            for k, v in node.items()
        }
        for node in named.values()
    ]


def shares(exec_vnode: str) -> list[tuple[str, dict[str, str]]]:
    """Return each vnode of a placement, with what is taken of it."""
    placed = chunks.parse_exec_vnode(exec_vnode)
    return [(vnode, dict(pairs)) for chunk in placed for vnode, pairs in chunk]


def entity_of(job: Status, etype: str) -> str:
    """Return a job's user (``u``), group (``g``) or project (``p``). Raises ``ValueError``."""
    name = job.get(_ENTITIES[etype])
    if name is None and etype == "u" and "User_List" not in job and "Job_Owner" in job:
        name = job["Job_Owner"].rpartition("@")[0]
    if name is None:
        raise ValueError(f"job {job['id']} shows no {_ENTITIES[etype]}: ask as a manager")
    return name


def expanded_arrays(jobs: Iterable[Status]) -> set[str]:
    """Return the ids of the arrays of which some subjob is among these."""
    return {re.sub(r"\[\d+\]", "[]", job["id"]) for job in jobs if re.search(r"\[\d", job["id"])}


def single_jobs(jobs: Iterable[Status]) -> list[Status]:
    """Return the jobs with each array's subjobs in its place.

    Those of an array that is listed alone are made from its counts, and have no ``exec_vnode``.
    """
    jobs = list(jobs)
    listed = expanded_arrays(jobs)
    found = []
    for job in jobs:
        if "[]" not in job["id"]:
            found.append(job)
        elif job["id"] not in listed and job.get("job_state") not in ("F", "M"):
            counts: Mapping[str, str] = dict(
                re.findall(r"(\w+):(\d+)", job.get("array_state_count", ""))
            )
            if not counts:
                raise ValueError(f"the subjobs of {job['id']} are not known: list jobs with -t")
            waiting = job["job_state"] if job["job_state"] in ("H", "W") else "Q"
            for word, state in (("Queued", waiting), ("Running", "R"), ("Exiting", "E")):
                found += [job | {"job_state": state}] * int(counts.get(word, 0))
    return found
