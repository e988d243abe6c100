"""A small made-up accounting log, to try a replay on."""

import heapq
import time
from collections.abc import Iterator
from pathlib import Path

from ptl.lib.core.chunks import parse_select
from ptl.lib.core.units import format_duration
from ptl.utils.replay.workload.generating import generate
from ptl.utils.replay.workload.model import Submission, WorkloadError

_NODES, _NCPUS = 8, 8


def write_example(path: str | Path) -> None:
    """Write the log of 200 jobs that arrive over six hours at 8 nodes, to a new file."""
    text = "".join(f"{line}\n" for line in _lines())
    try:
        if not (Path(path).is_file() and Path(path).read_bytes() == text.encode()):
            with open(path, "x") as out:
                out.write(text)
    except OSError as error:
        raise WorkloadError(f"cannot write {path}: {error.strerror}") from error


def _place(job: Submission, free: dict[str, int]) -> list[str]:
    """Return the first node with room for each chunk; none if the job doesn't fit."""
    (chunk,) = parse_select(job.resources["select"])
    room = [name for name, cpus in free.items() for _ in range(cpus * chunk.times // job.ncpus)]
    return room[: chunk.times] if len(room) >= chunk.times else []


def _lines() -> Iterator[str]:
    """Start each job that fits, in order of arrival, as PBS does by default."""
    jobs = generate(nodes=_NODES, ncpus=_NCPUS, arrays=0, dependent=0).jobs
    free = {f"node{number}": _NCPUS for number in range(1, _NODES + 1)}
    events: list[tuple[int, int, list[str]]] = [(job.arrival, n, []) for n, job in enumerate(jobs)]
    waiting: list[int] = []
    while events:
        now, number, nodes = heapq.heappop(events)
        job = jobs[number]
        yield _record("E" if nodes else "Q", now, job, nodes)
        for node in nodes:
            free[node] += job.ncpus // len(nodes)
        waiting += [] if nodes else [number]
        for number in list(waiting) if not events or events[0][0] > now else ():
            job = jobs[number]
            if nodes := _place(job, free):
                waiting.remove(number)
                for node in nodes:
                    free[node] -= job.ncpus // len(nodes)
                heapq.heappush(events, (now + job.tasks[0].run_time, number, nodes))
                yield _record("S", now, job, nodes)


def _record(kind: str, now: int, job: Submission, nodes: list[str]) -> str:
    seconds = job.tasks[0].run_time
    fields: dict[str, object] = {"user": job.user, "group": job.group}
    fields |= {"project": "_pbs_project_default", "jobname": "example", "queue": job.queue}
    fields |= dict.fromkeys(("ctime", "qtime", "etime"), job.arrival)
    if nodes:
        each = job.ncpus // len(nodes)
        fields["start"] = now - seconds * (kind == "E")
        fields["exec_host"] = "+".join(f"{node}/0*{each}" for node in nodes)
        fields["exec_vnode"] = "+".join(f"({node}:ncpus={each})" for node in nodes)
    asked = {"ncpus": job.ncpus, "place": "free", **job.resources}
    fields |= {f"Resource_List.{name}": value for name, value in asked.items()}
    if kind == "E":
        fields |= {"end": now, "Exit_status": 0}
        fields["resources_used.cput"] = format_duration(seconds * job.ncpus)
        fields |= {"resources_used.walltime": format_duration(seconds), "run_count": 1}
    stamp = time.strftime("%m/%d/%Y %H:%M:%S", time.gmtime(now))
    return f"{stamp};{kind};{job.id}.example;" + " ".join(f"{k}={v}" for k, v in fields.items())
