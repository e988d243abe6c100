"""Tallies of the server's and the MoMs' logs."""

from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable

from ptl.lib.formats.figures import format_rate
from ptl.utils.analysis.reading.sources import MOM, SERVER
from ptl.utils.analysis.summarizing.jobs import JobBook, flow
from ptl.utils.analysis.summarizing.tally import DaemonTally, Summary, events

ENQUEUED, RUN, ENDED, NODE_UP = b"enqueuing into ", b"Job Run at", b"Exit_status=", b"node up"
#: A server that restarts enqueues running and finished jobs too. Older ones print a state's number.
_WAITING = ENQUEUED + rb"(?=[^\n,]*, state [QHWT0-3]\b)"
_JOB_EVENTS: dict[bytes, Callable[[JobBook, bytes, float], None]] = {
    ENQUEUED: JobBook.queue,
    RUN: JobBook.start,
    ENDED: JobBook.end,
    b"dequeuing from": JobBook.dequeue,
    b"Job to be deleted": JobBook.delete,
    b"Job deleted as": JobBook.delete,
    b"Job Rerun": JobBook.requeue,
    b"Job requeued": JobBook.requeue,
    b"Unable to Run Job": JobBook.requeue,
}


class ServerTally(DaemonTally):
    """Jobs and nodes, as the server logs them."""

    kind = SERVER
    pattern = events(_WAITING, *(text for text in _JOB_EVENTS if text != ENQUEUED), NODE_UP)

    def __init__(self) -> None:
        super().__init__()
        self.jobs = JobBook()
        self.nodes_up: list[float] = []

    def take(self, events: Iterable[tuple[float, bytes, bytes]]) -> None:
        for when, name, text in events:
            if text == NODE_UP:
                self.nodes_up.append(when)
            else:
                _JOB_EVENTS[text](self.jobs, name, when)

    def figures(self) -> Summary:
        return self.jobs.figures() | {"node_up_rate": format_rate(self.nodes_up)}


_MOM_EVENTS = {
    b"Type 1 request received": "queued",
    b"Started, pid": "started",
    b"Started mock run": "started",
    b"delete job request received": "ended",
    b"Type 6 request received": "asked",
    b"Obit sent": "obits",
    b"Job discarded at request": "discarded",
}


class MomTally(DaemonTally):
    """Jobs' runs, as a MoM logs them."""

    kind = MOM
    pattern = events(*_MOM_EVENTS)

    def __init__(self) -> None:
        super().__init__()
        self.times: dict[str, array[float]] = defaultdict(lambda: array("d"))
        #: Ends that were reported and not yet answered; whether the last message was an answer.
        self._owed = 0
        self._answered = False

    def take(self, events: Iterable[tuple[float, bytes, bytes]]) -> None:
        for when, _, text in events:
            # An older MoM logs only the type of the request that answers an obit. A newer one
            # goes on to name it, and at some log levels only names it.
            event, answered = _MOM_EVENTS[text], self._answered
            self._answered = event == "asked" and self._owed > 0
            if self._answered or (event == "ended" and not answered):
                self._owed = max(self._owed - 1, 0)
                self.times["ended"].append(when)
            elif event not in ("asked", "ended"):
                self._owed += event == "obits"
                self.times[event].append(when)

    def figures(self) -> Summary:
        return flow(self.times["queued"], self.times["started"], self.times["ended"]) | {
            "num_obits_sent": len(self.times["obits"]),
            "num_jobs_discarded": len(self.times["discarded"]),
        }
