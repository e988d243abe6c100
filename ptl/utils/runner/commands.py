"""What ``pbs_benchpress`` can be asked for: to list, to plan, to run, or to merge results."""

import contextlib
import os
from collections.abc import Sequence
from pathlib import Path

from ptl.utils.clusters import providers, requirements
from ptl.utils.runner import planning, reports, results_file
from ptl.utils.runner.collection import Suite, Test, collect
from ptl.utils.runner.display import Display, counted
from ptl.utils.runner.errors import Exit, UsageError
from ptl.utils.runner.listing import LISTINGS
from ptl.utils.runner.loading import find_files
from ptl.utils.runner.outputs import check_writable
from ptl.utils.runner.results import TEAR_DOWN, Run, Status
from ptl.utils.runner.selection import TagFilter, select
from ptl.utils.runner.session import Session
from ptl.utils.runner.settings import Settings

_INTRODUCTIONS = {
    "existing": "the existing PBS",
    "private": "private, real PBS on throw-away hosts",
    "sandbox": "the sandbox, PTL's model of PBS",
}


def _choose(settings: Settings, display: Display) -> tuple[list[Test], list[Suite]]:
    """Return the tests that the settings select, and all the suites that were loaded."""
    files, names = settings.files, settings.tests
    failed = None
    if settings.failed:
        cases = [result.case for result in results_file.load(settings.results_path).failures]
        if not cases:
            return [], []
        failed = {case.suite if case.name == TEAR_DOWN else case.id for case in cases}
        files = files or [case.path or case.file for case in cases]
    tags = TagFilter(settings.tags, settings.eval_tags)
    narrow = names and not settings.follow_child and not tags
    wanted = {name.partition(".")[0] for name in names + settings.exclude} if narrow else set()
    suites = collect(find_files(files or [os.curdir], wanted), display.warn, settings.user_plugins)
    tests = select(suites, names, settings.exclude, settings.follow_child, tags, display.warn)
    if failed is not None:
        tests = [test for test in tests if {test.id, test.suite.__name__} & failed]
        if not tests:
            raise UsageError("no tests to run: none of the last run's failures is selected")
    return planning.shard(tests, *settings.shard) if settings.shard else tests, suites


def show(listing: str, settings: Settings) -> int:
    """Print one of the ``LISTINGS``."""
    display = Display(live=False)
    tests, suites = _choose(settings, display)
    for warning in dict.fromkeys(
        f"{test.id}: {text}" for test in tests for text in requirements.misspelt(*test.stated)
    ):
        display.warn(warning)
    display.say("\n".join(LISTINGS[listing](tests, suites, settings.verbose)))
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
    return planning.plan(_choose(settings, display)[0], settings, _history(settings))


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
    if settings.failed and not tests and not settings.shard:
        display.say(f"Nothing to run: no test failed in {settings.results_path}")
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
    check_writable(settings.results_path, "--db-name")
    reports.check(settings)
    _report(run, settings, Display(live=False))
    return Exit.TESTS_FAILED if run.failures or run.stopped or run.not_run else Exit.OK
