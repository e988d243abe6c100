"""The order in which the scheduler takes jobs and vnodes."""

import itertools
from collections.abc import Callable

from ptl.lib.core.units import NUMERIC
from ptl.sandbox.model.errors import Unmodelled
from ptl.sandbox.model.objects import Attrs, Job, Node
from ptl.sandbox.model.world import World
from ptl.sandbox.sched import config


def _priority(world: World, job: Job) -> int:
    return int(world.queues[job.attrs["queue"]].get("Priority", 0))


def is_express(world: World, job: Job) -> bool:
    threshold = int(world.sched["preempt_queue_prio"])
    return config.is_on(world, "preemptive_sched") and _priority(world, job) >= threshold


def _ranking(world: World, option: str, special: str) -> Callable[[Attrs, str], list[float]]:
    """Return what ranks attributes by an option's sort keys, given the one that has resources."""
    keys = []
    for setting in dict.fromkeys(world.policy.get(option, [])):
        name, direction, amount = [*setting.lower().split(), "total", "total", "total"][:3]
        resource = world.resource(name)
        numeric = resource and resource.kind in NUMERIC
        if (
            not (numeric or name == special)
            or direction not in ("high", "low")
            or amount != "total"
        ):
            raise Unmodelled(f'{option}: "{setting}"')
        keys.append((resource.name if resource else "", -1 if direction == "high" else 1))
    return lambda attrs, holder: [
        sign * world.amount(name, attrs.get(f"{holder}.{name}", "0"))
        if name
        else sign * int(attrs.get("Priority", 0))
        for name, sign in keys
    ]


def vnodes(world: World) -> list[Node]:
    rank = _ranking(world, "node_sort_key", "sort_priority")
    return sorted(world.nodes.values(), key=lambda node: rank(node.attrs, "resources_available"))


def jobs(world: World, scores: dict[Job, float]) -> list[Job]:
    """Express jobs come first, then suspended ones, then the rest by the policy in force."""
    rank = _ranking(world, "job_sort_key", "job_priority")

    def key(job: Job) -> tuple[object, ...]:
        amounts = rank(job.attrs, "Resource_List")
        urgency = (not is_express(world, job), job.state != "S")
        return (*urgency, -scores.get(job, 0), amounts, int(job.attrs["queue_rank"]))

    ordered = sorted(scores, key=key)
    in_turn = config.is_on(world, "round_robin")
    if not in_turn and (not config.is_on(world, "by_queue") or "job_sort_formula" in world.server):
        return ordered
    first = [job for job in ordered if job.state == "S" or is_express(world, job)]
    queues: dict[str, list[Job]] = {name: [] for name in world.queues}
    for job in ordered[len(first) :] if not in_turn else ordered:
        queues[job.attrs["queue"]].append(job)
    lines = sorted(filter(None, queues.values()), key=lambda line: -_priority(world, line[0]))
    if not in_turn:
        first.sort(key=lambda job: (not is_express(world, job), -_priority(world, job)))
        return first + [job for line in lines for job in line]
    levels = (group for _, group in itertools.groupby(lines, lambda q: _priority(world, q[0])))
    return [
        job for level in levels for turn in itertools.zip_longest(*level) for job in turn if job
    ]
