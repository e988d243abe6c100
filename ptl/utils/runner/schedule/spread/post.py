"""The caller's handle on one Dask worker, and stand-ins for what a bench has there."""

import concurrent.futures
import contextlib
import pickle
import secrets
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from ptl.lib.core.errors import ClusterError
from ptl.utils.clusters.base import Cluster
from ptl.utils.runner.errors import UsageError
from ptl.utils.runner.results.model import Run
from ptl.utils.runner.schedule.planning import Venue
from ptl.utils.runner.schedule.remote import Handle
from ptl.utils.runner.schedule.spread import station
from ptl.utils.runner.worker.channel import Message

#: Has Dask call a function, with arguments, in the worker at an address.
Send = Callable[[str, Callable[..., Any], tuple[Any, ...]], Future[Any]]


class Gone(Exception):
    """The Dask worker is of no more use. A bench would take a ``ClusterError`` for a verdict."""


class Build:
    """The one PBS that a run's results speak of: that of the first cluster to be ready."""

    def __init__(self) -> None:
        self._first: dict[str, tuple[str, str]] = {}

    def check(self, address: str, opened: Message) -> None:
        """Raise ``ClusterError`` if a worker process has found another."""
        found = Run(product_version=opened["product_version"], machines=opened["machines"]).build
        for key in ("version", "hash"):
            if key in found:
                value, owner = self._first.setdefault(key, (found[key], address))
                if value != found[key]:
                    raise ClusterError(f"its PBS has the {key} {found[key]}, and {owner}'s {value}")


class Post:
    """Safe to use from several threads."""

    #: What the worker has for the run, once it is admitted.
    offer: station.Offer

    def __init__(self, address: str, send: Send, build: Build) -> None:
        self.address = address
        self.build = build
        self.token = secrets.token_hex(8)
        #: Why it is of no more use, once it isn't; and whether it is there all the same.
        self.ended: Future[str] = Future()
        self.unfit = False
        #: Its machine's load average, when last heard from.
        self.load: float | None = None
        #: Whether it has been given a test.
        self.has_tested = False
        self._send = send
        self._lock = threading.Lock()

    def end(self, why: str, unfit: bool = False) -> None:
        """Use the worker no more. The first reason stands."""
        with self._lock:
            if not self.ended.done():
                self.unfit = unfit
                self.ended.set_result(why)

    def check(self) -> None:
        """Raise ``Gone`` if it is."""
        if self.ended.done():
            what = "is left out" if self.unfit else "was lost"
            raise Gone(f"the Dask worker {self.address} {what}: {self.ended.result()}")

    def tell(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        """Have one of the station's functions called, and don't wait."""
        return self._send(self.address, function, arguments)

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Return what it returns, or raise what it or Dask raises, or ``Gone``."""
        self.check()
        answer = self.tell(function, *arguments)
        concurrent.futures.wait([answer, self.ended], None, concurrent.futures.FIRST_COMPLETED)
        if not answer.done():
            answer.cancel()
            self.check()
        return answer.result()

    def need(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Make a call for the admitted run. If that fails, the worker is lost."""
        try:
            return self.call(function, self.token, *arguments)
        except Exception as error:
            self.end(str(error) if isinstance(error, ClusterError) else "it does not answer")
            self.check()


class Seat:
    """A bench's place at a Dask worker. It makes the bench's clusters, and is its ``Handle``."""

    def __init__(self, post: Post, number: int) -> None:
        self._post, self._number = post, number
        #: How the cluster had ended by itself, as of the last step.
        self.death = ""

    def step(self, name: str, output: Callable[[bytes], object] = len, /, **arguments: Any) -> Any:
        """Have the station's seat take a step, and wait for its end."""
        while True:
            report = pickle.loads(self._post.need(station.step, self._number, name, arguments))
            self._post.load = report.load
            output(report.log)
            if report.done:
                break
            name, arguments = "", {}
        self.death = report.death
        # A suite that doesn't import there, or a full disk, is that machine's trouble.
        if isinstance(report.error, UsageError | OSError):
            self._post.end(str(report.error), unfit=True)
            self._post.check()
        if report.error:
            raise report.error
        return report.value

    def make_cluster(self, venue: Venue) -> Cluster:
        """Return a cluster that will start there."""
        return _FarCluster(self, venue)

    def start_worker(self, cluster: Cluster, post_mortem: bool, patience: float) -> Handle:
        """Start a worker process on that cluster."""
        self.step("launch", patience=patience)
        return self

    def ask(self, do: str, output: Callable[[bytes], None], **arguments: Any) -> Message:
        self._post.has_tested |= do == "run"
        try:
            answer = self.step("ask", output, do=do, arguments=arguments)
        except Gone as gone:
            if do == "close":
                return {}
            if do == "parcel":  # The verdict is in, and stands.
                raise ClusterError(str(gone)) from None
            output(f"\npbs_benchpress: {gone}\n".encode(errors="backslashreplace"))
            raise
        if do == "open":
            try:
                self._post.build.check(self._post.address, answer)
            except ClusterError as error:
                self._post.end(str(error), unfit=True)
                self._post.check()
        return answer

    def interrupt(self) -> None:
        self._post.tell(station.end_test, self._post.token, self._number, False)

    def kill(self) -> None:
        self._post.tell(station.end_test, self._post.token, self._number, True)

    def dispose(self) -> None:
        with contextlib.suppress(Gone):
            self.step("dispose")


class _FarCluster(Cluster):
    def __init__(self, seat: Seat, venue: Venue) -> None:
        super().__init__(venue.topology)
        self._seat, self._venue = seat, venue

    def start(self) -> None:
        self._seat.step("start", venue=self._venue)

    def stop(self) -> None:
        with contextlib.suppress(Gone):
            self._seat.step("stop")

    def death(self) -> str:
        return self._seat.death
