"""What the server has yet to hear from its MoMs, though every daemon may be asleep."""

import re
from collections.abc import Iterator

from ptl.lib.cluster.process.mom import MomDaemon, is_mock
from ptl.lib.cluster.process.server import ServerDaemon
from ptl.lib.cluster.waiting.delivery import unsent
from ptl.lib.cluster.waiting.matcher import is_starting
from ptl.lib.core import constants as c
from ptl.lib.core.hostnames import short_name
from ptl.lib.formats.status import Status
from ptl.lib.hosts.base import ROOT

_ON_MOMS = re.compile(r"(Transit|Running|Exiting|Begun):[1-9]")
_PROGRESS = ["job_state", "substate", "exec_host", "session_id", "stime"]


def progress(server: ServerDaemon, ids: list[str] | None = None) -> list[Status]:
    """Return how far these jobs have come; by default all, unless none is on a MoM."""
    if not ids and not _ON_MOMS.search(server.connection.setting("state_count") or ""):
        return []
    look = server.connection.look
    return [job for id in ids or [""] for job in look(c.JOB, id or None, _PROGRESS, "t")]


def on_its_way(job: Status) -> bool:
    """Tell whether a job's MoM has yet to accept it. TCP may hold her answer for 0.1 s."""
    return is_starting(job) and "stime" not in job


def _own(mom: MomDaemon, jobs: list[Status]) -> list[Status]:
    first = (re.split("[/:]", job.get("exec_host", ""))[0] for job in jobs)
    names = set(map(short_name, mom.names))
    return [job for job, host in zip(jobs, first, strict=True) if short_name(host) in names]


def ended(mom: MomDaemon, jobs: list[Status]) -> list[Status]:
    """Return the MoM's running jobs whose top process is gone. She takes a second to say so."""
    running = (j for j in _own(mom, jobs) if j.get("job_state") == "R" and not is_starting(j))
    # One file of each process, since the folders have many.
    signs = {f"/proc/{job['session_id']}/stat": job for job in running if "session_id" in job}
    gone = signs.keys() - mom.host.stamps(signs, user=ROOT).keys() if signs else ()
    process = mom.working() if gone else None
    return [signs[path] for path in gone] if process and not is_mock(process) else []


def lost(mom: MomDaemon) -> bool:
    """Tell whether a MoM has gone, and the server has not noticed."""
    return not mom.process() and bool(mom.in_touch())


def held_back(server: ServerDaemon, starts: bool) -> Iterator[str]:
    """Yield all that the server has yet to hear, and nudge the MoMs, unless suspended."""
    jobs, owed = progress(server), unsent(server)
    for mom in server.moms:
        late = [
            f"job {job['id']} was in substate {job.get('substate')}"
            for job in _own(mom, jobs)
            if job.get("job_state") in ("E", "T") or (is_starting if starts else on_its_way)(job)
        ]
        late += [f"job {job['id']} had ended unreported" for job in ended(mom, jobs)]
        if mom.shortname in owed:
            late.append(f"hook files were on their way to {mom.shortname}")
        if mom.in_touch() is False:
            late.append(f"{mom!r} had not greeted the server")
        if late and mom.working():
            mom.nudge()
            yield from late
        elif lost(mom):
            yield f"{mom!r} had gone unnoticed"
