"""Under ``--bisect``: whether results show a build to be good or bad."""

import enum
from typing import NamedTuple

from ptl.utils.analysis.comparing.compare import FAILED, Comparison
from ptl.utils.runner.results.model import Run, Status

#: The percent by which a measure must be worse, unless ``--fail-on-regression`` says.
_LEAST_SLOWDOWN = 10


class Step(enum.IntEnum):
    """The exit statuses that ``git bisect run`` tells apart."""

    GOOD = 0
    BAD = 1
    SKIP = 125
    ABORT = 128


class Finding(NamedTuple):
    """What to tell git, and why."""

    step: Step
    why: str
    #: Whether more rounds could settle it.
    open: bool = False


def of_run(run: Run) -> Finding:
    """Judge a build by its own verdicts."""
    if run.failures:
        return Finding(Step.BAD, f"{run.failures[0].case.id} did not pass")
    if run.incomplete:
        return Finding(Step.SKIP, run.stopped or "not every test ran")
    if not run.counts[Status.PASS]:
        return Finding(Step.SKIP, "nothing ran")
    return Finding(Step.GOOD, "no test failed")


def of_comparison(comparison: Comparison, percent: float | None) -> Finding:
    """Judge a build against a good one. To be good, it must be shown not to be much worse."""
    percent = _LEAST_SLOWDOWN if percent is None else percent
    old, new = comparison.base, comparison.new
    if broken := [
        test for test in comparison.tests if test.broke and test.test not in new.unsteady
    ]:
        return Finding(Step.BAD, f"{broken[0].test} passes only with the old build")
    if comparison.unlike:
        return Finding(Step.SKIP, f"the runs differ in {', '.join(comparison.unlike)}")
    if worse := [change for change in comparison.changes if change.worse_by(percent)]:
        return Finding(Step.BAD, f"{worse[0].name} is worse by {percent:g}% or more")
    if stopped := new.incomplete or old.incomplete:
        return Finding(Step.SKIP, stopped)
    # One failure of the old build must not hide the new one's.
    sometimes = {*old.unsteady, *new.unsteady}
    for test, verdict in new.tests.items():
        if verdict in FAILED and test in sometimes:
            return Finding(Step.SKIP, f"{test} fails in only some rounds")
    if "PASS" not in new.tests.values():
        return Finding(Step.SKIP, "no test passed")
    if lost := [test.test for test in comparison.tests if test.base == "PASS"]:
        return Finding(Step.SKIP, f"{lost[0]} did not run with the new build")
    if comparison.uncompared:
        return Finding(Step.SKIP, comparison.uncompared[0])
    if doubtful := [c.name for c in comparison.changes if not c.rules_out(2 * percent)]:
        why = f"the rounds neither show nor rule out that {doubtful[0]} is {2 * percent:g}% worse"
        return Finding(Step.SKIP, why, open=True)
    measured = f", and no measure is {2 * percent:g}% worse" * bool(comparison.changes)
    return Finding(Step.GOOD, f"no test broke{measured}")
