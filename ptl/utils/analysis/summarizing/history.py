"""``History``: an accounting log's jobs, for those who count them."""

import math
from collections.abc import Callable, Iterable

from ptl.lib.formats.accounting import Record
from ptl.lib.formats.status import Status
from ptl.utils.analysis.lives.follow import Lives
from ptl.utils.analysis.lives.holdings import Nodes
from ptl.utils.analysis.lives.model import UNFINISHED, Job
from ptl.utils.analysis.lives.phases import OpenRun
from ptl.utils.analysis.summarizing.load import Span
from ptl.utils.analysis.summarizing.utilization import Utilization

Window = tuple[float | None, float | None]

#: The names in a job's status of the fields of an accounting record.
_FIELDS = {"euser": "user", "egroup": "group", "Account_Name": "account", "Job_Name": "jobname"}


class History:
    """Takes every record, in or out of the window, and gives ``listeners`` each whole job.

    ``running`` has the status and the start of jobs that may be older than the log.
    """

    def __init__(
        self, nodes: Nodes | None = None, running: Iterable[tuple[Status, float]] = ()
    ) -> None:
        self.lives = Lives(nodes)
        self.timeline = self.lives.timeline
        self.listeners: list[Callable[[Job], object]] = []
        self.utilization: Utilization | None = None
        #: By the log's own clock, like ``-b`` and ``-e``.
        self.window: Window = (None, None)
        self.finished = False
        self._running = {status["id"]: (status, start) for status, start in running}

    def follow_utilization(self) -> Utilization:
        """Keep what the jobs held, in ``utilization``."""
        if not self.utilization:
            self.utilization = Utilization(self.lives.nodes)
            self.listeners.append(self.utilization.take)
        return self.utilization

    def take(self, record: Record) -> None:
        """Take the next record."""
        for job in self.lives.take(record):
            self._tell(job)

    def _tell(self, job: Job) -> None:
        if self._running and job.runs:
            self._running.pop(job.id, None)
        for listener in self.listeners:
            listener(job)

    def finish(self) -> None:
        """Hear that there are no more records."""
        self.finished = True
        # One that has started anew since the log's last record may have ended long before.
        last, true = self.timeline.last, self.timeline.true
        running = {name for name, (_, since) in self._running.items() if true(since) <= last}
        for job in self.lives.finish(running):
            self._tell(job)
        for name, (status, since) in list(self._running.items()):
            fields = {_FIELDS.get(k, k): v for k, v in status.items() if "_used." not in k}
            fields.setdefault("user", status.get("Job_Owner", "").partition("@")[0])
            if (start := true(since)) < last:
                run = OpenRun(start).close(last, UNFINISHED, fields, 1, self.lives.nodes)
                self._tell(Job(name, fields, {}, [run]))

    def limits(self) -> Span:
        """Return the window in true time. It has its start, and lacks its end."""
        start, end = self.window
        return (
            -math.inf if start is None else self.timeline.true(math.floor(start)),
            math.inf if end is None else self.timeline.true(math.floor(end) + 1),
        )

    def covered(self, start: float = -math.inf, end: float = math.inf) -> list[Span]:
        """Return the parts of a span that are in the window, and that the log tells of."""
        first, last = self.limits()
        timeline = self.timeline
        return timeline.covered(max(start, first, timeline.first), min(end, last, timeline.last))

    def warnings(self) -> list[str]:
        """Return what the log lacks, and why a figure is impossible if one is."""
        found = self.lives.warnings(*self.limits())
        if self.utilization:
            found += self.utilization.warnings(self.covered(), self.timeline)
        return found
