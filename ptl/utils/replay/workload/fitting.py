"""Fitting a workload to a site, which knows what its log does not: flags, routes and its zone."""

from collections.abc import Mapping
from dataclasses import replace

from ptl.lib.core.attributes import RESOURCES
from ptl.lib.core.chunks import format_chunk, parse_select
from ptl.utils.replay.workload.model import Gap, Submission, Workload
from ptl.utils.replay.workload.requests import grouping, in_chunks
from ptl.utils.replay.workload.zones import offset_at
from ptl.utils.site.directives import items
from ptl.utils.site.model import Site

UNDEFINED = "Asked for resources that the site does not define, which are left out: {}"


def fit(workload: Workload, site: Site) -> Workload:
    """Return the workload with requests and queues that this site's users could have typed."""
    flags = {name: resource.flags for name, resource in RESOURCES.items()}
    flags |= {name: each.get("flag", "") for name, each in site.resources.items()}
    jobs, undefined, affected = [], set(), 0
    for job in workload.jobs:
        asked = job.resources
        unknown = {*asked, *in_chunks(asked.get("select", "")), *grouping(asked.get("place", ""))}
        unknown -= flags.keys()
        undefined |= unknown
        affected += bool(unknown)
        jobs.append(_routed(replace(job, resources=_request(job.resources, flags)), site))
    gaps = (Gap(UNDEFINED.format(", ".join(sorted(undefined))), affected),) * bool(affected)
    zone, ends = workload.timezone, (workload.start, workload.end)
    if site.timezone and all(offset_at(site.timezone, t) == offset_at(zone, t) for t in ends):
        zone = site.timezone
    return replace(workload, jobs=tuple(jobs), gaps=gaps + workload.gaps, timezone=zone)


def _request(resources: Mapping[str, str], flags: Mapping[str, str]) -> Mapping[str, str]:
    """Leave out chunks' sums, and what users may not ask for: defaults and hooks set that again."""
    kept = {n: text for n, text in resources.items() if not set(flags.get(n, "r")) & set("hri")}
    barred = {n for n in in_chunks(kept.get("select", "")) if set(flags.get(n, "r")) & set("ri")}
    if barred:
        chunks = (
            (chunk.times, {name: text for name, text in chunk.resources if name not in barred})
            for chunk in parse_select(kept["select"])
        )
        kept["select"] = "+".join(format_chunk(n, rest or {"ncpus": 1}) for n, rest in chunks)
    for name in grouping(kept.get("place", "")) - flags.keys():
        words = [word for word in kept["place"].split(":") if word != f"group={name}"]
        kept["place"] = ":".join(words) or "free"
    return resources if kept == resources else kept


def _routes(site: Site, queue: str) -> bool:
    return site.queues.get(queue, {}).get("queue_type", "").lower().startswith("r")


def _routed(job: Submission, site: Site) -> Submission:
    """Send a job through the routing queue that it took, or must have taken."""
    if job.route and _routes(site, job.route[0]):
        return replace(job, queue=job.route[0])
    queue, tried = job.queue, {job.queue}
    while site.queues.get(queue, {}).get("from_route_only", "").lower().startswith("t"):
        leading = (
            name
            for name, each in site.queues.items()
            if name not in tried and queue in items(each.get("route_destinations", ""))
        )
        if not (queue := next(leading, "")):
            return job
        tried.add(queue)
    return job if queue == job.queue else replace(job, queue=queue, route=(queue, job.queue))
