"""A MoM as a process: its touch with the server, the jobs that it holds, and the mock mode."""

import os
import time

from ptl.lib.cluster.client.connection import Connection
from ptl.lib.cluster.interventions import WAKE_MOM
from ptl.lib.cluster.process.daemon import Daemon, Words
from ptl.lib.core.constants import NODE
from ptl.lib.core.errors import PtlException
from ptl.lib.hosts.base import ROOT, Process, Result

_MOCK = "-m"
_OUT_OF_TOUCH = {"down", "state-unknown"}
_USUAL_PORT = "15002"
# The last thing that a MoM logs as it takes a HUP.
_RELOADED = ";initialize;pcpus="
# These waits end early in all but odd cases: a comm that is down, a log that is silenced.
_JOIN_SECONDS = 10
_NOTICE_SECONDS = 1


def is_mock(process: Process) -> bool:
    """Tell whether a MoM's process only pretends to run jobs."""
    return _MOCK in process.command.split()


class MomDaemon(Daemon):
    """``pbs_mom``."""

    kind = "mom"
    #: The way to its server, once that is known.
    connection: Connection | None = None
    #: The second in which somebody last waited for the MoM.
    _awaited = 0
    #: Each ``config`` that it is known to have read since it started, or since the last reset.
    configs_read: tuple[bytes, ...] = ()

    def home(self, path: str) -> str:
        own = self.conf.get("PBS_MOM_HOME") if path.startswith("mom_") else None
        return f"{own}/{path}" if own else super().home(path)

    @property
    def config_file(self) -> str:
        return f"{self.priv_dir}/config"

    @property
    def configd(self) -> str:
        return f"{self.priv_dir}/config.d"

    def definitions(self) -> list[str]:
        """Return the names of the vnode definitions. Those that begin with PBS are its own."""
        names = map(os.path.basename, self.host.sizes([self.configd], user=ROOT))
        return sorted(name for name in names if not name.startswith("PBS"))

    def node_attributes(self, natural: str) -> dict[str, str]:
        """Return what the server needs, besides the node's name, to find this MoM."""
        attributes = {} if natural == self.shortname else {"Mom": self.hostname}
        if (port := self.conf.get("PBS_MOM_SERVICE_PORT", _USUAL_PORT)) != _USUAL_PORT:
            attributes["Port"] = port
        return attributes

    # Its jobs and hooks.

    def held_jobs(self) -> set[str]:
        """Return the numbers of the jobs that it has files for."""
        names = map(os.path.basename, self.host.sizes([f"{self.priv_dir}/jobs"], user=ROOT))
        return {name.partition(".")[0] for name in names if name.endswith(".JB")}

    def forget_jobs(self) -> None:
        """Delete its jobs' files, while it is down."""
        self.run(["find", f"{self.priv_dir}/jobs", "-mindepth", "1", "-delete"], ROOT)

    def in_hook(self) -> bool:
        """Tell whether it is running a hook."""
        return any("pbs_python --hook" in child.command for child in self.descendants())

    # Its server.

    @property
    def names(self) -> list[str]:
        """What its own node may be called: after its host, or in a site's clone as at the site."""
        origin = self.context.options.origin
        natural = origin.naturals.get(self.hostname) if origin else None
        return [natural, self.shortname] if natural else [self.shortname]

    def in_touch(self) -> bool | None:
        """Tell whether the server hears from the MoM; None if it has no such node, or is down."""
        way = self.connection
        try:
            looks = (way.look(NODE, name, ["state"]) for name in self.names) if way else ()
            found = next(filter(None, looks), None)
        except PtlException:
            return None
        return _OUT_OF_TOUCH.isdisjoint(found[0]["state"].split(",")) if found else None

    def nudge(self) -> None:
        """Wake the MoM, once in each second of the clock, to send what has fallen due.

        It times its reports and greetings in whole seconds, but sleeps for two at a time. SIGCHLD
        ends the sleep, and has it look for children that have ended. On a skipping clock the sleep
        costs nothing.
        """
        second, self._awaited = self._awaited, int(time.time())
        due = second == self._awaited - 1 and not self.context.clock.skips
        process = self.working() if due else None
        if process and self.context.intervene(WAKE_MOM, self):
            self.host.kill([process.pid], "CHLD")

    def give_time_to_join(self, seconds: float) -> None:
        """Let the server, if it has a node for the MoM, hear from it."""
        for _ in self.context.looks(seconds):
            if self.in_touch() is not False:
                return
            self.nudge()

    # The process.

    def is_up(self, seconds: float) -> bool:
        if not super().is_up(seconds):
            return False
        # A MoM whose own process has gone will not be heard from.
        self.context.give_time(lambda: self.in_touch() is not False or not self.ready(), seconds)
        return self.ready() and self.in_touch() is not False

    def match_mode(self) -> None:
        """Restart a MoM that is a mock and should not be, or the other way round."""
        process = self.process()
        if process and is_mock(process) != self.context.options.mock_mom:
            self.restart()

    def _note_config(self) -> None:
        found = self.host.read_files([self.config_file], user=ROOT)
        self.configs_read += tuple(file.data for file in found.values())

    def _arguments(self, args: list[str]) -> list[str]:
        return [*args, _MOCK] if self.context.options.mock_mom and _MOCK not in args else args

    def start(self, args: Words = None, launcher: Words = None) -> None:
        self._note_config()
        super().start(args, launcher)
        # A test may start a MoM that cannot reach its server.
        self.give_time_to_join(_JOIN_SECONDS)

    def stop(self, sig: str | None = None) -> None:
        super().stop(sig)
        self.configs_read = ()
        self.context.give_time(lambda: not self.in_touch(), _NOTICE_SECONDS)

    def _deliver(self, process: Process, name: str) -> Result:
        if name != "HUP" or process.state == "T":
            return super()._deliver(process, name)
        self._note_config()
        logged = self.log.from_now()
        result = super()._deliver(process, name)
        self.context.give_time(lambda: logged(_RELOADED), _NOTICE_SECONDS)
        return result
