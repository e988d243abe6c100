"""Accounting records from log files, each once and whole."""

import math
import re
from array import array
from collections.abc import Callable, Iterable, Iterator

from ptl.lib.formats.accounting import Record, RecordReader
from ptl.lib.formats.text import decode
from ptl.utils.analysis.reading.sources import LogFile, Unended

#: A start that stops before its request, or an end that stops before its walltime or run count.
_CUT_SHORT = re.compile(
    r"[^;]*;(?:S;(?!.* Resource_List\.)"
    r"|[ER];(?!.* (?:run_count=\d|resources_used\.walltime=\d+:\d\d:\d\d)))"
)


class FileRecords:
    """Takes files block by block, and tells ``unreadable`` of each line that is in no record.

    Where a file begins or the log goes back in time, the records that it had from then on are
    looked out for, and left out if they come again. That costs 16 bytes for each record.
    """

    def __init__(self, unreadable: Callable[[str], object] | None = None) -> None:
        #: How many records were left out as copies.
        self.copies = 0
        self._unreadable = unreadable
        self._reader = RecordReader(unreadable)
        self._times, self._hashes = array("d"), array("q")
        self._awaited: dict[int, int] = {}
        self._previous = math.inf

    def feed(self, block: bytes) -> Iterator[Record]:
        """Yield the records that a block completes."""
        lines = decode(block).split("\n")[1:]
        if isinstance(block, Unended) and _CUT_SHORT.match(lines[0]):
            if self._unreadable:
                self._unreadable(lines[0])
            lines = []
        return filter(self._is_new, self._reader.feed(lines))

    def finish(self) -> list[Record]:
        """Hear that a file has ended, and return the record that was waiting for more lines."""
        found = list(filter(self._is_new, self._reader.finish()))
        self._previous = math.inf
        return found

    def _is_new(self, record: Record) -> bool:
        when, times, awaited = record.time, self._times, self._awaited
        if when < self._previous:
            while times and times[-1] >= when:
                times.pop()
                key = self._hashes.pop()
                awaited[key] = awaited.get(key, 0) + 1
        self._previous = when
        key = hash((when, record.type, record.id, record.message))
        times.append(when)
        self._hashes.append(key)
        if key not in awaited:
            return True
        if left := awaited.pop(key) - 1:
            awaited[key] = left
        self.copies += 1
        return False


def records(
    files: Iterable[LogFile], unreadable: Callable[[str], object] | None = None
) -> Iterator[Record]:
    """Yield the records in these files, and call ``unreadable`` with each line that is in none."""
    reader = FileRecords(unreadable)
    for file in files:
        for block in file.blocks():
            yield from reader.feed(block)
        yield from reader.finish()
