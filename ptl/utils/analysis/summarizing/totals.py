"""Totals of ``resources_used``, by user, project or another field of the accounting records."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from ptl.lib.core.types import PbsTypeDuration, PbsTypeSize
from ptl.utils.analysis.lives.model import CHECKPOINTED, ENDED, REQUEUED, Job, Run
from ptl.utils.analysis.summarizing.history import History
from ptl.utils.analysis.summarizing.tally import Summary

GROUPINGS = ("user", "project", "queue", "group", "account")
BYTES, SECONDS = "bytes", "seconds"
UNSET = "(none)"
_DEEPEST = 20
_HELD = {"ncpus": "core_seconds", "ngpus": "gpu_seconds"}
#: A run's rate, peaks and size. Their sum over runs means nothing, so the largest is kept.
_NOT_SUMMED = {"cpupercent", "mem", "vmem", "ncpus", "ngpus", "nodect"}


def plain(value: Any) -> tuple[Any, str | None]:
    """Return a typed value as JSON can hold it, with its unit if it has one."""
    if isinstance(value, PbsTypeSize):
        return value.bytes, BYTES
    if isinstance(value, PbsTypeDuration):
        return value.duration, SECONDS
    return value, None


def _leaves(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in values.items():
        if isinstance(value, dict) and prefix.count(".") < _DEEPEST:
            yield from _leaves(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


class UsageTotals:
    """Sums what every run used, those that were requeued too, and counts each job once."""

    def __init__(self, by: str, history: History) -> None:
        self.by = by
        #: Runs that are left out, as no record gives their usage.
        self.unended = 0
        self._history = history
        history.listeners.append(self._take)
        self._jobs: dict[str, int] = defaultdict(int)
        self._sums: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(int))
        self._units = {"core_seconds": SECONDS}
        self._left_out: set[str] = set()

    def _take(self, job: Job) -> None:
        """An array's own record is left out, as its subjobs have theirs."""
        start, end = self._history.limits()
        if job.outcome == ENDED and not job.is_array and start <= (job.end or 0) < end:
            self._jobs[job.fields.get(self.by) or UNSET] += 1
        for run in job.runs:
            if not start <= run.end < end:
                continue
            if run.ending in (ENDED, REQUEUED, CHECKPOINTED):
                self._take_run(run)
            else:
                self.unended += 1

    def _take_run(self, run: Run) -> None:
        group = run.fields.get(self.by) or UNSET
        self._jobs[group] += 0
        sums, usage = self._sums[group], run.usage
        for name, typed in _leaves(usage):
            value, unit = plain(typed)
            if type(value) is int or (type(value) is float and math.isfinite(value)):
                sums[name] = max(sums[name], value) if name in _NOT_SUMMED else sums[name] + value
                if unit:
                    self._units[name] = unit
            else:
                self._left_out.add(name if name in usage else name.partition(".")[0] + ".*")
        for resource, name in _HELD.items():
            held = [phase.held[resource] for phase in run.phases if resource in phase.held]
            if any(held) or (held and resource == "ncpus"):
                sums[name] += round(run.charged(resource))
                self._units[name] = SECONDS

    def figures(self) -> Summary:
        """Return each group's jobs and totals, the totals' units, and what was not summed."""
        groups = {
            group: {
                "jobs": jobs,
                "usage": {name: round(sum_, 9) for name, sum_ in sorted(self._sums[group].items())},
            }
            for group, jobs in sorted(self._jobs.items())
        }
        return {
            "totals": groups,
            "units": self._units,
            "not_totalled": sorted(self._left_out),
            "largest": sorted(_NOT_SUMMED & {n for sums in self._sums.values() for n in sums}),
        }


def total_rows(by: str, figures: Summary) -> list[tuple[object, ...]]:
    """Return ``UsageTotals.figures`` as a table, with a row for each total."""
    rows: list[tuple[object, ...]] = [(by, "jobs", "resource", "total", "unit")]
    for group, found in figures["totals"].items():
        for name, total in found["usage"].items() or [("", "")]:
            label = f"{name} (largest)" if name in figures["largest"] else name
            rows.append((group, found["jobs"], label, total, figures["units"].get(name, "")))
    return rows
