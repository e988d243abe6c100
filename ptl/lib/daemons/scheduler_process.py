"""A scheduler as a process: where its files are, starting it, and making it reread them."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ptl.lib.core.constants import SCHED
from ptl.lib.core.errors import PbsSchedConfigError, PbsServiceError, PtlException
from ptl.lib.core.waiting import wait_until
from ptl.lib.daemons.service import PBSService
from ptl.lib.formats.text import decode, encode
from ptl.lib.hosts.base import ROOT, Process, Result

DEFAULT = "default"

_NAMED = re.compile(r"\s-I\s*(\S+)")
_SIGNAL_SET = re.compile(r"^(?:SigPnd|ShdPnd|SigBlk):\s*(\w+)", re.MULTILINE)
_HUP_BIT = 1
#: How long to wait for what follows at once, unless a long cycle is under way.
_SOON = 10
#: How long a cycle may last: the default ``sched_cycle_length``.
LONGEST_CYCLE = 1200


class SchedulerProcess(PBSService):
    """The part of ``Scheduler`` that the other parts are built on."""

    _kind = "sched"

    def __init__(
        self,
        server: Any,
        hostname: str | None = None,
        pbsconf_file: str | None = None,
        snapmap: Mapping[Any, Any] | None = None,
        snap: str | None = None,
        db_access: object = None,
        id: str = DEFAULT,
        sched_priv: str | None = None,
    ) -> None:
        if db_access:
            raise ValueError("PTL does not read PBS's database: leave out db_access")
        hostname = hostname or server.hostname
        if pbsconf_file is None and hostname == server.hostname:
            pbsconf_file = server.pbs_conf_file
        super().__init__(hostname, pbsconf_file=pbsconf_file, snapmap=snapmap, snap=snap)
        self.server = server
        self.sc_name = id
        self.attributes["id"] = id
        self._sched_home: str | None = None
        #: What has been read from, or is yet to be written to, each file; by its path.
        self._held: dict[str, Any] = {}
        self.setup_sched_priv(sched_priv)

    def __repr__(self) -> str:
        return f"Scheduler {self.sc_name}@{self.hostname}"

    # What the server knows of it.

    def _refresh(self) -> dict[str, Any]:
        """Read the attributes from the server. Return them; nothing if it is down or has none."""
        try:
            found = self.server._look(SCHED, self.sc_name)
        except PtlException:
            return {}
        if found:
            self.attributes.clear()
            self.attributes.update(found[0])
        return found[0] if found else {}

    def _settle(self, seconds: float = _SOON) -> bool:
        """Wait until the scheduler has done all that the server has asked of it."""
        # The server passes on one command at a time, and shows "idle" once between two of them.
        return wait_until(
            lambda: all(self._refresh().get("state") != "scheduling" for _ in range(2)), seconds
        )

    # Its files.

    def _folder(self, attribute: str, usual: str) -> str:
        suffix = "" if self.sc_name == DEFAULT else f"_{self.sc_name}"
        # The default scheduler's folders can't be changed, but they move with PBS_HOME.
        return (suffix and self.attributes.get(attribute)) or self._home(usual + suffix)

    @property
    def _priv_dir(self) -> str:
        return self._folder("sched_priv", "sched_priv")

    @property
    def _log_dir(self) -> str:
        return self._folder("sched_log", "sched_logs")

    def setup_sched_priv(self, sched_priv: str | None = None) -> None:
        """Read the scheduler's files afresh from now on, in this folder if it is given."""
        if sched_priv:
            self.attributes["sched_priv"] = sched_priv
        self._held.clear()

    def _read(self, path: str) -> str:
        return decode(self._host.read(path, user=ROOT))

    def _write(self, path: str, text: str) -> None:
        self._host.write(path, encode(text), user=ROOT)

    def _holding(self, path: str, parse: Callable[[str], Any]) -> Any:
        """Return a file's content, which is read once."""
        if path not in self._held:
            self._held[path] = parse(self._read(path))
        return self._held[path]

    def _write_checked(self, path: str, text: str, complaint: str) -> None:
        """Have the scheduler read a new file. If it logs ``complaint``, put the old one back."""
        before = self._read(path)
        seen = len(self._log.fresh())
        self._write(path, text)
        self._reread()
        errors = [line.text for line in self._log.fresh()[seen:] if complaint in line.text]
        if errors:
            self._write(path, before)
            self._held.pop(path, None)
            self._reread()
            reasons = "; ".join(dict.fromkeys(error.split(";", 5)[-1] for error in errors))
            name = path.rpartition("/")[2]
            raise PbsSchedConfigError(
                rv=False, rc=1, msg=f"Error in validating {name} changes: {reasons}"
            )

    # The process.

    @property
    def user(self) -> str:
        """The account that the scheduler runs as."""
        return self.pbs_conf.get("PBS_DAEMON_SERVICE_USER") or ROOT

    @property
    def _runs_as(self) -> str:
        return self.user

    def _among(self, table: list[Process]) -> list[Process]:
        return [
            process
            for process in super()._among(table)
            if [*_NAMED.findall(process.command), DEFAULT][0] == self.sc_name
        ]

    def all_instance_pids(self) -> list[str]:
        """Return the ids of all schedulers on the host."""
        return [str(process.pid) for process in super()._among(self._host.processes())]

    def _process(self) -> Process | None:
        if self.sc_name == DEFAULT:
            return super()._process()
        # Its lock file stays behind when sched_priv is set to a folder that it refuses.
        instances = {process.pid: process for process in self._instances()}
        return next((p for p in instances.values() if p.ppid not in instances), None)

    def _hup_done(self, process: Process) -> bool:
        """Tell whether the process has acted on every HUP, and is asleep again.

        It logs when it begins to reread its files, but not when it has finished. It keeps HUP
        blocked for just that long, and during a cycle.
        """
        try:
            status = decode(self._host.read(f"/proc/{process.pid}/status"))
        except OSError:
            return True
        if not re.search(r"^Name:\s*pbs_sched", status) or re.search(r"\nState:\s*[TZ]", status):
            return True
        busy = any(int(signals, 16) & _HUP_BIT for signals in _SIGNAL_SET.findall(status))
        return not busy and bool(re.search(r"\nState:\s*S", status))

    def _signal(self, process: Process, name: str, seconds: float = _SOON) -> Result:
        result = super()._signal(process, name)
        if name in ("HUP", "1"):
            wait_until(lambda: self._hup_done(process), seconds)
        return result

    def _reread(self) -> None:
        """Have the scheduler, if it is running, read its files; wait until it has."""
        if process := self._process():
            self._signal(process, "HUP", LONGEST_CYCLE)

    def _start_arguments(self, args: Sequence[str]) -> list[str]:
        name = [] if self.sc_name == DEFAULT else ["-I", self.sc_name]
        return [*name, *(["-d", self._sched_home] if self._sched_home else []), *args]

    def _own(self, *paths: str) -> None:
        """Give files to the scheduler's account: it refuses those of any other."""
        self._run(["chown", "-R", self.user, "--", *paths], user=ROOT)

    def start(  # type: ignore[override]
        self,
        sched_home: str | None = None,
        args: Sequence[str] | str | None = None,
        launcher: Sequence[str] | str | None = None,
    ) -> dict[str, Any]:
        """Start the scheduler, in ``sched_home`` if given, and let it connect to the server.

        Return ``rc``, ``out`` and ``err``. If the default scheduler won't start, that raises
        ``PbsServiceError`` instead; for any other, suites look at ``rc``.
        """
        self._sched_home = sched_home or self._sched_home
        self._refresh()
        self._own(self._priv_dir, self._log_dir)
        try:
            super().start(args, launcher)
        except PbsServiceError as error:
            if self.sc_name == DEFAULT:
                raise
            self.logger.error("%r did not start: %s", self, error)
            return {"rc": error.rc, "out": [], "err": error.msg}
        wait_until(lambda: self._refresh().get("state") != "down", _SOON)
        self._settle()
        return {"rc": 0, "out": [], "err": []}

    def restart(self, args: Sequence[str] | str | None = None) -> bool:
        """Stop the scheduler if it is running, then start it."""
        return self.stop() and self.start(args=args)["rc"] == 0

    def terminate(self) -> None:
        """Kill the scheduler, and the scripts that it is running."""
        # They hold its connections open, and the server would refuse the next scheduler.
        pid = self.get_pid()
        scripts = self.pu.get_proc_children(self.hostname, pid) if pid else []
        self.stop("-KILL")
        if scripts:
            self._host.kill(map(int, scripts), "KILL")
