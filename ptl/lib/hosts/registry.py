"""Host names to ``Host`` objects: one object, and so one connection, for each machine."""

import socket
import threading
from collections.abc import Callable

import psutil

from ptl.lib.core.errors import ClusterError
from ptl.lib.core.hostnames import short_name
from ptl.lib.hosts.base import Host
from ptl.lib.hosts.local import LocalHost
from ptl.lib.hosts.resident import Agents, LocalAgentHost, RemoteAgentHost

#: Makes the ``Host`` for a name. None stands for the host that tests run on.
Resolver = Callable[[str | None], Host]


class Hosts:
    """The hosts reached so far. ``resolver`` makes them; by default they are real machines."""

    def __init__(self, resolver: Resolver | None = None, agents: Agents | None = None) -> None:
        self._agents = agents
        self._resolver = resolver or self._machine
        self._named: dict[str | None, Host] = {}
        self._remote: dict[tuple[str, str], Host] = {}
        self._lock = threading.RLock()

    def get(self, name: str | None = None) -> Host:
        """Return the host with this name; by default, the one that tests run on."""
        with self._lock:
            if name not in self._named:
                self._named[name] = self._resolver(name)
            return self._named[name]

    def _machine(self, name: str | None) -> Host:
        """Return the local host, or one reached over SSH. ``host+port`` names the SSH port."""
        local = socket.gethostname()
        if name is None:
            agent = self._agents and self._agents.find(_look_up(local)[1])
            return LocalAgentHost(local, agent) if agent else LocalHost(local)
        if name in ("localhost", local, short_name(local)):
            return self.get()
        machine, _, port = name.partition("+")
        canonical, addresses = _look_up(machine)
        if not port and _any_local(addresses):
            return self.get()
        key = (canonical, port)
        if self._agents and not port and (agent := self._agents.find(addresses)):
            self._remote.setdefault(key, RemoteAgentHost(machine, agent))
        if key not in self._remote:
            # paramiko is slow to import, and most clusters have one host.
            from ptl.lib.hosts.ssh import SshHost

            host = SshHost(machine, port=port or None)
            if not addresses and not host.settings.redirected:
                raise ClusterError(
                    f"Unknown host {machine}: it is not in DNS, /etc/hosts or the SSH configuration"
                )
            self._remote[key] = host
        return self._remote[key]


def _look_up(name: str) -> tuple[str, set[str]]:
    """Return a host's canonical name and its addresses; none if it is unknown."""
    try:
        found = socket.getaddrinfo(name, None, flags=socket.AI_CANONNAME)
    except (OSError, UnicodeError):
        return name, set()
    return found[0][3], {str(entry[4][0]) for entry in found}


def _any_local(addresses: set[str]) -> bool:
    own = {each.address for interface in psutil.net_if_addrs().values() for each in interface}
    return any(address in own or address.startswith("127.") for address in addresses)
