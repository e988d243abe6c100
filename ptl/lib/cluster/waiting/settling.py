"""Whether PBS has acted on everything so far, whoever asked.

PBS answers a request before it has acted on it. A look at once finds that nothing has happened
yet, so a check that something doesn't happen could never fail. Nothing here depends on what PTL
has asked: it is all read from PBS and its hosts.
"""

import contextlib
import logging
import re

from ptl.lib.cluster.context import Context
from ptl.lib.cluster.process.daemons import Daemons
from ptl.lib.cluster.process.server import ServerDaemon
from ptl.lib.cluster.waiting import unheard
from ptl.lib.core import constants as c
from ptl.lib.core.errors import PbsStatusError

logger = logging.getLogger(__name__)

#: Long enough for a MoM's two-second timers on a busy machine.
_SECONDS = 5
_BRIEF_SECONDS = 0.5
_PROGRAMS = ("pbs_server.bin", "pbs_sched", "pbs_comm", "pbs_mom", "pbs_python")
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

    def briefly(self, server: ServerDaemon, ids: list[str] | None = None) -> None:
        """The same, for no longer than a command takes: what is looked for may soon be over.

        If a MoM has gone, or one of the jobs has ended, that is waited for in full.
        """
        self._wait(timers=False, starts=False, seconds=_BRIEF_SECONDS)
        with contextlib.suppress(PbsStatusError):
            jobs = unheard.progress(server, ids)
            if any(unheard.ended(mom, jobs) or unheard.lost(mom) for mom in server.moms):
                self.wait(starts=False)
            elif any(map(unheard.on_its_way, jobs)):
                self._wait(timers=True, starts=False, seconds=_BRIEF_SECONDS)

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
        if timers and seconds == _SECONDS:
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
            return pending + (list(unheard.held_back(server, starts)) if timers else [])
        return []


def _in_cycle(server: ServerDaemon) -> bool:
    # The server passes on one command at a time, and shows "idle" once between two of them.
    both = [*server.connection.look(c.SCHED), *server.connection.look(c.SCHED)]
    busy = {each["id"] for each in both if each.get("state") == "scheduling"}
    known = server.schedulers
    return any(name not in known or known[name].working() for name in busy)


def scheduler_behind(server: ServerDaemon) -> bool:
    """Tell whether a job or a setting has changed since the scheduler was last called."""
    for line in reversed(server.log.fresh()):
        if _CALLED in line.text or _UNANNOUNCED.search(line.text):
            return _CALLED not in line.text
    return False
