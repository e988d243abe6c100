"""``Handles``: the daemons under test, as one suite holds them."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from ptl.lib.cluster.cluster import Cluster
from ptl.lib.cluster.process.daemon import Daemon
from ptl.lib.cluster.process.mom import MomDaemon
from ptl.lib.cluster.process.scheduler import DEFAULT
from ptl.lib.core import constants as c
from ptl.lib.core.errors import PtlException
from ptl.lib.daemons.server.handle import Server, follow_schedulers
from ptl.utils.suite.making import Making, daemon_of
from ptl.utils.suite.surroundings import Place, Surroundings, fields, items


def _refill(group: dict[str, Any], members: dict[str, Any]) -> None:
    group.clear()
    group.update(members)


def _reconnect(server: Server, client: str, mode: str) -> None:
    Server.set_op_mode(server, mode)
    if server.client != client:
        Server.set_client(server, client)


class Handles:
    """A suite's handles; without a suite, a new one on each daemon that ``-p`` names."""

    def __init__(self, cluster: Cluster, suite: type[Making] | None = None) -> None:
        if suite is None:
            suite = type("Plain", (Making,), {})
            suite.init_daemons()
        self._cluster = cluster
        self.servers, self.moms, self.comms = suite.servers, suite.moms, suite.comms

    @contextlib.contextmanager
    def kept(self, more: list[Place]) -> Iterator[None]:
        """Undo what is done inside to the handles, as well as to ``Surroundings(more)``."""
        daemons, servers, moms = self._cluster.daemons, self.servers.values(), self.moms.values()
        schedulers = [each for server in servers for each in server.schedulers.values()]
        handles = [*servers, *schedulers, *moms, *self.comms.values()]
        parts = [part for handle in handles for part in (handle, handle.du, handle.pi, handle.pu)]
        places = [*more, *map(fields, parts), *(items(mom.dflt_config) for mom in moms)]
        places += [items(handle.attributes) for handle in (*moms, *self.comms.values())]
        for actions in (server.actions for server in servers):
            places += [items(actions.actions), *map(fields, actions.get_all_actions())]
        with Surroundings(places), contextlib.ExitStack() as undo:
            groups: list[dict[str, Any]] = [self.servers, self.moms, self.comms]
            for group in (*groups, *(each.moms for each in servers)):
                undo.callback(_refill, group, dict(group))
            for daemon in daemons.every():
                undo.callback(setattr, daemon, "launcher", daemon.launcher)
            for scheduler in (own.scheduler(DEFAULT) for own in daemons.servers.values()):
                undo.callback(setattr, scheduler, "sched_home", scheduler.sched_home)
            for server in servers:
                undo.callback(_reconnect, server, server.client, server.get_op_mode())
            yield

    def set_up(self) -> None:
        """Reset the cluster, through the handles where a suite may have had its say."""
        cluster, daemons = self._cluster, self._cluster.daemons
        reverters: dict[Daemon, Callable[[], object]] = {
            daemons.get(MomDaemon, mom.hostname, mom.pbs_conf_file): mom.revert_to_defaults
            for mom in self.moms.values()
        }
        for server in self.servers.values():
            for name, scheduler in server.schedulers.items():
                reverters[daemon_of(server).scheduler(name)] = scheduler.revert_to_defaults
        cluster.set_up(reverters)
        if not cluster.context.options.switch("skip-setup", default=False):
            for server in self.servers.values():
                follow_schedulers(server, daemon_of(server))
                self._forget_test(server)

    def _forget_test(self, server: Server) -> None:
        """Drop the last test's objects."""
        mirrors = (server.jobs, server.reservations, server.queues, server.nodes, server.hooks)
        for known in (*mirrors, server.pbshooks, server.resources, server.attributes):
            known.clear()
        with contextlib.suppress(PtlException):
            server.status(c.SERVER, level=0)
            server.status(c.QUEUE, level=0)
