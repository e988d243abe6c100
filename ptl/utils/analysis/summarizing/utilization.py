"""How much of a cluster's processors and hosts the jobs held."""

import math
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from ptl.lib.cluster.current import get_host
from ptl.lib.core.constants import JOB, NODE
from ptl.lib.formats.accounting import Record
from ptl.lib.formats.status import parse_status
from ptl.lib.formats.text import decode
from ptl.lib.formats.usage import job_hosts
from ptl.utils.analysis.reading.sources import AnalysisError, LogFile
from ptl.utils.analysis.summarizing.tally import Summary


class _Run(NamedTuple):
    start: float
    end: float
    cpus: int
    hosts: list[str]


def _count(text: str | None) -> int:
    return int(text) if text and text.isdecimal() else 0


def _run(fields: Mapping[str, str], start: float, end: float) -> _Run:
    cpus = _count(fields.get("Resource_List.ncpus"))
    return _Run(start, end, cpus, job_hosts(fields.get("exec_host", "")))


class Utilization:
    """Takes the cluster's size from ``pbsnodes -av``, and jobs that still run from ``qstat -f``."""

    def __init__(
        self, hostname: str | None, nodes_file: str | None, jobs_file: str | None = None
    ) -> None:
        nodes = parse_status(_text(nodes_file) if nodes_file else _ask_pbsnodes(hostname), NODE)
        self.cpus = sum(_count(node.get("resources_available.ncpus")) for node in nodes)
        self.hosts = len({node.get("resources_available.host", node["id"]) for node in nodes})
        if not self.cpus:
            raise AnalysisError(f"{nodes_file or 'pbsnodes -av'} lists no node that has ncpus")
        self._runs: list[_Run] = []
        self._open: dict[str, _Run] = {}
        self._listed = dict(_running(jobs_file)) if jobs_file else {}
        self._first, self._last = math.inf, -math.inf

    def take(self, record: Record) -> None:
        """Take any record, in or out of the window."""
        self._first, self._last = min(self._first, record.time), max(self._last, record.time)
        if record.type not in "SRE" or "[]" in record.id:
            return
        start = record.number("start")
        self._listed.pop(record.id, None)
        self._open.pop(record.id, None)
        if record.type == "S":
            self._open[record.id] = _run(record.fields, record.time, math.inf)
        elif start:
            # Go by the stamps, which differ from the epoch fields in a log from another time zone.
            length = (record.number("end") or record.time) - start
            self._runs.append(_run(record.fields, record.time - length, record.time))

    def figures(self, start: float | None, end: float | None) -> Summary:
        """Return the hours held and their share, in the part of the window that the logs cover."""
        first = self._first if start is None else max(start, self._first)
        last = self._last if end is None else min(end, self._last)
        if last <= first:
            raise AnalysisError("utilization needs accounting records that span some time")
        cpu_seconds = 0.0
        spells = defaultdict(list)
        for run in (*self._runs, *self._open.values(), *self._listed.values()):
            began, ended = max(run.start, first), min(run.end, last)
            if began < ended:
                cpu_seconds += run.cpus * (ended - began)
                for host in run.hosts:
                    spells[host].append((began, ended))
        host_seconds = sum(map(_covered, spells.values()))
        return {
            "cpu_hours": round(cpu_seconds / 3600, 4),
            "node_hours": round(host_seconds / 3600, 4),
            "utilization_ncpus": f"{cpu_seconds / self.cpus / (last - first):.2%}",
            "utilization_nodes": f"{host_seconds / self.hosts / (last - first):.2%}",
        }


def _covered(spells: list[tuple[float, float]]) -> float:
    """Return the time that is in at least one of the spells."""
    total, reached = 0.0, -math.inf
    for began, ended in sorted(spells):
        total += max(ended - max(began, reached), 0)
        reached = max(reached, ended)
    return total


def _text(path: str) -> str:
    return decode(b"".join(LogFile(path, 0).blocks()))[1:]


def _ask_pbsnodes(hostname: str | None) -> str:
    host = get_host(hostname)
    try:
        result = host.run([f"{host.read_conf()['PBS_EXEC']}/bin/pbsnodes", "-av"])
    except (OSError, KeyError) as error:
        raise AnalysisError(f"found no PBS on {host.name} to ask: give --nodes-file") from error
    if result.rc:
        raise AnalysisError(f"pbsnodes failed ({' '.join(result.err)}): give --nodes-file")
    return decode(result.stdout)


def _running(path: str) -> Iterable[tuple[str, _Run]]:
    text = _text(path)
    jobs = parse_status(text, JOB)
    if text.strip() and not jobs:
        raise AnalysisError(f"{path} is not the output of qstat -f")
    for job in jobs:
        if job.get("job_state") == "R" and (stime := job.get("stime")):
            try:
                start = int(stime) if stime.isdecimal() else time.mktime(time.strptime(stime))
            except ValueError as error:
                raise AnalysisError(f"{path}: job {job['id']} has stime {stime!r}") from error
            yield job["id"], _run(job, start, math.inf)
