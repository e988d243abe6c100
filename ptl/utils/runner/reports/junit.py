"""JUnit XML, within Jenkins's schema, ``junit-10.xsd``."""

import collections
from collections.abc import Iterator, Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from ptl.utils.runner.reports import common
from ptl.utils.runner.results.model import Case, Result, Run, Status

_ELEMENTS = {
    Status.FAIL: "failure",
    Status.ERROR: "error",
    Status.TIMEDOUT: "error",
    Status.SKIP: "skipped",
}


def _add(parent: Element, tag: str, text: str = "", **attributes: str) -> Element:
    clean = {name: common.printable(value) for name, value in attributes.items()}
    child = SubElement(parent, tag, clean)
    child.text = common.printable(text)
    return child


def _counts(results: Sequence[Result]) -> dict[str, str]:
    kinds = collections.Counter(_ELEMENTS.get(result.status) for result in results)
    return {
        "tests": str(len(results)),
        "failures": str(kinds["failure"]),
        "errors": str(kinds["error"]),
        "time": f"{sum(result.seconds for result in results):.3f}",
    }


def _add_case(suite: Element, run: Run, result: Result) -> None:
    case = result.case
    element = _add(
        suite,
        "testcase",
        classname=f"{case.module}.{case.suite}".lstrip("."),
        name=common.title(result),
        time=f"{result.seconds:.3f}",
    )
    if tag := _ELEMENTS.get(result.status):
        summary = "expected failure" if result.expected_failure else common.headline(result.message)
        _add(element, tag, result.message, message=summary, type=result.label)
    for message in result.retried:
        tag = "flakyFailure" if result.flaky else "rerunFailure"
        earlier = _add(element, tag, message=common.headline(message), type="FAIL")
        _add(earlier, "stackTrace", message)
    if log := common.failure_log(result):
        _add(element, "system-out", log)
    notes = [f"warning: {text}\n" for text in result.warnings]
    if result.evidence:
        notes.append(f"Evidence: {result.evidence}\n")
    if result.worker:
        notes.append(f"Worker: {result.worker}\n")
    if result.unmodelled:
        notes.append(f"On real PBS: {common.rerun(run, result)}\n")
    if result.other and result.clocks_differ:
        notes += [f"the clocks differ: {common.difference(result)}\n", result.other.message]
        notes.append(common.other_log(result))
    if notes:
        _add(element, "system-err", "".join(notes))


def _properties(run: Run, results: Sequence[Result]) -> Iterator[tuple[str, str]]:
    """The schema gives a test no properties, so its suite has those of its clock."""
    yield "cluster", run.cluster or "existing"
    yield "pbs_version", run.product_version
    yield "clock", run.clock
    for result in results if run.clock != "real" else ():
        yield f"{common.title(result)}.clock", result.clock
        if result.cluster_seconds is not None:
            yield f"{common.title(result)}.cluster_seconds", f"{result.cluster_seconds:.3f}"


def write(run: Run, path: Path) -> None:
    """Write the run. One that ended early has an error for that, so that CI can't call it green."""
    results = list(run.results)
    if reason := common.shortfall(run):
        case = Case("pbs_benchpress", "incomplete_run")
        results.append(Result(case, Status.ERROR, reason, start=run.end))
    suites = collections.defaultdict(list)
    for result in results:
        suites[result.case.suite].append(result)
    root = Element("testsuites", _counts(results), name="PTL", time=f"{run.end - run.start:.3f}")
    for name, members in suites.items():
        began = common.stamp(min(result.start for result in members))
        skipped = sum(result.status is Status.SKIP for result in members)
        suite = _add(root, "testsuite", name=name, timestamp=began, file=members[0].case.file)
        suite.attrib.update(_counts(members), skipped=str(skipped))
        properties = _add(suite, "properties")
        for key, value in _properties(run, members):
            _add(properties, "property", name=key, value=value)
        for result in members:
            _add_case(suite, run, result)
    indent(root)
    common.replace(path, f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, "unicode")}\n')
