"""What a private host sees of the machine's files.

Its root is an overlay of the machine's. Every change goes to a tmpfs that exists only in the
host's mount namespace, so it is gone with the host's last process.

An ordinary user may not overlay a folder that has a mount below it, so their host is pieced
together from the folders that have none. Nor can their overlay change what is somebody else's, so
what must be changed is copied, or its folder is made anew in the upper layer.
"""

from __future__ import annotations

import contextlib
import os
import shlex
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path

import psutil

from ptl.lib.cluster.clock import SHARED
from ptl.utils.clusters.private import mounts, rootless

_ROOT, _SPOOL = Path("/"), Path("/var/spool")
#: Folders that start empty, and their modes.
_FRESH = {
    Path("/tmp"): "1777",
    Path("/var/tmp"): "1777",
    Path("/var/mail"): "755",
    _SPOOL: "755",
    Path("/run"): "755",
    Path("/home"): "755",
    Path("/root"): "700",
}
_SYSTEM = ("/usr", "/usr/local", "/etc", "/var", "/opt")
_KERNEL = {Path("/dev"), Path("/proc"), Path("/sys")}
#: Folders that root must own with all that they hold: for tests, for sudo, and for sshd.
_ROOTS_OWN = (
    "/etc",
    *("/usr/libexec/sudo", "/usr/lib/sudo"),
    *("/usr/share/empty.sshd", "/var/empty/sshd", "/var/lib/empty"),
)
_OPEN = stat.S_IROTH | stat.S_IXOTH


def _line(*words: object) -> str:
    return shlex.join(map(str, words))


def _nearest(path: Path, folders: Iterable[Path]) -> Path:
    return max((each for each in folders if path.is_relative_to(each)), key=lambda p: len(p.parts))


def _shut(path: Path) -> bool:
    return path.stat().st_mode & _OPEN != _OPEN


def _foreign(path: Path) -> bool:
    """Return whether its owner or group has no number in the host."""
    status = path.stat()
    return rootless.needed() and (status.st_uid, status.st_gid) != (os.geteuid(), os.getegid())


def _folders(paths: Iterable[str]) -> set[Path]:
    """Return the folders among these paths, and where they lead."""
    present = [path for path in paths if os.path.isdir(path)]
    return {Path(form(path)) for path in present for form in (os.path.abspath, os.path.realpath)}


def _subfolders(folder: Path) -> list[Path]:
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        found = [Path(each.path) for each in entries if each.is_dir(follow_symlinks=False)]
        return sorted(path for path in found if os.access(path, os.X_OK))
    return []


def _strict(visible: set[Path]) -> set[Path]:
    """Return the folders that are themselves shut: probably filled under a strict umask."""
    return set(filter(_shut, visible)) - {*_FRESH, *_folders([str(Path.home())])}


class _Layout:
    """The mounts that empty the fresh folders, and show the wanted ones all the same."""

    def __init__(self, visible: set[Path], owned: set[Path]) -> None:
        system = _folders(_SYSTEM)
        self._mounts = {_ROOT, *(Path(p.mountpoint) for p in psutil.disk_partitions(all=True))}
        self._owned = (owned - system) | _folders(_ROOTS_OWN if rootless.needed() else ())
        #: The folders that are of no use unless all that they hold can be changed.
        self._whole = self._owned | _strict(visible)
        self._wanted = visible | system | self._owned
        self._fresh = {path for path in _FRESH if path not in self._wanted or path == _SPOOL}
        self._shut = {each for path in visible for each in path.parents if _shut(each)}
        #: The folders in which the host's root must be able to make and replace files.
        self._writable: set[Path] = set()
        if rootless.needed():
            near = [each for path in system for each in _subfolders(path)]
            self._writable = {
                each for path in (*self._wanted, *near) for each in (path, *path.parents)
            }
        self._copied: list[Path] = []

    def root(self) -> list[str]:
        """Return the commands that make the root folder and ``/dev``."""
        if not rootless.needed():
            return [mounts.PRIVILEGED]
        return [mounts.UNPRIVILEGED, *self._pieces(_ROOT), mounts.LENT_DEVICES]

    def folders(self) -> Iterator[str]:
        """Yield the commands for the rest."""
        # What each mount in the host shows: one of the machine's file systems, or nothing.
        showing: dict[Path, Path | None] = {_ROOT: _ROOT}
        for path in sorted({*self._wanted, *self._shut, *self._fresh}):
            source = _nearest(path.resolve(), self._mounts)
            current = showing[_nearest(path, showing)]
            direct = path == path.resolve()
            if path in self._fresh:
                yield _line("fresh", path, _FRESH[path])
                showing[path] = None
            elif path not in self._wanted:
                if direct and current == source:
                    yield f'[[ -w "$root"{_line(path)} ]] || {_line("frame", path)}'
            elif current is None or (direct and (current != source or self._must_copy(path))):
                yield from self._pieces(path)
                showing[path] = source
            elif direct and path != _ROOT:
                # It is in sight already, unless a folder above it could be only lent, or not read.
                show = "\n".join(self._pieces(path))
                yield f'[[ -w "$root"{_line(path)} ]] || {{\n{show}\n}}'

    def _must_copy(self, path: Path) -> bool:
        within = any(path.is_relative_to(folder) for folder in self._copied)
        return path in self._whole and _foreign(path) and not within

    def _pieces(self, path: Path) -> Iterator[str]:
        """Yield the commands that show one folder, without the file systems mounted below it."""
        real = path.resolve()
        copy = _line("copy", path, path)
        if self._must_copy(path):
            self._copied.append(path)
            yield copy
        elif rootless.needed() and any(real in mount.parents for mount in self._mounts):
            yield copy if path in self._whole else _line("outline", path)
            for each in [] if path in self._whole else _subfolders(path):
                later = each in self._fresh | _KERNEL or self._must_copy(each)
                if not later and each.resolve() not in self._mounts:
                    yield from self._pieces(each)
        else:
            below = [each for each in self._writable if path in each.parents]
            ours = sorted(each.relative_to(path) for each in below if self._is_under(each, path))
            instead = copy if path in self._whole else _line("frame", path)
            yield f"{_line('overlay', path, path, *ours)} 2>/dev/null || {instead}"

    @staticmethod
    def _is_under(path: Path, folder: Path) -> bool:
        """Return whether no link lies between them, which a new folder would hide."""
        return path.resolve() == folder.resolve() / path.relative_to(folder)


def _openings(visible: set[Path]) -> list[str]:
    """Return the commands that let every user read these folders, within the host."""
    shut = {each for path in visible for each in (path, *path.parents) if _shut(each)}
    lines = [_line("chmod", "o+rx", *sorted(shut))] if shut else []
    unreadable = ["!", "-type", "l", "!", "-perm", "-o=r", "-exec", "chmod", "o+rX", "{}", "+"]
    searches = [
        (visible, ["-maxdepth", "1", "-name", "*.py"]),
        (_strict(visible), ["-mindepth", "1", "-name", ".*", "-prune", "-o"]),
    ]
    # A stray file that is somebody else's, or only lent, stays as it is.
    return lines + [
        f"{_line('find', *sorted(folders), *tests, *unreadable)} 2>/dev/null || true"
        for folders, tests in searches
        if folders
    ]


def view_script(
    scratch: Path,
    visible: Iterable[str],
    shared: Path | None = None,
    owned: Iterable[str] = (),
) -> str:
    """Return the bash commands that give a new mount namespace a host's files.

    ``scratch`` is an empty folder.
    Every user can read the ``visible`` folders, wherever they are, and root can change all that
    is in those that are also ``owned``. The folder ``shared`` shows at ``/run/ptl``.
    """
    shown = _folders(visible)
    layout = _Layout(shown, _folders(owned))
    return "\n".join(
        [
            f"scratch={_line(scratch)}",
            mounts.FUNCTIONS,
            *layout.root(),
            mounts.KERNEL,
            *layout.folders(),
            "fresh /root/.ssh 700",
            f'mount -n --bind -o X-mount.mkdir {_line(shared)} "$root{SHARED}"' if shared else "",
            mounts.SUDO if rootless.needed() else "",
            mounts.SWITCH,
            *_openings(shown),
        ]
    )
