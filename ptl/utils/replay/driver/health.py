"""Noticing that a daemon has crashed."""

import os
from pathlib import Path

from ptl.utils.replay.driver.pbs import Objects, Pbs
from ptl.utils.replay.driver.tails import Tail

_LOCKS = {
    "pbs_server": "server_priv/server.lock",
    "pbs_comm": "server_priv/comm.lock",
    "pbs_mom": "mom_priv/mom.lock",
}


class Crash(Exception):
    """Says which daemon crashed, and how."""


class Health:
    """Watches the daemons that are running now."""

    def __init__(self, pbs: Pbs, schedulers: Objects) -> None:
        locks = {name: pbs.home / path for name, path in _LOCKS.items()}
        self._logs = {}
        for name, scheduler in schedulers.items():
            label = "pbs_sched" if name == "default" else f"pbs_sched {name}"
            locks[label] = Path(scheduler["sched_priv"], "sched.lock")
            self._logs[label] = Tail(Path(scheduler["sched_log"]))
        self._daemons = {name: (int(lock.read_text()), lock.parent) for name, lock in locks.items()}

    def check(self) -> None:
        """Raise ``Crash`` if there has been one."""
        for name, (pid, folder) in self._daemons.items():
            # A scheduler that crashes starts itself again, with the same id and no memory.
            log = self._logs[name].read() if name in self._logs else ()
            if not os.path.exists(f"/proc/{pid}") or any(";on_segv;" in line for _, line in log):
                raise Crash("\n".join([f"{name} crashed.", *_backtraces(folder)]))


def _backtraces(folder: Path) -> list[str]:
    # These take long to import, and make each of the driver's processes larger.
    from ptl.lib.cluster.crashes import backtrace, cores_among
    from ptl.lib.hosts.local import LocalHost

    host = LocalHost("localhost")
    return [backtrace(host, core)[0] for core in cores_among(host, map(str, folder.iterdir()))]
