"""``--db-type file``: plain text, in which only a result's own line starts with a verdict."""

import json
from collections.abc import Iterator
from pathlib import Path

from ptl.utils.runner.reports import common
from ptl.utils.runner.results.model import Result, Run

FORMAT_VERSION = 1


def _one_line(text: str) -> str:
    return "\\n".join(text.splitlines())


def _details(result: Result) -> Iterator[str]:
    yield result.message
    yield from (f"warning: {text}" for text in result.warnings)
    yield from (f"earlier try: {text}" for text in result.retried)
    if result.clock == "skip":
        yield f"skipping clock: {common.duration(result)}"
    if result.other and result.clocks_differ:
        yield f"the clocks differ: {common.difference(result)}"
        yield result.other.message
    yield from (f"measurement: {json.dumps(each)}" for each in result.measurements)
    if result.log and result.status.failed:
        yield f"log: {result.log}"
    if result.evidence:
        yield f"evidence: {result.evidence}"
    if result.worker:
        yield f"worker: {result.worker}"


def write(run: Run, path: Path) -> None:
    """Write a heading, a line for each result with its details indented below, and the totals."""
    lines = [f"# PTL results, format {FORMAT_VERSION}"]
    lines += [_one_line(f"# {name}: {value}") for name, value in common.facts(run).items()]
    for result in run.results:
        name = f"{result.case.suite}.{common.title(result)}"
        lines.append(_one_line(f"{result.label:8} {result.seconds:9.2f}  {name}"))
        details = (
            line for text in _details(result) for line in common.printable(text).splitlines()
        )
        lines += [f"    {line}" for line in details]
    counts = ", ".join(f"{count} {name}" for name, count in common.totals(run).items())
    lines.append(f"# Total: {counts or 'no tests'}")
    if reason := common.shortfall(run):
        lines.append(_one_line(f"# Incomplete: {reason}"))
    common.replace(path, "\n".join(lines) + "\n")
