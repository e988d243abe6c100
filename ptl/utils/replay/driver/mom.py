"""The mock MoM, and what it can't do by itself.

It ends a job when the walltime is up by its own clock, though a real job outlasts that while it
is suspended or being killed. So its clock runs slow, and ``$wallmult`` makes up for that in what it
reports. It also ignores the server's requests to stop a job, which the driver reads in its log.
"""

import contextlib
import math
import os
import re
import signal
import subprocess
import time
from collections.abc import Sequence

from ptl.lib.cluster.clock import SHARED
from ptl.lib.core.units import duration_seconds
from ptl.utils.clusters.clock.build import MOCK_MOM
from ptl.utils.replay.driver.pbs import Pbs, Refused
from ptl.utils.replay.driver.tails import Tail
from ptl.utils.replay.workload.model import Workload

#: At most so many of the cluster's seconds make one of the MoM's.
SLOWEST = 4
_ADMIN_EVENTS = 4
_ASKED_TO_STOP = re.compile(r";Job;([^;]+);signal job with (?:TermJob|Rerun)$")


def _pid(pbs: Pbs) -> int:
    return int((pbs.home / "mom_priv" / "mom.lock").read_text())


def pace(workload: Workload, preempts: bool) -> int:
    """Return how many times slower its clock must be. Its reports are coarser by as much."""
    needed = SLOWEST if preempts else 1
    for job in workload.jobs:
        with contextlib.suppress(KeyError, ValueError):
            limit = max(duration_seconds(job.resources["walltime"]), 1)
            needed = max(needed, *(math.ceil((task.run_time + 2) / limit) for task in job.tasks))
    return min(needed, SLOWEST)


def restart(pbs: Pbs, cycle: int, slower: int) -> None:
    """Start the MoM again, to report jobs' use about once for each scheduling cycle."""
    private = pbs.home / "mom_priv"
    poll = 2 * max(cycle // (2 * slower) - 2, 1)
    settings = {
        "wallmult": slower,
        "min_check_poll": poll,
        "max_check_poll": poll,
        "logevent": _ADMIN_EVENTS,
    }
    with open(private / "config", "a") as config:
        config.writelines(f"${name} {value}\n" for name, value in settings.items())
    pid = _pid(pbs)
    os.kill(pid, signal.SIGTERM)
    while os.path.exists(f"/proc/{pid}"):
        time.sleep(0.5)
    subprocess.run(
        [pbs.exec / "sbin" / "pbs_mom", "-m"],
        env={**os.environ, "LD_PRELOAD": f"{SHARED}/{MOCK_MOM}", "PTL_SLOWER": str(slower)},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        check=True,
    )


class Mom:
    """Ends jobs."""

    def __init__(self, pbs: Pbs) -> None:
        self._pbs = pbs
        self._pid = _pid(pbs)
        self._log = Tail(pbs.home / "mom_logs")

    def end(self, ids: Sequence[str]) -> None:
        """End these jobs now. One that is already on its way out is left to go."""
        for id in ids:
            with contextlib.suppress(Refused):
                self._pbs.signal(id, "SIGKILL")
        if ids:
            self.wake()

    def wake(self) -> None:
        """Have it tell of the jobs that have ended. Left alone, it does so a second later."""
        with contextlib.suppress(ProcessLookupError):
            os.kill(self._pid, signal.SIGCHLD)

    def unwanted(self) -> list[str]:
        """Return the jobs that the server has asked to stop, to delete or to requeue them."""
        return [found[1] for _, line in self._log.read() if (found := _ASKED_TO_STOP.search(line))]
