"""Bringing back what a command has written in the current folder, before its cluster ends."""

import contextlib
import os
import stat
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from ptl.lib.core.caller import as_caller
from ptl.lib.core.errors import ClusterError
from ptl.lib.formats.text import decode, encode
from ptl.utils.clusters.lab.handle import Lab

_MARK = "/dev/shm/.ptl-began"
# Files are dated by a clock that ticks slowly, so the command must begin on a later tick.
_BEGIN = f"touch {_MARK}; until touch {_MARK}-now; [[ {_MARK}-now -nt {_MARK} ]]; do :; done"
_CHANGED = rf"""cd "$1"; find . -ignore_readdir_race -xdev -mindepth 1 -type f,d,l -cnewer {_MARK} \
    -printf '%C@ %p\0'"""


def _is_news(path: Path, changed: float) -> bool:
    """A host also sees what is written on the machine meanwhile, such as the command's output."""
    with contextlib.suppress(FileNotFoundError, NotADirectoryError):
        ours = path.lstat()
        return not stat.S_ISDIR(ours.st_mode) and ours.st_ctime < changed - 1e-6
    return True


@contextlib.contextmanager
def changes(lab: Lab, host: str, folder: Path) -> Iterator[None]:
    """After the block, copy to the machine what it has made or changed in a host's folder."""
    lab.run(host, _BEGIN)
    yield
    rows = (row.partition(" ") for row in lab.run(host, _CHANGED, folder).split("\0") if row)
    names = [name for changed, _, name in rows if _is_news(folder / name, float(changed))]
    if not names:
        return
    pack = ["tar", "-C", str(folder), "-c", "--format=posix", "--no-recursion", "--null", "-T-"]
    with tempfile.TemporaryFile() as listing:
        listing.write(encode("".join(f"{name}\0" for name in names)))
        listing.seek(0)
        with subprocess.Popen(
            lab.command(host, pack), stdin=listing, stdout=subprocess.PIPE, env={"PATH": lab.path}
        ) as packing:
            unpacked = subprocess.run(
                ["tar", "-x", "-f-", "--no-same-owner"],
                stdin=packing.stdout,
                stderr=subprocess.PIPE,
                cwd=folder,
                **as_caller(),
            )
    if unpacked.returncode or packing.returncode:
        said = decode(unpacked.stderr).strip()
        raise ClusterError(f"Not all that the command wrote was copied to {os.curdir}: {said}")
