"""``TestRun``: the state that lasts as long as one test."""

import contextlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from ptl.lib.cluster.logs import LogFolder, LogView


@dataclass(eq=False)
class TestRun:
    """What the library has noticed during one test. The runner reads it to settle the verdict."""

    __test__ = False

    #: Reasons to distrust a pass: warnings, or failures under ``--strict``.
    doubts: list[str] = field(default_factory=list)
    #: Reasons to fail the test whatever it concluded, such as a new core file.
    faults: list[str] = field(default_factory=list)
    #: Whether one of those is a sanitizer's or valgrind's report.
    reported: bool = False
    #: Whether a daemon was killed outright, so that it wrote no counts.
    killed: bool = False
    #: What the sandbox was asked for and does not model: reasons to skip the test.
    unmodelled: list[str] = field(default_factory=list)
    #: The daemons that the test stopped or signalled on purpose, as (short host name, kind).
    handled: set[tuple[str, str]] = field(default_factory=set)
    #: The ids of the objects that the test has seen or managed, by kind.
    objects: dict[int, set[str]] = field(default_factory=dict)
    #: Each log, from where this test began.
    logs: dict[LogFolder, LogView] = field(default_factory=dict)
    #: The interventions that this test's suite does without.
    unwanted: set[str] = field(default_factory=set)
    #: What must end with the test, such as its interactive jobs' terminals.
    endings: contextlib.ExitStack = field(default_factory=contextlib.ExitStack)
    #: What has kept PBS from settling for longer than a wait, and still does.
    lasting: set[str] = field(default_factory=set)
    #: When, by the monotonic clock, the last usage of the jobs just suspended will have arrived.
    usage_due: float = 0.0
    #: What is at work in the test's place: ``reset`` or ``clean-up``.
    chore: str | None = None

    def doubt(self, reason: str) -> None:
        """Record a reason to distrust a pass, once."""
        if reason not in self.doubts:
            self.doubts.append(reason)

    def note_objects(self, kind: int, ids: Iterable[str]) -> None:
        """Record that these objects exist, unless it is the reset that came upon them."""
        if not self.chore:
            self.objects.setdefault(kind, set()).update(ids)

    @contextlib.contextmanager
    def doing(self, chore: str) -> Iterator[None]:
        """Mark what happens inside as the library's own work."""
        self.chore = chore
        try:
            yield
        finally:
            self.chore = None
