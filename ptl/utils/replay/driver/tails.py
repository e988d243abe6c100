"""Following a folder of PBS's daily logs."""

import os
from pathlib import Path

from ptl.lib.formats.text import decode


class Tail:
    """Reads what is written from now on."""

    def __init__(self, folder: Path) -> None:
        self._folder = str(folder)
        self._name, self._offset = "", 0
        self.read()

    def read(self) -> list[tuple[str, str]]:
        """Return each new whole line, after its file's name. Finished files are removed."""
        lines: list[tuple[str, str]] = []
        for name in sorted(os.listdir(self._folder)):
            if name != self._name:
                if self._name:
                    os.unlink(f"{self._folder}/{self._name}")  # The host's files are in memory.
                self._name, self._offset = name, 0
            if os.stat(path := f"{self._folder}/{name}").st_size > self._offset:
                with open(path, "rb") as file:
                    file.seek(self._offset)
                    *whole, rest = file.read().split(b"\n")
                    self._offset = file.tell() - len(rest)
                lines += [(name, decode(line)) for line in whole]
        return lines
