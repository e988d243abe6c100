"""A Dask scheduler's workers as they come and go, and whether each can serve the run."""

import asyncio
import concurrent.futures
import contextlib
import logging
import os
import pickle
import queue
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from typing import Any

from ptl.lib.core.errors import ClusterError
from ptl.utils.runner.errors import UsageError
from ptl.utils.runner.reports.display import Display
from ptl.utils.runner.schedule.planning import Planned
from ptl.utils.runner.schedule.spread import sameness, station
from ptl.utils.runner.schedule.spread.post import Build, Gone, Post
from ptl.utils.runner.settings import Settings

#: How long a run without ``--timeout`` waits while it has no worker.
_PATIENCE = 600.0
_LOOK_SECONDS, _RETRY_SECONDS, _RENEW_SECONDS, _PARTING_SECONDS = 0.25, 1.0, 5.0, 1.0
_SCHEDULER_SECONDS = 60.0


def _connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError as error:
        raise UsageError(
            f"--dask needs Dask ({error}): install PTL with its extra, pip install '.[dask]'"
        ) from None
    logging.getLogger("distributed.client").setLevel(logging.CRITICAL)  # PTL names what is wrong.
    is_file = os.path.isfile(address)
    if not is_file and ":" not in address:
        raise UsageError(f"--dask {address}: expected tcp://HOST:PORT, or a scheduler file")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of versions of packages that PTL doesn't send
            where = {"scheduler_file" if is_file else "address": address}
            return Client(name="pbs_benchpress", set_as_default=False, **where)
    except OSError as error:
        raise ClusterError(f"no Dask scheduler answers at {address}: {error}") from None
    except Exception as error:
        raise UsageError(f"--dask {address}: {type(error).__name__}: {error}") from None


class Crew:
    """Connects at once. Used by one thread; it has its own for the scheduler and each worker."""

    def __init__(self, settings: Settings, tests: Sequence[Planned], display: Display) -> None:
        assert settings.dask
        self._address, self._display = settings.dask, display
        self._patience = settings.timeout or _PATIENCE
        by_file = {test.case.path: test for test in tests}
        digests = sameness.of_suites(by_file)
        self._terms = station.Terms(settings, list(by_file.values()), os.getcwd(), digests)
        self._ptl = sameness.of_ptl()
        self._build = Build()
        #: The workers that the scheduler lists, once it has.
        self._posts: dict[str, Post] | None = None
        self._admitted: list[Post] = []
        self._arrivals: queue.SimpleQueue[Post] = queue.SimpleQueue()
        self._trouble = ""
        self._alone_since: float | None = None
        self._closed = threading.Event()
        self._client = _connect(self._address)

    def start(self) -> None:
        """Begin to admit workers."""
        threading.Thread(target=self._watch, daemon=True).start()

    def arrivals(self) -> Iterator[Post]:
        """Yield the workers that have been admitted since the last call."""
        while not self._arrivals.empty():
            yield self._arrivals.get()

    def check(self) -> None:
        """While tests are waiting: raise ``ClusterError`` if no worker will come for them."""
        if self._trouble:
            raise ClusterError(self._trouble)
        if self._posts is None:
            return
        posts, admitted = list(self._posts.values()), list(self._admitted)
        if any(not post.ended.done() for post in admitted):
            self._alone_since = None
            return
        # A worker that was lost may be replaced, as its batch job or its nanny starts another.
        if posts and all(post.unfit for post in posts + admitted):
            raise ClusterError(f"no Dask worker can run the tests: {posts[0].ended.result()}")
        if self._alone_since is None:
            self._alone_since = time.monotonic()
            if admitted or not posts:
                self._display.say(f"Waiting up to {self._patience:g} s for a Dask worker")
        if time.monotonic() - self._alone_since > self._patience:
            raise ClusterError(f"{self._address} had no worker to use for {self._patience:g} s")

    def close(self) -> None:
        """Let the workers go. One that doesn't hear this gives the run up by itself."""
        self._closed.set()
        posts = [post for post in (self._posts or {}).values() if not post.ended.done()]
        for post in posts:
            post.end("the run is over")
        partings = [post.tell(station.release, post.token) for post in posts]
        concurrent.futures.wait(partings, _PARTING_SECONDS)
        with contextlib.suppress(Exception):
            self._client.close(timeout=_PARTING_SECONDS)

    def _submit(self, request: Callable[[], Any]) -> Future[Any]:
        """On its own loop the client doesn't block, so that a wait for it can be given up."""

        async def ask() -> Any:
            return await request()

        return asyncio.run_coroutine_threadsafe(ask(), self._client.loop.asyncio_loop)

    def _send(self, address: str, function: Callable[..., Any], arguments: tuple) -> Future[Any]:
        async def run() -> Any:
            return (await self._client.run(function, *arguments, workers=[address]))[address]

        return self._submit(run)

    def _watch(self) -> None:
        while not self._closed.is_set():
            posts = dict(self._posts or {})
            try:
                listed = self._submit(self._client.nthreads).result(_SCHEDULER_SECONDS)
            except Exception:
                self._trouble = f"the Dask scheduler at {self._address} no longer answers"
                for post in posts.values():
                    post.end("its scheduler no longer answers")
                return
            for address in posts.keys() - listed.keys():
                posts.pop(address).end("it has left the scheduler")
            for address in listed:
                # One that is lost and still listed was out of reach, or gave up on a stopped run.
                old = posts.get(address)
                if not old or (old.ended.done() and not old.unfit):
                    posts[address] = post = Post(address, self._send, self._build)
                    threading.Thread(target=self._attend, args=(post, old), daemon=True).start()
            self._posts = posts
            self._closed.wait(_LOOK_SECONDS)

    def _attend(self, post: Post, old: Post | None) -> None:
        def pause(seconds: float) -> None:
            concurrent.futures.wait([post.ended], seconds)
            if self._closed.is_set():  # ``close`` may not have seen this one
                post.end("the run is over")

        try:
            pause(_RETRY_SECONDS if old else 0)
            self._admit(post, pause)
            while True:
                pause(_RENEW_SECONDS)
                post.need(station.renew)
        except Gone as gone:
            if not self._closed.is_set():
                if post.unfit or post in self._admitted:
                    self._display.warn(str(gone))
                post.tell(station.release, post.token)

    def _check_ptl(self, post: Post) -> None:
        try:
            loaded, on_disk = post.call(station.identify)
        except (OSError, Gone):
            raise
        except Exception as error:  # Dask passes on only the text of a failed import.
            raise ClusterError(f"its Python lacks this PTL: {error}") from None
        if on_disk != self._ptl:
            raise ClusterError("its PTL is not the same as this one")
        if loaded != on_disk:
            raise ClusterError("its PTL has changed since it was loaded: restart the worker")

    def _admit(self, post: Post, pause: Callable[[float], None]) -> None:
        try:
            self._check_ptl(post)
            busy = False
            while not (offer := pickle.loads(post.call(station.admit, post.token, self._terms))):
                if not busy:
                    self._display.say(f"Waiting for {post.address}, which serves another run")
                busy = True
                pause(_RETRY_SECONDS)
        except OSError:
            post.end("it does not answer")
        except Exception as error:
            post.end(str(error), unfit=True)
        post.check()
        post.offer = offer
        self._admitted.append(post)
        self._arrivals.put(post)
