"""Reading a snapshot's files, from its folder or its archive. Nothing is unpacked to disk."""

import gzip
import lzma
import os
import tarfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO

from ptl.lib.core.snapshots import CTIME_PATH, PBS_CONF_PATH, QSTAT_BF_PATH

#: The largest file that is read, in bytes.
LARGEST = 2 << 30
_MARKS = (PBS_CONF_PATH, CTIME_PATH, QSTAT_BF_PATH)
_DAMAGED = (tarfile.TarError, EOFError, zlib.error, lzma.LZMAError, gzip.BadGzipFile)

#: A snapshot's folder or archive, or an archive that is open.
Source = str | os.PathLike[str] | IO[bytes]
_Entry = tuple[str, int, Callable[[], bytes]]


def _in_folder(top: Path) -> Iterator[_Entry]:
    def refuse(error: OSError) -> None:
        raise error

    for folder, below, names in os.walk(top, onerror=refuse):
        below.sort()
        for path in (Path(folder, name) for name in sorted(names)):
            if path.is_file():
                yield str(path.relative_to(top)), path.stat().st_size, path.read_bytes


def _in_archive(stream: IO[bytes]) -> Iterator[_Entry]:
    with tarfile.open(fileobj=stream, mode="r:*") as archive:
        top = None
        for member in archive:
            parts = [part for part in PurePosixPath(member.name).parts if part != "/"]
            if member.isfile() and len(parts) > 1 and ".." not in parts:
                if parts[0] != (top := top or parts[0]):
                    raise ValueError("an archive must hold one snapshot, in one folder")
                content = archive.extractfile(member)
                assert content
                yield "/".join(parts[1:]), member.size, content.read
        # tarfile takes a bad or missing header for the end, and stops short of the checksum.
        rest = iter(partial(archive.fileobj.read, 1 << 20), b"")
        if {any(piece) for piece in rest} != {False}:
            raise tarfile.ReadError("it does not end in zeros")


def _entries(source: Source) -> Iterator[_Entry]:
    if not isinstance(source, str | os.PathLike):
        source.seek(0)
        yield from _in_archive(source)
    elif os.path.isdir(source):
        yield from _in_folder(Path(source))
    else:
        with open(source, "rb") as stream:
            yield from _in_archive(stream)


def members(source: Source, wanted: Callable[[str], object]) -> Iterator[tuple[str, bytes]]:
    """Yield the path within the snapshot, and the content, of each file that is wanted.

    Raises ``ValueError`` for what is not a snapshot, and ``OSError`` for what can't be read.
    """
    title = source if isinstance(source, str | os.PathLike) else "the archive"
    marked = False
    if os.path.isdir(str(title)) and not any(Path(title, mark).exists() for mark in _MARKS):
        raise ValueError(f"{title} is not a snapshot: it has no {PBS_CONF_PATH}")
    try:
        for name, size, read in _entries(source):
            marked |= name in _MARKS
            if wanted(name):
                if size > LARGEST:
                    raise ValueError(f"{title}: {name} is larger than {LARGEST >> 30} GB")
                yield name, read()
    except _DAMAGED:
        raise ValueError(f"{title} is not a tar archive, or is damaged") from None
    if not marked:
        raise ValueError(f"{title} is not a snapshot: it has no {PBS_CONF_PATH}")
