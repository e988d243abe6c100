"""Making a site's clone ready for a replay. Nothing here changes what the scheduler decides."""

import os
import re
import signal
import time
from dataclasses import dataclass
from pathlib import Path

from ptl.lib.core.units import duration_seconds
from ptl.utils.replay.driver import mom
from ptl.utils.replay.driver.fairshare import Fairshare
from ptl.utils.replay.driver.pbs import QUEUE, SCHED, SERVER, Objects, Pbs, Refused
from ptl.utils.replay.driver.records import ASKED, BUSY, FOREVER
from ptl.utils.replay.orders import News, Orders, ReplayError

#: How often the scheduler rewrites the comments of jobs that can't run.
_COMMENT_SECONDS = 24 * 3600
#: PostgreSQL does its chores by the cluster's clock, and keeps its files in memory.
_DATABASE = "autovacuum_naptime = 2h\ncheckpoint_timeout = 1d\nmax_wal_size = 128MB\n"
_MOM_SECONDS = 300
_UNUSABLE = re.compile("down|offline|unknown|stale|unresolvable", re.IGNORECASE)


@dataclass(frozen=True)
class Setup:
    """What the driver must know of the cluster."""

    #: The status of each scheduler that runs.
    schedulers: Objects
    #: The seconds between cycles when nothing happens; and between periodic hooks, if any.
    iteration: int
    period: int | None
    #: Whether cycles add to fairshare usage; and whether jobs must say how ``BUSY`` they are.
    accrues: bool
    counts_cput: bool
    #: Each vnode's host.
    hosts: dict[str, str]
    #: How long the MoM holds a report of what jobs have used.
    hold: int


def set_up(pbs: Pbs, orders: Orders, news: News) -> Setup:
    """Apply the scenario, and leave the schedulers off. The clock must be skipping."""
    for place, directive in orders.qmgr:
        try:
            pbs.qmgr(directive)
        except Refused as error:
            raise ReplayError(f"{place}: {error}") from None
    pbs.set(SERVER, "", {"log_events": "0", "job_history_enable": "False"})
    period = _server_hooks(pbs, news)
    if any(not {"walltime", "min_walltime"} & set(job.resources) for job in orders.workload.jobs):
        _default_walltime(pbs)
    schedulers = {name: each for name, each in pbs.status("sched").items() if _runs(name, each)}
    for name in schedulers:
        pbs.set(SCHED, name, {"scheduling": "False"})
    time.sleep(1)  # The clock skips it once the last cycle, which may save the usage, is over.
    accrues, counts_cput = _fairshare(pbs, orders, schedulers)
    for name in schedulers:
        pbs.set(SCHED, name, {"log_events": "0", "attr_update_period": str(_COMMENT_SECONDS)})
    _quiet_database(pbs)
    slower = mom.pace(orders.workload, _may_preempt(pbs, schedulers))
    nodes = _new_mom(pbs, orders.cycle, slower)
    news.ncpus = sum(int(node.get("resources_available.ncpus", 0)) for node in nodes.values())
    hosts = {name: node.get("resources_available.host", name) for name, node in nodes.items()}
    iteration = min(duration_seconds(each["scheduler_iteration"]) for each in schedulers.values())
    return Setup(schedulers, max(iteration, 1), period, accrues, counts_cput, hosts, 2 * slower)


def _runs(name: str, scheduler: dict[str, str]) -> bool:
    return name == "default" or scheduler.get("state") != "down"


def _server_hooks(pbs: Pbs, news: News) -> int | None:
    """Keep hooks off the MoM. Return the shortest period of those that the server repeats."""
    periods = []
    for name, hook in pbs.status("hook").items():
        if hook.get("enabled") != "true":
            continue
        events = hook.get("event", "").split(",")
        if "periodic" in events:
            periods.append(int(hook["freq"]))
        if on_mom := [event for event in events if event.startswith("exec")]:
            change = "enabled = false" if on_mom == events else f'event -= "{",".join(on_mom)}"'
            pbs.qmgr(f"set hook {name} {change}")
            news.notes.append(
                f"Hook {name} did not run at {', '.join(on_mom)}: no job really runs."
            )
    return min(periods, default=None)


def _default_walltime(pbs: Pbs) -> None:
    (server,) = pbs.status("server").values()
    for name, queue in pbs.status("que").items():
        given = {"resources_default.walltime", "resources_max.walltime"} & {*server, *queue}
        if queue.get("queue_type", "").lower().startswith("e") and not given:
            pbs.set(QUEUE, name, {"resources_default.walltime": FOREVER})


def _quiet_database(pbs: Pbs) -> None:
    folder = pbs.home / "datastore"
    with open(folder / "postgresql.conf", "a") as config:
        config.write(_DATABASE)
    os.kill(int((folder / "postmaster.pid").read_text().split()[0]), signal.SIGHUP)


def _fairshare(pbs: Pbs, orders: Orders, schedulers: Objects) -> tuple[bool, bool]:
    """Return whether any scheduler goes by jobs' use, and whether by their ``cput``."""
    (server,) = pbs.status("server").values()
    counts = []
    for name, scheduler in schedulers.items():
        formula = scheduler.get("job_sort_formula", "") + server.get("job_sort_formula", "")
        if (shares := Fairshare(Path(scheduler["sched_priv"]), formula)).matters:
            shares.begin_at(orders.workload.start, orders.decays.get(name))
            counts.append(shares.adapt_formula())
    if any(counts):
        pbs.qmgr(f"create resource {BUSY} type=float")
    if counts:
        pbs.set(SERVER, "", {f"resources_default.{ASKED}": "1"})
    return bool(counts), any(counts)


def _may_preempt(pbs: Pbs, schedulers: Objects) -> bool:
    highest = max((int(each.get("Priority", 0)) for each in pbs.status("que").values()), default=0)
    return any(
        highest >= int(each.get("preempt_queue_prio", 0))
        or set(re.findall(r"\w+", each.get("preempt_prio", ""))) - {"express_queue", "normal_jobs"}
        for each in schedulers.values()
    )


def _new_mom(pbs: Pbs, cycle: int, slower: int) -> Objects:
    """Restart the MoM, and return the usable nodes."""

    def usable() -> Objects:
        nodes = pbs.status("vnode", "state", "resources_available")
        return {name: node for name, node in nodes.items() if not _UNUSABLE.search(node["state"])}

    before = usable()
    mom.restart(pbs, cycle, slower)
    time.sleep(5 * slower)  # for the server to miss it, and for its first call
    deadline = time.time() + _MOM_SECONDS
    while not before.keys() <= (after := usable()).keys():
        if time.time() > deadline:
            raise ReplayError(f"the node {min(before.keys() - after.keys())} did not come up")
        time.sleep(slower)
    return after
