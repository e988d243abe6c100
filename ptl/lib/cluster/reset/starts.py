"""What a daemon takes up only as it starts: arguments, ``pbs.conf`` and ``pbs_environment``."""

import os
import re
from collections.abc import Iterable

from ptl.lib.cluster.interventions import RESTART_STALE
from ptl.lib.cluster.process.daemon import Daemon, words_of
from ptl.lib.hosts.base import ROOT, File

#: The arguments that only say what to do with the jobs found, and the one that ``--mock-mom`` owns.
_PASSING = {"mom": r"-[mpr]", "server": r"-t ?\w+"}


def _has_arguments(daemon: Daemon) -> bool:
    process = daemon.process()
    given = re.split(rf"\bpbs_{daemon.kind}(?:\.bin)?(?: |$)", process.command) if process else [""]
    return bool(re.sub(_PASSING.get(daemon.kind, ""), "", given[-1]).strip())


class Starts:
    """Finds the daemons of one ``pbs.conf`` that a test started otherwise than the reset would.

    ``pbs_environment`` is the site's own, so it is kept as it is now. So, with ``trusted``, are
    the processes.
    """

    def __init__(self, group: list[Daemon], trusted: bool) -> None:
        self._host, self._conf_file = group[0].host, group[0].conf_file
        self._locks = {each: each.lock_file for each in group}
        self._environments = {
            each: each.conf.get("PBS_ENVIRONMENT")
            or f"{os.path.dirname(each.priv_dir)}/pbs_environment"
            for each in group
        }
        self._wanted = self._read()
        self._known = self._stamps() if trusted else {}

    def _read(self) -> dict[str, File]:
        return self._host.read_files(set(self._environments.values()), user=ROOT)

    def _stamps(self) -> dict[str, int]:
        paths = {self._conf_file, *self._environments.values(), *self._locks.values()}
        return self._host.stamps(paths, user=ROOT)

    def accept(self) -> None:
        """Take the processes that run now to be as they should."""
        self._known = self._stamps()

    def _put_back_environments(self) -> None:
        found = self._read()
        for path, file in self._wanted.items():
            if found.get(path) != file:
                self._host.write(path, file.data, user=ROOT, mode=file.mode)

    def stale(self) -> list[Daemon]:
        """Put back ``pbs_environment``, and return the daemons that must be started again."""
        if (stamps := self._stamps()) != self._known:
            self._put_back_environments()
            stamps = self._stamps()

        def is_stale(daemon: Daemon) -> bool:
            if daemon.started_under not in ([], words_of(daemon.launcher)):
                return True
            # A daemon writes its lock file as it starts.
            started = stamps.get(self._locks[daemon])
            if started is None or started == self._known.get(self._locks[daemon]):
                return False
            read = (self._conf_file, self._environments[daemon])
            return any(stamps.get(path, 0) > started for path in read) or _has_arguments(daemon)

        return list(filter(is_stale, self._locks))


def stop(stale: Iterable[Daemon]) -> None:
    """Stop these daemons, last first, for the rest of the reset to start."""
    for daemon in reversed(list(stale)):
        if daemon.process() and daemon.context.intervene(RESTART_STALE, daemon):
            daemon.stop()
