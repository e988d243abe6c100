"""The work of ``pbs_loganalyzer``, given its arguments."""

import contextlib
import json
import os
import tempfile
from argparse import Namespace
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from ptl.lib.cluster.current import get_host
from ptl.utils.analysis.commands.shared import configure_logging, directions, report, say, warn
from ptl.utils.analysis.comparing.compare import compare
from ptl.utils.analysis.comparing.logs import measure_logs
from ptl.utils.analysis.lives.timeline import midnight
from ptl.utils.analysis.presenting import monthly
from ptl.utils.analysis.presenting.export import FORMATS, Export
from ptl.utils.analysis.presenting.output import (
    check_destination,
    destination,
    outline,
    table,
    write_csv,
)
from ptl.utils.analysis.presenting.pages import write_comparison_page, write_logs_page
from ptl.utils.analysis.reading.sources import (
    ACCOUNTING,
    FOLDERS,
    SCHEDULER,
    AnalysisError,
    Finder,
    LogFile,
)
from ptl.utils.analysis.summarizing.history import History, Window
from ptl.utils.analysis.summarizing.logset import GENERIC, LogSet
from ptl.utils.analysis.summarizing.monthly import Monthly, next_month
from ptl.utils.analysis.summarizing.scheduler import SchedulerTally
from ptl.utils.analysis.summarizing.totals import UsageTotals, total_rows
from ptl.utils.analysis.summarizing.utilization import read_nodes, read_running

#: Options, by their names in the arguments, and what each is of no use without.
_NEEDS = {
    SCHEDULER: (
        "a scheduler log (-l)",
        ("cycles", "show_jobs", "estimated_info", "estimated_info_only"),
    ),
    ACCOUNTING: (
        "an accounting log (-a)",
        ("utilization", "usage_by", "export", "month", "monthly"),
    ),
    "sized": ("-U, --usage-by, --export-runs or --monthly", ("nodes_file", "jobs_file")),
    "monthly": ("--monthly", ("csv",)),
    "export": ("--export", ("export_format", "record_types", "export_runs")),
    "re_interval": ("--re-interval", ("re_frequency",)),
    "patterns": ("--re-interval or --re-conditional", (GENERIC,)),
    "compare": (
        "--compare",
        ("fail_on_regression", "measure", "higher_is_better", "lower_is_better"),
    ),
}
_NOT_WITH_COMPARE = (
    "home",
    *FOLDERS,
    GENERIC,
    "re_interval",
    "re_conditional",
    *_NEEDS[SCHEDULER][1],
    *_NEEDS[ACCOUNTING][1],
)
_NOT_WITH_ESTIMATES_ONLY = (
    "cycles",
    "show_jobs",
    "re_interval",
    "re_conditional",
    "utilization",
    "usage_by",
)
_NOT_WITH_MONTHLY = (
    *(kind for kind in FOLDERS if kind != ACCOUNTING),
    GENERIC,
    "re_interval",
    "re_conditional",
    *_NEEDS[SCHEDULER][1],
    "usage_by",
    "export",
)


def _given(args: Namespace, names: Iterable[str]) -> list[str]:
    """Return the flags of those options that were given."""
    values = {name: getattr(args, name) for name in names}
    given = (
        n for n, value in values.items() if not (value is None or value is False or value == [])
    )
    return [{"home": "PBS_HOME"}.get(n) or "--" + n.replace("_", "-") for n in given]


def _check_options(args: Namespace, kinds: Iterable[str]) -> None:
    for need, (what, names) in _NEEDS.items():
        if not (need in kinds or getattr(args, need)) and (flags := _given(args, names)):
            raise AnalysisError(f"{flags[0]} needs {what}")


def _window(args: Namespace) -> Window:
    if args.month:
        if args.begin or args.end:
            raise AnalysisError("--month can't be used with -b, -e, --last-week or --last-month")
        return midnight(args.month), midnight(next_month(args.month)) - 1
    if args.begin is None and args.end is None:
        return None, None
    from ptl.utils.analysis.reading.when import parse_when  # dateutil is slow to import

    start = None if args.begin is None else parse_when(args.begin)
    end = None if args.end is None else parse_when(args.end, end=True)
    if start is not None and end is not None and start > end:
        raise AnalysisError(f"the beginning, {args.begin}, is after the end, {args.end}")
    return start, end


def _check_destinations(args: Namespace, logs: Sequence[LogSet]) -> None:
    inputs = [file.path for each in logs for files in each.files.values() for file in files]
    inputs += filter(None, (args.nodes_file, args.jobs_file))
    outputs = [path for path in (args.html, args.export, args.csv) if path]
    for path in outputs:
        check_destination(path, inputs)
    if args.json and args.monthly and "-" in outputs:
        flag = "--csv" if args.csv == "-" else "--html"
        raise AnalysisError(f"--json and {flag} - both write to standard output")
    if len(set(map(os.path.realpath, outputs))) < len(outputs):
        raise AnalysisError(f"--html and --{'csv' if args.csv else 'export'} name the same file")


def _read(logs: LogSet, args: Namespace, window: Window, named: Sequence[str] = ()) -> None:
    logs.read(*window, show_progress=not args.silent)
    if logs.accounting.history:
        logs.accounting.history.finish()
    for kind in logs.drop_empty(named):
        warn(f"warning: {logs.label}: left out the {kind} logs, which have no records of that time")


def analyse(args: Namespace) -> int:
    """Do what the arguments ask, and return the exit status."""
    args.monthly = args.monthly or bool(args.month)
    args.patterns = args.re_interval or args.re_conditional
    if args.log_conf:
        configure_logging(args.log_conf)
    args.sized = args.utilization or args.usage_by or args.monthly or args.export_runs
    window = _window(args)
    finder = Finder(get_host(args.hostname) if args.hostname or args.sudo else None, args.sudo)
    if args.compare:
        return _compare(args, finder, window)
    logs = _find(args, finder)
    _check_options(args, logs.files)
    _check_destinations(args, [logs])
    if args.monthly:
        return _report_months(args, logs, window)
    if args.estimated_info_only and (flags := _given(args, _NOT_WITH_ESTIMATES_ONLY)):
        raise AnalysisError(f"{flags[0]} can't be used with --estimated-info-only")
    estimates = args.estimated_info or args.estimated_info_only
    logs.scheduler = SchedulerTally(args.cycles or args.show_jobs, estimates)
    totals = []
    if args.sized:
        history = logs.accounting.history = _history(args)
        totals = [UsageTotals(by, history) for by in dict.fromkeys(args.usage_by)]
        if args.utilization:
            history.follow_utilization()
    if args.re_interval:
        logs.generic.time_matches(args.re_interval, args.re_frequency)
    if args.re_conditional:
        logs.generic.count_runs(args.re_conditional)
    named = [k for k in logs.files if getattr(args, k) or _given(args, _NEEDS.get(k, ("", ()))[1])]
    with contextlib.ExitStack() as stack:
        if args.export:
            spool = stack.enter_context(tempfile.TemporaryFile("w+", encoding="ascii"))
            export = Export(_export_format(args), args.record_types, spool)
            if not args.export_runs:
                logs.accounting.listeners.append(export.take)
            elif args.record_types:
                raise AnalysisError("--record-types can't be used with --export-runs")
            else:
                export.follow_runs(history)
        _read(logs, args, window, named)
        summary = _summary(logs, args, totals)
        if args.export:
            export.write(stack.enter_context(destination(args.export)))
    if args.html:
        write_logs_page(args.html, logs, summary)
    if "-" not in (args.export, args.html):
        _print(summary, args.json)
    else:
        for flag in _given(args, ("json",) if args.html else ("json", "usage_by", "utilization")):
            warn(f"warning: {flag} shows nothing, as standard output is taken")
    if totals and totals[0].unended:
        warn(f"warning: the usage totals lack {totals[0].unended} run(s) with no E or R record")
    for text in (*_doubts(logs), *logs.accounting.warnings()):
        warn(f"warning: {text}")
    return 0


def _history(args: Namespace) -> History:
    wanted = args.utilization or args.nodes_file
    nodes = read_nodes(args.hostname, args.nodes_file) if wanted else None
    return History(nodes, read_running(args.jobs_file) if args.jobs_file else ())


def _report_months(args: Namespace, logs: LogSet, window: Window) -> int:
    if flags := _given(args, _NOT_WITH_MONTHLY):
        raise AnalysisError(f"{flags[0]} can't be used with a monthly report")
    logs.files = {ACCOUNTING: logs.files[ACCOUNTING]}
    history = logs.accounting.history = _history(args)
    logs.accounting.counting = False
    months = Monthly(history)
    _read(logs, args, window)
    found = months.report()
    found["warnings"] += _doubts(logs)
    if args.csv:
        with destination(args.csv) as out:
            write_csv(out, monthly.rows(found))
    if args.html:
        monthly.write_page(args.html, found, history, logs.label)
    if "-" not in (args.csv, args.html):
        say(json.dumps(found, indent=4) if args.json else "\n".join(monthly.lines(found)))
    for text in found["warnings"]:
        warn(f"warning: {text}")
    return 0


def _find(args: Namespace, finder: Finder) -> LogSet:
    files: dict[str, Sequence[LogFile]] = {**finder.discover(args.home, warn)} if args.home else {}
    paths = [args.home] if args.home else []
    for kind in (*FOLDERS, GENERIC):
        if given := getattr(args, kind):
            files[kind] = finder.files(given, None if kind == GENERIC else kind)
            paths += given
    if not files:
        raise AnalysisError("name the logs to read: a PBS_HOME, or -s, -l, -m, -a or -f (see -h)")
    if args.patterns and GENERIC not in files:
        if len(files) > 1:
            raise AnalysisError("a pattern reads one kind of log: name it with -f")
        files[GENERIC] = next(iter(files.values()))
    return LogSet(", ".join(dict.fromkeys(paths)), files)


def _export_format(args: Namespace) -> str:
    form = args.export_format or os.path.splitext(args.export)[1][1:].lower()
    if form not in FORMATS:
        raise AnalysisError(f"end {args.export} in .csv or .jsonl, or give --export-format")
    return form


def _summary(logs: LogSet, args: Namespace, totals: Sequence[UsageTotals]) -> dict[str, Any]:
    summary: dict[str, Any] = {kind: tally.summary() for kind, tally in logs.tallies.items()}
    if args.estimated_info_only:
        return {SCHEDULER: {"estimates": summary[SCHEDULER]["estimates"]}}
    if args.cycles or args.show_jobs:
        each = (cycle.summary(args.show_jobs) for cycle in logs.scheduler.cycles)
        summary[SCHEDULER] = {**dict(enumerate(each)), "summary": summary[SCHEDULER]}
    return summary | {f"usage_by_{each.by}": each.figures() for each in totals}


def _print(summary: Mapping[str, Any], as_json: bool) -> None:
    if as_json:
        kinds = {kind: figures for kind, figures in summary.items() if kind != GENERIC}
        say(json.dumps(kinds | summary.get(GENERIC, {}), indent=4))
        return
    for kind, figures in summary.items():
        say(f"== {kind} ==")
        if kind.startswith("usage_by_"):
            lines = table(total_rows(kind.removeprefix("usage_by_"), figures))
            rest = {"not_totalled": figures["not_totalled"]} if figures["not_totalled"] else {}
            say(*lines, *outline(rest), "")
        else:
            say(*outline({k: v for k, v in figures.items() if k != "warnings"}), "")


def _doubts(logs: LogSet) -> Iterator[str]:
    for kind, tally in logs.tallies.items():
        if tally.unreadable:
            yield f"could not read {tally.unreadable} of {tally.lines} {kind} log lines"
    if logs.accounting.copies:
        yield f"left out {logs.accounting.copies} accounting record(s) that were given twice"
    if logs.accounting.ambiguous:
        yield f"ambiguous accounting records: {logs.accounting.ambiguous}"


def _compare(args: Namespace, finder: Finder, window: Window) -> int:
    if flags := _given(args, _NOT_WITH_COMPARE):
        raise AnalysisError(f"{flags[0]} can't be used with --compare")
    _check_options(args, ())
    base, new = runs = [LogSet(path, finder.discover(path, warn)) for path in args.compare]
    if not base.files.keys() & new.files.keys():
        kinds = [f"{run.label} has {', '.join(run.files)} logs" for run in runs]
        raise AnalysisError(f"nothing to compare: {' and '.join(kinds)}")
    _check_destinations(args, runs)
    for run in runs:
        _read(run, args, window)
    better = directions(args.higher_is_better, args.lower_is_better)
    comparison = compare(measure_logs(base), measure_logs(new), better, args.measure)
    started = [len(run.jobs.started or run.scheduler.run_times) for run in runs]
    if started[0] != started[1]:
        comparison.notes.append(f"the workloads differ: {started[0]} and {started[1]} jobs ran")
    if args.html:
        write_comparison_page(args.html, [comparison], runs)
    return report([comparison], args)
