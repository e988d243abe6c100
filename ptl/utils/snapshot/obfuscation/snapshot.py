"""Obfuscating a whole snapshot: which file gets which treatment. All others are left out."""

import gzip
import io
import logging
import re
import tempfile
import zlib
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path

from ptl.lib.core import constants as c
from ptl.lib.core import snapshots as s
from ptl.lib.formats.config.sched_config import parse_sched_config
from ptl.lib.formats.status import parse_status
from ptl.lib.formats.text import decode, encode
from ptl.lib.hosts.archived import LARGEST, Source, members
from ptl.utils.snapshot.folder import Folder, new_name, pack
from ptl.utils.snapshot.obfuscation import accounting, hooks, listings, settings
from ptl.utils.snapshot.obfuscation.names import WORD, Names
from ptl.utils.snapshot.obfuscation.values import Unsafe, Values
from ptl.utils.snapshot.obfuscation.vocabulary import PREFIXES

logger = logging.getLogger(__name__)

Treatment = Callable[[Values, str], str]

_FILES: dict[str, Treatment] = {
    s.QSTAT_BF_PATH: partial(listings.listing, c.SERVER),
    s.QSTAT_QF_PATH: partial(listings.listing, c.QUEUE),
    **dict.fromkeys(
        (s.QSTAT_F_PATH, s.QSTAT_TF_PATH, s.QSTAT_XF_PATH), partial(listings.listing, c.JOB)
    ),
    s.PBSNODES_VA_PATH: partial(listings.listing, c.NODE),
    s.PBSNODES_A_PATH: partial(listings.listing, c.HOST),
    s.PBS_RSTAT_F_PATH: partial(listings.listing, c.RESV),
    s.QMGR_LSCHED_PATH: partial(listings.listing, c.SCHED),
    s.QMGR_LPBSHOOK_PATH: partial(listings.listing, c.PBS_HOOK),
    **dict.fromkeys((s.QSTAT_F_DSV_PATH, s.QSTAT_FX_DSV_PATH), partial(listings.dsv, c.JOB)),
    **dict.fromkeys((s.PBSNODES_AFDSV_PATH, s.PBSNODES_AVFDSV_PATH), partial(listings.dsv, c.NODE)),
    s.QSTAT_F_JSON_PATH: partial(listings.as_json, c.JOB),
    s.PBSNODES_AVFJSON_PATH: partial(listings.as_json, c.NODE),
    **dict.fromkeys(
        (s.QMGR_PS_PATH, s.QMGR_PR_PATH, s.QMGR_PQ_PATH, s.QMGR_PN_PATH, s.QMGR_PSCHED_PATH),
        listings.directives,
    ),
    s.RSCDEF_PATH: settings.resourcedef,
    s.PBS_CONF_PATH: settings.pbs_conf,
    s.PBS_ENV_PATH: settings.environment,
    s.CTIME_PATH: settings.number,
    s.SITE_PATH: settings.site,
    "mom_priv/config": settings.mom_config,
}
_SCHEDULERS: dict[str, Treatment] = {
    "sched_config": settings.sched_config,
    "holidays": settings.holidays,
    "dedicated_time": settings.dedicated_time,
    "sched_formula": settings.formula,
}
_SCHEDULER_FILE = re.compile(
    rf"sched_priv(?:_([^/]+))?/({'|'.join(_SCHEDULERS)}|resource_group|usage)"
)
_VNODE_FILE = re.compile(r"mom_priv/config\.d/([^/]+)")
_DAY_FILE = re.compile(rf"({s.ACCT_LOGS_PATH}/[0-9]{{8}})(\.gz)?")
_HOST_FILE = re.compile(rf"([^/]+){re.escape(s.HOST_SUFFIX)}")
#: Why the other files go, by a pattern whose match is all that may be said of their paths.
_REASONS = {
    r"(server|mom|comm|sched)_logs|datastore|pbs_snapshot\.log": "free text",
    r"(server|job|node|reservation)(?=/)": "tables, in which names are cut short",
    r"core_file_bt": "the daemons' memory",
    r"system": "the host's processes, addresses and file systems",
    r"(mom|server)_priv/jobs": "jobs' scripts and binary files",
    r"mom_priv/hooks": "copies of the server's hooks",
    r"server_priv/accounting|(server|mom|sched)_priv|": "files that PTL has no rule for",
}


def _text(data: bytes) -> str:
    return decode(data).removeprefix("\ufeff")


class Rewriting:
    """The rewriting of one snapshot. Other hosts' snapshots inside it get their own."""

    def __init__(self, source: Source, names: Names, outer: Values | None = None) -> None:
        self._source = source
        self._inner = outer is not None
        first = {s.RSCDEF_PATH, s.QMGR_PR_PATH, s.QSTAT_QF_PATH}
        found = members(source, lambda name: name in first or name.endswith("/sched_config"))
        texts = {name: _text(data) for name, data in found}
        types = settings.resource_types(texts.pop(s.RSCDEF_PATH, ""))
        types |= settings.resource_types(texts.pop(s.QMGR_PR_PATH, ""))
        self._values = outer or Values(names, types)
        queues = [each["id"] for each in parse_status(texts.pop(s.QSTAT_QF_PATH, ""), c.QUEUE)]
        self._configs = {name.split("/")[0]: parse_sched_config(t) for name, t in texts.items()}
        self._keep_prefixes(queues)
        self._passed: Counter[tuple[str, str]] = Counter()

    def _keep_prefixes(self, queues: list[str]) -> None:
        """The scheduler knows dedicated, prime and non-prime queues by how their names begin."""
        for config in self._configs.values() or [{}]:
            for setting, usual in PREFIXES.items():
                prefix = str(config.get(setting, usual)).split("#")[0].strip()
                for queue in queues:
                    if prefix and queue.startswith(prefix) and WORD.fullmatch(queue):
                        start = settings.queue_prefix(self._values, prefix)
                        self._values.names.pseudonym(queue, start)

    def _wanted(self, name: str) -> bool:
        patterns = [_SCHEDULER_FILE, _VNODE_FILE, _DAY_FILE, hooks.HOOK_FILES]
        patterns += [_HOST_FILE] * (not self._inner)
        if name in (*_FILES, s.LEFT_OUT_PATH) or any(each.fullmatch(name) for each in patterns):
            return True
        reasons = ((re.match(pattern, name), why) for pattern, why in _REASONS.items())
        self._passed[next((found[0], why) for found, why in reasons if found)] += 1
        return False

    def _scheduler_file(self, out: Folder, found: re.Match[str], data: bytes) -> None:
        scheduler, name = found.groups()
        folder = f"sched_priv_{self._values.names.label(scheduler)}" if scheduler else "sched_priv"
        entity = self._configs.get(found[0].split("/")[0], {}).get("fairshare_entity", "")
        by_queue = str(entity).strip('"') == "queue"
        if name == "usage":
            self._write(out, f"{folder}/{name}", partial(settings.usage, by_queue), data)
        else:
            treat = _SCHEDULERS.get(name, partial(settings.resource_group, by_queue))
            self._write(out, f"{folder}/{name}", treat, _text(data))

    def _write(self, out: Folder, name: str, treat: Callable, given: str | bytes) -> None:
        try:
            made = treat(self._values, given)
        except Unsafe as why:
            out.leave_out(name, str(why))
        else:
            out.write(name, encode(made) if isinstance(made, str) else made)

    def _day(self, out: Folder, found: re.Match[str], data: bytes) -> None:
        try:
            data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(LARGEST + 1) if found[2] else data
        except (OSError, EOFError, zlib.error):
            return out.leave_out(found[0], "it is damaged")
        if len(data) > LARGEST:
            return out.leave_out(found[0], f"larger than {LARGEST >> 30} GB")
        text, damaged = accounting.records(self._values, _text(data))
        out.write(found[0], gzip.compress(encode(text), mtime=0) if found[2] else encode(text))
        if damaged:
            out.leave_out(found[0], f"records that can't be read ({damaged})")

    def _host(self, out: Folder, host: str, data: bytes) -> None:
        name = self._values.names.host(host) + s.HOST_SUFFIX
        with tempfile.TemporaryDirectory(dir=out.path.parent) as scratch:
            inner = Folder(Path(scratch, new_name()))
            try:
                Rewriting(io.BytesIO(data), self._values.names, self._values).write(inner)
            except ValueError:
                return out.leave_out(name, "it can't be read")
            pack(inner.path, out.path / name, inner.path.name)

    def write_accounting(self, out: Folder) -> None:
        """Write only the accounting logs."""
        for name, data in members(self._source, _DAY_FILE.fullmatch):
            found = _DAY_FILE.fullmatch(name)
            assert found
            self._day(out, found, data)

    def write(self, out: Folder) -> None:
        """Write all that can be made safe, and the list of the rest."""
        hook_files = {}
        for name, data in members(self._source, self._wanted):
            logger.info("obfuscating %s", name)
            if name in _FILES:
                self._write(out, name, _FILES[name], _text(data))
            elif found := _SCHEDULER_FILE.fullmatch(name):
                self._scheduler_file(out, found, data)
            elif found := _VNODE_FILE.fullmatch(name):
                path = f"mom_priv/config.d/{self._values.names.label(found[1])}"
                self._write(out, path, settings.mom_config, _text(data))
            elif found := _DAY_FILE.fullmatch(name):
                self._day(out, found, data)
            elif found := _HOST_FILE.fullmatch(name):
                self._host(out, found[1], data)
            elif name == s.LEFT_OUT_PATH:
                count = len(data.splitlines())
                out.leave_out(f"what the original lacked ({count})", "its own list names hosts")
            else:
                hook_files[name] = data
        hooks.write_hooks(self._values, out, hook_files)
        for (place, why), count in sorted(self._passed.items()):
            shown = place if place == s.LOG_PATH else f"{place or '.'}/"
            out.leave_out(f"{shown} ({count} {'file' if count == 1 else 'files'})", why)
        out.leave_out("comments, paths, commands and environment variables", "free text")
        if (unknown := self._values.unknown) and not self._inner:
            logger.warning("left out, as PTL can't read them: %s", " ".join(sorted(unknown)[:50]))
            what = f"attributes and settings that PTL can't read ({len(unknown)})"
            out.leave_out(what, "they may hold names")
        out.list_left_out()


def obfuscate(source: Path, out: Folder, map_file: Path) -> None:
    """Write a snapshot's obfuscated form, adding to the map. Raises ``ValueError``."""
    if map_file.resolve().is_relative_to(source.resolve()):
        raise ValueError(f"the map {map_file} must be kept outside the snapshot")
    names = Names()
    names.load(map_file)
    Rewriting(source, names).write(out)
    names.save(map_file)
