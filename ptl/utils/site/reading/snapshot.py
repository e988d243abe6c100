"""A site from what ``pbs_snapshot`` wrote: upstream's or PTL's, whole or ``--basic``."""

import contextlib
import json
import posixpath
import re
import tarfile
from datetime import datetime, timedelta, timezone, tzinfo
from pathlib import Path
from zoneinfo import ZoneInfo

from ptl.lib.core import constants as c
from ptl.lib.formats.config.mom_config import parse_config
from ptl.lib.formats.config.pbs_conf import parse_conf
from ptl.lib.hosts.archived import members
from ptl.utils.site.model import DEFAULT, SCHEDULER_FILES, Attributes, Hook, Site
from ptl.utils.site.reading import listings

JOBS = "job/qstat_f.out"
_SERVER, _PRINTED = "server/qstat_Bf.out", "server/qmgr_ps.out"
_NODES, _JSON_NODES = "node/pbsnodes_va.out", "node/pbsnodes_avFjson.out"
_HOOKS = "hook/qmgr_ph_default.out"
_ACCOUNTING = "server_priv/accounting/"
_WANTED = re.compile(
    rf"(server|scheduler|hook|reservation)/[^/]+|{_NODES}|{_JSON_NODES}|{JOBS}|{_ACCOUNTING}.*"
    rf"|server_priv/(resourcedef|hooks/[^/]+\.(HK|PY|CF))|[^/]+/({'|'.join(SCHEDULER_FILES)})"
    r"|mom_priv/(config|prologue|epilogue)|system/pbs_environment|ctime|site\.json|left_out\.txt"
)
#: The most that is held at once, in bytes.
_LARGEST = 2 << 30
_QUARTER = 900


def is_one(path: Path) -> bool:
    """Return whether a path is to be read as a snapshot."""
    if path.is_dir():
        return any((path / name).is_file() for name in (_SERVER, _PRINTED, _NODES))
    with open(path, "rb") as file:
        start = file.read(tarfile.BLOCKSIZE)
    return start.startswith((b"\x1f\x8b", b"BZh", b"\xfd7zXZ")) or b"ustar" in start[257:262]


class _Files(dict[str, bytes]):
    def text(self, name: str) -> str:
        return listings.text_of(self.get(name, b""))


def read(path: Path) -> Site:
    """Return a snapshot's site. Raises ``ValueError`` and ``OSError``."""
    site, seen, files, size = Site(), Site(), _Files(), 0
    for name, data in members(path, _WANTED.fullmatch):
        if name.startswith(_ACCOUNTING):
            listings.accounts(seen, data)
        elif (size := size + len(data)) > _LARGEST:
            raise ValueError(f"{path} holds over {_LARGEST >> 30} GB of configuration")
        else:
            files[name] = data
    with contextlib.suppress(ValueError, OverflowError):
        site.captured = float(int(float(files.text("ctime"))))
    offset = _take_own_facts(site, files, path)
    queues = listings.objects(files.text("server/qstat_Qf.out"), c.QUEUE)
    _take_server(site, files, queues)
    _take_schedulers(site, files)
    _take_hooks(site, files)
    name = _NODES if files.text(_NODES).strip() else _JSON_NODES
    with listings.reading(f"{path}: {name}"):
        listings.nodes(site, files.text(name))
    zone = _settle_zone(site, files, offset)
    listings.reservations(site, files.text("reservation/pbs_rstat_f.out"), zone)
    listings.drop_queues_of_reservations(site, queues)
    listings.owners(site, files.text(JOBS))
    for user, groups in seen.users.items():
        site.add_user(user, groups)
    _list_the_rest(site, files)
    return site


def _take_own_facts(site: Site, files: _Files, path: Path) -> float | None:
    """Take what only PTL's snapshots say. Return the offset from UTC."""
    if "site.json" not in files:
        site.omit("groups", "the snapshot shows only those that users' jobs ran in")
        return None
    try:
        facts = json.loads(files.text("site.json"))
        if facts["version"] != 1:
            raise ValueError(f"it is of version {facts['version']}, and this PTL reads 1")
        for user, groups in facts["users"].items():
            site.add_user(user, map(str, groups))
        site.timezone = facts["timezone"] and str(facts["timezone"])
        return float(facts["utc_offset"])
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise ValueError(f"{path}: cannot read site.json: {error}") from None


def _take_server(site: Site, files: _Files, queues: dict[str, Attributes]) -> None:
    listed = listings.server(site, files.text(_SERVER))
    listings.resources(site, files.text("server_priv/resourcedef"))
    for name in ("server/qmgr_pr.out", _PRINTED):
        listings.printed(site, name, files.text(name))
    if not site.server:
        site.server, site.queues = listed, queues


def _take_schedulers(site: Site, files: _Files) -> None:
    listings.schedulers(site, files.text("scheduler/qmgr_lsched.out"))
    for name, scheduler in site.schedulers.items():
        own = posixpath.basename(scheduler.attributes.get("sched_priv", "").rstrip("/"))
        folders = ["sched_priv"] if name == DEFAULT else [f"sched_priv_{name}", own]
        folder = next((each for each in folders if f"{each}/sched_config" in files), folders[0])
        paths = {file: f"{folder}/{file}" for file in SCHEDULER_FILES}
        scheduler.files = {file: files[path] for file, path in paths.items() if path in files}


def _take_hooks(site: Site, files: _Files) -> None:
    listings.printed(site, _HOOKS, files.text(_HOOKS))
    listings.hooks(site, files.text("hook/qmgr_lpbshook.out"))
    described = [path for path in files if path.endswith(".HK")]
    for path in described:
        attributes = parse_conf(files.text(path))
        attributes.pop("hook_name", None)
        found = Hook(attributes, builtin=attributes.get("type") == "pbs")
        hook = site.hooks.setdefault(posixpath.basename(path)[:-3], found)
        hook.config = hook.config or files.get(f"{path[:-3]}.CF")
        hook.script = hook.script or (None if hook.builtin else files.get(f"{path[:-3]}.PY"))
    if not described and not files.text(_HOOKS).strip():
        site.omit("hooks", "the snapshot has none: it is --basic, or was not taken as root")


def _seen_offset(files: _Files) -> float | None:
    """Work out the offset from UTC: ``pbsnodes`` gives a time as a date, and in JSON as seconds."""
    key = "last_state_change_time"
    date = re.search(rf"{key} = (.*)", files.text(_NODES))
    seconds = re.search(rf'"{key}":\s*(\d+)', files.text(_JSON_NODES))
    if date and seconds:
        with contextlib.suppress(ValueError):
            local = datetime.strptime(date[1], "%a %b %d %H:%M:%S %Y").replace(tzinfo=timezone.utc)
            offset = local.timestamp() - int(seconds[1])
            return None if offset % _QUARTER else offset
    return None


def _settle_zone(site: Site, files: _Files, offset: float | None) -> tzinfo | None:
    """Give the site its zone, if this machine has that; return the one that its dates are in."""
    named = site.timezone or parse_conf(files.text("system/pbs_environment")).get("TZ", "")
    site.timezone = None
    with contextlib.suppress(KeyError, OSError, ValueError):
        zone = ZoneInfo(named.lstrip(":"))
        site.timezone = zone.key
        return zone
    offset = _seen_offset(files) if offset is None else offset
    if offset is None or not -12 * 3600 <= offset <= 14 * 3600:
        site.omit("time zone", "the snapshot does not show it, so it is this machine's")
        return None
    hours, rest = divmod(int(offset), 3600)
    site.timezone = None if rest else f"Etc/GMT{-hours:+}" if hours else "UTC"
    fixed = timezone(timedelta(seconds=offset))
    used = "keeps that all year" if site.timezone else "has this machine's"
    site.omit("time zone", f"the snapshot shows only its offset, {fixed}; the clone {used}")
    return fixed


def _list_the_rest(site: Site, files: _Files) -> None:
    settings = parse_config(files.text("mom_priv/config")).keys()
    if unused := sorted(settings - {"$clienthost", "$restrict_user_maxsysid"}):
        site.omit(f"MoM config {', '.join(unused)}", "the clone's MoMs keep their own")
    for name in ("prologue", "epilogue"):
        if f"mom_priv/{name}" in files:
            site.omit(f"MoM {name}", "it is for the site's machines")
    for line in filter(str.strip, files.text("left_out.txt").splitlines()):
        what, _, why = line.partition(": ")
        if not re.search(r"\(\d+ files?\)$", what):  # Those are logs and the like.
            site.omit(what, f"the snapshot leaves it out: {why}")
