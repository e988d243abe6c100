"""The flags that judge a build, and a step of ``git bisect run``."""

import contextlib
import dataclasses
import sys
import time
import traceback
from collections.abc import Callable

from ptl.lib.core.errors import ClusterError
from ptl.utils.runner.errors import Exit, UsageError
from ptl.utils.runner.reports import comparison
from ptl.utils.runner.reports.display import Display
from ptl.utils.runner.results import culprit, results_file
from ptl.utils.runner.results.culprit import Finding, Step
from ptl.utils.runner.schedule.turns import OldBuildError
from ptl.utils.runner.settings import Settings

_NEED_AGAINST = ("rounds", "fail_on_regression", "measure", "higher_is_better", "lower_is_better")
#: Each setting with its flag, and why it can't go with ``--against``.
_NOT_WITH_AGAINST = {
    "repeat_count": ("--repeat-count", "give --rounds"),
    "repeat_delay": ("--repeat-delay", "the builds take their turns without a pause"),
    "stop_on_failure": ("--stop-on-failure", "both builds must run every test"),
    "log_file": ("-o", "each turn has its own folder of logs"),
    "dask": ("--dask", "both builds must be timed on one machine"),
}


def check_flags(settings: Settings, runs_tests: bool) -> None:
    """Refuse what these flags can't do."""
    plain = Settings()

    def given(name: str) -> bool:
        return bool(getattr(settings, name) != getattr(plain, name))

    if (settings.against or settings.bisect) and not runs_tests:
        raise UsageError(
            f"--{'bisect' if settings.bisect else 'against'} is only for running tests"
        )
    if settings.bisect and settings.failed:
        raise UsageError("--bisect cannot go with --failed: every step must run the same tests")
    if settings.bisect and settings.fail_on_regression == 0:
        raise UsageError("--bisect needs --fail-on-regression above 0: no rounds rule out 0%")
    for name in filter(given, () if settings.against else _NEED_AGAINST):
        raise UsageError(f"--{name.replace('_', '-')} needs --against")
    for name in filter(given, _NOT_WITH_AGAINST if settings.against else ()):
        raise UsageError("{} cannot go with --against: {}".format(*_NOT_WITH_AGAINST[name]))


def bisect_step(settings: Settings, run_tests: Callable[[Settings], int]) -> int:
    """Run the tests, and return the status that tells git what this build is."""
    dataclasses.replace(settings).choose_cluster()  # Flags that don't fit would skip every step.
    began = time.time()
    try:
        if (status := run_tests(settings)) > Step.ABORT:
            return status
        found = _find(settings)
    except OldBuildError:
        raise
    except (ClusterError, UsageError) as error:
        print(f"pbs_benchpress: {error}", file=sys.stderr)
        unusable = isinstance(error, ClusterError)
        found = Finding(Step.SKIP, "the build is unusable" if unusable else "the tests cannot run")
        # A test that failed before the cluster gave out still shows a bad build.
        with contextlib.suppress(UsageError):
            run = results_file.load(settings.results_path)
            if run.failures and run.start >= began and not settings.against:
                found = culprit.of_run(run)
    Display(live=False).say(f"Bisect: {found.step.name.lower()} ({found.why})")
    return found.step


def _find(settings: Settings) -> Finding:
    if settings.against:
        return culprit.of_comparison(comparison.read(settings), settings.fail_on_regression)
    return culprit.of_run(results_file.load(settings.results_path))


def aborting(work: Callable[[], int]) -> int:
    """Return the status of a step. Git would take PTL's own trouble for a bad commit."""
    try:
        status = work()
    except Exception:
        traceback.print_exc()
        return int(Step.ABORT)
    return int(Step.ABORT) if status in (Exit.USAGE, Exit.CLUSTER) else status
