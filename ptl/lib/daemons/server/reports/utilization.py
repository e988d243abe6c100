"""How much of the vnodes that are in service is assigned."""

from collections.abc import Mapping, Sequence

from ptl.lib.daemons.server.reports import amounts as a
from ptl.lib.formats.status import Status

_TYPES = {"user": "u", "euser": "u", "group": "g", "egroup": "g", "project": "p"}

Figures = dict[str, list[int | float]]


def _taken(jobs: Sequence[Status], entity: Mapping[str, str]) -> list[tuple[str, dict[str, str]]]:
    """Return what the running jobs that match all of ``entity`` have of each vnode."""
    if wrong := entity.keys() - _TYPES.keys():
        raise ValueError(f"{min(wrong)!r} is not an entity: use user, group or project")
    taken = []
    for job in a.single_jobs(jobs):
        running = job.get("job_state") in a.HOLDING
        if running and all(a.entity_of(job, _TYPES[k]) == str(v) for k, v in entity.items()):
            if "exec_vnode" not in job:
                raise ValueError(f"where {job['id']} runs is not known: list jobs with -f -t")
            taken += a.shares(job["exec_vnode"])
    return taken


def utilization(
    resources: Sequence[str],
    nodes: Sequence[Status],
    jobs: Sequence[Status],
    entity: Mapping[str, str],
) -> Figures:
    """Return what is used and what there is of each resource, and of ``nodes``."""
    up = {node["id"]: node for node in nodes if a.is_up(node)}
    taken = [share for share in _taken(jobs, entity) if share[0] in up] if entity else []
    figures: Figures = {}
    for name in resources:
        # An indirect resource, "@vnode", is no amount, and so counts only where it really is.
        totals = {id: a.number(name, node.get(a.AVAILABLE + name)) for id, node in up.items()}
        having = [id for id, total in totals.items() if total is not None]
        if entity:
            texts = [share.get(name) for vnode, share in taken if a.AVAILABLE + name in up[vnode]]
        else:
            texts = [up[id].get(a.ASSIGNED + name) for id in having]
        if having:
            used = sum(a.number(name, text) or 0 for text in texts)
            figures[name] = [used, sum(filter(None, totals.values()))]
    busy = {vnode for vnode, _ in taken} if entity else {id for id in up if up[id].get("jobs")}
    usable = {id for id, node in up.items() if a.number("ncpus", node.get(f"{a.AVAILABLE}ncpus"))}
    return figures | {"nodes": [len(busy), len(usable | busy)]}
