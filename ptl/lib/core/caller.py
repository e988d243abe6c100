"""After ``sudo``, what a command makes belongs to the user who called it."""

import atexit
import contextlib
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any


def _caller() -> tuple[int, int] | None:
    uid, gid = (os.environ.get(f"SUDO_{kind}", "") for kind in ("UID", "GID"))
    return (
        (int(uid), int(gid)) if os.geteuid() == 0 and uid.isdecimal() and gid.isdecimal() else None
    )


def as_caller() -> dict[str, Any]:
    """Return the options of ``Popen`` with which a command runs as the caller."""
    if not (caller := _caller()):
        return {}
    groups = os.getgrouplist(os.environ.get("SUDO_USER", ""), caller[1])
    return {"user": caller[0], "group": caller[1], "extra_groups": groups}


def _inode(path: Path) -> int | None:
    with contextlib.suppress(OSError):
        return path.lstat().st_ino
    return None


def _give(paths: Iterable[Path], caller: tuple[int, int]) -> None:
    for path in paths:
        with contextlib.suppress(OSError):  # NFS may not let root do so
            os.lchown(path, *caller)


@contextlib.contextmanager
def making(path: str | os.PathLike[str]) -> Iterator[None]:
    """Give the caller a file or folder that the block makes or replaces, and new folders above it.

    A new folder goes with all that is in it. What was there before keeps its owner.
    """
    if not (caller := _caller()):
        yield
        return
    target = Path(os.path.realpath(path))
    before = _inode(target)
    missing = [folder for folder in target.parents if _inode(folder) is None]
    try:
        yield
    finally:
        _give(missing, caller)
        if _inode(target) not in (before, None):
            _give([target, *target.rglob("*")], caller)


def as_called(command: Sequence[str]) -> list[str]:
    """Return one of PTL's commands as the caller must type it: sudo has a PATH of its own."""
    program, *args = command
    start = ["sudo", sys.executable, "-m", f"ptl.bin.{program}"] if _caller() else [program]
    return [*start, *args]


def guard_bytecode() -> None:
    """Leave no ``__pycache__`` of root's among the caller's files: other processes write none."""
    if _caller():
        os.environ["PYTHONDONTWRITEBYTECODE"] = "1"
        atexit.register(return_bytecode)


def return_bytecode() -> None:
    """Give the caller the ``__pycache__`` that importing has left beside the caller's own files."""
    if not (caller := _caller()):
        return
    for module in list(sys.modules.values()):
        with contextlib.suppress(AttributeError, OSError, TypeError):
            source, cached = Path(module.__spec__.origin), Path(module.__spec__.cached)  # type: ignore[union-attr,arg-type]
            if cached.parent.parent == source.parent and source.parent.stat().st_uid == caller[0]:
                _give([cached.parent, cached], caller)
