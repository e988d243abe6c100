"""``Files``: a scheduler's files, as its handle has read them."""

from collections.abc import Callable
from typing import Any

from ptl.lib.cluster.process.scheduler import SchedulerDaemon
from ptl.lib.core.errors import PbsSchedConfigError
from ptl.lib.formats.text import decode, encode
from ptl.lib.hosts.base import ROOT


class Files:
    """Reads and writes the files of one scheduler."""

    def __init__(self, daemon: SchedulerDaemon) -> None:
        self._daemon = daemon
        #: What has been read from, or is yet to be written to, each file; by its path.
        self.held: dict[str, Any] = {}

    def read(self, path: str) -> str:
        return decode(self._daemon.host.read(path, user=ROOT))

    def write(self, path: str, text: str) -> None:
        self._daemon.host.write(path, encode(text), user=ROOT)

    def holding(self, path: str, parse: Callable[[str], Any]) -> Any:
        """Return a file's content, which is read once."""
        if path not in self.held:
            self.held[path] = parse(self.read(path))
        return self.held[path]

    def write_checked(self, path: str, text: str, complaint: str) -> None:
        """Have the scheduler read a new file. If it logs ``complaint``, put the old one back."""
        before = self.read(path)
        logged = self._daemon.log.from_now()
        self.write(path, text)
        self._daemon.reread()
        if errors := logged(complaint):
            self.write(path, before)
            self.held.pop(path, None)
            self._daemon.reread()
            reasons = "; ".join(dict.fromkeys(error.split(";", 5)[-1] for error in errors))
            name = path.rpartition("/")[2]
            raise PbsSchedConfigError(
                rv=False, rc=1, msg=f"Error in validating {name} changes: {reasons}"
            )
