"""Finding log files, telling their kind, and streaming them in blocks of whole lines."""

import bz2
import codecs
import gzip
import io
import lzma
import os
import re
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from ptl.lib.formats.logs import parse_stamp
from ptl.lib.formats.text import decode
from ptl.lib.hosts.base import ROOT, Host

SERVER, SCHEDULER, MOM, ACCOUNTING = "server", "scheduler", "mom", "accounting"
#: Where each kind of log is in a PBS_HOME, or in a copy of its logs.
FOLDERS = {
    SERVER: ("server_logs",),
    SCHEDULER: ("sched_logs",),
    MOM: ("mom_logs",),
    ACCOUNTING: ("server_priv/accounting", "accounting"),
}
LONGEST_LINE = 16 * 2**20

_BLOCK = 2**20
_FETCH = 8 * 2**20
_PACKED = re.compile(r"\.(gz|bz2|xz)$")
_DAY = re.compile(rf"\d{{8}}({_PACKED.pattern})?")
_UNPACKERS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZ": bz2.open,
    b"\xfd7": lzma.open,
}
_KINDS = re.compile(
    rb"\n[\d/]{10} [\d:.]+;(?:(?P<accounting>[A-Za-z];)|\w{2,4};(?i:(?P<server>server@|pbs_server)"
    rb"|(?P<scheduler> ?pbs_sched|[^;\n]*;Req;;\w+ Scheduling Cycle)"
    rb"|(?P<mom> *pbs_mom)|(?P<comm>comm@)))"
)


class AnalysisError(Exception):
    """Input that can't be analysed. The message names it and says why."""


class Unended(bytes):
    """A block that is a file's last line, with no newline after it: it may be cut short."""


class _HostFile(io.RawIOBase):
    """A file that only a command can read: it is another host's, or root's."""

    def __init__(self, host: Host, path: str, user: str | None) -> None:
        self._host, self._path, self._user = host, path, user
        self._offset = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        part = [f"skip={self._offset}", f"count={len(buffer)}", "iflag=skip_bytes,count_bytes"]
        result = self._host.run(["dd", f"if={self._path}", "bs=1M", *part], user=self._user)
        if result.rc:
            raise OSError(" ".join(result.err))
        buffer[: len(result.stdout)] = result.stdout
        self._offset += len(result.stdout)
        return len(result.stdout)


@dataclass(frozen=True)
class LogFile:
    """A log, plain or compressed. With no ``host``, this process opens it itself."""

    path: str
    size: int
    host: Host | None = None
    user: str | None = None

    def blocks(self, advance: Callable[[int], object] | None = None) -> Iterator[bytes]:
        """Yield whole lines, each with a newline before it. ``advance`` hears of bytes read."""
        try:
            yield from _whole_lines(self._pieces(advance), self.path)
        except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
            raise _unreadable(self.path, error) from error

    def _pieces(self, advance: Callable[[int], object] | None) -> Iterator[bytes]:
        raw = _HostFile(self.host, self.path, self.user) if self.host else io.FileIO(self.path)
        with io.BufferedReader(raw, _FETCH if self.host else _BLOCK) as stream:
            unpack = _UNPACKERS.get(stream.peek(2)[:2])
            read = (unpack(stream) if unpack else stream).read
            done = 0
            while piece := read(_BLOCK):
                yield piece
                if advance:
                    now = stream.tell() if stream.seekable() else done + len(piece)
                    advance(now - done)
                    done = now

    def head(self) -> bytes:
        """Return the first block, without using up a pipe."""
        return next(self.blocks(), b"") if self.size else b""


def _unreadable(path: str, error: Exception) -> AnalysisError:
    hint = "; read it as root, with --sudo" if isinstance(error, PermissionError) else ""
    return AnalysisError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}{hint}")


def _whole_lines(pieces: Iterable[bytes], path: str) -> Iterator[bytes]:
    rest = b""
    for piece in _unix(pieces):
        data = rest + piece if rest else b"\n" + piece.removeprefix(codecs.BOM_UTF8)
        first_end = data.find(b"\n", 1)
        if (len(data) if first_end < 0 else first_end) - 1 > LONGEST_LINE:
            raise AnalysisError(f"{path} has a line of over {LONGEST_LINE // 2**20} MB")
        cut = data.rfind(b"\n")
        rest = data[cut:]
        if cut:
            yield data[:cut]
    if len(rest) > 1:
        yield Unended(rest)


def _unix(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """Turn CRLF, and a bare CR, into a newline."""
    split = False
    for whole in pieces:
        piece, split = whole.removeprefix(b"\n") if split else whole, whole.endswith(b"\r")
        yield piece.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in piece else piece


def kinds_in(block: bytes) -> list[str]:
    """Return the kinds of log that a block's records come from, the commonest first."""
    counts = Counter(str(match.lastgroup) for match in _KINDS.finditer(block))
    return [kind for kind, _ in counts.most_common()]


@dataclass(frozen=True)
class Finder:
    """Turns paths on a host (None: here) into log files. ``sudo`` reads root's files as root."""

    host: Host | None = None
    sudo: bool = False

    def _list(self, path: str) -> list[LogFile]:
        """Return the file ``path``, or the files directly in that folder; none if it is missing."""
        if self.host is None or self.host.is_local:
            try:
                return _list_here(path)
            except (FileNotFoundError, NotADirectoryError):
                return []
            except OSError as error:
                if not (self.host and self.sudo and isinstance(error, PermissionError)):
                    raise _unreadable(path, error) from error
        assert self.host
        user = ROOT if self.sudo else None
        sizes = self.host.sizes([os.path.join(".", path)], user=user)
        return [LogFile(os.path.normpath(p), size, self.host, user) for p, size in sizes.items()]

    def _in_home(self, path: str, kind: str) -> list[LogFile]:
        return [file for name in FOLDERS[kind] for file in self._logs(os.path.join(path, name))]

    def _logs(self, path: str) -> list[LogFile]:
        """Like ``_list``, but leave out a folder's other files, and compressed copies."""
        files = self._list(path)
        if [os.path.normpath(file.path) for file in files] == [os.path.normpath(path)]:
            return files
        named = {os.path.basename(file.path): file for file in files}
        names = list(filter(_DAY.fullmatch, named)) or [n for n in named if not n.startswith(".")]
        first = {_PACKED.sub("", name): name for name in sorted(names, reverse=True)}
        return [named[name] for name in names if first[_PACKED.sub("", name)] == name]

    def _nothing(self, path: str, what: str) -> AnalysisError:
        if self.host and not self.host.is_local:
            return AnalysisError(f"found no {what} that can be read at {self.host.name}:{path}")
        if os.path.exists(path):
            return AnalysisError(f"{path} holds no {what}")
        return AnalysisError(f"{path}: no such file or folder")

    def files(self, paths: Iterable[str], kind: str | None) -> list[LogFile]:
        """Return the logs at these paths, oldest first. A PBS_HOME stands for those of ``kind``."""
        found: list[LogFile] = []
        for path in paths:
            files = (kind and self._in_home(path, kind)) or self._logs(path)
            if not files:
                raise self._nothing(path, f"{kind} logs" if kind else "files")
            found += files
        return _in_order(found)

    def discover(self, path: str, warn: Callable[[str], object]) -> dict[str, list[LogFile]]:
        """Return the logs in a PBS_HOME, a folder or a file, by kind. Warn of what is left out."""
        found: dict[str, list[LogFile]] = {kind: [] for kind in FOLDERS}
        for kind in FOLDERS:
            try:
                found[kind] = self._in_home(path, kind)
            except AnalysisError as error:
                if kind != ACCOUNTING:
                    raise
                warn(f"warning: left out the accounting logs: {error}")
        if not any(found.values()):
            for file in self._logs(path):
                kinds = kinds_in(file.head())
                if kinds and kinds[0] in found:
                    found[kinds[0]].append(file)
                elif file.size and file.path != path:
                    warn(f"warning: left out {file.path}, which is no log of a known kind")
        found = {kind: files for kind, files in found.items() if any(f.size for f in files)}
        if not found:
            raise self._nothing(path, "server, scheduler, MoM or accounting logs")
        return {kind: _in_order(files) for kind, files in found.items()}


def _list_here(path: str) -> list[LogFile]:
    os.stat(path)
    if os.path.isdir(path):
        paths = [entry.path for entry in os.scandir(path) if entry.is_file()]
    else:
        paths = [path]
    if not all(os.access(name, os.R_OK) for name in paths):
        raise PermissionError("Permission denied")
    return [LogFile(name, os.path.getsize(name)) for name in paths]


def _in_order(files: list[LogFile]) -> list[LogFile]:
    """Sort files by the day in their names, or else by their first stamps. Drop repeats."""
    files = list({os.path.realpath(file.path): file for file in files}.values())
    if len(files) == 1 or all(_DAY.fullmatch(os.path.basename(file.path)) for file in files):
        return sorted(files, key=lambda file: (os.path.basename(file.path), file.path))
    # Pipes can't be looked into, and stay in the order given.
    return sorted(files, key=lambda file: (_first_time(file), file.path if file.size else ""))


def _first_time(file: LogFile) -> float:
    stamps = filter(None, map(parse_stamp, decode(file.head()).split("\n")))
    return next((stamp[0] for stamp in stamps), 0.0)
