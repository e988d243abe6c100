"""What a replay hands to the report."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from ptl.utils.replay.scenario import Scenario
from ptl.utils.replay.workload.model import Workload

COMPLETE, INTERRUPTED, CRASHED = "complete", "interrupted", "crashed"


@dataclass(frozen=True)
class Run:
    """One scenario's replay. Jobs are named by their ``Submission.id``."""

    scenario: Scenario
    #: What was to be submitted, after the scenario's load factor.
    workload: Workload
    #: The folder of the accounting logs that PBS wrote.
    accounting: Path
    #: For each job that PBS accepted, by its id there without the server, the workload's id.
    ids: Mapping[str, str]
    #: The CPUs of the cluster's usable nodes.
    ncpus: int
    #: The cluster's time when the replay stopped.
    reached: int
    status: str = COMPLETE
    #: What happened, if it is not complete.
    detail: str = ""
    #: PBS's message, for each job that it would not accept.
    refused: Mapping[str, str] = field(default_factory=dict)
    #: The scheduler's comment, for each job that was still waiting at the end.
    waiting: Mapping[str, str] = field(default_factory=dict)
    #: Whatever else the reader must know, such as an option that costs fidelity.
    notes: tuple[str, ...] = ()
