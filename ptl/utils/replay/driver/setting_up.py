"""Making a site's clone ready for a replay. Nothing here changes what the scheduler decides."""

import re
import time
from dataclasses import dataclass
from pathlib import Path

from ptl.lib.core.units import duration_seconds, format_duration
from ptl.lib.formats.sched_config import format_sched_config, parse_sched_config
from ptl.lib.formats.text import decode, encode
from ptl.utils.replay.driver import mom
from ptl.utils.replay.driver.pbs import QUEUE, SCHED, SERVER, Objects, Pbs, Refused
from ptl.utils.replay.orders import News, Orders, ReplayError

#: The resource that holds how many CPUs a job kept busy. A mock job uses no ``cput``.
BUSY = "replay_busy_cpus"
#: What the scheduler assumes of a job with no walltime. A mock job with none ends at once.
FOREVER = format_duration(5 * 365 * 24 * 3600)
#: How often the scheduler rewrites the comments of jobs that can't run.
_COMMENT_SECONDS = 24 * 3600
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
    #: Whether jobs must say how ``BUSY`` they are.
    counts_cput: bool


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
    counts_cput = _count_cput(pbs, schedulers)
    for name in schedulers:
        quiet = {"log_events": "0", "attr_update_period": str(_COMMENT_SECONDS)}
        pbs.set(SCHED, name, {"scheduling": "False", **quiet})
    news.ncpus = _new_mom(pbs, orders.cycle)
    iteration = min(duration_seconds(each["scheduler_iteration"]) for each in schedulers.values())
    return Setup(schedulers, max(iteration, 1), period, counts_cput)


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


def _count_cput(pbs: Pbs, schedulers: Objects) -> bool:
    """Have fairshare work ``cput`` out from ``BUSY``; return whether any scheduler needs that."""
    (server,) = pbs.status("server").values()
    needed = False
    for scheduler in schedulers.values():
        path = Path(scheduler["sched_priv"], "sched_config")
        config = parse_sched_config(text := decode(path.read_bytes()))
        usage = config.get("fairshare_usage_res", "cput")
        usage = (usage if isinstance(usage, str) else usage[-1]).strip("\"'")
        shares = re.search("true|yes|on\\b|1", str(config.get("fair_share")), re.IGNORECASE)
        formula = scheduler.get("job_sort_formula", "") + server.get("job_sort_formula", "")
        counted = re.sub(r"\bcput\b", f"(walltime*({BUSY} or ncpus))", usage)
        if counted != usage and (shares or "fair" in formula):
            config["fairshare_usage_res"] = f'"{counted}"'
            path.write_bytes(encode(format_sched_config(config, text)))
            needed = True
    if needed:
        pbs.qmgr(f"create resource {BUSY} type=float")
    return needed


def _new_mom(pbs: Pbs, cycle: int) -> int:
    """Restart the MoM, and return the CPUs of the usable nodes."""

    def usable() -> Objects:
        nodes = pbs.status("vnode", "state", "resources_available")
        return {name: node for name, node in nodes.items() if not _UNUSABLE.search(node["state"])}

    before = usable()
    mom.restart(pbs, cycle)
    time.sleep(5 * mom.SLOWER)  # for the server to miss it, and for its first call
    deadline = time.time() + _MOM_SECONDS
    while not before.keys() <= (after := usable()).keys():
        if time.time() > deadline:
            raise ReplayError(f"the node {min(before.keys() - after.keys())} did not come up")
        time.sleep(mom.SLOWER)
    return sum(int(node.get("resources_available.ncpus", 0)) for node in after.values())
