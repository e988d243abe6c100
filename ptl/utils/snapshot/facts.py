"""``site.json``: what a clone needs and PBS does not record, the time zone and users' groups."""

import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from ptl.lib.core import snapshots as s
from ptl.lib.formats.config.pbs_conf import parse_conf
from ptl.lib.formats.text import decode, encode
from ptl.utils.snapshot.reader import Reader

VERSION = 1
#: The name of a zone in the tz database.
ZONE = re.compile(
    r"(?:(?:Africa|America|Antarctica|Arctic|Asia|Atlantic|Australia|Europe|Indian|Pacific|Etc|US"
    r"|Canada|Brazil|Chile|Mexico)(?:/[A-Z][A-Za-z0-9_+-]*){1,2}|UTC|GMT|[CEMW]ET"
    r"|[ECMP]ST\d[ECMP]DT|Japan|Israel|Singapore|Turkey|Poland|Portugal|Hongkong|PRC|ROK|GB|NZ)"
)
_NAME = r"[^\s,@:;=\"'\[\]+-][^\s,@:;=\"'\[\]]*"
_LISTS = re.compile(
    r"^\s*(?:managers|operators|acl_roots|acl_(?:resv_)?users|Authorized_Users|Reserve_Owner"
    r"|Job_Owner|User_List|euser) = (.*)",
    re.MULTILINE,
)
_LISTINGS = (s.QSTAT_BF_PATH, s.QSTAT_QF_PATH, s.QSTAT_F_PATH, s.QSTAT_XF_PATH, s.PBS_RSTAT_F_PATH)
#: For each user that the host knows: the name, then the groups, the primary one first.
_GROUPS = r"""
while IFS= read -r name; do
    groups=$(id -Gnz -- "$name" 2>/dev/null | tr '\0' :)
    [ -z "$groups" ] || printf '%s:%s\n' "$name" "$groups"
done
"""


def _texts(folder: Path, patterns: Iterable[str]) -> Iterator[str]:
    for pattern in patterns:
        yield from (decode(path.read_bytes()) for path in folder.glob(pattern) if path.is_file())


def _users(folder: Path) -> set[str]:
    """Return the names in jobs, reservations, lists, limits, the fairshare trees and accounting."""
    found = set()
    for text in _texts(folder, _LISTINGS):
        text = text.replace("\n\t", "")
        for value in set(_LISTS.findall(text)):
            found.update(re.findall(rf"(?:^|,)\s*[+-]?({_NAME})", value))
        found.update(re.findall(rf"\[u:({_NAME})=", text))
    for text in _texts(folder, ["sched_priv*/resource_group"]):
        found.update(re.findall(rf"^[ \t]*(?!#)(?:{_NAME}:)?({_NAME})", text, re.MULTILINE))
    for text in _texts(folder, [f"{s.ACCT_LOGS_PATH}/*"]):
        found.update(re.findall(rf";(?:user|owner|requestor)=({_NAME})", text))
    return {name for name in found if name.isprintable() and name != "PBS_GENERIC"}


def _zone(reader: Reader, folder: Path) -> str | None:
    """Return the daemons' zone: that of ``pbs_environment``, or else the host's."""
    for text in _texts(folder, [s.PBS_ENV_PATH]):
        if named := parse_conf(text).get("TZ"):
            return named.lstrip(":").rpartition("zoneinfo/")[2]
    link = "".join(reader.run(["readlink", "/etc/localtime"]).out)
    if "zoneinfo/" in link:
        return link.rpartition("zoneinfo/")[2].removeprefix("posix/")
    return "".join(reader.run(["cat", "/etc/timezone"]).out[:1]).strip() or None


def site_facts(reader: Reader, folder: Path) -> bytes:
    """Return the file, for a snapshot whose other files are in place."""
    zone = _zone(reader, folder)
    offset = reader.run(["env", *([f"TZ={zone}"] if zone else []), "date", "+%z"]).out[0]
    seconds = int(offset[1:3]) * 3600 + int(offset[3:5]) * 60
    names = encode("".join(f"{name}\n" for name in sorted(_users(folder))))
    answer = reader.run(["sh", "-c", _GROUPS], stdin=names)
    if answer.rc:
        reader.leave_out(f"{s.SITE_PATH}: users' groups", " ".join(answer.err[:1]))
    rows = (line.rstrip(":").split(":") for line in answer.out)
    facts = {
        "version": VERSION,
        "timezone": zone if zone and ZONE.fullmatch(zone) else None,
        "utc_offset": -seconds if offset.startswith("-") else seconds,
        "users": {name: groups for name, *groups in rows},
    }
    return encode(json.dumps(facts, indent=1) + "\n")
