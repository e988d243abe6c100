"""Noticing what went wrong behind a test's back: dead daemons and core files."""

import os
import re

from ptl.lib.core.context import notes
from ptl.lib.daemons.logwatch import mark_logs
from ptl.lib.daemons.service import PBSService
from ptl.lib.hosts.base import ROOT, Host
from ptl.utils.suite.cluster import Daemons, at_once

_CORE = re.compile(r"core(\.\S+|_\d+)?")


def _cores(sizes: dict[str, int]) -> set[str]:
    return {path for path in sizes if _CORE.fullmatch(os.path.basename(path))}


class Watch:
    """Compares the cluster after a test with the cluster before it."""

    def __init__(self, daemons: Daemons) -> None:
        self._daemons = daemons
        self._cores: dict[Host, set[str]] = {}
        self._watched: list[PBSService] = []

    def begin(self) -> None:
        """Mark where each log ends, and note the core files that are already there."""

        def on_host(entry: tuple[Host, list[PBSService]]) -> None:
            host, daemons = entry
            logs = [daemon._log for daemon in daemons]
            logs += [daemon._accounting for daemon in daemons if daemon._kind == "server"]
            sizes = mark_logs(host, logs, also={daemon._priv_dir for daemon in daemons})
            self._cores.setdefault(host, _cores(sizes))

        at_once(on_host, self._daemons.by_host().items())
        self._watched = self._daemons.every()

    def end(self) -> None:
        """Add to the notes each new core file, and each daemon that died by itself."""

        def on_host(entry: tuple[Host, list[PBSService]]) -> None:
            host, daemons = entry
            cores = _cores(host.sizes({daemon._priv_dir for daemon in daemons}, user=ROOT))
            for path in sorted(cores - self._cores.pop(host, cores)):
                notes.faults.append(f"a daemon on {host.name} left the core file {path}")
            table = host.processes()
            for daemon in daemons:
                handled = (daemon.shortname, daemon._kind) in notes.handled
                if daemon in self._watched and not handled and not daemon._among(table):
                    notes.doubt(
                        f"pbs_{daemon._kind} on {daemon.shortname} is gone, "
                        "though the test never stopped or signalled it"
                    )

        if self._watched:
            at_once(on_host, self._daemons.by_host().items())
        self._watched = []
