"""Self-contained HTML pages for a run's logs, and for a comparison."""

from collections.abc import Mapping, Sequence
from typing import Any

import jinja2

from ptl.lib.formats.figures import format_moment
from ptl.utils.analysis import charts
from ptl.utils.analysis.charts import BARS, DOTS, LEVEL, STEPS, Chart, Series, chart
from ptl.utils.analysis.compare import Change, Comparison
from ptl.utils.analysis.comparison_text import COLUMNS, change_cells, describe_test
from ptl.utils.analysis.jobs import QUEUED, RUNNING
from ptl.utils.analysis.logset import LogSet
from ptl.utils.analysis.output import destination, printable

_MOMENTS = 400
_SIDES = ("base", "new")


def _write(path: str, template: str, **content: Any) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: printable(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals["frame"] = charts
    page = environment.get_template(template).render(content)
    with destination(path) as out:
        out.write(page)


def _time_unit(seconds: float) -> tuple[str, float]:
    """Return the unit in which a time of this length reads best."""
    units = (("days", 86400), ("hours", 3600), ("minutes", 60), ("seconds", 1), ("ms", 1e-3))
    return next((unit for unit in units if seconds >= 5 * unit[1]), units[-1 if seconds else -2])


def _axis_of_time(spans: Sequence[tuple[float, float] | None]) -> tuple[str, float]:
    """Return the label and the unit of an axis on which each run starts at zero."""
    unit, scale = _time_unit(max((span[1] - span[0] for span in spans if span), default=0))
    origin = format_moment(spans[0][0]) if len(spans) == 1 and spans[0] else "each run began"
    return f"{unit} since {origin}", scale


def _jobs_chart(runs: Mapping[str, LogSet], states: Sequence[str]) -> Chart | None:
    spans = [run.jobs.span() for run in runs.values()]
    label, scale = _axis_of_time(spans)
    series = []
    for side, (name, span) in enumerate(zip(runs, spans, strict=True)):
        for index, state in enumerate(states if span else ()):
            assert span
            offsets = [(span[1] - span[0]) * n / _MOMENTS for n in range(_MOMENTS + 2)]
            levels = runs[name].jobs.levels(state, [span[0] + offset for offset in offsets])
            points = [(0.0, 0), *zip((offset / scale for offset in offsets), levels, strict=True)]
            series.append(Series(name or state, STEPS, side + index, points))
    return chart(f"Jobs {' and '.join(states)}", label, "jobs", series)


def _cycles_chart(runs: Mapping[str, LogSet]) -> Chart | None:
    timings = {name: run.scheduler.timings for name, run in runs.items()}
    label, scale = _axis_of_time(
        [(t[0].start, t[-1].start) if t else None for t in timings.values()]
    )
    unit, size = _time_unit(max((c.duration for t in timings.values() for c in t), default=0))
    series = []
    for side, (name, cycles) in enumerate(timings.items()):
        points = [((c.start - cycles[0].start) / scale, c.duration / size) for c in cycles]
        series.append(Series(name, DOTS, side, charts.thinned(points)))
    return chart("Scheduling cycle times", label, unit, series)


def _waits_chart(runs: Mapping[str, LogSet]) -> Chart | None:
    top = max((max(run.jobs.waits) for run in runs.values() if run.jobs.waits), default=0)
    unit, scale = _time_unit(top)
    series = [
        Series(name, BARS, side, [(x / scale, y) for x, y in charts.histogram(run.jobs.waits, top)])
        for side, (name, run) in enumerate(runs.items())
    ]
    return chart("Spread of waits", f"wait, in {unit}", "jobs", series)


def _trials_chart(change: Change) -> Chart | None:
    samples = (change.base, change.new)
    last = max(len(sample.values) for sample in samples) + 1
    series = []
    for side, (name, sample) in enumerate(zip(_SIDES, samples, strict=True)):
        series.append(Series(name, LEVEL, side, [(0, sample.mean), (last, sample.mean)]))
        series.append(Series("", DOTS, side, charts.thinned(list(enumerate(sample.values, 1)))))
    return chart(f"{change.group} {change.name}", "sample", change.unit, series)


def write_logs_page(path: str, logs: LogSet, summary: Mapping[str, Any]) -> None:
    """Write the charts and the figures of one run's logs."""
    runs = {"": logs}
    drawn = [_jobs_chart(runs, (QUEUED, RUNNING)), _cycles_chart(runs), _waits_chart(runs)]
    _write(path, "logs.html", label=logs.label, charts=list(filter(None, drawn)), summary=summary)


def write_comparison_page(path: str, comparison: Comparison, logs: Sequence[LogSet] = ()) -> None:
    """Write the verdicts, and plot both runs: their samples, and their logs if given."""
    drawn = []
    if runs := dict(zip(_SIDES, logs, strict=False)):
        drawn += [_jobs_chart(runs, [state]) for state in (QUEUED, RUNNING)]
        drawn += [_cycles_chart(runs), _waits_chart(runs)]
    drawn += [_trials_chart(c) for c in comparison.changes if c.interval or not logs]
    _write(
        path,
        "comparison.html",
        comparison=comparison,
        columns=COLUMNS,
        rows=[(change.verdict, change_cells(change)) for change in comparison.changes],
        tests=[(test.broke, describe_test(test)) for test in comparison.tests],
        charts=list(filter(None, drawn)),
    )
