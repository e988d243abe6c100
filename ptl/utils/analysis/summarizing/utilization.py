"""How much of a cluster's processors and hosts the jobs held."""

import time
from collections.abc import Iterator, Sequence

from ptl.lib.cluster.current import get_host
from ptl.lib.core.constants import JOB, NODE
from ptl.lib.core.hostnames import short_name
from ptl.lib.formats.figures import format_moment
from ptl.lib.formats.status import Status, parse_status
from ptl.lib.formats.text import decode
from ptl.utils.analysis.lives.holdings import Nodes
from ptl.utils.analysis.lives.model import Job, some
from ptl.utils.analysis.lives.timeline import Timeline
from ptl.utils.analysis.reading.sources import AnalysisError, LogFile
from ptl.utils.analysis.summarizing.load import CPUS, GPUS, HOSTS, Level, Load, Span, length
from ptl.utils.analysis.summarizing.tally import Summary

_WORDS = {CPUS: "CPUs", GPUS: "GPUs", HOSTS: "hosts"}
#: By how many seconds a run must outlast its walltime to be suspected of a pause.
_PAUSE = 5


class Utilization:
    """What the jobs held, against the size of the cluster if that is known."""

    def __init__(self, nodes: Nodes | None) -> None:
        self.nodes = nodes
        self.size: dict[str, float] = {}
        if nodes:
            sizes = {CPUS: nodes.total[CPUS], GPUS: nodes.total.get(GPUS, 0)}
            self.size = sizes | {HOSTS: len(nodes.hosts)}
        self._load = Load()
        self._levels: dict[str, Level] = {}
        self._paused = 0

    def take(self, job: Job) -> None:
        """Add a job."""
        self._load.take(job)
        self._levels.clear()
        for run in job.runs:
            last = run.phases[-1]
            self._paused += not last.suspended and last.end - last.start > last.walltime + _PAUSE

    def level(self, what: str) -> Level:
        """Return how many ``CPUS``, ``GPUS`` or ``HOSTS`` were held, over time."""
        if what not in self._levels:
            self._levels[what] = self._load.level(what)
        return self._levels[what]

    def hours(self, what: str, spans: Sequence[Span]) -> float:
        """Return the hours that were held in these spans."""
        return round(self.level(what).area(spans) / 3600, 4)

    def share(self, what: str, spans: Sequence[Span]) -> float | None:
        """Return the part of the cluster that was held; None if it has no size, or no time."""
        mean = self.level(what).mean(spans)
        return mean / self.size[what] if mean is not None and self.size.get(what) else None

    def figures(self, spans: Sequence[Span]) -> Summary:
        """Return the hours held in these spans, and their share."""
        if not length(spans):
            raise AnalysisError("utilization needs accounting records that span some time")
        figures: Summary = {
            "cpu_hours": self.hours(CPUS, spans),
            "node_hours": self.hours(HOSTS, spans),
            "utilization_ncpus": f"{self.share(CPUS, spans):.2%}",
            "utilization_nodes": f"{self.share(HOSTS, spans):.2%}",
        }
        if self.size[GPUS] or self.hours(GPUS, spans):
            figures["gpu_hours"] = self.hours(GPUS, spans)
        if self.size[GPUS]:
            figures["utilization_ngpus"] = f"{self.share(GPUS, spans):.2%}"
        return figures

    def warnings(self, spans: Sequence[Span], timeline: Timeline) -> Iterator[str]:
        """Say where the jobs held more than the cluster has, and what can have caused that."""
        if not self.nodes or not spans:
            return
        listed = {short_name(name).lower() for name in (*self.nodes.hosts, *self.nodes.vnodes)}
        used = self._load.hosts(spans[0][0], spans[-1][1])
        if strangers := sorted(host for host in used if host.lower() not in listed):
            yield (
                f"utilization is too high: jobs ran on {len(strangers)} host(s) that the list of "
                f"nodes lacks: {some(strangers)}"
            )
        causes = "the nodes were more or larger then than in the list, or qrun -H overfilled them"
        if self._paused:
            causes += (
                f", or jobs were suspended with no z record ({self._paused} run(s) took longer "
                "than their resources_used.walltime)"
            )
        for what, size in self.size.items():
            peak, when = self.level(what).peak(spans)
            if peak > size > 0:
                yield (
                    f"utilization may pass 100%: at {format_moment(timeline.shown(when))} jobs "
                    f"held {peak:.0f} {_WORDS[what]} of {size:.0f}. Either {causes}"
                )


def read_nodes(hostname: str | None, path: str | None) -> Nodes:
    """Return the nodes in a file of ``pbsnodes -av``'s output, or else those that it lists now."""
    nodes = Nodes(parse_status(_text(path) if path else _ask_pbsnodes(hostname), NODE))
    if nodes.total.get(CPUS, 0) <= 0:
        raise AnalysisError(f"{path or 'pbsnodes -av'} lists no node that has ncpus")
    return nodes


def _text(path: str) -> str:
    lines = decode(b"".join(LogFile(path, 0).blocks())).split("\n")[1:]
    return "\n".join(line.rstrip(" ") for line in lines)


def _ask_pbsnodes(hostname: str | None) -> str:
    host = get_host(hostname)
    try:
        result = host.run([f"{host.read_conf()['PBS_EXEC']}/bin/pbsnodes", "-av"])
    except (OSError, KeyError) as error:
        raise AnalysisError(f"found no PBS on {host.name} to ask: give --nodes-file") from error
    if result.rc:
        raise AnalysisError(f"pbsnodes failed ({' '.join(result.err)}): give --nodes-file")
    return decode(result.stdout)


def read_running(path: str) -> Iterator[tuple[Status, float]]:
    """Yield each running job in a file of ``qstat -f``'s output, and its start as a local time."""
    text = _text(path)
    jobs = parse_status(text, JOB)
    if text.strip() and not jobs:
        raise AnalysisError(f"{path} is not the output of qstat -f")
    for job in jobs:
        if job.get("job_state") == "R" and (stime := job.get("stime")):
            try:
                yield job, int(stime) if stime.isdecimal() else time.mktime(time.strptime(stime))
            except ValueError as error:
                raise AnalysisError(f"{path}: job {job['id']} has stime {stime!r}") from error
