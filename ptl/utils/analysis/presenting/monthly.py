"""The monthly report as text, CSV and a page."""

import itertools
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

from ptl.utils.analysis.presenting.output import printable
from ptl.utils.analysis.presenting.pages import write_report_page
from ptl.utils.analysis.presenting.tables import Table, cell, heading
from ptl.utils.analysis.summarizing.history import History
from ptl.utils.analysis.summarizing.load import CPUS, GPUS, HOSTS
from ptl.utils.analysis.summarizing.monthly import OWNERS
from ptl.utils.analysis.summarizing.tally import Summary

_USAGE = (
    "Hours are of what jobs held. A node that jobs share counts for each of them. "
    "Efficiency is what was used of what was given."
)
_WAITS = (
    "From becoming eligible to the first start. "
    "Ineligible time, on hold or waiting for a date or another job, is apart."
)
#: Each table's title, the heading of its names, and its note.
_TABLES = {
    **{f"usage_by_{by}": (f"Usage by {by}", heading(by), _USAGE * (by == "user")) for by in OWNERS},
    "waits_by_queue": ("Waits by queue", "Queue", _WAITS),
    "waits_by_size": ("Waits by size", "CPUs", ""),
    "exit_statuses": ("Exit statuses", "Status", ""),
    "utilization_by_day": ("Utilization by day", "Day", "A node is busy if it has any job."),
}
_HEADLINE = (
    "jobs_ended",
    "cpu_hours",
    "gpu_hours",
    "node_hours",
    "cpu_utilization_percent",
    "wait_median_seconds",
    "cpu_efficiency_percent",
)
_SPREAD = ("mean", "median", "90p", "max")
#: They are the same in every file, so that a sheet's formulas can rely on them.
_COLUMNS = (
    *("name", "meaning", "jobs_ended", "share_percent", "cpu_hours", "gpu_hours", "node_hours"),
    *(f"{name}_efficiency_percent" for name in ("cpu", "memory", "walltime")),
    "busy_node_hours",
    *(f"{name}_utilization_percent" for name in ("cpu", "gpu", "node")),
    "jobs_started",
    *(f"{name}_{key}_seconds" for name in ("wait", "ineligible") for key in _SPREAD),
    *("covered_from", "covered_until", "covered_days"),
)
_NAMES = {CPUS: "CPUs", GPUS: "GPUs", HOSTS: "nodes"}
_STEPS = 120
_MOST_BARS = 10


def _periods(report: Summary) -> list[Summary]:
    """The total of one month would only repeat it."""
    return report["months"] + [report["total"]] * (len(report["months"]) > 1)


def _tables(period: Summary) -> list[Table]:
    return [
        Table(title, period[k], *rest) for k, (title, *rest) in _TABLES.items() if period.get(k)
    ]


def _by_month(report: Summary) -> Table:
    keys = ("covered_days", *_HEADLINE)
    rows = [
        {"name": period["month"]} | {key: period["summary"].get(key) for key in keys}
        for period in _periods(report)
    ]
    return Table("By month", rows, "Month")


def _summary(period: Summary) -> list[tuple[str, str]]:
    figures = period["summary"].items()
    return [(heading(key), cell(key, value)) for key, value in figures if value is not None]


def lines(report: Summary) -> Iterator[str]:
    """Yield the report as text."""
    for period in _periods(report):
        yield f"== {period['month']} =="
        yield from (f"{name + ':':22}{value}" for name, value in _summary(period))
        for table in [_by_month(report)] * (period is report["total"]) + _tables(period):
            yield from ("", *table.lines())
        yield ""


def rows(report: Summary) -> Iterator[Sequence[object]]:
    """Yield the report as one sheet, in which each row names its month and its table."""
    yield ("month", "table", *_COLUMNS)
    warnings = [{"meaning": printable(text)} for text in report["warnings"]]
    tables = [("", "warnings", warnings)]
    for period in _periods(report):
        tables.append((period["month"], "summary", [period["summary"]]))
        tables += [(period["month"], key, period.get(key, [])) for key in _TABLES]
    for month, table, found in tables:
        for row in found:
            yield (month, table, *("" if row.get(key) is None else row[key] for key in _COLUMNS))


def _over_time(history: History) -> list[tuple[str, str]]:
    from ptl.utils.analysis.presenting.charts import render
    from ptl.utils.analysis.presenting.plots import over_time

    spans, use = history.covered(), history.follow_utilization()
    if not spans:
        return []
    first, last = spans[0][0], spans[-1][1]
    edges = [first + (last - first) * step / _STEPS for step in range(_STEPS + 1)]
    steps = [history.covered(*step) for step in itertools.pairwise(edges)]
    shown = [datetime.fromtimestamp(history.timeline.shown(edge)) for edge in edges]
    drawn = []
    if use.size:
        shares = {
            name: [None if (s := use.share(what, step)) is None else 100 * s for step in steps]
            for what, name in _NAMES.items()
        }
        drawn.append(("Utilization", render(over_time, shown, shares, "% held")))
    for what in (CPUS, GPUS):
        if not use.size.get(what) and use.hours(what, spans):
            held = {"": [use.level(what).mean(step) for step in steps]}
            drawn.append((f"{_NAMES[what]} held", render(over_time, shown, held, _NAMES[what])))
    return drawn


def _bars(title: str, found: Sequence[Summary], unit: str, **keys: str) -> tuple[str, str]:
    """Chart the rows, or if there are many those that are highest in the last of the keys."""
    from ptl.utils.analysis.presenting.charts import render
    from ptl.utils.analysis.presenting.plots import bars

    if len(found) > _MOST_BARS:
        title += f": the highest {_MOST_BARS} of {len(found):,}"
        found = sorted(found, key=lambda row: -row[[*keys.values()][-1]])[:_MOST_BARS]
    series: dict[str, Any] = {name: [row[key] for row in found] for name, key in keys.items()}
    if not any(map(any, series.values())):
        return title, ""
    return title, render(bars, [row["name"] for row in found], series, unit)


def write_page(path: str, report: Summary, history: History, label: str) -> None:
    """Write the report as one page. Charts are of the whole time."""
    months, total = report["months"], report["total"]
    whole, several = _periods(report)[-1], len(months) > 1
    waits = {"median": "wait_median_seconds", "90th percentile": "wait_90p_seconds"}
    efficiencies = {heading(n): f"{n}_efficiency_percent" for n in ("cpu", "memory", "walltime")}
    busiest = total["usage_by_queue"][:_MOST_BARS]
    endings = [
        row | {"name": f"{row['name']}: {row['meaning']}".removeprefix("none: ")}
        for row in total["exit_statuses"]
    ]
    charts = [
        *_over_time(history),
        *(
            _bars(f"CPU hours by {by}", total[f"usage_by_{by}"], "CPU hours", _="cpu_hours")
            for by in OWNERS
            if by == "user" or len(total[f"usage_by_{by}"]) > 1
        ),
        _bars("Waits by queue", total["waits_by_queue"], "seconds", **waits),
        _bars("Waits by size in CPUs", total["waits_by_size"], "seconds", **waits),
        _bars("Efficiency by queue", busiest, "% used of what was given", **efficiencies),
        _bars("Exit statuses", endings, "jobs", _="jobs_ended"),
    ]
    summary = total["summary"]
    keys = dict.fromkeys((*_HEADLINE, *efficiencies.values()))
    about = label
    if summary["covered_from"]:
        about += f": {summary['covered_days']:,} days, from {summary['covered_from']}"
        about += f" until {summary['covered_until']} by the log's clock"
    write_report_page(
        path,
        title=f"PBS usage, {months[0]['month']}" + f" to {months[-1]['month']}" * several,
        about=about,
        warnings=report["warnings"],
        tiles=[(heading(k), cell(k, summary[k])) for k in keys if summary.get(k) is not None],
        charts=charts,
        tables=[_by_month(report)] * several + _tables(whole),
        folded=[(month["month"], _tables(month)) for month in months] * several,
    )
