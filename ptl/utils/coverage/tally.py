"""``Tally``: the counts of many hosts and tests, added up."""

import threading
from collections.abc import Iterable, Mapping
from pathlib import Path

from ptl.lib.formats.builds.gcov import Counts, format_counts, parse_counts, sources
from ptl.utils.coverage import CoverageError

#: Where a ``.gcda`` and a ``.gcno`` both name their compilation.
_STAMP = slice(4, 12)


def notes_of(counter: str) -> Path:
    """Return the ``.gcno`` that belongs to a ``.gcda``."""
    return Path(counter).with_suffix(".gcno")


def _found(name: str, notes: Path) -> str | None:
    """A relative name starts where the compiler ran: beside the notes, or above them."""
    places = (folder / name for folder in notes.parents)
    return next((str(path.resolve()) for path in places if path.is_file()), None)


class Tally:
    """For these ``.gcda`` files, whose notes must be beside them. Threads may share one."""

    def __init__(self, counters: Iterable[str]) -> None:
        self._lock = threading.Lock()
        self._sums: dict[str, Counts] = {}
        self._stamps: dict[str, bytes] = {}
        #: The source files of each.
        self.sources: dict[str, set[str]] = {}
        for counter in counters:
            notes = notes_of(counter)
            try:
                data = notes.read_bytes()
            except OSError as error:
                raise CoverageError(f"cannot read {notes}: {error.strerror}") from None
            self._stamps[counter] = data[_STAMP]
            self.sources[counter] = {f for name in sources(data) if (f := _found(name, notes))}

    def add(self, files: Mapping[str, bytes]) -> set[str]:
        """Add one host's files, and return the source files that they show to have run."""
        parsed = {}
        for counter in files.keys() & self.sources.keys():
            try:
                parsed[counter] = parse_counts(files[counter])
            except ValueError as error:
                raise CoverageError(f"cannot read {counter}: {error}") from None
            if files[counter][_STAMP] != self._stamps[counter]:
                raise CoverageError(
                    f"{notes_of(counter)} has been compiled again since the program that ran: "
                    "install the build"
                )
        with self._lock:
            for counter, counts in parsed.items():
                self._sums.setdefault(counter, Counts(counts.header, counts.summary)).add(counts)
        reached = (self.sources[counter] for counter, counts in parsed.items() if counts.reached)
        return set().union(*reached)

    def lay_out(self, folder: Path, counted: bool) -> bool:
        """Put the files that have counts, or else the others, where lcov can read them.

        Return whether there are any.
        """
        chosen = [each for each in self.sources if (each in self._sums) == counted]
        for counter in chosen:
            path = folder / counter.lstrip("/")
            path.parent.mkdir(parents=True, exist_ok=True)
            notes_of(str(path)).symlink_to(notes_of(counter))
            if counted:
                path.write_bytes(format_counts(self._sums[counter]))
        return bool(chosen)
