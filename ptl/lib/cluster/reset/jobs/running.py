"""Jobs as their MoMs hold them: what deleting them at the server leaves undone.

A mock MoM (``pbs_mom -m``) ignores the request to end a deleted job, and crashes if the deletion is
forced. It does end a job that is sent a signal.
"""

import re
import subprocess
from collections.abc import Callable, Collection, Sequence

from ptl.lib.cluster.interventions import END_MOCK_JOBS, KILL_JOBS
from ptl.lib.cluster.process.mom import MomDaemon, is_mock
from ptl.lib.cluster.process.server import ServerDaemon
from ptl.lib.core import constants as c
from ptl.lib.core.errors import PbsDeleteError
from ptl.lib.core.hostnames import short_name
from ptl.lib.core.threads import at_once
from ptl.lib.formats.status import Status
from ptl.lib.hosts.base import ROOT, Process

IDS_PER_COMMAND = 2000
#: Up to this many jobs are asked for one by one; more are picked from the list of all.
FEW_IDS = 20
#: A signal takes a tenth of a second, nearly all of it waiting.
_SIGNALS_AT_ONCE = 10
_RELEASE_SECONDS = 5
_MOCK_SECONDS = 20
_ANSWER_SECONDS = 60
_SECONDS_PER_JOB = 0.2
_READ = ["job_state", "exec_host", "session_id", "euser"]
_NOT_STARTED = ("Q", "H", "W", "T", "F", "M", "X")


def undeleted(words: str) -> PbsDeleteError:
    """Return the error for something that could not be deleted."""
    return PbsDeleteError(rv=False, rc=1, msg=[words])


def batches(ids: Sequence[str], size: int = IDS_PER_COMMAND) -> list[Sequence[str]]:
    """Return the ids in groups that one command can take."""
    return [ids[start : start + size] for start in range(0, len(ids), size)]


def number(id: str) -> str:
    """Return a job's id without its server."""
    return re.split("[.@]", id)[0]


def family(id: str) -> set[str]:
    """Return the numbers that name a job: its own, and a subjob's array's."""
    return {number(id), re.sub(r"\[.*\]", "[]", number(id))}


def host_of(job: Status) -> str | None:
    """Return the host of the MoM that is in charge of a job, if one is."""
    if job.get("job_state") in _NOT_STARTED or "exec_host" not in job:
        return None
    return short_name(re.split("[/:]", job["exec_host"])[0])


class Running:
    """The MoMs' side of deleting a server's jobs."""

    def __init__(
        self, server: ServerDaemon, look: Callable[..., list[Status]] | None = None
    ) -> None:
        self._server = server
        self._look = look or server.connection.look
        self._context = server.context
        #: The MoM of each name that ``exec_host`` has begun with.
        self._moms = {mom.shortname: mom.shortname for mom in server.moms}

    def jobs(self, ids: Sequence[str] | None = None) -> list[Status]:
        """Return where these unfinished jobs, or all, are running; subjobs too."""
        return list(map(self._with_its_mom, self._jobs(ids)))

    def _with_its_mom(self, job: Status) -> Status:
        """``exec_host`` names a MoM by its first vnode, which in a site's clone is the site's."""
        if not host_of(job):
            return job
        first = re.split("[/:]", job["exec_host"])[0]
        if first not in self._moms:
            nodes = self._look(c.NODE, first, ["Mom"])
            self._moms[first] = nodes[0].get("Mom", first).partition(",")[0] if nodes else first
        return job | {"exec_host": self._moms[first] + job["exec_host"].removeprefix(first)}

    def _jobs(self, ids: Sequence[str] | None) -> list[Status]:
        look = self._look
        if ids is None:
            return look(c.JOB, names=_READ, extend="t")
        singly = [id for id in ids if len(ids) <= FEW_IDS or re.search(r"\[\d+[-,]", id)]
        found = [job for id in singly for job in look(c.JOB, id, _READ, "t")]
        if rest := set(map(number, ids)) - set(map(number, singly)):
            found += [job for job in self._jobs(None) if family(job["id"]) & rest]
        return found

    def mocks(self) -> dict[MomDaemon, Process]:
        """Return the MoMs that are mocks, each with its process."""
        likely = (mom for mom in self._server.moms if any(map(is_mock, mom.instances())))
        return {mom: process for mom in likely if (process := mom.process()) and is_mock(process)}

    def end_mock_jobs(self, ids: Sequence[str]) -> None:
        """Signal mock jobs. One that has ended by itself is no error."""
        if ids and self._context.intervene(END_MOCK_JOBS, self._server):
            size = min(len(ids) // _SIGNALS_AT_ONCE + 1, IDS_PER_COMMAND)
            at_once(lambda some: self.insist(["qsig", "-s", "SIGKILL"], some), batches(ids, size))

    def end_in_time(self, ids: Sequence[str]) -> bool:
        """Give signalled mock jobs time to end; return whether they have."""
        return self._context.give_time(lambda: not any(map(host_of, self.jobs(ids))), _MOCK_SECONDS)

    def insist(self, command: Sequence[str], ids: Sequence[str]) -> None:
        """Run a command on jobs as root. It may fail for some, but it may not hang."""
        for some in batches(ids):
            seconds = _ANSWER_SECONDS + len(some) * _SECONDS_PER_JOB
            try:
                self._server.connection.local.run([*command, *some], ROOT, timeout=seconds)
            except subprocess.TimeoutExpired:
                words = f"{' '.join(command)} {some[0]}: no answer in {seconds:.0f} s"
                raise undeleted(words) from None

    def see_off(self, jobs: Sequence[Status], skipped: Collection[MomDaemon]) -> None:
        """Wait until MoMs have let go of deleted jobs, or else kill those jobs' processes."""
        for mom in self._server.moms:
            own = [] if mom in skipped else [job for job in jobs if host_of(job) == mom.shortname]
            if own and not self._released(mom, own) and self._context.intervene(KILL_JOBS, mom):
                self._kill_sessions(mom, own)

    def _released(self, mom: MomDaemon, jobs: Sequence[Status]) -> bool:
        """Wait for a working MoM to drop these jobs; return whether it has."""
        numbers = {number(job["id"]) for job in jobs}

        def held() -> int:
            return len(mom.held_jobs() & numbers)

        while left := held():
            if not (
                mom.working() and self._context.give_time(lambda: held() < left, _RELEASE_SECONDS)
            ):
                return False
        return True

    def _kill_sessions(self, mom: MomDaemon, jobs: Sequence[Status]) -> None:
        """Kill the processes that are in these jobs' sessions and belong to their users."""
        sessions = {(job.get("session_id"), job.get("euser")) for job in jobs}

        def none_left() -> bool:
            table = [p for p in mom.host.processes() if p.sid > 1 and p.state != "Z"]
            if pids := [p.pid for p in table if (str(p.sid), p.user) in sessions]:
                mom.host.kill(pids, "KILL")
            return not pids

        words = f"deleted jobs' processes remain on {mom.shortname}"
        self._context.wait_until(none_left, _RELEASE_SECONDS, lambda: undeleted(words))
