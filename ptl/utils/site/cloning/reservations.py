"""A site's reservations, asked for again by their owners, on the same nodes."""

import contextlib
import re
import time
from collections.abc import Iterator
from datetime import datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo

from ptl.lib.cluster.process.server import ServerDaemon
from ptl.lib.core import constants as c
from ptl.lib.hosts.base import ROOT
from ptl.utils.site.cloning.requests import resource_flags, withheld
from ptl.utils.site.model import Attributes, Omission

#: One that has begun is asked for this far ahead, which the scheduler has to confirm it in.
_LEAD = 30
_ANSWER_SECONDS = 300
_FLAGS = {
    "Reserve_Name": "-N",
    "Authorized_Users": "-U",
    "Authorized_Groups": "-G",
    "group_list": "-g",
}
_PERIODS = {"MINUTELY": 60, "HOURLY": 3600, "DAILY": 86400, "WEEKLY": 604800}
_DAYS = ("MO", "TU", "WE", "TH", "FR", "SA", "SU")


class _Refused(Exception):
    """A reservation cannot be made."""


def _nodes(reservation: Attributes) -> set[str]:
    return set(re.findall(r"[(+]([^():+]+)", reservation.get("resv_nodes", "")))


def _zone(reservation: Attributes) -> tuple[str, tzinfo]:
    named = re.search(r"PBS_TZID=([^,]+)", reservation.get("Variable_List", ""))
    name = reservation.get("reserve_timezone") or (named[1] if named else "UTC")
    try:
        return name, timezone.utc if name == "UTC" else ZoneInfo(name)
    except (KeyError, OSError, ValueError):
        raise _Refused(f"this machine has no time zone {name}") from None


def _occurrences(rule: Attributes, first: datetime) -> Iterator[datetime]:
    """Yield a rule's later starts, without end."""
    if rule.get("FREQ") not in _PERIODS or any(re.match("BY(?!DAY)", key) for key in rule):
        raise _Refused("it has begun, and PTL cannot work out when its rule next applies")
    period, interval = _PERIODS[rule["FREQ"]], int(rule.get("INTERVAL", 1))
    days = rule.get("BYDAY", "").split(",") if "BYDAY" in rule else _DAYS
    weekly = rule["FREQ"] == "WEEKLY" and "BYDAY" in rule
    step = timedelta(days=1) if weekly else timedelta(seconds=period * interval)
    for count in range(1, 10**6):
        at = first + count * step
        if _DAYS[at.weekday()] in days and not (
            weekly and (first.weekday() + count) // 7 % interval
        ):
            yield at


def timing(reservation: Attributes, now: float) -> tuple[datetime, int, str]:
    """Return the start, the duration and the rule of what is left of a reservation."""
    begins, ends = (int(reservation[f"reserve_{key}"]) for key in ("start", "end"))
    zone, soon = _zone(reservation)[1], int(now) + _LEAD
    rule = dict(re.findall(r"(\w+)=([^;]+)", reservation.get("reserve_rrule", "")))
    if not rule:
        if ends <= soon:
            raise _Refused("it is over")
        return datetime.fromtimestamp(max(begins, soon), zone), ends - max(begins, soon), ""
    start = datetime.fromtimestamp(begins, zone)
    total = reservation.get("reserve_count") or rule.get("COUNT", 10**6)
    left = int(total) - int(reservation.get("reserve_index", 1)) + 1
    later = _occurrences(rule, start)
    while start.timestamp() < soon:
        start, left = next(later, start), left - 1
        if left < 1:
            raise _Refused("its last occurrence has begun")
    rule |= {"COUNT": str(left)} if "COUNT" in rule else {}
    return start, ends - begins, ";".join(f"{key}={value}" for key, value in rule.items())


class Reservations:
    """Makes reservations on a server that has none."""

    def __init__(self, server: ServerDaemon) -> None:
        self._server = server
        self._connection = server.connection.on_server
        #: Each reservation's number at the site, such as ``R12``, with its queue here.
        self.queues: dict[str, str] = {}
        self.omissions: list[Omission] = []

    def make(self, reservations: dict[str, Attributes]) -> None:
        """Make these, or list them. Maintenance comes last, since it may overlap the others."""
        for id in sorted(reservations, key=lambda id: id.startswith("M")):
            name = id.partition(".")[0]
            try:
                with self._scheduling(reservations[id].get("partition")):
                    self.queues[name] = self._make(name, reservations[id]).partition(".")[0]
            except _Refused as reason:
                self._omit(name, str(reason))
            except (KeyError, ValueError, OverflowError) as error:
                self._omit(name, f"its description is incomplete: {error}")

    def _omit(self, name: str, why: str) -> None:
        self.omissions.append(Omission(f"reservation {name}", why))

    @contextlib.contextmanager
    def _scheduling(self, partition: str | None) -> Iterator[None]:
        """Have just this partition's scheduler at work, or all: any may confirm a reservation."""
        found = self._connection.look(c.SCHED, user=ROOT)
        chosen = [each for each in found if each.get("partition") == partition] or found
        changed = {
            each["id"]: each in chosen
            for each in found
            if (each.get("scheduling") == "True") != (each in chosen)
        }
        self._connection.qmgr([f"set sched {id} scheduling={on}" for id, on in changed.items()])
        try:
            yield
        finally:
            self._connection.qmgr(
                [f"set sched {id} scheduling={not on}" for id, on in changed.items()]
            )

    @contextlib.contextmanager
    def _only_on(self, names: set[str]) -> Iterator[None]:
        nodes = self._connection.look(c.NODE, names=["resv_enable"], user=ROOT)
        closed = {node["id"] for node in nodes if node.get("resv_enable") == "False"}

        def allow(all: bool, but: set[str]) -> None:
            exceptions = [f"set node {name} resv_enable={not all}" for name in but]
            self._connection.qmgr([f"set node @default resv_enable={all}", *exceptions])

        allow(False, but=names & {node["id"] for node in nodes})
        try:
            yield
        finally:
            allow(True, but=closed)

    def _make(self, name: str, reservation: Attributes) -> str:
        wanted = _nodes(reservation)
        barred = {"Authorized_Hosts", *withheld(self._server)}
        left = {key: value for key, value in reservation.items() if key in barred}
        reservation = {key: value for key, value in reservation.items() if key not in barred}
        made = self._ask(name, reservation)
        if wanted and _nodes(made) != wanted:
            self._delete(made["id"])
            try:
                with self._only_on(wanted):
                    made = self._ask(name, reservation)
            except _Refused:
                made = self._ask(name, reservation)
            if _nodes(made) != wanted:
                self._omit(name, f"it is on other nodes: {made.get('resv_nodes', '')[:200]}")
        if lost := [key for key, value in left.items() if made.get(key) != value]:
            self._omit(name, f"it is without the site's {', '.join(lost)}")
        if int(reservation["reserve_start"]) < time.time():
            self._omit(name, "it has begun, so the clone has only what is still to come")
        return made["id"]

    def _status(self, id: str) -> Attributes:
        return next(iter(self._connection.look(c.RESV, id, user=ROOT)), {})

    def _delete(self, id: str) -> None:
        self._connection.local.run(["pbs_rdel", id], ROOT)
        self._server.context.give_time(lambda: not self._status(id), _ANSWER_SECONDS)

    def _request(self, name: str, reservation: Attributes) -> list[str]:
        start, duration, rule = timing(reservation, time.time())
        argv = ["pbs_rsub", "-m", "n", "-R", f"{start:%Y%m%d%H%M.%S}", "-D", str(duration)]
        argv += ["-r", rule] if rule else []
        for key, flag in _FLAGS.items():
            value = re.sub(
                r"@(?!\*(,|$))[^,]*", f"@{self._server.hostname}", reservation.get(key, "")
            )
            argv += [flag, value] if value not in ("", "NULL") else []
        if "delete_idle_time" in reservation:
            argv += ["-W", f"delete_idle_time={reservation['delete_idle_time']}"]
        if name.startswith("M"):
            hosts = re.findall(r"host=([^:+]+)", reservation["Resource_List.select"])
            return [*argv, "--hosts", *dict.fromkeys(hosts)]
        # Its walltime is its duration.
        asked = {
            key: value for key, value in reservation.items() if key != "Resource_List.walltime"
        }
        return argv + resource_flags(asked)

    def _ask(self, name: str, reservation: Attributes) -> Attributes:
        """Return the reservation, once it is confirmed."""
        owner, zone = reservation["Reserve_Owner"].partition("@")[0], _zone(reservation)[0]
        env = {"TZ": zone, "PBS_TZID": zone}
        done = self._connection.local.run(self._request(name, reservation), owner, env, cwd="/")
        if done.rc:
            raise _Refused(f"PBS refuses it: {' '.join(done.err[:1])}")
        id = done.out[0].split()[0]

        def decided() -> bool:
            return self._status(id).get("reserve_state") != "RESV_UNCONFIRMED"

        if not self._server.context.give_time(decided, _ANSWER_SECONDS):
            self._delete(id)
        status = self._status(id)
        if "DELET" in status.get("reserve_state", "DELETED"):
            raise _Refused("the scheduler does not confirm it")
        return status
