"""Waiting for a line in a daemon's log, the accounting log or a job's trace."""

import difflib
import functools
import itertools
import logging
import os
import re
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from ptl.lib.cluster.context import Context
from ptl.lib.cluster.logs import is_poll, window
from ptl.lib.cluster.process.daemon import Daemon
from ptl.lib.cluster.waiting.settling import Settling
from ptl.lib.core.errors import PtlLogMatchError
from ptl.lib.formats.logs import Line, line_matcher, stamp_lines
from ptl.lib.hosts.base import Host
from ptl.lib.hosts.partial import Coverage, PartialLogs, is_partial

logger = logging.getLogger(__name__)

Match = tuple[int, str]

#: How long this test has to write the line itself, before an earlier test's line will do.
_GRACE = 5.0
#: What an attempt takes beside its interval, in the runs that suites were written against.
_ATTEMPT_COST = 0.05
#: The ``n`` of a search that gives none.
USUAL_LINES = 50
_ID = re.compile(r"[RSM]?\d+(\[[\d,:-]*\])?(\.[A-Za-z].*)?")
_NAMES_ID = re.compile(r"\d(\\?\[\d*\\?\])?\\?\.[A-Za-z]")
#: How long to wait, once all has settled, for a line that a partial log is not known to hold.
_PATIENCE = 1.0
#: How many lines PBS may write for each one in a partial log.
_DENSITY = 3
_NEAREST = 3
_CANDIDATES = 500


class Source(Protocol):
    """Somewhere to look for lines."""

    host: Host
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
        self._daemon, self.host = daemon, daemon.host
        self._argv = [daemon.program("bin/tracejob"), str(job)]
        self.path = " ".join(self._argv)

    def fresh(self) -> Sequence[Line]:
        return list(stamp_lines(self._daemon.run(self._argv).out))

    def earlier(self, since: float | None) -> list[Line]:
        return []


def _about(id: str) -> Callable[[str], object]:
    """Return a test for the lines that name a job or reservation, or an array's subjobs."""
    number = re.escape(id.partition(".")[0]).replace(r"\[\]", r"\[[\d,:-]*\]")
    # A reservation's queue has its number for a name.
    after = r"\.[A-Za-z]" if id[:1].isdigit() else r"\b"
    return re.compile(rf"(?<![\w.]){number}{after}").search


@dataclass
class Search:
    """A search for ``message``, with the arguments of ``log_match``."""

    context: Context
    settling: Settling
    source: Source
    message: str
    id: object
    n: int | str
    tail: bool
    allmatch: bool
    regexp: bool
    starttime: float | None
    endtime: float | None

    def _hits(self, lines: Sequence[Line], first: int = 0, any_id: bool = False) -> list[Match]:
        """Return the matches among ``lines[first:]``, oldest first, each with its place."""
        tests = [line_matcher(self.message, self.regexp)]
        # Suites pass what is no id, or one beside a message that names another. Those are doubts.
        if _ID.fullmatch(str(self.id)) and not (any_id or _NAMES_ID.search(self.message)):
            tests.append(_about(str(self.id)))
        found = (
            (place, line.text)
            for place, line in enumerate(lines[first:], first)
            if all(test(line.text) for test in tests) and line.within(self.starttime, self.endtime)
        )
        return list(itertools.islice(found, None if self.allmatch else 1))

    def _answer(self, hits: list[Match]) -> Match | list[Match]:
        logger.info("%s: found %r", self.source.path, hits[-1][1])
        if self.id is not None and not any(_about(str(self.id))(text) for _, text in hits):
            self.context.run.doubt(f"{self.message!r} matched no line about id={self.id!r}")
        return hits if self.allmatch else hits[0]

    def _within_n(self) -> list[Match]:
        return self._hits(window(self.source.fresh(), self.n, self.tail))

    @functools.cached_property
    def _coverage(self) -> Coverage:
        if isinstance(host := self.source.host, PartialLogs):
            return host.coverage(self.source.path, self.message, self.regexp)
        return Coverage.EXACT

    def _skip_unless(self, sound: bool, what: str) -> None:
        if not sound and isinstance(host := self.source.host, PartialLogs):
            log = os.path.basename(self.source.path)
            host.skip(f"{what} lines in {log} that match {self.message[:200]!r}")

    def _require(self, needed: Coverage) -> None:
        """Skip the test if PBS's log might hold a match that this one lacks."""
        what = "the number of" if needed is Coverage.EXACT else "all the"
        self._skip_unless(self._coverage >= needed, what)

    def _require_in_window(self, hits: list[Match]) -> None:
        """Skip the test if the lines that this log lacks might push these out of the ``n`` read."""
        partial = isinstance(self.source.host, PartialLogs) and is_partial(self.source.path)
        if partial and str(self.n).upper() != "ALL":
            near = window(self.source.fresh(), -(-int(self.n) // _DENSITY), self.tail)
            found = len(self._hits(near)) >= len(hits)
            self._skip_unless(found, f"whether the {self.n} lines read hold the")

    @property
    def _chose_n(self) -> bool:
        return (self.n, self.tail) != (USUAL_LINES, True)

    def absent(self) -> None:
        """Look once, when PBS has settled, and raise if the line is there."""
        self.settling.wait(starts=True)
        if self.id is not None and not _ID.fullmatch(str(self.id)):
            self.context.run.doubt(f"id={self.id!r} is no job's or reservation's id")
        hits, anywhere = self._within_n(), self._hits(self.source.fresh())
        whole = self.starttime and not self._chose_n
        if hits and not whole:
            self._require_in_window(hits[:1])
        if hits or (anywhere and whole):
            raise self._failure("has a line that should not be there", [anywhere[-1][1]])
        self._require(Coverage.ALWAYS)
        # Suites count on a line's scrolling away, where they give no time to look from.
        if anywhere and (self.starttime or not self._chose_n):
            self.context.run.doubt(
                f"{self.message!r} is absent only from the {self.n} lines read: {anywhere[-1][1]}"
            )

    def present(self, attempts: int, interval: float) -> Match | list[Match]:
        """Return the match as soon as there is one, or every match when PBS has settled."""
        if self.allmatch:
            self._require(Coverage.EXACT)
        hits, own = self._wait(attempts, interval)
        if self.allmatch and own:
            self.settling.wait(starts=False)
            if hits := self._within_n() if self._chose_n else []:
                self._require_in_window(hits)
            hits = hits or self._hits(self.source.fresh())
        elif attempts <= 1:
            self._require_in_window(hits)
        return self._answer(hits)

    def _wait(self, attempts: int, interval: float) -> tuple[list[Match], bool]:
        """Return the first matches, and whether they are this test's."""
        if hits := self._within_n():
            return hits, True
        seconds = attempts * (interval + _ATTEMPT_COST) - interval if attempts > 1 else 0.3
        if self._coverage is Coverage.UNKNOWN:
            self.settling.wait(starts=True)
            seconds = min(seconds, _PATIENCE)
        look_back = attempts > 1 and (self.starttime or 0) < self.source.marked_at - 1
        look_back |= not self.source.marked_at and self.starttime is not None
        whole = attempts > 1 or (self.allmatch and not self._chose_n)
        seen = 0
        for waited in self.context.looks(seconds):
            lines = self.source.fresh()
            lines = lines if whole else window(lines, self.n, self.tail)
            if hits := self._hits(lines, seen):
                return hits, True
            seen = len(lines) if whole and not isinstance(self.source, Trace) else 0
            if look_back and waited >= min(_GRACE, self.context.capped(seconds) * 0.9):
                look_back = False
                if hits := self._hits(self.source.earlier(self.starttime)):
                    self.context.run.doubt(
                        f"{self.message!r} matched only a line from before this test: {hits[0][1]}"
                    )
                    return hits, False
        # Suites repeat a check with another id, and count on the first one's line.
        if attempts > 1 and (hits := self._hits(lines, any_id=True)):
            return hits, False
        self._require(Coverage.ALWAYS)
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
