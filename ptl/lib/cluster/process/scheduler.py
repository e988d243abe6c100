"""A scheduler as a process: where its files are, starting it, and making it reread them."""

import contextlib
import re
from typing import Any

from ptl.lib.cluster.client.connection import Connection
from ptl.lib.cluster.process.daemon import Daemon, Words, failure
from ptl.lib.core.constants import SCHED
from ptl.lib.core.errors import PtlException
from ptl.lib.formats.text import decode
from ptl.lib.hosts.base import ROOT, Host, Process, Result

DEFAULT = "default"

_NAMED = re.compile(r"\s-I\s*(\S+)")
_SIGNAL_SET = re.compile(r"^(?:SigPnd|ShdPnd|SigBlk):\s*(\w+)", re.MULTILINE)
_HUP_BIT = 1
#: How long to wait for what follows at once, unless a long cycle is under way.
_SOON = 10
#: How long a cycle may last: the default ``sched_cycle_length``.
LONGEST_CYCLE = 1200


class SchedulerDaemon(Daemon):
    """``pbs_sched``: the scheduler ``name``, installed as the daemon ``beside`` is."""

    kind = "sched"

    def __init__(self, beside: Daemon, connection: Connection, name: str) -> None:
        super().__init__(beside.context, beside.hostname, beside.conf_file)
        self.conf.update(beside.conf)
        self.name = name
        self.connection = connection
        #: Its attributes, as last read.
        self.attributes: dict[str, Any] = {"id": name}
        #: The folder that it is started in, if not ``PBS_HOME``.
        self.sched_home: str | None = None
        #: The folders that were made for it, and the scripts that it was given.
        self.folders: list[str] = []
        self.scripts: list[tuple[Host, str]] = []

    def __repr__(self) -> str:
        return f"scheduler {self.name} on {self.shortname}"

    @property
    def label(self) -> str:
        return f"sched {self.name}"

    @property
    def user(self) -> str:
        return self.conf.get("PBS_DAEMON_SERVICE_USER") or ROOT

    @property
    def naming(self) -> list[str]:
        """The arguments that name it to ``pbs_sched`` and ``pbsfs``."""
        return [] if self.name == DEFAULT else ["-I", self.name]

    # What the server knows of it.

    def refresh(self) -> dict[str, str]:
        """Read the attributes from the server. Return them; nothing if it is down or has none."""
        with contextlib.suppress(PtlException):
            for status in self.connection.look(SCHED, self.name):
                self.attributes.clear()
                self.attributes.update(status)
                return status
        return {}

    def idle(self) -> bool:
        """Tell whether it has done all that the server has asked of it."""
        # The server passes on one command at a time, and shows "idle" once between two of them.
        return all(self.refresh().get("state") != "scheduling" for _ in range(2))

    def give_time_to_finish(self, seconds: float = _SOON) -> bool:
        """Let a cycle end; return whether it has. With enough to do, cycles never stop."""
        return self.context.give_time(self.idle, seconds)

    # Its files.

    def _folder(self, attribute: str, usual: str) -> str:
        suffix = "" if self.name == DEFAULT else f"_{self.name}"
        # The default scheduler's folders can't be changed, but they move with PBS_HOME.
        return (suffix and self.attributes.get(attribute)) or self.home(usual + suffix)

    @property
    def priv_dir(self) -> str:
        return self._folder("sched_priv", "sched_priv")

    @property
    def log_dir(self) -> str:
        return self._folder("sched_log", "sched_logs")

    def own(self, *paths: str) -> None:
        """Give files to its account: it refuses those of any other."""
        self.run(["chown", "-R", self.user, "--", *paths], ROOT)

    def remove_scripts(self) -> None:
        """Delete the scripts that it was given."""
        while self.scripts:
            host, path = self.scripts.pop()
            host.remove([path], user=ROOT)

    def discard(self) -> None:
        """Kill it, and delete what was made for it."""
        self.terminate()
        self.remove_scripts()
        self.host.remove(self.folders, user=ROOT)

    # The process.

    def instances(self, table: list[Process] | None = None) -> list[Process]:
        every = super().instances(table)
        return [each for each in every if [*_NAMED.findall(each.command), DEFAULT][0] == self.name]

    def process(self) -> Process | None:
        if self.name == DEFAULT:
            return super().process()
        # Its lock file stays behind when sched_priv is set to a folder that it refuses.
        instances = {process.pid: process for process in self.instances()}
        return next((p for p in instances.values() if p.ppid not in instances), None)

    def _hup_done(self, process: Process) -> bool:
        """Tell whether the process has acted on every HUP, and is asleep again.

        It logs when it begins to reread its files, but not when it has finished. It keeps HUP
        blocked for just that long, and during a cycle.
        """
        try:
            status = decode(self.host.read(f"/proc/{process.pid}/status"))
        except OSError:
            return True
        if not re.search(r"^Name:\s*pbs_sched", status) or re.search(r"\nState:\s*[TZ]", status):
            return True
        busy = any(int(signals, 16) & _HUP_BIT for signals in _SIGNAL_SET.findall(status))
        return not busy and bool(re.search(r"\nState:\s*S", status))

    def _deliver(self, process: Process, name: str) -> Result:
        result = super()._deliver(process, name)
        if name == "HUP":
            self.context.give_time(lambda: self._hup_done(process), _SOON)
        return result

    def rereads(self, seconds: float) -> bool:
        """Tell it, if it is running, to read its files; return whether it does in this time."""
        if process := self.process():
            self.host.kill([process.pid], "HUP")
            return self.context.give_time(lambda: self._hup_done(process), seconds)
        return True

    def reread(self) -> None:
        """Have it, if it is running, read its files. Raises ``PbsServiceError``."""
        if not self.rereads(LONGEST_CYCLE):
            raise failure(f"{self!r} did not reread its files")

    def _arguments(self, args: list[str]) -> list[str]:
        return [*self.naming, *(["-d", self.sched_home] if self.sched_home else []), *args]

    def start(self, args: Words = None, launcher: Words = None) -> None:
        self.refresh()
        self.own(self.priv_dir, self.log_dir)
        super().start(args, launcher)
        # A test may start a scheduler that the server does not accept.
        self.context.give_time(lambda: self.refresh().get("state") != "down", _SOON)
        self.give_time_to_finish()
