"""Suites and ``pbs_cluster`` tests as pytest items, which run in a worker on the cluster."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import json
import os
import re
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pytest

from ptl.utils.runner.errors import UsageError
from ptl.utils.runner.inputs import given_params
from ptl.utils.runner.outcomes import EXPECTED, UNMODELLED, full_name
from ptl.utils.runner.pytest_plugin import SETTINGS, guest, is_suite
from ptl.utils.runner.pytest_plugin.driver import Driver
from ptl.utils.runner.reports.common import difference, failure_log, headline, printable
from ptl.utils.runner.results.model import Case, Result, Status
from ptl.utils.runner.schedule.planning import Planned, plan
from ptl.utils.runner.select.collection import Suite, Test, collect
from ptl.utils.runner.select.parameters import check_keys
from ptl.utils.runner.settings import Settings, on_real_pbs

_SHOWN_LOG_LINES = 40
#: Where a log goes on to repeat the failure.
_RAISED = re.compile(r"^.* ERROR .* raised:$", re.MULTILINE)
#: Marks that pytest, or a common plugin, acts on.
_ACTIVE_MARKS = {"skip", "skipif", "xfail", "parametrize", "usefixtures", "filterwarnings"}
_ACTIVE_MARKS |= {"timeout", "flaky", "xdist_group"}
#: Those that act only on a test that pytest itself calls.
_LOCAL_MARKS = ("parametrize", "usefixtures", "filterwarnings")
#: Whether the worker has set up a suite's or a module's node.
_ENTERED = pytest.StashKey[bool]()


class Plugin:
    """Registered only when a kind of cluster is chosen."""

    def __init__(self, config: pytest.Config, kind: str) -> None:
        self._config = config
        self._tests: list[Planned] = []
        self._collected: list[Test] = []
        #: Whether any test was skipped (True), and whether any was not (False).
        self._skipped: set[bool] = set()
        # Each xdist worker has its own cluster.
        name = "cluster-" + getattr(config, "workerinput", {}).get("workerid", "1")
        self._collect = functools.cache(lambda path: collect([path], self._say))
        self._marks = {line.split(":")[0].split("(")[0] for line in config.getini("markers")}
        given = {name: config.getoption(f"ptl_{name}") for name in SETTINGS}
        try:
            params = given_params(config.getoption("ptl_param"))
            self.settings = Settings(cluster=kind, params=params, rewrite_asserts=True, **given)
            self.settings.choose_cluster()
            plan([], self.settings)  # checks the parameters
        except UsageError as error:
            raise pytest.UsageError(f"PTL: {error}") from None
        if not 0 < (1 if self.settings.max_wait is None else self.settings.max_wait) < 1e9:
            raise pytest.UsageError("--ptl-max-wait: expected seconds, more than 0")
        if kind == "existing" and len(config.getoption("tx", None) or ()) > 1:
            raise pytest.UsageError(
                "xdist needs --ptl-cluster sandbox or private: each test resets its cluster, "
                "so two tests cannot share an existing one"
            )
        config.addinivalue_line("python_files", "pbs_*.py")
        self.driver = Driver(name, self.settings, self._tests, self._say)

    def pytest_report_header(self) -> str:
        return f"PTL cluster: {self.settings.cluster}" + ", skipping clock" * self.settings.skips

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self.settings.clock_warning:
            terminalreporter.write_line(f"PTL: {self.settings.clock_warning}")
        # Under xdist, only the reports tell what the workers met.
        reasons = (str(each.longrepr[2]) for each in terminalreporter.stats.get("skipped", ()))
        if gaps := [each for each in reasons if each.startswith(f"Skipped: {UNMODELLED}")]:
            terminalreporter.write_sep("-", f"PTL: {len(gaps)} skipped as not modelled")
            for reason in gaps:
                terminalreporter.write_line(printable(reason.removeprefix("Skipped: ")))

    def on_real_pbs(self, item: pytest.Item) -> str:
        """Return the command that runs a test on a private cluster."""
        config, args = self._config, self.settings.cluster_args
        flags = {"-p": "--ptl-param"} | {w: f"--ptl-{w[2:]}" for w in args if w.startswith("--")}
        chosen = ["-c", str(config.inipath)] * bool(config.getoption("inifilename"))
        file = os.path.relpath(item.path, config.invocation_params.dir)
        test = f"{file}::{item.nodeid.partition('::')[2]}"
        return on_real_pbs(["pytest", *chosen, *(flags.get(word, word) for word in args), test])

    @pytest.hookimpl(tryfirst=True)
    def pytest_pycollect_makeitem(self, collector: pytest.Collector, name: str, obj: Any) -> Any:
        if not is_suite(obj):
            return None
        # The runner's own rules say what is a test: an imported suite, for one, is not.
        return [
            SuiteNode.from_parent(collector, name=name, plugin=self, suite=suite)
            for suite in self._collect(collector.path)
            if suite.cls.__name__ == name
        ]

    @pytest.hookimpl(hookwrapper=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Iterator[None]:
        yield  # so that the tests are first selected and marked as what they are
        for index, item in enumerate(items):
            if isinstance(item, pytest.Function) and "pbs_cluster" in item.fixturenames:
                items[index] = PlainItem.standing_for(item, self)
        try:
            check_keys(self.settings.params if self._collected else (), self._collected)
        except UsageError as error:
            raise pytest.UsageError(f"PTL: {error}") from None
        # Tests that need the same shape of cluster, and clock, run together, on one.
        ours = {index: item for index, item in enumerate(items) if isinstance(item, ClusterItem)}
        shapes = list(dict.fromkeys(item.planned.venue for item in ours.values()))
        grouped = sorted(ours.values(), key=lambda item: shapes.index(item.planned.venue))
        for index, item in zip(ours, grouped, strict=True):
            items[index] = item

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when == "call" or report.skipped:
            self._skipped.add(report.skipped and not hasattr(report, "wasxfail"))

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        self.driver.close()
        whole = not hasattr(self._config, "workerinput")
        if self.settings.strict and whole and self._skipped == {True} and not session.exitstatus:
            self._say("the run fails: --ptl-strict, and every test was skipped")
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def plan(self, test: Test, path: Path) -> Planned:
        """Decide on which cluster a test of the file ``path`` runs."""
        [planned] = plan([test], self.settings)
        self._collected.append(dataclasses.replace(test, path=path))
        located = dataclasses.replace(planned.case, path=str(path))
        self._tests.append(dataclasses.replace(planned, case=located))
        return planned

    def marks_for(self, tags: Sequence[str]) -> list[str]:
        """Return the tags that can be marks. One named ``skip``, say, must not act as one."""
        usable = [tag for tag in tags if tag.isidentifier() and tag[0] != "_"]
        usable = [tag for tag in usable if tag not in _ACTIVE_MARKS]
        for tag in set(usable) - self._marks:
            self._marks.add(tag)
            self._config.addinivalue_line("markers", f"{tag}: a PTL tag")
        return usable

    def _say(self, line: str) -> None:
        plugins = self._config.pluginmanager
        capture, terminal = map(plugins.get_plugin, ("capturemanager", "terminalreporter"))
        if terminal:
            with capture.global_and_fixture_disabled() if capture else contextlib.nullcontext():
                terminal.write(f"\nPTL: {line}\n", flush=True)


def _fail_if_any_failed(results: Sequence[Result]) -> None:
    texts = [
        f"{result.status.value}: {headline(result.message)}\n"
        f"In {result.case.id}:\n{result.message.rstrip()}"
        + (f"\nLog: {result.log}" if result.log else "")
        + (f"\nEvidence: {result.evidence}" if result.evidence else "")
        for result in results
        if result.status.failed
    ]
    if texts:
        pytest.fail(printable("\n\n".join(texts)), pytrace=False)


def _own_marks(target: Any) -> list[Any]:
    marks = vars(target).get("pytestmark", []) if hasattr(target, "__dict__") else []
    return [getattr(mark, "mark", mark) for mark in (marks if isinstance(marks, list) else [marks])]


class SuiteNode(pytest.Collector):
    """A suite."""

    def __init__(self, *, plugin: Plugin, suite: Suite, **node: Any) -> None:
        super().__init__(**node)
        self._plugin, self._suite = plugin, suite
        self.own_markers += [mark for base in suite.cls.__mro__ for mark in _own_marks(base)]

    def collect(self) -> Iterator[pytest.Item]:
        for test in self._suite.tests:
            try:
                planned = self._plugin.plan(test, test.path)
            except UsageError as error:
                raise self.CollectError(str(error)) from None
            item = SuiteItem.from_parent(
                self, name=test.name, plugin=self._plugin, planned=planned, obj=test.method
            )
            item.own_markers += _own_marks(test.method)
            item.extra_keyword_matches.update(test.tags)
            for tag in self._plugin.marks_for(test.tags):
                item.add_marker(tag)
            yield item


class ClusterItem(pytest.Item):
    """A test that runs in the worker, and ends here with the verdict that it got there."""

    def __init__(self, *, plugin: Plugin, planned: Planned, obj: Any, **node: Any) -> None:
        super().__init__(**node)
        self._plugin = plugin
        self.planned = planned
        self.obj = obj

    def reportinfo(self) -> tuple[Path, int, str]:
        code = getattr(getattr(self.obj, "__wrapped__", self.obj), "__code__", None)
        here = code and code.co_filename == str(self.path)
        name = self.nodeid.partition("::")[2].replace("::", ".")
        return self.path, code.co_firstlineno - 1 if code and here else 0, name

    def runtest(self) -> None:
        if self.planned.skip:
            self._skip(self.planned.skip)
        results = self._plugin.driver.run(self.planned)
        self._tear_down_later()
        result = results[-1]
        before_failure = _RAISED.split(failure_log(result))[0]
        if log := before_failure.splitlines()[-_SHOWN_LOG_LINES:]:
            self.add_report_section("call", "PTL log", printable("\n".join(log)))
        self.user_properties += [("measurement", json.dumps(each)) for each in result.measurements]
        if self._plugin.settings.skips:
            self.user_properties += [("clock", result.clock)]
            self.user_properties += [("cluster_seconds", result.cluster_seconds)]
        self._finished(results)
        self._conclude(results)
        for warning in result.warnings:
            self.warn(pytest.PytestWarning(f"doubtful pass: {warning}"))
        if result.expected_failure:
            pytest.xfail(headline(result.message.removeprefix(EXPECTED)))
        if result.unmodelled:
            self._skip(f"{result.message}\n    On real PBS: {self._plugin.on_real_pbs(self)}")
        if result.status is Status.SKIP:
            self._skip(result.message)

    def _conclude(self, results: Sequence[Result]) -> None:
        for result in results:
            if result.clocks_differ:
                said = printable(f"the clocks differ on {result.case.id}: {difference(result)}")
                self.user_properties.append(("clocks_differ", said))
                # Shown in the summary, but never raised: ``-W error`` must not make it a failure.
                warning = warnings.WarningMessage(
                    pytest.PytestWarning(said), pytest.PytestWarning, str(self.path), 0
                )
                details = {"when": "runtest", "nodeid": self.nodeid, "location": None}
                self.ihook.pytest_warning_recorded.call_historic(
                    kwargs={"warning_message": warning, **details}
                )
        _fail_if_any_failed(results)

    def _finished(self, results: Sequence[Result]) -> None:
        """Called before the verdict is given."""

    def _skip(self, reason: str) -> None:
        raise pytest.skip.Exception(reason, _use_item_location=True)

    def _tear_down_later(self) -> None:
        """Have the worker leave the suite, and then the module, when pytest does."""
        module = self.getparent(pytest.Module)
        for node in {self.parent, module}:
            if node is not None and not node.stash.get(_ENTERED, False):
                node.stash[_ENTERED] = True
                node.addfinalizer(functools.partial(self._leave, node, node is module))

    def _leave(self, node: Any, module_too: bool) -> None:
        node.stash[_ENTERED] = False
        self._conclude(self._plugin.driver.leave(self.planned, module_too=module_too))


def _names_exceptions(mark: pytest.Mark) -> bool:
    return mark.name == "xfail" and "raises" in mark.kwargs and mark.kwargs.get("run", True)


class SuiteItem(ClusterItem):
    """A suite's test."""

    def setup(self) -> None:
        for name in _LOCAL_MARKS:
            if self.get_closest_marker(name):
                pytest.fail(
                    f"pytest.mark.{name} can't apply to a suite's test, which runs on the cluster. "
                    "A plain test with pbs_cluster can have it.",
                    pytrace=False,
                )

    def iter_markers_with_node(self, name: str | None = None) -> Iterator[Any]:
        """Leave ``xfail(raises=...)`` to ``_finished``, since pytest never sees the exception."""
        pairs = super().iter_markers_with_node(name)
        return (pair for pair in pairs if name is None or not _names_exceptions(pair[1]))

    def _finished(self, results: Sequence[Result]) -> None:
        for mark in list(filter(_names_exceptions, self.iter_markers())):
            options = dict(mark.kwargs)
            kinds = options.pop("raises") or BaseException
            names = map(full_name, kinds if isinstance(kinds, tuple) else [kinds])
            if not results[-1].status.failed or set(names) & set(results[-1].raised):
                self.add_marker(pytest.mark.xfail(*mark.args, **options))


@dataclasses.dataclass(frozen=True)
class _PlainCase(Case):
    nodeid: str = ""

    @property
    def id(self) -> str:
        return self.nodeid


class PlainItem(ClusterItem):
    """Takes the place of a test that uses ``pbs_cluster``; its fixtures are made in the worker."""

    @classmethod
    def standing_for(cls, item: pytest.Function, plugin: Plugin) -> PlainItem:
        """Return the item that runs ``item`` on a cluster that meets its ``@requirements``."""
        holder = type("PytestTest", (item.cls or object,), {"test_guest": item.function})
        try:
            planned = plugin.plan(Test(holder, "test_guest", Path(guest.__file__)), item.path)
        except UsageError as error:
            cause = str(error).partition("test_guest: ")[2]
            raise pytest.UsageError(f"@requirements of {item.nodeid}: {cause}") from None
        config = item.config
        args = [*map(os.fspath, config.invocation_params.args)]
        request = {
            "args": args + ["--no-cov"] * hasattr(config.option, "no_cov"),
            "folder": str(config.invocation_params.dir),
            "file": str(item.path),
            "nodeid": f"{item.parent and item.parent.nodeid}::{item.name}",
        }
        fields: dict[str, Any] = dataclasses.asdict(planned.case) | {"nodeid": item.nodeid}
        fields["requirements"][guest.REQUEST] = request
        assert item.parent
        stand_in = cls.from_parent(
            item.parent,
            name=item.name,
            nodeid=item.nodeid,
            plugin=plugin,
            planned=dataclasses.replace(planned, case=_PlainCase(**fields)),
            obj=item.function,
        )
        stand_in.own_markers += item.own_markers
        return stand_in

    def iter_markers_with_node(self, name: str | None = None) -> Iterator[Any]:
        """Leave out ``xfail``, which the session in the worker has already applied."""
        return (pair for pair in super().iter_markers_with_node(name) if pair[1].name != "xfail")
