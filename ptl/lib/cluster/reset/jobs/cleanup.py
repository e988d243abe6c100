"""Deleting all the jobs and reservations that a test left."""

import contextlib
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor

from ptl.lib.cluster.interventions import HALT_MOCK_MOM, PAUSE_SCHEDULERS
from ptl.lib.cluster.process.mom import MomDaemon
from ptl.lib.cluster.process.server import ServerDaemon
from ptl.lib.cluster.reset.jobs.running import FEW_IDS, Running, batches, host_of, undeleted
from ptl.lib.core import constants as c
from ptl.lib.core.threads import at_once
from ptl.lib.formats.status import Status
from ptl.lib.hosts.base import ROOT, Process

CLEANUP_SECONDS = 120
# With -1, for no mail at all, qdel sends an empty list and waits for ever for the reply.
LEAST_MAIL = "-Wsuppress_email=1"
#: Past this many jobs, it is quicker to restart a mock MoM, and to keep the scheduler out.
_MANY_JOBS = 100
_CYCLE_SECONDS = 5

Mocks = Mapping[MomDaemon, Process]


class Cleanup:
    """Empties a server, and leaves its MoMs working and in their mode, and scheduling as it was."""

    def __init__(self, server: ServerDaemon) -> None:
        self._server = server
        self._context = server.context
        self._look = server.connection.every_job()
        self._running = Running(server, self._look)

    def everything(self) -> None:
        """Delete every job and every reservation."""
        self.jobs()
        self.reservations()

    def reservations(self) -> None:
        """Delete every reservation, and wait until they are gone."""
        errors: list[str] = []

        def sweep() -> bool:
            found = self._look(c.RESV)
            ids = [resv["id"] for resv in found if "DELET" not in resv.get("reserve_state", "")]
            for some in batches(ids):
                errors[:] = self._server.connection.local.run(["pbs_rdel", *some], ROOT).err
            return not found

        self._context.wait_until(
            sweep, CLEANUP_SECONDS, lambda: undeleted(" ".join(["reservations remain", *errors]))
        )

    def jobs(self) -> None:
        """Delete every job, finished ones too, and wait until they and their processes are gone."""
        # A mock MoM's reports on thousands of jobs can keep the server from answering at all.
        likely = self._context.options.mock_mom or self._server.changes.jobs > _MANY_JOBS
        mocks = self._running.mocks() if likely else {}
        halted = mocks if any(len(mom.held_jobs()) > _MANY_JOBS for mom in mocks) else {}
        with self._halted(halted):
            self._delete_every_job(halted)
        self._server.changes.jobs = 0

    def _delete_every_job(self, halted: Mocks) -> None:
        extend = self._server.connection.with_history()
        jobs = self._look(c.JOB, names=["job_state"], extend=extend)
        if not jobs:
            return

        def failure() -> Exception:
            left = [f"{job['id']} ({job.get('job_state')})" for job in self._running.jobs()]
            return undeleted(f"jobs remain: {', '.join(left[:FEW_IDS])}")

        mocks = self._running.mocks()
        # A scheduler waits for ever for a job that is deleted while it is being preempted.
        states = {job.get("job_state") for job in jobs}
        contest = "B" in states or bool("R" in states and states & {"Q", "S"})
        with (
            self._schedulers_paused(contest or len(jobs) > _MANY_JOBS),
            self._halted({} if self._emptied(mocks) else mocks),
        ):
            started = [job for job in self._running.jobs() if host_of(job)]
            self._sweep(extend)
            self._context.wait_until(lambda: self._sweep(extend), CLEANUP_SECONDS, failure)
            self._running.see_off(started, skipped={*mocks, *halted})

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
        # Root is a manager only on the server's own host.
        libpbs = self._server.connection.local.libpbs
        words = "nomail" * quiet + "force" * force + "deletehist" * history
        if not ids or (libpbs and libpbs.delete_jobs(ids, words, ROOT)):
            return
        command = ["qdel", *[LEAST_MAIL] * quiet, *["-Wforce"] * force, *["-x"] * history]
        # A list that ends in a job that has just gone can crash the server.
        singly = volatile and len(ids) <= FEW_IDS
        for group in [[id] for id in ids] if singly else [ids]:
            self._running.insist(command, group)

    @contextlib.contextmanager
    def _schedulers_paused(self, wanted: bool) -> Iterator[None]:
        def idle() -> bool:
            return all(each.get("state") != "scheduling" for each in self._look(c.SCHED))

        wanted = wanted and self._context.intervene(PAUSE_SCHEDULERS, self._server)
        schedulers = self._look(c.SCHED) if wanted else []
        names = [each["id"] for each in schedulers if each.get("scheduling") == "True"]
        self._server.connection.qmgr([f"set sched {name} scheduling=False" for name in names])
        try:
            if wanted:
                self._context.give_time(idle, _CYCLE_SECONDS)
            yield
        finally:
            self._server.connection.qmgr([f"set sched {name} scheduling=True" for name in names])

    @contextlib.contextmanager
    def _halted(self, mocks: Mocks) -> Iterator[None]:
        chosen = [mom for mom in mocks if self._context.intervene(HALT_MOCK_MOM, mom)]
        try:
            with ThreadPoolExecutor() as pool:
                for mom in chosen:
                    mom.terminate()
                # Removing thousands of files takes about as long as the server's share.
                wiped = pool.map(MomDaemon.forget_jobs, chosen)
                yield
                list(wiped)
        finally:
            at_once(
                lambda mom: mom.start(mocks[mom].command.partition("pbs_mom")[2].split()),
                [mom for mom in chosen if not mom.process()],
            )

    def _emptied(self, mocks: Mocks) -> bool:
        """Delete the jobs that mock MoMs have or may get; return whether force is then safe."""
        if not mocks:
            return True
        hosts = {mom.shortname for mom in mocks}

        def on_mocks() -> list[str]:
            return [job["id"] for job in self._running.jobs() if host_of(job) in hosts]

        # A MoM that is in a hook may answer nothing until the hook's alarm.
        frozen = any(process.state == "T" or mom.in_hook() for mom, process in mocks.items())
        if frozen or len(on_mocks()) > _MANY_JOBS:
            return False
        jobs = self._look(c.JOB, names=["job_state", "exec_host"])
        self._purge([job for job in jobs if not host_of(job)], force=False)
        if len(doomed := on_mocks()) > _MANY_JOBS:
            return False
        self._running.end_mock_jobs(doomed)
        return self._running.end_in_time(doomed)
