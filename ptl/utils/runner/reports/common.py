"""What the reports share: words for a result, its log, and text that any format can hold."""

import collections
import datetime
import os
import re
import shlex
from pathlib import Path

from ptl.utils.runner.results import results_file
from ptl.utils.runner.results.model import Attempt, Result, Run
from ptl.utils.runner.settings import on_real_pbs

#: The most bytes of one log that go in a report. They are its last.
LOG_LIMIT = 256 * 1024

#: Control characters, undecodable bytes, and what else XML forbids.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
_EXCEPTION = re.compile(r"^(?:\w+\.)*(\w*(?:Error|Exception|TimeOut)\b.*)", re.MULTILINE)


def printable(text: str) -> str:
    """Return text in which each character that can't be shown is written as an escape."""

    def escape(found: re.Match[str]) -> str:
        code = ord(found[0])
        code -= 0xDC00 if 0xDC80 <= code <= 0xDCFF else 0  # a byte that was not UTF-8
        return f"\\x{code:02x}" if code < 256 else f"\\u{code:04x}"

    return _UNPRINTABLE.sub(escape, text)


def totals(run: Run) -> dict[str, int]:
    """Return how many results have each label, the worst first."""
    counts = collections.Counter(result.label for result in run.results)
    order = ("FAIL", "ERROR", "TIMEDOUT", "FLAKY", "PASS", "XFAIL", "SKIP")
    return {name: counts[name] for name in order if counts[name]}


def title(result: Result) -> str:
    """Return the test's name, with its round if that is not the first."""
    return result.case.name + (f" (round {result.repetition})" if result.repetition > 1 else "")


def headline(message: str) -> str:
    """Return the line of a message that says what happened."""
    found = _EXCEPTION.search(message)
    return (found[1] if found else message.strip().partition("\n")[0])[:300]


def on_clock(attempt: Result | Attempt) -> str:
    """Return ``FAIL on the skipping clock``."""
    label = attempt.label if isinstance(attempt, Result) else attempt.status.value
    return f"{label} on the {'skipping' if attempt.clock == 'skip' else 'real'} clock"


def difference(result: Result) -> str:
    """Return, in a line, how a test ended on each clock; nothing if they agree."""
    if not (other := result.other) or not result.clocks_differ:
        return ""
    cause = f": {headline(other.message)}" if other.message else ""
    log = f" (log: {other.log})" if other.log else ""
    return f"{on_clock(result)}, but {on_clock(other)}{cause}{log}"


def duration(result: Result) -> str:
    """Return how long a test took, with the cluster's time if that was another."""
    skipped = result.clock == "skip" and result.cluster_seconds is not None
    theirs = f", {result.cluster_seconds:.0f} s on the cluster" if skipped else ""
    return f"{result.seconds:.2f} s{theirs}"


def undecided(run: Run) -> list[str]:
    """Return a line for each test whose rerun on the real clock never ended."""
    return [
        f"{each['test']} has no verdict: {each['status']} on the skipping clock, and not run to "
        "its end on the real one" + (f" (log: {each['log']})" if each["log"] else "")
        for each in run.undecided
    ]


def shortfall(run: Run) -> str:
    """Return why the run lacks results, or an empty string."""
    reasons = [run.stopped, f"{run.not_run} not run" if run.not_run else ""]
    return "; ".join(filter(None, reasons + undecided(run)))


def facts(run: Run) -> dict[str, str]:
    """Return what is known about the run as a whole."""
    known = {
        "Command": run.command,
        "Cluster": run.cluster or "existing",
        "Clock": run.clock,
        "Clocks differ on": ", ".join(r.case.id for r in run.results if r.clocks_differ),
        "Skipped as not modelled": str(sum(r.unmodelled for r in run.results) or ""),
        "Clusters at once": run.jobs,
        "PBS version": run.product_version,
        "PBS build": run.build.get("path", ""),
        "Its hash": run.build.get("hash", ""),
        "MoMs": "mock" * run.mock_mom,
        "Load at the start": f"{run.load} on {run.cpus} CPUs" if run.cpus else "",
        "Hosts": ", ".join(run.machines),
        "User": run.user,
        "Shard": run.shard,
        "Shuffled with seed": run.seed,
        "Started": stamp(run.start),
        "Duration": f"{run.end - run.start:.1f} s",
    }
    return {name: value for name, value in known.items() if value}


def stamp(moment: float) -> str:
    """Return a local time in ISO 8601, with its zone."""
    return datetime.datetime.fromtimestamp(moment).astimezone().isoformat(timespec="seconds")


def measure(measurement: object) -> tuple[str | None, str | None, float | None]:
    """Return a measurement's name, unit and mean. Suites may record any shape: then None."""
    if isinstance(measurement, dict) and isinstance(data := measurement.get("test_data"), dict):
        mean = data.get("mean")
        if isinstance(mean, int | float) and abs(mean) < 1e308:
            name, unit = (str(measurement.get(key, "")) for key in ("test_measure", "unit"))
            return name, unit, float(mean)
    return None, None, None


def failure_log(result: Result) -> str:
    """Return the end of the log of a test that failed, or that did before it passed."""
    return _log_end(result.log) if result.status.failed or result.flaky else ""


def other_log(result: Result) -> str:
    """Return the end of the log from the clock that did not decide, if the two differ."""
    return _log_end(result.other.log) if result.other and result.clocks_differ else ""


def _log_end(path: str) -> str:
    if not path:
        return ""
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return f"[the log {path} cannot be read on this machine]\n"
    with open(path, "rb") as file:
        omitted = max(os.fstat(file.fileno()).st_size - LOG_LIMIT, 0)
        file.seek(omitted)
        text = file.read(LOG_LIMIT).decode(errors="backslashreplace")
    return f"[{omitted} earlier bytes are in {path}]\n{text}" if omitted else text


def rerun(run: Run, result: Result) -> str:
    """Return the command that runs a test again: on real PBS, if it is not modelled."""
    file = result.case.path or result.case.file
    command = ["pbs_benchpress", *run.cluster_args, "-f", file, "-t", result.case.selector]
    return on_real_pbs(command) if result.unmodelled else shlex.join(command)


def replace(path: Path, text: str) -> None:
    """Write a report in one step, so that no reader sees half of one."""
    results_file.replace(path, printable(text))
