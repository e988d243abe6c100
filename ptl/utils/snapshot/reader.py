"""``Reader``: all that a capture does on a host. It runs commands that list, and reads files."""

import functools
import logging
import os
import re
import subprocess
from collections.abc import Callable, Sequence
from datetime import date, timedelta
from typing import NamedTuple

from ptl.lib.core.errors import ClusterError
from ptl.lib.formats.text import decode
from ptl.lib.hosts.archived import LARGEST
from ptl.lib.hosts.base import ROOT, Host, Result
from ptl.utils.snapshot.folder import Folder

logger = logging.getLogger(__name__)

_SECONDS = 600
_BATCH_BYTES, _BATCH_FILES = 32 << 20, 500
_DATED = re.compile(r"\d{8}")


class Found(NamedTuple):
    """A file under a folder."""

    name: str
    size: int
    #: The day on which it was last written, as ``YYYYMMDD``.
    day: str


class Reader:
    """Reads one host into a snapshot's folder; as root, if ``with_sudo``."""

    def __init__(self, host: Host, folder: Folder, with_sudo: bool) -> None:
        self.host = host
        self._folder = folder
        self._user = ROOT if with_sudo else None
        self.privileged = with_sudo or host.login == ROOT
        self._env = {"LC_ALL": "C", **host.conf_environment(host.conf_file)}
        if with_sudo and (trial := self.run(["true"])).rc:
            raise ClusterError(f"sudo does not work on {host.name}: {' '.join(trial.err)}")

    def run(self, argv: Sequence[str], seconds: float = _SECONDS, stdin: bytes = b"") -> Result:
        """Run a command. One that outlasts ``seconds`` has failed."""
        try:
            return self.host.run(argv, user=self._user, env=self._env, timeout=seconds, stdin=stdin)
        except subprocess.TimeoutExpired:
            return Result(124, b"", f"no answer in {seconds} s".encode())

    def leave_out(self, name: str, reason: str) -> None:
        """Note, and warn, that the snapshot lacks something."""
        logger.warning("%s: left out %s: %s", self.host.name, name, reason)
        self._folder.leave_out(name, reason)

    @functools.cached_property
    def _today(self) -> date:
        return date.fromisoformat(self.run(["date", "+%F"]).out[0])

    def find(self, source: str, target: str, *tests: str) -> list[Found] | None:
        """Return the files under a folder, following links; None if there is no such folder."""
        printed = ["-type", "f", "-printf", r"%s %TY%Tm%Td %P\0"]
        result = self.run(["find", "-L", source, *tests, *printed])
        absent = [line for line in result.err if "No such file" in line]
        if any(line.startswith(f"find: '{source}':") for line in absent):
            return None
        if trouble := [line for line in result.err if line not in absent]:
            self.leave_out(f"{target}/", f"{trouble[0]}{self._advice}")
        rows = (row.split(" ", 2) for row in decode(result.stdout).split("\0") if row)
        return sorted(Found(name, int(size), day) for size, day, name in rows)

    @property
    def _advice(self) -> str:
        return "" if self.privileged else "; run as root, or with --with-sudo"

    def copy_file(self, source: str, target: str) -> None:
        """Copy one file, if there is one."""
        try:
            data = self.host.read(source, user=self._user)
        except FileNotFoundError:
            logger.info("%s has no %s", self.host.name, source)
        except OSError as error:
            self.leave_out(target, f"{error.strerror}{self._advice}")
        else:
            self._folder.write(target, data)

    def copy_folder(
        self, source: str, target: str, wanted: Callable[[Found], object], *tests: str
    ) -> bool:
        """Copy the wanted files under a folder. Return whether there is such a folder."""
        if (found := self.find(source, target, *tests)) is None:
            return False
        logger.info("capturing %s", target)
        (self._folder.path / target).mkdir(parents=True, exist_ok=True)
        batch: list[str] = []
        size = 0
        for each in filter(wanted, found):
            if each.size > LARGEST:
                self.leave_out(f"{target}/{each.name}", f"larger than {LARGEST >> 30} GB")
                continue
            if size + each.size > _BATCH_BYTES or len(batch) == _BATCH_FILES:
                self._copy(source, target, batch)
                batch, size = [], 0
            batch.append(each.name)
            size += each.size
        self._copy(source, target, batch)
        return True

    def _copy(self, source: str, target: str, names: list[str]) -> None:
        paths = {name: os.path.join(source, name) for name in names}
        files = self.host.read_files(paths.values(), user=self._user) if names else {}
        for name, path in paths.items():
            if path in files:
                self._folder.write(f"{target}/{name}", files[path].data, files[path].mode)
            else:  # It has gone meanwhile, or is not to be read: find out which.
                self.copy_file(path, f"{target}/{name}")

    def copy_logs(self, source: str, target: str, days: int) -> None:
        """Copy the logs of the host's last ``days`` days, today among them."""
        if not days:
            return
        back = timedelta(min(days - 1, (self._today - date(1970, 1, 1)).days))
        first = (self._today - back).strftime("%Y%m%d")

        def recent(log: Found) -> bool:
            named = _DATED.match(os.path.basename(log.name))
            return (named[0] if named else log.day) >= first

        self.copy_folder(source, target, recent)
