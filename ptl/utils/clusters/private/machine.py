"""One throw-away host: namespaces whose first process lives as long as a pipe stays open."""

from __future__ import annotations

import contextlib
import os
import shlex
import signal
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import IO

from ptl.lib.core.errors import ClusterError
from ptl.utils.clusters.private import rootless
from ptl.utils.clusters.private.installation import NAMESPACES, system_program

#: Even root in a host cannot set the machine's clock, reboot it or load a module.
_BOUNDS = "--bounding-set=-sys_time,-sys_boot,-sys_module"
_COMMAND_TIMEOUT = 300
_READY = "ptl-ready"
# Until the host mounts its own /proc, that shows its first process under the machine's id.
_PRELUDE = f'read -r pid _ </proc/self/stat; ready="{_READY} $pid"; umask 022'
_ENCLOSING = ["--mount", "--pid"]
# With SIGCHLD ignored, the kernel reaps orphans. However PTL ends, the pipe closes, cat exits, and
# the kernel kills every other process in the host.
_INIT = """
echo $ready
trap '' CHLD
exec -a init cat >/dev/null 2>&1
"""


def address(index: int) -> str:
    """Return the IP address of a cluster's host, counted from 0."""
    return "10.77.{}.{}".format(*divmod(index + 1, 256))


def _enter(pid: int, namespaces: Sequence[str]) -> list[str]:
    user = ["--user"] if rootless.needed() else []
    return [system_program("nsenter"), f"--target={pid}", *user, *namespaces]


def host_command(pid: int, argv: Sequence[str], privileges: Sequence[str] = ()) -> list[str]:
    """Return what ``Machine.command`` does, for the host whose first process is known to live."""
    return [*_enter(pid, NAMESPACES), system_program("setpriv"), _BOUNDS, *privileges, *argv]


class Machine:
    """A host with its own name, network, processes and files."""

    def __init__(self, name: str, path: str) -> None:
        self.name = name
        self._environment = {"PATH": path, "HOME": "/root", "USER": "root", "LANG": "C.UTF-8"}
        self._launcher: subprocess.Popen[str] | None = None
        #: The machine's id for the host's first process.
        self.pid = 0

    def boot(self, view: str, within: Machine | None = None) -> None:
        """Make the namespaces. ``view`` is the script that arranges their files."""
        script = f"hostname {shlex.quote(self.name)}\n{view}\n{_INIT}"
        # An overlay reads the machine's files as its maker, who must keep the caller's groups.
        enter = [*within.enter(_ENCLOSING), "--preserve-credentials"] if within else []
        self._launch(enter, NAMESPACES, script)

    def enclose(self, shared: Path, first_process: str = _INIT) -> None:
        """Become what hosts boot within: it sees all their processes, and has a ``shared`` folder.

        The script ``first_process`` runs there. It prints ``$ready`` and ends with its input.
        """
        folder = shlex.quote(str(shared))
        script = f"mount -n -t tmpfs -o mode=755 ptl {folder}\ncd {folder}\n{first_process}"
        self._launch([], _ENCLOSING, script)

    def _launch(self, enter: list[str], namespaces: list[str], script: str) -> None:
        unshare = [system_program("unshare"), *namespaces, "--kill-child"]
        # What boots within another machine shares its user namespace.
        self._launcher = launcher = (rootless.piped if enter else rootless.start)(
            [*enter, *unshare, "bash", "-ec", f"{_PRELUDE}\n{script}"],
            env=self._environment,
            cwd="/",
            start_new_session=True,
        )
        said = []
        for line in launcher.stdout or ():
            if line.startswith(_READY):
                self.pid = int(line.removeprefix(_READY))
                return
            said.append(line.strip())
        raise ClusterError(f"Cannot make the host {self.name}: {' '.join(said)}")

    def command(self, argv: Sequence[str], privileges: Sequence[str] = ()) -> list[str]:
        """Return the command that runs ``argv`` in the host, with these ``setpriv`` options."""
        return host_command(self._live_pid(), argv, privileges)

    def enter(self, namespaces: Sequence[str]) -> list[str]:
        """Return the words that run a command in these of the host's namespaces."""
        return _enter(self._live_pid(), namespaces)

    def _live_pid(self) -> int:
        # Once the host has ended, its pid may come to mean one of the machine's own processes.
        launcher = self._launcher
        if launcher is None or launcher.poll() is not None:
            raise ClusterError(f"The host {self.name} has ended")
        return self.pid

    def detach(self) -> IO[str]:
        """Give up the host. It lives for as long as any process has the returned pipe open."""
        self._live_pid()
        launcher, self._launcher = self._launcher, None
        assert launcher and launcher.stdin
        return launcher.stdin

    def run(self, script: str, stdin: bytes = b"") -> None:
        """Run a script as root in the host; raise ``ClusterError`` if it fails."""
        self._check(self.command(["bash", "-ec", f"umask 022\n{script}"]), stdin)

    def _check(self, argv: list[str], stdin: bytes) -> None:
        with tempfile.TemporaryFile() as output:
            try:
                failed = subprocess.run(
                    argv,
                    input=stdin,
                    stdout=output,
                    stderr=output,
                    env=self._environment,
                    timeout=_COMMAND_TIMEOUT,
                    start_new_session=True,
                ).returncode
            except subprocess.TimeoutExpired:
                failed = True
            if failed:
                said = os.pread(output.fileno(), 1 << 16, 0).decode(errors="replace").strip()
                raise ClusterError(f"Cannot set up the host {self.name}:\n{said}")

    def configure_network(self, commands: list[str]) -> None:
        """Run these commands of ``ip`` on the host's network."""
        argv = [*self.enter(["--net"]), "ip", "-batch", "-"]
        self._check(argv, "\n".join([*commands, ""]).encode())

    def halt(self) -> None:
        """End every process in the host, and with them its mounts and files."""
        launcher, self._launcher = self._launcher, None
        if launcher:
            # Leaving the block closes the pipe, and waits until the last process has gone.
            with launcher, contextlib.suppress(ProcessLookupError):
                if self.pid and launcher.poll() is None:
                    os.kill(self.pid, signal.SIGKILL)


def connect(machines: Sequence[Machine], prompt: bool = False) -> None:
    """Join hosts by a bridge in the first of them. No route leads anywhere else.

    With ``prompt`` TCP acknowledges at once, so that no data waits on a timer of the kernel's.
    """
    bridge = ["link add eth0 type bridge"]
    for index, machine in enumerate(machines[1:], 1):
        bridge.append(f"link add port{index} type veth peer name eth0 netns {machine.pid}")
        bridge.append(f"link set port{index} master eth0 up")
    for index, machine in enumerate(machines):
        own = [f"address add {address(index)}/16 dev eth0", "link set eth0 up", "link set lo up"]
        routes = [
            f"10.77.0.0/16 dev eth0 src {address(index)}",
            f"local {address(index)} dev eth0 src {address(index)}",
            "local 127.0.0.1 dev lo src 127.0.0.1",
        ]
        own += [f"route replace {route} quickack 1" for route in routes if prompt]
        machine.configure_network(own if index else bridge + own)
