"""Running a scheduler's cycles, and reading them from its log."""

import re
from typing import TYPE_CHECKING

from ptl.lib.cluster.process.scheduler import LONGEST_CYCLE, SchedulerDaemon
from ptl.lib.core.constants import SCHED
from ptl.lib.core.errors import PtlExpectError, PtlLogMatchError
from ptl.lib.core.ifl import MGR_CMD_SET
from ptl.lib.formats.cycles import CYCLE_START, PBSCycleInfo, parse_cycles

if TYPE_CHECKING:
    from ptl.lib.daemons.scheduler.handle import Scheduler

#: The bit of ``log_events`` under which cycles are logged.
_LOGS_CYCLES = 0x80
_FORMULA = re.compile(r";Job;([^;]+);Formula Evaluation = (\S+)")


class Cycles:
    """``run_scheduling_cycle``, ``cycles`` and ``job_formula``."""

    def __init__(self, scheduler: "Scheduler", daemon: SchedulerDaemon) -> None:
        self._scheduler = scheduler
        self._daemon = daemon

    def _set_scheduling(self, value: object) -> None:
        self._scheduler.server.manager(
            MGR_CMD_SET, SCHED, {"scheduling": str(value)}, id=self._daemon.name
        )

    def _finish_cycle(self) -> None:
        if not self._daemon.give_time_to_finish(LONGEST_CYCLE):
            raise PtlExpectError(rv=False, rc=1, msg=f"{self._daemon!r} did not finish its cycle")

    def run_scheduling_cycle(self) -> None:
        """Run one whole cycle that begins after this call; ``scheduling`` is left as it was."""
        was_on = self._daemon.refresh().get("scheduling") == "True"
        if was_on:
            self._set_scheduling(False)
        self._finish_cycle()
        logged = self._daemon.log.from_now()
        logs_cycles = int(self._daemon.attributes.get("log_events", _LOGS_CYCLES)) & _LOGS_CYCLES

        def began() -> bool:
            if logs_cycles:
                return bool(logged(CYCLE_START))
            return self._daemon.refresh().get("state", "down") != "down"

        self._set_scheduling(True)
        conf = self._scheduler.ptl_conf
        seconds = conf["max_attempts"] * conf["attempt_interval"]
        started = self._daemon.context.give_time(began, seconds)
        if not was_on:
            self._set_scheduling(False)
        if not started:
            state = self._daemon.refresh().get("state")
            raise PtlLogMatchError(
                rv=False, rc=1, msg=f"{self._daemon!r} began no cycle; it is {state}"
            )
        self._finish_cycle()

    def _lines(self, start: float | None, end: float | None = None) -> list[str]:
        """Return the log's lines between two times; by default, all of this test's."""
        log = self._daemon.log
        earlier = log.earlier(start) if start and start < log.marked_at else []
        return [line.text for line in [*earlier, *log.fresh()] if line.within(start, end)]

    def cycles(
        self,
        start: float | None = None,
        end: float | None = None,
        firstN: int | None = None,
        lastN: int | None = None,
    ) -> list[PBSCycleInfo]:
        """Return the cycles between two times, oldest first, once the current one has ended."""
        self._daemon.give_time_to_finish()
        cycles = parse_cycles(self._lines(start, end))
        return cycles[max(len(cycles) - lastN, 0) :] if lastN is not None else cycles[:firstN]

    def job_formula(
        self,
        jobid: str | None = None,
        starttime: float | None = None,
        max_attempts: int | None = None,
    ) -> float | dict[str, float]:
        """Return a job's latest ``job_sort_formula`` value from the log, or every job's by id."""
        self._daemon.give_time_to_finish()
        message = f"{jobid or ''};Formula Evaluation = "
        wanted = f";{message}" if jobid else message
        self._scheduler.log_match(wanted, n="ALL", starttime=starttime, max_attempts=max_attempts)
        found = filter(None, map(_FORMULA.search, self._lines(starttime)))
        values = {match[1]: float(match[2]) for match in found}
        return values[jobid] if jobid else values
