"""Host names to ``Host`` objects: one object, and so one connection, for each machine."""

import socket
from collections.abc import Callable

from ptl.lib.core.errors import ClusterError
from ptl.lib.hosts.base import Host
from ptl.lib.hosts.local import LocalHost

#: Makes the ``Host`` for a name. None stands for the host that tests run on.
Resolver = Callable[[str | None], Host]


def _machine(name: str | None) -> Host:
    local = socket.gethostname()
    if name is None:
        return LocalHost(local)
    if name.partition(".")[0] in ("localhost", local.partition(".")[0]):
        return get_host()
    raise ClusterError(f"{name} is not the local host")


_resolver: Resolver = _machine
_hosts: dict[str | None, Host] = {}


def get_host(name: str | None = None) -> Host:
    """Return the host with this name; by default, the one that tests run on."""
    if name not in _hosts:
        _hosts[name] = _resolver(name)
    return _hosts[name]


def use_resolver(resolver: Resolver | None) -> None:
    """Take hosts from ``resolver`` from now on; None goes back to real machines."""
    global _resolver
    _resolver = resolver or _machine
    _hosts.clear()
