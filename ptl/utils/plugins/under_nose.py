"""The runner's selection, listings and reports as plugins, for a script that calls nose itself.

``pbs_benchpress`` needs none of them. Each is on once it is given to nose, and its ``set_data``
takes what the flags of the same meaning do.
"""

import collections
import getpass
import shlex
import sys
import time
import traceback
import unittest
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from nose.plugins.base import Plugin
from nose.suite import ContextList

from ptl.lib.cluster.current import current
from ptl.lib.core.errors import TimeOut
from ptl.lib.formats.text import encode
from ptl.utils.clusters.requirements import Requirements, effective
from ptl.utils.runner import inputs, reports
from ptl.utils.runner.reports import evidence
from ptl.utils.runner.reports.listing import by_suite, full_list, info, write_trees
from ptl.utils.runner.reports.outputs import check_results_path
from ptl.utils.runner.results import results_file
from ptl.utils.runner.results.model import Case, Result, Run, Status
from ptl.utils.runner.select.collection import Suite, Test, collect
from ptl.utils.runner.select.loading import find_files
from ptl.utils.runner.select.selection import TagFilter, select
from ptl.utils.runner.settings import Settings


def get_effective_reqs(
    ts_reqs: Requirements | None = None, tc_reqs: Requirements | None = None
) -> dict[str, Any]:
    """Return a test's requirements: its own, over its suite's, over the defaults."""
    return effective(ts_reqs or {}, tc_reqs or {})


class _Plugin(Plugin):
    enabled = True

    def options(self, parser: Any, env: Any) -> None:
        """Add no flag."""

    def configure(self, options: Any, conf: Any) -> None:
        """Stay on."""


class PTLTestLoader(_Plugin):
    """Chooses tests as ``pbs_benchpress`` does."""

    name = "PTLTestLoader"

    def __init__(self) -> None:
        super().__init__()
        self._names: list[str] = []
        self._excluded: list[str] = []
        self._files: list[str] = []
        self._follow = False

    def set_data(
        self,
        testgroup: str | None,
        suites: str | None,
        excludes: str | None,
        follow: bool,
        testfiles: str | None = None,
    ) -> None:
        """Take ``-g``, ``-t``, ``--exclude``, ``--follow-child`` and ``-f``."""
        lists = (inputs.split_list([text or ""]) for text in (suites, excludes, testfiles))
        self._names, self._excluded, self._files = lists
        self._names += inputs.read_group(testgroup) if testgroup else []
        self._follow = follow

    def prepareTestLoader(self, loader: Any) -> None:
        """Note nose's own loader."""
        self._loader = loader

    def _chosen(self, paths: Sequence[str]) -> tuple[list[Suite], list[Test]]:
        suites, warn = collect(find_files(self._files or paths), warnings.warn), warnings.warn
        asked = (self._names, self._excluded, self._follow, TagFilter((), ()), ())
        return suites, select(suites, *asked, warn)

    def loadTestsFromNames(self, names: Sequence[str], module: Any = None) -> tuple[Any, list[str]]:
        """Give nose the chosen tests of ``testfiles``, or of the paths that it was given."""
        # nose runs a suite's fixtures only if it is told whose tests these are.
        suites = by_suite(self._chosen(names)[1])
        own = (ContextList([s.cls(test.name) for test in s.tests], s.cls) for s in suites)
        return list(map(self._loader.suiteClass, own)), []


class PTLTestInfo(PTLTestLoader):
    """Describes tests, in the loader's place. nose then runs none."""

    name = "PTLTestInfo"
    _listings: Sequence[Any] = (full_list,)
    _verbose = False

    def set_data(  # type: ignore[override]
        self, suites: str | None, list_test: bool, showinfo: bool, verbose: bool, gen_ts_tree: bool
    ) -> None:
        """Take ``-t``, ``-L``, ``-i``, ``--verbose`` and ``--gen-ts-tree``."""
        super().set_data(None, suites, None, False)
        wishes = {full_list: list_test, info: showinfo, write_trees: gen_ts_tree}
        self._listings, self._verbose = [each for each in wishes if wishes[each]], verbose

    def loadTestsFromNames(self, names: Sequence[str], module: Any = None) -> tuple[Any, list[str]]:
        """Print the listings of the paths that nose was given."""
        suites, tests = self._chosen(names)
        for listing in self._listings:
            print("\n".join(listing(by_suite(tests), suites, self._verbose)))
        return [unittest.TestSuite()], []


def _case(test: Any) -> Case:
    """Describe a test, or the suite whose fixture has failed."""
    if not isinstance(own := getattr(test, "test", None), unittest.TestCase):
        return Case(getattr(test.context, "__name__", "nose"), str(test.error_context))
    return Case(type(own).__name__, own.id().rpartition(".")[2], type(own).__module__)


def _words(err: Any) -> str:
    return err[1] if isinstance(err[1], str) else "".join(traceback.format_exception(*err))


class PTLTestDb(_Plugin):
    """Writes nose's verdicts as JSON results, and as any other ``--db-type``."""

    name = "PTLTestDb"
    #: Ahead of nose's plugin for skips, which keeps them from those after it.
    score = 2000

    def __init__(self) -> None:
        super().__init__()
        self._settings = Settings()

    def set_data(self, dbtype: str | None, dbpath: str | None, dbaccess: str | None) -> None:
        """Take ``--db-type``, ``--db-name`` and ``--db-access``."""
        kind = (dbtype or "json").lower()
        if kind not in (known := ("json", *reports.DB_TYPES, reports.PGSQL)):
            raise ValueError(f"dbtype is one of {', '.join(known)}, not {dbtype!r}")
        self._settings = Settings(db_type=kind, db_name=dbpath, db_access=dbaccess)

    def begin(self) -> None:
        """Refuse a report that could not be written."""
        check_results_path(self._settings.results_path)
        reports.check(self._settings)
        self._run, self._began = Run(shlex.join(sys.argv), getpass.getuser()), time.time()

    def startTest(self, test: Any) -> None:
        """Note the time."""
        self._began = time.time()

    def _add(self, test: Any, status: Status, message: str = "") -> None:
        result = Result(_case(test), status, message, self._began, time.time() - self._began)
        result.measurements = list(getattr(getattr(test, "test", None), "measurements", ()))
        # A test whose tearDown raises too is reported twice. Its first failure stands.
        if earlier := [each for each in self._run.results[-1:] if each.case == result.case]:
            if earlier[0].status.failed:
                return
            self._run.results.pop()
        self._run.results.append(result)

    def addSuccess(self, test: Any) -> None:
        """Record a pass."""
        self._add(test, Status.PASS)

    def addFailure(self, test: Any, err: Any) -> None:
        """Record a failure."""
        self._add(test, Status.FAIL, _words(err))

    def addError(self, test: Any, err: Any) -> None:
        """Record an error, a timeout or a skip."""
        if issubclass(err[0], unittest.SkipTest):
            self._add(test, Status.SKIP, str(err[1]))
        else:
            self._add(test, Status.TIMEDOUT if err[0] is TimeOut else Status.ERROR, _words(err))

    def finalize(self, result: Any) -> None:
        """Write the results."""
        self._run.end = time.time()
        results_file.save(self._run, self._settings.results_path)
        reports.write(self._run, self._settings)


class PTLTestData(_Plugin):
    """Keeps a folder for each failure: its traceback, and PBS's state when nose reports it."""

    name = "PTLTestData"

    def __init__(self) -> None:
        super().__init__()
        self._failures = collections.Counter[str]()
        self.set_data(None, 0)

    def set_data(self, post_data_dir: str | None, max_postdata_threshold: int) -> None:
        """Take ``--post-analysis-data`` and ``--max-postdata-threshold``."""
        self._folder, self._most = post_data_dir, max_postdata_threshold

    def addError(self, test: Any, err: Any) -> None:
        """Keep the folder."""
        if not self._folder or issubclass(err[0], unittest.SkipTest):
            return
        self._failures[(case := _case(test)).suite] += 1
        if not self._most or self._failures[case.suite] <= self._most:
            Path(self._folder).mkdir(parents=True, exist_ok=True)
            folder = evidence.unused(Path(self._folder, case.id))
            for name, text in (current().watch.evidence() | {"failure.txt": _words(err)}).items():
                evidence.add(folder, name, 0, encode(text))

    addFailure = addError
