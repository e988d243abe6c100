"""Backfill holes: what each vnode has free now, and how long that stays free."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from ptl.lib.daemons.server.reports import amounts as a
from ptl.lib.formats.status import Status

_PLANNED = ("RESV_CONFIRMED", "RESV_DEGRADED", "RESV_BEING_ALTERED", "RESV_IN_CONFLICT")
_BEGUN = ("RESV_RUNNING", "RESV_TIME_TO_RUN")


class _Change(NamedTuple):
    """Something is given back to a vnode (``sign`` 1) or taken of it (-1)."""

    time: float
    sign: int
    share: dict[str, str]
    exclusive: bool = False


class Calendar:
    """What PBS has planned for each vnode. ``moment`` reads a date as status gives it."""

    def __init__(self, nodes: Sequence[Status], now: float, moment: Callable[[str], float]) -> None:
        self._nodes = {node["id"]: node for node in nodes}
        self._now, self._moment = now, moment
        self._changes: dict[str, list[_Change]] = defaultdict(list)
        self._hosts: dict[str, list[str]] = defaultdict(list)
        for node in nodes:
            self._hosts[node.get(f"{a.AVAILABLE}host", node["id"])].append(node["id"])
        self._closing = math.inf

    def _give_back(self, placement: str, end: float) -> None:
        for vnode, share in a.shares(placement):
            self._changes[vnode].append(_Change(end, 1, share))

    def _claim(self, holder: Status, placement: str, start: float, end: float) -> None:
        for vnode, share in a.shares(placement):
            node = self._nodes.get(vnode, {})
            sharing, asked = node.get("sharing", ""), holder.get("Resource_List.place", "")
            how = sharing if sharing.startswith("force") or "shared" not in asked else ""
            how = "" if sharing == "ignore_excl" else f"{how} {asked}"
            self._changes[vnode].append(_Change(start, -1, share, "excl" in how))
            for other in self._hosts.get(node.get(f"{a.AVAILABLE}host", vnode), ()):
                if "exclhost" in how:
                    self._changes[other].append(_Change(start, -1, {}, True))
        self._give_back(placement, end)

    def add_reservations(self, reservations: Iterable[Status]) -> set[str]:
        """Enter each one's current or next occurrence. Return their queues."""
        queues = set()
        for each in reservations:
            queues.add(each.get("queue", ""))
            if each.get("resv_nodes") and each.get("reserve_state") in (*_PLANNED, *_BEGUN):
                start, end = (self._moment(each[key]) for key in ("reserve_start", "reserve_end"))
                if each["reserve_state"] in _BEGUN or start <= self._now:
                    self._give_back(each["resv_nodes"], end)
                else:
                    self._claim(each, each["resv_nodes"], start, end)
        return queues

    def add_jobs(self, jobs: Iterable[Status]) -> None:
        """Enter the ends of running jobs, and the starts that the scheduler has estimated."""
        for job in jobs:
            length = a.number("walltime", job.get("Resource_List.walltime")) or math.inf
            if job.get("job_state") in a.HOLDING and "exec_vnode" in job and "stime" in job:
                self._give_back(job["exec_vnode"], self._moment(job["stime"]) + length)
            elif job.get("job_state") in ("Q", "B", "S") and job.get("estimated.exec_vnode"):
                estimate = job.get("estimated.start_time", "UNKNOWN")
                if estimate != "UNKNOWN" and (start := self._moment(estimate)) > self._now:
                    self._claim(job, job["estimated.exec_vnode"], start, start + length)

    def add_dedicated(self, periods: Iterable[tuple[float, float]]) -> None:
        """Enter the times at which no ordinary job may run."""
        starts = (start for start, end in periods if end > self._now)
        self._closing = min([self._closing, *starts])

    def free_for(self, vnode: str, resources: Iterable[str]) -> float:
        """Return for how many seconds a vnode has at least as much free as it has now."""
        gained = dict.fromkeys(resources, 0.0)
        until = self._closing
        # What ends at a moment makes room for what starts at it.
        for change in sorted(self._changes[vnode], key=lambda each: (each.time, -each.sign)):
            for name in gained:
                gained[name] += change.sign * (a.number(name, change.share.get(name)) or 0)
            if change.exclusive or any(amount < 0 for amount in gained.values()):
                until = min(until, change.time)
                break
        return max(until - self._now, 0)
