"""``Counters``: the ``.gcda`` files of a build on this machine."""

import os
from pathlib import Path

from ptl.utils.coverage import CoverageError
from ptl.utils.coverage.lcov import Lcov
from ptl.utils.coverage.tally import Tally


class Counters:
    """Those that the ``.gcno`` files in a folder call for, whether or not they exist."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        # configure leaves the notes of programs whose source has gone.
        notes = (p for p in Path(folder).resolve().rglob("*.gcno") if "conftest" not in p.name)
        self._paths = [path.with_suffix(".gcda") for path in sorted(notes)]
        if not self._paths:
            raise CoverageError(
                f"there is no .gcno file in {folder}: compile PBS there with --coverage"
            )

    def _written(self) -> list[Path]:
        return [path for path in self._paths if path.is_file() and path.stat().st_size]

    def create(self) -> None:
        """Let every account write them."""
        for path in self._paths:
            handle = os.open(path, os.O_CREAT | os.O_WRONLY | os.O_NOFOLLOW)
            os.fchmod(handle, 0o666)
            os.close(handle)

    def baseline(self, tool: Lcov, trace: Path) -> None:
        """Write a trace in which nothing has run."""
        tool.capture(Tally(map(str, self._paths)), trace, counted=False)

    def capture(self, tool: Lcov, trace: Path) -> None:
        """Write a trace of the counts so far."""
        tally = Tally(map(str, self._paths))
        tally.add({str(path): path.read_bytes() for path in self._written()})
        if not tool.capture(tally, trace):
            raise CoverageError(f"{self._folder} has no counts: a program writes them as it ends")

    def zero(self) -> None:
        """Empty them."""
        for path in self._written():
            os.close(os.open(path, os.O_WRONLY | os.O_TRUNC | os.O_NOFOLLOW))
