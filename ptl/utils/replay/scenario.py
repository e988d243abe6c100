"""A scenario: the changes whose effect a replay shows."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Scenario:
    """Changes to a site. With none, it is the baseline."""

    name: str = "baseline"
    #: Directives for ``qmgr``, each after its place, such as ``wide.scenario, line 3``.
    qmgr: tuple[tuple[str, str], ...] = ()
    #: How many jobs arrive, as a multiple of the workload's.
    load: float = 1.0
    #: The installation of PBS to run, in place of the baseline's.
    pbs_exec: str | None = None
