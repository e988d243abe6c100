"""``Context``: what all the parts of a cluster share."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from ptl.lib.cluster.clock import RealClock
from ptl.lib.cluster.interventions import SWITCH, Intervention
from ptl.lib.cluster.logs import LogFolder, LogView
from ptl.lib.cluster.options import Options
from ptl.lib.cluster.testrun import TestRun
from ptl.lib.core import waiting
from ptl.lib.hosts.base import ROOT, Host
from ptl.lib.hosts.registry import Hosts
from ptl.lib.hosts.temporaries import Temporaries

logger = logging.getLogger(__name__)
T = TypeVar("T")


class Context:
    """A cluster's options, hosts, clock, log readers and temporary files, and its running test."""

    def __init__(self, options: Options, hosts: Hosts) -> None:
        self.options = options
        self.hosts = hosts
        self.temporaries = Temporaries()
        self.clock = RealClock()
        self.run = TestRun()
        self._folders: dict[tuple[Host, str], LogFolder] = {}

    def intervene(self, intervention: Intervention, subject: object) -> bool:
        """Return whether PTL may do this to a daemon. If so, it goes on record."""
        unwanted = {*self.options.items(SWITCH), *self.run.unwanted}
        if unwanted & {intervention.name, intervention.group}:
            return False
        words = f"{subject}: {intervention.action} ({intervention.name})"
        logger.info("intervention: %s", words)
        self.clock.stirs += 1
        # What a reset finds is an earlier test's doing.
        if intervention.hides and self.run.chore != "reset":
            self.run.doubt(f"{words}, since {intervention.hides}")
        return True

    # Logs.

    def log(self, host: Host, path: str, user: str | None = None) -> LogView:
        """Return the log in this folder, as the current test sees it."""
        path = os.path.normpath(path)
        folder = self._folders.setdefault((host, path), LogFolder(host, path, user))
        return self.run.logs.setdefault(folder, LogView(folder))

    def mark_logs(self, host: Host, also: Iterable[str] = ()) -> dict[str, int]:
        """Take what a host's known logs hold now to be earlier tests' lines.

        Return the size of each file in their folders, and in the folders ``also``.
        """
        known = [folder for folder in list(self._folders.values()) if folder.host is host]
        sizes = host.sizes(sorted({*also, *(folder.path for folder in known)}), user=ROOT)
        self.run.logs |= {folder: LogView(folder, folder.days(sizes)) for folder in known}
        return sizes

    # The waits of ``core.waiting``, under ``--max-wait``.

    def capped(self, seconds: float) -> float:
        """Return how long a wait of ``seconds`` may last."""
        return seconds if self.options.max_wait is None else min(seconds, self.options.max_wait)

    def looks(self, seconds: float) -> Iterator[float]:
        """Yield the time waited so far, before each look."""
        return waiting.looks(self.capped(seconds), self.clock.pauses())

    def wait_until(
        self, look: Callable[[], T], seconds: float, failure: Callable[[], Exception]
    ) -> T:
        """Wait for what must come."""
        return waiting.wait_until(look, self.capped(seconds), failure, self.clock.pauses())

    def give_time(self, look: Callable[[], T], seconds: float) -> T:
        """Wait for what need not come."""
        return waiting.give_time(look, self.capped(seconds), self.clock.pauses())
