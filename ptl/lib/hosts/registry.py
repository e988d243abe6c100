"""Host names to ``Host`` objects: one object, and so one connection, for each machine."""

import socket
import threading
from collections.abc import Callable

import psutil

from ptl.lib.core.errors import ClusterError
from ptl.lib.hosts.base import Host
from ptl.lib.hosts.local import LocalHost

#: Makes the ``Host`` for a name. None stands for the host that tests run on.
Resolver = Callable[[str | None], Host]


def _machine(name: str | None) -> Host:
    """Return the local host, or one reached over SSH. ``host+port`` names the SSH port."""
    local = socket.gethostname()
    if name is None:
        return LocalHost(local)
    if name in ("localhost", local, local.partition(".")[0]):
        return get_host()
    machine, _, port = name.partition("+")
    canonical, addresses = _look_up(machine)
    if not port and _any_local(addresses):
        return get_host()
    key = (canonical, port)
    if key not in _remote:
        # paramiko is slow to import, and most clusters have one host.
        from ptl.lib.hosts.ssh import SshHost

        host = SshHost(machine, port=port or None)
        if not addresses and not host.settings.redirected:
            raise ClusterError(
                f"Unknown host {machine}: it is not in DNS, /etc/hosts or the SSH configuration"
            )
        _remote[key] = host
    return _remote[key]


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


_resolver: Resolver = _machine
_hosts: dict[str | None, Host] = {}
_remote: dict[tuple[str, str], Host] = {}
_lock = threading.RLock()


def get_host(name: str | None = None) -> Host:
    """Return the host with this name; by default, the one that tests run on."""
    with _lock:
        if name not in _hosts:
            _hosts[name] = _resolver(name)
        return _hosts[name]


def use_resolver(resolver: Resolver | None) -> None:
    """Take hosts from ``resolver`` from now on; None goes back to real machines."""
    global _resolver
    _resolver = resolver or _machine
    _hosts.clear()
