"""Reading a daemon's log as it grows, and telling this test's lines from earlier ones."""

import os
import re
import threading
import time
from collections.abc import Iterable, Sequence

from ptl.lib.formats.logs import Line, day_name, stamp_lines
from ptl.lib.formats.text import decode
from ptl.lib.hosts.base import ROOT, Host

_DAY_FILE = re.compile(r"\d{8}")
# Connect, authenticate, disconnect and status requests: what the server logs for each poll.
_POLL = re.compile(r";Req;;Type (?:0|16|19|20|21|49|58|59|71|81|82|95) request received")
#: How many lines a run of polls counts for: as many as one status command leaves.
_POLL_WEIGHT = 4


class LogFolder:
    """The files, one for each day, of one log. Each byte after the mark is fetched once."""

    def __init__(self, host: Host, path: str, user: str | None) -> None:
        self.host = host
        self.path = path
        self._user = user
        self._lock = threading.Lock()
        self._marks: dict[str, int] | None = None
        self._offsets: dict[str, int] = {}
        self._lines: list[Line] = []
        self._day = day_name(time.time())
        #: When the mark was set. Without one, all of today's file counts as this test's.
        self.marked_at = 0.0

    def mark(self, sizes: dict[str, int]) -> None:
        """Take whatever files of these sizes hold to be earlier tests' lines."""
        days = {
            os.path.basename(path): size
            for path, size in sizes.items()
            if os.path.dirname(path) == self.path and _DAY_FILE.fullmatch(os.path.basename(path))
        }
        with self._lock:
            self.marked_at = time.time()
            self._marks = days
            self._offsets = dict(days)
            self._lines = []
            # The host's date may not be ours.
            self._day = max(days, default=day_name(self.marked_at))

    def _read(self, day: str, offset: int = 0) -> bytes:
        path = f"{self.path}/{day}"
        try:
            return self.host.read(path, user=self._user, offset=offset)
        except FileNotFoundError:
            return b""
        except OSError:
            if self._user == ROOT:
                raise
            self._user = ROOT
            return self._read(day, offset)

    def _days(self) -> list[str]:
        names = map(os.path.basename, self.host.sizes([self.path], user=self._user))
        return sorted(filter(_DAY_FILE.fullmatch, names))

    def fresh(self) -> Sequence[Line]:
        """Return the complete lines written since the mark. Later calls only add to them."""
        with self._lock:
            moved_on = self._day != day_name(time.time())
            for day in [d for d in self._days() if d >= self._day] if moved_on else [self._day]:
                self._day = day
                self._catch_up(day)
            return self._lines

    def _catch_up(self, day: str) -> None:
        offset = self._offsets.get(day, 0)
        # One byte of overlap shows whether the test has removed or emptied the file.
        data = self._read(day, max(offset - 1, 0))
        if offset:
            data, offset = (data[1:], offset) if data else (self._read(day), 0)
        data = data[: data.rfind(b"\n") + 1]
        self._offsets[day] = offset + len(data)
        after = self._lines[-1] if self._lines else None
        self._lines += stamp_lines(decode(data).split("\n")[:-1], after)

    def earlier(self, since: float | None) -> list[Line]:
        """Return the lines before the mark: of the day of the mark, or from ``since`` on."""
        marks = self._marks
        if marks is None:
            past = self._days() if since is not None and day_name(since) < self._day else []
            chunks = [self._read(day) for day in past if day_name(since or 0) <= day < self._day]
        else:
            first = max(marks, default="") if since is None else day_name(since)
            chunks = [self._read(day)[: marks[day]] for day in sorted(marks) if day >= first]
        return list(stamp_lines(decode(b"".join(chunks)).split("\n")[:-1]))


_folders: dict[tuple[Host, str], LogFolder] = {}


def log_folder(host: Host, path: str, user: str | None = None) -> LogFolder:
    """Return the one reader of the log in this folder."""
    path = os.path.normpath(path)
    if (host, path) not in _folders:
        _folders[host, path] = LogFolder(host, path, user)
    return _folders[host, path]


def mark_logs(host: Host, folders: Iterable[LogFolder], also: Iterable[str]) -> dict[str, int]:
    """Begin a new test in these logs of a host, and in any others that have been read there.

    Return the size of each file in their folders, and in the folders ``also``.
    """
    known = {*folders, *(folder for folder in _folders.values() if folder.host is host)}
    sizes = host.sizes(sorted({*also, *(folder.path for folder in known)}), user=ROOT)
    for folder in known:
        folder.mark(sizes)
    return sizes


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
