"""The part of ``DshUtils`` that works on files."""

from __future__ import annotations

import errno
import posixpath
from collections.abc import Iterable, Mapping
from typing import Any

import six

from ptl.lib.cluster.current import current, get_host
from ptl.lib.core.errors import PtlUtilError
from ptl.lib.core.log import INFOCLI2
from ptl.lib.core.users import PbsGroup, user_name
from ptl.lib.hosts.base import ROOT, Host, Result
from ptl.lib.shell.commands import Commands, Outcome, User, actor, host_names

Group = PbsGroup | str | int | None
Paths = str | Iterable[str] | None

_UNPACK_AND_COPY = """
name=$1 destination=$2; shift 2
stage=$(mktemp -d) || exit
trap 'rm -rf "$stage"' EXIT
tar -xpf - -C "$stage" && cp "$@" -- "$stage/$name" "$destination"
"""


def _paths(path: Paths) -> list[str]:
    if isinstance(path, Iterable) and not isinstance(path, str):
        return [str(each) for each in path]
    return [] if path is None else [str(path)]


def _flags(**wanted: object) -> list[str]:
    return [f"-{letter}" for letter, on in wanted.items() if on]


def _copy(
    source: Host,
    src: str,
    target: Host,
    dest: str,
    flags: list[str],
    user: str | None,
    env: Mapping[str, str] | None,
) -> Result:
    """Copy as ``cp`` does, on one host or between two."""
    if source is target:
        return target.run(["cp", *flags, "--", src, dest], user=user, env=env)
    folder, name = posixpath.split(posixpath.normpath(src))
    pack = ["tar", "-chf", "-", "-C", folder or ".", "--", name]
    packed = source.run(pack, user=user if user == ROOT else None, env=env)
    if packed.rc:
        return Result(packed.rc, b"", packed.stderr)
    unpack = ["sh", "-c", _UNPACK_AND_COPY, "sh", name, dest, *flags]
    return target.run(unpack, user=user, stdin=packed.stdout)


class Files(Commands):
    """Reads, makes, copies and removes files. A path is never a pattern, but with ``as_script``."""

    def _test(
        self, hostname: str | None, check: str, path: str | None, user: str | None, level: int
    ) -> bool:
        argv = ["test", check, str(path)]
        return path is not None and self._run(hostname, argv, user, False, level)["rc"] == 0

    def isdir(
        self,
        hostname: str | None = None,
        path: str | None = None,
        sudo: bool = False,
        runas: User = None,
        level: int = INFOCLI2,
    ) -> bool:
        """Return whether the path is a folder."""
        return self._test(hostname, "-d", path, actor(sudo, runas), level)

    def isfile(
        self,
        hostname: str | None = None,
        path: str | None = None,
        sudo: bool = False,
        runas: User = None,
        level: int = INFOCLI2,
    ) -> bool:
        """Return whether the path is a regular file.

        On another host, or with ``sudo`` or ``runas``, a folder counts too: suites rely on that.
        """
        user = actor(sudo, runas)
        check = "-f" if user is None and self.is_localhost(hostname) else "-e"
        return self._test(hostname, check, path, user, level)

    def getmtime(
        self,
        hostname: str | None = None,
        path: str | None = None,
        sudo: bool = False,
        runas: User = None,
        level: int = INFOCLI2,
    ) -> float | None:
        """Return when the file last changed, in seconds since the epoch."""
        if path is None:
            return None
        argv = ["stat", "-L", "-c", "%.9Y", "--", path]
        outcome = self._run(hostname, argv, actor(sudo, runas), False, level)
        if outcome["rc"]:
            raise OSError(errno.ENOENT, " ".join(outcome["err"]), path)
        return float(outcome["out"][0].replace(",", "."))

    def listdir(
        self,
        hostname: str | None = None,
        path: str | None = None,
        sudo: bool = False,
        runas: User = None,
        fullpath: bool = True,
        level: int = INFOCLI2,
    ) -> Any:
        """Return what is in a folder; nothing if it cannot be read.

        Names that begin with a dot are listed only for the caller's own account on the local host.
        """
        if path is None:
            return None
        user = actor(sudo, runas)
        argv = ["ls", *_flags(A=user is None and self.is_localhost(hostname)), "--", path]
        names = self._run(hostname, argv, user, False, level)["out"]
        return [posixpath.join(path, name) for name in names] if fullpath else names

    def _change(
        self,
        hostname: str | None,
        words: list[str],
        path: Paths,
        user: str | None,
        logerr: bool,
        level: int,
        cwd: str | None = None,
        as_script: bool = False,
    ) -> bool:
        """Run a command that takes paths last, and return whether it worked."""
        argv = [*words, "--", *_paths(path)]
        if as_script:
            outcome = self.run_cmd(
                hostname, argv, runas=user, cwd=cwd, logerr=logerr, as_script=True, level=level
            )
        else:
            outcome = self._run(hostname, argv, user, logerr, level, cwd)
        return bool(outcome["rc"] == 0)

    def chmod(
        self,
        hostname: str | None = None,
        path: Paths = None,
        mode: int | None = None,
        sudo: bool = False,
        runas: User = None,
        recursive: bool = False,
        logerr: bool = True,
        level: int = INFOCLI2,
    ) -> bool:
        """Set permissions, given as a number such as ``0o755``."""
        if path is None or mode is None:
            return False
        words = ["chmod", *_flags(R=recursive), f"{mode:o}"]
        return self._change(hostname, words, path, actor(sudo, runas), logerr, level)

    def chown(
        self,
        hostname: str | None = None,
        path: Paths = None,
        uid: User = None,
        gid: Group = None,
        sudo: bool = False,
        recursive: bool = False,
        runas: User = None,
        logerr: bool = True,
        level: int = INFOCLI2,
    ) -> bool:
        """Set the owner, the group or both. None or -1 leaves either as it is."""
        owner, group = ("" if each in (None, -1) else str(each) for each in (uid, gid))
        if path is None or not (owner or group):
            return False
        words = ["chown", *_flags(R=recursive), f"{owner}:{group}".rstrip(":")]
        return self._change(hostname, words, path, actor(sudo, runas), logerr, level)

    def chgrp(
        self,
        hostname: str | None = None,
        path: Paths = None,
        gid: Group = None,
        sudo: bool = False,
        recursive: bool = False,
        runas: User = None,
        logerr: bool = True,
        level: int = INFOCLI2,
    ) -> bool:
        """Set the group."""
        return self.chown(hostname, path, None, gid, sudo, recursive, runas, logerr, level)

    def rm(
        self,
        hostname: str | None = None,
        path: Paths = None,
        sudo: bool = False,
        runas: User = None,
        recursive: bool = False,
        force: bool = False,
        cwd: str | None = None,
        logerr: bool = True,
        as_script: bool = False,
        level: int = INFOCLI2,
    ) -> bool:
        """Delete files or folders. The root folder, and everything in it, are refused."""
        paths = [each for each in _paths(path) if each]
        if any(each.startswith("/") and not each.strip("/*.") for each in paths):
            raise PtlUtilError(f"Refusing to delete {paths}")
        words, user = ["rm", *_flags(r=recursive, f=force)], actor(sudo, runas)
        return not paths or self._change(
            hostname, words, paths, user, logerr, level, cwd, as_script
        )

    def mkdir(
        self,
        hostname: str | None = None,
        path: Paths = None,
        mode: int | None = None,
        sudo: bool = False,
        runas: User = None,
        parents: bool = True,
        cwd: str | None = None,
        logerr: bool = True,
        as_script: bool = False,
        level: int = INFOCLI2,
    ) -> bool:
        """Make folders."""
        paths, user = _paths(path), actor(sudo, runas)
        words = ["mkdir", *_flags(p=parents), *([] if mode is None else ["-m", f"{mode:o}"])]
        return not paths or self._change(
            hostname, words, paths, user, logerr, level, cwd, as_script
        )

    def cat(
        self,
        hostname: str | None = None,
        filename: str | None = None,
        sudo: bool = False,
        runas: User = None,
        logerr: bool = True,
        level: int = INFOCLI2,
        option: str | None = None,
    ) -> Outcome:
        """Return a file's lines under ``out``, as ``run_cmd`` does."""
        argv = ["cat", *(option or "").split(), "--", str(filename)]
        return self._run(hostname, argv, actor(sudo, runas), logerr, level)

    def tail(
        self,
        hostname: str | None = None,
        filename: str | None = None,
        sudo: bool = False,
        runas: User = None,
        logerr: bool = True,
        level: int = INFOCLI2,
        option: str | None = None,
    ) -> Outcome:
        """Return a file's last lines under ``out``, as ``run_cmd`` does."""
        argv = ["tail", *(option or "").split(), "--", str(filename)]
        return self._run(hostname, argv, actor(sudo, runas), logerr, level)

    def cmp(
        self,
        hostname: str | None = None,
        fileA: str | None = None,
        fileB: str | None = None,
        sudo: bool = False,
        runas: User = None,
        logerr: bool = True,
    ) -> int:
        """Return 0 if two files are the same, 1 if they differ and 2 if one cannot be read."""
        if fileA is None or fileB is None:
            return int(fileA != fileB)
        return self._run(hostname, ["cmp", "--", fileA, fileB], actor(sudo, runas), logerr)["rc"]

    def run_copy(
        self,
        hosts: str | Iterable[str] | None = None,
        srchost: str | None = None,
        src: str | None = None,
        dest: str | None = None,
        sudo: bool = False,
        uid: User = None,
        gid: Group = None,
        mode: int | None = None,
        env: Mapping[str, str] | None = None,
        logerr: bool = True,
        recursive: bool = False,
        runas: User = None,
        preserve_permission: bool = True,
        level: int = INFOCLI2,
    ) -> Outcome | None:
        """Copy ``src`` on ``srchost`` to ``dest`` on each host; stop at the first failure."""
        if src is None:
            return None
        dest, user = dest or src, actor(sudo, runas)
        flags = _flags(p=preserve_permission, r=recursive)
        outcome = None
        for name in host_names(hosts):
            self.logger.log(level, "%s: copy %s to %s", get_host(name).name, src, dest)
            copy = dest
            if (mode, uid, gid) != (None, None, None) and self.isdir(name, dest, runas=user):
                copy = posixpath.join(dest, posixpath.basename(src.rstrip("/")))
            result = _copy(get_host(srchost), src, get_host(name), dest, flags, user, env)
            outcome = self._outcome(result, logerr)
            if result.rc:
                break
            self.chmod(name, copy, mode, runas=user, recursive=recursive, logerr=logerr)
            self.chown(name, copy, uid, gid, sudo=True, recursive=recursive, logerr=logerr)
        return outcome

    def get_tempdir(self, hostname: str | None = None) -> str:
        """Return the host's folder for temporary files."""
        return get_host(hostname).temp_dir

    def create_temp_file(
        self,
        hostname: str | None = None,
        suffix: str = "",
        prefix: str = "PtlPbs",
        dirname: str | None = None,
        text: bool = False,
        asuser: User = None,
        body: str | bytes | Iterable[str] | None = None,
        level: int = INFOCLI2,
    ) -> str:
        """Make a file that lasts until the run ends. Everyone can read one made ``asuser``.

        ``body`` is text, bytes or a list of lines; on Linux, ``text`` mode writes the same bytes.
        """
        if not isinstance(body, str | bytes):
            body = "\n".join(body or ())
        path = current().context.temporaries.make(
            get_host(hostname),
            six.ensure_binary(body, errors="surrogateescape"),
            user=user_name(asuser),
            mode=0o600 if asuser is None else 0o644,
            folder=dirname,
            prefix=prefix,
            suffix=suffix,
        )
        self.logger.log(level, "made %s", path)
        return path

    def mkdtemp(
        self,
        hostname: str | None = None,
        suffix: str = "",
        prefix: str = "PtlPbs",
        dir: str | None = None,
        uid: User = None,
        gid: Group = None,
        mode: int | None = None,
        level: int = INFOCLI2,
    ) -> str:
        """Call ``create_temp_dir``, as OpenPBS 19's suites do."""
        return self.create_temp_dir(hostname, suffix, prefix, dir, uid, gid, mode, level)

    def create_temp_dir(
        self,
        hostname: str | None = None,
        suffix: str = "",
        prefix: str = "PtlPbs",
        dirname: str | None = None,
        asuser: User = None,
        asgroup: Group = None,
        mode: int | None = 0o755,
        level: int = INFOCLI2,
    ) -> str:
        """Make a folder that lasts until the run ends."""
        path = current().context.temporaries.make(
            get_host(hostname),
            None,
            user=user_name(asuser),
            mode=0o700 if mode is None else mode,
            folder=dirname,
            prefix=prefix,
            suffix=suffix,
        )
        self.chgrp(hostname, path, asgroup, sudo=True)
        self.logger.log(level, "made %s", path)
        return path
