"""``Keeping``: the files to take out of the cluster after a test, laid out as in ``PBS_HOME``."""

import collections
import os
from collections.abc import Iterable, Iterator

from ptl.lib.cluster.logs import LogView
from ptl.lib.cluster.process.daemon import Daemon
from ptl.lib.cluster.process.daemons import Daemons
from ptl.lib.formats.logs import day_name
from ptl.lib.formats.text import encode
from ptl.lib.hosts import copying
from ptl.lib.hosts.base import Host

#: A file's name in the evidence, an offset in it, and the bytes from there.
Piece = tuple[str, int, bytes]
#: In a host's folder: what is not from ``PBS_HOME``, under its whole path.
_ELSEWHERE = "files"


class Keeping:
    """Knows what a test has left that is worth keeping, until that has been taken."""

    def __init__(self, daemons: Daemons) -> None:
        self._daemons = daemons
        self._files: list[tuple[Daemon, str, int]] = []
        self._texts: list[tuple[str, str]] = []

    def add_file(self, daemon: Daemon, path: str, size: int) -> None:
        """Keep a file of a daemon's host with the next evidence."""
        self._files.append((daemon, path, size))

    def add_text(self, daemon: Daemon, path: str, text: str) -> None:
        """Keep a text with the next evidence, as if the daemon's host had it at this path."""
        self.add_named(self._name(daemon, path), text)

    def add_named(self, name: str, text: str) -> None:
        """Keep a text with the next evidence, under this name."""
        self._texts.append((name, text))

    def homes(self) -> list[Daemon]:
        """Return a daemon of each ``PBS_HOME``."""
        homes: dict[tuple[Host, str], Daemon] = {}
        for daemon in self._daemons.every():
            homes.setdefault((daemon.host, daemon.home("")), daemon)
        return list(homes.values())

    def _name(self, daemon: Daemon, path: str) -> str:
        """A host has a folder, and ``HOST-2`` is for a second ``PBS_HOME`` on it."""
        home, path = daemon.home(""), os.path.normpath(path)
        homes = [each.home("") for each in self.homes() if each.host is daemon.host]
        number = homes.index(home) + 1 if home in homes else 1
        inside = os.path.relpath(path, home)
        place = f"{_ELSEWHERE}/{path.lstrip('/')}" if inside.startswith("../") else inside
        return f"{daemon.shortname}{f'-{number}' * (number > 1)}/{place}"

    def logs(self, daemon: Daemon) -> Iterator[Piece]:
        """Yield this test's part of a daemon's logs."""
        yield from self._log(daemon, daemon.log)
        if daemon.kind == "server":
            yield from self._log(daemon, daemon.accounting)

    def _log(self, daemon: Daemon, log: LogView) -> Iterator[Piece]:
        lines, days = log.fresh(), collections.defaultdict(list)
        first = next((line.time for line in lines if line.time), 0.0)
        for line in lines:
            days[day_name(line.time or first)].append(f"{line.text}\n")
        for day, texts in days.items():
            yield self._name(daemon, f"{log.path}/{day}"), 0, encode("".join(texts))

    def added(self) -> list[Iterable[Piece]]:
        """Return the pieces of each text and file that has been added, and forget them."""
        texts, files, self._texts, self._files = self._texts, self._files, [], []
        return [
            [(name, 0, encode(text)) for name, text in texts],
            *(self.copies(daemon, {path: size}) for daemon, path, size in files),
        ]

    def copies(self, daemon: Daemon, sizes: dict[str, int]) -> Iterator[Piece]:
        """Yield these files of a daemon's host."""
        for path, offset, data in copying.pieces(daemon.host, sizes):
            yield self._name(daemon, path), offset, data
