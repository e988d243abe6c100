"""What a run found. It is recorded once, and every report is a reader of it."""

from __future__ import annotations

import collections
import enum
import time
from dataclasses import dataclass, field
from typing import Any

#: The name under which a suite's failed tear-down is reported.
TEAR_DOWN = "tearDownClass"
#: What starts the reason for skipping the rest of a suite that keeps failing.
GIVEN_UP = "not run: "


class Status(str, enum.Enum):
    """A test's verdict."""

    PASS = "PASS"
    FAIL = "FAIL"
    ERROR = "ERROR"
    SKIP = "SKIP"
    TIMEDOUT = "TIMEDOUT"

    @property
    def failed(self) -> bool:
        """Whether the verdict fails the run."""
        return self not in (Status.PASS, Status.SKIP)


@dataclass(frozen=True)
class Case:
    """A test, as its source describes it."""

    suite: str
    #: The method's name, or ``TEAR_DOWN``.
    name: str
    module: str = ""
    #: The file, relative to the folder from which ``module`` is imported.
    file: str = ""
    #: The same file's absolute path.
    path: str = ""
    doc: str = field(default="", compare=False)
    suite_doc: str = field(default="", compare=False)
    tags: list[str] = field(default_factory=list, compare=False)
    requirements: dict[str, Any] = field(default_factory=dict, compare=False)

    @property
    def id(self) -> str:
        """The name that ``-t`` takes."""
        return f"{self.suite}.{self.name}"

    @property
    def selector(self) -> str:
        """What ``-t`` takes to run it again: for a tear-down, the whole suite."""
        return self.suite if self.name == TEAR_DOWN else self.id


@dataclass
class Result:
    """One run of one test."""

    case: Case
    status: Status
    #: The traceback of a failure, or the reason for a skip.
    message: str = ""
    start: float = field(default_factory=time.time)
    seconds: float = 0.0
    #: Which of the ``--repeat-count`` rounds, from 1.
    repetition: int = 1
    measurements: list[Any] = field(default_factory=list)
    #: Reasons to distrust the verdict.
    warnings: list[str] = field(default_factory=list)
    #: The messages of earlier tries that failed, under ``--retries``.
    retried: list[str] = field(default_factory=list)
    #: An ``expectedFailure`` that did fail. Its status is SKIP.
    expected_failure: bool = False
    #: The full names of the first failure's class and its bases. They are not stored.
    raised: list[str] = field(default_factory=list)
    #: The cluster's hosts, as ``-p`` would give them.
    hosts: str = ""
    #: The path of the test's log, if it has one.
    log: str = ""

    @property
    def flaky(self) -> bool:
        """Whether the test passed only when tried again."""
        return bool(self.retried) and self.status is Status.PASS

    @property
    def label(self) -> str:
        """The verdict as it is shown: a status, ``FLAKY`` or ``XFAIL``."""
        return "FLAKY" if self.flaky else "XFAIL" if self.expected_failure else self.status.value


@dataclass
class Run:
    """One call of ``pbs_benchpress``, or several merged."""

    command: str = ""
    user: str = ""
    #: ``existing``, ``private`` or ``sandbox``.
    cluster: str = ""
    product_version: str = ""
    params: dict[str, str] = field(default_factory=dict)
    #: The flags that chose and set up the cluster, for running a test again.
    cluster_args: list[str] = field(default_factory=list)
    #: For each host: ``platform``, ``os_info`` and ``pbs_install_type``.
    machines: dict[str, dict[str, str]] = field(default_factory=dict)
    start: float = field(default_factory=time.time)
    end: float = field(default_factory=time.time)
    results: list[Result] = field(default_factory=list)
    additional_data: dict[str, Any] = field(default_factory=dict)
    #: How many of the selected tests have no result, and why.
    not_run: int = 0
    stopped: str = ""
    #: ``K/N``, for one share of the tests.
    shard: str = ""
    #: The seed of ``--shuffle``, or an empty string.
    seed: str = ""
    #: The tests without a verdict in this run that ``--failed`` should take, each with its file:
    #: those that were not reached, and earlier runs' failures that were not selected.
    pending: dict[str, str] = field(default_factory=dict)

    def add(self, result: Result) -> None:
        """Take a result."""
        self.results.append(result)
        self.not_run -= result.case.name != TEAR_DOWN
        if not (result.status is Status.SKIP and result.message.startswith(GIVEN_UP)):
            self.pending.pop(result.case.id, None)

    @property
    def owed(self) -> dict[str, str]:
        """What ``--failed`` runs: names for ``-t``, each with its file."""
        cases = (result.case for result in self.failures)
        return self.pending | {case.selector: case.path or case.file for case in cases}

    @property
    def incomplete(self) -> bool:
        """Whether the run fails for what it did not do."""
        return bool(self.stopped or self.not_run)

    @property
    def counts(self) -> collections.Counter[Status]:
        """The number of results with each status."""
        return collections.Counter(result.status for result in self.results)

    @property
    def failures(self) -> list[Result]:
        """The results that fail the run."""
        return [result for result in self.results if result.status.failed]
