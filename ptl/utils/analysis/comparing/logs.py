"""The measures in a run's logs."""

import itertools
import statistics
from collections.abc import Iterator, Sequence

from ptl.utils.analysis.comparing.compare import Measure, Run
from ptl.utils.analysis.comparing.stats import Sample
from ptl.utils.analysis.reading.sources import ACCOUNTING, MOM, SCHEDULER, SERVER
from ptl.utils.analysis.summarizing.logset import LogSet

_BATCHES = 10
#: The variance that stamps of whole seconds add to the time between two of them.
_ROUNDING = 1 / 6


def measure_logs(logs: LogSet) -> Run:
    """Return the measures to compare with another run's."""
    run = Run(logs.label)
    for kind, tally in logs.tallies.items():
        if tally.unreadable:
            run.notes.append(f"could not read {tally.unreadable} lines of the {kind} logs")
    for kind, name, unit, sample in _measures(logs):
        if sample:
            run.measures[kind, name] = Measure(unit, sample)
    return run


def _measures(logs: LogSet) -> Iterator[tuple[str, str, str, Sample | None]]:
    for kind, jobs in ((SERVER, logs.server.jobs), (ACCOUNTING, logs.accounting.jobs)):
        yield kind, "job_wait_time", "sec", _series(jobs.waits, _moments(jobs.started))
        yield kind, "job_run_time", "sec", _series(jobs.run_times, _moments(jobs.ended))
        for name, times in (("submit", jobs.queued), ("run", jobs.started), ("end", jobs.ended)):
            yield kind, f"job_{name}_rate", "jobs/sec", _rate(times)
        if throughput := jobs.throughput():
            yield kind, "job_throughput", "jobs/sec", Sample.of([throughput])
    cycles = logs.scheduler.timings
    busy = [cycle for cycle in cycles if cycle.considered]
    yield SCHEDULER, "cycle_duration", "sec", _series([c.duration for c in cycles], len(cycles))
    if any(cycle.duration % 1 for cycle in busy):
        each = [cycle.duration / cycle.considered for cycle in busy]
        yield SCHEDULER, "cycle_time_per_job", "sec/job", _series(each, len(busy))
    yield SCHEDULER, "job_run_rate", "jobs/sec", _rate(logs.scheduler.run_times)
    yield MOM, "job_run_rate", "jobs/sec", _rate(logs.mom.times["started"])


def _moments(times: Sequence[float]) -> int:
    """Jobs that start or end in the same second share their luck, and so count as one."""
    return max(len(set(map(int, times))), 1)


def _series(values: Sequence[float], independent: int) -> Sample | None:
    """Neighbours in a log are alike, so the observations are the means of long stretches."""
    if not values:
        return None
    count = min(independent, _BATCHES, len(values))
    edges = (len(values) * index // count for index in range(count + 1))
    sample = Sample.of([statistics.fmean(values[a:b]) for a, b in itertools.pairwise(edges)])
    if not any(value % 1 for value in values):
        sample = sample._replace(variance=max(sample.variance, _ROUNDING * count / independent))
    return sample._replace(mean=statistics.fmean(values), minimum=min(values), maximum=max(values))


def _rate(times: Sequence[float]) -> Sample | None:
    span = max(times) - min(times) if times else 0
    return Sample.of([len(times) / span]) if span else None
