"""``Tally``: what every kind of log analysis shares, from files to a summary."""

import math
import re
import statistics
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from typing import Any, ClassVar

from ptl.lib.formats.figures import format_seconds, percentile
from ptl.lib.formats.logs import may_hold
from ptl.lib.formats.text import decode
from ptl.utils.analysis.reading.progress import progress
from ptl.utils.analysis.reading.sources import AnalysisError, LogFile, kinds_in

Summary = dict[str, Any]

#: A stamp at the start of a line. Its groups are the minute and the seconds.
STAMP = rb"\n(\d\d/\d\d/\d\d\d\d \d\d:\d\d):(\d\d[.\d]*);"
_STAMPS = re.compile(STAMP)
_NOT_A_RECORD = re.compile(
    rb"\n(?![01]\d/[0-3]\d/\d\d\d\d [0-2]\d:[0-5]\d:[0-6]\d(?:\.\d+|);\w{2,4};.*?;.*?;)[ \t]*\S"
)
_PERCENTILES = {"min": 0, "25p": 0.25, "median": 0.5, "75p": 0.75, "90p": 0.9, "95p": 0.95}
_PERCENTILES |= {"99p": 0.99, "max": 1}
_VERSION = re.compile(rb";pbs_version=([^\s;]+)")


def spread(
    name: str, values: Sequence[float], write: Callable[[float], Any] = format_seconds
) -> Summary:
    """Return the mean and the percentiles of the values, under keys that start with ``name``."""
    if not values:
        return {}
    ordered = sorted(values)
    figures = {key: percentile(ordered, fraction) for key, fraction in _PERCENTILES.items()}
    figures["mean"] = statistics.fmean(ordered)
    return {f"{name}_{key}": write(value) for key, value in figures.items()}


class Clock:
    """Turns a log's stamps, in their order, into times, through the hour that autumn repeats."""

    def __init__(self) -> None:
        self._minute = b""
        self._time = 0.0

    def __call__(self, minute: bytes, seconds: bytes) -> float:
        if minute != self._minute:
            month, day, year, hour, minutes = map(int, re.split(rb"\D", minute))
            moment = datetime(year, month, day, hour, minutes)
            if moment.timestamp() < self._time - 120:
                moment = moment.replace(fold=1)
            self._minute, self._time = minute, moment.timestamp()
        return self._time + float(seconds)


class Tally(ABC):
    """Takes a log block by block, and keeps only the figures."""

    #: The kind of log that it takes; None for any.
    kind: ClassVar[str | None] = None

    def __init__(self) -> None:
        self.start: float | None = None
        self.end: float | None = None
        self.lines = 0
        self.unreadable = 0
        #: Whether any record fell between ``start`` and ``end``.
        self.in_window = False
        self._clock = Clock()

    @abstractmethod
    def feed(self, block: bytes) -> None:
        """Take whole lines, each with a newline before it."""

    @abstractmethod
    def figures(self) -> Summary:
        """Return what was found."""

    def finish(self) -> None:  # noqa: B027
        """Hear that a file has ended."""

    def wants(self, file: LogFile) -> bool:
        """Return whether a file's name leaves room for records that count."""
        return may_hold(file.path, self.start, self.end)

    def summary(self) -> Summary:
        """Return the figures, and how many lines were read and were not records."""
        return self.figures() | {"num_lines": self.lines, "num_lines_unreadable": self.unreadable}

    def read(
        self, files: Sequence[LogFile], start: float | None, end: float | None, bar: str | None
    ) -> None:
        """Take these files, with a progress bar if ``bar`` labels one.

        Raise ``AnalysisError`` for one that is not a log of this kind.
        """
        self.start, self.end = start, end
        with progress(bar, files) as advance:
            for file in files:
                if len(files) == 1 or self.wants(file):
                    self._read_file(file, advance)

    def _read_file(self, file: LogFile, advance: Callable[[int], object] | None) -> None:
        known, blank = self.kind is None, True
        for block in file.blocks(advance):
            blank = blank and block.isspace()
            if not known and (kinds := kinds_in(block)):
                known = self.kind in kinds
                if not known:
                    wrong = f"{kinds[0]} records, not {self.kind} records"
                    raise AnalysisError(f"{file.path} holds {wrong}")
            self.lines += block.count(b"\n")
            if not self.in_window:
                self.in_window = any(self._any_within(block))
            self.feed(block)
        self.finish()
        if not (known or blank):
            raise AnalysisError(f"{file.path} is not a PBS log: it has no {self.kind} records")

    def _any_within(self, block: bytes) -> Iterator[bool]:
        clock = Clock()
        for match in _STAMPS.finditer(block):
            try:
                yield self.within(clock(match[1], match[2]), len(match[2]) == 2)
            except (ValueError, OverflowError):
                continue

    def within(self, when: float, coarse: bool) -> bool:
        """Return whether a stamp, ``coarse`` if it has no fraction, may be in the window."""
        if self.start is not None and when < (math.floor(self.start) if coarse else self.start):
            return False
        return self.end is None or when <= self.end


class DaemonTally(Tally):
    """A tally of a daemon's log, which looks closely only at the messages that it needs."""

    #: Made by ``events``.
    pattern: ClassVar[re.Pattern[bytes]]

    def __init__(self) -> None:
        super().__init__()
        self.versions: dict[str, None] = {}

    @abstractmethod
    def take(self, events: Iterable[tuple[float, bytes, bytes]]) -> None:
        """Take the time, the object's name and the matched text of each message."""

    def feed(self, block: bytes) -> None:
        self.unreadable += len(_NOT_A_RECORD.findall(block))
        self.versions.update(dict.fromkeys(map(decode, _VERSION.findall(block))))
        self.take(self._events(block))

    def _events(self, block: bytes) -> Iterator[tuple[float, bytes, bytes]]:
        clock, whole = self._clock, self.start is None and self.end is None
        for minute, seconds, name, text in self.pattern.findall(block):
            try:
                when = clock(minute, seconds)
            except (ValueError, OverflowError):
                # One that doesn't even look like a stamp has been counted.
                line = b"\n%b:%b;0000;;;" % (minute, seconds)
                self.unreadable += not _NOT_A_RECORD.match(line)
                continue
            if whole or self.within(when, len(seconds) == 2):
                yield when, name, text

    def summary(self) -> Summary:
        return super().summary() | {"pbs_version": ",".join(self.versions)}


def events(*messages: bytes) -> re.Pattern[bytes]:
    """Return the pattern of records whose messages start with one of these patterns.

    PBS writes the type of an event in four digits, and Torque in two or more.
    """
    return re.compile(STAMP + rb"\w{2,4};[^;\n]*;\w*;([^;\n]*);(%b)" % b"|".join(messages))
