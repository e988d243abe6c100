"""``ExistingCluster``: a PBS that is already installed, and is somebody's."""

from __future__ import annotations

import contextlib
import functools
import os
import subprocess
import time
import zlib
from collections import Counter
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ptl.lib.cluster.current import get_host
from ptl.lib.core import constants as c
from ptl.lib.core.caller import making
from ptl.lib.core.errors import ClusterError
from ptl.lib.core.waiting import give_time
from ptl.lib.formats.status import parse_status
from ptl.lib.formats.text import decode, encode
from ptl.lib.hosts.base import ROOT, Host, Result
from ptl.utils.clusters.accounts import TEST_USERS
from ptl.utils.clusters.base import Cluster, Topology

_COMMAND_TIMEOUT = 120
_SERVER_START = 60
_BUSY = 75
# The lock is on the PBS_HOME folder, so it needs no file and no privilege. The process that holds
# it is named after the run, and ends when the run's end of the pipe closes.
_HOLD = f'exec 9<"$1" && flock -n -E {_BUSY} 9 && echo locked && exec -a "$2" cat'
#: For each kind of work: its command, its kind, and the attribute that names its owner.
_WORK = {
    "job": ("qstat", c.JOB, "Job_Owner"),
    "reservation": ("pbs_rstat", c.RESV, "Reserve_Owner"),
}


def keep_configuration(folder: Path, server: str, text: str) -> str:
    """Store a configuration, which may hold secrets, under a new name. Return what to tell."""
    path = folder / f"configuration-{server}-{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}.json"
    try:
        with making(path):
            folder.mkdir(exist_ok=True)
            with open(path, "xb", opener=functools.partial(os.open, mode=0o600)) as file:
                file.write(encode(text))
                file.flush()
                os.fsync(file.fileno())
    except OSError as error:
        raise ClusterError(
            f"The cluster is left alone, since its configuration can't be saved in {path}: "
            f"{error.strerror}"
        ) from None
    return f"Saved its configuration; to put it back: pbs_config --restore {path}"


class RunLock:
    """Keeps every other run, from any machine, off one server."""

    def __init__(self, host: Host, home: str) -> None:
        here = get_host()
        mark = f"ptl-lock-{zlib.crc32(os.fsencode(home)):08x} "
        run = f"{here.login} on {here.name}, process {os.getpid()}, since {time.strftime('%F %T')}"
        self._holder = holder = subprocess.Popen(
            host.pipe_command(["bash", "-c", _HOLD, "bash", home, mark + run]),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        said = []
        for line in holder.stdout or ():
            if line == b"locked\n":
                return
            said.append(decode(line).strip())
        self.release()
        if holder.returncode != _BUSY:
            raise ClusterError(f"Cannot lock {home} on {host.name}: {' '.join(said)}")
        holders = (each.command for each in host.processes() if each.command.startswith(mark))
        first = next(holders, "its process is hidden").removeprefix(mark)
        raise ClusterError(
            f"Another run is using the cluster on {host.name} ({first}). "
            "Wait for it to end, or use --cluster private"
        )

    def release(self) -> None:
        """Let the next run in."""
        with self._holder:
            pass


class ExistingCluster(Cluster):
    """The PBS on the topology's hosts. Other people's work on it stops a run, unless ``force``.

    ``users`` are test accounts besides the standard ones.
    """

    kind = "existing"

    def __init__(self, topology: Topology, force: bool = False, users: Iterable[str] = ()) -> None:
        super().__init__(topology)
        self._force = force
        # Jobs that root submitted are somebody's, unless root is the caller.
        self._ours = {*map(str, TEST_USERS), *users}
        self._locks: list[RunLock] = []

    def start(self) -> None:
        names = self.topology.hosts
        with ThreadPoolExecutor(len(names)) as pool:
            confs = dict(zip(names, pool.map(self._check_host, names), strict=True))
        servers = {
            (get_host(name), confs[name]["PBS_HOME"]): name for name in self.topology.servers
        }
        try:
            for (host, home), name in servers.items():
                self._locks.append(RunLock(host, home))
                if not self._force:
                    self._check_owners(name, confs[name]["PBS_EXEC"])
        except BaseException:
            self.stop()
            raise

    def stop(self) -> None:
        while self._locks:
            self._locks.pop().release()

    def _conf_file(self, name: str) -> str:
        return self.topology.conf_file(name) or get_host(name).conf_file

    def _check_host(self, name: str) -> dict[str, str]:
        """Return the host's ``pbs.conf``, once it is known that the host can be used."""
        host, path = get_host(name), self._conf_file(name)
        try:
            conf = host.read_conf(path)
        except OSError as error:
            raise ClusterError(
                f"No PBS on {name}: cannot read {path} ({error.strerror}). Name the cluster's "
                "hosts with -p, or use --cluster private or --cluster sandbox"
            ) from None
        needed = ("PBS_EXEC", "PBS_HOME") if name in self.topology.servers else ("PBS_EXEC",)
        if missing := [key for key in needed if not conf.get(key)]:
            raise ClusterError(f"{path} on {name} does not set {' or '.join(missing)}")
        if (sudo := host.run(["true"], user=ROOT)).rc:
            raise ClusterError(
                f"{host.login} needs sudo without a password on {name}: {' '.join(sudo.err)}"
            )
        return conf

    def _as_root(self, name: str, *argv: str) -> Result:
        environment = {"PBS_CONF_FILE": self._conf_file(name)}
        try:
            return get_host(name).run(argv, user=ROOT, env=environment, timeout=_COMMAND_TIMEOUT)
        except subprocess.TimeoutExpired:
            raise ClusterError(f"{argv[0]} hangs on {name}: is the server stuck?") from None

    def _check_owners(self, name: str, pbs_exec: str) -> None:
        def answers() -> bool:
            return not self._as_root(name, f"{pbs_exec}/bin/qmgr", "-c", "list server").rc

        with contextlib.ExitStack() as if_refused:
            # Only a running server can tell what it holds.
            if not answers():
                started = self._as_root(name, f"{pbs_exec}/sbin/pbs_server")
                if not give_time(answers, 0 if started.rc else _SERVER_START):
                    cause = " ".join(started.err) or "see server_logs in PBS_HOME"
                    raise ClusterError(f"The server on {name} is down and does not start: {cause}")
                if_refused.callback(self._as_root, name, f"{pbs_exec}/bin/qterm", "-t", "quick")
            if work := self._others_work(name, pbs_exec):
                raise ClusterError(
                    f"The cluster on {name} holds other people's work ({', '.join(work)}), which "
                    "would be deleted. Give --force to go on, or test with --cluster private"
                )
            if_refused.pop_all()

    def _others_work(self, name: str, pbs_exec: str) -> list[str]:
        ours = {*self._ours, get_host().login, get_host(name).login}
        found = []
        for noun, (program, kind, attribute) in _WORK.items():
            listing = self._as_root(name, f"{pbs_exec}/bin/{program}", "-f")
            if listing.rc:
                raise ClusterError(f"Cannot list the {noun}s on {name}: {' '.join(listing.err)}")
            items = parse_status(decode(listing.stdout), kind)
            owners = Counter(item.get(attribute, "?").partition("@")[0] for item in items)
            found += [
                f"{count} {noun}{'s' * (count > 1)} of {owner}"
                for owner, count in owners.most_common()
                if owner not in ours
            ]
        return found
