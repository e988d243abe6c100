"""The tally of an accounting log."""

import copy
import re
from array import array
from collections.abc import Callable, Sequence

from ptl.lib.core.units import duration_seconds
from ptl.lib.formats.accounting import Record
from ptl.lib.formats.figures import format_seconds
from ptl.lib.formats.logs import may_hold
from ptl.lib.formats.text import encode
from ptl.utils.analysis.lives.files import FileRecords
from ptl.utils.analysis.lives.holdings import holding
from ptl.utils.analysis.lives.timeline import Timeline
from ptl.utils.analysis.reading.sources import ACCOUNTING, LogFile
from ptl.utils.analysis.summarizing.history import History
from ptl.utils.analysis.summarizing.jobs import JobBook
from ptl.utils.analysis.summarizing.tally import Summary, Tally, spread

_MOST_DOUBTS = 20


class AccountingTally(Tally):
    """Jobs, as the accounting log tells of them. ``listeners`` get each record in the window."""

    kind = ACCOUNTING

    def __init__(self) -> None:
        super().__init__()
        self.jobs = JobBook()
        self.listeners: list[Callable[[Record], object]] = []
        #: For what needs whole lives. Without one, only the gaps are looked for.
        self.history: History | None = None
        #: Whether to keep the figures of ``summary``.
        self.counting = True
        self._timeline = Timeline()
        self.users: set[str] = set()
        self.cpu_sizes, self.node_sizes = array("d"), array("d")
        self.ambiguous = 0
        #: What is ambiguous about the first few such records.
        self.doubts: list[str] = []
        self._reader = FileRecords(self._count_unreadable)

    @property
    def copies(self) -> int:
        """How many records the last reading left out, as its files had them twice."""
        return self._reader.copies

    def read(
        self, files: Sequence[LogFile], start: float | None, end: float | None, bar: str | None
    ) -> None:
        # A caller may read a file again, for another window.
        self.finish()
        self._timeline.rewind()
        self._reader = FileRecords(self._count_unreadable)
        super().read(files, start, end, bar)

    def _count_unreadable(self, line: str) -> None:
        self.unreadable += 1

    def wants(self, file: LogFile) -> bool:
        if not self.history:
            return super().wants(file)
        # A job's start may be long before the window, and one that ran through it ends after.
        return bool(self.history.utilization) or may_hold(file.path, None, self.end)

    def feed(self, block: bytes) -> None:
        if self.history:
            self.history.window = self.start, self.end
        for record in self._reader.feed(block):
            self._take(record)

    def finish(self) -> None:
        for record in self._reader.finish():
            self._take(record)

    def _take(self, record: Record) -> None:
        when = record.time
        if self.history:
            self.history.take(record)
        if (self.start is not None or self.end is not None) and not self.within(when, not when % 1):
            return
        if record.ambiguities:
            self.ambiguous += 1
            if len(self.doubts) < _MOST_DOUBTS:
                self.doubts.append(f"{record.type};{record.id}: {'; '.join(record.ambiguities)}")
        if self.counting:
            self._timeline.place(when, None)
            self._follow_job(record, encode(record.id))
        for listener in self.listeners:
            listener(record)

    def _follow_job(self, record: Record, name: bytes) -> None:
        if record.type in "QSE" and "user" in record.fields:
            self.users.add(record.fields["user"])
        if record.type == "Q":
            self.jobs.queue(name, record.time)
        elif record.type == "S":
            self._size(record, name)
            self.jobs.start(name, record.time, _wait(record))
        elif record.type == "R":
            self.jobs.requeue(name, record.time)
        elif record.type in "DAM":
            self.jobs.delete(name, record.time)
        elif record.type == "E":
            if not self.jobs.has_started(name) and b"[]" not in name:
                self._size(record, name)
                if (wait := _wait(record)) is not None:
                    self.jobs.waits.append(wait)
            self.jobs.end(name, record.time, _run_time(record))

    def _size(self, record: Record, name: bytes) -> None:
        if b"[]" in name or self.jobs.has_started(name):
            return
        hosts, allotted, _ = holding(record.fields)
        if "ncpus" in allotted:
            self.cpu_sizes.append(allotted["ncpus"])
        if hosts:
            self.node_sizes.append(len(hosts))

    def _whole_history(self) -> History | None:
        """More records may follow a summary, so what has not ended is ended only in a copy."""
        if self.history and not self.history.finished:
            history = copy.deepcopy(self.history)
            history.finish()
            return history
        return self.history

    def warnings(self) -> list[str]:
        """Return what the log lacks, and why a figure is impossible if one is."""
        return (self._whole_history() or self._timeline).warnings()

    def figures(self) -> Summary:
        figures = self.jobs.figures() | {
            **spread("job_cpu_size", self.cpu_sizes, _short_number),
            **spread("job_node_size", self.node_sizes, _short_number),
            "unique_users": len(self.users),
            "num_records_ambiguous": self.ambiguous,
        }
        if self.doubts:
            figures["ambiguous_records"] = self.doubts
        if self._timeline.first <= self._timeline.last:
            figures["duration"] = format_seconds(self._timeline.last - self._timeline.first)
        history = self._whole_history()
        if history and history.utilization:
            figures |= history.utilization.figures(history.covered())
        if gaps := history.timeline.gaps_in(*history.limits()) if history else self._timeline.gaps:
            figures["gaps"] = list(map(str, gaps))
        if warnings := (history or self._timeline).warnings():
            figures["warnings"] = warnings
        return figures


def _short_number(value: float) -> float:
    return int(value) if value % 1 == 0 else round(value, 2)


def _wait(record: Record) -> int | None:
    """A time that PBS has not set is written as 0."""
    start, since = record.number("start"), record.number("qtime") or record.number("ctime")
    return max(start - since, 0) if start and since else None


def _run_time(record: Record) -> int | None:
    walltime = record.fields.get("resources_used.walltime", "")
    if re.fullmatch(r"[0-9]{1,12}(:[0-9]{2}){0,2}", walltime):
        return duration_seconds(walltime)
    start, end = record.number("start"), record.number("end")
    return end - start if start and end else None
