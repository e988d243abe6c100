"""The measures and verdicts in a results file of ``pbs_benchpress``, ours or upstream's."""

import json
import math
import statistics
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from ptl.utils.analysis.comparing.compare import FAILED, FEWEST_SAMPLES, Measure, Run
from ptl.utils.analysis.comparing.conditions import Conditions
from ptl.utils.analysis.comparing.stats import Sample
from ptl.utils.analysis.reading.sources import AnalysisError

LARGEST_FILE = 2**28
_HOST_KEYS = {"server", "servers", "mom", "moms", "comms", "client", "clients"}
#: Flags that change no timing, or that are read from keys of their own.
_IDLE_FLAGS = {"--cluster", "--clock", "--pbs-exec", "--mock-mom", "--max-wait", "--strict", "-p"}
_NEWEST_FORMAT = 3
_LARGEST_VALUE = 1e100


def read_results(path: str) -> Run:
    """Return the run in a results file. Only tests that passed have measures."""
    try:
        with open(path, "rb") as stream:
            data = stream.read(LARGEST_FILE + 1)
        if len(data) > LARGEST_FILE:
            raise AnalysisError(f"{path} is larger than {LARGEST_FILE // 2**20} MB")
        content = json.loads(data)
    except OSError as error:
        raise AnalysisError(f"cannot read {path}: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise AnalysisError(f"{path} is not JSON: {error}") from error
    try:
        return parse_results(content, path)
    except (KeyError, TypeError, AttributeError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else "its parts are misshapen"
        raise AnalysisError(f"{path} is not a results file of pbs_benchpress: {cause}") from error


def parse_results(content: Any, label: str) -> Run:
    """Return the run in a results file's content."""
    if content.get("format_version", 1) > _NEWEST_FORMAT:
        raise AnalysisError(f"{label} was written by a newer PTL: upgrade to read it")
    run = Run(label, str(content.get("product_version") or ""))
    run.conditions = _conditions(content)
    pairing = content.get("pairing") or {}
    run.pairing = str(pairing.get("id", ""))
    run.looks = max(int(_number(pairing.get("looks")) or 1), 1)
    if content.get("stopped") or content.get("not_run"):
        run.incomplete = str(content.get("stopped") or f"{content['not_run']} not run")
        run.notes.append(f"the run stopped early ({run.incomplete})")
    for suite_name, suite in content["testsuites"].items():
        for name, test in suite["testcases"].items():
            if rounds := test["results"]:
                _add_test(run, f"{suite_name}.{name}", rounds)
    if not run.tests:
        raise AnalysisError(f"{label} holds no test results")
    return run


def _conditions(content: Any) -> Conditions:
    """Return what a results file says of how its run was made. Earlier formats say less."""
    args, params = content.get("cluster_args"), content.get("test_conf")
    hosts = (content.get("machine_info") or {}).values()
    build = {"version": content.get("product_version")} | (content.get("build") or {})
    mock = content.get("mock_mom", None if args is None else "--mock-mom" in args)
    facts = {
        "cluster": content.get("cluster"),
        "MoMs": None if mock is None else "mock" if mock else "normal",
        "clock": content.get("clock"),
        "-j": str(content.get("jobs") or "").partition(":")[0],
        "CPUs": content.get("cpus"),
        "flags": None if args is None else _flags(args) or "none",
    }
    if named := (params or {}).get("moms"):
        facts["number of MoMs"] = len(set(str(named).split(":")))
    return Conditions(
        build={key: str(value) for key, value in build.items() if value},
        facts={key: str(value) for key, value in facts.items() if value},
        params=params and {key: str(params[key]) for key in params if key not in _HOST_KEYS},
        system=", ".join(sorted({str(host["os_info"]) for host in hosts if host.get("os_info")})),
        cpus=_number(content.get("cpus")),
        load_before=_number(content.get("load")),
    )


def _flags(args: Iterable[Any]) -> str:
    """Return the flags that shaped the cluster in other ways, each with its value."""
    kept, keeping = [], False
    for word in map(str, args):
        keeping = word not in _IDLE_FLAGS if word.startswith("-") else keeping
        kept += [word] * keeping
    return " ".join(kept)


def _add_test(run: Run, test: str, rounds: Mapping[str, Any]) -> None:
    statuses = [str(result["status"]).upper() for result in rounds.values()]
    run.tests[test] = verdict = next((s for s in (*FAILED, "PASS") if s in statuses), statuses[0])
    alike = sum(status in (FAILED if verdict in FAILED else [verdict]) for status in statuses)
    if alike < len(statuses):
        run.unsteady[test] = alike, len(statuses)
    found: dict[tuple[str, str], dict[str, list[Sample]]] = defaultdict(lambda: defaultdict(list))
    for (number, result), status in zip(rounds.items(), statuses, strict=True):
        entries = (result.get("measurements") or ()) if status == "PASS" else ()
        if entries and (load := _number(result.get("load"))) is not None:
            run.conditions.loads.append(load)
        for entry in entries:
            named = isinstance(entry, dict) and "test_measure" in entry
            if named and (sample := _sample(entry.get("test_data"))):
                found[str(entry["test_measure"]), str(entry.get("unit", ""))][number].append(sample)
            elif isinstance(entry, dict) and isinstance(entry.get("test_config"), dict):
                sizes = entry["test_config"].items()
                run.conditions.sizes |= {f"{test} {key}": str(value) for key, value in sizes}
            else:
                what = entry["test_measure"] if named else "a measurement with no test_measure"
                note = f"{test}: left out {what}, which has no usable numbers"
                run.notes += [note] * (note not in run.notes)
    if found and any(result.get("clock") == "skip" for result in rounds.values()):
        run.notes.append(f"{test}: measured on the skipping clock, whose times are not real ones")
    for (name, unit), by_round in found.items():
        key = (test, f"{name} ({unit})" if (test, name) in run.measures else name)
        pooled = {number: _pooled(samples) for number, samples in by_round.items()}
        means = {number: sample.mean for number, sample in pooled.items()}
        run.measures[key] = Measure(unit, _over_rounds(list(pooled.values())), means)


def _number(value: Any) -> float | None:
    """Suites record numbers as text too."""
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return number if abs(number) < _LARGEST_VALUE and not isinstance(value, bool) else None


def _sample(data: Any) -> Sample | None:
    """Return the sample in ``test_data``: its trials, or else its own statistics."""
    if not isinstance(data, dict):
        data = {"trials": data} if isinstance(data, list) else {"mean": data}
    if trials := data.get("trials"):
        numbers = [_number(t.get("value") if isinstance(t, dict) else t) for t in trials]
        values = [number for number in numbers if number is not None]
        return Sample.of(values) if len(values) == len(numbers) else None
    mean, deviation = _number(data.get("mean")), _number(data.get("std_dev"))
    if mean is None:
        return None
    size = int(_number(data.get("samples_considered")) or 1) if deviation else 1
    low, high = (_number(data.get(key)) for key in ("minimum", "maximum"))
    bounds = (mean if low is None else low, mean if high is None else high)
    return Sample(mean, (deviation or 0) ** 2, max(size, 1), *bounds, [mean] * (size <= 1))


def _pooled(samples: Iterable[Sample]) -> Sample:
    """Return the sample of all these samples' observations together."""
    first, *others = samples = list(samples)
    if not others:
        return first
    size = sum(s.size for s in samples)
    mean = math.fsum(s.mean * s.size for s in samples) / size
    squares = sum(s.variance * (s.size - 1) + s.size * (s.mean - mean) ** 2 for s in samples)
    bounds = min(s.minimum for s in samples), max(s.maximum for s in samples)
    return Sample(mean, squares / (size - 1), size, *bounds, [v for s in samples for v in s.values])


def _over_rounds(rounds: list[Sample]) -> Sample:
    """Trials of one round share its luck, so with enough rounds each counts as one observation."""
    pooled = _pooled(rounds)
    if len(rounds) < FEWEST_SAMPLES:
        return pooled
    means = [sample.mean for sample in rounds]
    variance = statistics.variance(means)
    return pooled._replace(
        mean=statistics.fmean(means), variance=variance, size=len(means), values=means
    )
