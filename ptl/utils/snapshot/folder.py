"""``Folder``: a snapshot that is being written, and its packing."""

import gzip
import itertools
import os
import tarfile
import time
from pathlib import Path

from ptl.lib.core.snapshots import LEFT_OUT_PATH
from ptl.lib.formats.text import encode


def new_name() -> str:
    """Return the name of a snapshot that is taken now."""
    return time.strftime("snapshot_%Y%m%d_%H_%M_%S")


def unused(parent: Path, name: str) -> Path:
    """Return a path for a snapshot, such that neither it nor its archive exists."""
    paths = (parent / (name if n == 1 else f"{name}_{n}") for n in itertools.count(1))
    return next(path for path in paths if not (path.exists() or Path(f"{path}.tgz").exists()))


def create_private(path: Path) -> int:
    """Make a file that only the caller, or the user of ``sudo``, can read. Return it open."""
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    if os.geteuid() == 0 and os.environ.get("SUDO_UID", "").isdecimal():
        os.fchown(descriptor, int(os.environ["SUDO_UID"]), -1)
    return descriptor


def _anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    member.mtime = int(member.mtime)
    return member


def pack(folder: Path, archive: Path, name: str) -> None:
    """Write a new archive that holds the folder as ``name``, and names no owner."""
    with open(create_private(archive), "wb") as file:
        try:
            with (
                gzip.GzipFile("", "wb", 6, file) as packed,
                tarfile.open(fileobj=packed, mode="w") as tar,
            ):
                tar.add(folder, name, filter=_anonymous)
            file.flush()
        except BaseException:
            archive.unlink()
            raise


class Folder:
    """A new folder that only its owner can enter, and the list of what it lacks."""

    def __init__(self, path: Path) -> None:
        self.path = path
        path.mkdir(mode=0o700)
        #: Each path or thing that is missing, with the reason.
        self.left_out: list[str] = []

    def write(self, name: str, data: bytes, mode: int = 0o644) -> None:
        """Put a file in, making the folders above it."""
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
        path.chmod(mode & 0o755 | 0o600)

    def leave_out(self, name: str, reason: str) -> None:
        """Note that something is missing."""
        line = " ".join(f"{name}: {reason}".split())
        if line not in self.left_out:
            self.left_out.append(line)

    def list_left_out(self) -> None:
        """Write that list into the snapshot, if there is anything in it."""
        if self.left_out:
            self.write(LEFT_OUT_PATH, encode("".join(f"{line}\n" for line in self.left_out)))
