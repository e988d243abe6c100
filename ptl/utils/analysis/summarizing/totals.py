"""Totals of ``resources_used``, by user, project or another field of the accounting records."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from ptl.lib.core.types import PbsTypeDuration, PbsTypeSize
from ptl.lib.formats.accounting import Record
from ptl.utils.analysis.summarizing.tally import Summary

GROUPINGS = ("user", "project", "queue", "group", "account")
BYTES, SECONDS = "bytes", "seconds"
_UNSET = "(none)"
_DEEPEST = 20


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

    def __init__(self, by: str) -> None:
        self.by = by
        self._jobs: dict[str, int] = defaultdict(int)
        self._sums: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(int))
        self._units = {"core_seconds": SECONDS}
        self._left_out: set[str] = set()

    def take(self, record: Record) -> None:
        """Take any record. An array's own record is left out, as its subjobs have theirs."""
        if record.type not in "ER" or "[]" in record.id:
            return
        group = record.fields.get(self.by, _UNSET)
        self._jobs[group] += record.type == "E"
        sums, usage = self._sums[group], record.usage
        for name, typed in _leaves(usage):
            value, unit = plain(typed)
            if type(value) is int or (type(value) is float and math.isfinite(value)):
                sums[name] += value
                if unit:
                    self._units[name] = unit
            else:
                self._left_out.add(name if name in usage else name.partition(".")[0] + ".*")
        cpus = usage.get("ncpus", record.number("Resource_List.ncpus"))
        if isinstance(cpus, int) and isinstance(usage.get("walltime"), PbsTypeDuration):
            sums["core_seconds"] += cpus * usage["walltime"].duration

    def figures(self) -> Summary:
        """Return each group's jobs and totals, the totals' units, and what was not a number."""
        groups = {
            group: {
                "jobs": jobs,
                "usage": {name: round(sum_, 9) for name, sum_ in sorted(self._sums[group].items())},
            }
            for group, jobs in sorted(self._jobs.items())
        }
        return {"totals": groups, "units": self._units, "not_totalled": sorted(self._left_out)}


def total_rows(by: str, figures: Summary) -> list[tuple[object, ...]]:
    """Return ``UsageTotals.figures`` as a table, with a row for each total."""
    rows: list[tuple[object, ...]] = [(by, "jobs", "resource", "total", "unit")]
    for group, found in figures["totals"].items():
        for name, total in found["usage"].items() or [("", "")]:
            rows.append((group, found["jobs"], name, total, figures["units"].get(name, "")))
    return rows
