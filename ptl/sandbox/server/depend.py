"""The links in jobs' ``depend`` attributes. ``jobs`` acts on what they come to."""

import re
from collections.abc import Iterator

from ptl.sandbox.model import values
from ptl.sandbox.model.errors import Code, Unmodelled
from ptl.sandbox.model.objects import Attrs, Job, drop
from ptl.sandbox.model.world import World

Link = tuple[str, str]


def links(attrs: Attrs) -> list[Link]:
    """Return each kind of dependency with the job that it names."""
    clauses = (clause.split(":") for clause in values.items(attrs.get("depend", "")))
    return [(kind, other.partition("@")[0]) for kind, *others in clauses for other in others]


def awaited(job: Job) -> list[Link]:
    return [link for link in links(job.attrs) if link[0].startswith("after")]


def write(world: World, attrs: Attrs, wanted: list[Link]) -> None:
    kinds: Attrs = {}
    for kind, other in wanted:
        kinds[kind] = f"{kinds.get(kind, kind)}:{other}@{world.host}"
    drop(attrs, "depend")
    if kinds:
        attrs["depend"] = ",".join(kinds.values())


def remove(world: World, job: Job, link: Link) -> None:
    """Remove a link. One that was given twice is still there once, as in PBS."""
    kept = links(job.attrs)
    kept.remove(link)
    write(world, job.attrs, kept)


def spell_out(world: World, attrs: Attrs, number: int) -> None:
    """Give the jobs that a request names their full ids."""
    named = links(attrs)
    for kind, name in named:
        if re.match(rf"{number}\b|\d+\[\d", name):
            raise Unmodelled("a job that depends on itself or on a subjob")
        if not kind.startswith("after"):
            raise Unmodelled(f"dependencies of the kind {kind}")
    write(world, attrs, [(k, n if "." in n else f"{n}.{world.name}") for k, n in named])


def objection(job: Job, kind: str, other: Job | None) -> Code | None:
    """Return why the other job refuses a link that a job asks for on entering a queue."""
    if other is None:
        return Code.UNKNOWN_JOB
    if other.state == "F":
        return None if kind.startswith("after") and met(kind, other.outcome) else Code.UNSATISFIED
    if kind.startswith("after"):
        return None
    if other.owner != job.owner:
        return Code.PERMISSION
    return None if kind.replace("before", "after") in dict(awaited(other)) else Code.BAD_DEPENDENCY


def met(kind: str, status: int) -> bool:
    return {"afterok": status == 0, "afternotok": status != 0}.get(kind, True)


def dependents(world: World, job: Job) -> Iterator[tuple[str, Job]]:
    """Yield the jobs that have asked to hear of this one, each with its kind of dependency."""
    for kind, name in links(job.attrs):
        if kind.startswith("before") and (other := world.jobs.get(name)):
            yield kind.replace("before", "after"), other
