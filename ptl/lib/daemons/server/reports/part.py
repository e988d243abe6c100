"""``Reports``: the part of ``Server`` that fetches what each report needs."""

import contextlib
import logging
import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ptl.lib.core import attributes
from ptl.lib.core import constants as c
from ptl.lib.core.errors import ClusterError, PbsStatusError
from ptl.lib.core.units import format_duration
from ptl.lib.daemons.server.reports import amounts, classes
from ptl.lib.daemons.server.reports.holes import Calendar
from ptl.lib.daemons.server.reports.limits import limit_rows, parse_limits
from ptl.lib.daemons.server.reports.utilization import Figures, utilization
from ptl.lib.daemons.server.session import Session
from ptl.lib.daemons.service import refuse_database
from ptl.lib.formats.commands import Attributes, names_of
from ptl.lib.formats.config.holidays import entries
from ptl.lib.formats.status import Status
from ptl.lib.formats.text import decode, listed
from ptl.lib.hosts.base import ROOT
from ptl.lib.hosts.recorded import RecordedHost
from ptl.lib.objects.entities import EquivClass, Limit

logger = logging.getLogger(__name__)

Objects = Iterable[Status] | Mapping[str, Status] | None
Holes = dict[str, list[EquivClass]]

_OF_NODES = ["resources_available.ncpus", "resources_available.mem", "state"]
_USUAL = {
    c.NODE: _OF_NODES,
    c.HOST: _OF_NODES,
    c.JOB: ["Resource_List.select", "queue", "array_indices_submitted"],
    c.RESV: ["Resource_List.select"],
}
_DATE, _DEDICATED = "%a %b %d %H:%M:%S %Y", "%m/%d/%Y %H:%M"


class Reports:
    """Each report asks the server for the objects that it is not given."""

    def __init__(self, session: Session) -> None:
        self._session = session

    def _objects(self, kind: int, given: Objects, extend: str | None = None) -> list[Status]:
        if given is not None:
            return list(given.values() if isinstance(given, Mapping) else given)
        connection = self._session.connection
        recorded = isinstance(self._session.daemon.host, RecordedHost)
        look = connection.every_job() if kind == c.JOB and not recorded else connection.look
        return look(kind, extend=extend)

    def _consumable(self) -> Callable[[str], bool]:
        """Return a test of whether jobs use a vnode's resource up. An undefined one may be."""
        flags = {name: resource.flags for name, resource in attributes.RESOURCES.items()}
        with contextlib.suppress(PbsStatusError, ClusterError):
            flags |= {each["id"]: each.get("flag", "") for each in self._objects(c.RSC, None)}
        return lambda name: not {"n", "f"}.isdisjoint(flags.get(name, "n"))

    def equivalence_classes(
        self,
        obj_type: int | None = None,
        attrib: Attributes = None,
        bslist: list[Status] | None = None,
        op: int = c.RESOURCES_AVAILABLE,
        show_zero_resources: bool = True,
        db_access: Any = None,
        resolve_indirectness: bool = False,
    ) -> list[EquivClass]:
        """Group the objects that agree in ``attrib``: by default nodes, by cpus, memory and state.

        A vnode is described by what a new job could get of it, or with ``op=RESOURCES_TOTAL`` by
        all that it has.
        """
        refuse_database(db_access)
        kind = c.NODE if obj_type is None else obj_type
        if not (names := names_of(attrib) or _USUAL.get(kind)):
            raise ValueError(f"name the attributes by which to group {c.PBS_OBJ_MAP.get(kind)}s")
        if op not in (c.RESOURCES_AVAILABLE, c.RESOURCES_TOTAL):
            raise ValueError(f"op={op!r} is neither RESOURCES_AVAILABLE nor RESOURCES_TOTAL")
        objects = self._objects(kind, bslist)
        objects = amounts.direct(objects) if resolve_indirectness else objects
        names = amounts.spelt(names, objects)
        left = op == c.RESOURCES_AVAILABLE and kind in (c.NODE, c.HOST)
        is_taken = self._consumable() if left else lambda name: False
        described = ((each["id"], classes.describe(each, names, is_taken)) for each in objects)
        return classes.grouped(
            each for each in described if show_zero_resources or not classes.has_none(each[1])
        )

    def show_equivalence_classes(
        self,
        eq: Iterable[EquivClass] | None = None,
        obj_type: int | None = None,
        attrib: Attributes = None,
        bslist: list[Status] | None = None,
        op: int = c.RESOURCES_AVAILABLE,
        show_zero_resources: bool = True,
        db_access: Any = None,
        resolve_indirectness: bool = False,
    ) -> None:
        """Print the classes ``eq``, or else those that the other arguments give, one to a line."""
        how = (op, show_zero_resources, db_access, resolve_indirectness)
        for each in self.equivalence_classes(obj_type, attrib, bslist, *how) if eq is None else eq:
            print(each)

    def utilization(
        self,
        resources: str | Sequence[str] | None = None,
        nodes: Objects = None,
        jobs: Objects = None,
        entity: Mapping[str, Any] | None = None,
    ) -> Figures:
        """Return ``[used, total]`` for each consumable resource, and for ``nodes``.

        Only vnodes in service count. ``entity``, such as ``{"user": "bob"}``, picks the jobs.
        """
        vnodes = self._objects(c.NODE, nodes)
        names = amounts.spelt_resources(listed(resources or ["ncpus", "mem"]), vnodes)
        running = self._objects(c.JOB, jobs, "t") if entity else []
        return utilization([*filter(self._consumable(), names)], vnodes, running, entity or {})

    def _dedicated(self, file: str | None, moment: Callable[[str, str], float]) -> list[Any]:
        daemon = self._session.daemon
        if not file and daemon.conf.get("PBS_START_SCHED") == "0":
            logger.warning(
                "dedicated time is not allowed for: %s has no scheduler", daemon.host.name
            )
            return []
        try:
            path = daemon.home("sched_priv/dedicated_time")
            data = Path(file).read_bytes() if file else daemon.host.read(path, user=ROOT)
        except OSError as error:
            if file:
                raise
            logger.warning("dedicated time is not allowed for, as it can't be read: %s", error)
            return []
        periods = []
        for line in entries(decode(data)):
            words = line.split()
            try:
                if not line.startswith("00/00/0000"):
                    periods.append([moment(" ".join(words[i : i + 2]), _DEDICATED) for i in (0, 2)])
            except ValueError:
                raise ValueError(
                    f"dedicated time {line!r} is not two of MM/DD/YYYY HH:MM"
                ) from None
        return periods

    def whats_available(
        self,
        attrib: Attributes = None,
        jobs: Objects = None,
        resvs: Objects = None,
        nodes: Objects = None,
        *,
        dedicated_time: str | None = None,
    ) -> Holes:
        """Return the classes of what is free now, by how long: ``HH:MM:SS``, or ``infinity``.

        Reservations, top jobs and the default scheduler's dedicated time, or that in the file
        ``dedicated_time``, end a hole.
        """
        host = self._session.daemon.host
        now, epoch = (host.now(), host.epoch) if isinstance(host, RecordedHost) else _here()
        vnodes = amounts.direct(self._objects(c.NODE, nodes))
        calendar = Calendar(vnodes, now, lambda t: float(t) if t.isdecimal() else epoch(t, _DATE))
        reserved = calendar.add_reservations(self._objects(c.RESV, resvs))
        every = self._objects(c.JOB, jobs, "t")
        calendar.add_jobs(job for job in every if job.get("queue") not in reserved)
        calendar.add_dedicated(self._dedicated(dedicated_time, epoch))
        names, consumable = amounts.spelt(names_of(attrib) or _OF_NODES, vnodes), self._consumable()
        resources = [name.removeprefix(amounts.AVAILABLE) for name in names if "." in name]
        resources = [*filter(consumable, resources)] or ["ncpus"]
        holes = defaultdict(list)
        for node in filter(amounts.is_open, vnodes):
            values = classes.describe(node, names, consumable)
            seconds = calendar.free_for(node["id"], resources)
            full = any(amounts.free(node, name) == 0 for name in resources)
            if seconds >= 1 and not full and not classes.has_none(values):
                holes[seconds if seconds == math.inf else int(seconds)].append((node["id"], values))
        return {
            "infinity" if seconds == math.inf else format_duration(seconds): classes.grouped(found)
            for seconds, found in sorted(holes.items())
        }

    def show_whats_available(
        self,
        wa: Holes | None = None,
        attrib: Attributes = None,
        jobs: Objects = None,
        resvs: Objects = None,
        nodes: Objects = None,
    ) -> None:
        """Print the holes ``wa``, or else those that the other arguments give."""
        holes = self.whats_available(attrib, jobs, resvs, nodes) if wa is None else wa
        print(f"{'Duration of availability':24} | Resources available")
        for duration, found in holes.items():
            for each in found:
                print(f"{duration:24} | {each}")

    def parse_server_limits(
        self, server: Objects = None, db_access: Any = None
    ) -> dict[int, list[Limit]]:
        """Return ``{SERVER: limits}``; nothing if it has none."""
        refuse_database(db_access)
        limits = parse_limits(c.SERVER, self._objects(c.SERVER, server))
        return {c.SERVER: limits} if limits else {}

    def parse_queue_limits(
        self, queues: Objects = None, id: str | None = None, db_access: Any = None
    ) -> dict[int, list[Limit]]:
        """Return ``{QUEUE: limits}``, of one queue or of all; nothing if they have none."""
        refuse_database(db_access)
        chosen = [each for each in self._objects(c.QUEUE, queues) if id in (None, each["id"])]
        if id and not chosen:
            raise ValueError(f"there is no queue {id!r}")
        limits = parse_limits(c.QUEUE, chosen)
        return {c.QUEUE: limits} if limits else {}

    def parse_all_limits(
        self, server: Objects = None, queues: Objects = None, db_access: Any = None
    ) -> dict[int, list[Limit]]:
        """Return the server's limits and the queues'."""
        return self.parse_server_limits(server, db_access) | self.parse_queue_limits(queues)

    def limits_info(
        self,
        etype: str | None = None,
        ename: str | None = None,
        server: Objects = None,
        queues: Objects = None,
        jobs: Objects = None,
        db_access: Any = None,
        over: bool = False,
    ) -> list[dict[str, Any]]:
        """Return a row for each limit and entity, with its ``usage/limit`` and ``remainder``.

        ``etype`` is ``u``, ``g``, ``p`` or ``o``. ``over`` keeps the rows with less than none left.
        """
        if etype not in (None, *"ugpo") or (ename and not etype):
            raise ValueError(f"etype={etype!r} is not one of u, g, p and o")
        queues = self._objects(c.QUEUE, queues)
        every = self.parse_all_limits(server, queues, db_access).values()
        limits = [x for some in every for x in some if x.entity and etype in (None, x.entity.type)]
        rows = limit_rows(limits, queues, self._objects(c.JOB, jobs, "t"), ename and str(ename))
        return [row for row in rows if not over or row["remainder"] < 0]


def _here() -> tuple[float, Callable[[str, str], float]]:
    """Return the time, and how to read a date, for a server that is asked from this process."""
    return time.time(), lambda text, form: time.mktime(time.strptime(text, form))
