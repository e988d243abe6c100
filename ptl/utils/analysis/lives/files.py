"""Accounting records from log files."""

from collections.abc import Callable, Iterable, Iterator

from ptl.lib.formats.accounting import Record, RecordReader
from ptl.lib.formats.text import decode
from ptl.utils.analysis.reading.sources import LogFile


def records(
    files: Iterable[LogFile], unreadable: Callable[[str], object] | None = None
) -> Iterator[Record]:
    """Yield the records in these files, and call ``unreadable`` with each line that is in none."""
    reader = RecordReader(unreadable)
    for file in files:
        for block in file.blocks():
            yield from reader.feed(decode(block).split("\n")[1:])
        yield from reader.finish()
