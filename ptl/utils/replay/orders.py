"""What the driver, inside a cluster, is told to do, and what it tells in return."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from ptl.utils.replay.workload.model import Workload


class ReplayError(Exception):
    """A replay can't begin. The message says why."""


@dataclass(frozen=True)
class Orders:
    """A replay on a cluster that is already the site's clone."""

    workload: Workload
    #: The scenario's directives, each after its place.
    qmgr: tuple[tuple[str, str], ...]
    #: The least seconds from one scheduling cycle to the next.
    cycle: int
    #: When each of the site's schedulers last decayed its fairshare usage, if that is known.
    decays: Mapping[str, int | None]


@dataclass
class News:
    """What has happened since the last news. It travels as a line of JSON."""

    #: The cluster's time; 0 until the cluster is ready.
    time: int = 0
    #: Accounting records, each after the name of its file.
    records: list[tuple[str, str]] = field(default_factory=list)
    #: These add to ``Run``'s fields of the same names.
    ids: dict[str, str] = field(default_factory=dict)
    refused: dict[str, str] = field(default_factory=dict)
    waiting: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    ncpus: int = 0
    #: How the cluster is not the site that it was to be.
    omissions: list[str] = field(default_factory=list)
    #: How many more jobs and subjobs have left PBS, or were refused.
    done: int = 0
    #: In the last news, how the replay ended: ``Run.status``, or ``FAILED`` if it never began.
    status: str = ""
    detail: str = ""


FAILED = "failed"
