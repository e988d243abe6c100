"""``Making``: the steps by which a suite gets its handles."""

from collections.abc import Callable, Mapping
from typing import Any

from ptl.lib.cluster.current import current, get_host
from ptl.lib.cluster.process.daemon import Daemon
from ptl.lib.cluster.process.scheduler import DEFAULT
from ptl.lib.cluster.process.server import ServerDaemon
from ptl.lib.core.hostnames import short_name
from ptl.lib.daemons.comm import Comm
from ptl.lib.daemons.instances import PBSServiceInstanceWrapper
from ptl.lib.daemons.mom.handle import MoM
from ptl.lib.daemons.scheduler.handle import Scheduler
from ptl.lib.daemons.server.handle import Server, follow_schedulers

#: Takes a host and the path of its ``pbs.conf``, or None; returns a handle, or None to do without.
Maker = Callable[[str, str | None], Any]


def daemon_of(server: Server) -> ServerDaemon:
    """Return the daemon that a handle stands for."""
    return current().daemons.get(ServerDaemon, server.hostname, server.pbs_conf_file)


def _entries(conf: Mapping[str, Any], key: str | None) -> list[str]:
    return [entry for entry in str(conf.get(key or "") or "").split(":") if entry]


class Making:
    """The part of ``PBSTestSuite`` that makes its handles. A base, as suites override these."""

    #: Every ``-p`` pair; ``param`` is their text.
    conf: dict[str, Any] = {}  # noqa: RUF012
    #: The first server. ``scheduler``, ``mom`` and ``comm`` are likewise the first of their kinds.
    server: Server
    scheduler: Scheduler
    mom: MoM
    comm: Comm
    #: Every server, by host; ``moms`` and ``comms`` are alike.
    servers: PBSServiceInstanceWrapper[Server]
    moms: PBSServiceInstanceWrapper[MoM]
    comms: PBSServiceInstanceWrapper[Comm]
    #: The first server's schedulers, by name; ``schedulers`` has each server's.
    scheds: dict[str, Scheduler]
    schedulers: dict[str, dict[str, Scheduler]]

    @classmethod
    def init_from_conf(
        cls,
        conf: Mapping[str, Any],
        single: str | None = None,
        multiple: str | None = None,
        skip: str | None = None,
        func: Maker | None = None,
    ) -> PBSServiceInstanceWrapper[Any]:
        """Call ``func(host, pbs_conf)`` for each host in ``conf[multiple]``, or ``conf[single]``.

        With neither key it is the host that tests run on. Those in ``conf[skip]`` are left out.
        """
        if func is None:
            raise ValueError("init_from_conf needs func, which makes a handle")
        key = next((key for key in (multiple, single) if key in conf), None)
        skipped = {entry.partition("@")[0] for entry in _entries(conf, skip)}
        made = PBSServiceInstanceWrapper[Any]()
        for entry in _entries(conf, key) if key else [short_name(get_host().name)]:
            host, _, path = entry.partition("@")
            if host not in skipped and (handle := func(host, path or None)) is not None:
                made[entry] = handle
        return made

    @classmethod
    def _role(cls, role: str, skip: str | None, func: Maker) -> Any:
        """Make a role's handles. A role that ``-p`` leaves out has no daemon under test."""
        made = cls.init_from_conf({f"{role}s": ""} | cls.conf, role, f"{role}s", skip, func)
        setattr(cls, f"{role}s", made)
        setattr(cls, role, next(iter(made.values()), None))
        return made

    @classmethod
    def init_server(cls, hostname: str, pbsconf_file: str | None = None) -> Server:
        """Return a handle on a server."""
        client = next(iter(current().context.options.clients), None)
        return Server(hostname, pbsconf_file=pbsconf_file, client=client, stat=False)

    @classmethod
    def init_servers(cls, init_server_func: Maker | None = None, skip: str | None = None) -> None:
        """Set ``servers`` and ``server``, by ``init_server`` or by this function."""
        cls._role("server", skip, init_server_func or cls.init_server)

    @classmethod
    def _beside(
        cls, hostname: str, conf_file: str | None, server: Server | str | None
    ) -> tuple[Server, str | None]:
        """Return a daemon's server and ``pbs.conf``. On a server's host it shares that one's."""
        servers = {each.shortname: each for each in cls.servers.values()}
        if here := servers.get(short_name(hostname)):
            conf_file = conf_file or here.pbs_conf_file
        if server is None:
            daemon = current().daemons.get(Daemon, hostname, conf_file)
            if not daemon.conf:
                daemon.load_conf()
            return servers.get(short_name(daemon.server_name), cls.server), conf_file
        return cls.servers[server] if isinstance(server, str) else server, conf_file

    @classmethod
    def init_mom(
        cls, hostname: str, pbsconf_file: str | None = None, server: Server | str | None = None
    ) -> MoM:
        """Return a handle on a MoM of this server, or of the one that its ``pbs.conf`` names."""
        own, conf_file = cls._beside(hostname, pbsconf_file, server)
        return MoM(own, hostname, None, conf_file)

    @classmethod
    def init_moms(cls, init_mom_func: Maker | None = None, skip: str | None = "nomom") -> None:
        """Set ``moms`` and ``mom``, by ``init_mom`` or by this function."""
        for key, mom in cls._role("mom", skip, init_mom_func or cls.init_mom).items():
            mom.server.moms[key] = mom

    @classmethod
    def init_comm(
        cls, hostname: str, pbsconf_file: str | None = None, server: Server | str | None = None
    ) -> Comm:
        """Return a handle on a comm of this server, or of the one that its ``pbs.conf`` names."""
        own, conf_file = cls._beside(hostname, pbsconf_file, server)
        return Comm(own, hostname, None, conf_file)

    @classmethod
    def init_comms(cls, init_comm_func: Maker | None = None, skip: str | None = None) -> None:
        """Set ``comms`` and ``comm``, by ``init_comm`` or by this function."""
        cls._role("comm", skip, init_comm_func or cls.init_comm)

    @classmethod
    def init_scheduler(
        cls, hostname: str, pbsconf_file: str | None = None, server: Server | str | None = None
    ) -> Scheduler:
        """Return a handle on the default scheduler of this server, or of the host's own."""
        own, conf_file = cls._beside(hostname, pbsconf_file, server or cls.servers.get(hostname))
        return Scheduler(own, hostname, conf_file)

    @classmethod
    def init_schedulers(cls, init_sched_func: Maker | None = None, skip: str | None = None) -> None:
        """Set ``schedulers``, ``scheds`` and ``scheduler``, by ``init_scheduler`` or this."""
        conf = cls.conf | {"servers": ":".join(cls.servers)}
        made = cls.init_from_conf(
            conf, None, "servers", skip, init_sched_func or cls.init_scheduler
        )
        for key, scheduler in made.items():
            server = cls.servers[key]
            server.schedulers[DEFAULT] = scheduler
            follow_schedulers(server, daemon_of(server))
        cls.schedulers = {key: cls.servers[key].schedulers for key in made}
        cls.scheds = cls.server.schedulers
        cls.scheduler = cls.scheds.get(DEFAULT)  # type: ignore[assignment]

    @classmethod
    def init_daemons(cls) -> None:
        """Give the suite a new handle on each daemon, so that no suite gets another's."""
        current().open()
        cls.conf = current().context.options.params | cls.conf
        daemons = current().daemons
        for daemon in daemons.every():
            daemon.launcher = None
        for own in daemons.servers.values():
            own.scheduler(DEFAULT).sched_home = None
        cls.init_servers()
        cls.init_schedulers()
        cls.init_comms()
        cls.init_moms()
