"""``Host``: the only way in which the library reaches a machine."""

from __future__ import annotations

import contextlib
import errno
import functools
import io
import logging
import os
import subprocess
import tarfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal

from ptl.lib.core.log import INFOCLI2
from ptl.lib.formats.config.pbs_conf import parse_conf
from ptl.lib.formats.text import decode

logger = logging.getLogger(__name__)

ROOT = "root"
CRAY_PLATFORMS = ("cray", "craysim")
_EXIT_SECONDS = 2


@dataclass(frozen=True)
class Result:
    """How a command ended."""

    rc: int
    stdout: bytes
    stderr: bytes

    @property
    def out(self) -> list[str]:
        """The lines of standard output."""
        return [decode(line) for line in self.stdout.splitlines()]

    @property
    def err(self) -> list[str]:
        """The lines of standard error."""
        return [decode(line) for line in self.stderr.splitlines()]


@dataclass(frozen=True)
class File:
    """A regular file's content and permissions."""

    data: bytes
    mode: int


@dataclass(frozen=True)
class Process:
    """One row of a host's process table. ``state`` is the letter that ``ps`` shows."""

    pid: int
    ppid: int
    sid: int
    state: str
    user: str
    command: str


def kill_group_command(leader: int) -> list[str]:
    """Return the command that kills a process group, some of which may be other users'."""
    script = f'kill -s KILL -- -{leader}; "$@" -n kill -s KILL -- -{leader}'
    return ["sh", "-c", script, "sh", *Host.sudo]


class Host(ABC):
    """A machine. A transport supplies ``_execute``; all else is built on it, once.

    ``user`` is the account to act as, and None the one that PTL is logged in with. File methods
    raise ``OSError`` (``FileNotFoundError`` for a missing path).
    """

    #: Whether this process sees the host's files and processes directly.
    is_local = False
    #: The command that changes user, on every host. It must take sudo's options.
    sudo: Sequence[str] = ("sudo",)

    def __init__(self, name: str) -> None:
        self.name = name

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}>"

    @abstractmethod
    def _execute(self, argv: Sequence[str], stdin: bytes, timeout: float | None) -> Result:
        """Run ``argv`` as the login user. Return when it exits, even if its children live on."""

    def terminal_command(
        self,
        argv: Sequence[str],
        *,
        user: str | None = None,
        cwd: str | None = None,
        env: Mapping[str, str] | None = None,
    ) -> list[str]:
        """Return the local command that runs ``argv`` on this host with the caller's terminal."""
        return self._wrap(argv, user, cwd, env)

    def pipe_command(self, argv: Sequence[str]) -> list[str]:
        """Return the local command that runs ``argv`` on this host with the caller's pipes."""
        return self.terminal_command(argv)

    def run(
        self,
        argv: Sequence[str],
        *,
        user: str | None = None,
        stdin: bytes = b"",
        cwd: str | None = None,
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
    ) -> Result:
        """Run a command, with ``env`` added to its environment. No shell reads the arguments.

        It is killed at ``timeout`` (``subprocess.TimeoutExpired``), or if the wait is interrupted.
        """
        logger.log(INFOCLI2, "%s@%s: %s", user or self.login, self.name, " ".join(argv))
        return self._run(argv, user, stdin, cwd, env, timeout)

    def _run(
        self,
        argv: Sequence[str],
        user: str | None,
        stdin: bytes,
        cwd: str | None,
        env: Mapping[str, str] | None,
        timeout: float | None,
    ) -> Result:
        return self._execute(self._wrap(argv, user, cwd, env), stdin, timeout)

    def start(
        self, argv: Sequence[str], user: str | None, env: Mapping[str, str], stdin: int, stdout: int
    ) -> Callable[[], object]:
        """Leave a command running in ``/`` on the local host, with these two descriptors.

        Return what to call once it has been told to end, so that nothing of it is left.
        """
        process = subprocess.Popen(
            self.terminal_command(argv, user=user, env=env),
            stdin=stdin,
            stdout=stdout,
            stderr=subprocess.DEVNULL,
            cwd="/",
            start_new_session=True,
        )

        def collect() -> None:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(_EXIT_SECONDS)

        return collect

    def _wrap(
        self, argv: Sequence[str], user: str | None, cwd: str | None, env: Mapping[str, str] | None
    ) -> list[str]:
        """Return the command that switches user, folder and environment, then runs ``argv``."""
        sudo = [] if user in (None, self.login) else [*self.sudo, "-n", "-H", "-u", str(user), "--"]
        changes = [f"--chdir={cwd}"] if cwd else []
        changes += [f"{name}={value}" for name, value in (env or {}).items()]
        return [*sudo, *(["env", *changes] if changes else []), *argv]

    def _check(self, argv: Sequence[str], user: str | None, stdin: bytes = b"") -> bytes:
        """Run a file command and return its output, or raise its failure as an ``OSError``."""
        result = self.run(argv, user=user, stdin=stdin, env={"LC_ALL": "C"})
        if result.rc:
            cause = f"{self.name}: {decode(result.stderr).strip()}"
            missing = os.strerror(errno.ENOENT) in cause
            raise OSError(errno.ENOENT if missing else errno.EIO, cause)
        return result.stdout

    # Facts, each learnt once.

    @functools.cached_property
    def login(self) -> str:
        """The account that commands run as by default."""
        return self._execute(["id", "-un"], b"", None).out[0]

    @functools.cached_property
    def fqdn(self) -> str:
        """The host's full name, as PBS resolves it."""
        return (self.run(["hostname", "-f"]).out or [self.name])[0]

    @functools.cached_property
    def platform(self) -> str:
        """``linux``, ``cray``, ``craysim`` or ``shasta``."""
        alps, hardware, shasta = marks = "/etc/xthostname", "/proc/cray_xt/cname", "/etc/cray/xname"
        found = self.existing(marks)
        if alps in found:
            return "cray" if hardware in found else "craysim"
        return "shasta" if shasta in found else "linux"

    @property
    def conf_file(self) -> str:
        """The path of the ``pbs.conf`` that commands read unless told otherwise."""
        return "/etc/pbs.conf"

    def conf_environment(self, path: str) -> dict[str, str]:
        """Return what commands need in their environment to read this ``pbs.conf``."""
        return {} if path == self.conf_file == "/etc/pbs.conf" else {"PBS_CONF_FILE": path}

    @property
    def temp_dir(self) -> str:
        """A folder in which every user can make files."""
        return "/tmp"

    @functools.cached_property
    def _homes(self) -> dict[str, str]:
        return {}

    def home(self, user: str) -> str:
        """Return a user's home folder; raise ``KeyError`` if the host has no such user."""
        if user not in self._homes:
            for line in self.run(["getent", "passwd", "--", user]).out:
                self._homes[user] = line.split(":")[5]
        return self._homes[user]

    # Files.

    def read(self, path: str, *, user: str | None = None, offset: int = 0) -> bytes:
        """Return a file's content from byte ``offset`` on."""
        return self._check(["tail", "-c", f"+{offset + 1}", "--", path], user)

    def read_conf(self, path: str | None = None) -> dict[str, str]:
        """Return the settings in ``pbs.conf``."""
        return parse_conf(decode(self.read(path or self.conf_file)))

    def read_files(self, paths: Iterable[str], *, user: str | None = None) -> dict[str, File]:
        """Return, in one round trip, the files at or under these absolute paths that exist."""
        argv = ["tar", "-cPhf", "-", "--hard-dereference", "--ignore-failed-read", "--warning=none"]
        result = self.run([*argv, "--", *paths], user=user)
        if not result.stdout:
            raise OSError(errno.EIO, f"{self.name}: {decode(result.stderr).strip()}")
        with tarfile.open(fileobj=io.BytesIO(result.stdout)) as archive:
            return {
                member.name: File(stream.read(), member.mode)
                for member in archive
                if (stream := archive.extractfile(member))
            }

    def sizes(self, folders: Iterable[str], *, user: str | None = None) -> dict[str, int]:
        """Return the size of each file directly in these folders, by path; skip missing ones."""
        argv = ["find", "-H", *folders, "-maxdepth", "1", "-type", "f", "-printf", r"%s %p\0"]
        rows = (row.partition(" ") for row in decode(self.run(argv, user=user).stdout).split("\0"))
        return {path: int(size) for size, _, path in rows if path}

    def stamps(self, paths: Iterable[str], *, user: str | None = None) -> dict[str, int]:
        """Return when these paths, and all directly in them, last changed, in nanoseconds."""
        argv = ["find", "-L", *paths, "-maxdepth", "1", "-printf", r"%C@ %p\0"]
        rows = (row.partition(" ") for row in decode(self.run(argv, user=user).stdout).split("\0"))
        return {path: int(Decimal(seconds).scaleb(9)) for seconds, _, path in rows if path}

    def existing(self, paths: Iterable[str], *, user: str | None = None) -> set[str]:
        """Return those of the paths that exist."""
        return set(self.run(["ls", "-d", "--", *paths], user=user).out)

    def write(
        self, path: str, data: bytes, *, user: str | None = None, mode: int | None = None
    ) -> None:
        """Replace a file's content. An existing file keeps its owner, and by default its mode."""
        script = 'umask 022 && cat > "$1"' + ("" if mode is None else f' && chmod {mode:05o} "$1"')
        self._check(["sh", "-c", script, "sh", path], user, data)

    def remove(self, paths: Iterable[str], *, user: str | None = None) -> None:
        """Delete these files and folders, if they exist."""
        if paths := list(paths):
            self._check(["xargs", "-0", "rm", "-rf", "--"], user, os.fsencode("\0".join(paths)))

    # Processes.

    def processes(self) -> list[Process]:
        """Return the process table."""
        output = self._check(["ps", "-eww", "-o", "pid=,ppid=,sid=,state=,user:32=,args="], None)
        rows = (decode(line).split(None, 5) for line in output.splitlines())
        return [Process(int(r[0]), int(r[1]), int(r[2]), *r[3:]) for r in rows if len(r) == 6]

    def process(self, pid: int) -> list[Process]:
        """Return the part of the process table that has this id."""
        return [each for each in self.processes() if each.pid == pid]

    def activity(self, programs: Sequence[str]) -> int:
        """Return -1 if a thread of these programs is at work; else a count of their wakings."""
        states = self.run(["ps", "-L", "-C", ",".join(programs), "-o", "state="]).out
        return -1 if {"R", "D"} & set(states) else 0

    def kill(self, pids: Iterable[int], signal: str = "TERM") -> Result:
        """Send processes a signal, given by name or number, as root."""
        return self.run(["kill", "-s", signal, "--", *map(str, pids)], user=ROOT)
