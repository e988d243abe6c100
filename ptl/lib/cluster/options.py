"""The settings of a run."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ptl.lib.core.truth import to_bool


class Origin(NamedTuple):
    """A state for tests to begin in: a saved configuration, and what then to do with a server."""

    configuration: str
    finish: Callable[[Any], None]
    #: Each MoM's first vnode, which stands for it in ``exec_host``, by the MoM's host.
    naturals: dict[str, str]


@dataclass
class Options:
    """What the runner was told."""

    #: Every ``-p`` pair, with the hosts of the cluster in use (``servers``, ``moms``, ...).
    params: dict[str, str] = field(default_factory=dict)
    mock_mom: bool = False
    #: A cap, in seconds, on every wait.
    max_wait: float | None = None
    use_current_setup: bool = False
    #: With ``use_current_setup``: what is first made the current one.
    origin: Origin | None = None
    #: Whether the cluster was made for this process and no test has run on it.
    new_cluster: bool = False
    #: Whether suites may reset the cluster: it is a throw-away, or is locked and backed up.
    claimed: bool = False
    #: Whether PBS runs with a sanitizer, a wrapper or counters; and whether leaks are looked for.
    instrumented: bool = False
    leaks: bool = False

    def switch(self, key: str, default: bool = True) -> bool:
        """Return a ``-p`` key's truth. The key alone means true."""
        return to_bool(self.params[key] or "true") if key in self.params else default

    def items(self, key: str) -> list[str]:
        """Return the items, between colons, of a ``-p`` value."""
        return [item for item in self.params.get(key, "").split(":") if item]

    @property
    def clients(self) -> list[str]:
        """The hosts that PBS's commands may run on, the one to use first."""
        named = self.items("clienthost") or self.items("clients")
        return [entry.partition("@")[0] for entry in named]
