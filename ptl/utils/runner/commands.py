"""What ``pbs_benchpress`` can be asked for: to list, to plan, to run, or to merge results."""

import contextlib
import dataclasses
import getpass
import os
import shlex
import sys
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

from ptl.lib.core.errors import ClusterError
from ptl.utils.clusters import providers, requirements
from ptl.utils.runner import reports
from ptl.utils.runner.errors import Exit, UsageError
from ptl.utils.runner.reports import comparison
from ptl.utils.runner.reports.common import shortfall
from ptl.utils.runner.reports.display import Display, counted
from ptl.utils.runner.reports.listing import LISTINGS, by_suite
from ptl.utils.runner.reports.outputs import check_results_path
from ptl.utils.runner.results import results_file
from ptl.utils.runner.results.model import Run
from ptl.utils.runner.schedule import planning
from ptl.utils.runner.schedule.recorder import UNFINISHED
from ptl.utils.runner.schedule.session import Session
from ptl.utils.runner.schedule.turns import Turns
from ptl.utils.runner.select.changes import reaching
from ptl.utils.runner.select.collection import Suite, Test, collect
from ptl.utils.runner.select.loading import find_files
from ptl.utils.runner.select.parameters import check_keys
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


def _choose(settings: Settings, display: Display, suites: Sequence[Suite]) -> list[Test]:
    """Return the selected tests, in their order. A spare shard, or a change, may have none."""
    tags = TagFilter(settings.tags, settings.eval_tags)
    tests = select(
        suites,
        settings.tests,
        settings.exclude,
        settings.follow_child,
        tags,
        settings.keywords,
        display.warn,
    )
    check_keys(settings.params, [test for suite in suites for test in suite.tests])
    if revision := settings.changed_since:
        tests = reaching(tests, revision, settings.coverage_path, display.say)
    shard = settings.shard
    if settings.failed:
        last = results_file.load(settings.results_path)
        # One shard's failures are that shard's already.
        tests, shard = _named(tests, last.owed), None if last.shard else shard
        if not tests:
            raise UsageError("no tests to run: none of the last run's failures is selected")
    tests = planning.shard(tests, *shard) if shard else tests
    return tests if settings.shuffle is None else planning.shuffle(tests, settings.shuffle)


def _named(tests: Sequence[Test], names: Collection[str]) -> list[Test]:
    return [test for test in tests if test.id in names or test.suite.__name__ in names]


def nothing_failed(settings: Settings) -> bool:
    """Return whether ``--failed`` has nothing to take. If it has, look in those tests' files."""
    last = results_file.load(settings.results_path)
    if owed := last.owed:
        settings.files = settings.files or list(dict.fromkeys(owed.values()))
        return False
    if last.incomplete:
        raise UsageError(f"--failed can't tell what the last run left undone: {shortfall(last)}")
    print(f"Nothing to run: no failures in {settings.results_path} are left for this run")
    return True


def show(listing: str, settings: Settings) -> int:
    """Print one of the ``LISTINGS``."""
    display = Display(live=False)
    # Descriptions name a suite's heirs, and cover base classes that have no tests.
    describing = listing in ("info", "list")
    suites = _load(settings, display, whole=describing)
    bases = {suite.cls.__name__: suite for suite in suites if describing and not suite.tests}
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


def _last_run(settings: Settings) -> Run | None:
    """Return the run whose results this one is about to replace."""
    with contextlib.suppress(UsageError):
        if settings.results_path.is_file():
            return results_file.load(settings.results_path)
    return None


def _still_owed(last: Run | None, settings: Settings, suites: Sequence[Suite]) -> dict[str, str]:
    """Return what earlier runs on this kind of cluster left to do, but for tests that are gone."""
    owed = last.owed if last and last.cluster == settings.cluster else {}
    loaded = {str(suite.path) for suite in suites}
    unseen = {
        name: path for name, path in owed.items() if path not in loaded and os.path.isfile(path)
    }
    tests = [test for suite in suites for test in suite.tests]
    return unseen | {test.id: str(test.path) for test in _named(tests, owed)}


def _plan(settings: Settings, display: Display) -> tuple[list[planning.Planned], dict[str, str]]:
    """Return the tests to run, and all that ``--failed`` would take if none of them finished."""
    settings.choose_cluster()
    roles = settings.roles
    shaped = f"-p {providers.topology_of(roles)}" if roles else "shaped by each test's requirements"
    extras = [shaped, f"platform {settings.platform}" * bool(settings.platform)]
    extras += ["mock MoMs" * settings.mock_mom, "skipping clock" * settings.skips]
    if settings.dask:
        extras.append(f"on the Dask workers of {settings.dask}")
    else:
        extras.append(str(settings.limits or f"{settings.jobs} at once" * (settings.jobs > 1)))
    display.say(f"Cluster: {_INTRODUCTIONS[settings.cluster]} ({', '.join(filter(None, extras))})")
    if settings.sandbox_unasked and (hint := providers.unused_pbs()):
        display.say(hint)
    if settings.clock_warning:
        display.warn(settings.clock_warning)
    if settings.shuffle is not None:
        display.say(f"Order: --shuffle {settings.shuffle}")
    suites, last = _load(settings, display), _last_run(settings)
    tests = _choose(settings, display, suites)
    pending = _still_owed(last, settings, suites) | {test.id: str(test.path) for test in tests}
    return planning.plan(tests, settings, last.results if last else ()), pending


def dry_run(settings: Settings) -> int:
    """Print what would run or be skipped, and on which hosts."""
    display = Display(live=False)
    tests, _ = _plan(settings, display)
    for test in tests:
        what, why = ("SKIP", test.skip) if test.skip else ("RUN", f"on {test.venue}")
        display.say(f"{what:4} {test.case.id}: {why}")
        for warning in test.warnings:
            display.say(f"    warning: {warning}")
    running = [test for test in tests if not test.skip]
    shapes = counted(len({test.topology for test in running}), "cluster shape")
    display.say(f"{len(running)} would run, on {shapes}; {len(tests) - len(running)} would skip")
    return Exit.OK


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return str(os.getuid())


def _new_run(**fields: Any) -> Run:
    return Run(command=shlex.join(["pbs_benchpress", *sys.argv[1:]]), user=_user(), **fields)


@contextlib.contextmanager
def superseding(settings: Settings, inputs: Sequence[str] = ()) -> Iterator[None]:
    """If a run can't start, don't let an earlier one's files speak for it. ``inputs`` are kept."""
    try:
        yield
    except (UsageError, ClusterError, OSError, KeyboardInterrupt) as error:
        run = _new_run(stopped=f"the run did not start: {str(error) or 'interrupted'}")
        path = settings.results_path
        if (last := _last_run(settings)) and path.resolve() not in (
            Path(p).resolve() for p in inputs
        ):
            # ``--failed`` goes on from the run before, on that run's cluster.
            run.cluster, run.cluster_args, run.shard = last.cluster, last.cluster_args, last.shard
            run.pending = last.owed
            with contextlib.suppress(UsageError):
                results_file.save(run, path)
        reports.supersede(run, settings)
        raise


def _report(run: Run, settings: Settings, display: Display) -> int:
    """Write and show the results, and return the exit status that they call for."""
    if settings.strict and {result.label for result in run.results} == {"SKIP"}:
        run.stopped = run.stopped or "--strict, and every test was skipped"
    results_file.save(run, settings.results_path)
    written = reports.write(run, settings)
    if settings.durations is not None:
        display.slowest(run, settings.durations)
    display.summary(run)
    display.say(f"Results: {', '.join(map(str, [settings.results_path, *written]))}")
    return Exit.TESTS_FAILED if run.failures or run.incomplete else Exit.OK


def run_tests(settings: Settings) -> int:
    """Run the selected tests, and return the exit status."""
    display = Display(live=settings.log_level is None and not settings.pdb)
    with superseding(settings):
        tests, pending = _plan(settings, display)
        reports.check(settings)
        run = _new_run(
            cluster=settings.cluster,
            params=settings.params,
            cluster_args=settings.cluster_args,
            shard="{}/{}".format(*settings.shard) if settings.shard else "",
            seed="" if settings.shuffle is None else str(settings.shuffle),
            pending=pending,
            clock="skip" if settings.skips else "real",
            jobs=f"auto: {settings.limits}" if settings.limits else str(settings.jobs),
        )
        if settings.dask:  # This machine's load says nothing of the tests'.
            run.jobs = f"{settings.jobs or 'auto'} on each Dask worker"
            run.load = run.cpus = None
        session = (Turns if settings.against else Session)(run, tests, settings, display)
    reports.supersede(dataclasses.replace(run, stopped=UNFINISHED), settings)
    session.execute()
    status = _report(run, settings, display)
    for line in settings.kept:
        display.say(line)
    if isinstance(session, Session) and session.coverage and run.results and not session.signal:
        display.say(session.coverage.write())
    if session.error:
        raise session.error
    if settings.against and run.results and not session.signal:
        status = max(status, comparison.report(settings, display))
    return 128 + session.signal if session.signal else status


def merge_results(paths: Sequence[str], settings: Settings) -> int:
    """Join results files into one. A failure in any, or an incomplete run, fails the whole."""
    with superseding(settings, paths):
        run = results_file.merge([Path(path) for path in paths])
        check_results_path(settings.results_path)
        reports.check(settings)
    return _report(run, settings, Display(live=False))
