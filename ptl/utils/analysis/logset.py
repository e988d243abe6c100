"""One run's logs of every kind, read together, and the measures in them."""

import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from ptl.lib.formats.figures import format_moment
from ptl.utils.analysis.accounting import AccountingTally
from ptl.utils.analysis.compare import Measure, Run
from ptl.utils.analysis.daemons import MomTally, ServerTally
from ptl.utils.analysis.jobs import JobBook
from ptl.utils.analysis.patterns import PatternTally
from ptl.utils.analysis.progress import progress
from ptl.utils.analysis.scheduler import SchedulerTally
from ptl.utils.analysis.sources import ACCOUNTING, MOM, SCHEDULER, SERVER, AnalysisError, LogFile
from ptl.utils.analysis.stats import Sample, batch_means
from ptl.utils.analysis.tally import Tally

GENERIC = "generic"
_BATCHES = 10
#: The variance that stamps of whole seconds add to the time between two of them.
_ROUNDING = 1 / 6


@dataclass
class LogSet:
    """The tallies of one run's logs."""

    label: str
    files: Mapping[str, Sequence[LogFile]]
    server: ServerTally = field(default_factory=ServerTally)
    scheduler: SchedulerTally = field(default_factory=SchedulerTally)
    mom: MomTally = field(default_factory=MomTally)
    accounting: AccountingTally = field(default_factory=AccountingTally)
    generic: PatternTally = field(default_factory=PatternTally)

    @property
    def tallies(self) -> dict[str, Tally]:
        """The tally of each kind of log that there is."""
        kinds = (SERVER, SCHEDULER, MOM, ACCOUNTING, GENERIC)
        return {kind: getattr(self, kind) for kind in kinds if kind in self.files}

    @property
    def jobs(self) -> JobBook:
        """The best account of the jobs: the server's, as it has fractions of seconds."""
        return self.server.jobs if self.server.jobs.span() else self.accounting.jobs

    def read(self, start: float | None, end: float | None, show_progress: bool) -> None:
        """Read all the files."""
        for kind, tally in self.tallies.items():
            tally.start, tally.end = start, end
            with progress(f"{kind} logs", self.files[kind], show_progress) as advance:
                tally.read(self.files[kind], advance)

    def drop_empty(self, named: Sequence[str]) -> list[str]:
        """Leave out the kinds with no record in the window, and return them.

        Raise ``AnalysisError`` if one was ``named``, or if nothing is left.
        """
        empty = {kind: tally for kind, tally in self.tallies.items() if not tally.in_window}
        for kind, tally in empty.items():
            if kind in named or len(empty) == len(self.files):
                first, *others = self.files[kind]
                where = first.path + (f" and {len(others)} more" if others else "")
                limits = {"from": tally.start, "until": tally.end}
                window = "".join(
                    f" {w} {format_moment(t)}" for w, t in limits.items() if t is not None
                )
                raise AnalysisError(f"no PBS log records{window} in {where}")
        self.files = {kind: files for kind, files in self.files.items() if kind not in empty}
        return list(empty)

    def as_run(self) -> Run:
        """Return the measures to compare with another run's."""
        run = Run(self.label)
        for kind, tally in self.tallies.items():
            if tally.unreadable:
                run.notes.append(f"could not read {tally.unreadable} lines of the {kind} logs")
        for kind, name, unit, sample in self._measures():
            if sample:
                run.measures[kind, name] = Measure(unit, sample)
        return run

    def _measures(self) -> Iterator[tuple[str, str, str, Sample | None]]:
        for kind, jobs in ((SERVER, self.server.jobs), (ACCOUNTING, self.accounting.jobs)):
            yield kind, "job_wait_time", "sec", _series(jobs.waits, _moments(jobs.started))
            yield kind, "job_run_time", "sec", _series(jobs.run_times, _moments(jobs.ended))
            for name, times in (
                ("submit", jobs.queued),
                ("run", jobs.started),
                ("end", jobs.ended),
            ):
                yield kind, f"job_{name}_rate", "jobs/sec", _rate(times)
            if throughput := jobs.throughput():
                yield kind, "job_throughput", "jobs/sec", Sample.of([throughput])
        cycles = self.scheduler.timings
        busy = [cycle for cycle in cycles if cycle.considered]
        yield SCHEDULER, "cycle_duration", "sec", _series([c.duration for c in cycles], len(cycles))
        if any(cycle.duration % 1 for cycle in busy):
            each = [cycle.duration / cycle.considered for cycle in busy]
            yield SCHEDULER, "cycle_time_per_job", "sec/job", _series(each, len(busy))
        yield SCHEDULER, "job_run_rate", "jobs/sec", _rate(self.scheduler.run_times)
        yield MOM, "job_run_rate", "jobs/sec", _rate(self.mom.times["started"])


def _moments(times: Sequence[float]) -> int:
    """Jobs that start or end in the same second share their luck, and so count as one."""
    return len(set(map(int, times)))


def _series(values: Sequence[float], independent: int) -> Sample | None:
    """Neighbours in a log are alike, so the observations are the means of long stretches."""
    if not values:
        return None
    sample = Sample.of(batch_means(values, min(max(independent, 1), _BATCHES)))
    if not any(value % 1 for value in values):
        least = _ROUNDING * sample.size / max(independent, 1)
        sample = sample._replace(variance=max(sample.variance, least))
    return sample._replace(mean=statistics.fmean(values), minimum=min(values), maximum=max(values))


def _rate(times: Sequence[float]) -> Sample | None:
    span = max(times) - min(times) if times else 0
    return Sample.of([len(times) / span]) if span else None
