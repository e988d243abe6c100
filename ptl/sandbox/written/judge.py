"""``Judge``: decides which of a test's looks at a sandbox's logs can be trusted."""

import contextlib
import os
import re
import threading
from collections.abc import Iterator
from pathlib import Path

from ptl.lib.formats.logs import line_matcher
from ptl.lib.formats.text import decode
from ptl.lib.hosts.partial import Coverage
from ptl.sandbox.layout import Layout
from ptl.sandbox.written import hook_text, kinds

_LOG = re.compile(r"\b(?:server|sched|mom|comm)_logs\b")
_NAMED = re.compile(r";([^;\n]+);created at request|, job name = ([^,\n]+)")
#: What names a log without reading it.
_BLIND = {"ls", "test", "rm", "mkdir", "chmod", "chown", "chgrp", "touch", "dirname", "echo"}


class Judge:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._home = Path(layout.pbs_home(layout.shape.server))
        self._thread = threading.local()
        self._test: object = None
        self._said: set[str] = set()

    def note_hooks(self, test: object) -> None:
        """Remember, for as long as a test lasts, what the present hooks may say."""
        if test is not self._test:
            self._test, self._said = test, set()
        for path in self._home.glob("server_priv/hooks/*.PY"):
            with contextlib.suppress(FileNotFoundError):
                self._said |= hook_text.phrases(path.read_bytes())

    def coverage(self, folder: str, message: str, regexp: bool) -> Coverage:
        log = os.path.basename(folder)
        if log == "accounting":
            missed = line_matcher(message, regexp)(kinds.LICENSE_RECORD)
            return Coverage.SOMETIMES if missed else Coverage.EXACT
        levels = [self._of_text(log, text) for text in kinds.readings(message, regexp)]
        # One alternative that may come is reason to wait.
        return max(min(levels), min(max(levels), Coverage.SOMETIMES))

    def _of_text(self, log: str, text: str) -> Coverage:
        level = kinds.of_text(log, text)
        if level < Coverage.EXACT and self._said and log in ("server_logs", "mom_logs"):
            return max(level, hook_text.of_text(text, self._said, self._names()))
        return level

    def _names(self) -> list[str]:
        """Return the words in the names of hosts, users and whatever has been created."""
        with self.reading():
            logged = decode(b"".join(map(Path.read_bytes, self._home.glob("server_logs/*"))))
        names = [*self._layout.shape.hosts, *self._layout.groups]
        return hook_text.words(" ".join([*names, *map("".join, set(_NAMED.findall(logged)))]))

    @contextlib.contextmanager
    def reading(self) -> Iterator[None]:
        before, self._thread.reading = self._reading, True
        try:
            yield
        finally:
            self._thread.reading = before

    @property
    def _reading(self) -> bool:
        return getattr(self._thread, "reading", False)

    def unsound_file(self, path: str) -> str | None:
        """Return what is not modelled, if a test that opens this file would miss lines in it."""
        folder, name = os.path.split(path)
        if name.isdecimal() and folder.startswith(self._layout.root):
            return self.unsound_command(["cat", os.path.basename(folder)])
        return None

    def unsound_command(self, argv: list[str]) -> str | None:
        """The same, for a command."""
        if self._reading or os.path.basename(argv[0]) in _BLIND:
            return None
        found = _LOG.search(" ".join(argv))
        return found and f"every line of {found[0]}, which the test reads"
