"""What the runner needs of a cluster, whichever kind it is."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from ptl.lib.cluster.context import Context

ROLES = ("servers", "moms", "comms", "clients")


@dataclass(frozen=True)
class Topology:
    """The hosts that hold each role. One host may hold several."""

    servers: tuple[str, ...]
    moms: tuple[str, ...]
    comms: tuple[str, ...]
    clients: tuple[str, ...]
    #: Each host that ``-p`` gave as ``host@path``, with that path.
    conf_files: tuple[tuple[str, str], ...] = ()

    def __str__(self) -> str:
        return ",".join(f"{role}={hosts}" for role, hosts in self.params().items())

    @property
    def hosts(self) -> tuple[str, ...]:
        """Every host once, the first server first."""
        return tuple(dict.fromkeys(self.servers + self.moms + self.comms + self.clients))

    def params(self) -> dict[str, str]:
        """Return the ``-p`` pairs that describe these hosts."""
        return {role: ":".join(getattr(self, role)) for role in ROLES if getattr(self, role)}

    def conf_file(self, host: str) -> str | None:
        """Return the path of the host's ``pbs.conf``, or None for the usual one."""
        return dict(self.conf_files).get(host)


@dataclass(frozen=True)
class Clock:
    """How a private cluster keeps time."""

    #: Whether it jumps to the next deadline whenever the whole cluster is at rest.
    skips: bool = False
    #: The local date and time at which a skipping clock begins, in ISO form; by default, now.
    start: str | None = None
    #: The name of the hosts' time zone; by default, the machine's.
    zone: str | None = None


class Cluster(ABC):
    """A cluster, owned by the runner. Tests run in a worker process that it places."""

    #: ``existing``, ``private`` or ``sandbox``.
    kind: str

    def __init__(self, topology: Topology) -> None:
        self.topology = topology

    @classmethod  # noqa: B027
    def check(cls, **options: Any) -> None:
        """Before anything starts: raise ``ClusterError`` if a prerequisite is missing."""

    @abstractmethod
    def start(self) -> None:
        """Make the cluster usable. Raise ``ClusterError``, or ``NotModelled`` for its shape."""

    @abstractmethod
    def stop(self) -> None:
        """Remove whatever ``start`` made. Safe to call twice, and after a failed start."""

    def death(self) -> str:
        """Return how the thing that stands in for the hosts has ended by itself, if it has."""
        return ""

    def worker_command(self, argv: Sequence[str]) -> list[str]:
        """Return the command that runs ``argv`` where tests run, in the current folder.

        The command keeps its environment and inherited file descriptors. It may not see the
        runner's files or be able to write to them, so it reports through those descriptors.
        """
        return list(argv)

    @classmethod
    def enter_worker(cls, context: Context) -> Callable[[], object]:
        """In the worker, before any test: point the library at the cluster it was placed in.

        Return what to call after each test or fixture, to tell it what the cluster saw.
        """
        return lambda: None
