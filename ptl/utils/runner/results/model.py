"""What a run found. It is recorded once, and every report is a reader of it."""

from __future__ import annotations

import collections
import enum
import os
import time
from dataclasses import dataclass, field, fields
from typing import Any

from ptl.utils.runner.outcomes import UNMODELLED

#: The name under which a suite's failed tear-down is reported.
TEAR_DOWN = "tearDownClass"
#: What starts the reason for skipping the rest of a suite that keeps failing.
GIVEN_UP = "not run: "
#: What ``Run.machines`` holds of the build, for the first server's host.
BUILD_KEYS = {"path": "pbs_exec", "hash": "pbs_hash"}


def load_average() -> float:
    """Return this machine's load over the last minute."""
    return round(os.getloadavg()[0], 2)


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


@dataclass(frozen=True)
class Attempt:
    """A test's run on the clock that did not decide its verdict. The fields are a ``Result``'s."""

    clock: str
    status: Status
    message: str
    seconds: float
    cluster_seconds: float | None
    log: str

    @classmethod
    def of(cls, result: Result) -> Attempt:
        """Return what is kept of a result that does not stand."""
        return cls(*(getattr(result, each.name) for each in fields(cls)))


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
    #: Whether a sanitizer or valgrind failed it. That is not stored either.
    reported: bool = False
    #: The cluster's hosts, as ``-p`` would give them.
    hosts: str = ""
    #: The path of the test's log, if it has one.
    log: str = ""
    #: The folder of the files that were kept of it, if there are any.
    evidence: str = ""
    #: The Dask worker that ran it, if one did.
    worker: str = ""
    #: The clock that decided: ``real`` or ``skip``.
    clock: str = "real"
    #: How long it took on the cluster's clock, if that is known. ``seconds`` are the machine's.
    cluster_seconds: float | None = None
    other: Attempt | None = None
    #: The machine's load average as the test ended, if that is known.
    load: float | None = None

    @property
    def given_up(self) -> bool:
        """Whether the test was not run because its suite kept failing."""
        return self.status is Status.SKIP and self.message.startswith(GIVEN_UP)

    @property
    def unmodelled(self) -> bool:
        """Whether the test was skipped for something that the sandbox does not model."""
        return self.status is Status.SKIP and self.message.startswith(UNMODELLED)

    @property
    def clocks_differ(self) -> bool:
        """Whether the test ran on both clocks, and ended differently."""
        return self.other is not None and self.other.status is not self.status and not self.given_up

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
    #: For each host: ``platform``, ``os_info`` and ``pbs_install_type``; and ``BUILD_KEYS``.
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
    #: The clock of the tests that ask for none: ``real`` or ``skip``.
    clock: str = "real"
    #: ``-j``, with what ``auto`` chose.
    jobs: str = ""
    #: What still awaits its rerun on the real clock: each ``test``, with its ``selector`` and
    #: ``path``, and the skipping clock's ``status``, ``message`` and ``log``.
    undecided: list[dict[str, str]] = field(default_factory=list)
    #: The machine's load average as the run began, and its CPUs. None in earlier formats.
    load: float | None = field(default_factory=load_average)
    cpus: int | None = field(default_factory=os.cpu_count)
    #: Under ``--against``: the ``id`` that both runs have, and their ``looks``: how many times
    #: they could have been judged and ended.
    pairing: dict[str, Any] = field(default_factory=dict)

    def defer(self, result: Result) -> None:
        """Note a result on the skipping clock that the real one has yet to decide."""
        case = result.case
        about = {"test": case.id, "selector": case.selector, "path": case.path}
        said = {"status": result.status.value, "message": result.message, "log": result.log}
        self.undecided.append(about | said)

    def add(self, result: Result) -> None:
        """Take a result."""
        self.results.append(result)
        self.not_run -= result.case.name != TEAR_DOWN
        if not result.given_up:
            self.pending.pop(result.case.id, None)
        if result.other and result.case.id in (ids := [each["test"] for each in self.undecided]):
            del self.undecided[ids.index(result.case.id)]

    @property
    def build(self) -> dict[str, str]:
        """The ``path``, ``hash`` and ``version`` of the PBS that was tested, each if known."""
        hosts = self.machines.values()
        known = {
            name: ", ".join(dict.fromkeys(host[key] for host in hosts if host.get(key)))
            for name, key in BUILD_KEYS.items()
        }
        known["version"] = self.product_version
        return {name: value for name, value in known.items() if value}

    @property
    def mock_mom(self) -> bool:
        """Whether every MoM was a mock one."""
        return "--mock-mom" in self.cluster_args

    @property
    def owed(self) -> dict[str, str]:
        """What ``--failed`` runs: names for ``-t``, each with its file."""
        cases = (result.case for result in self.failures)
        failed = {case.selector: case.path or case.file for case in cases}
        return self.pending | {each["selector"]: each["path"] for each in self.undecided} | failed

    @property
    def incomplete(self) -> bool:
        """Whether the run fails for what it did not do."""
        return bool(self.stopped or self.not_run or self.undecided)

    @property
    def counts(self) -> collections.Counter[Status]:
        """The number of results with each status."""
        return collections.Counter(result.status for result in self.results)

    @property
    def failures(self) -> list[Result]:
        """The results that fail the run."""
        return [result for result in self.results if result.status.failed]
