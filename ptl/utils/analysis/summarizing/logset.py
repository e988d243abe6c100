"""One run's logs of every kind, read together."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ptl.lib.formats.figures import format_moment
from ptl.utils.analysis.reading.sources import (
    ACCOUNTING,
    MOM,
    SCHEDULER,
    SERVER,
    AnalysisError,
    LogFile,
)
from ptl.utils.analysis.summarizing.accounting import AccountingTally
from ptl.utils.analysis.summarizing.daemons import MomTally, ServerTally
from ptl.utils.analysis.summarizing.jobs import JobBook
from ptl.utils.analysis.summarizing.patterns import PatternTally
from ptl.utils.analysis.summarizing.scheduler import SchedulerTally
from ptl.utils.analysis.summarizing.tally import Tally

GENERIC = "generic"


@dataclass
class LogSet:
    """The tallies of one run's logs."""

    label: str
    files: Mapping[str, Sequence[LogFile]]
    server: ServerTally = field(default_factory=ServerTally)
    scheduler: SchedulerTally = field(default_factory=SchedulerTally)
    mom: MomTally = field(default_factory=MomTally)
    accounting: AccountingTally = field(default_factory=AccountingTally)
    generic: PatternTally = field(default_factory=PatternTally)

    @property
    def tallies(self) -> dict[str, Tally]:
        """The tally of each kind of log that there is."""
        kinds = (SERVER, SCHEDULER, MOM, ACCOUNTING, GENERIC)
        return {kind: getattr(self, kind) for kind in kinds if kind in self.files}

    @property
    def jobs(self) -> JobBook:
        """The best account of the jobs: the server's, as it has fractions of seconds."""
        return self.server.jobs if self.server.jobs.span() else self.accounting.jobs

    def read(self, start: float | None, end: float | None, show_progress: bool) -> None:
        """Read all the files."""
        for kind, tally in self.tallies.items():
            tally.read(self.files[kind], start, end, f"{kind} logs" if show_progress else None)

    def drop_empty(self, named: Sequence[str]) -> list[str]:
        """Leave out the kinds with no record in the window, and return them.

        Raise ``AnalysisError`` if one was ``named``, or if nothing is left.
        """
        empty = {kind: tally for kind, tally in self.tallies.items() if not tally.in_window}
        for kind, tally in empty.items():
            if kind in named or len(empty) == len(self.files):
                first, *others = self.files[kind]
                where = first.path + (f" and {len(others)} more" if others else "")
                limits = {"from": tally.start, "until": tally.end}
                window = "".join(
                    f" {w} {format_moment(t)}" for w, t in limits.items() if t is not None
                )
                raise AnalysisError(f"no PBS log records{window} in {where}")
        self.files = {kind: files for kind, files in self.files.items() if kind not in empty}
        return list(empty)
