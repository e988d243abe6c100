"""The daemons of one kind, by host."""

from typing import Any, TypeVar

from ptl.lib.core.hostnames import short_name

D = TypeVar("D")


class PBSServiceInstanceWrapper(dict[str, D]):
    """A dict of daemons, in the order of ``-p``, whose ``keys()`` and ``values()`` are lists.

    A daemon is found by its host's short or full name, with or without ``@pbs.conf``.
    """

    def _key(self, name: object) -> Any:
        if not isinstance(name, str) or super().__contains__(name):
            return name
        host = short_name(name.partition("@")[0])
        return next((key for key in self if short_name(key.partition("@")[0]) == host), name)

    def __getitem__(self, name: str) -> D:
        return super().__getitem__(self._key(name))

    def __contains__(self, name: object) -> bool:
        return super().__contains__(self._key(name))

    def get(self, name: str, default: Any = None) -> Any:
        """Return the daemon on this host, or ``default``."""
        return super().get(self._key(name), default)

    def keys(self) -> list[str]:  # type: ignore[override]
        """Return the hosts, as ``-p`` names them."""
        return list(self)

    def values(self) -> list[D]:  # type: ignore[override]
        """Return the daemons."""
        return list(super().values())

    def host_keys(self) -> list[str]:
        """Return the hosts, without any ``@pbs.conf``."""
        return [key.partition("@")[0] for key in self]
