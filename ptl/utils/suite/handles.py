"""``Handles``: the daemons under test, as one suite holds them."""

import contextlib
from collections.abc import Callable

from ptl.lib.cluster.cluster import Cluster
from ptl.lib.cluster.process.daemon import Daemon
from ptl.lib.core import constants as c
from ptl.lib.core.errors import PtlException
from ptl.lib.daemons.comm import Comm
from ptl.lib.daemons.instances import PBSServiceInstanceWrapper
from ptl.lib.daemons.mom.handle import MoM
from ptl.lib.daemons.server.handle import Server, follow_schedulers


class Handles:
    """A new handle on each daemon that ``-p`` names, so that no suite gets another's."""

    def __init__(self, cluster: Cluster) -> None:
        cluster.open()
        self._cluster = cluster
        daemons, options = cluster.daemons, cluster.context.options
        self._client = next(iter(options.clients), None)
        self.servers = PBSServiceInstanceWrapper[Server]()
        self.moms = PBSServiceInstanceWrapper[MoM]()
        self.comms = PBSServiceInstanceWrapper[Comm]()
        for daemon in daemons.every():
            daemon.launcher = None
        for key, own in daemons.servers.items():
            self.servers[key] = Server(
                own.hostname, pbsconf_file=own.conf_file, client=self._client, stat=False
            )
            follow_schedulers(self.servers[key], own)
        handle = dict(zip(daemons.servers.values(), self.servers.values(), strict=True))
        for key, mom in daemons.moms.items():
            server = handle[daemons.server_of(mom)]
            self.moms[key] = server.moms[key] = MoM(server, mom.hostname, None, mom.conf_file)
        for key, comm in daemons.comms.items():
            server = handle[daemons.server_of(comm)]
            self.comms[key] = Comm(server, comm.hostname, None, comm.conf_file)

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
        """Drop the last test's objects and choices."""
        mirrors = (server.jobs, server.reservations, server.queues, server.nodes, server.hooks)
        for known in (*mirrors, server.resources):
            known.clear()
        context = self._cluster.context
        server.set_op_mode(context.options.params.get("mode") or c.PTL_CLI)
        if server.client != (self._client or context.hosts.get().name):
            server.set_client(self._client)
        with contextlib.suppress(PtlException):
            server.status(c.SERVER, level=0)
            server.status(c.QUEUE, level=0)
