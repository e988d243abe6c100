"""The report's data as sentences and tables, for the page and for the terminal."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from ptl.utils.analysis.presenting.output import printable
from ptl.utils.analysis.presenting.tables import Table, cell
from ptl.utils.replay.report.figures import GROUPINGS, Data
from ptl.utils.replay.report.outcomes import PRECISION
from ptl.utils.replay.report.run import COMPLETE
from ptl.utils.replay.scenario import BASELINE
from ptl.utils.replay.workload.zones import moment

NEVER = "never"
_MOST_LISTED, _MOST_REASONS, _MOST_NOTES = 200, 5, 5
_OF = {"queue": "Queue", "size": "CPUs", "user": "User"}
_WAITS = [f"wait_{key}_seconds" for key in ("mean", "median", "p95", "worst")]
_SLOWDOWNS = [f"slowdown_{key}" for key in ("median", "p95", "worst")]
_CUT_SHORT = "It reached its walltime, or preemption deleted it"
_ENDLESS = "A job that runs in the baseline and not here has an endless wait, shown as never."


def _seconds(value: float | None) -> str:
    return NEVER if value is None else cell("_seconds", value)


@dataclass(frozen=True)
class _Figure:
    """A figure that is already written, and that a table still sets to the right."""

    text: str

    def __format__(self, spec: str) -> str:
        return self.text


def _figure(key: str, value: float | None) -> tuple[str, _Figure]:
    """Return a column's key, and a wait or a slowdown that may be endless."""
    text = _seconds(value) if value is None or key.endswith("_seconds") else f"{value:,.2f}"
    return key.removesuffix("_seconds").replace("p95", "95%"), _Figure(text)


def _figures(waits: Data | None) -> Data:
    """Return a row's waits and slowdowns."""
    return dict(_figure(key, waits[key]) for key in (*_WAITS, *_SLOWDOWNS)) if waits else {}


def about(data: Data) -> str:
    """Say what was replayed."""
    workload = data["workload"]
    start, end = (moment(workload[key], workload["timezone"]) for key in ("start", "end"))
    return f"{workload['jobs']:,} job(s) of {workload['source']}, from {start} to {end}."


def closeness(data: Data) -> str:
    """Say how close the baseline came to what really happened."""
    close = data["closeness"]
    if not any(run["name"] == BASELINE and run["status"] == COMPLETE for run in data["runs"]):
        return "The baseline did not complete, so nothing is compared with it or with the log."
    if not close:
        return "The log shows no job starting in this period, so the baseline can't be held to it."
    missed = close["ran_only_really"]
    lacking = f" {missed:,} job(s) that really ran did not run in the baseline." * bool(missed)
    if not close["jobs"]:
        return f"The baseline is nothing like what really happened.{lacking}"
    real, again = (close[key]["wait_mean_seconds"] for key in ("real", "baseline"))
    share = f" ({again / real - 1:+.1%})" if real >= PRECISION else ""
    return (
        f"The baseline's mean wait is {_seconds(again)}, against {_seconds(real)} in the log"
        f"{share}. Of {close['jobs']:,} job(s), {close['starts_within_a_minute_percent']:.0f}% "
        f"started within a minute of their real start.{lacking}"
    )


def tiles(data: Data) -> list[tuple[str, str]]:
    """Return the headline figures: the baseline's, beside the log's."""
    close = data["closeness"]
    if not close or not close["jobs"]:
        return []
    names = {
        "wait_mean_seconds": "Mean wait",
        "wait_median_seconds": "Median wait",
        "wait_p95_seconds": "95% wait",
        "utilization_percent": "Utilization",
    }
    pairs = [
        (
            f"{name}: baseline / log",
            " / ".join(cell(key, close[s][key]) for s in ("baseline", "real")),
        )
        for key, name in names.items()
    ]
    return [*pairs, ("Median error of a start", _seconds(close["start_error_median_seconds"]))]


def warnings(data: Data) -> Iterator[str]:
    """Say which runs are not whole, lost jobs, or lack a change that their scenario makes."""
    really = (data["closeness"] or {}).get("real", {}).get("utilization_percent")
    if really and really > 100:
        yield f"The log's jobs used {really:.1f}% of the baseline's CPUs: nodes are missing or down"
    for run in data["runs"]:
        name, jobs = run["name"], run["jobs"]
        if run["status"] != COMPLETE:
            when = moment(run["reached"], data["workload"]["timezone"])
            detail = f" ({run['detail']})" * bool(run["detail"])
            yield (
                f"{name}: {run['status']} at {when}{detail}, with {jobs['unreached']:,} job(s) "
                "still to end. It has no waits, and is not compared"
            )
        counts = {
            "refused by PBS": jobs["refused"],
            "never ran": jobs["never_ran"],
            "cut short": jobs["cut_short"],
        }
        if any(counts.values()):
            yield f"{name}: " + ", ".join(f"{n:,} job(s) {what}" for what, n in counts.items() if n)
        yield from _own_notes(data, run)[:_MOST_NOTES]


def _shared_notes(data: Data) -> list[str]:
    runs = data["runs"]
    return [n for n in runs[0]["notes"] if all(n in run["notes"] for run in runs)] if runs else []


def _own_notes(data: Data, run: Data) -> list[str]:
    shared = _shared_notes(data)
    return [f"{run['name']}: {note}" for note in run["notes"] if note not in shared]


def notes(data: Data) -> list[str]:
    """Return the notes that are not warnings. One that every run has is said once."""
    own = (note for run in data["runs"] for note in _own_notes(data, run)[_MOST_NOTES:])
    return [*data["notes"], *_shared_notes(data), *own]


def overview(data: Data) -> Table:
    """Return a row for each run."""
    rows = []
    for run in data["runs"]:
        jobs = run["jobs"]
        name = run["name"] + f" ({run['status']})" * (run["status"] != COMPLETE)
        rows.append(
            {
                "name": name,
                "jobs_run": jobs["ran"] + jobs["cut_short"],
                "not_run": jobs["refused"] + jobs["never_ran"],
                "CPUs_used_percent": run["utilization_percent"],
                **_figures(run["waits"] and run["waits"]["all"]),
            }
        )
    endless = any(_Figure(NEVER) in row.values() for row in rows)
    return Table("All jobs", rows, "Run", _ENDLESS * endless)


def waits_by(data: Data, by: str) -> Table:
    """Return a row for each group in each run."""
    runs = [run for run in data["runs"] if run["waits"]]
    rows = [
        {"name": key, "run": run["name"], "jobs": waits["jobs"], **_figures(waits)}
        for key in dict.fromkeys(key for run in runs for key in run["waits"][by])
        for run in runs
        if (waits := run["waits"][by].get(key))
    ]
    return Table(f"By {by}", rows, _OF[by])


def _changes(tally: Data) -> Data:
    mean = tally["mean_change_seconds"]
    change = _Figure("+" * (round(mean) > 0) + _seconds(mean)) if mean is not None else None
    return {
        "jobs": tally["jobs"],
        "start_sooner": tally["gain"],
        "start_later": tally["lose"],
        "no_longer_run": tally["no_longer_run"] or None,
        "now_run": tally["now_run"] or None,
        "mean_wait_change": _Figure(NEVER) if tally["no_longer_run"] else change,
    }


def gains(data: Data) -> Table:
    """Return a row for each scenario that is compared with the baseline."""
    rows = [
        {"name": run["name"], **_changes(run["against_baseline"]["all"])}
        for run in data["runs"]
        if run["against_baseline"]
    ]
    note = f"Each job's wait against its own in the baseline, beyond {PRECISION} s."
    return Table("Who gains and who loses", rows, "Scenario", note)


def _loss(tally: Mapping[str, float]) -> float:
    return math.inf if tally["no_longer_run"] else tally["mean_change_seconds"] or 0


def gains_by(run: Data, by: str) -> Table:
    """Return a scenario's groups, from the one that gains most to the one that loses most."""
    groups = run["against_baseline"][by].items() if run["against_baseline"] else ()
    rows = [{"name": key, **_changes(t)} for key, t in sorted(groups, key=lambda g: _loss(g[1]))]
    return Table(f"{run['name']}: gains and losses by {by}", rows, _OF[by])


def gains_in_detail(run: Data) -> list[Table]:
    """Return a scenario's other groups, and the jobs that it changes most."""
    tables = [gains_by(run, by) for by in GROUPINGS if by != "user"]
    for key, title in (("gain_most", "Jobs that gain most"), ("lose_most", "Jobs that lose most")):
        jobs = run["against_baseline"][key]
        rows = [
            dict(_figure(k, v) if k.endswith("_seconds") else (k, v) for k, v in row.items())
            for row in map(_listed, jobs)
        ]
        tables.append(Table(title, rows, "Job"))
    return tables


def _listed(job: Data) -> Data:
    return {{"id": "name", "ncpus": "CPUs"}.get(key, key): value for key, value in job.items()}


def reasons(data: Data, most: int = _MOST_LISTED) -> Table:
    """Return why jobs were refused, never ran or were cut short, the commonest reasons first."""
    rows = []
    for run in data["runs"]:
        found = Counter(
            (job["fate"], _CUT_SHORT if job["fate"] == "cut_short" else job["reason"])
            for job in run["troubled"]
        )
        rows += [
            {"name": run["name"], "jobs": count, "fate": fate.replace("_", " "), "reason": reason}
            for (fate, reason), count in found.most_common(most)
        ]
    return Table("Jobs that were refused, never ran or were cut short", rows, "Run")


def troubled(run: Data) -> Table:
    """Return a run's jobs that did not run in full."""
    jobs = run["troubled"]
    rows = [_listed(job) | {"fate": job["fate"].replace("_", " ")} for job in jobs[:_MOST_LISTED]]
    note = f"The first {_MOST_LISTED}. report.json has them all." * (len(jobs) > _MOST_LISTED)
    return Table(run["name"], rows, "Job", note)


def gaps(data: Data) -> Table:
    """Return what the log could not give."""
    rows = [{"jobs": gap["jobs"], "name": gap["text"]} for gap in data["workload"]["gaps"]]
    return Table("What the log could not give", rows)


def summary(data: Data) -> str:
    """Return the report in a few lines."""
    lines = [printable(closeness(data)), printable(about(data))]
    lines += [f"warning: {printable(text)}" for text in warnings(data)]
    for table in (overview(data), gains(data), reasons(data, _MOST_REASONS)):
        lines += ["", *table.lines()] if table.rows else []
    lacking = data["workload"]["gaps"]
    lines += ["", "What the log could not give"] * bool(lacking)
    for gap in lacking:
        count = "" if gap["jobs"] is None else f"{gap['jobs']:,} job(s): "
        lines.append(f"  {count}{printable(gap['text'])}")
    return "\n".join(lines)
