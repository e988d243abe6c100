"""Limits, and how much of each is used."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from ptl.lib.core import constants as c
from ptl.lib.core.types import PbsTypeFGCLimit
from ptl.lib.daemons.server.reports import amounts as a
from ptl.lib.formats.status import Status
from ptl.lib.objects.entities import Entity, Limit

GENERIC, ALL = "PBS_GENERIC", "PBS_ALL"
_NEW = re.compile(r"max_run(_res)?(_soft)?|(max_queued|queued_jobs_threshold)(_res)?")
_OLD = re.compile(r"max_(?:(u)ser|(g)roup)_(?:run|res)(?:_soft)?|max_running|max_queuable")


def parse_limits(kind: int, containers: Iterable[Status]) -> list[Limit]:
    """Return the limits of servers or queues. An old one, such as ``max_user_run``, is generic."""
    limits = []
    for container in containers:
        for name, text in container.items():
            base, _, resource = name.partition(".")
            if _NEW.fullmatch(base):
                each = (PbsTypeFGCLimit(name, one) for one in re.findall(r"\[[^\]]*\]", text))
                found = [
                    (one.entity_type, one.entity_name.strip("\"'"), one.amount) for one in each
                ]
            elif old := _OLD.fullmatch(base):
                etype = old[1] or old[2]
                found = [(etype or "o", GENERIC if etype else ALL, text)]
            else:
                continue
            for etype, who, most in found:
                entity = Entity(etype, who)
                value = a.number(resource, most)
                limits.append(Limit(base, resource, entity, value, kind, container["id"]))
                entity.set_limit(limits[-1])
    return limits


def _counted_states(limit_type: str, routes: bool) -> str:
    if limit_type.startswith(("max_queued", "max_queuable")):
        return "QHWTRESU"
    if limit_type.startswith("queued_jobs_threshold"):
        return "QHWT"
    return "T" if routes else "R"


def _usage(limit: Limit, etype: str, jobs: Sequence[Status], routes: bool) -> dict[str, Any]:
    """Return what each entity of a type has of what a limit counts."""
    states, used = set(_counted_states(str(limit.limit_type), routes)), defaultdict[str, Any](int)
    for job in jobs:
        within = limit.container == c.SERVER or job.get("queue") == limit.container_id
        if within and job.get("job_state") in states:
            asked = job.get(f"Resource_List.{limit.resource}")
            amount = (a.number(limit.resource, asked) or 0) if limit.resource else 1
            used[ALL if etype == "o" else a.entity_of(job, etype)] += amount
    return used


def limit_rows(
    limits: Sequence[Limit], queues: Sequence[Status], jobs: Sequence[Status], ename: str | None
) -> Iterator[dict[str, Any]]:
    """Yield a row for each limit and each entity that it binds; or only for the one ``ename``."""
    routing = {queue["id"] for queue in queues if queue.get("queue_type") == "Route"}
    singles = a.single_jobs(jobs)
    alike: dict[tuple[Any, ...], dict[str, Limit]] = defaultdict(dict)
    for limit in limits:
        assert limit.entity
        where = (limit.container, limit.container_id)
        key = (limit.entity.type, *where, limit.limit_type, limit.resource)
        alike[key][str(limit.entity.name)] = limit
    for (etype, kind, container, *_), named in alike.items():
        routes = kind == c.QUEUE and container in routing
        used = _usage(next(iter(named.values())), etype, singles, routes)
        for who in [ename] if ename else sorted({*named, *used} - {GENERIC}):
            # An entity's own limit takes the place of the generic one.
            if binding := named.get(who) or named.get(GENERIC):
                yield {
                    "id": f"{etype}:{who}" + ("" if who in named else f"/{GENERIC}"),
                    "container": f"{c.PBS_OBJ_MAP[kind]}:{container}",
                    "limit_type": binding.limit_type,
                    **({"resource": binding.resource} if binding.resource else {}),
                    "usage/limit": f"{used[who]}/{binding.value}",
                    "remainder": binding.value - used[who],
                }
