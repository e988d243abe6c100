"""Hosts that share this kernel and have an ``agent``, which stands in for sudo and SSH."""

from __future__ import annotations

import contextlib
import functools
import os
import pwd
import re
import shlex
import signal
import socket
import subprocess
import sys
import weakref
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ptl.lib.core.errors import ClusterError
from ptl.lib.hosts import inspection
from ptl.lib.hosts.base import ROOT, Result
from ptl.lib.hosts.inspected import Conversation, InspectedHost
from ptl.lib.hosts.local import LocalHost, collected, readable

_UMASK = 0o022
_SIGNALLED = 128
_LONGEST_COMMAND = 4096
#: What sudo passes on by default: always, and if the value cannot name a file or hold a format.
_KEPT = re.compile(
    "COLORS|DISPLAY|DPKG_COLORS|HOSTNAME|KRB5CCNAME|LS_COLORS|PATH|PS[12]|XAUTHORITY"
    "|XAUTHORIZATION|XDG_CURRENT_DESKTOP"
)
_CHECKED = re.compile("COLORTERM|LANG|LANGUAGE|LC_.*|LINGUAS|TERM")
_SAFE_ZONE = re.compile(r"(?!.*\.\.)(?::?/usr/share/zoneinfo/|(?!:?/))[!-~]*")


def _passes_sudo(name: str, value: str) -> bool:
    if name == "TZ":
        return bool(_SAFE_ZONE.fullmatch(value))
    checked = _CHECKED.fullmatch(name) and not {"/", "%"} & set(value)
    return bool(checked or _KEPT.fullmatch(name)) and not value.startswith("()")


def _identity(account: pwd.struct_passwd) -> dict[str, str]:
    name = account.pw_name
    return {
        "HOME": account.pw_dir,
        "SHELL": account.pw_shell,
        "USER": name,
        "LOGNAME": name,
        "MAIL": f"/var/mail/{name}",
    }


class Agents(NamedTuple):
    """The folder in which a cluster's agents listen."""

    folder: str

    def path(self, address: str) -> str:
        """Return the socket of the host with this IP address."""
        return f"{self.folder}/agent-{address}"

    def find(self, addresses: Iterable[str]) -> str | None:
        """Return the socket of the host with one of these addresses, if it has an agent."""
        return next(filter(os.path.exists, map(self.path, addresses)), None)


def agent_command(path: str, owner: int) -> str:
    """Return the shell's command that starts an agent, which the account ``owner`` may use."""
    # Tests search the process table for PBS's names, which the path to PTL may hold.
    root = shlex.quote(str(Path(__file__).parents[3]))
    program = "import sys; sys.path += ['.']; from ptl.lib.hosts.agent import main; main()"
    return f"(cd {root}; exec {shlex.join([sys.executable, '-ISc', program, path, str(owner)])})"


class _Session(NamedTuple):
    """What a command of the login user inherits."""

    variables: Mapping[str, str]
    folder: str
    umask: int


class _Line:
    """A connection to an agent, for one thread at a time."""

    def __init__(self, path: str) -> None:
        self._socket = socket.socket(socket.AF_UNIX)
        self.close = weakref.finalize(self, self._socket.close)
        self._socket.connect(path)
        self.process = os.getpid()

    def send(self, name: str, arguments: Sequence[Any], streams: Sequence[int] = ()) -> None:
        data = b"\0" + inspection.frame((name, tuple(arguments)))
        if rest := data[socket.send_fds(self._socket, [data], streams) :]:
            self._socket.sendall(rest)

    def read(self, size: int) -> bytes:
        data = self._socket.recv(size, socket.MSG_WAITALL)
        return data + self.read(size - len(data)) if 0 < len(data) < size else data

    def receive(self) -> tuple[int, Any]:
        return inspection.receive(self)  # type: ignore[arg-type]

    def answers_within(self, seconds: float) -> bool:
        return readable(self._socket.fileno(), seconds)


class _AgentHost(InspectedHost):
    """What is the same whether the agent is on this host or on another."""

    _python = sys.executable

    def __init__(self, name: str, path: str) -> None:
        super().__init__(name)
        self._path = path
        self._idle: list[_Line] = []

    @functools.cached_property
    def login(self) -> str:
        return pwd.getpwuid(os.getuid()).pw_name

    @contextlib.contextmanager
    def _line(self) -> Iterator[_Line]:
        """Lend a connection. One that is interrupted is out of step, and is not used again."""
        line = None
        try:
            with contextlib.suppress(IndexError):
                line = self._idle.pop()
            if line is None or line.process != os.getpid():
                line = _Line(self._path)
            yield line
        except BaseException as error:
            if line:
                line.close()
            if isinstance(error, EOFError | ConnectionError | FileNotFoundError):
                raise ClusterError(f"PTL's agent on {self.name} has ended") from None
            raise
        if line.close.alive:
            self._idle.append(line)

    def _ask(self, user: str, name: str, arguments: tuple[Any, ...]) -> tuple[int, Any]:
        # Anybody sees the same processes.
        if user != ROOT and name not in ("processes", "activity"):
            return super()._ask(user, name, arguments)
        with self._line() as line:
            line.send(name, arguments)
            return line.receive()

    @abstractmethod
    def _session(self) -> _Session: ...

    def _launch(
        self,
        line: _Line,
        argv: Sequence[str],
        user: str | None,
        env: Mapping[str, str] | None,
        streams: Sequence[int],
    ) -> int | None:
        """Start a command as ``sudo -H`` would; return its id, or None if nothing was run."""
        variables, folder, umask = self._session()
        if user not in (None, self.login):
            line.send("account", [user])
            if (found := line.receive()[1]) is None:
                return None
            variables = {
                "TERM": "unknown",
                **{name: value for name, value in variables.items() if _passes_sudo(name, value)},
                **_identity(pwd.struct_passwd(found)),
                "SUDO_COMMAND": " ".join(argv)[:_LONGEST_COMMAND],
                "SUDO_USER": self.login,
                "SUDO_UID": str(os.getuid()),
                "SUDO_GID": str(os.getgid()),
            }
            umask |= _UMASK
        words = list(map(os.fsencode, argv))
        settings = {os.fsencode(k): os.fsencode(v) for k, v in {**variables, **(env or {})}.items()}
        if b"\0" in b"".join([*words, *settings, *settings.values()]):
            raise ValueError("embedded null byte")
        how = {"env": settings, "cwd": os.fsencode(folder), "umask": umask}
        line.send("run", [words, user or self.login, how], streams)
        return line.receive()[1]

    def _through_agent(
        self,
        argv: Sequence[str],
        user: str | None,
        stdin: bytes,
        env: Mapping[str, str] | None,
        timeout: float | None,
    ) -> Result | None:
        """Run a command, or return None if it cannot be started."""

        def run(streams: Sequence[int]) -> int | None:
            with self._line() as line:
                if (pid := self._launch(line, argv, user, env, streams)) is None:
                    return None
                try:
                    if timeout is not None and not line.answers_within(timeout):
                        raise subprocess.TimeoutExpired(list(argv), timeout)
                    status = line.receive()[1]
                except BaseException:
                    with contextlib.suppress(ClusterError):
                        self._ask(ROOT, "killpg", (pid, int(signal.SIGKILL)))
                    raise
            # A shell would have reported from another host.
            return status if status >= 0 or self.is_local else _SIGNALLED - status

        return collected(run, stdin)

    def _run(
        self,
        argv: Sequence[str],
        user: str | None,
        stdin: bytes,
        cwd: str | None,
        env: Mapping[str, str] | None,
        timeout: float | None,
    ) -> Result:
        # The user, not the agent, must be able to enter the folder.
        command = self._wrap(argv, None, cwd, None)
        own = self.is_local and user in (None, self.login)
        result = None if own else self._through_agent(command, user, stdin, env, timeout)
        # Of an unknown user or program, sudo and env say what suites expect to hear.
        return result or super()._run(argv, user, stdin, cwd, env, timeout)

    def _start(
        self, argv: Sequence[str], user: str | None, env: Mapping[str, str], stdin: int, stdout: int
    ) -> None:
        with open(os.devnull, "wb") as nowhere, self._line() as line:
            self._launch(line, argv, user, env, [stdin, stdout, nowhere.fileno()])
            line.close()


class LocalAgentHost(_AgentHost, LocalHost):
    """The host that tests run on. The caller's own commands are its children."""

    def _session(self) -> _Session:
        umask = inspection.read("/proc/self/status").partition(b"\nUmask:")[2].split(None, 1)[0]
        return _Session(dict(os.environ), f"/proc/{os.getpid()}/cwd", int(umask, 8))

    def start(
        self, argv: Sequence[str], user: str | None, env: Mapping[str, str], stdin: int, stdout: int
    ) -> Callable[[], object]:
        self._start(["env", "--chdir=/", *argv], user, env, stdin, stdout)
        return lambda: None


class RemoteAgentHost(_AgentHost):
    """Another host, as after the caller's SSH login. ``PATH`` and ``LANG`` are the agent's."""

    @functools.cached_property
    def _login_session(self) -> _Session:
        account = pwd.getpwuid(os.getuid())
        variables = {name: self._ask(ROOT, "getenv", (name, ""))[1] for name in ("PATH", "LANG")}
        variables |= {**_identity(account), "PWD": account.pw_dir}
        return _Session(variables, account.pw_dir, _UMASK)

    def _session(self) -> _Session:
        return self._login_session

    def _execute(self, argv: Sequence[str], stdin: bytes, timeout: float | None) -> Result:
        command = ["/bin/bash", "-c", 'exec -- "$@"', "bash", *argv]
        if result := self._through_agent(command, None, stdin, None, timeout):
            return result
        raise ClusterError(f"{self.name} cannot start a shell for {self.login}")

    def _converse(self, argv: Sequence[str]) -> Conversation:
        ours, theirs = socket.socketpair()
        with theirs:
            self._start(argv, None, {}, theirs.fileno(), theirs.fileno())
        return Conversation.over(ours)

    def terminal_command(
        self,
        argv: Sequence[str],
        *,
        user: str | None = None,
        cwd: str | None = None,
        env: Mapping[str, str] | None = None,
    ) -> list[str]:
        command = shlex.join(self._wrap(argv, user, cwd, env))
        return ["ssh", "-tt", "-o", "BatchMode=yes", "--", self.name, command]
