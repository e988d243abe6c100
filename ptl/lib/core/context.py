"""What the runner and the library tell each other.

The runner fills in ``options`` once in each process that runs tests. The library writes to
``notes`` while a test runs, and the runner reads them to settle its verdict.
"""

import time
from dataclasses import dataclass, field


@dataclass
class Options:
    """The settings of a run."""

    #: Every ``-p`` pair, with the hosts of the cluster in use (``servers``, ``moms``, ...).
    params: dict[str, str] = field(default_factory=dict)
    mock_mom: bool = False
    #: A cap, in seconds, on every wait.
    max_wait: float | None = None
    use_current_setup: bool = False
    #: Whether the cluster was made for this process and no test has run on it.
    new_cluster: bool = False


@dataclass
class Notes:
    """What the library noticed during the current test."""

    started: float = field(default_factory=time.time)
    #: Reasons to distrust a pass: warnings, or failures under ``--strict``.
    doubts: list[str] = field(default_factory=list)
    #: Reasons to fail the test whatever it concluded, such as a new core file.
    faults: list[str] = field(default_factory=list)
    #: What the sandbox was asked for and does not model: reasons to skip the test.
    unmodelled: list[str] = field(default_factory=list)
    #: The daemons that the test stopped or signalled on purpose, as (host, kind), where kind is
    #: ``server``, ``sched``, ``mom`` or ``comm``.
    handled: set[tuple[str, str]] = field(default_factory=set)
    #: When, by the monotonic clock, PBS was last asked to change something.
    last_request: float = 0.0
    #: Whether it is the library's reset or clean-up that is at work, and not the test.
    housekeeping: bool = False

    def doubt(self, reason: str) -> None:
        """Record a reason to distrust a pass, once."""
        if reason not in self.doubts:
            self.doubts.append(reason)

    def reset(self) -> None:
        """Begin a new test."""
        vars(self).update(vars(Notes()))


options = Options()
notes = Notes()
