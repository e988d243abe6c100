"""The report as data: what ``report.json`` holds, and the page and the summary show."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Any

from ptl.utils.analysis.summarizing.load import Level
from ptl.utils.analysis.summarizing.tally import percentile
from ptl.utils.analysis.summarizing.waits import band_order, size_band
from ptl.utils.replay.report import outcomes as o
from ptl.utils.replay.report.outcomes import History, Outcome
from ptl.utils.replay.report.run import COMPLETE, Run
from ptl.utils.replay.scenario import BASELINE
from ptl.utils.replay.workload.model import Stay, Submission, Workload
from ptl.utils.replay.workload.scaling import original

FORMAT, VERSION = "ptl-replay", 1
#: How many steps each series has, and how many jobs are named among those that gain or lose most.
_STEPS, _MOST_NAMED = 120, 10

Data = dict[str, Any]
Outcomes = Mapping[str, Outcome]

GROUPINGS: dict[str, Callable[[Submission], str]] = {
    "queue": lambda job: (job.route[1] if job.route else job.queue) or "(default)",
    "size": lambda job: size_band(job.ncpus),
    "user": lambda job: job.user,
}


def report(workload: Workload, runs: Sequence[Run], notes: Iterable[str] = ()) -> Data:
    """Return all the figures. Only complete runs have waits, or are compared."""
    real = o.real_history(workload)
    histories = [o.replayed_history(run) for run in runs]
    whole = {
        r.scenario.name: (r, h)
        for r, h in zip(runs, histories, strict=True)
        if r.status == COMPLETE
    }
    baseline, base = whole.get(BASELINE, (None, None))
    last = max(
        [workload.end, workload.start + 1, *(end for h in histories for _, end, _ in h.cpus)]
    )
    steps = min(_STEPS, math.ceil(last - workload.start))
    edges = [workload.start + round((last - workload.start) * n / steps) for n in range(steps + 1)]
    # A source that lacks some starts says nothing sure about the whole.
    known = all(e.start is not None or e.task.estimated for e in real.outcomes.values())
    ncpus = next((run.ncpus for run in runs if run.scenario.name == BASELINE), 0)
    really = _utilization(real, workload, ncpus) if known else None
    return {
        "format": FORMAT,
        "version": VERSION,
        "workload": {
            "source": workload.source,
            "start": workload.start,
            "end": workload.end,
            "timezone": workload.timezone,
            "jobs": len(real.outcomes),
            "running_at_start": sum(
                e.task.running_at(workload.start) for e in real.outcomes.values()
            ),
            "gaps": [{"text": gap.text, "jobs": gap.jobs} for gap in workload.gaps],
        },
        "notes": list(notes),
        "closeness": baseline and base and _closeness(real, really, baseline, base),
        "times": edges,
        "real": _series(real, edges, workload.end, ncpus) if known else None,
        "runs": [_run(run, each, base, edges) for run, each in zip(runs, histories, strict=True)],
    }


def _rounded(value: float) -> float | None:
    return round(value, 2) if math.isfinite(value) else None


def _spread(name: str, values: Iterable[float], unit: str = "") -> Data:
    """Return the mean, the median and so on. None stands for one that has no bound."""
    ordered = sorted(values)
    figures = {
        "mean": math.fsum(ordered) / len(ordered),
        "median": percentile(ordered, 0.5),
        "p95": percentile(ordered, 0.95),
        "worst": ordered[-1],
    }
    return {f"{name}_{key}{unit}": _rounded(value) for key, value in figures.items()}


def _waits(outcomes: Sequence[Outcome]) -> Data:
    return {
        "jobs": len(outcomes),
        "not_run": sum(each.start is None for each in outcomes),
        **_spread("wait", (each.wait for each in outcomes), "_seconds"),
        **_spread("slowdown", (each.slowdown for each in outcomes)),
    }


def _groups(outcomes: Outcomes, by: str) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for name, each in outcomes.items():
        groups[GROUPINGS[by](each.job)].append(name)
    return {key: groups[key] for key in sorted(groups, key=band_order if by == "size" else str)}


def _measured(history: History, start: int, base: History | None) -> dict[str, Outcome]:
    """Return the jobs whose wait is the policy's doing.

    One that did not run counts, with an endless wait, unless it did not in the baseline either.
    """

    def counts(name: str, each: Outcome) -> bool:
        if each.task.running_at(start) or (each.job.deleted and each.task.start is None):
            return False
        return each.start is not None or not base or base.outcomes[original(name)].start is not None

    return {name: each for name, each in history.outcomes.items() if counts(name, each)}


def _level(stays: Iterable[Stay], until: float) -> Level:
    import numpy as np  # It is slow to import.

    rows = [(start, min(end, until), amount) for start, end, amount in stays if start < until]
    return Level(*np.array(rows, float).reshape(-1, 3).T)


def _utilization(history: History, workload: Workload, ncpus: int) -> float | None:
    mean = _level(history.cpus, workload.end).mean([(workload.start, workload.end)])
    return _rounded(100 * mean / ncpus) if ncpus and mean is not None else None


def _series(history: History, edges: Sequence[int], until: float, ncpus: int) -> Data:
    until = min(until, edges[-1])
    steps = [(a, min(b, until)) for a, b in pairwise(edges)]

    def means(stays: Iterable[Stay], scale: float) -> list[float | None]:
        level = _level(stays, until)
        found = (level.mean([step]) if step[0] < step[1] and scale else None for step in steps)
        return [None if mean is None else _rounded(mean * scale) for mean in found]

    return {
        "utilization_percent": means(history.cpus, 100 / ncpus if ncpus else 0),
        "backlog_jobs": means(history.backlog(), 1),
    }


def _closeness(real: History, really: float | None, baseline: Run, base: History) -> Data | None:
    """Compare the jobs that started both really and in the baseline."""
    ran = {n: e for n, e in _measured(real, baseline.workload.start, real).items() if e.start}
    pairs = [(each, base.outcomes[name]) for name, each in ran.items() if base.outcomes[name].start]
    if not pairs:
        return {"jobs": 0, "ran_only_really": len(ran)} if ran else None
    errors = [abs((again.start or 0) - (each.start or 0)) for each, again in pairs]
    replayed = _utilization(base, baseline.workload, baseline.ncpus)
    return {
        "jobs": len(pairs),
        "ran_only_really": len(ran) - len(pairs),
        "real": _waits([each for each, _ in pairs]) | {"utilization_percent": really},
        "baseline": _waits([again for _, again in pairs]) | {"utilization_percent": replayed},
        **_spread("start_error", errors, "_seconds"),
        "starts_within_a_minute_percent": _rounded(
            100 * sum(e <= 60 for e in errors) / len(errors)
        ),
    }


def _run(run: Run, history: History, base: History | None, edges: Sequence[int]) -> Data:
    fates = Counter(each.fate for each in history.outcomes.values())
    complete = run.status == COMPLETE
    data: Data = {
        "name": run.scenario.name,
        "scenario": run.scenario.text,
        "status": run.status,
        "detail": run.detail,
        "reached": run.reached,
        "notes": list(run.notes),
        "ncpus": run.ncpus,
        "jobs": {fate: fates[fate] for fate in o.FATES},
        "utilization_percent": None,
        "waits": None,
        "against_baseline": None,
        "series": _series(history, edges, math.inf if complete else run.reached, run.ncpus),
        "troubled": [
            {**_named(name, each), "fate": each.fate, "reason": each.reason}
            for name, each in history.outcomes.items()
            if each.fate in (o.REFUSED, o.NEVER_RAN, o.CUT_SHORT)
        ],
    }
    if not complete:
        return data
    data["utilization_percent"] = _utilization(history, run.workload, run.ncpus)
    if measured := _measured(history, run.workload.start, base):
        data["waits"] = {"all": _waits(list(measured.values()))} | {
            by: {
                k: _waits([measured[n] for n in names])
                for k, names in _groups(measured, by).items()
            }
            for by in GROUPINGS
        }
        if base and base is not history:
            data["against_baseline"] = _against(measured, base.outcomes)
    return data


def _named(name: str, each: Outcome) -> Data:
    job = each.job
    return {"id": name, "user": job.user, "queue": GROUPINGS["queue"](job), "ncpus": job.ncpus}


def _against(measured: Outcomes, base: Outcomes) -> Data | None:
    """Compare each job's wait with its own in the baseline. Copies have none there."""
    paired = {name: each for name, each in measured.items() if name in base}
    if not paired:
        return None
    change = {name: each.wait - base[name].wait for name, each in paired.items()}

    def tally(names: Sequence[str]) -> Data:
        return {
            "jobs": len(names),
            "gain": sum(change[name] < -o.PRECISION for name in names),
            "lose": sum(change[name] > o.PRECISION for name in names),
            "no_longer_run": sum(change[name] == math.inf for name in names),
            "now_run": sum(change[name] == -math.inf for name in names),
            "mean_change_seconds": _mean([change[n] for n in names if change[n] != -math.inf]),
        }

    def most(sign: int) -> list[Data]:
        names = sorted(
            (n for n in paired if sign * change[n] > o.PRECISION), key=lambda n: -sign * change[n]
        )
        return [
            _named(name, paired[name])
            | {"baseline_wait_seconds": _rounded(base[name].wait)}
            | {"wait_seconds": _rounded(paired[name].wait)}
            for name in names[:_MOST_NAMED]
        ]

    groups = {by: {k: tally(names) for k, names in _groups(paired, by).items()} for by in GROUPINGS}
    return {"all": tally(list(paired)), **groups, "gain_most": most(-1), "lose_most": most(1)}


def _mean(values: Sequence[float]) -> float | None:
    return _rounded(math.fsum(values) / len(values)) if values else None
