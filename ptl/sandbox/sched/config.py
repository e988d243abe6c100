"""The scheduler's files: their defaults, and reading them."""

import re
from pathlib import Path

from ptl.sandbox.model import logs, values
from ptl.sandbox.model.errors import Unmodelled
from ptl.sandbox.model.world import World

DEFAULT = """\
round_robin: False\tall
by_queue: True\t\tprime
by_queue: True\t\tnon_prime
strict_ordering: false\tALL
backfill_prime:\tfalse\tALL
prime_exempt_anytime_queues:\tfalse
primetime_prefix: p_
nonprimetime_prefix: np_
node_sort_key: "sort_priority HIGH"\tALL
provision_policy: "aggressive_provision"
resources: "ncpus, mem, arch, host, vnode, aoe, eoe"
smp_cluster_dist: pack
fair_share: false\tALL
fairshare_usage_res: cput
fairshare_entity: euser
fairshare_decay_time: 24:00:00
fairshare_decay_factor: 0.5
preemptive_sched: true\tALL
dedicated_prefix: ded
"""
#: The files beside ``sched_config``, each with what it is for.
OTHER_FILES = {
    "holidays": "prime time and holidays",
    "resource_group": "fairshare",
    "dedicated_time": "dedicated time",
}

_LINE = re.compile(r'(\w+)\s*:\s*("[^"]*"|\S+)[ \t]*(\w*)')
_SWITCHES = ("round_robin", "by_queue", "preemptive_sched")
_MODELLED = (*_SWITCHES, "resources", "node_sort_key", "job_sort_key", "server_dyn_res")
#: Options that PBS 23.06 reads only to say that they have moved to ``qmgr``.
_OBSOLETE = ("preempt_prio", "preempt_order", "preempt_sort", "preempt_queue_prio", "log_filter")
_OFF_BY_DEFAULT = ("strict_fifo", "help_starving_jobs", "load_balancing", "sort_queues")
_TRUE = ("true", "yes", "on", "1")


def _meaningful(path: Path) -> list[tuple[int, str]]:
    text = path.read_text("utf-8-sig", "surrogateescape") if path.exists() else ""
    lines = enumerate(map(str.strip, text.splitlines()), 1)
    return [(number, line) for number, line in lines if line and line[0] not in "#*"]


_DEFAULTS = {match[1]: match[2].strip('"').lower() for match in _LINE.finditer(DEFAULT)}
_DEFAULTS |= dict.fromkeys(_OFF_BY_DEFAULT, "false")


def is_on(world: World, option: str) -> bool:
    return world.policy.get(option, ["false"])[-1].lower() in _TRUE


def checked_resources(world: World) -> set[str]:
    """Return the resources that the scheduler pays attention to, in lower case."""
    listed = values.items(",".join(world.policy.get("resources", [])).lower())
    return {*listed, "host", "vnode"}


def load(world: World) -> None:
    """Read the files. Report each setting that is not modelled, and go on."""
    priv, log = Path(world.scheduler.priv), world.scheduler.log
    world.policy = {}
    periods: dict[str, set[tuple[str, str]]] = {}
    for number, line in _meaningful(priv / "sched_config"):
        match = _LINE.match(line)
        if not match:
            log.write(logs.SCHED, "Fil", "sched_config", f"Error reading line {number}: {line}")
            continue
        name, value, period = match[1], match[2].strip('"'), match[3].lower()
        if name in _MODELLED:
            world.policy.setdefault(name, []).append(value)
            periods.setdefault(name, set()).add((period, value.lower()))
        elif name in _OBSOLETE:
            log.write(logs.SCHED, "Fil", "sched_config", f"Obsolete config name {name}")
        elif value.lower() != _DEFAULTS.get(name):
            world.record(Unmodelled(f"{name}: {value} in sched_config"))
    for name, settings in periods.items():
        # With no holidays file it is always prime time.
        if {value for period, value in settings if period == "non_prime"} - {
            value for period, value in settings if period != "non_prime"
        }:
            world.record(Unmodelled(f"a {name} of its own for non-prime time"))
    for name, purpose in OTHER_FILES.items():
        # PBS comes with two dedicated times of 1998.
        if any(not re.search(r"/19\d\d \S+$", line) for _, line in _meaningful(priv / name)):
            world.record(Unmodelled(purpose))
