"""How a run ends."""

import contextlib
import difflib
import enum
from collections.abc import Iterable, Iterator
from os import PathLike

from ptl.lib.core.caller import making


class Exit(enum.IntEnum):
    """The exit statuses of ``pbs_benchpress``."""

    OK = 0
    TESTS_FAILED = 1
    USAGE = 2
    CLUSTER = 3
    INTERRUPTED = 130


class UsageError(Exception):
    """The command line, or a file that it names, is wrong. The message names the cause."""


def unknown(what: str, name: str, known: Iterable[str]) -> UsageError:
    """Return the error for a name that is not among ``known``, with the nearest that is."""
    folded = {other.lower(): other for other in known}
    nearest = difflib.get_close_matches(name.lower(), folded, n=1)
    hint = f"; did you mean {folded[nearest[0]]!r}?" if nearest else ""
    return UsageError(f"unknown {what} {name!r}{hint}")


@contextlib.contextmanager
def writing(path: str | PathLike[str]) -> Iterator[None]:
    """Write a file for the caller, and name it if that fails, as the system's own error may not."""
    try:
        with making(path):
            yield
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None
