"""The files that a run writes besides its results: logs and evidence."""

import contextlib
import hashlib
import os
import re
import threading
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from ptl.lib.core.caller import making
from ptl.lib.formats.text import encode
from ptl.utils.runner.errors import UsageError, writing
from ptl.utils.runner.reports import evidence
from ptl.utils.runner.reports.display import Display
from ptl.utils.runner.settings import Settings

#: In bytes. File systems allow 255.
_LONGEST_NAME = 200


def _file_name(text: str) -> str:
    """Return a file name that no other text has. One that had to be changed ends in a digest."""
    name = re.sub(r"[^\w.@-]|^\.", "_", text).encode()[-_LONGEST_NAME:].decode(errors="ignore")
    return (
        name if name == text else f"{name}~{hashlib.sha256(ascii(text).encode()).hexdigest()[:12]}"
    )


def check_writable(path: Path, flag: str) -> None:
    """Refuse a file that could not be written at the end of the run; make its folder."""
    if path.exists() and not path.is_file():
        raise UsageError(f"{flag}: {path} is not a regular file")
    _make_folder(path.resolve().parent, flag)


def check_results_path(path: Path) -> None:
    """Also refuse to replace a file that is plainly not an earlier run's results."""
    check_writable(path, "--db-name")
    if path.suffix.lower() != ".json" and path.exists():
        with path.open("rb") as file:
            if file.read(1) not in (b"", b"{"):
                raise UsageError(f"--db-name: {path} holds something other than results")


def _make_folder(folder: Path, flag: str) -> None:
    try:
        with making(folder):
            folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(f"cannot make {folder}: {error.strerror}; {flag} names another") from None
    if not os.access(folder, os.W_OK | os.X_OK):
        raise UsageError(f"cannot write in the folder {folder}; {flag} names another place")


class Outputs:
    """Makes sure at once that everything can be written."""

    def __init__(self, settings: Settings, display: Display) -> None:
        self._settings = settings
        self._display = display
        self._begun: set[Path] = set()
        self._lock = threading.Lock()
        #: The patterns of ``--collect`` that have found a file.
        self.matched: set[str] = set()
        check_results_path(settings.results_path)
        _make_folder(settings.logs_path, "--db-name")
        if settings.post_analysis_data:
            _make_folder(Path(settings.post_analysis_data), "--post-analysis-data")
        self.coverage = None
        if settings.lcov_data:
            from ptl.utils.runner.reports.coverage import Coverage

            self.coverage = Coverage(settings)
        self._whole = None
        if settings.log_file:
            try:
                with making(settings.log_file):
                    Path(settings.log_file).parent.mkdir(parents=True, exist_ok=True)
                    self._whole = open(settings.log_file, "wb", buffering=0)  # noqa: SIM115
            except OSError as error:
                raise UsageError(f"-o {settings.log_file}: {error.strerror}") from None

    def log_path(self, name: str) -> Path:
        """Return the log file of a test, or of another part of the run."""
        return self._settings.logs_path.absolute() / f"{_file_name(name)}.log"

    def _evidence_path(self, name: str) -> Path:
        return self.log_path(name).with_suffix(".evidence")

    def new_evidence_path(self, name: str) -> Path:
        """Return a folder, not yet made, for the files of one try of a test."""
        return evidence.unused(self._evidence_path(name))

    @contextlib.contextmanager
    def log(self, name: str) -> Iterator[Callable[[bytes], None]]:
        """Yield a function that adds to a log. An earlier run's log and evidence are deleted."""
        path = self.log_path(name)
        with self._lock:
            if path not in self._begun:
                self._begun.add(path)
                with writing(path):
                    path.unlink(missing_ok=True)
                evidence.remove(self._evidence_path(name))
        # With several workers, the whole run's log gets each test's lines together.
        held: list[bytes] = []
        with contextlib.ExitStack() as stack:
            file = None

            def write(data: bytes) -> None:
                nonlocal file
                if data:
                    with writing(path):
                        file = file or stack.enter_context(path.open("ab", buffering=0))
                        file.write(data)
                    several = self._settings.jobs > 1 or self._settings.dask
                    (held.append if several and self._shared else self._share)(data)

            try:
                yield write
            finally:
                self._share(b"".join(held))

    @property
    def _shared(self) -> bool:
        return bool(self._whole) or self._settings.log_level is not None

    def _share(self, data: bytes) -> None:
        if data and self._whole:
            with writing(self._whole.name):
                self._whole.write(data)
        if data and self._settings.log_level is not None:
            self._display.write(data.decode(errors="replace"))

    def keep_analysis_data(self, name: str, texts: Mapping[str, str], kept: str) -> Path:
        """Make a failure's folder of ``--post-analysis-data``: texts, and the files in ``kept``."""
        folder = evidence.unused(Path(self._settings.post_analysis_data or "", _file_name(name)))
        with writing(folder):
            for file, text in texts.items():
                evidence.add(folder, _file_name(file), 0, encode(text))
            if kept:
                evidence.copy(Path(kept), folder)
        return folder

    def close(self) -> None:
        """Close the whole run's log."""
        if self._whole:
            self._whole.close()
