"""What a private host sees of the machine's files.

Its root is an overlay of the machine's. Every change goes to a tmpfs that exists only in the
host's mount namespace, so it is gone with the host's last process.
"""

from __future__ import annotations

import os
import shlex
import stat
from collections.abc import Iterable
from pathlib import Path

import psutil

from ptl.lib.cluster.clock import SHARED

#: Folders that start empty, and their modes.
_FRESH = {
    Path("/tmp"): "1777",
    Path("/var/tmp"): "1777",
    Path("/run"): "755",
    Path("/home"): "755",
    Path("/root"): "700",
}
_SYSTEM = ("/usr", "/usr/local", "/etc", "/var", "/opt")
_SPOOL = Path("/var/spool")
_OPEN = stat.S_IROTH | stat.S_IXOTH

_PRELUDE = """
mount -n -t tmpfs -o mode=755 ptl "$scratch"
root=$scratch/root count=0
overlay() {
    count=$((count + 1))
    local upper=$scratch/$count/upper work=$scratch/$count/work
    mkdir -p "$upper" "$work" "$root$2"
    chmod --reference="$1" "$upper"
    cd "$1"
    mount -n -t overlay -o "lowerdir=.,upperdir=$upper,workdir=$work,redirect_dir=on" ptl "$root$2"
}
fresh() { mount -n -t tmpfs -o "mode=$2,X-mount.mkdir" ptl "$root$1"; }
overlay / /
fresh /dev 755
cp -a /dev/{null,zero,full,random,urandom,tty,fd,stdin,stdout,stderr} "$root/dev"
mkdir -m 1777 "$root/dev/shm"
ln -s pts/ptmx "$root/dev/ptmx"
mount -n -t devpts -o newinstance,ptmxmode=666,mode=620,gid=5,X-mount.mkdir ptl "$root/dev/pts"
mount -n -t sysfs -o ro ptl "$root/sys"
mount -n -t proc ptl "$root/proc"
mount -n --bind -o ro "$root/proc/sys" "$root/proc/sys"
"""
_SWITCH = """
cd "$root"
pivot_root . .
umount -n -l .
cd /
"""


def _line(*words: object) -> str:
    return shlex.join(map(str, words))


def _nearest(path: Path, folders: Iterable[Path]) -> Path:
    return max((each for each in folders if path.is_relative_to(each)), key=lambda p: len(p.parts))


def _shut(path: Path) -> bool:
    return path.stat().st_mode & _OPEN != _OPEN


def _folders(paths: Iterable[str]) -> set[Path]:
    """Return the folders among these paths, and where they lead."""
    present = [path for path in paths if os.path.isdir(path)]
    return {Path(form(path)) for path in present for form in (os.path.abspath, os.path.realpath)}


def _layout(wanted: set[Path], spool: Path | None) -> list[str]:
    """Return the mounts that empty the fresh folders, and show the wanted ones all the same."""
    mounts = [Path("/"), *(Path(part.mountpoint) for part in psutil.disk_partitions(all=True))]
    # What each mount in the host shows: one of the machine's file systems, or nothing.
    showing: dict[Path, Path | None] = {Path("/"): Path("/")}
    lines = []
    for path in sorted({*wanted, *_FRESH, _SPOOL}):
        source = _nearest(path.resolve(), mounts)
        current = showing[_nearest(path, showing)]
        if path == _SPOOL:
            lines.append(_line("overlay", spool, path) if spool else _line("fresh", path, 755))
            showing[path] = None
        elif path not in wanted:
            lines.append(_line("fresh", path, _FRESH[path]))
            showing[path] = None
        elif current is None or (current != source and path == path.resolve()):
            lines.append(_line("overlay", path, path))
            showing[path] = source
    return lines


def _openings(visible: set[Path]) -> list[str]:
    """Return the commands that let every user read these folders, within the host."""
    shut = {each for path in visible for each in (path, *path.parents) if _shut(each)}
    lines = [_line("chmod", "o+rx", *sorted(shut))] if shut else []
    unreadable = ["!", "-type", "l", "!", "-perm", "-o=r", "-exec", "chmod", "o+rX", "{}", "+"]
    if shallow := sorted(visible):
        lines.append(_line("find", *shallow, "-maxdepth", 1, "-name", "*.py", *unreadable))
    # A folder that is itself shut was probably filled under a strict umask.
    if deep := sorted(shut & visible - {*_FRESH, Path.home()}):
        lines.append(
            _line("find", *deep, "-mindepth", 1, "-name", ".*", "-prune", "-o", *unreadable)
        )
    return lines


def view_script(
    scratch: Path, spool: Path | None, visible: Iterable[str], shared: Path | None = None
) -> str:
    """Return the bash commands that give a new mount namespace a host's files.

    ``scratch`` is an empty folder. ``/var/spool`` starts as a copy of ``spool``, or empty.
    Every user can read the ``visible`` folders, wherever they are. The folder ``shared``
    shows at ``/run/ptl``.
    """
    shown = _folders(visible)
    return "\n".join(
        [
            f"scratch={_line(scratch)}",
            _PRELUDE,
            *_layout(shown | _folders(_SYSTEM), spool),
            "fresh /root/.ssh 700",
            f'mount -n --bind -o X-mount.mkdir {_line(shared)} "$root{SHARED}"' if shared else "",
            _SWITCH,
            *_openings(shown),
        ]
    )
