"""A test's evidence on its way from a worker to the runner, in parcels of a bounded size."""

import base64
import zlib
from collections.abc import Iterable, Iterator

from ptl.lib.cluster.cluster import Cluster
from ptl.lib.cluster.keeping import Piece
from ptl.lib.cluster.process.daemon import Daemon
from ptl.lib.core.errors import ClusterError, NotModelled, PtlException
from ptl.lib.hosts import copying
from ptl.utils.runner.worker.channel import Message


class Packer:
    """In a worker. Each parcel has ``pieces``, ``troubles``, the globs ``matched`` and ``last``."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._keeping = cluster.watch.keeping
        self._pieces: Iterator[Piece] = iter(())

    def pack(self, wanted: Message | None) -> Message:
        """Return the first parcel of what is ``wanted``, or else the next one."""
        self._troubles: list[str] = []
        self._matched: list[str] = []
        crashes: list[str] = []
        pieces, held = [], 0
        with self._cluster.context.run.doing("clean-up"):
            if wanted:
                if wanted["unwatched_since"]:
                    crashes = self._cluster.watch.crashes_since(wanted["unwatched_since"])
                self._pieces = self._gather(wanted["logs"], wanted["globs"])
            while held < copying.PIECE and (piece := next(self._pieces, None)):
                name, offset, data = piece
                held += len(data)
                pieces.append([name, offset, base64.b64encode(zlib.compress(data, 1)).decode()])
        news = {"troubles": self._troubles, "matched": self._matched, "crashes": crashes}
        return {"pieces": pieces, "last": held < copying.PIECE, **news}

    def _gather(self, logs: bool, globs: list[str]) -> Iterator[Piece]:
        """A file that can't be read costs only itself."""
        keeping = self._keeping
        sources: list[Iterable[Piece]] = []
        if logs:
            sources += [*map(keeping.logs, self._cluster.daemons.every()), *keeping.added()]
        sources += [self._matches(daemon, glob) for daemon in keeping.homes() for glob in globs]
        for source in sources:
            try:
                yield from source
            except (OSError, ClusterError, NotModelled, PtlException) as error:
                self._troubles.append(str(error))

    def _matches(self, daemon: Daemon, glob: str) -> Iterator[Piece]:
        if sizes := copying.find(daemon.host, glob, daemon.conf["PBS_HOME"]):
            self._matched.append(glob)
            yield from self._keeping.copies(daemon, sizes)


def unpack(parcel: Message) -> Iterator[Piece]:
    """In the runner: yield a parcel's pieces."""
    for name, offset, data in parcel["pieces"]:
        yield name, offset, zlib.decompress(base64.b64decode(data))
