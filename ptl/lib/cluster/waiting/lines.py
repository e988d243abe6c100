"""Waiting for a line in a daemon's log, the accounting log or a job's trace."""

import difflib
import itertools
import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from ptl.lib.cluster.context import Context
from ptl.lib.cluster.logs import is_poll, window
from ptl.lib.cluster.process.daemon import Daemon
from ptl.lib.core.errors import PtlLogMatchError
from ptl.lib.formats.logs import Line, line_matcher, stamp_lines

logger = logging.getLogger(__name__)

Match = tuple[int, str]

#: How long this test has to write the line itself, before an earlier test's line will do.
_GRACE = 5.0
#: What an attempt takes beside its interval, in the runs that suites were written against.
_ATTEMPT_COST = 0.05
_SETTLING = 0.2
_NEAREST = 3
_CANDIDATES = 500


class Source(Protocol):
    """Somewhere to look for lines."""

    path: str
    marked_at: float

    def fresh(self) -> Sequence[Line]:
        """Return this test's lines."""

    def earlier(self, since: float | None) -> list[Line]:
        """Return the lines from before this test."""


class Trace:
    """The output of ``tracejob``, as a log."""

    marked_at = 0.0

    def __init__(self, daemon: Daemon, job: str | None) -> None:
        if job is None:
            raise ValueError("tracejob needs a job: pass id=")
        self._daemon = daemon
        self._argv = [daemon.program("bin/tracejob"), str(job)]
        self.path = " ".join(self._argv)

    def fresh(self) -> Sequence[Line]:
        return list(stamp_lines(self._daemon.run(self._argv).out))

    def earlier(self, since: float | None) -> list[Line]:
        return []


@dataclass
class Search:
    """A search for ``message``, with the arguments of ``log_match``."""

    context: Context
    source: Source
    message: str
    n: int | str
    tail: bool
    allmatch: bool
    regexp: bool
    starttime: float | None
    endtime: float | None

    def _hits(self, lines: Sequence[Line], first: int = 0) -> list[Match]:
        """Return the matches among ``lines[first:]``, oldest first, each with its place."""
        holds: Callable[[str], object] = line_matcher(self.message, self.regexp)
        found = (
            (place, line.text)
            for place, line in enumerate(lines[first:], first)
            if holds(line.text) and line.within(self.starttime, self.endtime)
        )
        return list(itertools.islice(found, None if self.allmatch else 1))

    def _answer(self, hits: list[Match]) -> Match | list[Match]:
        logger.info("%s: found %r", self.source.path, hits[-1][1])
        return hits if self.allmatch else hits[0]

    def absent(self) -> None:
        """Look once, and raise if the line is there."""
        self.context.settle(_SETTLING)
        if hits := self._hits(window(self.source.fresh(), self.n, self.tail)):
            raise self._failure("has a line that should not be there", [hits[-1][1]])

    def present(self, attempts: int, interval: float) -> Match | list[Match]:
        """Return the match, or every match, as soon as there is one."""
        if self.allmatch:
            self.context.settle(_SETTLING)
        if hits := self._hits(window(self.source.fresh(), self.n, self.tail)):
            return self._answer(hits)
        seconds = attempts * (interval + _ATTEMPT_COST) - interval if attempts > 1 else 0.3
        look_back = attempts > 1 and (self.starttime or 0) < self.source.marked_at - 1
        look_back |= not self.source.marked_at and self.starttime is not None
        seen = 0
        for waited in self.context.looks(seconds):
            lines = self.source.fresh()
            lines = lines if attempts > 1 else window(lines, self.n, self.tail)
            if hits := self._hits(lines, seen):
                return self._answer(hits)
            seen = len(lines) if attempts > 1 and not isinstance(self.source, Trace) else 0
            if look_back and waited >= min(_GRACE, self.context.capped(seconds) * 0.9):
                look_back = False
                if hits := self._hits(self.source.earlier(self.starttime)):
                    self.context.run.doubt(
                        f"{self.message!r} matched only a line from before this test: {hits[0][1]}"
                    )
                    return self._answer(hits)
        raise self._failure(f"has no such line after {waited:.1f} s", self._nearest())

    def _nearest(self) -> list[str]:
        """Return this test's lines that are most like the message, whatever their time."""
        recent = [line.text for line in self.source.fresh()[-_CANDIDATES:] if not is_poll(line)]
        matcher = difflib.SequenceMatcher(b=self.message[:200].replace("\\", ""), autojunk=False)

        def likeness(text: str) -> int:
            matcher.set_seq1(text[:400])
            return sum(block.size**2 for block in matcher.get_matching_blocks())

        best = sorted(recent, key=likeness)[-_NEAREST:]
        return sorted(best, key=recent.index)

    def _failure(self, problem: str, lines: list[str]) -> PtlLogMatchError:
        kind = "pattern" if self.regexp else "text"
        error = PtlLogMatchError(
            rv=False, rc=1, msg=f"log match: {kind} {self.message!r}: the log {problem}"
        )
        start = _clock(self.starttime) or "the start of the test"
        error.details = "\n".join(
            [
                f"  log:    {self.source.path}",
                f"  window: {start} to {_clock(self.endtime or time.time())}",
                "  nearest lines:" if lines else "  the test wrote no lines there",
                *(f"    {line}" for line in lines),
            ]
        )
        return error


def _clock(when: float | None) -> str:
    return time.strftime("%m/%d/%Y %H:%M:%S", time.localtime(when)) if when else ""
