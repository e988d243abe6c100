"""A run that has yet to end, and its division into phases."""

import math
from dataclasses import dataclass, field

from ptl.utils.analysis.lives.holdings import Nodes, amount, holding, kept
from ptl.utils.analysis.lives.model import FAILED_STARTS, REQUEUED, Fields, Phase, Run, whole

PLACED, SUSPENDED, RESUMED = "placed", "suspended", "resumed"


@dataclass(slots=True)
class OpenRun:
    """What is known of a run so far. Its start and first place may only come with its end."""

    start: float | None = None
    fields: Fields | None = None
    start_logged: bool = False
    #: The walltime of the runs before its checkpoint.
    carried: float = 0
    changes: list[tuple[float, str, Fields]] = field(default_factory=list)

    @property
    def place(self) -> Fields | None:
        """The fields that say where it is now."""
        placed = (fields for _, kind, fields in reversed(self.changes) if kind == PLACED)
        return next(placed, self.fields)

    @property
    def suspended(self) -> bool:
        """Whether it is suspended now."""
        kinds = (kind for _, kind, _ in reversed(self.changes) if kind != PLACED)
        return next(kinds, None) == SUSPENDED

    def due(self, walltime: float) -> float | None:
        """Return when it will have run for ``walltime``; None if it is suspended before that."""
        assert self.start is not None
        due, paused = self.start + walltime, None
        for when, kind, _ in self.changes:
            if kind == SUSPENDED and paused is None and when < due:
                paused = when
            elif kind == RESUMED and paused is not None:
                due, paused = due + when - paused, None
        return due if paused is None else None

    def close(self, end: float, ending: str, last: Fields, number: int, nodes: Nodes | None) -> Run:
        """Return the finished run. ``last`` is the record that ends it."""
        assert self.start is not None
        start = self.start
        fields = self.fields if self.fields and "exec_host" in self.fields else last
        end = max(start, end)
        now = holding(fields, nodes)
        phases = [Phase(start, end, False, *now, fields)]
        pause: Fields | None = None
        for when, kind, change in self.changes:
            if kind == PLACED:
                fields, now = change, holding(change, nodes)
            else:
                pause = change if kind == SUSPENDED else None
            phases[-1].end = when = min(max(when, phases[-1].start), end)
            has = now if pause is None else kept(now, pause.get("resources_released"))
            phases.append(Phase(when, end, pause is not None, *has, fields))
        _share_walltime(phases, self._walltime(ending, last))
        number = whole(last.get("run_count")) or number
        return Run(start, end, ending, number, phases, last, self.start_logged)

    def _walltime(self, ending: str, last: Fields) -> float | None:
        """Return the run's own walltime; None if the clock is all that there is to go by."""
        if logged := amount(last.get("resources_used.walltime", "")):
            return logged - self.carried
        if whole(last.get("Exit_status")) in FAILED_STARTS:
            return 0
        # A forced requeue logs the MoM's last report, and the first of those says 0.
        return None if ending == REQUEUED else logged


def _share_walltime(phases: list[Phase], walltime: float | None) -> None:
    """The clock also runs while a job's files are staged, so the last phases take what is left."""
    if len(phases) == 1:
        phases[0].walltime = phases[0].seconds if walltime is None else max(walltime, 0)
        return
    *earlier, last = (phase for phase in phases if not phase.suspended)
    left = math.inf if walltime is None else max(walltime, 0)
    for phase in earlier:
        phase.walltime = min(phase.seconds, left)
        left -= phase.walltime
    last.walltime = last.seconds if walltime is None else left
