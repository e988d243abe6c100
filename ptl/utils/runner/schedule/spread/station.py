"""In a Dask worker: the clusters and worker processes of the one run that it serves.

Dask calls the coroutines here on its event loop, so whatever takes time has a thread. Clusters end
with the Dask worker's process, however that ends, and when the run is no longer heard from.
"""

import asyncio
import contextlib
import os
import pickle
import socket
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

from ptl.lib.core.errors import ClusterError
from ptl.utils.clusters import clock
from ptl.utils.clusters.base import Cluster
from ptl.utils.runner import room
from ptl.utils.runner.results.model import load_average
from ptl.utils.runner.schedule.bench import cluster_maker
from ptl.utils.runner.schedule.planning import Planned, Venue
from ptl.utils.runner.schedule.remote import RemoteWorker
from ptl.utils.runner.schedule.spread import sameness
from ptl.utils.runner.settings import Settings

#: A run that has been silent for so long is taken for dead.
LEASE_SECONDS = 30.0
#: A step that is still going on reports so often, with at most so many bytes of its log.
_REPORT_SECONDS, _REPORT_BYTES = 2.0, 2**22
_LOADED = sameness.of_ptl()


@dataclass(frozen=True)
class Terms:
    """What a run needs of a Dask worker."""

    settings: Settings
    #: One for each file of suites.
    tests: list[Planned]
    folder: str
    digests: dict[str, str]


@dataclass(frozen=True)
class Offer:
    """What a Dask worker has for it."""

    host: str
    #: Workers that have the same cores of the same host share them.
    cores: frozenset[int]
    #: Under ``-j auto``.
    room: room.Room | None


@dataclass
class Report:
    """How a step stands."""

    log: bytes
    load: float
    done: bool = False
    value: Any = None
    error: BaseException | None = None
    #: How the cluster has ended by itself, if it has.
    death: str = ""


def _in_thread(work: Callable[[], Any]) -> Future[Any]:
    """The thread is a daemon, so that a Dask worker that is told to end doesn't wait for a test."""
    future: Future[Any] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


class _Seat:
    """A cluster with a worker process. It takes one step at a time; each is a public method."""

    def __init__(self, make_cluster: Callable[[Venue], Cluster]) -> None:
        self._make_cluster = make_cluster
        self._cluster: Cluster | None = None
        self.worker: RemoteWorker | None = None
        self._step: Future[Any] | None = None
        #: On disk, so that a test never waits for the network, however much it prints.
        self._log = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self._written = self._sent = 0

    def begin(self, step: str, arguments: dict[str, Any]) -> None:
        self._log.truncate(0)
        self._written = self._sent = 0
        self._step = _in_thread(lambda: getattr(self, step)(**arguments))

    async def report(self) -> Report:
        step = self._step
        assert step
        if self._written - self._sent < _REPORT_BYTES:
            with contextlib.suppress(Exception):  # the report has it
                await asyncio.wait_for(asyncio.wrap_future(step), _REPORT_SECONDS)
        done = step.done()
        log = os.pread(self._log.fileno(), _REPORT_BYTES, self._sent)
        self._sent += len(log)
        report = Report(log, load_average(), done and self._sent == self._written)
        if report.done:
            report.error = step.exception()
            report.value = None if report.error else step.result()
            report.death = self._cluster.death() if self._cluster else ""
        return report

    def _print(self, data: bytes) -> None:
        while data:
            count = os.pwrite(self._log.fileno(), data, self._written)
            self._written, data = self._written + count, data[count:]

    def start(self, venue: Venue) -> None:
        self._cluster = self._make_cluster(venue)
        self._cluster.start()

    def launch(self, patience: float) -> None:
        assert self._cluster
        self.worker = RemoteWorker(self._cluster, False, patience, attended=False)

    def ask(self, do: str, arguments: dict[str, Any]) -> Any:
        assert self.worker
        return self.worker.ask(do, self._print, **arguments)

    def dispose(self) -> None:
        worker, self.worker = self.worker, None
        if worker:
            worker.dispose()

    def stop(self) -> None:
        cluster, self._cluster = self._cluster, None
        if cluster:
            cluster.stop()

    def clear(self) -> None:
        """End all, whatever is going on."""
        if worker := self.worker:
            worker.kill()
        if self._step:
            self._step.exception()
        with self._log:
            self.dispose()
            self.stop()


class _Tenancy:
    """A run's use of this process, which is in the run's folder for so long."""

    def __init__(self, token: str) -> None:
        self.token = token
        self.heard = time.monotonic()
        self.seats: dict[int, _Seat] = {}
        self.ended = threading.Event()
        self._home = os.open(os.curdir, os.O_PATH)
        self.cleared = _in_thread(self._keep)

    def accept(self, terms: Terms) -> Offer:
        settings = terms.settings
        try:
            for path, digest in terms.digests.items():
                if sameness.of_file(path) != digest:
                    raise ClusterError(f"its {path} differs from this machine's")
            os.chdir(terms.folder)
        except OSError as error:
            raise ClusterError(
                f"it cannot read {error.filename} ({error.strerror}); workers need the suites and "
                "the current folder under the same paths"
            ) from None
        self.make_cluster = cluster_maker(settings, terms.tests)
        if settings.skips and (problem := clock.problem()):
            raise ClusterError(f"its clock can't skip, so it needs --clock real: {problem}")
        limits = room.measure(settings.cluster, settings.skips) if settings.auto else None
        return Offer(socket.gethostname(), frozenset(os.sched_getaffinity(0)), limits)

    def _keep(self) -> None:
        while (left := self.heard + LEASE_SECONDS - time.monotonic()) > 0:
            if self.ended.wait(left):
                break
        self.ended.set()
        try:
            for step in [_in_thread(seat.clear) for seat in list(self.seats.values())]:
                step.result()
        finally:
            os.fchdir(self._home)
            os.close(self._home)


_tenancy: _Tenancy | None = None


def _of(token: str) -> _Tenancy:
    if not _tenancy or _tenancy.token != token or _tenancy.ended.is_set():
        raise ClusterError(f"it gave up the run, after {LEASE_SECONDS:g} s without a word from it")
    _tenancy.heard = time.monotonic()
    return _tenancy


async def identify() -> list[str]:
    """Return the digests of the PTL that is loaded, and of the one that tests would load.

    Any PTL may call this, so its name and its answer must stay as they are.
    """
    return [_LOADED, await asyncio.wrap_future(_in_thread(sameness.of_ptl))]


async def admit(token: str, terms: Terms) -> bytes:
    """Begin to serve a run, and return an ``Offer``; None while another run is served."""
    global _tenancy
    if _tenancy and not _tenancy.cleared.done():
        return pickle.dumps(None)
    _tenancy = tenancy = _Tenancy(token)
    offer = asyncio.wrap_future(_in_thread(lambda: tenancy.accept(terms)))
    while not (await asyncio.wait([offer], timeout=_REPORT_SECONDS))[0]:
        tenancy.heard = time.monotonic()
    if offer.exception():
        await release(token)
    return pickle.dumps(offer.result())


async def renew(token: str) -> None:
    """Note that the run is alive."""
    _of(token)


async def step(token: str, number: int, name: str, arguments: dict[str, Any]) -> bytes:
    """Begin a seat's next step; with no name, go on with its last. Return a ``Report``."""
    tenancy = _of(token)
    if number not in tenancy.seats:
        tenancy.seats[number] = _Seat(tenancy.make_cluster)
    if name:
        tenancy.seats[number].begin(name, arguments)
    report = await tenancy.seats[number].report()
    _of(token)  # A test that was killed with the tenancy has no verdict.
    return pickle.dumps(report)


async def end_test(token: str, number: int, kill: bool) -> None:
    """Interrupt or kill a seat's worker process."""
    seat = _of(token).seats.get(number)
    if seat and (worker := seat.worker):
        (worker.kill if kill else worker.interrupt)()


async def release(token: str) -> None:
    """End whatever the run still has here."""
    if (tenancy := _tenancy) and tenancy.token == token:
        tenancy.ended.set()
        await asyncio.wrap_future(tenancy.cleared)
