"""``Daemons``: one object for each daemon, however many handles stand for it."""

from typing import TypeVar

from ptl.lib.cluster.context import Context
from ptl.lib.cluster.process.daemon import Daemon
from ptl.lib.cluster.process.mom import MomDaemon
from ptl.lib.cluster.process.scheduler import DEFAULT
from ptl.lib.cluster.process.server import ServerDaemon
from ptl.lib.core.hostnames import short_name
from ptl.lib.core.threads import at_once
from ptl.lib.hosts.base import Host

D = TypeVar("D", bound=Daemon)


class Daemons:
    """Every daemon that has been asked for, and among them the ones under test."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._known: dict[tuple[type, Host, str, str], Daemon] = {}
        #: The daemons under test, each by its entry in ``-p``. ``open`` fills these.
        self.servers: dict[str, ServerDaemon] = {}
        self.moms: dict[str, MomDaemon] = {}
        self.comms: dict[str, Daemon] = {}

    def get(self, kind: type[D], hostname: str | None, conf_file: str | None) -> D:
        """Return a daemon. The host is by default the one that tests run on."""
        host = self._context.hosts.get(hostname)
        hostname, conf_file = hostname or host.name, conf_file or host.conf_file
        key = (kind, host, short_name(hostname), conf_file)
        if key not in self._known:
            self._known[key] = kind(self._context, hostname, conf_file)
        daemon = self._known[key]
        assert isinstance(daemon, kind)
        return daemon

    def open(self) -> None:
        """Reach, once, the daemons that ``-p`` names, or else those of this host's server."""
        if self.servers:
            return
        options = self._context.options
        if not options.params.get("servers"):
            name = self._context.hosts.get().read_conf()["PBS_SERVER"]
            options.params = dict.fromkeys(("servers", "moms", "comms"), name) | options.params
        servers = self._role("servers", ServerDaemon, {})
        confs = {server.shortname: server.conf_file for server in servers.values()}
        self.moms = self._role("moms", MomDaemon, confs)
        self.comms = self._role("comms", Daemon, confs)
        self.servers = servers
        for server in servers.values():
            server.scheduler(DEFAULT)
        for mom in self.moms.values():
            server = self.server_of(mom)
            mom.connection = server.connection
            server.moms.append(mom)

    def _role(self, role: str, kind: type[D], confs: dict[str, str]) -> dict[str, D]:
        """Return a role's daemons. One on a host in ``confs`` has that ``pbs.conf`` by default."""
        daemons = {}
        for entry in self._context.options.items(role):
            host, _, conf = entry.partition("@")
            daemons[entry] = self.get(kind, host, conf or confs.get(short_name(host)))
        at_once(Daemon.load_conf, daemons.values())
        return daemons

    def server_of(self, daemon: Daemon) -> ServerDaemon:
        """Return the server that a daemon's ``pbs.conf`` names, or else the first."""
        servers, name = list(self.servers.values()), short_name(daemon.server_name)
        return next((server for server in servers if server.shortname == name), servers[0])

    def every(self) -> list[Daemon]:
        """Return the daemons under test, in the order in which they start."""
        schedulers = [s for server in self.servers.values() for s in server.schedulers.values()]
        return [*self.comms.values(), *self.servers.values(), *schedulers, *self.moms.values()]

    def servers_in_use(self) -> list[ServerDaemon]:
        """Return the servers under test or, outside a suite, all that have been asked for."""
        known = [each for each in self._known.values() if isinstance(each, ServerDaemon)]
        return list(self.servers.values()) or known

    def hosts_in_use(self) -> set[Host]:
        """Return the hosts of the daemons under test or, outside a suite, of all."""
        return {daemon.host for daemon in self.every() or self._known.values()}

    def wake_servers(self) -> None:
        """Have every comm and server running."""
        at_once(Daemon.wake, [*self.comms.values(), *self.servers.values()])

    def by_installation(self) -> dict[tuple[Host, str], list[Daemon]]:
        """Return the daemons that share each host and ``pbs.conf``."""
        groups: dict[tuple[Host, str], list[Daemon]] = {}
        for daemon in self.every():
            groups.setdefault((daemon.host, daemon.conf_file), []).append(daemon)
        return groups

    def by_host(self) -> dict[Host, list[Daemon]]:
        """Return the daemons on each host."""
        every = self.every()
        return {one.host: [each for each in every if each.host is one.host] for one in every}
