"""The files that configure a daemon: reading them, and putting back only what differs."""

import functools
import os
from collections.abc import Mapping
from typing import Any

from ptl.lib.cluster.process.daemon import Daemon
from ptl.lib.cluster.process.mom import MomDaemon
from ptl.lib.cluster.process.scheduler import SchedulerDaemon
from ptl.lib.cluster.reset import cray
from ptl.lib.cluster.reset.repairs import restart_scheduler
from ptl.lib.core.errors import PbsServiceError
from ptl.lib.formats.config.mom_config import format_config, parse_config
from ptl.lib.formats.config.sched_config import for_cray
from ptl.lib.formats.text import decode, encode
from ptl.lib.hosts.base import CRAY_PLATFORMS, ROOT, File

#: Files, by path.
Setup = dict[str, File]

PELOGS = ("prologue", "epilogue")
_ALPS_CLIENTS = ("/opt/cray/alps/default/bin/apbasil", "/opt/alps/apbasil.sh")
# The directives that a HUP forgets once they have left the file. Others last until a restart.
_FORGOTTEN_ON_HUP = {
    *("$action", "$attach_allow", "$cputmult", "$enforce", "$gen_nodefile_on_sister_mom"),
    *("$job_launch_delay", "$jobdir_root", "$max_check_poll", "$min_check_poll"),
    *("$reject_root_scripts", "$report_hook_checksums", "$restart_background"),
    *("$restart_transmogrify", "$restrict_user", "$restrict_user_exceptions"),
    *("$restrict_user_maxsysid", "$sister_join_job_alarm", "$suspendsig", "$wallmult"),
}
#: Each file in sched_priv, and its default in PBS_EXEC/etc.
_SCHED_FILES = {
    "sched_config": "pbs_sched_config",
    "holidays": "pbs_holidays",
    "resource_group": "pbs_resource_group",
    "dedicated_time": "pbs_dedicated",
}
_USAGE_FILES = ("usage", "usage.bak", "usage.touch")
_FILE_MODE = 0o644
#: How long a reset waits for a cycle to end, before it restarts the scheduler.
_STUCK_SECONDS = 3


def _settings_paths(daemon: Daemon) -> list[str]:
    """Return the files that the daemon reads as it starts, and on a HUP."""
    names = {"mom": ("config", "config.d"), "sched": _SCHED_FILES}.get(daemon.kind, ())
    return [f"{daemon.priv_dir}/{name}" for name in names]


def read(daemon: Daemon) -> Setup:
    """Return the daemon's files."""
    others = {"mom": PELOGS, "sched": _USAGE_FILES}.get(daemon.kind, ())
    paths = [*_settings_paths(daemon), *(f"{daemon.priv_dir}/{name}" for name in others)]
    found = daemon.host.read_files(paths, user=ROOT) if paths else {}
    # A MoM's definitions whose names begin with PBS are its own.
    return {path: file for path, file in found.items() if "/config.d/PBS" not in path}


def _stamps(daemon: Daemon) -> dict[str, int]:
    return daemon.host.stamps([daemon.lock_file, *_settings_paths(daemon)], user=ROOT)


def _rewritten(daemon: Daemon) -> set[str]:
    """Return the files written since the last reset while this process ran, if only to undo."""
    if daemon.stamps is None:
        return set()
    now = _stamps(daemon)
    started = now.get(daemon.lock_file, 0)
    return {path for path, at in now.items() if at > started and at != daemon.stamps.get(path)}


def apply(daemon: Daemon, wanted: Setup) -> None:
    """Write and remove what differs from ``wanted``, and leave the daemon running on it."""
    found, rewritten = read(daemon), _rewritten(daemon)
    changed = {path for path in {*found, *wanted} if found.get(path) != wanted.get(path)}
    if f"{daemon.priv_dir}/usage" in changed & set(wanted):
        daemon.stop()  # A last cycle would write the usage again.
    daemon.host.remove(changed - set(wanted), user=ROOT)
    for path in changed & set(wanted):
        daemon.host.write(path, wanted[path].data, user=ROOT, mode=wanted[path].mode)
    if not daemon.wake() and (changed or rewritten or daemon.disturbed):
        if isinstance(daemon, MomDaemon):
            _reload_mom(daemon, found, wanted, changed | rewritten)
        elif isinstance(daemon, SchedulerDaemon):
            _reload_scheduler(daemon, changed - set(wanted))
    daemon.disturbed, daemon.stamps = False, _stamps(daemon)
    if isinstance(daemon, MomDaemon):
        daemon.configs_read = ()


def as_saved(setup: Setup) -> dict[str, Any]:
    """Return files in the form that JSON can hold."""
    return {path: {"mode": file.mode, "text": decode(file.data)} for path, file in setup.items()}


def from_saved(saved: Mapping[str, Any]) -> Setup:
    """Undo ``as_saved``."""
    return {path: File(encode(file["text"]), int(file["mode"])) for path, file in saved.items()}


# MoMs.


def default_mom_config(mom: MomDaemon, platform: str) -> dict[str, Any]:
    """Return the directives that a MoM's ``config`` holds after a reset."""
    settings: dict[str, Any] = {}
    if platform in CRAY_PLATFORMS:
        settings = {"$vnodedef_additive": 0, "$usecp": "*:/home /home"}
        if clients := mom.host.existing(_ALPS_CLIENTS):
            settings["$alps_client"] = max(clients)
    elif platform == "shasta":
        settings = {"$usecp": "*:/lus /lus"}
    if hosts := mom.context.options.items("clienthost"):
        settings["$clienthost"] = hosts
    return settings


def mom_defaults(mom: MomDaemon, config: Mapping[str, Any]) -> Setup:
    """Return the files of a MoM that has these directives and nothing else."""
    return {mom.config_file: File(encode(format_config(config)), _FILE_MODE)}


def _reload_mom(mom: MomDaemon, found: Setup, wanted: Setup, written: set[str]) -> None:
    last, text = (setup.get(mom.config_file, File(b"", 0)).data for setup in (found, wanted))
    after = parse_config(decode(text))
    others = [parse_config(decode(each)) for each in {last, *mom.configs_read} - {text}]
    altered = {key.split()[0] for one in others for key in one if one[key] != after.get(key)}
    # It was written and put back, and what the MoM read in between is anybody's guess.
    unknown = mom.config_file in written and not others
    if unknown or altered - _FORGOTTEN_ON_HUP or any(p.startswith(mom.configd) for p in written):
        mom.restart()
    else:
        mom.signal("HUP")


# Schedulers.


def scheduler_defaults(scheduler: SchedulerDaemon) -> Setup:
    """Return the files that PBS gives a new scheduler."""
    sources = {name: scheduler.program(f"etc/{source}") for name, source in _SCHED_FILES.items()}
    found = scheduler.host.read_files(sources.values())
    data = {name: found[source].data for name, source in sources.items()}
    if cray.serves_one(scheduler):
        data["sched_config"] = encode(for_cray(decode(data["sched_config"])))
    return {f"{scheduler.priv_dir}/{name}": File(data[name], _FILE_MODE) for name in data}


def create_folders(scheduler: SchedulerDaemon, home: str | None = None) -> None:
    """Make a scheduler's folders and default files. Relative paths start at ``home``."""
    scheduler.refresh()
    placed = functools.partial(os.path.join, home or scheduler.conf["PBS_HOME"])
    folders = [placed(scheduler.priv_dir), placed(scheduler.log_dir)]
    found = scheduler.host.existing(folders, user=ROOT)
    result = scheduler.run(["mkdir", "-p", "-m", "755", "--", *folders], ROOT)
    if result.rc:
        raise PbsServiceError(rv=False, rc=result.rc, msg=result.err)
    scheduler.folders += [folder for folder in folders if folder not in found]
    for path, file in scheduler_defaults(scheduler).items() if folders[0] not in found else ():
        scheduler.host.write(placed(path), file.data, user=ROOT, mode=file.mode)
    scheduler.own(*folders)


def _reload_scheduler(scheduler: SchedulerDaemon, removed: set[str]) -> None:
    if not scheduler.rereads(_STUCK_SECONDS):  # In a cycle that waits for a script, for example.
        restart_scheduler(scheduler)
    # A last cycle under the old settings may have written the usage again.
    usage = f"{scheduler.priv_dir}/usage"
    if usage in removed and scheduler.host.existing([usage], user=ROOT):
        scheduler.host.remove([usage], user=ROOT)
        scheduler.reread()
