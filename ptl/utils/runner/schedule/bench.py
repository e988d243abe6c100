"""A cluster with a worker on it: give it a test, and get a result."""

import dataclasses
import functools
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from ptl.lib.core.errors import ClusterError
from ptl.lib.core.log import INFOCLI2
from ptl.utils.clusters import providers
from ptl.utils.clusters.base import Cluster, Topology
from ptl.utils.clusters.existing import keep_configuration
from ptl.utils.runner.reports.outputs import Outputs
from ptl.utils.runner.results.model import TEAR_DOWN, Case, Result, Status
from ptl.utils.runner.schedule.planning import Planned
from ptl.utils.runner.schedule.remote import RemoteWorker, WorkerLost
from ptl.utils.runner.select.loading import import_root
from ptl.utils.runner.settings import Settings
from ptl.utils.runner.worker.channel import Message

_STAMPED = "%(asctime)s %(levelname)-8s %(message)s"


def cluster_maker(settings: Settings, tests: Iterable[Planned]) -> Callable[[Topology], Cluster]:
    """Check the chosen kind's prerequisites, and return what makes a cluster for these tests."""
    roots = {str(import_root(Path(path))) for path in {test.case.path for test in tests}}
    options = settings.cluster_options(sorted(roots))
    provider = providers.provider(settings.cluster)
    provider.check(**options)
    return functools.partial(provider, **options)


@dataclasses.dataclass
class Outcome:
    """A result, and what else came of the test."""

    result: Result
    #: Whether the cluster can take another test.
    usable: bool
    #: The test was interrupted, so that its result means nothing.
    cut_short: bool = False
    #: The test never began, because the cluster could not be reset.
    unprepared: bool = False
    #: The cluster works, but the next test should have a new one.
    worn: bool = False
    evidence: dict[str, str] = dataclasses.field(default_factory=dict)
    additional_data: dict[str, Any] = dataclasses.field(default_factory=dict)


class Bench:
    """Used by one thread, but for ``interrupt`` and ``kill``. ``say`` tells the user a line."""

    def __init__(
        self,
        name: str,
        settings: Settings,
        make_cluster: Callable[[Topology], Cluster],
        outputs: Outputs,
        say: Callable[[str], None],
    ) -> None:
        self._name = name
        self._settings = settings
        self._make_cluster = make_cluster
        self._outputs = outputs
        self._say = say
        self._existing = settings.cluster == "existing"
        self._cluster: Cluster | None = None
        self._worker: RemoteWorker | None = None
        self._configuration_kept = False
        self._interrupted = False
        #: The last test of the suite that is set up now.
        self.entered: Planned | None = None
        #: PBS's version and the hosts' systems, once a cluster is ready.
        self.product_version = ""
        self.machines: dict[str, dict[str, str]] = {}

    @property
    def topology(self) -> Topology | None:
        """The shape of the cluster that is up."""
        return self._cluster.topology if self._cluster else None

    def ready_for(self, topology: Topology) -> bool:
        """Return whether ``prepare`` has nothing to do."""
        return self._worker is not None and self.topology == topology

    def prepare(self, topology: Topology) -> None:
        """Have a cluster of this shape, and a worker. Raise ``ClusterError`` or ``NotModelled``."""
        if self.ready_for(topology):
            return
        if self.topology != topology or not self._existing:
            self.release()
        try:
            self._start(topology)
        except BaseException:
            self.release()
            raise

    def _start(self, topology: Topology) -> None:
        settings = self._settings
        if not self._cluster:
            self._cluster = self._make_cluster(topology)
            self._cluster.start()
        self._worker = RemoteWorker(self._cluster, on_terminal=settings.pdb)
        if self._interrupted:
            self._worker.interrupt()
        bare = settings.log_level is not None and not settings.log_stamps
        answer = self._ask(
            "open",
            self._name,
            kind=settings.cluster,
            options={
                "params": settings.params | (settings.roles or topology.params()),
                "mock_mom": settings.mock_mom,
                "max_wait": settings.max_wait,
                "use_current_setup": settings.use_current_setup,
                "claimed": True,
            },
            log={
                "level": INFOCLI2 if settings.log_level is None else settings.log_level,
                "layout": "%(message)s" if bare else _STAMPED,
                "conf": settings.log_conf,
            },
            user_plugins=settings.user_plugins,
            strict=settings.strict,
            rewrite_asserts=settings.rewrite_asserts,
            keep_evidence=bool(settings.post_analysis_data),
            keep_configuration=self._existing and not self._configuration_kept,
        )
        self.product_version, self.machines = answer["product_version"], answer["machines"]
        if answer["configuration"]:
            folder, server = self._settings.logs_path, topology.servers[0]
            self._say(keep_configuration(folder, server, answer["configuration"]))
            self._configuration_kept = True

    def run(self, test: Planned) -> Outcome:
        """Run a test on the prepared cluster. Any other suite must have been left."""
        self.entered = test
        return self._outcome(
            "run",
            test.case,
            path=test.case.path,
            suite=test.case.suite,
            name=test.case.name,
            requirements=test.case.requirements,
            demanding=test.demanding,
            warnings=test.warnings,
            limit=test.limit,
            own_limit=test.own_limit,
        )

    def leave(self, next_path: str | None = None) -> Result | None:
        """Tear down the suite, and its module unless that is next. Return a failure to do so."""
        test, self.entered = self.entered, None
        if not test:
            return None
        case = dataclasses.replace(test.case, name=TEAR_DOWN, doc="")
        outcome = self._outcome("leave", case, next_path=next_path, limit=test.limit)
        return outcome.result if outcome.result.status.failed and not outcome.cut_short else None

    def _outcome(self, do: str, case: Case, **arguments: Any) -> Outcome:
        """Ask for something that ends in a verdict, and give one even if the worker cannot."""
        result = Result(case, Status.ERROR, hosts=str(self.topology))
        began = time.monotonic()
        try:
            answer = self._ask(do, case.id, **arguments)
            result.status = Status(answer.pop("status"))
            answer.pop("cluster_seconds")
            for key in ("message", "warnings", "measurements", "expected_failure", "raised"):
                setattr(result, key, answer.pop(key))
            outcome = Outcome(result, **answer)
        except ClusterError as error:
            # The next set-up repairs an existing cluster; our own are cheap to replace.
            outcome = Outcome(result, usable=self._existing, cut_short=self._interrupted)
            result.message = f"{error}\n"
            if isinstance(error, WorkerLost) and error.hung:
                result.status = Status.TIMEDOUT
        if self._cluster and (death := self._cluster.death()):
            result.message = f"ClusterError: {death}\n" + result.message * result.status.failed
            result.status, result.expected_failure = Status.ERROR, False
            outcome = Outcome(result, usable=False, cut_short=outcome.cut_short)
            self._drop_worker()
        result.seconds = time.monotonic() - began
        log = self._outputs.log_path(case.id)
        result.log = str(log) if log.exists() else ""
        return outcome

    def _ask(self, do: str, log_name: str, **arguments: Any) -> Message:
        assert self._worker
        with self._outputs.log(log_name) as output:
            try:
                return self._worker.ask(do, output, **arguments)
            except WorkerLost:
                self._drop_worker()
                raise

    def _drop_worker(self) -> None:
        worker, self._worker, self.entered = self._worker, None, None
        if worker:
            worker.dispose()

    def release(self) -> None:
        """End the worker and give up the cluster. Safe to call at any time."""
        try:
            if self._worker:
                self._ask("close", self._name, tidy=self._existing)
        except ClusterError as error:
            if not self._interrupted:
                self._say(f"warning: the cluster's last clean-up failed: {error}")
        finally:
            self._drop_worker()
            cluster, self._cluster = self._cluster, None
            if cluster:
                cluster.stop()

    def interrupt(self) -> None:
        """End the running test, which is torn down, and refuse any more."""
        self._interrupted = True
        if worker := self._worker:
            worker.interrupt()

    def kill(self) -> None:
        """End the worker without a tear-down."""
        if worker := self._worker:
            worker.kill()
