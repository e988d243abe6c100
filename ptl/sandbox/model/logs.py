"""Daemon logs and the accounting log."""

import functools
import os
import time

from ptl.lib.formats.text import encode

ERROR, SYSTEM, ADMIN, JOB, USAGE, SECURITY, SCHED, DEBUG, DEBUG2 = (1 << bit for bit in range(9))
DEBUG3, DEBUG4, FORCE = 0x400, 0x800, 0x8000
MOM_DEFAULT = 975


@functools.lru_cache(maxsize=2)
def _stamp(second: int) -> tuple[str, str]:
    local = time.localtime(second)
    return time.strftime("%Y%m%d", local), time.strftime("%m/%d/%Y %H:%M:%S", local)


class Log:
    """A folder with one file for each day."""

    def __init__(self, folder: str, source: str = "", mask: int = 0) -> None:
        self.folder = folder
        self.source = source
        #: The kinds of event that are written.
        self.mask = mask
        self.microseconds = False
        self._day = ""
        self._file = -1

    def append(self, text: str) -> None:
        second, fraction = divmod(time.time_ns() // 1000, 1_000_000)
        day, stamp = _stamp(second)
        if day != self._day:
            self.close()
            flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT
            self._file, self._day = os.open(f"{self.folder}/{day}", flags, 0o644), day
        if self.microseconds:
            stamp += f".{fraction:06}"
        os.write(self._file, encode(f"{stamp};{text}\n"))

    def write(self, event: int, kind: str, name: str, message: str) -> None:
        """Record an event about an object of a kind such as ``Job`` or ``Svr``."""
        if event & (self.mask | FORCE):
            self.append(f"{event & ~FORCE:04x};{self.source};{kind};{name};{message}")

    def close(self) -> None:
        """Close the file. The next record opens it again."""
        if self._day:
            os.close(self._file)
            self._day = ""
