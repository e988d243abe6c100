"""A MoM as a process: starting, stopping, and the mock mode."""

import time
from collections.abc import Sequence
from typing import Any

from ptl.lib.core.constants import JOB, NODE
from ptl.lib.core.context import options
from ptl.lib.core.errors import PtlException
from ptl.lib.core.waiting import looks, settle, wait_until
from ptl.lib.daemons.service import PBSService
from ptl.lib.hosts.base import ROOT, Process, Result

_MOCK = "-m"
_OUT_OF_TOUCH = {"down", "state-unknown"}
# The last thing that a MoM logs as it takes a HUP.
_RELOADED = ";initialize;pcpus="
# These waits end early in all but odd cases: a comm that is down, a log that is silenced.
_JOIN_SECONDS = 10
_NOTICE_SECONDS = 1
#: A new node is sent PBS's own hooks within this time. A MoM frozen sooner is sent them for ever.
_HOOK_FILES_SECONDS = 2.5


class MomProcess(PBSService):
    """The part of ``MoM`` that handles ``pbs_mom`` itself."""

    _kind = "mom"
    _starting = False
    #: The second in which somebody last waited for the MoM.
    _nudged = 0
    server: Any

    def _home(self, path: str) -> str:
        own = self.pbs_conf.get("PBS_MOM_HOME") if path.startswith("mom_") else None
        return f"{own}/{path}" if own else super()._home(path)

    def _is_mock(self) -> bool:
        """Tell whether the MoM is running, and only pretends to run jobs."""
        process = self._process()
        return process is not None and _MOCK in process.command.split()

    def _match_mode(self) -> None:
        """Restart a MoM that is a mock and should not be, or the other way round."""
        process = self._process()
        if process and (_MOCK in process.command.split()) != options.mock_mom:
            self.restart()

    def _start_arguments(self, args: Sequence[str]) -> list[str]:
        return [*args, _MOCK] if options.mock_mom and _MOCK not in args else list(args)

    def _in_touch(self) -> bool | None:
        """Tell whether the server hears from the MoM; None if it has no such node, or is down."""
        try:
            found = self.server._look(NODE, self.shortname, ["state"])
        except PtlException:
            return None
        return _OUT_OF_TOUCH.isdisjoint(found[0]["state"].split(",")) if found else None

    def _nudge(self) -> None:
        """Wake the MoM, once in each second of the clock, to send what has fallen due.

        It times its reports and greetings in whole seconds, but sleeps for two at a time. SIGCHLD
        ends the sleep, and has it do no more than look for children that have ended.
        """
        second, self._nudged = self._nudged, int(time.time())
        if second == self._nudged - 1 and (process := self._process()) and process.state != "T":
            self._host.kill([process.pid], "CHLD")

    def _await_touch(self, seconds: float) -> None:
        """Wait until the server, if it has a node for the MoM, has heard from it."""
        for _ in looks(seconds):
            if self._in_touch() is not False:
                return
            self._nudge()

    def isUp(self, max_attempts: int | None = None) -> bool:
        """Return whether the MoM runs and its node is not down, waiting a second an attempt."""
        attempts = self.ptl_conf["max_attempts"] if max_attempts is None else max_attempts
        running = super().isUp(max_attempts)
        if self._starting or not running:
            return running
        # A MoM whose own process has gone will not be heard from.
        wait_until(lambda: self._in_touch() is not False or not self._ready(), attempts - 1)
        return self._ready() and self._in_touch() is not False

    def start(
        self, args: Sequence[str] | str | None = None, launcher: Sequence[str] | str | None = None
    ) -> bool:
        """Start the MoM, and give it time to reach its server. Raises ``PbsServiceError``."""
        # A test may start a MoM that cannot reach its server, so only the process must come up.
        self._starting = True
        try:
            super().start(args, launcher)
        finally:
            self._starting = False
        self._await_touch(_JOIN_SECONDS)
        return True

    def stop(self, sig: str | None = None) -> bool:
        """End the MoM, with ``sig`` if given, and wait until the server has noticed."""
        super().stop(sig)
        wait_until(lambda: not self._in_touch(), _NOTICE_SECONDS)
        return True

    def _leftovers(self) -> tuple[list[str], list[Process]]:
        """Return the files of the jobs that the MoM holds, and the hooks that it is running."""
        paths = self._host.sizes([f"{self._priv_dir}/jobs"], user=ROOT)
        # A site's own periodic hooks are no test's leftovers.
        hooks = [] if options.use_current_setup else self._hooks()
        return [path for path in paths if path.endswith(".JB")], hooks

    def _hooks(self) -> list[Process]:
        return [child for child in self._descendants() if "pbs_python --hook" in child.command]

    def _kill_with_children(self) -> None:
        family = self._descendants()
        self.stop("KILL")
        if family:
            self._host.kill([process.pid for process in family], "KILL")

    def _descendants(self) -> list[Process]:
        mom = self._process()
        family = [mom] if mom else []
        table = [process for process in self._host.processes() if process.state != "Z"]
        for member in family:
            family += [process for process in table if process.ppid == member.pid]
        return family[1:]

    def _drop_leftovers(self) -> None:
        """Kill a MoM that is still busy with deleted jobs or their hooks, and make it forget them.

        It would hold up the next test's jobs, and write lines that the test could take for its own.
        """
        if not any(self._leftovers()):
            return
        try:
            if self.server._look(JOB, None, ["job_state"]):
                return
        except PtlException:
            return
        if wait_until(lambda: not any(self._leftovers()), _NOTICE_SECONDS):
            return
        self._kill_with_children()
        self._run(["find", f"{self._priv_dir}/jobs", "-mindepth", "1", "-delete"], user=ROOT)
        self.start()

    def _signal(self, process: Process, name: str) -> Result:
        if name == "STOP":
            settle(_HOOK_FILES_SECONDS)
        if name not in ("HUP", "1") or process.state == "T":
            return super()._signal(process, name)
        seen = len(self._log.fresh())
        result = super()._signal(process, name)
        wait_until(
            lambda: any(_RELOADED in line.text for line in self._log.fresh()[seen:]),
            _NOTICE_SECONDS,
        )
        return result
