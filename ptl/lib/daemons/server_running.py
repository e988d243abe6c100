"""Jobs as their MoMs hold them: what deleting them at the server leaves undone.

A mock MoM (``pbs_mom -m``) ignores the request to end a deleted job, and crashes if the deletion is
forced. It does end a job that is sent a signal.
"""

import os
import re
import subprocess
from collections.abc import Collection, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from ptl.lib.core import constants as c
from ptl.lib.core.errors import PbsDeleteError
from ptl.lib.core.waiting import wait_until
from ptl.lib.daemons.instances import short
from ptl.lib.daemons.server_jobs import ServerJobs
from ptl.lib.formats.status import Status
from ptl.lib.hosts.base import ROOT, Host, Process

IDS_PER_COMMAND = 2000
#: Up to this many jobs are asked for one by one; more are picked from the list of all.
FEW_IDS = 20
#: A signal takes a tenth of a second, nearly all of it waiting.
_SIGNALS_AT_ONCE = 10
_RELEASE_SECONDS = 5
_ANSWER_SECONDS = 60
_SECONDS_PER_JOB = 0.2
_READ = ["job_state", "exec_host", "session_id", "euser"]
_NOT_STARTED = ("Q", "H", "W", "T", "F", "M", "X")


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
    return short(re.split("[/:]", job["exec_host"])[0])


def held_by(mom: Any) -> set[str]:
    """Return the numbers of the jobs that a MoM has files for."""
    paths = mom._host.sizes([f"{mom._priv_dir}/jobs"], user=ROOT)
    return {number(os.path.basename(path)) for path in paths if path.endswith(".JB")}


def wipe_jobs(mom: Any) -> None:
    """Make a MoM that is down forget its jobs."""
    mom._run(["find", f"{mom._priv_dir}/jobs", "-mindepth", "1", "-delete"], user=ROOT)


class ServerRunning(ServerJobs):
    """The MoMs' side of ``delete`` and ``cleanup_jobs``."""

    def _jobs(self, ids: Sequence[str] | None = None) -> list[Status]:
        """Return where these unfinished jobs, or all, are running; subjobs too."""
        if ids is None:
            return self._look(c.JOB, names=_READ, extend="t")
        singly = [id for id in ids if len(ids) <= FEW_IDS or re.search(r"\[\d+[-,]", id)]
        found = [job for id in singly for job in self._look(c.JOB, id, _READ, "t")]
        if rest := set(map(number, ids)) - set(map(number, singly)):
            found += [job for job in self._jobs() if family(job["id"]) & rest]
        return found

    def _mocks(self) -> dict[Any, Process]:
        """Return the MoMs that are mocks, each with its process."""
        return {
            mom: process
            for mom in self.moms.values()
            if any("-m" in each.command.split() for each in mom._instances())
            and (process := mom._process())
            and "-m" in process.command.split()
        }

    def _signal_all(self, jobs: Sequence[Status]) -> None:
        """End mock jobs. One that has ended by itself is no error."""
        ids = [job["id"] for job in jobs]
        size = min(len(ids) // _SIGNALS_AT_ONCE + 1, IDS_PER_COMMAND)
        chunks = [ids[start : start + size] for start in range(0, len(ids), size)]
        with ThreadPoolExecutor(_SIGNALS_AT_ONCE) as pool:
            list(pool.map(lambda chunk: self._insist(["qsig", "-s", "SIGKILL"], chunk), chunks))

    def _insist(self, command: Sequence[str], ids: Sequence[str]) -> None:
        """Run a command on jobs as root. It may fail for some, but it may not hang."""
        client = self._local
        for start in range(0, len(ids), IDS_PER_COMMAND):
            chunk = ids[start : start + IDS_PER_COMMAND]
            seconds = _ANSWER_SECONDS + len(chunk) * _SECONDS_PER_JOB
            argv = client.command([*command, *chunk])
            try:
                client.host.run(argv, user=ROOT, env=client.environment(), timeout=seconds)
            except subprocess.TimeoutExpired:
                words = f"{' '.join(command)} {chunk[0]}: no answer in {seconds:.0f} s"
                raise PbsDeleteError(rv=False, rc=1, msg=[words]) from None

    def _see_off(self, jobs: Iterable[Status], skipped: Collection[Any]) -> None:
        """Wait until MoMs have let go of deleted jobs, or else kill those jobs' processes."""
        by_host: dict[str | None, list[Status]] = {}
        for job in jobs:
            by_host.setdefault(host_of(job), []).append(job)
        for mom in self.moms.values():
            own = by_host.get(mom.shortname)
            if own and mom not in skipped and not _released(mom, own):
                _kill_sessions(mom._host, own)


def _kill_sessions(host: Host, jobs: Sequence[Status]) -> None:
    """Kill the processes that are in these jobs' sessions and belong to their users."""
    sessions = {(job.get("session_id"), job.get("euser")) for job in jobs}

    def none_left() -> bool:
        table = [p for p in host.processes() if p.sid > 1 and p.state != "Z"]
        if pids := [p.pid for p in table if (str(p.sid), p.user) in sessions]:
            host.kill(pids, "KILL")
        return not pids

    wait_until(none_left, _RELEASE_SECONDS)


def _released(mom: Any, jobs: Sequence[Status]) -> bool:
    """Wait for a working MoM to drop these jobs; return whether it has."""
    numbers = {number(job["id"]) for job in jobs}

    def held() -> int:
        return len(held_by(mom) & numbers)

    while left := held():
        process = mom._process()
        if not process or process.state == "T":
            return False
        if not wait_until(lambda: held() < left, _RELEASE_SECONDS):
            return False
    return True
