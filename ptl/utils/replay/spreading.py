"""Playing scenarios on Dask's workers, with their news coming back as it would from here."""

import contextlib
import logging
import os
import pickle
import time
import uuid
import warnings
from collections.abc import Callable, Iterator
from typing import Any

from ptl import __version__
from ptl.utils.replay import playing
from ptl.utils.replay.orders import FAILED, News, ReplayError
from ptl.utils.replay.playing import Play
from ptl.utils.replay.report.run import CRASHED, INTERRUPTED
from ptl.utils.replay.running import Player

_LOOK_SECONDS = 0.5
_CONNECT_SECONDS = 30


@contextlib.contextmanager
def dask_player(address: str) -> Iterator[Player]:
    """Connect to a scheduler, at an address or by its file."""
    try:
        from distributed import Client
    except ImportError as error:
        raise ReplayError(
            f"--dask needs Dask ({error}): install PTL with its extra, pip install '.[dask]'"
        ) from None
    logging.getLogger("distributed.client").setLevel(logging.CRITICAL)
    if not (is_file := os.path.isfile(address)) and ":" not in address:
        raise ReplayError(f"--dask {address}: expected tcp://HOST:PORT, or a scheduler file")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of versions of packages that PTL doesn't send
            where = {"scheduler_file" if is_file else "address": address}
            client = Client(name="pbs_replay", timeout=_CONNECT_SECONDS, **where)
    except Exception as error:
        raise ReplayError(f"--dask {address}: {error}") from None
    with client:
        yield lambda play, stopped: _from_afar(client, play, stopped)


def _from_afar(client: Any, play: Play, stopped: Callable[[], bool]) -> Iterator[News]:
    from distributed import Queue

    name, began = f"pbs_replay-{uuid.uuid4().hex}", False
    inbox = Queue(name, client=client)
    task = client.submit(_serve, __version__, pickle.dumps(play), name, key=name)
    try:
        while not stopped():
            over = task.done()
            for parcel in inbox.get(batch=True):
                if not parcel and began:
                    raise ConnectionError("its worker was lost")  # and Dask has begun it afresh
                began = True
                for news in pickle.loads(parcel) if parcel else ():
                    yield news
                    if news.status:
                        return
            if over:
                task.result()
            time.sleep(_LOOK_SECONDS)
        yield News(status=INTERRUPTED, detail="It was interrupted.")
    except Exception as error:
        yield News(status=CRASHED if began else FAILED, detail=f"On Dask: {error}")
    finally:
        client.cancel(task)


def _serve(version: str, play: bytes, name: str) -> None:
    """On a worker: play, and post the news, until the task is no longer wanted."""
    from distributed import Queue, get_client, get_worker

    if version != __version__:
        raise ReplayError(f"a worker has PTL {__version__}, not {version}")
    outbox, task = Queue(name, client=get_client()), get_worker().state.tasks[name]
    outbox.put(b"")
    parcel, posted = [], time.monotonic()
    for news in playing.play(pickle.loads(play), lambda: task.state != "executing"):
        parcel.append(news)
        if news.status or time.monotonic() > posted + _LOOK_SECONDS:
            outbox.put(pickle.dumps(parcel))
            parcel, posted = [], time.monotonic()
