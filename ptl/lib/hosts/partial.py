"""Hosts whose logs hold only some of PBS's lines, so that a missing line may mean nothing."""

import abc
import contextlib
import enum
import os
from typing import NoReturn

from ptl.lib.hosts.base import Host


class Coverage(enum.IntEnum):
    """Whether a log has the lines that a search would match in PBS's."""

    UNKNOWN = enum.auto()
    #: One may come, but PBS writes more.
    SOMETIMES = enum.auto()
    #: It has one if PBS's has, though not as many.
    ALWAYS = enum.auto()
    EXACT = enum.auto()


class PartialLogs(abc.ABC):
    """A host that logs no line that PBS would not, but leaves some out."""

    @abc.abstractmethod
    def coverage(self, folder: str, message: str, regexp: bool) -> Coverage:
        """Return how far the log in a folder can answer a search."""

    @abc.abstractmethod
    def raised_at(self, hook: str, text: str) -> list[int]:
        """Return the line at which a hook last raised an exception with this text, if it did."""

    @abc.abstractmethod
    def skip(self, what: str) -> NoReturn:
        """End the test, for something that is not modelled."""

    @abc.abstractmethod
    def reading_logs(self) -> contextlib.AbstractContextManager[None]:
        """Let this thread open logs. For anyone else, that skips the test."""


def reading_logs(host: Host) -> contextlib.AbstractContextManager[None]:
    """Read a host's logs as one who allows for the lines that they may lack."""
    return host.reading_logs() if isinstance(host, PartialLogs) else contextlib.nullcontext()


def require_whole(host: Host, folder: str) -> None:
    """Skip the test, which is about to be given a log's lines, if some are missing."""
    if isinstance(host, PartialLogs) and is_partial(folder):
        host.skip(f"every line of {os.path.basename(folder)}, which the test reads")


def is_partial(folder: str) -> bool:
    """Return whether such a host leaves many lines out of this log: any but the accounting log."""
    return os.path.basename(folder) != "accounting"
