"""``Handles``: the daemons under test, as one suite holds them."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from ptl.lib.cluster.cluster import Cluster
from ptl.lib.cluster.process.daemon import Daemon
from ptl.lib.cluster.process.scheduler import DEFAULT
from ptl.lib.core import constants as c
from ptl.lib.core.errors import PtlException
from ptl.lib.daemons.comm import Comm
from ptl.lib.daemons.instances import PBSServiceInstanceWrapper
from ptl.lib.daemons.mom.handle import MoM
from ptl.lib.daemons.server.handle import Server, follow_schedulers
from ptl.utils.suite.surroundings import Place, Surroundings, fields, items


def _refill(group: dict[str, Any], members: dict[str, Any]) -> None:
    group.clear()
    group.update(members)


def _reconnect(server: Server, client: str, mode: str) -> None:
    Server.set_op_mode(server, mode)
    if server.client != client:
        Server.set_client(server, client)


class Handles:
    """A new handle on each daemon that ``-p`` names, so that no suite gets another's."""

    def __init__(self, cluster: Cluster) -> None:
        cluster.open()
        self._cluster = cluster
        daemons, options = cluster.daemons, cluster.context.options
        client = next(iter(options.clients), None)
        self.servers = PBSServiceInstanceWrapper[Server]()
        self.moms = PBSServiceInstanceWrapper[MoM]()
        self.comms = PBSServiceInstanceWrapper[Comm]()
        for daemon in daemons.every():
            daemon.launcher = None
        for own in daemons.servers.values():
            own.scheduler(DEFAULT).sched_home = None
        for key, own in daemons.servers.items():
            self.servers[key] = Server(
                own.hostname, pbsconf_file=own.conf_file, client=client, stat=False
            )
            follow_schedulers(self.servers[key], own)
        handle = dict(zip(daemons.servers.values(), self.servers.values(), strict=True))
        for key, mom in daemons.moms.items():
            server = handle[daemons.server_of(mom)]
            self.moms[key] = server.moms[key] = MoM(server, mom.hostname, None, mom.conf_file)
        for key, comm in daemons.comms.items():
            server = handle[daemons.server_of(comm)]
            self.comms[key] = Comm(server, comm.hostname, None, comm.conf_file)

    @contextlib.contextmanager
    def kept(self, more: list[Place]) -> Iterator[None]:
        """Undo what is done inside to the handles, as well as to ``Surroundings(more)``."""
        daemons, servers, moms = self._cluster.daemons, self.servers.values(), self.moms.values()
        schedulers = [each for server in servers for each in server.schedulers.values()]
        handles = [*servers, *schedulers, *moms, *self.comms.values()]
        parts = [part for handle in handles for part in (handle, handle.du, handle.pi, handle.pu)]
        places = [*more, *map(fields, parts), *(items(mom.dflt_config) for mom in moms)]
        places += [items(handle.attributes) for handle in (*moms, *self.comms.values())]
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
        pairs = [*zip(daemons.moms.values(), self.moms.values(), strict=True)]
        reverters: dict[Daemon, Callable[[], object]] = {d: h.revert_to_defaults for d, h in pairs}
        for key, own in daemons.servers.items():
            for name, scheduler in self.servers[key].schedulers.items():
                reverters[own.scheduler(name)] = scheduler.revert_to_defaults
        cluster.set_up(reverters)
        if not cluster.context.options.switch("skip-setup", default=False):
            for key, own in daemons.servers.items():
                follow_schedulers(self.servers[key], own)
                self._forget_test(self.servers[key])

    def _forget_test(self, server: Server) -> None:
        """Drop the last test's objects."""
        mirrors = (server.jobs, server.reservations, server.queues, server.nodes, server.hooks)
        for known in (*mirrors, server.pbshooks, server.resources, server.attributes):
            known.clear()
        with contextlib.suppress(PtlException):
            server.status(c.SERVER, level=0)
            server.status(c.QUEUE, level=0)
