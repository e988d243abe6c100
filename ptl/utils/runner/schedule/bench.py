"""A cluster with a worker on it: give it a test, and get a result."""

import dataclasses
import math
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from ptl.lib.core.errors import ClusterError
from ptl.lib.core.log import INFOCLI2
from ptl.utils.clusters import providers
from ptl.utils.clusters.base import Cluster
from ptl.utils.clusters.existing import keep_configuration
from ptl.utils.clusters.lab.cluster import KeptCluster
from ptl.utils.clusters.private import PrivateCluster
from ptl.utils.runner.errors import UsageError, writing
from ptl.utils.runner.reports import evidence
from ptl.utils.runner.reports.outputs import Outputs
from ptl.utils.runner.results.model import TEAR_DOWN, Result, Status, load_average
from ptl.utils.runner.schedule.planning import Planned, Venue
from ptl.utils.runner.schedule.remote import Handle, RemoteWorker, WorkerLost
from ptl.utils.runner.select.loading import import_root
from ptl.utils.runner.settings import Settings
from ptl.utils.runner.worker.channel import Message
from ptl.utils.runner.worker.parcels import unpack
from ptl.utils.site.model import describe_omissions

_STAMPED = "%(asctime)s %(levelname)-8s %(message)s"
#: On the skipping clock ``@timeout`` may be weeks. A step is then killed after the run's own limit,
#: or the first number if that is more, and the second for ending in good order.
_LEAST_PATIENCE, _TIME_TO_END = 600.0, 130.0
_telling = threading.Lock()


def cluster_maker(settings: Settings, tests: Iterable[Planned]) -> Callable[[Venue], Cluster]:
    """Check the chosen kind's prerequisites, and return what makes a cluster for these tests."""
    roots = {str(import_root(Path(path))) for path in {test.case.path for test in tests}}
    options = settings.cluster_options(sorted(roots))
    provider = KeptCluster if settings.lab else providers.provider(settings.cluster)
    options |= {"lab": settings.lab} if settings.lab else {}
    provider.check(**options)

    def make(venue: Venue) -> Cluster:
        clock = {"clock": venue.clock} if settings.cluster == "private" else {}
        return provider(venue.topology, **options, **clock)

    return make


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
        make_cluster: Callable[[Venue], Cluster],
        outputs: Outputs,
        say: Callable[[str], None],
        start_worker: Callable[[Cluster, bool, float], Handle] | None = None,
    ) -> None:
        self._name = name
        self._settings = settings
        self._make_cluster = make_cluster
        self._outputs = outputs
        self._say = say
        self._start_worker = start_worker or RemoteWorker
        self._existing = settings.cluster == "existing"
        self._cluster: Cluster | None = None
        self._worker: Handle | None = None
        self._configuration_kept = False
        self._interrupted = False
        #: The cluster that is up.
        self.venue: Venue | None = None
        #: The tests that have run in the suite that is set up now.
        self.entered: list[Planned] = []
        #: PBS's version and the hosts' systems, once a cluster is ready.
        self.product_version = ""
        self.machines: dict[str, dict[str, str]] = {}

    def ready_for(self, venue: Venue | None) -> bool:
        """Return whether ``prepare`` has nothing to do."""
        return self._worker is not None and self.venue == venue

    def prepare(self, venue: Venue) -> None:
        """Have such a cluster, and a worker. Raise ``ClusterError`` or ``NotModelled``."""
        if self.ready_for(venue):
            return
        if self.venue != venue or not self._existing:
            self.release()
        try:
            self._start(venue)
        except BaseException:
            self.release()
            raise

    def _start(self, venue: Venue) -> None:
        settings, topology = self._settings, venue.topology
        if not self._cluster:
            self._cluster, self.venue = self._make_cluster(venue), venue
            self._cluster.start()
            if isinstance(self._cluster, PrivateCluster):
                self._tell_omissions(self._cluster)
        patience = max(settings.time_limit, _LEAST_PATIENCE) + _TIME_TO_END
        self._worker = self._start_worker(
            self._cluster, settings.pdb, patience if venue.clock.skips else math.inf
        )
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
            counting=bool(settings.lcov_data),
        )
        self.product_version, self.machines = answer["product_version"], answer["machines"]
        if answer["configuration"]:
            folder, server = self._settings.logs_path, topology.servers[0]
            self._say(keep_configuration(folder, server, answer["configuration"]))
            self._configuration_kept = True

    def _tell_omissions(self, cluster: PrivateCluster) -> None:
        with _telling:
            told = self._settings.omissions
            if new := [each for each in cluster.cloned.omissions if str(each) not in told]:
                told.update(map(str, new))
                self._say(describe_omissions(new))

    def run(self, test: Planned) -> Outcome:
        """Run a test on the prepared cluster. Any other suite must have been left."""
        if test.replay:
            return self._replay(test)
        outcome = self._run(test, test.log_name)
        outcome.worn |= bool(test.clock.start)  # that time has passed
        return outcome

    def _run(self, test: Planned, log_name: str) -> Outcome:
        self.entered.append(test)
        return self._outcome(
            "run",
            test,
            log_name,
            path=test.case.path,
            suite=test.case.suite,
            name=test.case.name,
            requirements=test.case.requirements,
            demanding=test.demanding,
            warnings=test.warnings,
            limit=test.limit,
            own_limit=test.own_limit,
            times_model=test.times_model,
            keep=self._settings.keep_on_failure and not self._settings.kept,
        )

    def _replay(self, tear_down: Planned) -> Outcome:
        """Tear down a suite after the same tests as before. It skips if it can't get that far."""
        log_name, warnings, worn = tear_down.log_name, [], False
        for test in tear_down.replay:
            outcome = self._run(test, log_name)
            result, worn = outcome.result, worn or outcome.worn
            if outcome.cut_short or not outcome.usable:
                result.case, result.status = tear_down.case, Status.SKIP
                result.message = f"{test.case.id} left no cluster to tear down\n{result.message}"
                return outcome
            if result.status.failed:
                warnings.append(f"on the way, {test.case.id} ended in {result.status.value}")
        self.entered = []
        outcome = self._outcome("leave", tear_down, log_name, next_path=None, limit=tear_down.limit)
        outcome.result.warnings += warnings
        outcome.worn = worn
        return outcome

    def leave(self, next_path: str | None = None) -> tuple[Planned, Result] | None:
        """Tear down the suite, and its module unless that is next.

        If that fails, return the tear-down as a test that can be run again, and its result.
        """
        tests, self.entered = tuple(dict.fromkeys(self.entered)), []
        if not tests:
            return None
        case = dataclasses.replace(tests[-1].case, name=TEAR_DOWN, doc="")
        test = dataclasses.replace(tests[-1], case=case, first=None, replay=tests)
        outcome = self._outcome("leave", test, case.id, next_path=next_path, limit=test.limit)
        failed = outcome.result.status.failed and not outcome.cut_short
        return (test, outcome.result) if failed else None

    def _outcome(self, do: str, test: Planned, log_name: str, **arguments: Any) -> Outcome:
        """Ask for something that ends in a verdict, and give one even if the worker cannot."""
        assert self.venue
        skips = self.venue.clock.skips
        result = Result(test.case, Status.ERROR, hosts=str(self.venue.topology))
        result.clock = "skip" if skips else "real"
        began, counts, lost = time.monotonic(), None, False
        try:
            answer = self._ask(do, log_name, **arguments)
            result.status = Status(answer.pop("status"))
            for key in ("message", "warnings", "measurements", "expected_failure", "raised"):
                setattr(result, key, answer.pop(key))
            result.cluster_seconds = answer.pop("cluster_seconds")
            result.reported = answer.pop("reported", False)
            counts, lost = answer.pop("counts", None), answer.pop("counts_lost", False)
            outcome = Outcome(result, **answer)
        except ClusterError as error:
            # The next set-up repairs an existing cluster; our own are cheap to replace.
            outcome = Outcome(result, usable=self._existing, cut_short=self._interrupted)
            result.message = f"{error}\n"
            if isinstance(error, WorkerLost) and error.hung:
                result.status = Status.TIMEDOUT
        if death := self._cluster.death() if self._cluster else "":
            result.message = f"ClusterError: {death}\n" + result.message * result.status.failed
            result.status, result.expected_failure = Status.ERROR, False
            outcome = Outcome(result, usable=False, cut_short=outcome.cut_short)
            self._drop_worker()
        result.seconds, result.load = time.monotonic() - began, load_average()
        if not skips:
            result.cluster_seconds = result.seconds
        if (coverage := self._outputs.coverage) and do == "run":
            passed = result.status is Status.PASS
            coverage.add(test.case.id, counts or (), lost or counts is None, passed)
        if not death:
            self._keep_evidence(outcome, log_name, ran=do == "run")
        log = self._outputs.log_path(log_name)
        result.log = str(log) if log.exists() else ""
        return outcome

    def _keep_evidence(self, outcome: Outcome, log_name: str, ran: bool) -> None:
        """Bring out the files that are wanted. Trouble with that changes no verdict."""
        settings, result = self._settings, outcome.result
        failed = result.status.failed or outcome.cut_short
        logs = failed or (ran and settings.keep_logs)
        globs = settings.collect if ran or failed else []
        if not (logs or globs) or (self._interrupted and not self._worker):
            return
        folder, troubles = self._outputs.new_evidence_path(log_name), []
        wanted = {"logs": logs, "globs": globs, "unwatched_since": None}
        try:
            if not self._worker:  # it went with the test, but the cluster is still there
                assert self.venue
                self._start(self.venue)
                wanted["unwatched_since"] = result.start
            with writing(folder):
                for parcel in self._parcels(wanted):
                    for piece in unpack(parcel):
                        evidence.add(folder, *piece)
                    troubles += parcel["troubles"]
                    result.message += "".join(f"\n{crash}\n" for crash in parcel["crashes"])
                    self._outputs.matched.update(parcel["matched"])
        except (ClusterError, UsageError) as error:
            troubles.append(str(error))
            if not self._worker:
                outcome.usable = outcome.usable and self._existing
        result.warnings += [f"the evidence is incomplete: {why}" for why in dict.fromkeys(troubles)]
        result.evidence = str(folder) if folder.exists() else ""

    def _parcels(self, wanted: Message) -> Iterator[Message]:
        yield (parcel := self._ask("parcel", self._name, wanted=wanted))
        while not parcel["last"]:
            yield (parcel := self._ask("parcel", self._name, wanted=None))

    def _ask(self, do: str, log_name: str, **arguments: Any) -> Message:
        assert self._worker
        with self._outputs.log(log_name) as output:
            try:
                return self._worker.ask(do, output, **arguments)
            except WorkerLost:
                self._drop_worker()
                raise

    def _drop_worker(self) -> None:
        worker, self._worker, self.entered = self._worker, None, []
        if worker:
            worker.dispose()

    def abandon(self) -> Cluster | None:
        """End the worker, and hand over the cluster as it is, for the caller to stop."""
        self._drop_worker()
        cluster, self._cluster, self.venue = self._cluster, None, None
        return cluster

    def release(self) -> None:
        """End the worker and give up the cluster. Safe to call at any time."""
        try:
            if self._worker:
                self._ask("close", self._name, tidy=self._existing)
        except ClusterError as error:
            if not self._interrupted:
                self._say(f"warning: the cluster's last clean-up failed: {error}")
        finally:
            if cluster := self.abandon():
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
