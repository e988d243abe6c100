"""The figures of each calendar month: usage, waits, exit statuses, efficiency, utilization."""

import math
import operator
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import date, timedelta

from ptl.lib.formats.figures import format_moment
from ptl.utils.analysis.lives.holdings import amount
from ptl.utils.analysis.lives.model import ENDED, UNFINISHED, Fields, Job, Run, some
from ptl.utils.analysis.lives.timeline import midnight
from ptl.utils.analysis.reading.sources import AnalysisError
from ptl.utils.analysis.summarizing.endings import ending
from ptl.utils.analysis.summarizing.history import History
from ptl.utils.analysis.summarizing.load import CPUS, GPUS, HOSTS, Span, length
from ptl.utils.analysis.summarizing.tally import Summary
from ptl.utils.analysis.summarizing.totals import UNSET
from ptl.utils.analysis.summarizing.waits import Waits, band_order, size_band, wait_of

#: Of the report as JSON and CSV.
VERSION = 1
OWNERS = ("user", "group", "project", "account", "queue")
#: The places in a row of sums. Each efficiency has two: what was used, and what could have been.
_JOBS, _CPU, _GPU, _NODE, _CPUT, _MEM, _WALL, _WIDTH = 0, 1, 2, 3, 4, 6, 8, 10
_HOURS = {"cpu_hours": _CPU, "gpu_hours": _GPU, "node_hours": _NODE}
_EFFICIENCIES = {"cpu": _CPUT, "memory": _MEM, "walltime": _WALL}
_OVER = {
    "cpu": "jobs used more CPUs than they were given",
    "memory": "jobs used more memory than they were given",
    "walltime": "jobs ran past their walltime before PBS ended them",
}
_SHARES = {"cpu": CPUS, "gpu": GPUS, "node": HOSTS}
_MOST_RECENT = 5000

Sums = list[float]


def _no_sums() -> Sums:
    return [0] * _WIDTH


def _add(row: Sums, sums: Sequence[float]) -> None:
    row[:] = map(operator.add, row, sums)


def next_month(month: date) -> date:
    """Return the first day of the month after."""
    return (month + timedelta(32)).replace(day=1)


class _Period:
    """All that is summed for a month, or for several."""

    def __init__(self) -> None:
        self.usage: dict[str, dict[str, Sums]] = {by: defaultdict(_no_sums) for by in OWNERS}
        self.waits = {"queue": Waits(), "size": Waits()}
        self.endings: Counter[tuple[str, str]] = Counter()
        #: Sums by all the owners at once, which costs a fifth as much for each job.
        self._recent: dict[tuple[str | None, ...], Sums] = {}

    def add(self, fields: Fields, sums: Sums) -> None:
        """Add a run's sums, and keep the list."""
        owners = tuple(map(fields.get, OWNERS))
        if row := self._recent.get(owners):
            _add(row, sums)
        else:
            self._recent[owners] = sums
            if len(self._recent) == _MOST_RECENT:
                self.settle()

    def settle(self) -> None:
        """Bring ``usage`` up to date."""
        for owners, sums in self._recent.items():
            for rows, name in zip(self.usage.values(), owners, strict=True):
                _add(rows[name or UNSET], sums)
        self._recent.clear()

    def update(self, other: "_Period") -> None:
        for by, rows in other.usage.items():
            for name, sums in rows.items():
                _add(self.usage[by][name], sums)
        for by, waits in other.waits.items():
            self.waits[by].update(waits)
        self.endings.update(other.endings)

    def total(self) -> Sums:
        return [
            math.fsum(sums) for sums in zip(_no_sums(), *self.usage["queue"].values(), strict=True)
        ]


class Monthly:
    """Takes a history's jobs, and splits them among the months of the log's own calendar."""

    def __init__(self, history: History) -> None:
        self._history, self._timeline = history, history.timeline
        self.utilization = history.follow_utilization()
        history.listeners.append(self._take)
        self._periods: dict[date, _Period] = defaultdict(_Period)
        self._unfinished = 0
        #: The last answer of ``_at``, the span for which it holds, and the shift that it assumed.
        self._known: tuple[float, float, _Period | None, float] = (0, 0, None, 0)

    def _edges(self, first: date, after: date) -> Span:
        return self._timeline.true(midnight(first)), self._timeline.true(midnight(after))

    def _at(self, when: float) -> tuple[_Period | None, float]:
        """Return the period of a time, or None outside the window, and until when that holds."""
        start, end, period, shift = self._known
        if start <= when < end and shift == self._timeline.shift:
            return period, end
        first, last = self._history.limits()
        if first <= when < last:
            month = date.fromtimestamp(self._timeline.shown(when)).replace(day=1)
            start, end = self._edges(month, next_month(month))
            start, end, period = max(start, first), min(end, last), self._periods[month]
            # Where the log's clock jumps at a month's edge, it must still move on.
            end = max(end, when + 1)
        else:
            start, end, period = (
                (-math.inf, first, None) if when < first else (last, math.inf, None)
            )
        self._known = start, end, period, self._timeline.shift
        return period, end

    def _take(self, job: Job) -> None:
        if job.is_array:
            return
        counted = False
        for run in job.runs:
            self._take_run(run)
            counted = run.ending == ENDED
        if job.end is not None and (period := self._at(job.end)[0]):
            period.endings[ending(job)] += 1
            if not counted:
                period.add(job.fields, [1, *_no_sums()[1:]])
        if (wait := wait_of(job)) and (period := self._at(job.runs[0].start)[0]):
            first = job.runs[0].phases[0]
            period.waits["queue"].add(first.fields.get("queue") or UNSET, wait)
            period.waits["size"].add(size_band(first.allotted.get(CPUS, 0)), wait)

    def _take_run(self, run: Run) -> None:
        period, edge = self._at(run.start)
        if period and run.end < edge and len(run.phases) == 1 and run.ending != UNFINISHED:
            # Nearly every run: there is nothing to split.
            seconds, held, hosts = run.end - run.start, run.phases[0].held, run.phases[0].hosts
            cpus, gpus = seconds * held.get(CPUS, 0), seconds * held.get(GPUS, 0)
            ended = run.ending == ENDED
            period.add(run.fields, [ended, cpus, gpus, seconds * len(hosts), *_efficiency(run)])
        else:
            self._split_run(run)

    def _split_run(self, run: Run) -> None:
        parts: dict[_Period | None, Sums] = defaultdict(_no_sums)
        for phase in run.phases:
            start = phase.start
            while start < phase.end:
                period, edge = self._at(start)
                seconds, sums = min(edge, phase.end) - start, parts[period]
                sums[_CPU] += seconds * phase.held.get(CPUS, 0)
                sums[_GPU] += seconds * phase.held.get(GPUS, 0)
                sums[_NODE] += seconds * len(phase.hosts)
                start = edge
        period = self._at(run.end)[0]
        if run.ending == UNFINISHED:
            self._unfinished += any(parts)
        elif period:
            parts[period][_JOBS] = run.ending == ENDED
            parts[period][_CPUT:] = _efficiency(run)
        for period, sums in parts.items():
            if period:
                period.add(run.fields, sums)

    def _months(self) -> list[date]:
        """Return the months in which the window has records."""
        first, last = self._history.limits()
        # The last record's own second counts, though no time passes in it.
        spans = self._timeline.covered(
            max(first, self._timeline.first), min(last, self._timeline.last + 1)
        )
        months: dict[date, None] = {}
        for start, end in spans:
            month = date.fromtimestamp(self._timeline.shown(start)).replace(day=1)
            while self._edges(month, month)[0] < end:
                months[month] = None
                month = next_month(month)
        return list(months)

    def report(self) -> Summary:
        """Return the figures of each month, those of all together, and the warnings."""
        months = self._months()
        if not months:
            raise AnalysisError("the accounting log has no records of that time")
        for period in self._periods.values():
            period.settle()
        every, each = _Period(), []
        for month in months:
            every.update(self._periods[month])
            spans = self._history.covered(*self._edges(month, next_month(month)))
            figures = self._figures(f"{month:%Y-%m}", self._periods[month], spans)
            each.append(figures | {"utilization_by_day": list(self._days(month))})
        total = self._figures("total", every, self._history.covered())
        warnings = [*self._history.warnings(), *self._doubts(months, every, [*each, total])]
        cluster = {name: self.utilization.size.get(what) for name, what in _SHARES.items()}
        return {
            "version": VERSION,
            "cluster": {f"{name}s": size for name, size in cluster.items()},
            "months": each,
            "total": total,
            "warnings": warnings,
        }

    def _figures(self, name: str, period: _Period, spans: Sequence[Span]) -> Summary:
        queues, sizes = period.waits["queue"], period.waits["size"]
        edges = (spans[0][0], spans[-1][1]) if spans else ()
        first, last = [format_moment(self._timeline.shown(when)) for when in edges] or (None, None)
        summary = {
            "covered_from": first,
            "covered_until": last,
            "covered_days": round(length(spans) / 86400, 2),
            **_usage(period.total()),
            **self._shares(spans),
            **queues.figures(queues.groups),
        }
        figures: Summary = {"month": name, "summary": summary}
        for by, rows in period.usage.items():
            ranked = sorted(rows.items(), key=lambda row: (-row[1][_CPU], row[0]))
            figures[f"usage_by_{by}"] = [{"name": key, **_usage(sums)} for key, sums in ranked]
        figures["waits_by_queue"] = [{"name": q, **queues.figures([q])} for q in queues.groups]
        bands = sorted(sizes.groups, key=band_order)
        figures["waits_by_size"] = [{"name": band, **sizes.figures([band])} for band in bands]
        jobs = period.endings.total()
        figures["exit_statuses"] = [
            {"name": status, "meaning": why, "jobs_ended": n, "share_percent": _percent(n, jobs)}
            for (status, why), n in sorted(period.endings.items(), key=lambda e: (-e[1], e[0]))
        ]
        return figures

    def _shares(self, spans: Sequence[Span]) -> Summary:
        shares = {name: self.utilization.share(what, spans) for name, what in _SHARES.items()}
        return {
            "busy_node_hours": self.utilization.hours(HOSTS, spans),
            **{
                f"{name}_utilization_percent": None if share is None else _percent(share, 1)
                for name, share in shares.items()
            },
        }

    def _days(self, month: date) -> Iterator[Summary]:
        for number in range((next_month(month) - month).days):
            day = month + timedelta(number)
            if spans := self._history.covered(*self._edges(day, day + timedelta(1))):
                yield {
                    "name": str(day),
                    "cpu_hours": self.utilization.hours(CPUS, spans),
                    "gpu_hours": self.utilization.hours(GPUS, spans),
                    **self._shares(spans),
                }

    def _doubts(
        self, months: Sequence[date], every: _Period, figures: Sequence[Summary]
    ) -> Iterator[str]:
        others = {m: p.total()[_CPU] for m, p in self._periods.items() if m not in months}
        if hours := round(sum(others.values()) / 3600, 2):
            names = some([f"{month:%Y-%m}" for month in sorted(others) if others[month]])
            yield f"left out {hours:,} CPU hours of {names}, for which the log has no records"
        inside = self.utilization.level(CPUS).area(self._history.covered())
        if (hours := round((every.total()[_CPU] - inside) / 3600, 2)) > 0:
            yield (
                f"{hours:,} CPU hours fell before the log's first record or in a gap: they count "
                "as usage, but not toward utilization"
            )
        if self._unfinished:
            yield f"{self._unfinished} run(s) had not ended, and count up to the log's last record"
        rows = [row for each in figures for by in OWNERS for row in each[f"usage_by_{by}"]]
        for name, why in _OVER.items():
            if any((row[f"{name}_efficiency_percent"] or 0) > 100 for row in rows):
                yield f"{name.replace('cpu', 'CPU')} efficiency is over 100% where {why}"


def _efficiency(run: Run) -> Sums:
    """Return CPU time, memory and walltime: of each, what was used and what could have been."""
    sums: Sums = [0] * 6
    walltime = run.used("walltime")
    if not walltime or not (own := run.walltime):
        return sums
    # After a checkpoint, the usage is that of the earlier runs as well.
    if (cput := run.used("cput")) is not None and (cpus := run.charged(CPUS)):
        sums[0:2] = cput * own / walltime, cpus
    if (mem := run.used("mem")) is not None and (given := run.phases[0].allotted.get("mem")):
        sums[2:4] = mem * own, given * own
    if run.ending == ENDED and (asked := amount(run.fields.get("Resource_List.walltime", ""))):
        sums[4:6] = walltime, asked
    return sums


def _percent(part: float, whole: float) -> float | None:
    return round(100 * part / whole, 2) if whole else None


def _usage(sums: Sums) -> Summary:
    return {
        "jobs_ended": round(sums[_JOBS]),
        **{name: round(sums[place] / 3600, 4) for name, place in _HOURS.items()},
        **{
            f"{name}_efficiency_percent": _percent(sums[place], sums[place + 1])
            for name, place in _EFFICIENCIES.items()
        },
    }
