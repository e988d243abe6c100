"""``max_queued`` and ``queued_jobs_threshold``.

PBS keeps running totals for these, and counts afresh only when a limit is set. The totals drift,
as when a queued job changes its project, so they are kept here in the same way.
"""

import contextlib
from collections.abc import Iterator

from ptl.sandbox.model import limits
from ptl.sandbox.model.errors import Code, Refusal, Unmodelled
from ptl.sandbox.model.objects import Attrs, Job
from ptl.sandbox.model.world import World

ALL, UNTIL_RUN = "max_queued", "queued_jobs_threshold"

#: How the refusals of each go on, for a number of jobs and for a resource.
_WORDING = {ALL: ("", ""), UNTIL_RUN: (" in 'Q' state", " for jobs in 'Q' state")}


def _limits(world: World, queue: str | None, setting: str) -> dict[str, Attrs]:
    return limits.of(world.queues.get(queue, {}) if queue else world.server, setting)


def _weight(job: Job) -> int:
    return sum(subjob.state == "Q" for subjob in job.subjobs.values()) if job.subjobs else 1


def _amounts(world: World, job: Job, limited: dict[str, Attrs]) -> Iterator[tuple[str, float]]:
    """Yield what a job uses of each thing that is limited; ``""`` is the number of jobs."""
    weight = _weight(job) if limited else 0
    for resource in sorted(limited, key=str.lower):
        if not resource:
            yield resource, weight
        elif asked := job.attrs.get(f"Resource_List.{resource}"):
            yield resource, weight * world.amount(resource, asked)


def _add(world: World, job: Job, queue: str | None, setting: str, name: str, amount: float) -> None:
    totals = world.quotas.setdefault((queue, setting, name), {})
    for entity in limits.entities(job).items():
        total = totals.get(entity, 0) + amount
        # A size can't go below zero, and stays as it was.
        if total >= 0 or not name or world.kind(name) != "size":
            totals[entity] = max(0, total)


def count(world: World, job: Job, sign: int, *queues: str | None, only: str = "") -> None:
    """Add a job to the totals of queues, or take it off them. ``None`` is the server."""
    for setting in [only] if only else [ALL] if job.has_run and sign < 0 else _WORDING:
        for queue in queues:
            for resource, amount in _amounts(world, job, _limits(world, queue, setting)):
                _add(world, job, queue, setting, resource, sign * amount)


def recount(world: World, queue: str | None, *, resources: bool) -> None:
    """Count afresh either jobs or their resources. Subjobs that are running are left out."""
    for key in [k for k in world.quotas if k[0] == queue and bool(k[2]) == resources]:
        del world.quotas[key]
    for setting in _WORDING:
        limited = {r: v for r, v in _limits(world, queue, setting).items() if bool(r) == resources}
        for job in world.live_jobs():
            if queue in (None, job.attrs["queue"]) and not (job.run and setting == UNTIL_RUN):
                for resource, amount in _amounts(world, job, limited):
                    _add(world, job, queue, setting, resource, amount)


def alter(world: World, old: Job, new: Job) -> None:
    """Count a change of resources. As in PBS, a size that shrinks is added once more."""
    for setting in [ALL] if old.run else _WORDING:
        for queue in (None, old.attrs["queue"]):
            limited = _limits(world, queue, setting)
            before = dict(_amounts(world, old, limited))
            for resource, amount in _amounts(world, new, limited):
                change = amount - before.get(resource, 0)
                shrinks = change < 0 and world.kind(resource) == "size"
                _add(world, old, queue, setting, resource, amount if shrinks else change)


def _refusal(breach: limits.Breach, queue: str | None, setting: str) -> Refusal:
    state, ending = _WORDING[setting]
    place = f"queue {queue}" if queue else "complex"
    entity = limits.ENTITIES.get(breach.entity)
    if breach.resource:
        whose = f"{entity} {breach.name}'s " if breach.name else f"per-{entity} " if entity else ""
        text = f"would exceed {whose}limit on resource {breach.resource} in {place}{ending}"
        return Refusal(Code.RESOURCE_LIMIT, text=text)
    if entity and not breach.name:
        scope = "queue generic" if queue and entity == "user" else place
        text = f"would exceed {scope}'s per-{entity} limit" + (state and f" of jobs{state}")
    else:
        whose = f" for {entity} {breach.name}" if entity else ""
        text = f"Maximum number of jobs{state}{whose} already in {place}"
    return Refusal(Code.JOB_LIMIT, text=text)


def check(
    world: World, job: Job, queue: str | None, *, resources: bool, old: Job | None = None
) -> None:
    """Refuse one job more, or its resources; or with ``old``, this job in that one's place."""
    known = world.jobs.get(job.id, job)
    known.met_limit = False
    for setting in _WORDING:
        limited = {r: v for r, v in _limits(world, queue, setting).items() if bool(r) == resources}
        before = dict(_amounts(world, old, limited)) if old else {}
        for resource, amount in _amounts(world, job, limited):
            totals = world.quotas.get((queue, setting, resource), {})
            for entity in limits.entities(old or job).items():
                total = max(0, totals.get(entity, 0) - before.get(resource, 0)) + amount
                if breach := limits.breach(world, limited[resource], entity, resource, total):
                    known.met_limit = True
                    raise _refusal(breach, queue, setting)


@contextlib.contextmanager
def own_message(job: Job) -> Iterator[None]:
    """PBS keeps a limit's message with the job, and gives it for a later refusal of any kind."""
    try:
        yield
    except Refusal as refusal:
        if job.met_limit and refusal.code not in (Code.JOB_LIMIT, Code.RESOURCE_LIMIT):
            raise Unmodelled("refusing a change to a job that a limit has refused") from None
        raise
