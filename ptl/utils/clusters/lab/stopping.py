"""Stopping a lab in time: its schedulers, MoMs and jobs stand still, and its servers answer."""

import re
from collections.abc import Iterable

from ptl.utils.clusters.lab.handle import Lab

#: In a process's arguments and environment: a scheduler or MoM, however it is wrapped, or a job.
_ACTS = re.compile(r"(?:^| )(?:[^\s=]*/)?pbs_(?:mom|sched)(?: |$)| PBS_JOBID=")


def moving(table: str) -> list[int]:
    """Return those processes and their descendants, parents first, but for any that is stopped."""
    rows = [line.split(None, 3) for line in table.split("\n") if line]
    parents = {int(pid): int(parent) for pid, parent, *_ in rows}
    acting = {int(pid) for pid, _, _, *text in rows if _ACTS.search("".join(text))}

    def line_of(pid: int) -> list[int]:
        return [pid, *line_of(parents[pid])] if pid in parents else []

    awake = (int(pid) for pid, _, state, *_ in rows if state[0] not in "TtZ")
    found = [pid for pid in awake if acting.intersection(line_of(pid))]
    return sorted(found, key=lambda pid: len(line_of(pid)))


def _signal(lab: Lab, host: str, name: str, pids: Iterable[int]) -> None:
    lab.run(host, f'kill -{name} "$@" 2>/dev/null || true', *pids)  # Some may have ended.


def stop(lab: Lab) -> None:
    """Stop all that would change the state of jobs and nodes."""
    lab.stopped = {host: [] for host in lab.hosts}
    for host, stopped in lab.stopped.items():
        # Until the signal reaches it, a process may start another.
        while pids := [
            pid
            for pid in moving(lab.run(host, "ps -eww e -o pid=,ppid=,stat=,args="))
            if pid not in stopped
        ]:
            _signal(lab, host, "STOP", pids)
            stopped += pids


def resume(lab: Lab) -> None:
    """Let go on what ``stop`` stopped. A job that PBS has suspended stays so."""
    for host, pids in (lab.stopped or {}).items():
        _signal(lab, host, "CONT", reversed(pids))
    lab.stopped = None
