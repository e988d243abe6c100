"""Processes on a host, and their use of memory and CPU over time."""

from __future__ import annotations

import logging
import re
import threading
import time
from collections.abc import Iterable
from typing import Any

import psutil

from ptl.lib.cluster.current import get_host
from ptl.lib.shell.dshutils import DshUtils

_COLUMNS = ("pid", "rss", "vsz", "pcpu", "pmem", "size", "cputime", "command")
_USAGE = _COLUMNS[1:-1]
_BLOCK = 512


class ProcInfo:
    """One process. Every figure is text, as ``ps`` prints it."""

    def __init__(self, name: str | None = None, pid: str | None = None) -> None:
        self.name = name
        self.pid = pid
        self.rss = self.vsz = self.pcpu = self.pmem = self.size = self.cputime = None
        self.command: str | None = None
        self.time = time.time()

    def __str__(self) -> str:
        return " ".join([str(self.name), *(f"{key}: {getattr(self, key)}" for key in _COLUMNS)])


class ProcUtils:
    """Looks at a host's processes."""

    logger = logging.getLogger("ptl.utils.pbs_procutils")
    du = DshUtils()

    def __init__(self) -> None:
        #: What ``get_proc_info`` last found.
        self.processes: dict[str, list[ProcInfo]] = {}

    def get_ps_cmd(self, hostname: str | None = None) -> tuple[list[str], str]:
        """Return the ``ps`` command, the same on every host, and its flag that selects by name."""
        return ["ps", "-o", ",".join(_COLUMNS)], "-C"

    def get_proc_info(
        self,
        hostname: str | None = None,
        name: str | None = None,
        pid: int | str | None = None,
        regexp: bool = False,
    ) -> dict[str, list[ProcInfo]]:
        """Return the processes of a program, or the one with ``pid``, by command line.

        With ``regexp``, ``name`` is searched for in the whole command line.
        """
        host = get_host(hostname)
        wanted = {
            str(each.pid): each.command
            for each in host.processes()
            if (_named(each.command, name, regexp) if name else str(each.pid) == str(pid))
        }
        argv = ["ps", "-o", "=,".join(_COLUMNS[:-1]) + "=", "-p", ",".join(wanted)]
        found: dict[str, list[ProcInfo]] = {}
        for number, *usage in map(str.split, host.run(argv).out if wanted else ()):
            info = ProcInfo(wanted[number], number)
            vars(info).update(zip(_USAGE, usage, strict=True), command=wanted[number])
            found.setdefault(wanted[number], []).append(info)
        self.processes = found
        return found

    def get_proc_state(self, hostname: str | None = None, pid: int | str | None = None) -> str:
        """Return the letter for a process's state; nothing if there is no such process."""
        table = get_host(hostname).processes()
        return next((each.state for each in table if str(each.pid) == str(pid)), "")

    def get_proc_children(
        self, hostname: str | None = None, ppid: int | str | None = None
    ) -> list[str]:
        """Return the ids of a process's descendants."""
        table = get_host(hostname).processes()
        family = [str(ppid)]
        for parent in family:
            family += [str(each.pid) for each in table if str(each.ppid) == parent]
        return family[1:]


def _named(command: str, name: str, regexp: bool) -> bool:
    if regexp:
        return re.search(name, command) is not None
    # A script's name follows its interpreter's; a dead process is shown as "[name] <defunct>".
    words = [word.rpartition("/")[2].strip("[]:") for word in command.split()[:2]]
    script = command.startswith("/") and re.fullmatch(
        r"(ba|da|[ckz])?sh|perl|python[\d.]*", words[0]
    )
    return name in (words if script else words[:1])


class ProcMonitor(threading.Thread):
    """Samples local processes, and the machine, every ``frequency`` seconds: ``db_proc_info``."""

    du = DshUtils()

    def __init__(
        self, name: str | None = None, regexp: bool = False, frequency: float = 60
    ) -> None:
        super().__init__(name=name, daemon=True)
        self.regexp = regexp
        self.frequency = frequency
        self.db_proc_info: list[dict[str, Any]] = []
        self.sysstat: dict[str, Any] = {}
        self.stop_thread = threading.Event()
        self._last = (psutil.boot_time(), (0, 0, 0, 0))

    def set_frequency(self, value: float = 60) -> None:
        """Set the seconds between samples."""
        self.frequency = value

    def get_system_stats(self, nw_protocols: Iterable[str] | None = None) -> dict[str, Any]:
        """Return the machine's load, memory and disk traffic, under the names ``sar`` gives them.

        Rates are since the last call. Each protocol (``TCP``, ``UDP``) adds its open sockets.
        """
        disks, now = psutil.disk_io_counters(), time.time()
        totals = (
            (disks.read_count, disks.write_count, disks.read_bytes, disks.write_bytes)
            if disks
            else (0, 0, 0, 0)
        )
        (then, before), self._last = self._last, (now, totals)
        reads, writes, read, written = (
            (new - old) / (now - then) for new, old in zip(totals, before, strict=True)
        )
        self.sysstat = {
            "name": "System",
            "time": time.ctime(now),
            "sysload": psutil.getloadavg()[0],
            "pmemused": psutil.virtual_memory().percent,
            "psystem": psutil.cpu_times_percent().system,
            "pswpused": psutil.swap_memory().percent,
            "rtps": round(reads, 2),
            "wtps": round(writes, 2),
            "bread/s": round(read / _BLOCK, 2),
            "bwrtn/s": round(written / _BLOCK, 2),
        }
        for protocol in nw_protocols or ():
            self.sysstat[f"{protocol.lower()}sck"] = len(psutil.net_connections(protocol.lower()))
        return self.sysstat

    def run(self) -> None:
        """Take samples until ``stop`` is called."""
        while True:
            found = ProcUtils().get_proc_info(name=self.name, regexp=self.regexp)
            self.db_proc_info += [
                {"name": each.name, "time": time.ctime(each.time)}
                | {key: getattr(each, key) for key in _USAGE}
                for same in found.values()
                for each in same
            ]
            self.db_proc_info.append(self.get_system_stats())
            if self.stop_thread.wait(float(self.frequency)):
                return

    def stop(self) -> None:
        """End the sampling, and wait for the last sample."""
        self.stop_thread.set()
        if self.is_alive():
            self.join()
