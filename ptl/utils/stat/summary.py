"""Utilization as text, and the site report."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence

from ptl.lib.core import constants as c
from ptl.lib.core.errors import ClusterError, PbsStatusError
from ptl.lib.core.types import PbsTypeSize
from ptl.lib.daemons.scheduler.handle import Scheduler
from ptl.lib.daemons.server.handle import Server
from ptl.lib.daemons.server.reports import amounts
from ptl.lib.formats.status import Status

_RULE = "-" * 46

Look = Callable[..., list[Status]]


def utilization_lines(
    server: Server,
    nodes: Sequence[Status],
    resources: Sequence[str] = (),
    entity: Mapping[str, str] | None = None,
) -> list[str]:
    """Return ``name: (used/total) percent`` for each resource. Raises ``ValueError``."""
    resources = amounts.spelt_resources(resources, nodes)
    figures = server.utilization(resources, nodes, entity=entity)
    if missing := [name for name in resources if name not in figures]:
        raise ValueError(f"no vnode in service has a consumable resource {missing[0]!r}")
    lines = []
    for name, (used, total) in figures.items():
        texts = filter(None, (node.get(amounts.AVAILABLE + name) for node in nodes))
        is_size = any(amounts.kind_of(name, text) == "size" for text in texts)
        shown = (PbsTypeSize(f"{each}kb") if is_size else each for each in (used, total))
        share = f" {100 * used / total:.1f}%" if total else ""
        lines.append(f"{name}: ({'/'.join(map(str, shown))}){share}")
    return lines


def _tally(values: Iterable[str]) -> list[str]:
    return [f"{value}: {count}" for value, count in Counter(values).items()]


def _limits(server: Server) -> list[str]:
    limits = server.parse_all_limits()
    return [
        f"{noun} {word} limits: {sum(each.soft_limit == soft for each in limits.get(kind, ()))}"
        for noun, kind in (("Queue", c.QUEUE), ("Server", c.SERVER))
        for word, soft in (("soft", True), ("hard", False))
    ]


def _policies(server: Server, look: Look) -> list[str]:
    config = Scheduler(server).sched_config
    return [
        f"preemption: {config.get('preemptive_sched', 'not set')}",
        f"fair share: {config.get('fair_share', 'not set')}",
        f"backfill depth: {look(c.SERVER)[0].get('backfill_depth', 'not set')}",
    ]


def site_report(server: Server, look: Look, date: str, twiki: bool) -> str:
    """Return the report. A section that can't be worked out says why."""

    def jobs() -> list[Status]:
        return [job for job in amounts.single_jobs(look(c.JOB, "t")) if job["job_state"] != "X"]

    sections: dict[str, Callable[[], Iterable[object]]] = {
        "PBS version": lambda: [server.pbs_version],
        "Utilization": lambda: utilization_lines(server, look(c.NODE)),
        "Job States": lambda: _tally(job["job_state"] for job in jobs()),
        "Limits": lambda: _limits(server),
        "Queue types": lambda: _tally(queue.get("queue_type", "none") for queue in look(c.QUEUE)),
        "Number of users and groups": lambda: [
            f"{noun}: {len({amounts.entity_of(job, noun[0]) for job in every})}"
            for every in [jobs()]
            for noun in ("users", "groups")
        ],
        "Hooks": lambda: [
            f"{hook['id']}: {hook.get('event')}{' (disabled)' * (hook.get('enabled') == 'false')}"
            for hook in look(c.HOOK)
        ],
        "Scheduling policies": lambda: _policies(server, look),
        "Node Equivalence Classes": lambda: server.equivalence_classes(
            c.NODE,
            [f"{amounts.AVAILABLE}{name}" for name in ("ncpus", "mem")],
            op=c.RESOURCES_TOTAL,
        ),
        "Job Equivalence Classes": lambda: server.equivalence_classes(c.JOB),
    }
    lines = [f"PBS cluster report on {date}", _RULE]
    for title, make in sections.items():
        try:
            body = list(map(str, make()))
        except (ClusterError, PbsStatusError, ValueError, OSError) as error:
            why = " ".join(error.msg) if isinstance(error, PbsStatusError) else error
            body = [f"not known: {why}"]
        if twiki:
            lines += [f"---+++++{title}", _RULE, "<verbatim>", *body, "</verbatim>"]
        else:
            lines += ["", title, _RULE, *body]
    return "\n".join(lines)
