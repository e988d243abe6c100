"""Self-contained HTML pages for a run's logs, a comparison, and a report.

jinja2 and matplotlib are slow to import, so that waits until a page is asked for.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from ptl.utils.analysis.comparing.compare import Comparison
from ptl.utils.analysis.presenting import comparison_text
from ptl.utils.analysis.presenting.output import destination, printable
from ptl.utils.analysis.presenting.tables import Table
from ptl.utils.analysis.summarizing.jobs import QUEUED, RUNNING
from ptl.utils.analysis.summarizing.logset import LogSet


def _write(path: str, template: str, **content: Any) -> None:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: printable(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = environment.get_template(template).render(content)
    with destination(path) as out:
        out.write(page)


def _charts_of_logs(runs: Mapping[str, LogSet], *states: Sequence[str]) -> list[tuple[str, str]]:
    """Return the title and the picture of each chart. Each group of ``states`` gets one."""
    from ptl.utils.analysis.presenting.charts import cycles, jobs, render, waits

    drawn = [
        *((f"Jobs {' and '.join(group)}", render(jobs, runs, group)) for group in states),
        ("Scheduling cycle times", render(cycles, runs)),
        ("Spread of waits", render(waits, runs)),
    ]
    return [(title, picture) for title, picture in drawn if picture]


def write_logs_page(path: str, logs: LogSet, summary: Mapping[str, Any]) -> None:
    """Write the charts and the figures of one run's logs."""
    drawn = _charts_of_logs({"": logs}, [QUEUED, RUNNING])
    _write(path, "logs.html", label=logs.label, charts=drawn, summary=summary)


def write_report_page(
    path: str,
    *,
    title: str,
    about: str,
    warnings: Sequence[str] = (),
    tiles: Sequence[tuple[str, str]] = (),
    charts: Sequence[tuple[str, str]] = (),
    tables: Sequence[Table] = (),
    folded: Sequence[tuple[str, Sequence[Table]]] = (),
) -> None:
    """Write a report: headline figures, titled charts, tables, and more that a click opens."""
    drawn = [(name, picture) for name, picture in charts if picture]
    top = {"title": title, "about": about, "warnings": warnings, "tiles": tiles}
    _write(path, "report.html", **top, charts=drawn, tables=tables, folded=folded)


def write_comparison_page(
    path: str, comparisons: Sequence[Comparison], logs: Sequence[LogSet] = ()
) -> None:
    """Write the verdicts, and plot the changes, the runs' samples, and their logs if given."""
    from ptl.utils.analysis.presenting import overview
    from ptl.utils.analysis.presenting.charts import render, samples

    drawn = _charts_of_logs({"base": logs[0], "new": logs[1]}, [QUEUED], [RUNNING]) if logs else []
    for comparison in comparisons:
        where = f" in {comparison.new.label}" * (len(comparisons) > 1)
        plotted = [change for change in comparison.changes if change.interval or not logs]
        drawn += [(f"{c.group} {c.name}{where}", render(samples, c)) for c in plotted]
    _write(
        path,
        "comparison.html",
        comparisons=comparisons,
        words=comparison_text,
        overview=overview.inline(comparisons),
        charts=drawn,
    )


def write_chart(path: str, comparisons: Sequence[Comparison]) -> None:
    """Write the chart of all changes, in the format that the file's name ends in."""
    from ptl.utils.analysis.presenting import overview

    picture = overview.picture(comparisons, path.rpartition(".")[2].lower())
    with destination(path) as out:
        out.buffer.write(picture)
