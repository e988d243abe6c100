"""From all that happened in a test to its one verdict."""

from dataclasses import dataclass, field

from ptl.lib.cluster.testrun import TestRun
from ptl.utils.runner.outcomes import EXPECTED, UNMODELLED
from ptl.utils.runner.results.model import Status


@dataclass
class Events:
    """What a test raised, in order."""

    #: Each failure, with its traceback.
    problems: list[tuple[Status, str]] = field(default_factory=list)
    #: The class of the first failure and its bases, by their full names.
    raised: list[str] = field(default_factory=list)
    #: Reasons to distrust a pass.
    doubts: list[str] = field(default_factory=list)
    skip: str | None = None
    expected_failure: str | None = None
    #: The test had failed before it asked the sandbox for anything that is not modelled.
    failed_first: bool = False


def _not_modelled(what: str) -> str:
    return UNMODELLED + what.removeprefix(UNMODELLED)


def settle(events: Events, notes: TestRun, strict: bool) -> tuple[Status, str]:
    """Return a test's verdict and its message."""
    statuses = [status for status, _ in events.problems]
    messages = [message.rstrip() for _, message in events.problems]
    if notes.unmodelled and not notes.faults and not events.failed_first:
        return Status.SKIP, "; ".join(dict.fromkeys(map(_not_modelled, notes.unmodelled)))
    if statuses or notes.faults:
        return [*statuses, Status.FAIL][0], "\n\n".join(messages + notes.faults) + "\n"
    if events.expected_failure is not None:
        return Status.SKIP, EXPECTED + events.expected_failure
    if events.skip is not None:
        return Status.SKIP, events.skip
    if strict and notes.doubts:
        doubts = "".join(f"  {doubt}\n" for doubt in notes.doubts)
        return Status.FAIL, f"The test passed, but --strict does not accept this:\n{doubts}"
    return Status.PASS, ""
