"""Reading a daemon's log as it grows, and telling this test's lines from earlier ones."""

import os
import re
import threading
import time
from collections.abc import Callable, Mapping, Sequence

from ptl.lib.formats.logs import Line, day_name, stamp_lines
from ptl.lib.formats.text import decode
from ptl.lib.hosts.base import ROOT, Host
from ptl.lib.hosts.partial import reading_logs

_DAY_FILE = re.compile(r"\d{8}")
# Connect, authenticate, disconnect and status requests: what the server logs for each poll.
_POLL = re.compile(r";Req;;Type (?:0|16|19|20|21|49|58|59|71|81|82|95) request received")
#: How many lines a run of polls counts for: as many as one status command leaves.
_POLL_WEIGHT = 4


class LogFolder:
    """The files, one for each day, of one log."""

    def __init__(self, host: Host, path: str, user: str | None = None) -> None:
        self.host = host
        self.path = path
        self._user = user

    def read(self, day: str, offset: int = 0) -> bytes:
        """Return a day's file from ``offset`` on: as root, once that has proved necessary."""
        try:
            with reading_logs(self.host):
                return self.host.read(f"{self.path}/{day}", user=self._user, offset=offset)
        except FileNotFoundError:
            return b""
        except OSError:
            if self._user == ROOT:
                raise
            self._user = ROOT
            return self.read(day, offset)

    def days(self, sizes: Mapping[str, int] | None = None) -> dict[str, int]:
        """Return the size of each day's file, oldest first; from ``sizes``, by path, if given."""
        found = self.host.sizes([self.path], user=self._user) if sizes is None else sizes
        rows = ((*os.path.split(path), size) for path, size in sorted(found.items()))
        return {day: size for at, day, size in rows if at == self.path and _DAY_FILE.fullmatch(day)}


class LogView:
    """A log as one test sees it. Each byte after the mark is fetched once.

    ``marks`` has the size of each day's file when the test began. Without them, all of today's
    file counts as this test's.
    """

    def __init__(self, folder: LogFolder, marks: dict[str, int] | None = None) -> None:
        self.host, self.path = folder.host, folder.path
        self.marked_at = 0.0 if marks is None else time.time()
        self._folder = folder
        self._lock = threading.Lock()
        self._marks = marks
        self._offsets = dict(marks or {})
        self._lines: list[Line] = []
        # The host's date may not be ours.
        self._day = max(self._offsets, default=day_name(time.time()))

    def fresh(self) -> Sequence[Line]:
        """Return the complete lines written since the mark. Later calls only add to them."""
        with self._lock:
            moved_on = self._day != day_name(time.time())
            days = [day for day in self._folder.days() if day >= self._day] if moved_on else []
            for day in days or [self._day]:
                self._day = day
                self._catch_up(day)
            return self._lines

    def from_now(self) -> Callable[[str], list[str]]:
        """Return a function that gives the lines, from now on, that hold some text."""
        seen = len(self.fresh())
        return lambda text: [line.text for line in self.fresh()[seen:] if text in line.text]

    def _catch_up(self, day: str) -> None:
        offset = self._offsets.get(day, 0)
        # One byte of overlap shows whether the test has removed or emptied the file.
        data = self._folder.read(day, max(offset - 1, 0))
        if offset:
            data, offset = (data[1:], offset) if data else (self._folder.read(day), 0)
        data = data[: data.rfind(b"\n") + 1]
        self._offsets[day] = offset + len(data)
        after = self._lines[-1] if self._lines else None
        self._lines += stamp_lines(decode(data).split("\n")[:-1], after)

    def earlier(self, since: float | None) -> list[Line]:
        """Return the lines before the mark: of the day of the mark, or from ``since`` on."""
        marks, read = self._marks, self._folder.read
        if marks is None:
            past = self._folder.days() if since is not None and day_name(since) < self._day else {}
            chunks = [read(day) for day in past if day_name(since or 0) <= day < self._day]
        else:
            first = max(marks, default="") if since is None else day_name(since)
            chunks = [read(day)[:size] for day, size in marks.items() if day >= first]
        return list(stamp_lines(decode(b"".join(chunks)).split("\n")[:-1]))


def window(lines: Sequence[Line], n: int | str, tail: bool) -> Sequence[Line]:
    """Return the last or the first ``n`` lines, not counting what fast polling added."""
    if str(n).upper() == "ALL":
        return lines
    if not tail:
        return lines[: int(n)]
    start, left, polls = len(lines), int(n), 0
    while start and left > 0:
        start -= 1
        polls = polls + 1 if _POLL.search(lines[start].text) else 0
        left -= polls <= _POLL_WEIGHT
    return lines[start:]


def is_poll(line: Line) -> bool:
    """Return whether a line only records a status request."""
    return bool(_POLL.search(line.text))
