"""``Lab``: a way into a running private cluster, for any process of the user who made it."""

from __future__ import annotations

import contextlib
import dataclasses
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from ptl.lib.core.errors import ClusterError
from ptl.lib.core.waiting import give_time
from ptl.lib.formats.text import decode
from ptl.utils.clusters.base import Topology
from ptl.utils.clusters.private import PrivateCluster
from ptl.utils.clusters.private.installation import find_installation
from ptl.utils.clusters.private.machine import host_command

#: The runner's settings that a cluster is made with, and their defaults.
SETTINGS: dict[str, Any] = {
    "pbs_exec": None,
    "platform": "linux",
    "mock_mom": False,
    "daemon_env": [],
    "wrap": [],
}
_ENDING_SECONDS = 60


class Process(NamedTuple):
    """One of the machine's processes. Its id may be used again, but not with its birth."""

    pid: int
    #: The clock ticks from the machine's boot to its start; None if it has ended.
    birth: int | None

    @classmethod
    def now(cls, pid: int) -> Process:
        """Return the process that has this id now."""
        with contextlib.suppress(OSError):
            state, *fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
            return cls(pid, None if state in b"ZX" else int(fields[18]))
        return cls(pid, None)

    @property
    def lives(self) -> bool:
        """Whether this very process is still there."""
        return self.birth is not None and self.now(self.pid) == self

    def kill(self) -> bool:
        """End it, and nothing else that has its id. Return whether it has gone."""
        with contextlib.suppress(psutil.NoSuchProcess):
            found = psutil.Process(self.pid)  # which looks again as it signals
            if self.lives:
                found.kill()
        return give_time(lambda: not self.lives, _ENDING_SECONDS)


@dataclasses.dataclass
class Lab:
    """All that is known of a cluster outside the process that made it."""

    name: str
    topology: Topology
    #: The process that all the others end with, and the first of each host.
    enclosure: Process
    hosts: dict[str, Process]
    #: Its ``SETTINGS``.
    settings: dict[str, Any]
    #: The hosts' ``PATH``, and what told their PBS from another when they started.
    path: str
    stamp: str
    started: float
    skips: bool = False
    #: The test at whose failure it was kept.
    failure: str = ""
    #: While it is stopped: each host's own ids for the processes that were stopped.
    stopped: dict[str, list[int]] | None = None

    @classmethod
    def of(cls, name: str, cluster: PrivateCluster, settings: dict[str, Any]) -> Lab:
        """Describe a cluster that has started."""
        installation = find_installation(settings["pbs_exec"])
        enclosure, hosts = cluster.first_processes
        return cls(
            name,
            cluster.topology,
            Process.now(enclosure),
            {host: Process.now(pid) for host, pid in hosts.items()},
            settings | {"pbs_exec": installation.pbs_exec},
            installation.path,
            repr(installation.stamp),
            time.time(),
        )

    @property
    def server(self) -> str:
        """The first server's host."""
        return self.topology.servers[0]

    def command(self, host: str, argv: Sequence[str], privileges: Sequence[str] = ()) -> list[str]:
        """Return the command that runs ``argv`` in a host, with these ``setpriv`` options."""
        if not self.hosts[host].lives:
            raise ClusterError(f"The host {host} of {self.name} has ended")
        return host_command(self.hosts[host].pid, argv, privileges)

    def run(
        self,
        host: str,
        script: str,
        *args: object,
        stdin: bytes = b"",
        privileges: Sequence[str] = (),
    ) -> str:
        """Return a script's output in a host, by default as root; or raise ``ClusterError``."""
        done = subprocess.run(
            self.command(host, ["bash", "-ec", script, "bash", *map(str, args)], privileges),
            input=stdin,
            capture_output=True,
            env={"PATH": self.path, "HOME": "/root", "LANG": "C.UTF-8"},
            start_new_session=True,
        )
        if done.returncode:
            raise ClusterError(f"On {host}: {decode(done.stderr).strip()}")
        return decode(done.stdout)

    def refresh(self) -> None:
        """Show the hosts the machine's files as they are now; an overlay does not by itself."""
        # Mounting again drops the names that the kernel has cached.
        script = """while read -r _ folder kind _; do
            [[ $kind != overlay ]] || mount -n --options-mode ignore -o remount "${folder@E}"
        done </proc/mounts"""
        for host in self.hosts:
            self.run(host, script)
