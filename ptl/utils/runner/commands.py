"""What ``pbs_benchpress`` can be asked for: to list, to plan, to run, or to merge results."""

import contextlib
import os
from collections.abc import Sequence
from pathlib import Path

from ptl.utils.clusters import providers, requirements
from ptl.utils.runner import reports
from ptl.utils.runner.errors import Exit, UsageError
from ptl.utils.runner.reports.display import Display, counted
from ptl.utils.runner.reports.listing import LISTINGS, by_suite
from ptl.utils.runner.reports.outputs import check_results_path
from ptl.utils.runner.results import results_file
from ptl.utils.runner.results.model import Run, Status
from ptl.utils.runner.schedule import planning
from ptl.utils.runner.schedule.session import Session
from ptl.utils.runner.select.collection import Suite, Test, collect
from ptl.utils.runner.select.loading import find_files
from ptl.utils.runner.select.selection import TagFilter, select
from ptl.utils.runner.settings import Settings

_INTRODUCTIONS = {
    "existing": "the existing PBS",
    "private": "private, real PBS on throw-away hosts",
    "sandbox": "the sandbox, PTL's model of PBS",
}


def _load(settings: Settings, display: Display, whole: bool = False) -> list[Suite]:
    """Import the suites that the selection may need; with ``whole``, all that ``-f`` covers."""
    whole = whole or settings.follow_child or bool(settings.tags or settings.eval_tags)
    names = settings.tests + settings.exclude if settings.tests and not whole else []
    files = find_files(settings.files or [os.curdir], {name.partition(".")[0] for name in names})
    return collect(files, display.warn, settings.user_plugins)


def _select(settings: Settings, suites: Sequence[Suite], display: Display) -> list[Test]:
    tags = TagFilter(settings.tags, settings.eval_tags)
    return select(
        suites, settings.tests, settings.exclude, settings.follow_child, tags, display.warn
    )


def _choose(
    settings: Settings, display: Display, suites: Sequence[Suite] | None = None
) -> list[Test]:
    """Return the selected tests. There are none only if none failed, or in a spare shard."""
    shard = settings.shard
    if settings.failed:
        last = results_file.load(settings.results_path)
        # One shard's failures are that shard's already.
        cases, shard = [result.case for result in last.failures], None if last.shard else shard
        if not cases:
            return []
        settings.files = settings.files or [case.path or case.file for case in cases]
    tests = _select(settings, suites or _load(settings, display), display)
    if settings.failed:
        failed = {case.selector for case in cases}
        tests = [test for test in tests if {test.id, test.suite.__name__} & failed]
        if not tests:
            raise UsageError("no tests to run: none of the last run's failures is selected")
    return planning.shard(tests, *shard) if shard else tests


def show(listing: str, settings: Settings) -> int:
    """Print one of the ``LISTINGS``."""
    display = Display(live=False)
    # Descriptions name a suite's heirs, and cover base classes that have no tests.
    suites = _load(settings, display, whole=True) if listing in ("info", "list") else []
    bases = {suite.cls.__name__: suite for suite in suites if not suite.tests}
    named = [bases[name] for name in settings.tests if name in bases]
    if not settings.follow_child:
        settings.tests = [name for name in settings.tests if name not in bases]
    only_bases = (named and not settings.tests) or (suites and len(bases) == len(suites))
    tests = [] if only_bases else _choose(settings, display, suites)
    for test in tests:
        for warning in requirements.misspelt(*test.stated):
            display.warn(f"{test.id}: {warning}")
    shown = [*(named or (bases.values() if only_bases else ())), *by_suite(tests)]
    display.say("\n".join(LISTINGS[listing](shown, suites, settings.verbose)))
    return Exit.OK


def _history(settings: Settings) -> dict[str, float]:
    """Return how long each test took in the last run."""
    if settings.jobs > 1 and settings.results_path.is_file():
        with contextlib.suppress(UsageError):
            results = results_file.load(settings.results_path).results
            return {r.case.id: r.seconds for r in results if r.status is not Status.SKIP}
    return {}


def _plan(settings: Settings, display: Display) -> list[planning.Planned]:
    settings.choose_cluster()
    roles = settings.roles
    shaped = f"-p {providers.topology_of(roles)}" if roles else "shaped by each test's requirements"
    extras = [shaped, f"platform {settings.platform}" * bool(settings.platform)]
    extras += ["mock MoMs" * settings.mock_mom, f"{settings.jobs} at once" * (settings.jobs > 1)]
    display.say(f"Cluster: {_INTRODUCTIONS[settings.cluster]} ({', '.join(filter(None, extras))})")
    return planning.plan(_choose(settings, display), settings, _history(settings))


def dry_run(settings: Settings) -> int:
    """Print what would run or be skipped, and on which hosts."""
    display = Display(live=False)
    tests = _plan(settings, display)
    for test in tests:
        what, why = ("SKIP", test.skip) if test.skip else ("RUN", f"on {test.topology}")
        display.say(f"{what:4} {test.case.id}: {why}")
        for warning in test.warnings:
            display.say(f"    warning: {warning}")
    running = [test for test in tests if not test.skip]
    shapes = counted(len({test.topology for test in running}), "cluster shape")
    display.say(f"{len(running)} would run, on {shapes}; {len(tests) - len(running)} would skip")
    return Exit.OK


def _report(run: Run, settings: Settings, display: Display) -> None:
    results_file.save(run, settings.results_path)
    written = reports.write(run, settings)
    if settings.durations is not None:
        display.slowest(run, settings.durations)
    display.summary(run)
    display.say(f"Results: {', '.join(map(str, [settings.results_path, *written]))}")


def run_tests(settings: Settings) -> int:
    """Run the selected tests, and return the exit status."""
    display = Display(live=settings.log_level is None and not settings.pdb)
    tests = _plan(settings, display)
    if settings.failed and not tests:
        display.say(f"Nothing to run: no failures in {settings.results_path} are left for this run")
        return Exit.OK
    reports.check(settings)
    session = Session(tests, settings, display)
    session.execute()
    display.progress("")
    # A run that never began leaves the results of the one before, which may still be running.
    if session.recorder.saved or not (session.error or session.signal):
        _report(session.run, settings, display)
    if session.error:
        raise session.error
    if session.signal:
        return 128 + session.signal
    return Exit.TESTS_FAILED if session.run.failures else Exit.OK


def merge_results(paths: Sequence[str], settings: Settings) -> int:
    """Join results files into one. A failure in any, or an incomplete run, fails the whole."""
    run = results_file.merge([Path(path) for path in paths])
    check_results_path(settings.results_path)
    reports.check(settings)
    _report(run, settings, Display(live=False))
    return Exit.TESTS_FAILED if run.failures or run.stopped or run.not_run else Exit.OK
