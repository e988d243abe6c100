"""``RecordedHost``: a snapshot, as a host on which files and status can be read."""

import errno
import functools
import json
import logging
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta, timezone, tzinfo
from pathlib import Path

from dateutil import tz

from ptl.lib.core import constants as c
from ptl.lib.core import snapshots as s
from ptl.lib.core.errors import ClusterError
from ptl.lib.core.hostnames import short_name
from ptl.lib.formats.config.pbs_conf import format_conf, parse_conf
from ptl.lib.formats.status import Status, parse_status
from ptl.lib.formats.text import decode, encode
from ptl.lib.hosts.archived import members
from ptl.lib.hosts.base import ROOT, File, Host, Result

logger = logging.getLogger(__name__)

_PATHS = {
    c.SERVER: s.QSTAT_BF_PATH,
    c.QUEUE: s.QSTAT_QF_PATH,
    c.JOB: s.QSTAT_F_PATH,
    c.NODE: s.PBSNODES_VA_PATH,
    c.HOST: s.PBSNODES_A_PATH,
    c.RESV: s.PBS_RSTAT_F_PATH,
    c.SCHED: s.QMGR_LSCHED_PATH,
    c.PBS_HOOK: s.QMGR_LPBSHOOK_PATH,
    c.HOOK: s.QMGR_PH_PATH,
    c.RSC: s.RSCDEF_PATH,
}
#: For each kind of object: what starts its heading, and how far its attributes are indented.
_LAYOUTS = {
    c.JOB: ("Job Id: ", 4),
    c.SERVER: ("Server: ", 4),
    c.QUEUE: ("Queue: ", 4),
    c.RESV: ("Resv ID: ", 0),
    c.NODE: ("", 5),
    c.HOST: ("", 5),
    c.SCHED: ("Sched ", 4),
    c.HOOK: ("Hook ", 4),
    c.PBS_HOOK: ("Hook ", 4),
    c.RSC: ("Resource ", 4),
}
_QMGR = {"sched": c.SCHED, "hook": c.HOOK, "pbshook": c.PBS_HOOK, "resource": c.RSC}
_UNKNOWN = {c.JOB: "Job Id", c.RESV: "Reservation", c.SCHED: "Scheduler", c.HOST: "node"}
_CONF = {"PBS_EXEC": "/opt/pbs", "PBS_HOME": "/var/spool/pbs"}


def format_status(objects: Iterable[Status], kind: int) -> str:
    """Return the listing that ``parse_status`` reads as these objects."""
    heading, indent = _LAYOUTS[kind]
    lines = []
    for status in objects:
        lines.append(heading + status["id"])
        for name, value in status.items():
            limits = re.split(r"(?<=\]),(?=\[)", value) if value.startswith("[") else [value]
            if name not in ("id", "Resv ID"):
                lines += [f"{'':{indent}}{name} = {each}" for each in limits]
        lines.append("")
    return "".join(f"{line}\n" for line in lines)


def _parse(text: str, kind: int, path: str) -> list[Status]:
    # As an editor may have saved it. Only where qstat has wrapped a line does a last blank count.
    text = re.sub(r"[ \t]+(?=\n(?!\t)|\Z)", "", re.sub(r"\r\n?", "\n", text))
    if path == s.RSCDEF_PATH:
        rows = filter(None, (line.partition("#")[0].split() for line in text.splitlines()))
        return [{"id": name, **dict(w.partition("=")[::2] for w in rest)} for name, *rest in rows]
    if path == s.QMGR_PH_PATH:
        hooks: dict[str, Status] = {}
        for hook, name, more, value in re.findall(r"(?m)^set hook (\S+) (\S+) (\+?)= (.*)", text):
            status = hooks.setdefault(hook, {"id": hook})
            status[name] = f"{status[name]},{value.strip()}" if more else value.strip()
        return list(hooks.values())
    objects = parse_status(text, kind)
    if text.strip() and not any(len(each) > 1 for each in objects):
        raise ValueError(f"{path} is not a full listing of {c.PBS_OBJ_MAP[kind]}s")
    return objects


class RecordedHost(Host):
    """Answers from ``snap``, a snapshot's folder or archive, and from the listings in ``snapmap``.

    That has a file for each kind of object, and comes first. Any other request raises
    ``ClusterError``, so nothing can reach a live cluster.
    """

    def __init__(self, snap: str | None, snapmap: Mapping[int, str]) -> None:
        if wrong := [kind for kind in snapmap if kind not in _PATHS]:
            raise ValueError(f"snapmap: {wrong[0]!r} is not a kind of object, such as JOB or NODE")
        self._snap, self._snapmap = snap, snapmap
        self._given = {kind: Path(path).read_bytes() for kind, path in snapmap.items()}
        small = {*_PATHS.values(), s.QSTAT_TF_PATH, s.QSTAT_XF_PATH, s.PBS_CONF_PATH}
        small |= {s.CTIME_PATH, s.SITE_PATH}
        found = members(snap, lambda n: n in small or n.startswith("sched_priv")) if snap else ()
        self._files = dict(found)
        self._conf = _CONF | parse_conf(self.text(s.PBS_CONF_PATH) or "")
        known = self.knows(c.SERVER) and self._objects(c.SERVER, "")
        name = known[0]["id"] if known else self._conf.get("PBS_SERVER", "server")
        # So that nothing which goes by this name, such as a handle's ``pi``, finds the live host.
        super().__init__(f"{short_name(name)}.snapshot.invalid")
        vars(self).update(login=ROOT, fqdn=self.name, platform="linux")

    def text(self, name: str) -> str | None:
        """Return one of the snapshot's listings or small files, by its path there."""
        return decode(self._files[name]).removeprefix("\ufeff") if name in self._files else None

    def now(self) -> float:
        """Return when the snapshot was taken; or else when the newest listing was written."""
        if taken := self.text(s.CTIME_PATH):
            return float(taken)
        if self._snap or not self._snapmap:
            raise ValueError(f"{self._snap} has no {s.CTIME_PATH}, which says when it was taken")
        return max(map(os.path.getmtime, self._snapmap.values()))

    @functools.cached_property
    def _zone(self) -> tzinfo | None:
        if not (facts := json.loads(self.text(s.SITE_PATH) or "{}")):
            logger.warning("the site's time zone is not recorded: dates are read in TZ's, or local")
            return None
        named = facts.get("timezone") and tz.gettz(facts["timezone"])
        return named or timezone(timedelta(seconds=facts.get("utc_offset", 0)))

    def epoch(self, date: str, form: str) -> float:
        """Return the time of a date that was written at the site."""
        return datetime.strptime(date, form).replace(tzinfo=self._zone).timestamp()

    def knows(self, kind: int) -> bool:
        """Return whether there is a listing of this kind of object."""
        return kind in self._snapmap or _PATHS[kind] in self._files

    @property
    def _hides(self) -> bool:
        """Whether the server counts more jobs than are listed, and shows users only their own."""
        server = next(iter(self._objects(c.SERVER, "") if self.knows(c.SERVER) else ()), {})
        counts = re.findall(r":(\d+)", server.get("state_count", ""))
        listed = len(re.findall(r"(?m)^Job Id: ", self.text(s.QSTAT_F_PATH) or ""))
        return server.get("query_other_jobs") != "True" and sum(map(int, counts)) > listed

    def _objects(self, kind: int, flags: str) -> list[Status]:
        if kind in self._snapmap:
            path = str(self._snapmap[kind])
            found = _parse(decode(self._given[kind]).removeprefix("\ufeff"), kind, path)
            if kind == c.JOB and "t" not in flags:
                found = [job for job in found if not re.search(r"\[\d", job["id"])]
            finished = () if "x" in flags else ("F", "M")
            return [each for each in found if each.get("job_state") not in finished]
        paths = [{"t": s.QSTAT_TF_PATH, "x": s.QSTAT_XF_PATH}[flag] for flag in flags]
        objects: dict[str, Status] = {}
        if paths == [s.QSTAT_TF_PATH] and paths[0] not in self._files:  # as in older snapshots
            paths = []
        for path in paths or [_PATHS[kind]]:
            if (text := self.text(path)) is None:
                lack = f"{self._snap} has no {path}" if self._snap else "no file was given"
                raise ClusterError(f"the {c.PBS_OBJ_MAP[kind]}s are not known: {lack}")
            objects |= {each["id"]: each for each in _parse(text, kind, path)}
        # Only a manager is shown euser.
        if kind == c.JOB and not any("euser" in job for job in objects.values()) and self._hides:
            raise ClusterError(
                f"not all the jobs are known: {self._snap} was not taken by a manager, "
                "and the server hides other users' jobs"
            )
        return list(objects.values())

    def _request(self, program: str, words: list[str]) -> tuple[int, list[str], str] | None:
        """Return the kind, the names and the flags in one of ``status_command``'s commands."""
        named = [word for word in words[1:] if not word.startswith(("-", "@"))]
        if program == "qstat" and words[0] in ("-Bf", "-Qf"):
            queues = [name.partition("@")[0] for name in named]
            return (c.SERVER, [], "") if words[0] == "-Bf" else (c.QUEUE, queues, "")
        flags = "".join(word[1:] for word in words[1:] if word.startswith("-"))
        if program == "qstat" and set(flags) <= set("tx"):
            return c.JOB, named, flags
        if program == "pbsnodes" and words[0] == "-s":
            return c.NODE if "-v" in words else c.HOST, named[1:], ""
        if program == "pbs_rstat":
            return c.RESV, named, ""
        listing = re.fullmatch(rf"-c list ({'|'.join(_QMGR)})(?: (\S+))?", " ".join(words))
        if program == "qmgr" and listing:
            names = (listing[2] or "@").split(",")
            return _QMGR[listing[1]], [name for name in names if not name.startswith("@")], ""
        return None

    def _run(self, argv: Sequence[str], *how: object, **more: object) -> Result:
        return self._execute(argv, b"", None)

    def _execute(self, argv: Sequence[str], stdin: bytes, timeout: float | None) -> Result:
        program = os.path.basename(argv[0])
        if not (request := self._request(program, [*argv[1:]] or [""])):
            raise ClusterError(f"a snapshot can only be read: {program} can't be run on it")
        kind, names, flags = request
        objects = self._objects(kind, flags)
        if names and kind == c.JOB and re.search(r"\[\d", names[0]):
            objects = self._objects(kind, "t")

        def is_named(status: Status, name: str) -> bool:
            ids = [status["id"], status["id"].partition(".")[0] * (kind in (c.JOB, c.RESV))]
            return name in ids or ("t" in flags and name == status.get("array_id"))

        for name in names:
            if not any(is_named(each, name) for each in objects):
                noun = _UNKNOWN.get(kind, c.PBS_OBJ_MAP[kind])
                said = "hook not found" if "hook" in noun else f"Unknown {noun}"
                return Result(1, b"", encode(f"{program}: {said} {name}\n"))
        chosen = (x for x in objects if not names or any(is_named(x, name) for name in names))
        return Result(0, encode(format_status(chosen, kind)), b"")

    @functools.cached_property
    def _places(self) -> dict[str, str]:
        """Where each of the host's folders is in the snapshot, the most particular first."""
        places = {}
        for each in self._objects(c.SCHED, "") if self.knows(c.SCHED) else ():
            end = "" if each["id"] == "default" else f"_{each['id']}"
            for key, name in (("sched_priv", "sched_priv"), ("sched_log", "sched_logs")):
                if key in each:
                    places[each[key]] = f"{name}{end}/"
        return places | {self._conf["PBS_HOME"]: ""}

    def read(self, path: str, *, user: str | None = None, offset: int = 0) -> bytes:
        if path == self.conf_file:
            return encode(format_conf(self._conf))
        for folder, place in self._places.items():
            if path.startswith(f"{folder}/"):
                name = place + path.removeprefix(f"{folder}/")
                if name in self._files:
                    return self._files[name][offset:]
                if name.startswith("sched_priv"):
                    raise FileNotFoundError(errno.ENOENT, "the snapshot has no such file", name)
                break
        raise ClusterError(f"only status and sched_priv are read from a snapshot, not {path}")

    def read_files(self, paths: Iterable[str], *, user: str | None = None) -> dict[str, File]:
        return {path: File(self.read(path), 0o644) for path in self.existing(paths)}

    def existing(self, paths: Iterable[str], *, user: str | None = None) -> set[str]:
        found = set()
        for path in paths:
            try:
                self.read(path)
            except FileNotFoundError:
                continue
            found.add(path)
        return found
