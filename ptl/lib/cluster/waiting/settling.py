"""Whether PBS has acted on everything so far, whoever asked.

PBS answers a request before it has acted on it. A look at once finds that nothing has happened
yet, so a check that something doesn't happen could never fail. Nothing here depends on what PTL
has asked: it is all read from PBS and its hosts.
"""

import contextlib
import logging
import re
from collections.abc import Iterator

from ptl.lib.cluster.context import Context
from ptl.lib.cluster.process.daemons import Daemons
from ptl.lib.cluster.process.mom import MomDaemon, is_mock
from ptl.lib.cluster.process.server import ServerDaemon
from ptl.lib.cluster.waiting.delivery import unsent
from ptl.lib.cluster.waiting.matcher import is_starting
from ptl.lib.core import constants as c
from ptl.lib.core.errors import PbsStatusError
from ptl.lib.core.hostnames import short_name
from ptl.lib.formats.status import Status
from ptl.lib.hosts.base import ROOT

logger = logging.getLogger(__name__)

#: Long enough for a MoM's two-second timers on a busy machine.
_SECONDS = 5
_BRIEF_SECONDS = 0.5
_PROGRAMS = ("pbs_server.bin", "pbs_sched", "pbs_comm", "pbs_mom", "pbs_python")
_ON_MOMS = re.compile(r"(Transit|Running|Exiting|Begun):[1-9]")
_PROGRESS = ["job_state", "substate", "exec_host", "session_id", "stime"]
_AT_WORK = "a daemon was at work"
_CYCLE = "a scheduling cycle was under way"
_CALLED = ";Scheduler sent command "
#: The changes that start no cycle, though the scheduler may then decide otherwise.
_UNANNOUNCED = re.compile(r";Job Modified at request of (?!Scheduler@)|;attributes (un)?set: ")


class Settling:
    """Waits until every daemon of the cluster is asleep, with nothing more to come."""

    def __init__(self, context: Context, daemons: Daemons) -> None:
        self._context = context
        self._daemons = daemons

    def at_rest(self) -> None:
        """Wait for the work in hand: messages, signals, hooks and scheduling cycles."""
        self._wait(timers=False, starts=False)

    def briefly(self) -> None:
        """The same, for no longer than a command takes: what is looked for may soon be over."""
        self._wait(timers=False, starts=False, seconds=_BRIEF_SECONDS)

    def wait(self, starts: bool) -> None:
        """Wait also for what the MoMs' timers hold back: exits, greetings and hook files.

        With ``starts`` that includes the reports of jobs' starts. Those change no job's state, and
        a short job may be over by the time that its start is reported.
        """
        if _CYCLE in self._wait(timers=True, starts=starts):
            self._context.run.doubt(f"a check held while {_CYCLE}, which may yet undo it")

    def _wait(self, timers: bool, starts: bool, seconds: float = _SECONDS) -> set[str]:
        """Return what is still going on: what has once outlasted a wait isn't waited for again."""
        servers = [server for server in self._daemons.servers_in_use() if server.working()]
        lasting = self._context.run.lasting
        pending: set[str] = set()

        def ask() -> set[str]:
            return {each for server in servers for each in self._pending(server, timers, starts)}

        def settled() -> bool:
            nonlocal pending
            if _AT_WORK not in lasting and self._context.clock.rest():
                return (pending := ask()) <= lasting
            if (pending := ask()) - lasting:
                return False
            # Asking wakes the server, so the processes are watched between two rounds of questions.
            asleep = _AT_WORK in lasting or self._context.give_time(self._asleep, seconds)
            pending = ask() if asleep else {*pending, _AT_WORK}
            return pending <= lasting

        if not self._context.give_time(settled, seconds):
            logger.info("PBS has not settled: %s", "; ".join(sorted(pending)))
        if seconds == _SECONDS:
            lasting |= pending
        if timers:
            lasting &= {*pending, _AT_WORK}
        return pending

    def _asleep(self) -> bool:
        """Tell whether there was an instant at which no thread of PBS's ran, on any host."""
        hosts = list(self._daemons.hosts_in_use())
        before = [host.activity(_PROGRAMS) for host in hosts]
        return -1 not in before and before == [host.activity(_PROGRAMS) for host in hosts]

    def _pending(self, server: ServerDaemon, timers: bool, starts: bool) -> list[str]:
        with contextlib.suppress(PbsStatusError):  # A server that doesn't answer does no more.
            pending = [_CYCLE] * _in_cycle(server)
            return pending + (list(_held_back(server, starts)) if timers else [])
        return []


def _in_cycle(server: ServerDaemon) -> bool:
    # The server passes on one command at a time, and shows "idle" once between two of them.
    both = [*server.connection.look(c.SCHED), *server.connection.look(c.SCHED)]
    busy = {each["id"] for each in both if each.get("state") == "scheduling"}
    known = server.schedulers
    return any(name not in known or known[name].working() for name in busy)


def _held_back(server: ServerDaemon, starts: bool) -> Iterator[str]:
    """Yield what the server has yet to hear from MoMs that are working, and nudge those."""
    jobs: list[Status] = []
    if _ON_MOMS.search(server.connection.setting("state_count") or ""):
        jobs = server.connection.look(c.JOB, names=_PROGRESS, extend="t")
    owed = unsent(server)
    for mom in server.moms:
        own = [job for job in jobs if _first_host(job) == mom.shortname]
        late = [
            f"job {j['id']} was in substate {j.get('substate')}" for j in own if _due(j, starts)
        ]
        late += [f"job {job['id']} had ended unreported" for job in _ended(mom, own)]
        if mom.shortname in owed:
            late.append(f"hook files were on their way to {mom.shortname}")
        if mom.in_touch() is False:
            late.append(f"{mom!r} had not greeted the server")
        if late and mom.working():
            mom.nudge()
            yield from late


def _first_host(job: Status) -> str:
    return short_name(re.split("[/:]", job.get("exec_host", ""))[0])


def _due(job: Status, starts: bool) -> bool:
    """Tell whether a job is passing on. It has a start time once its MoM has accepted it."""
    awaited = starts or "stime" not in job
    return job.get("job_state") in ("E", "T") or (awaited and is_starting(job))


def _ended(mom: MomDaemon, jobs: list[Status]) -> list[Status]:
    """Return the running jobs whose top process is gone. A MoM takes a second to say so."""
    running = (job for job in jobs if job.get("job_state") == "R" and not is_starting(job))
    # One file of each process, since the folders have many.
    signs = {f"/proc/{job['session_id']}/stat": job for job in running if "session_id" in job}
    gone = signs.keys() - mom.host.stamps(signs, user=ROOT).keys() if signs else ()
    process = mom.working() if gone else None
    return [signs[path] for path in gone] if process and not is_mock(process) else []


def ending(server: ServerDaemon, jobs: list[Status]) -> bool:
    """Tell whether any of these jobs has ended, and its MoM has yet to report that."""
    return any(_ended(m, [j for j in jobs if _first_host(j) == m.shortname]) for m in server.moms)


def scheduler_behind(server: ServerDaemon) -> bool:
    """Tell whether a job or a setting has changed since the scheduler was last called."""
    for line in reversed(server.log.fresh()):
        if _CALLED in line.text or _UNANNOUNCED.search(line.text):
            return _CALLED not in line.text
    return False
