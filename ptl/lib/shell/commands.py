"""The part of ``DshUtils`` that runs commands."""

from __future__ import annotations

import errno
import logging
import os
import posixpath
import shlex
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import six

from ptl.lib.cluster.current import get_host
from ptl.lib.core.errors import ClusterError
from ptl.lib.core.log import INFOCLI2
from ptl.lib.core.users import PbsUser, user_name
from ptl.lib.formats.text import encode, listed
from ptl.lib.hosts.base import ROOT, Host, Result

User = PbsUser | str | int | None
#: ``{"out": lines, "err": lines, "rc": exit status}``.
Outcome = dict[str, Any]

DFLT_SUDO_CMD, DFLT_RSH_CMD, DFLT_COPY_CMD = ["sudo", "-H"], ["ssh"], ["scp", "-p"]
DFLT_RSYNC_CMD = ["rsync", "-e", "ssh", "--progress", "--partial", "-ravz"]

_NOT_FOUND = 127
# The script travels on standard input, so that ``ps | grep`` in it cannot find its own text.
_READ_SCRIPT = 'IFS= read -r -d "" _ptl; eval "$_ptl"'
_FIND_PROGRAM = """
for folder in "${@:2}"; do PATH=$PATH:$folder; done
type -P -- "$1"
"""


def actor(sudo: bool, runas: User) -> str | None:
    """Return the account that a call's ``sudo`` and ``runas`` arguments name."""
    return user_name(runas) or (ROOT if sudo else None)


def host_names(hosts: str | Iterable[str] | None) -> Sequence[str | None]:
    """Return the hosts in a list, or in text with commas."""
    return [None] if hosts is None else listed(hosts)


def _deliver(data: bytes, target: Any) -> list[str]:
    """Return output as lines, or send it where ``subprocess`` would have."""
    if target == subprocess.PIPE or target is None:
        return [line.decode("utf-8", "backslashreplace") for line in data.splitlines()]
    if target not in (subprocess.DEVNULL, subprocess.STDOUT):
        with open(_descriptor(target), "wb", closefd=False) as stream:
            stream.write(data)
    return []


def _descriptor(file: Any) -> int:
    return file if isinstance(file, int) else file.fileno()


def _input(stdin: Any, given: str | bytes | None) -> bytes:
    if given is not None:
        return six.ensure_binary(given, errors="surrogateescape")
    if stdin in (None, subprocess.PIPE, subprocess.DEVNULL):
        return b""
    with open(_descriptor(stdin), "rb", closefd=False) as stream:
        return stream.read()


def _words(cmd: str | Iterable[object]) -> list[str]:
    return cmd.split() if isinstance(cmd, str) else [str(word) for word in cmd]


class Commands:
    """Runs commands, and tells hosts apart."""

    logger = logging.getLogger("ptl.utils.pbs_dshutils")
    #: The words with which a suite builds such commands of its own.
    sudo_cmd = DFLT_SUDO_CMD
    rsh_cmd = DFLT_RSH_CMD
    copy_cmd = DFLT_COPY_CMD

    @classmethod
    def set_sudo_cmd(cls, cmd: str) -> None:
        """Set ``sudo_cmd``."""
        Commands.sudo_cmd = cmd.split()

    @classmethod
    def set_rsh_cmd(cls, cmd: str) -> None:
        """Set ``rsh_cmd``."""
        Commands.rsh_cmd = cmd.split()

    @classmethod
    def set_copy_cmd(cls, cmd: str) -> None:
        """Set ``copy_cmd``."""
        Commands.copy_cmd = cmd.split()

    def is_localhost(self, host: str | None = None) -> bool | None:
        """Return whether tests run on this host; None if there is no such host."""
        try:
            return get_host(host) is get_host()
        except ClusterError:
            return None

    def get_platform(self, hostname: str | None = None, pyexec: str | None = None) -> str:
        """Return ``linux``, ``cray``, ``craysim`` or ``shasta``. No Python is needed to tell."""
        return get_host(hostname).platform

    def get_current_user(self) -> str:
        """Return the account that tests run as."""
        return get_host().login

    def run_cmd(
        self,
        hosts: str | Iterable[str] | None = None,
        cmd: str | Iterable[object] | None = None,
        sudo: bool = False,
        stdin: Any = None,
        stdout: Any = subprocess.PIPE,
        stderr: Any = subprocess.PIPE,
        input: str | bytes | None = None,
        cwd: str | None = None,
        env: Mapping[str, str] | None = None,
        runas: User = None,
        logerr: bool = True,
        as_script: bool = False,
        wait_on_script: bool = True,
        level: int | None = INFOCLI2,
        port: int | str | None = None,
    ) -> Outcome:
        """Run a command on each host; return the last one's ``out``, ``err`` and ``rc``.

        Text is split at white space. The words reach a local program as they are. With
        ``as_script``, and on another host (as with ``ssh``), a shell reads them joined by blanks.
        """
        if cmd is None:
            raise ValueError("run_cmd needs a command")
        words, data, user = _words(cmd), _input(stdin, input), actor(sudo, runas)
        outcome: Outcome = {"out": [], "err": [], "rc": 0}
        for name in host_names(hosts):
            if self.is_localhost(name) is None:
                outcome = {"out": [], "err": [f"unknown host {name}"], "rc": 1}
                self.logger.error("unknown host %s", name)
                continue
            host = get_host(f"{name}+{port}" if port and name else name)
            self.logger.log(level or INFOCLI2, "%s: %s", host.name, " ".join(words))
            call = _Call(host, user, data, cwd, env)
            if as_script:
                result = call.script(" ".join(words), wait_on_script)
            else:
                result = call.here(words) if host is get_host() else call.there(" ".join(words))
            if stderr == subprocess.STDOUT:
                result = Result(result.rc, result.stdout + result.stderr, b"")
            outcome = self._outcome(result, logerr, stdout, stderr)
        return outcome

    def run_ptl_cmd(
        self,
        hostname: str | None,
        cmd: Sequence[str],
        sudo: bool = False,
        stdin: Any = None,
        stdout: Any = subprocess.PIPE,
        stderr: Any = subprocess.PIPE,
        input: str | bytes | None = None,
        cwd: str | None = None,
        env: Mapping[str, str] | None = None,
        runas: User = None,
        logerr: bool = True,
        as_script: bool = False,
        wait_on_script: bool = True,
        level: int = INFOCLI2,
    ) -> Outcome:
        """Run one of PTL's own commands at the current logging level, found on this ``PATH``."""
        program, *arguments = _words(cmd)
        verbosity = logging.getLevelName(self.logger.getEffectiveLevel())
        words = [self.which(exe=program), "-l", verbosity, *arguments]
        return self.run_cmd(
            hostname, words, sudo, stdin, stdout, stderr, input, cwd, env, runas,
            logerr, as_script, wait_on_script, level,
        )  # fmt: skip

    def which(
        self, hostname: str | None = None, exe: str | None = None, level: int = INFOCLI2
    ) -> Any:
        """Return the path of a program on ``PATH`` or in ``PBS_EXEC``; failing that, its name."""
        if exe is None:
            return None
        host, name = get_host(hostname), posixpath.basename(exe)
        try:
            pbs_exec = host.read_conf()["PBS_EXEC"]
        except (OSError, KeyError):
            pbs_exec = "/opt/pbs"
        folders = [f"{pbs_exec}/bin", f"{pbs_exec}/sbin", "/usr/sbin", "/sbin"]
        found = host.run(["bash", "-c", _FIND_PROGRAM, "bash", name, *folders]).out
        self.logger.log(level, "%s: which %s: %s", host.name, name, found)
        return found[0] if found else name

    def _run(
        self,
        hostname: str | None,
        argv: Sequence[str],
        user: str | None,
        logerr: bool = True,
        level: int = INFOCLI2,
        cwd: str | None = None,
    ) -> Outcome:
        """Run a command whose arguments no shell reads, wherever the host is."""
        host = get_host(hostname)
        if level > INFOCLI2:
            self.logger.log(level, "%s: %s", host.name, " ".join(argv))
        return self._outcome(host.run(argv, user=user, cwd=cwd), logerr)

    def _outcome(
        self,
        result: Result,
        logerr: bool,
        stdout: Any = subprocess.PIPE,
        stderr: Any = subprocess.PIPE,
    ) -> Outcome:
        out, err = _deliver(result.stdout, stdout), _deliver(result.stderr, stderr)
        if err:
            self.logger.log(logging.ERROR if logerr else logging.DEBUG, "err: %s", err)
        return {"out": out, "err": err, "rc": result.rc}


@dataclass(frozen=True)
class _Call:
    """Where a command runs, as whom, and with what input and surroundings."""

    host: Host
    user: str | None
    stdin: bytes
    cwd: str | None
    env: Mapping[str, str] | None

    def here(self, words: list[str]) -> Result:
        """Run a local program on exactly these words."""
        result = self._run(words, cwd=self.cwd)
        for number in (errno.ENOENT, errno.EACCES):
            if result.rc == _NOT_FOUND and result.err == [f"{words[0]}: {os.strerror(number)}"]:
                raise OSError(number, os.strerror(number), words[0])
        return result

    def there(self, line: str) -> Result:
        """Have another host's shell read a line. The caller's folder need not exist there."""
        if self.cwd:
            line = f"cd {shlex.quote(self.cwd)} 2>/dev/null; {line}"
        if any(mark in line for mark in "|;&\n"):
            return self._shell(line)
        return self._run(["bash", "-c", line])

    def script(self, text: str, wait: bool) -> Result:
        """Run a script, or only start it."""
        if self.cwd:
            text = f"cd {shlex.quote(self.cwd)}\n{text}"
        return self._shell(text if wait else f"(\n{text}\n) </dev/null >/dev/null 2>&1 &")

    def _shell(self, text: str) -> Result:
        return self._run(["/bin/bash", "-c", _READ_SCRIPT], encode(text) + b"\0")

    def _run(self, argv: list[str], first: bytes = b"", cwd: str | None = None) -> Result:
        """Run a command, with ``first`` ahead of its input.

        ``env`` is the whole environment of a local command. Another account or host keeps its own,
        and gets the variables that the caller changed.
        """
        host, env = self.host, self.env or {}
        if self.env is not None and host is get_host() and self.user in (None, host.login):
            if host.conf_file != "/etc/pbs.conf":
                env = {"PBS_CONF_FILE": host.conf_file, **env}
            argv = ["env", "-i", *(f"{name}={value}" for name, value in env.items()), *argv]
            env = {}
        added = {name: value for name, value in env.items() if os.environ.get(name) != value}
        return host.run(argv, user=self.user, stdin=first + self.stdin, cwd=cwd, env=added)
