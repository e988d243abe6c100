"""``SandboxHost``: one of a sandbox's hosts, as the library reaches it."""

import contextlib
import errno
import functools
import os
import shutil
import signal as signals
import site
import subprocess
import threading
from _socket import gethostname, socket
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NoReturn, Protocol

from ptl.lib.core.errors import ClusterError, NotModelled
from ptl.lib.core.hostnames import short_name
from ptl.lib.formats.text import decode
from ptl.lib.hosts.base import ROOT, File, Host, Process, Result
from ptl.lib.hosts.local import LocalHost
from ptl.lib.hosts.partial import Coverage, PartialLogs
from ptl.sandbox import client, processes
from ptl.sandbox.layout import TEST_LOGIN, Layout
from ptl.sandbox.written.judge import Judge

_ALPS_COMMANDS = ("apstat", "aprun")


class Notes(Protocol):
    """Where the running test hears what the sandbox has reported."""

    faults: list[str]
    unmodelled: list[str]
    chore: str | None


class Link:
    """This process's way into a sandbox: its hosts, its socket, and what it has reported."""

    def __init__(self, layout: Layout, notes: Callable[[], Notes]) -> None:
        self.layout = layout
        self._notes = notes
        self.judge = Judge(layout)
        self.hosts = {name: SandboxHost(self, name) for name in layout.shape.hosts}
        self._idle: dict[int, list[socket]] = {}
        self._lock = threading.Lock()
        self._seen = {path: os.path.getsize(path) for path in (layout.unmodelled, layout.faults)}

    def resolve(self, name: str | None) -> Host:
        """Return the host with this name. Tests run on the server's."""
        if host := self.layout.find_host((name or "").partition("+")[0]):
            return self.hosts[host]
        if name is None or short_name(name) in ("localhost", short_name(gethostname())):
            return self.hosts[self.layout.shape.server]
        raise ClusterError(f"the sandbox has no host {name}: it has {', '.join(self.hosts)}")

    def _news(self, path: str) -> str:
        with self._lock:
            if os.path.getsize(path) == self._seen[path]:
                return ""
            data = Path(path).read_bytes()[self._seen[path] :]
            self._seen[path] += len(data)
            return decode(data)

    def collect(self) -> list[str]:
        """Add to the test's notes what has been reported since the last call; return the gaps."""
        try:
            gaps = list(dict.fromkeys(self._news(self.layout.unmodelled).splitlines()))
            fault = self._news(self.layout.faults)
        except FileNotFoundError:
            return []
        notes = self._notes()
        if fault:
            notes.faults.append(f"fault in the sandbox:\n{fault}")
        fresh = [gap for gap in gaps if gap not in notes.unmodelled]
        notes.unmodelled += fresh
        return gaps

    def check(self) -> None:
        """End the test now, and not after a long wait, if it has met something not modelled."""
        if (gaps := self.collect()) and not self._notes().chore:
            raise NotModelled(gaps[0])

    def note_hooks(self) -> None:
        """Have the judge of logs see the test's hooks, which it may yet delete."""
        if not (notes := self._notes()).chore:
            self.judge.note_hooks(notes)

    def audit(self, event: str, args: tuple) -> None:
        """As an audit hook, skip a test that reads a daemon's log, or a file that only PBS has."""
        if event == "open" and isinstance(args[0], str | bytes | os.PathLike):
            path, reads = os.fsdecode(args[0]), args[2] & os.O_ACCMODE != os.O_WRONLY
            if reads and (what := self.judge.unsound_file(path) or self._lacks(path)):
                self.hosts[self.layout.shape.server].skip(what)

    def _lacks(self, path: str) -> str | None:
        name = path.removeprefix(f"{self.layout.exec}/")
        missing = name != path and "__pycache__" not in name and not os.path.exists(path)
        return f"the file PBS_EXEC/{name}" if missing else None

    def ask(self, message: tuple, timeout: float | None) -> Result:
        """Have the engine run a command, without starting a process for it."""
        idle = self._idle.setdefault(os.getpid(), [])
        streams = {"out": [b""], "err": [b""]}
        with contextlib.ExitStack() as on_failure:
            try:
                with self._lock:
                    connection = idle.pop() if idle else client.connect(self.layout.root)
                on_failure.callback(connection.close)
                connection.settimeout(timeout)
                connection.sendall(client.frame(message))
                while (answer := client.receive(connection))[0] != "exit":
                    streams[answer[0]].append(answer[1])
            except (ConnectionError, FileNotFoundError):
                raise ClusterError("the sandbox has ended") from None
            except TimeoutError:
                raise subprocess.TimeoutExpired(message[0], timeout or 0) from None
            on_failure.pop_all()
        idle.append(connection)
        return Result(answer[1] & 0xFF, b"".join(streams["out"]), b"".join(streams["err"]))

    def close(self) -> None:
        for connection in self._idle.pop(os.getpid(), []):
            connection.close()


class SandboxHost(LocalHost, PartialLogs):
    """Runs everything on this machine, as the invoking user, under a host's and a user's name."""

    def __init__(self, link: Link, name: str) -> None:
        super().__init__(name)
        self._link = link
        self._layout = layout = link.layout
        vars(self).update(login=TEST_LOGIN, fqdn=name, platform=layout.shape.platform)

    @property
    def conf_file(self) -> str:
        return self._layout.conf(self.name)

    @property
    def temp_dir(self) -> str:
        return self._layout.tmp

    def home(self, user: str) -> str:
        if user not in self._layout.groups:
            raise KeyError(user)
        return self._layout.home(user)

    def _variables(self, user: str | None, env: Mapping[str, str] | None) -> dict[str, str]:
        """Return what a command's environment has over this process's."""
        variables = {"PYTHONUSERBASE": site.getuserbase()}
        variables |= self._layout.identity(self.name, user or self.login) | dict(env or {})
        path = variables.get("PATH") or os.environ.get("PATH", os.defpath)
        return variables | {"PATH": self._layout.search_path(path)}

    def _guard(self, text: str, user: str | None) -> None:
        if what := self._layout.off_limits(text, user or self.login):
            self.skip(what)

    def skip(self, what: str) -> NoReturn:
        sentence = self._layout.report(what)
        self._link.collect()
        raise NotModelled(sentence)

    def coverage(self, folder: str, message: str, regexp: bool) -> Coverage:
        self._link.note_hooks()
        return self._link.judge.coverage(folder, message, regexp)

    def raised_at(self, hook: str, text: str) -> list[int]:
        return self._layout.raised_at(hook, text)

    def reading_logs(self) -> contextlib.AbstractContextManager[None]:
        return self._link.judge.reading()

    def _wrap(
        self, argv: Sequence[str], user: str | None, cwd: str | None, env: Mapping[str, str] | None
    ) -> list[str]:
        settings = [f"{name}={value}" for name, value in self._variables(user, env).items()]
        if list(argv[:2]) == ["env", "-i"]:
            argv = [*argv[:2], *settings, *argv[2:]]
        return ["env", *([f"--chdir={cwd}"] if cwd else []), *settings, *argv]

    @functools.cached_property
    def _served(self) -> set[str]:
        """The programs that only hand their arguments to the engine."""
        dispatcher = os.stat(f"{self._layout.root}/client")
        programs = Path(self._layout.exec).glob("*/*")
        return {str(path) for path in programs if os.path.samestat(path.stat(), dispatcher)}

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
        name = os.path.basename(argv[0])
        if name in _ALPS_COMMANDS and self.platform == "craysim":
            argv = [f"{self._layout.exec}/bin/{name}", *argv[1:]]
        if user is not None and user not in self._layout.groups:
            return Result(1, b"", os.fsencode(f"sudo: unknown user {user}\n"))
        if name == "qmgr":
            self._link.note_hooks()
        if argv[0] in self._served and (cwd is None or os.path.isdir(cwd)):
            environment = os.environ.copy() | self._variables(user, env)
            message = (list(argv), os.path.abspath(cwd or "."), environment, stdin, False)
            result = self._link.ask(message, timeout)
        else:
            script = decode(stdin.partition(b"\0")[0]) if b"\0" in stdin and "-c" in argv else ""
            self._guard(" ".join([*argv, script]), user)
            if what := self._link.judge.unsound_command([*argv, script]):
                self.skip(what)
            result = super().run(argv, user=user, stdin=stdin, cwd=cwd, env=env, timeout=timeout)
        self._link.check()
        return result

    def read(self, path: str, *, user: str | None = None, offset: int = 0) -> bytes:
        self._guard(path, None)
        if what := self._link.judge.unsound_file(path):
            self.skip(what)
        self._link.check()
        return super().read(path, offset=offset)

    def read_files(self, paths: Iterable[str], *, user: str | None = None) -> dict[str, File]:
        paths = list(paths)
        for path in paths:
            self._guard(path, None)
        return super().read_files(paths)

    def sizes(self, folders: Iterable[str], *, user: str | None = None) -> dict[str, int]:
        self._link.check()
        return super().sizes(folders)

    def stamps(self, paths: Iterable[str], *, user: str | None = None) -> dict[str, int]:
        return super().stamps(paths)

    def existing(self, paths: Iterable[str], *, user: str | None = None) -> set[str]:
        mine = (path for path in paths if not self._layout.off_limits(path, self.login))
        return set(filter(os.path.lexists, mine))

    def write(
        self, path: str, data: bytes, *, user: str | None = None, mode: int | None = None
    ) -> None:
        self._guard(path, ROOT)
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o644), "wb") as file:
            file.write(data)
        if mode is not None:
            os.chmod(path, mode)

    def remove(self, paths: Iterable[str], *, user: str | None = None) -> None:
        for path in paths:
            self._guard(path, ROOT)
            if os.path.isdir(path) and not os.path.islink(path):
                shutil.rmtree(path)
            else:
                Path(path).unlink(missing_ok=True)

    def processes(self) -> list[Process]:
        return list(processes.inside(self._layout, self.name))

    def activity(self, programs: Sequence[str]) -> int:
        """The engine does a request's work before it answers, or shows it in its status."""
        return 0

    def kill(self, pids: Iterable[int], signal: str = "TERM") -> Result:
        """Signal processes of this host. No other process on the machine exists for it."""
        name = f"SIG{signal.upper().removeprefix('SIG')}"
        number = int(signal) if signal.isdecimal() else signals.Signals.__members__.get(name)
        if number is None:
            return Result(1, b"", os.fsencode(f"kill: unknown signal {signal}\n"))
        wanted = set(map(int, pids))
        here = wanted & {process.pid for process in self.processes()}
        message: tuple = (["signal", str(int(number)), *map(str, here)], "/", {}, b"", False)
        for pid in here - set(map(int, self._link.ask(message, None).out)):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)
        self._link.check()
        missing = (f"kill: ({pid}): {os.strerror(errno.ESRCH)}\n" for pid in wanted - here)
        return Result(int(here != wanted), b"", "".join(missing).encode())
