"""The daemons that ``-p`` names, as objects that all the suites of a process share."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from ptl.lib.core import constants as c
from ptl.lib.core.context import options
from ptl.lib.daemons.comm import Comm
from ptl.lib.daemons.instances import PBSServiceInstanceWrapper, short
from ptl.lib.daemons.mom import MoM
from ptl.lib.daemons.server import Server
from ptl.lib.daemons.service import PBSService
from ptl.lib.hosts.base import Host
from ptl.lib.hosts.registry import get_host

T = TypeVar("T")
R = TypeVar("R")

_MOST_THREADS = 32


def at_once(work: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Do the same to each item, all at the same time, and return the results in order."""
    items = list(items)
    if len(items) < 2:
        return [work(item) for item in items]
    pool = ThreadPoolExecutor(min(len(items), _MOST_THREADS))
    try:
        return list(pool.map(work, items))
    finally:
        # A timeout or Ctrl-C must not wait for a host that hangs.
        pool.shutdown(wait=False, cancel_futures=True)


def _entries(role: str) -> Iterator[tuple[str, str, str | None]]:
    """Yield the key, the host and the ``pbs.conf``, if named, of each daemon in a role."""
    for entry in filter(None, options.params.get(role, "").split(":")):
        host, _, conf = entry.partition("@")
        yield entry, host, conf or None


class Daemons:
    """The servers, schedulers, MoMs and comms of the cluster under test."""

    def __init__(self) -> None:
        self.clients = [host for _, host, _ in _entries("clients")]
        client = options.params.get("clienthost") or next(iter(self.clients), None)
        self.servers = PBSServiceInstanceWrapper()
        for key, host, conf in _entries("servers"):
            server = self.servers[key] = Server(host, pbsconf_file=conf, client=client, stat=False)
            server._mirror(c.SCHED, "default", create=True)
        self.server: Server = self.servers.values()[0]
        self.moms = self._others("moms", MoM)
        self.comms = self._others("comms", Comm)
        for key, mom in self.moms.items():
            mom.server.moms[key] = mom

    def _others(self, role: str, kind: type[MoM | Comm]) -> PBSServiceInstanceWrapper:
        def make(entry: tuple[str, str, str | None]) -> tuple[str, MoM | Comm]:
            key, host, conf = entry
            beside = self.servers.get(host)
            daemon = kind(self.server, host, pbsconf_file=conf or (beside and beside.pbs_conf_file))
            daemon.server = self.servers.get(short(daemon.pbs_server_name), self.server)
            return key, daemon

        entries = list(_entries(role))
        for _, host, _ in entries:
            get_host(host)
        return PBSServiceInstanceWrapper(at_once(make, entries))

    def every(self) -> list[PBSService]:
        """Return all the daemons, in the order in which they start."""
        schedulers = [s for server in self.servers.values() for s in server.schedulers.values()]
        return [*self.comms.values(), *self.servers.values(), *schedulers, *self.moms.values()]

    def by_installation(self) -> dict[tuple[Host, str], list[PBSService]]:
        """Return the daemons that share each host and ``pbs.conf``."""
        groups: dict[tuple[Host, str], list[PBSService]] = {}
        for daemon in self.every():
            groups.setdefault((daemon._host, daemon.pbs_conf_file), []).append(daemon)
        return groups

    def by_host(self) -> dict[Host, list[PBSService]]:
        """Return the daemons on each host."""
        groups: dict[Host, list[PBSService]] = {}
        for daemon in self.every():
            groups.setdefault(daemon._host, []).append(daemon)
        return groups
