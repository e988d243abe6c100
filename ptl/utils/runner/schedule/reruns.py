"""The skipping clock never changes a verdict: what the real one runs again, and what stands."""

import dataclasses

from ptl.utils.runner.results.model import Attempt, Result, Status
from ptl.utils.runner.schedule.planning import Planned


def on_the_real_clock(test: Planned, result: Result, apart: bool = False) -> Planned | None:
    """Return the rerun that a result calls for. With ``apart``, one that measures runs alone."""
    if not test.clock.skips or any(each.needs_skipping for each in test.replay or [test]):
        return None
    # A memory error is one on any clock, and might not show again.
    if result.reported or not (result.status.failed or result.measurements):
        return None
    return dataclasses.replace(
        test,
        clock=dataclasses.replace(test.clock, skips=False),
        alone=apart and bool(result.measurements),
        estimate=sum(each.real_estimate for each in test.replay or [test]),
        first=dataclasses.replace(result, measurements=[]),
        retried=(),
    )


def decide(test: Planned, result: Result) -> Result:
    """Return what stands, given a test's latest result. A rerun that skips disproves no failure."""
    other = test.first
    if not other:
        return result
    if other.status.failed and result.status is Status.SKIP and not result.expected_failure:
        result, other = other, result
    return dataclasses.replace(result, other=Attempt.of(other))
