"""All that PTL does to PBS unasked, beyond putting back what a test changed."""

from collections.abc import Iterable
from dataclasses import dataclass

from ptl.lib.core.errors import ClusterError

#: The ``-p`` key that names, with colons between, the interventions or groups to do without.
SWITCH = "no-interventions"
NUDGES, REPAIRS = "nudges", "repairs"


@dataclass(frozen=True)
class Intervention:
    """A nudge, which hurries PBS while a test waits, or a repair, made in a clean-up or reset."""

    name: str
    group: str
    action: str
    #: The fault of PBS's that it hides, of which the test that caused it is warned.
    hides: str = ""


START_CYCLE = Intervention("start-cycle", NUDGES, "starting a scheduling cycle")
WAKE_MOM = Intervention("wake-mom", NUDGES, "sending SIGCHLD, to have the MoM report")
HURRY_HOOKS = Intervention("hurry-hooks", NUDGES, "setting sync_mom_hookfiles_timeout to 15")
PAUSE_SCHEDULERS = Intervention("pause-schedulers", REPAIRS, "pausing scheduling to delete jobs")
END_MOCK_JOBS = Intervention("end-mock-jobs", REPAIRS, "signalling a mock MoM's deleted jobs")
HALT_MOCK_MOM = Intervention("halt-mock-mom", REPAIRS, "killing the mock MoM to delete its jobs")
CLEAR_MOM = Intervention("clear-mom", REPAIRS, "restarting the MoM without a test's leftovers")
FORGET_RESOURCES = Intervention(
    "forget-resources", REPAIRS, "restarting the MoM without its custom resources"
)
KILL_JOBS = Intervention("kill-jobs", REPAIRS, "killing the processes of deleted jobs")
RESTART_MOM = Intervention(
    "restart-mom", REPAIRS, "killing and starting the MoM", "it held on to deleted jobs"
)
RESTART_SCHEDULER = Intervention(
    "restart-scheduler", REPAIRS, "killing and starting the scheduler", "its cycle did not end"
)
RESTART_SERVER = Intervention(
    "restart-server", REPAIRS, "restarting the server", "it counted jobs or resources, with no job"
)
RESTART_STALE = Intervention("restart-stale", REPAIRS, "restarting it as tests begin with it")
RESTART_PYTHON = Intervention("restart-python", REPAIRS, "making and deleting a resource")
END_QSUB = Intervention("end-qsub", REPAIRS, "killing the qsub left in the background")
PROBE_JOB_ID = Intervention("probe-job-id", REPAIRS, "submitting a held job, to see its id")
REPLACE_CLUSTER = Intervention("replace-cluster", REPAIRS, "replacing the cluster, for low job ids")

ALL = tuple(each for each in tuple(vars().values()) if isinstance(each, Intervention))


def check_names(names: Iterable[str]) -> None:
    """Raise ``ClusterError`` for a name that is no intervention's or group's."""
    known = [NUDGES, REPAIRS, *(each.name for each in ALL)]
    if unknown := set(names) - set(known):
        raise ClusterError(f"-p {SWITCH}: no {min(unknown)!r}; there are {', '.join(known)}")
