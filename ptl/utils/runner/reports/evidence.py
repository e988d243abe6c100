"""The folder of the files that are kept of one try of a test."""

import itertools
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from ptl.utils.runner.errors import UsageError, writing

_BLOCK = 2**16
_HOLE = bytes(_BLOCK)


def numbered(first: Path) -> Iterator[Path]:
    """Yield ``NAME``, ``NAME-2``, ``NAME-3`` and so on."""
    yield first
    yield from (first.with_name(f"{first.name}-{number}") for number in itertools.count(2))


def unused(first: Path) -> Path:
    """Return the first of those names that nothing has."""
    return next(path for path in numbered(first) if not os.path.lexists(path))


def remove(first: Path) -> None:
    """Delete the folders that an earlier run left under these names."""
    for folder in itertools.takewhile(Path.is_dir, numbered(first)):
        with writing(folder):
            shutil.rmtree(folder)


def add(folder: Path, name: str, offset: int, data: bytes) -> None:
    """Write a piece of a file. The zeros that make up much of a core take no room."""
    path = folder / name
    if ".." in Path(name).parts or not path.is_relative_to(folder):
        raise UsageError(f"{name!r} is no name for a file in {folder}")
    # Cores and collected files were root's, and may hold secrets.
    folder.mkdir(mode=0o700, exist_ok=True)
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("r+b" if offset else "wb") as file:
        for start in range(0, len(data), _BLOCK):
            if (block := data[start : start + _BLOCK]) != _HOLE:
                file.seek(offset + start)
                file.write(block)
        file.truncate(offset + len(data))


def copy(source: Path, target: Path) -> None:
    """Copy all the files of one folder into another."""
    for path in filter(Path.is_file, source.rglob("*")):
        name = str(path.relative_to(source))
        with path.open("rb") as file:
            add(target, name, 0, b"")
            while data := file.read(_BLOCK * 128):
                add(target, name, file.tell() - len(data), data)
