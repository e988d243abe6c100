"""A site made up from a workload alone: the least that can run it as it ran."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

from ptl.lib.core.attributes import RESOURCES
from ptl.lib.core.chunks import Pairs, parse_exec_vnode, parse_select, unquote
from ptl.lib.formats.usage import apparent_type
from ptl.utils.analysis.lives.holdings import amount
from ptl.utils.replay.workload.model import Workload, WorkloadError
from ptl.utils.replay.workload.requests import grouping
from ptl.utils.site.model import Attributes, Site

INFERRED = (
    "No site was given, so one was inferred from the log: {nodes} node(s) with {ncpus} CPUs, "
    "{queues} queue(s), and PBS's default policy. It has no limits, priorities or fairshare"
)
MOST_NODES = 50_000

_AVAILABLE = "resources_available."
_SCHEDULED = ("ncpus", "mem", "arch", "host", "vnode", "aoe", "eoe")
#: Resources that a chunk may name, and a node doesn't have to list.
_OF_JOBS = ("host", "vnode", "mpiprocs", "ompthreads")
_DEFAULT_ARRAY_SIZE = 10_000


def infer_site(workload: Workload) -> Site:
    """Return nodes, queues, resources and users that fit a workload. ``inference`` says so."""
    site = Site(timezone=workload.timezone)
    kinds, in_chunks = _kinds(workload)
    counted = {name for vnode in workload.vnodes.values() for name in vnode.peak}
    site.nodes = _seen_nodes(workload, kinds) or _stated_nodes(workload)
    labels = {n for n in in_chunks - counted - {*_OF_JOBS} if kinds[n] in ("string", "boolean")}
    _label(site, workload, {name: kinds[name] for name in labels})
    for name, kind in kinds.items():
        if name in labels and name not in RESOURCES:
            site.resources[name] = {"type": kind.replace("string", "string_array"), "flag": "h"}
        elif name not in RESOURCES:
            flag = "nh" if name in counted else "h" if name in in_chunks else ""
            site.resources[name] = {"type": kind} | ({"flag": flag} if flag else {})
    for place in {job.resources.get("place", "") for job in workload.jobs}:
        for name in grouping(place) - RESOURCES.keys():
            site.resources[name] = {"type": "string_array", "flag": "h"}
    scheduled = dict.fromkeys([*_SCHEDULED, *sorted(counted | labels)])
    site.configure({"resources": f'"{", ".join(scheduled)}"'})
    _add_queues(site, workload)
    if (largest := max(len(job.tasks) for job in workload.jobs)) > _DEFAULT_ARRAY_SIZE:
        site.server["max_array_size"] = str(largest)
    for job in workload.jobs:
        site.add_user(job.user, filter(None, [job.group]))
    return site


def inference(site: Site) -> str:
    """Return what a report says of an inferred site."""
    ncpus = sum(int(node[f"{_AVAILABLE}ncpus"]) for node in site.nodes.values())
    return INFERRED.format(nodes=len(site.nodes), ncpus=ncpus, queues=len(site.queues))


def _kinds(workload: Workload) -> tuple[dict[str, str], set[str]]:
    """Return the type of each resource that jobs name, and the names of those in chunks."""
    asked = {pair for job in workload.jobs for pair in job.resources.items()}
    chunks = [c for name, text in asked if name == "select" for c in parse_select(text)]
    placed = {task.exec_vnode for job in workload.jobs for task in job.tasks if task.exec_vnode}
    given = {pair for text in placed for pair in re.findall(r":([\w.-]+)=([^:+()]+)", text)}
    hosted = given | {pair for chunk in chunks for pair in chunk.resources}
    looks = defaultdict(set)
    for name, text in asked | hosted:
        looks[name].add(apparent_type(text.title() if text.isalpha() else text))
    for vnode in workload.vnodes.values():
        for name in vnode.peak.keys() - looks.keys():
            looks[name].add("long")
    return {name: _kind(name, looks[name]) for name in sorted(looks)}, {name for name, _ in hosted}


def _kind(name: str, looks: set[str]) -> str:
    if name in RESOURCES:
        return RESOURCES[name].kind.removesuffix("_array")
    fitting = (k for k in ("long", "float", "size") if looks <= {"long", k})
    return next(fitting, "boolean" if looks == {"boolean"} else "string")


def _text(value: float, kind: str) -> str:
    if kind == "size":
        return f"{-(-int(value) // 1024)}kb"
    return str(value if kind == "float" else int(value))


def _seen_nodes(workload: Workload, kinds: Mapping[str, str]) -> dict[str, Attributes]:
    """Jobs seldom fill a node's memory, so nodes alike in name and CPUs share their largest."""
    families = {n: (re.sub(r"\d+", "", n), v.peak.get("ncpus")) for n, v in workload.vnodes.items()}
    largest: dict[object, float] = defaultdict(float)
    for name, vnode in workload.vnodes.items():
        largest[families[name]] = max(largest[families[name]], vnode.peak.get("mem", 0))
    nodes = {}
    for name, vnode in workload.vnodes.items():
        size = {"ncpus": 0, **vnode.peak, "mem": largest[families[name]]}
        nodes[name] = {f"{_AVAILABLE}host": vnode.host} | {
            _AVAILABLE + resource: _text(value, kinds.get(resource, "long"))
            for resource, value in size.items()
        }
    return nodes


def _stated_nodes(workload: Workload) -> dict[str, Attributes]:
    """Return the machine that the source states, or else one for the most that ran at once."""
    steps = sorted(
        step
        for job in workload.jobs
        for task in job.tasks
        if task.start is not None
        for step in ((task.start, job.ncpus), (task.start + task.run_time, -job.ncpus))
    )
    now, peak = 0, max(job.ncpus for job in workload.jobs)
    for _, change in steps:
        now += change
        peak = max(peak, now)
    ncpus, count = workload.machine.get("ncpus", peak), workload.machine.get("nodes", 1)
    if count > MOST_NODES:
        raise WorkloadError(f"{workload.source} has {count:,} nodes; the most is {MOST_NODES:,}")
    return {
        f"node{n + 1:0{len(str(count))}}": {
            f"{_AVAILABLE}ncpus": str((ncpus + n) // count),
            f"{_AVAILABLE}mem": "0kb",
        }
        for n in range(count)
    }


def _placements(workload: Workload) -> Iterator[tuple[str, Pairs, list[tuple[str, Pairs]]]]:
    """Yield a queue, a chunk that was asked for there, and the vnodes that it got."""
    ran = {
        (job.queue, job.resources.get("select", ""), task.exec_vnode)
        for job in workload.jobs
        for task in job.tasks
        if task.exec_vnode
    }
    for queue, select, exec_vnode in sorted(ran):
        got, chunks = parse_exec_vnode(exec_vnode), parse_select(select)
        if len(got) == sum(chunk.times for chunk in chunks):
            asked = (chunk.resources for chunk in chunks for _ in range(chunk.times))
            yield from ((queue, *pair) for pair in zip(asked, got, strict=True))


def _label(site: Site, workload: Workload, kinds: Mapping[str, str]) -> None:
    """Give each node the strings and booleans that its jobs asked for."""
    values = defaultdict(set)
    for _, asked, vnodes in _placements(workload) if kinds else ():
        for name, text in asked:
            for vnode, _ in vnodes:
                if name in kinds and vnode in site.nodes:
                    values[vnode, name].add(unquote(text))
    for (vnode, name), found in values.items():
        text = ",".join(sorted(found))
        if kinds[name] == "boolean":
            text = str("true" in text.lower())
        elif name in RESOURCES and RESOURCES[name].kind == "string":
            text = min(found)
        site.nodes[vnode][_AVAILABLE + name] = text


def _add_queues(site: Site, workload: Workload) -> None:
    """Add each queue, with what its chunks were most often given unasked as ``default_chunk``."""
    used = Counter(job.queue for job in workload.jobs if job.queue)
    if not used or any(not job.queue for job in workload.jobs):
        used["workq"] = len(workload.jobs)
    for name in sorted(used):
        site.queues[name] = {"queue_type": "Execution", "enabled": "True", "started": "True"}
    site.server["default_queue"] = used.most_common(1)[0][0]
    unasked: Counter[tuple[str, str, str]] = Counter()
    names = sorted({name for vnode in workload.vnodes.values() for name in vnode.peak})
    for queue, asked, vnodes in _placements(workload):
        if queue and len(vnodes) == 1:
            given = dict(vnodes[0][1])
            unasked.update((queue, n, given.get(n, "0")) for n in names if n not in dict(asked))
    usual = {(queue, name): text for (queue, name, text), _ in reversed(unasked.most_common())}
    for (queue, name), text in usual.items():
        if amount(text):
            site.queues[queue][f"default_chunk.{name}"] = text
