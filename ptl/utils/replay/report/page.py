"""The report as one HTML page."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from matplotlib.axes import Axes

from ptl.utils.analysis.presenting import charts, plots
from ptl.utils.analysis.presenting.pages import write_report_page
from ptl.utils.analysis.presenting.tables import Table
from ptl.utils.analysis.summarizing.waits import band_order
from ptl.utils.replay.report import wording
from ptl.utils.replay.report.figures import GROUPINGS, Data
from ptl.utils.replay.report.run import COMPLETE

_MOST_NOTES_ON_TOP = 4
_LOG = "the log"


def write_page(path: str, data: Data) -> None:
    """Write the page."""
    runs, notes = data["runs"], wording.notes(data)
    more = len(notes) - _MOST_NOTES_ON_TOP
    on_top = notes[:_MOST_NOTES_ON_TOP] + [f"{more:,} more note(s) are at the end"] * (more > 0)
    compared = [run for run in runs if run["against_baseline"]]
    folded = [
        ("Waits by user", [wording.waits_by(data, "user")]),
        *(
            (f"{run['name']}: more gains and losses", wording.gains_in_detail(run))
            for run in compared
        ),
        ("Each job that did not run in full", [wording.troubled(run) for run in runs]),
        ("The scenarios", [_lines(run["name"], run["scenario"].splitlines()) for run in runs]),
        ("All notes", [_lines("", notes * (more > 0))]),
    ]
    write_report_page(
        path,
        title="PBS replay",
        about=f"{wording.closeness(data)} Replayed: {wording.about(data)}",
        warnings=[*wording.warnings(data), *on_top],
        tiles=wording.tiles(data),
        charts=list(_charts(data)),
        tables=[
            wording.overview(data),
            wording.gains(data),
            *(wording.gains_by(run, "user") for run in compared),
            wording.reasons(data),
            *(wording.waits_by(data, by) for by in GROUPINGS if by != "user"),
            wording.gaps(data),
        ],
        folded=[(name, tables) for name, tables in folded if any(t.rows for t in tables)],
    )


def _lines(title: str, lines: list[str]) -> Table:
    return Table(title, [{"name": line.expandtabs()} for line in lines if line.strip()])


def _over_time(axes: Axes, edges: list[datetime], series: plots.Series, unit: str) -> None:
    """Dot the log's line, which would hide a baseline that follows it."""
    plots.over_time(axes, edges, series, unit)
    for line in axes.patches:
        if line.get_label() == _LOG:
            line.set(linestyle=":", edgecolor="#888", linewidth=1.6)


def _charts(data: Data) -> Iterator[tuple[str, str]]:
    """A run keeps its colour in every chart, so the whole ones come first and the log last."""
    runs = sorted(data["runs"], key=lambda run: not run["waits"])
    # One offset throughout, so that time does not go back when the clocks do.
    first = datetime.fromtimestamp(data["times"][0], ZoneInfo(data["workload"]["timezone"]))
    edges = [first + timedelta(seconds=when - data["times"][0]) for when in data["times"]]
    series = {
        run["name"] + f" ({run['status']})" * (run["status"] != COMPLETE): run["series"]
        for run in runs
    } | ({_LOG: data["real"]} if data["real"] else {})
    for title, key, unit in (
        ("Utilization", "utilization_percent", "% of CPUs"),
        ("Backlog", "backlog_jobs", "jobs ready to run"),
    ):
        values = {name: each[key] for name, each in series.items()}
        yield title, charts.render(_over_time, edges, values, unit)
    waits = {run["name"]: run["waits"]["size"] for run in runs if run["waits"]}
    sizes = sorted({size for each in waits.values() for size in each}, key=band_order)
    for title, key in (("Median", "wait_median_seconds"), ("95th percentile", "wait_p95_seconds")):
        found = {
            name: [each.get(size, {}).get(key, 0) for size in sizes] for name, each in waits.items()
        }
        # A missing bar would look like no wait.
        endless = ([run for run in found if found[run][n] is None] for n in range(len(sizes)))
        names = [
            size + f" ({wording.NEVER} in {', '.join(runs)})" * bool(runs)
            for size, runs in zip(sizes, endless, strict=True)
        ]
        if found:
            yield f"{title} wait, by CPUs", charts.render(plots.bars, names, found, "seconds")
