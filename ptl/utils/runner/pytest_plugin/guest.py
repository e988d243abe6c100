"""In a worker: a plain pytest test, run as the body of a suite's test.

A test has to run in a process that the cluster has placed. As part of a suite, it also gets the
same reset, time limit, checks and verdict as any other.
"""

import contextlib
import os
import sys
import tempfile
from typing import Any

import pytest

from ptl.lib.core.errors import TimeOut
from ptl.utils.runner.outcomes import EXPECTED
from ptl.utils.runner.worker.limits import Interrupted
from ptl.utils.suite.case import PBSTestSuite

#: The key, in the test's requirements, of what to run: ``args``, ``folder``, ``file``, ``nodeid``.
REQUEST = "pytest"

#: Options that belong to the session that the user started, with what turns each off.
_OUTER_OPTIONS = {
    "numprocesses": 0,
    "dist": "no",
    "distload": False,
    "tx": [],
    "xmlpath": None,
    "usepdb": False,
    "trace": False,
    "lf": False,
    "log_file": os.devnull,
}


class Guest:
    """The plugin of the session that runs one test."""

    __name__ = "ptl-guest"

    def __init__(self, suite: PBSTestSuite, file: str, nodeid: str) -> None:
        self.suite = suite
        self.reports: list[Any] = []
        self.ending: BaseException | None = None
        self._file, self._nodeid = file, nodeid

    @pytest.hookimpl(hookwrapper=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Any:
        vars(config.option).update(_OUTER_OPTIONS)
        config.args = [self._file]
        yield

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        items[:] = [item for item in items if item.nodeid == self._nodeid]

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self.reports.append(report)

    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> None:
        if call.excinfo and isinstance(call.excinfo.value, TimeOut | Interrupted):
            self.ending = call.excinfo.value
        for name, module in list(sys.modules.items()) if call.excinfo else ():
            if name.startswith("ptl.lib."):
                vars(module)["__tracebackhide__"] = True  # the failure is the test's to show

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self.reports.append(report)


class PytestTest(PBSTestSuite):
    """What ``pbs_cluster`` gives."""

    requirements: dict[str, Any]

    def test_guest(self) -> None:
        """Run the pytest test, and end as it did."""
        request = self.requirements.pop(REQUEST)
        guest = Guest(self, request["file"], request["nodeid"])
        with contextlib.ExitStack() as stack:
            scratch = stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
            os.chmod(scratch, 0o711)
            stack.callback(os.chdir, os.getcwd())
            os.chdir(request["folder"])
            own = ["-s", "--no-header", "--no-summary", "--color=no", f"--basetemp={scratch}/tmp"]
            own += ["-p", "no:threadexception"]  # the worker fails the test for those
            own += ["-o", f"cache_dir={scratch}/cache"]
            own += ["-W", "ignore::pytest.PytestAssertRewriteWarning"]
            status = pytest.main([*request["args"], *own], plugins=[guest])
        if guest.ending:
            raise guest.ending
        if failures := [report for report in guest.reports if report.failed]:
            crash = getattr(failures[0].longrepr, "reprcrash", None)
            cause = (crash.message if crash else failures[0].longreprtext).partition("\n")[0]
            texts = [cause.removeprefix("AssertionError: "), *(f.longreprtext for f in failures)]
            self.fail("\n".join(texts))
        # A subtest's report has a context, and its skip is not the test's.
        for report in (each for each in guest.reports if not hasattr(each, "context")):
            if report.skipped and hasattr(report, "wasxfail"):
                self.skipTest(EXPECTED + report.wasxfail)
            elif report.skipped:
                self.skipTest(report.longrepr[2].removeprefix("Skipped: "))
        if status or not any(report.when == "call" for report in guest.reports):
            raise RuntimeError(
                f"pytest did not run {request['nodeid']} on the cluster (exit status "
                f"{int(status)}); a test's id must be the same each time it is collected"
            )
