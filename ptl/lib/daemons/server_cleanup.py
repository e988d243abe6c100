"""Deleting jobs and reservations: the ones a test names, or all that it left."""

import contextlib
import re
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from typing import Any

from ptl.lib.core import constants as c
from ptl.lib.core.errors import PbsDeleteError, PbsDeljobError, PbsDelresvError, PtlException
from ptl.lib.core.users import user_name
from ptl.lib.core.waiting import wait_until
from ptl.lib.daemons.server_base import User, w_option
from ptl.lib.daemons.server_running import (
    FEW_IDS,
    IDS_PER_COMMAND,
    ServerRunning,
    family,
    held_by,
    host_of,
    number,
    wipe_jobs,
)
from ptl.lib.formats.commands import listed
from ptl.lib.formats.status import Status
from ptl.lib.hosts.base import ROOT, Process

_RESERVATION = re.compile(r"[RSM]\d")
_CLEANUP_SECONDS = 120
#: Past this many jobs, it is quicker to restart a mock MoM, and to keep the scheduler out.
_MANY_JOBS = 100
_MOCK_SECONDS = 20
_CYCLE_SECONDS = 5
# With -1, for no mail at all, qdel sends an empty list and waits for ever for the reply.
_LEAST_MAIL = "-Wsuppress_email=1"


class ServerCleanup(ServerRunning):
    """``delete`` and its kin."""

    def _delete(
        self,
        command: Sequence[str],
        ids: list[str],
        error: type[PtlException] | None,
        runas: User,
        logerr: bool = True,
    ) -> None:
        self.logger.info("%s %s", " ".join(command), " ".join(ids)[:500])
        for start in range(0, len(ids), IDS_PER_COMMAND):
            argv = [*command, *ids[start : start + IDS_PER_COMMAND]]
            self._client.request(argv, error, user=user_name(runas), logerr=logerr)

    def deljob(
        self,
        id: Any = None,
        extend: str | None = None,
        runas: User = None,
        wait: bool = False,
        logerr: bool = True,
        attr_W: str | None = None,
    ) -> int:
        """Delete jobs, or raise ``PbsDeljobError``. ``extend`` takes ``force``, ``deletehist``."""
        ids = listed(id)
        words = extend or ""
        command = ["qdel", *["-x"] * ("deletehist" in words), *w_option(attr_W)]
        command += w_option(words.replace("deletehist", "").replace("nomail", "").strip(" ,"))
        command += [_LEAST_MAIL] * ("nomail" in words)
        if mocks := {mom.shortname for mom, each in self._mocks().items() if each.state != "T"}:
            self._delete_beside_mocks(command, ids, mocks, runas, logerr)
        else:
            self._delete(command, ids, PbsDeljobError, runas, logerr)
        if wait and len(ids) > FEW_IDS:
            wait_until(lambda: not self._jobs(ids), _CLEANUP_SECONDS)
            ids = [job["id"] for job in self._jobs(ids)]
        for one in ids if wait else ():
            self.expect(c.JOB, "queue", id=one, op=c.UNSET, runas=runas)
        return 0

    def _delete_beside_mocks(
        self, command: list[str], ids: list[str], mocks: set[str], runas: User, logerr: bool
    ) -> None:
        """Run ``qdel``, forced only where no mock MoM can hear of it, and end the mocks' jobs."""
        forced = "-Wforce" in command
        live = self._jobs(ids) if forced else []
        real = [job for job in live if host_of(job) not in (None, *mocks)]
        numbers = {each for job in real for each in family(job["id"])}
        plain = [word for word in command if word != "-Wforce"]
        refusals = []
        for argv, is_real in ((command, True), (plain, False)):
            group = [id for id in ids if (number(id) in numbers) == is_real]
            for start in range(0, len(group), IDS_PER_COMMAND):
                chunk = group[start : start + IDS_PER_COMMAND]
                try:
                    self._delete(argv, chunk, PbsDeljobError, runas, logerr)
                except PbsDeljobError as error:
                    refusals.append(error)
                    chunk = _not_refused(chunk, error.msg)
                doomed = [job for job in self._jobs(chunk) if host_of(job) in mocks]
                self._signal_all(doomed)
                if forced:
                    self._await_end([job["id"] for job in doomed])
        if refusals:
            raise refusals[0]

    def _await_end(self, ids: Sequence[str]) -> bool:
        """Give signalled mock jobs time to end; return whether they have."""
        return wait_until(lambda: not any(map(host_of, self._jobs(ids))), _MOCK_SECONDS)

    def delresv(
        self,
        id: Any = None,
        extend: str | None = None,
        runas: User = None,
        wait: bool = False,
        logerr: bool = True,
    ) -> int:
        """Delete reservations. Raises ``PbsDelresvError``."""
        self._delete(["pbs_rdel", *w_option(extend)], listed(id), PbsDelresvError, runas, logerr)
        for one in listed(id) if wait else ():
            self.expect(c.RESV, "queue", id=one, op=c.UNSET, runas=runas)
        return 0

    def delete(
        self,
        id: Any = None,
        extend: str | None = None,
        runas: User = None,
        wait: bool = False,
        logerr: bool = True,
    ) -> int:
        """Delete jobs and reservations, or raise ``PbsDeleteError``. ``wait`` sees them gone."""
        ids = [one for each in listed(id) for one in each.split(",")]
        reservations = [one for one in ids if _RESERVATION.match(one)]
        jobs = [one for one in ids if not _RESERVATION.match(one)]
        try:
            if jobs:
                self.deljob(jobs, extend, runas, wait, logerr)
            if reservations:
                self.delresv(reservations, None, runas, wait, logerr)
        except (PbsDeljobError, PbsDelresvError) as error:
            raise PbsDeleteError(rv=False, rc=error.rc, msg=error.msg) from None
        return 0

    def cleanup_jobs(self) -> bool:
        """Delete every job, finished ones too, and wait until they and their processes are gone.

        MoMs are left working and in their mode, and scheduling as it was.
        """
        # A mock MoM's reports on thousands of jobs can keep the server from answering at all.
        mocks = self._mocks() if len(self.jobs) > _MANY_JOBS else {}
        swamped = any(len(held_by(mom)) > _MANY_JOBS for mom in mocks)
        halted = mocks if swamped else {}
        with self._halted(halted):
            self._delete_every_job(halted)
        return True

    def _delete_every_job(self, halted: Mapping[Any, Process]) -> None:
        extend = "x" if self.is_history_enabled() else None
        jobs = self._look(c.JOB, names=["job_state"], extend=extend)
        if not jobs:
            return
        mocks = self._mocks()
        # A scheduler waits for ever for a job that is deleted while it is being preempted.
        states = {job.get("job_state") for job in jobs}
        contest = "B" in states or bool("R" in states and states & {"Q", "S"})
        with self._schedulers_paused(contest or len(jobs) > _MANY_JOBS), self._mocks_emptied(mocks):
            started = [job for job in self._jobs() if host_of(job)]
            self._sweep(extend)
            if not wait_until(lambda: self._sweep(extend), _CLEANUP_SECONDS):
                left = [f"{job['id']} ({job.get('job_state')})" for job in self._jobs()[:FEW_IDS]]
                raise PbsDeleteError(rv=False, rc=1, msg=[f"jobs remain: {', '.join(left)}"])
            self._see_off(started, skipped={*mocks, *halted})

    def _sweep(self, extend: str | None) -> bool:
        """Delete by force all that the server holds; return whether that was nothing."""
        jobs = self._look(c.JOB, names=["job_state"], extend=extend)
        self._purge(jobs, force=True, history=bool(extend))
        return not jobs

    def _purge(self, jobs: list[Status], force: bool, history: bool = False) -> None:
        """Ask, as root, for jobs to be deleted. Some may have gone already."""
        states: dict[str, list[str]] = {"waiting": [], "R": [], "E": []}
        for job in jobs:
            states.get(job.get("job_state", ""), states["waiting"]).append(job["id"])
        waiting, running, exiting = states.values()
        # Running jobs go after the rest, lest others start in their place.
        self._purge_group(waiting, force, history, volatile=False)
        self._purge_group(running, force, history, volatile=True)
        # The server deletes an exiting job only if the request says "force" and nothing else.
        if force:
            self._purge_group(exiting, force, history=False, volatile=True, quiet=False)

    def _purge_group(
        self, ids: list[str], force: bool, history: bool, volatile: bool, quiet: bool = True
    ) -> None:
        libpbs = self._client.libpbs
        words = "nomail" * quiet + "force" * force + "deletehist" * history
        if not ids or (libpbs and libpbs.delete_jobs(ids, words, ROOT)):
            return
        command = ["qdel", *[_LEAST_MAIL] * quiet, *["-Wforce"] * force, *["-x"] * history]
        # A list that ends in a job that has just gone can crash the server.
        singly = volatile and len(ids) <= FEW_IDS
        for group in [[id] for id in ids] if singly else [ids]:
            self._insist(command, group)

    @contextlib.contextmanager
    def _schedulers_paused(self, wanted: bool) -> Iterator[None]:
        schedulers = self._look(c.SCHED) if wanted else []
        names = [each["id"] for each in schedulers if each.get("scheduling") == "True"]
        self._qmgr([f"set sched {name} scheduling=False" for name in names])
        try:
            if wanted:
                wait_until(self._schedulers_idle, _CYCLE_SECONDS)
            yield
        finally:
            self._qmgr([f"set sched {name} scheduling=True" for name in names])

    def _schedulers_idle(self) -> bool:
        return all(each.get("state") != "scheduling" for each in self._look(c.SCHED))

    def _mocks_emptied(self, mocks: Mapping[Any, Process]) -> AbstractContextManager[None]:
        """Make it safe to force deletions: end the mock MoMs' jobs, or else halt those MoMs."""
        # A MoM that is in a hook may answer nothing until the hook's alarm.
        frozen = any(process.state == "T" or mom._hooks() for mom, process in mocks.items())
        empty = not mocks or (not frozen and self._end_mock_jobs({mom.shortname for mom in mocks}))
        return self._halted({} if empty else mocks)

    @contextlib.contextmanager
    def _halted(self, mocks: Mapping[Any, Process]) -> Iterator[None]:
        try:
            with ThreadPoolExecutor() as pool:
                for mom in mocks:
                    mom._kill_with_children()
                # Removing thousands of files takes about as long as the server's share.
                wiped = pool.map(wipe_jobs, mocks)
                yield
                list(wiped)
        finally:
            for mom, process in mocks.items():
                if not mom._process():
                    mom.start(process.command.partition("pbs_mom")[2].split())

    def _end_mock_jobs(self, mocks: set[str]) -> bool:
        """Delete the jobs that mock MoMs have or may get; return False if they have too many."""

        def on_mocks(jobs: list[Status]) -> list[Status]:
            return [job for job in jobs if host_of(job) in mocks]

        if len(on_mocks(self._jobs())) > _MANY_JOBS:
            return False
        jobs = self._look(c.JOB, names=["job_state", "exec_host"])
        self._purge([job for job in jobs if not host_of(job)], force=False)
        doomed = on_mocks(self._jobs())
        if len(doomed) > _MANY_JOBS:
            return False
        self._signal_all(doomed)
        return self._await_end([job["id"] for job in doomed])

    def _recount_jobs(self) -> None:
        """Restart an empty server that still counts jobs, or resources assigned to them.

        Mock jobs leave ``state_count`` wrong, and some reservations ``resources_assigned``.
        """
        (server,) = self._look(c.SERVER, names=["state_count", "total_jobs", "resources_assigned"])
        counts = (
            v for k, v in server.items() if k.startswith(("state_count", "resources_assigned"))
        )
        if server.get("total_jobs") == "0" and any(re.search("[1-9]", text) for text in counts):
            self.restart()

    def cleanup_reservations(self) -> bool:
        """Delete every reservation, and wait until they are gone."""

        def sweep() -> bool:
            found = self._look(c.RESV)
            ids = [resv["id"] for resv in found if "DELET" not in resv.get("reserve_state", "")]
            if ids:
                self._delete(["pbs_rdel"], ids, None, ROOT)
            return not found

        if not wait_until(sweep, _CLEANUP_SECONDS):
            raise PbsDeleteError(rv=False, rc=1, msg=["reservations remain", *self.last_error])
        return True

    def cleanup_jobs_and_reservations(self) -> bool:
        """Delete every job and every reservation."""
        return self.cleanup_jobs() and self.cleanup_reservations()


def _not_refused(ids: list[str], errors: list[str]) -> list[str]:
    """Return the jobs that a failed ``qdel`` did delete: none, unless it names those it did not."""
    named = {number(word) for line in errors for word in line.split()}
    deleted = [id for id in ids if number(id) not in named]
    return deleted if len(deleted) < len(ids) else []
