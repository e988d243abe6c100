"""The results file: upstream PTL's JSON, with a few more keys."""

import collections
import dataclasses
import datetime
import json
import os
import statistics
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from ptl.utils.runner.errors import UsageError, writing
from ptl.utils.runner.results.model import BUILD_KEYS, TEAR_DOWN, Attempt, Case, Result, Run, Status

FORMAT_VERSION = 3
LARGEST_FILE = 2**28

_SUMMARY_KEYS = {
    "succeeded": Status.PASS,
    "failed": Status.FAIL,
    "errors": Status.ERROR,
    "skipped": Status.SKIP,
    "timedout": Status.TIMEDOUT,
}
_SKIP_PREFIX = "Reason = "
#: Fields that upstream's format lacks, stored under their own names.
_RESULT_EXTRAS = (
    *("warnings", "retried", "expected_failure"),
    *("hosts", "log", "evidence", "worker", "clock"),
)
_RUN_EXTRAS = ("cluster", "cluster_args", "not_run", "stopped", "shard", "clock")
_RARE_RUN_EXTRAS = ("seed", "pending", "jobs", "undecided", "pairing")


def _stamp(moment: float) -> str:
    return datetime.datetime.fromtimestamp(moment).isoformat(" ", "microseconds")


def _moment(stamp: str) -> float:
    return datetime.datetime.fromisoformat(stamp).timestamp()


def _span(seconds: float) -> str:
    minutes, micro = divmod(round(max(seconds, 0) * 1e6), 60_000_000)
    return f"{minutes // 60}:{minutes % 60:02}:{micro / 1e6:09.6f}"


def _seconds(span: str) -> float:
    days, _, clock = span.rpartition(", ")
    hours, minutes, seconds = map(float, clock.split(":"))
    return (int(days.split()[0]) * 86400 if days else 0) + hours * 3600 + minutes * 60 + seconds


def _one_line(doc: str) -> str:
    return " ".join(doc.split())


def stated_requirements(case: Case) -> dict[str, Any]:
    """Return a test's requirements without those that are set to "either"."""
    return {key: value for key, value in case.requirements.items() if value is not None}


def _entry(result: Result) -> dict[str, Any]:
    return {
        "status": result.status.value,
        "status_data": _SKIP_PREFIX * (result.status is Status.SKIP) + result.message,
        "duration": _span(result.seconds),
        "start_time": _stamp(result.start),
        "end_time": _stamp(result.start + result.seconds),
        "measurements": result.measurements,
        **{key: value for key in _RESULT_EXTRAS if (value := getattr(result, key))},
        **({"flaky": True} if result.flaky else {}),
        "cluster_seconds": result.cluster_seconds,
        "load": result.load,
        **({"other_clock": dataclasses.asdict(result.other)} if result.other else {}),
        **({"clocks_differ": True} if result.clocks_differ else {}),
    }


def _failures(results: Iterable[Result]) -> dict[str, list[str]]:
    failed = dict.fromkeys(result.case for result in results if result.status.failed)
    return {
        "tests_with_failures": [case.name for case in failed],
        "test_suites_with_failures": list(dict.fromkeys(case.suite for case in failed)),
    }


def _summary(results: Sequence[Result]) -> dict[str, Any]:
    counts = collections.Counter(result.status for result in results)
    start = min(result.start for result in results)
    end = max(result.start + result.seconds for result in results)
    return {
        "result_summary": {"run": len(results)}
        | {key: counts[status] for key, status in _SUMMARY_KEYS.items()},
        "test_start_time": _stamp(start),
        **_failures(results),
        "test_end_time": _stamp(end),
        "tests_duration": _span(end - start),
    }


def _averages(results: Iterable[Result]) -> list[dict[str, Any]]:
    """Return each measure of one test over the rounds in which the test passed."""
    samples = collections.defaultdict(list)
    for result in results:
        for measure in result.measurements if result.status is Status.PASS else ():
            data = measure.get("test_data") if isinstance(measure, dict) else None
            if isinstance(data, dict) and isinstance(data.get("mean"), int | float):
                samples[str(measure.get("test_measure")), str(measure.get("unit"))].append(data)
    return [
        {"test_measure": name, "unit": unit, "test_data": _pooled(rounds)}
        for (name, unit), rounds in samples.items()
    ]


def _pooled(rounds: Sequence[dict[str, Any]]) -> dict[str, float]:
    def column(key: str) -> list[float]:
        return [r[key] if isinstance(r.get(key), int | float) else r["mean"] for r in rounds]

    return {
        "std_dev": statistics.stdev(column("mean")) if len(rounds) > 1 else 0,
        "mean": statistics.fmean(column("mean")),
        "minimum": min(column("minimum")),
        "maximum": max(column("maximum")),
        "samples_considered": len(rounds),
        "total_samples": len(rounds),
    }


def _suites(results: Iterable[Result]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return, by suite and test, the results and the averages."""
    by_test = collections.defaultdict(list)
    for result in results:
        by_test[result.case.id].append(result)
    suites: dict[str, Any] = {}
    averages: dict[str, Any] = {}
    for rounds in by_test.values():
        case = rounds[-1].case
        about = {"module": case.module, "file": case.file, "path": case.path}
        about["docstring"] = _one_line(case.suite_doc)
        # Several workers tear down one suite in a round; the last that failed is kept.
        rounds.sort(key=lambda result: (result.repetition, result.status.failed))
        suites.setdefault(case.suite, {**about, "testcases": {}})["testcases"][case.name] = {
            "docstring": _one_line(case.doc),
            "requirements": stated_requirements(case),
            "results": {str(result.repetition): _entry(result) for result in rounds},
            "tags": case.tags,
        }
        averages.setdefault(case.suite, {"testcases": {}})["testcases"][case.name] = _averages(
            rounds
        )
    return suites, averages


def to_json(run: Run) -> dict[str, Any]:
    """Return the content of the results file."""
    suites, averages = _suites(run.results)
    by_round = collections.defaultdict(list)
    for result in run.results:
        by_round[result.repetition].append(result)
    return {
        "format_version": FORMAT_VERSION,
        "command": run.command,
        "user": run.user,
        "product_version": run.product_version,
        "run_id": str(int(run.start)),
        **{key: getattr(run, key) for key in _RUN_EXTRAS},
        **{key: value for key in _RARE_RUN_EXTRAS if (value := getattr(run, key))},
        **{key: getattr(run, key) for key in ("build", "mock_mom", "load", "cpus")},
        "test_conf": run.params,
        "machine_info": run.machines,
        "additional_data": run.additional_data,
        "test_summary": {str(number): _summary(by_round[number]) for number in sorted(by_round)},
        "result": {
            **_failures(run.results),
            "start": _stamp(run.start),
            "end": _stamp(run.end),
            "duration": _span(run.end - run.start),
        },
        "testsuites": suites,
        "avg_measurements": {"testsuites": averages},
    }


def from_json(data: dict[str, Any]) -> Run:
    """Return the run in a results file, ours or upstream's."""
    run = Run(
        command=data["command"],
        user=data["user"],
        product_version=data["product_version"],
        params=data["test_conf"],
        machines=data["machine_info"],
        additional_data=data["additional_data"],
        start=_moment(data["result"]["start"]),
        end=_moment(data["result"]["end"]),
        load=data.get("load"),
        cpus=data.get("cpus"),
        **{key: data[key] for key in _RUN_EXTRAS + _RARE_RUN_EXTRAS if key in data},
    )
    for suite_name, suite in data["testsuites"].items():
        where = (suite["module"], suite["file"], suite.get("path", ""))
        for name, test in suite["testcases"].items():
            about = (test["docstring"], suite["docstring"], test["tags"], test["requirements"])
            case = Case(suite_name, name, *where, *about)
            run.results += [_result(case, *numbered) for numbered in test["results"].items()]
    run.results.sort(key=lambda result: result.start)
    return run


def _result(case: Case, repetition: str, entry: dict[str, Any]) -> Result:
    status, seconds = Status(entry["status"]), _seconds(entry["duration"])
    other = entry.get("other_clock")
    return Result(
        case,
        status,
        entry["status_data"].removeprefix(_SKIP_PREFIX if status is Status.SKIP else ""),
        start=_moment(entry["start_time"]),
        seconds=seconds,
        # Version 1, like upstream, knew only the real clock.
        cluster_seconds=entry.get("cluster_seconds", seconds),
        other=Attempt(**other | {"status": Status(other["status"])}) if other else None,
        repetition=int(repetition),
        load=entry.get("load"),
        measurements=entry["measurements"],
        **{key: entry[key] for key in _RESULT_EXTRAS if key in entry},
    )


def _journal(path: Path) -> Path:
    """Return the file of the results that are newer than the results file.

    Each of its lines is the content of a results file that holds one of them.
    """
    return path.with_name(f"{path.name}.journal")


def _catch_up(run: Run, path: Path) -> None:
    """Add to a run that was killed, or is going on, the results in its journal."""
    try:
        *lines, _torn = _journal(path).read_bytes().split(b"\n")
    except FileNotFoundError:
        return
    known = {(result.case.id, result.repetition) for result in run.results}
    for later in (from_json(json.loads(line)) for line in lines):
        [result] = later.results
        if later.start == run.start and (result.case.id, result.repetition) not in known:
            run.add(result)
            run.end = later.end
            run.additional_data.update(later.additional_data)


def load(path: Path) -> Run:
    """Read a results file, with its journal."""
    try:
        if path.stat().st_size > LARGEST_FILE:
            raise UsageError(f"the results file {path} is larger than the limit of 256 MiB")
        data = json.loads(path.read_bytes())
        if data.get("format_version", FORMAT_VERSION) > FORMAT_VERSION:
            raise UsageError(f"the results file {path} was written by a newer PTL")
        run = from_json(data)
        _catch_up(run, path)
        return run
    except OSError as error:
        raise UsageError(f"cannot read the results file {path}: {error.strerror}") from None
    except KeyError as error:
        raise UsageError(f"{path} is not a results file: it has no {error}") from None
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        raise UsageError(f"{path} is not a results file: {error}") from None


def replace(path: Path, text: str) -> None:
    """Replace a file in one step, so that it is whole whenever this process ends."""
    target = path.resolve()
    draft = target.with_name(f".ptl-{os.getpid()}.draft")
    with writing(path):
        try:
            draft.write_text(text, encoding="utf-8")
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


def save(run: Run, path: Path) -> None:
    """Write a results file, which then needs no journal."""
    replace(path, json.dumps(to_json(run), indent=2) + "\n")
    _journal(path).unlink(missing_ok=True)


def remove(path: Path) -> None:
    """Delete a results file whose results are now in another."""
    for each in (path, _journal(path)):
        each.unlink(missing_ok=True)


def append(run: Run, result: Result, additional_data: dict[str, Any], path: Path) -> None:
    """Store one more result of a saved run, at a cost that doesn't depend on the others."""
    later = Run(start=run.start, results=[result], additional_data=additional_data)
    with writing(_journal(path)), _journal(path).open("a") as file:
        file.write(json.dumps(to_json(later)) + "\n")


def _joined(runs: Sequence[Run]) -> dict[str, dict[str, str]]:
    """Return all the hosts. One that ran several builds lists them."""
    machines = {name: dict(host) for run in runs for name, host in run.machines.items()}
    for name, host in machines.items():
        for key in BUILD_KEYS.values():
            values = dict.fromkeys(run.machines.get(name, {}).get(key, "") for run in runs)
            if listed := ", ".join(filter(None, values)):
                host[key] = listed
    return machines


def merge(paths: Sequence[Path]) -> Run:
    """Join the results of runs of different tests, such as the shards of one run."""
    runs = [load(path) for path in paths]
    kinds = sorted({run.cluster or "existing" for run in runs})
    if len(kinds) > 1:
        raise UsageError(f"cannot merge results from {' and '.join(kinds)} clusters")
    merged = dataclasses.replace(runs[0], results=[], not_run=0, shard="", undecided=[])
    sources: dict[tuple[str, int], Path] = {}
    for path, run in zip(paths, runs, strict=True):
        for result in run.results:
            key = result.case.id, result.repetition
            if key in sources and result.case.name != TEAR_DOWN:
                raise UsageError(f"{result.case.id} is in both {sources[key]} and {path}")
            sources[key] = path
        merged.results += run.results
        merged.additional_data = merged.additional_data | run.additional_data
        merged.product_version = merged.product_version or run.product_version
        merged.start, merged.end = min(merged.start, run.start), max(merged.end, run.end)
        merged.pending = merged.pending | run.pending
        merged.undecided += run.undecided
        merged.not_run += run.not_run
        merged.stopped = merged.stopped or run.stopped
    merged.machines = _joined(runs)
    if any(run.pairing != merged.pairing for run in runs):
        merged.pairing = {}
    for name in ("seed", "clock", "jobs"):
        values = dict.fromkeys(getattr(run, name) for run in runs)
        setattr(merged, name, ", ".join(filter(None, values)))
    shards = {run.shard for run in runs if run.shard}
    totals = {int(shard.partition("/")[2]) for shard in shards}
    if len(totals) > 1:
        raise UsageError(f"cannot merge shards of different splits: {', '.join(sorted(shards))}")
    wanted = [f"{number + 1}/{total}" for total in totals for number in range(total)]
    if missing := [shard for shard in wanted if shard not in shards]:
        merged.stopped = f"no results were given for shard {', '.join(missing)}"
    return merged
