"""``Coverage``: a run's counts, from each test's to the folder that ``--lcov-out`` names."""

import base64
import contextlib
import os
import shutil
from collections.abc import Iterator, Mapping, Sequence

from ptl.utils.clusters.private.build.made import made_with
from ptl.utils.clusters.private.installation import find_installation
from ptl.utils.coverage import CoverageError, lcov, reach
from ptl.utils.coverage.tally import Tally
from ptl.utils.runner.errors import UsageError, writing
from ptl.utils.runner.settings import Settings


@contextlib.contextmanager
def _as_usage() -> Iterator[None]:
    try:
        yield
    except CoverageError as error:
        raise UsageError(f"--lcov-data: {error}") from None


def _counters(settings: Settings) -> list[str]:
    """Return the build's counters that are in the folder named."""
    installation = find_installation(settings.pbs_exec)
    if not (every := made_with(installation).counters):
        raise CoverageError(
            f"the PBS in {installation.pbs_exec} was not compiled with --coverage: "
            "name one that was with --pbs-exec"
        )
    folder = os.path.join(os.path.realpath(settings.lcov_data or ""), "")
    if not (named := [path for path in every if os.path.realpath(path).startswith(folder)]):
        built = os.path.commonpath([os.path.dirname(path) for path in every])
        raise CoverageError(f"{installation.pbs_exec} was compiled in {built}, not in {folder}")
    return named


class Coverage:
    """Makes sure at once that there can be a report. Raises ``UsageError``."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._folder = settings, settings.coverage_path
        with _as_usage():
            self._lcov, self._genhtml = (
                lcov.Lcov(settings.lcov_bin),
                lcov.Genhtml(settings.genhtml_bin),
            )
            self._tally = Tally(_counters(settings))
            record = self._folder / reach.FILE
            self._reach = reach.Reach.load(record) if record.exists() else reach.Reach()
        sources = set().union(*self._tally.sources.values())
        if not sources <= self._reach.sources:  # No earlier test was watched in the others.
            self._reach.tests.clear()
        self._reach.sources = sources
        self._reached: dict[str, set[str]] = {}
        self._whole: set[str] = set()
        self._lost: set[str] = set()
        # An earlier run's report must not speak for this one.
        with writing(self._folder):
            self._folder.mkdir(parents=True, exist_ok=True)
            (self._folder / lcov.TOTAL).unlink(missing_ok=True)
            if (self._folder / lcov.PAGES / "gcov.css").exists():
                shutil.rmtree(self._folder / lcov.PAGES)

    def add(self, test: str, hosts: Sequence[Mapping[str, str]], lost: bool, passed: bool) -> None:
        """Take one try of a test. Only a pass that lost no counts shows all that it reaches."""
        reached = self._reached.setdefault(test, set())
        with _as_usage():
            for files in hosts:
                reached |= self._tally.add({path: base64.b64decode(files[path]) for path in files})
        self._whole.update([test] * (passed and not lost))
        self._lost.update([test] * lost)

    def write(self) -> str:
        """Write the record and the report. Return what to tell the user."""
        for test in self._reached:
            self._reach.tests.pop(test, None)
        self._reach.tests |= {test: self._reached[test] for test in self._whole}
        folder, settings = self._folder, self._settings
        with writing(folder / reach.FILE):
            self._reach.save(folder / reach.FILE)
        tests, baseline, total = (folder / name for name in (lcov.TESTS, lcov.BASELINE, lcov.TOTAL))
        with _as_usage(), contextlib.ExitStack() as stack:
            for path in (total, folder / lcov.PAGES):
                stack.enter_context(writing(path))
            for path in (tests, baseline):
                stack.callback(path.unlink, missing_ok=True)
            if not self._lcov.capture(self._tally, tests):
                return "Coverage: none, since no test was counted"
            idle = self._lcov.capture(self._tally, baseline, counted=False)
            self._lcov.merge([tests, *[baseline] * idle], total)
            page = self._genhtml.write(
                total, folder / lcov.PAGES, not settings.lcov_nosrc, settings.lcov_baseurl
            )
            said = f"Coverage: {self._lcov.summary(total)}: {page}"
        lost = ", ".join(sorted(self._lost))
        return said + f"\n  It lacks the counts of daemons that were killed in {lost}" * bool(lost)
