"""Counting a running job against its vnodes, its queue and the server."""

import contextlib
from collections.abc import Iterator

from ptl.lib.core.hostnames import short_name
from ptl.sandbox.model import select, values
from ptl.sandbox.model.objects import Job, Node, Placement, Run, now
from ptl.sandbox.model.world import World


def sharing(node: Node, asked: str) -> str:
    """Return how a job that asks for ``excl``, ``exclhost`` or ``shared`` holds this vnode."""
    rule, _, mode = node.attrs.get("sharing", "default_shared").partition("_")
    if rule == "ignore":
        return "shared"
    return mode if rule == "force" and asked != "exclhost" else asked or mode


def crowds_exclusive(job: Job, placement: Placement) -> bool:
    """Tell whether a vnode would be held whole, and yet by several jobs or beyond its CPUs."""
    asked = select.place(job.resources["place"]).sharing
    return any(
        node.cpus.held or amounts.get("ncpus", 0) > int(node.available.get("ncpus", 0))
        for chunk in placement
        for node, amounts in chunk
        if node.exclusive or sharing(node, asked) != "shared"
    )


def _count(world: World, job: Job, run: Run, sign: int) -> None:
    asked = select.place(job.attrs.get("Resource_List.place", "free")).sharing
    for index, chunk in enumerate(run.placement):
        slots = chunk[0].node.mom.slots
        if sign > 0 and index < len(run.slots):
            slots.retake(job, run.slots[index])
        elif sign > 0:
            slots.take(job, 1)
            run.slots.append(slots.held[job][-1])
        for node, amounts in chunk:
            before = node.state
            for name, amount in amounts.items():
                node.assigned[name] = node.assigned.get(name, 0) + sign * amount
            if sign < 0:
                node.cpus.free(job)
                node.mom.slots.free(job)
                node.exclusive.discard(job)
            else:
                node.cpus.take(job, int(amounts.get("ncpus", 0)))
                run.overflows |= node.assigned.get("ncpus", 0) > int(node.available.get("ncpus", 0))
                if sharing(node, asked) != "shared":
                    node.exclusive.add(job)
            if node.state != before:
                node.attrs["last_state_change_time"] = now()
                node.reported["last_state_change_time"] = now()
    for name, value in job.resources.items():
        resource = world.resources[name.lower()]
        if "q" in resource.flags:
            key = f"resources_assigned.{name}"
            for attrs in (world.server, world.queues[job.attrs["queue"]]):
                total = attrs[key] if world.amount(name, attrs.get(key, "0")) else None
                attrs[key] = values.add(resource.kind, total, value, sign)
    run.holding = sign > 0


def hold(world: World, job: Job, run: Run) -> None:
    if not run.holding:
        _count(world, job, run, 1)


def release(world: World, job: Job, run: Run) -> None:
    if run.holding:
        _count(world, job, run, -1)


@contextlib.contextmanager
def as_if_released(world: World, runs: list[tuple[Job, Run]]) -> Iterator[None]:
    """Free these jobs' resources for a moment, to see what would fit."""
    nodes = {share.node for _, run in runs for share in run.shares}
    numbers = {each: each.copy() for node in nodes for each in (node.cpus, node.mom.slots)}
    for job, run in runs:
        release(world, job, run)
    try:
        yield
    finally:
        for job, run in reversed(runs):
            hold(world, job, run)
        for each, before in numbers.items():
            each.restore(before)


def exec_host(run: Run) -> str:
    """Return, for each chunk, its host, its number there and, unless it has one, its CPUs."""
    parts = []
    for chunk, slot in zip(run.placement, run.slots, strict=True):
        mom = chunk[0].node.mom
        count = int(chunk[0].amounts.get("ncpus", 0)) if len(chunk) == 1 else 0
        parts.append(f"{short_name(mom.host)}/{slot}" + f"*{count}" * (count != 1))
    return "+".join(parts)
