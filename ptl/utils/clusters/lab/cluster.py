"""``KeptCluster``: a lab, as the runner needs it."""

import contextlib
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ptl.lib.core.errors import ClusterError, NotModelled
from ptl.lib.formats.text import decode
from ptl.utils.clusters.base import Clock, Cluster, Topology
from ptl.utils.clusters.lab import life, records
from ptl.utils.clusters.private.installation import find_installation
from ptl.utils.clusters.private.login import tester
from ptl.utils.clusters.private.system_files import UNPACK, extra_files

_UNSEEN = 'for path; do [[ -e $path ]] || { printf %s "$path"; break; }; done'


def _imported(roots: Sequence[str]) -> list[str]:
    """Return the source files that this process has imported from these folders."""
    files = (getattr(module, "__dict__", {}).get("__file__") for module in [*sys.modules.values()])
    sources = {Path(file) for file in files if isinstance(file, str) and file.endswith(".py")}
    ours = (path for path in sources if any(map(path.is_relative_to, roots)))
    return sorted(str(path) for path in ours if path.is_file())


class KeptCluster(Cluster):
    """Takes a lab for one run, and leaves it running. ``visible`` are the suites' folders."""

    kind = "private"

    def __init__(
        self, topology: Topology, lab: str, visible: Sequence[str], clock: Clock, **made_with: Any
    ) -> None:
        super().__init__(topology)
        self._lab = records.find(lab)
        self._visible = visible
        self._clock = clock
        self._held = contextlib.ExitStack()

    @classmethod
    def check(cls, lab: str = "", **options: Any) -> None:
        found = records.find(lab)
        if found.skips:
            raise ClusterError(
                f"{lab} has the skipping clock, and tests on a lab need the real one"
            )
        pbs_exec = found.settings["pbs_exec"]
        if repr(find_installation(pbs_exec).stamp) != found.stamp:
            raise ClusterError(
                f"{pbs_exec} has changed since {lab} started, and its daemons are the old ones: "
                "end the lab, and start another"
            )

    def start(self) -> None:
        if self._clock.zone:
            raise NotModelled(f"wants the time zone {self._clock.zone}: leave out --lab")
        self._held.enter_context(records.testing(self._lab))
        self._show_suites()
        life.resume(self._lab.name)

    def _show_suites(self) -> None:
        """Have the worker import the suites as they are now, though they were edited since."""
        lab, files = self._lab, _imported(self._visible)
        lab.refresh()
        if unseen := lab.run(lab.server, _UNSEEN, os.getcwd(), sys.executable, *files):
            raise ClusterError(
                f"The hosts of {lab.name} cannot see {unseen}: start a lab in a folder above it, "
                "or with --show FOLDER"
            )
        # A host keeps its own copy of a file that was changed there, if only in its mode.
        show = 'for path; do [[ -r $path ]] && cat "$path"; printf "\\0"; done'
        theirs = lab.run(lab.server, show, *files, privileges=tester().privileges).split("\0")
        ours = {path: decode(Path(path).read_bytes()) for path in files}
        stale = {path: ours[path] for path, text in zip(files, theirs) if text != ours[path]}  # noqa: B905
        if stale:
            lab.run(lab.server, UNPACK, stdin=extra_files(stale))

    def stop(self) -> None:
        self._held.close()

    def death(self) -> str:
        return "" if self._lab.enclosure.lives else f"the lab {self._lab.name} has been ended"

    def worker_command(self, argv: Sequence[str]) -> list[str]:
        lab, login = self._lab, tester()
        return lab.command(lab.server, login.command(argv, os.getcwd(), lab.path), login.privileges)
