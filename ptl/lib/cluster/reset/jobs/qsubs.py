"""The ``qsub`` that stays in the background for a minute, to submit its user's next jobs.

It remembers which options it has been given, and then ignores ``default_qsub_arguments`` for them.
"""

import os
from collections.abc import Iterable

from ptl.lib.cluster.context import Context
from ptl.lib.cluster.interventions import END_QSUB
from ptl.lib.core.threads import at_once
from ptl.lib.core.users import PBS_ALL_USERS
from ptl.lib.hosts.base import ROOT, Host, Process


def _in_background(host: Host) -> list[Process]:
    """Return each ``qsub`` that leads a session, as one started from a shell does not."""
    leaders = (each for each in host.processes() if each.pid == each.sid)
    return [each for each in leaders if os.path.basename(each.command.partition(" ")[0]) == "qsub"]


class BackgroundQsubs:
    """Those of the test users on these hosts, and those that root or the caller starts from now."""

    def __init__(self, context: Context, hosts: Iterable[Host]) -> None:
        self._context = context
        self._spared = {
            host: {each for each in _in_background(host) if each.user in (ROOT, host.login)}
            for host in hosts
        }

    def end(self) -> None:
        """Kill them. The next ``qsub`` finds the socket dead, and takes its place."""
        at_once(self._end_on, self._spared)

    def _end_on(self, host: Host) -> None:
        users = {host.login, *map(str, PBS_ALL_USERS)}
        pids = {each.pid for each in _in_background(host) if each.user in users}
        pids -= {each.pid for each in self._spared[host]}
        if pids and self._context.intervene(END_QSUB, f"qsub on {host.name}"):
            host.kill(pids, "KILL")
