"""Reading and managing a server's objects, and keeping the ones that stand for them in step."""

import contextlib
import logging
import time
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from ptl.lib.cluster.client.commands import HOOK_KINDS, is_gone
from ptl.lib.cluster.current import current
from ptl.lib.cluster.process.scheduler import DEFAULT
from ptl.lib.cluster.waiting.delivery import deleting_nodes
from ptl.lib.core import constants as c
from ptl.lib.core import ifl
from ptl.lib.core.errors import PbsManagerError, PbsStatusError
from ptl.lib.core.hostnames import short_name
from ptl.lib.core.users import user_name
from ptl.lib.daemons.scheduler.handle import Scheduler
from ptl.lib.daemons.server.session import Session, User
from ptl.lib.daemons.service import refuse_database
from ptl.lib.formats.commands import Attributes, directives, listed, names_of
from ptl.lib.formats.status import Status, only, parse_status
from ptl.lib.formats.text import decode
from ptl.lib.hosts.base import ROOT
from ptl.lib.objects.base import PBSObject
from ptl.lib.objects.entities import Hook, Queue, Resource
from ptl.lib.objects.job import Job
from ptl.lib.objects.reservation import Reservation

if TYPE_CHECKING:
    from ptl.lib.daemons.server.handle import Server

logger = logging.getLogger(__name__)

#: The server attributes that only root may change.
_ROOT_ONLY = {"acl_roots", "job_sort_formula", "no_sched_hook_event"}
#: The kinds whose status is always given whole.
_LISTED_WHOLE = (c.RESV, c.SCHED, c.RSC, *HOOK_KINDS)
_FIRST_REPORT_SECONDS = 5
_MOST_JOBS = 1000


def _outcome(cmd: int, attrib: Attributes) -> Attributes:
    """Return what a directive leaves as given: not an ``INCR``, a list or ``queue_type=e``."""
    if cmd == ifl.MGR_CMD_UNSET:
        return attrib
    if cmd in (ifl.MGR_CMD_SET, ifl.MGR_CMD_CREATE) and isinstance(attrib, Mapping):
        plain = {k: v for k, v in attrib.items() if not isinstance(v, tuple | list)}
        return {k: v for k, v in plain.items() if k != ifl.ATTR_qtype}
    return None


class Managing:
    """``status`` and ``manager``."""

    def __init__(self, server: "Server", session: Session) -> None:
        self._server = server
        self._session = session

    def status(
        self,
        obj_type: int = c.SERVER,
        attrib: Attributes = None,
        id: Any = None,
        extend: str | None = None,
        level: int = logging.INFO,
        db_access: Any = None,
        runas: User = None,
        resolve_indirectness: bool = False,
        logerr: bool = True,
    ) -> list[Status]:
        """Return a dict of strings for each object, with its ``id``. Raises ``PbsStatusError``.

        For jobs, queues, nodes and the server, ``attrib`` narrows the attributes, and leaves out
        the objects that have none of them.
        """
        refuse_database(db_access)
        logger.log(level, "status: %s %s", c.PBS_OBJ_MAP.get(obj_type), id or "")
        context = self._session.daemon.context
        names = [] if obj_type in _LISTED_WHOLE else names_of(attrib)
        if obj_type in (c.JOB, c.NODE, c.RESV):
            current().settling.at_rest()
        if obj_type == c.JOB and any(name.startswith("resources_used") for name in names):
            time.sleep(max(0.0, context.run.usage_due - time.monotonic()))
        ask = self._session.connection.asked(obj_type).status
        objects = []
        for one in listed(id) or [""]:
            try:
                objects += ask(obj_type, one or None, extend, names, user_name(runas))
            except PbsStatusError as error:
                if not (obj_type in (c.SCHED, *HOOK_KINDS) and is_gone(error)):
                    logger.log(logging.ERROR if logerr else logging.DEBUG, "%s", error.msg)
                    raise
        if resolve_indirectness:
            self._resolve(objects)
        if obj_type == c.QUEUE and not id:
            for name in self._server.queues.keys() - {queue["id"] for queue in objects}:
                del self._server.queues[name]
        self._server.update_attributes(obj_type, objects, overwrite=not names)
        narrowed = only(objects, names)
        return [each for each in narrowed if not names or len(each) > 1 or "id" in names]

    def selstat(
        self,
        select_list: Attributes,
        rattrib: Attributes,
        runas: User = None,
        extend: str | None = None,
    ) -> list[Status]:
        """Return the attributes ``rattrib`` of the jobs that ``select`` finds."""
        chosen = set(self._server.select(select_list, extend, runas))
        # In one request, so that a job that has ended since is left out and is no error.
        letters = "".join(letter for letter in (extend or "").replace("T", "t") if letter in "tx")
        names = [*names_of(rattrib), "id"] if rattrib else None
        jobs = self._server.status(c.JOB, names, extend=letters or None, runas=runas)
        return [job for job in jobs if job["id"] in chosen]

    def update_version_info(self) -> None:
        """Read ``pbs_version`` into the server's ``attributes``."""
        self._server.status(c.SERVER, "pbs_version", level=logging.DEBUG)

    def logit(
        self, msg: str, obj_type: int, attrib: Attributes, id: Any, level: int = logging.INFO
    ) -> None:
        """Log a line about a request: its words, the kind of object, its id and its attributes."""
        parts = (msg.strip(), c.PBS_OBJ_MAP.get(obj_type), ",".join(listed(id)), attrib)
        logger.log(level, "%s%s", self._server.logprefix, " ".join(map(str, filter(None, parts))))

    def _resolve(self, nodes: list[Status]) -> None:
        """Replace each ``@vnode`` value with that vnode's own."""
        every = {node["id"]: node for node in self._session.connection.look(c.NODE)}
        for node in nodes:
            for name, value in node.items():
                if value.startswith("@"):
                    node[name] = every.get(value[1:], {}).get(name, value)

    def update_attributes(self, obj_type: int, bs: list[Status], overwrite: bool = False) -> None:
        """Copy status into the objects that stand for it, such as ``self.jobs[id]``."""
        server = self._server
        for status in bs if server.ptl_conf["update_attributes"] else ():
            if obj_type == c.NODE:
                server.nodes[status["id"]] = status
            elif (mirror := self._mirror(obj_type, status["id"], overwrite)) is not None:
                mirror.attributes.update(status)
            if obj_type == c.SERVER:
                server.default_queue = status.get("default_queue", server.default_queue)

    def _mirror(self, kind: int, id: str, create: bool = True) -> PBSObject | None:
        """Return the object that stands for one of PBS's. Only some strangers' jobs get one."""
        server = self._server
        makers: dict[int, tuple[dict[str, Any], Callable[[], PBSObject] | None]] = {
            c.SERVER: ({id: server}, None),
            c.JOB: (server.jobs, Job if create and len(server.jobs) < _MOST_JOBS else None),
            c.RESV: (server.reservations, Reservation),
            c.QUEUE: (server.queues, lambda: Queue(id, server=server)),
            c.HOOK: (server.hooks, lambda: Hook(id, server=server)),
            c.PBS_HOOK: (server.pbshooks, lambda: Hook(id, server=server)),
            c.RSC: (server.resources, lambda: Resource(id)),
            c.SCHED: (server.schedulers, lambda: Scheduler(server, id=id)),
        }
        known, make = makers.get(kind, ({}, None))
        if id not in known and make:
            known[id] = make()
        return known.get(id)

    def manager(
        self,
        cmd: int,
        obj_type: int,
        attrib: Attributes = None,
        id: Any = None,
        extend: str | None = None,
        level: int = logging.INFO,
        sudo: bool | None = None,
        runas: User = None,
        logerr: bool = True,
        *,
        expect: bool = False,
        max_attempts: int | None = None,
    ) -> int:
        """Give ``qmgr`` a directive. Returns 0, or raises ``PbsManagerError``.

        A value may be a list, or ``(INCR, value)`` or ``(DECR, value)``. Hooks, and attributes
        that only root may set, are managed as root unless ``sudo`` is False. With ``expect``, the
        values that it sets or unsets are then given to ``expect``, with ``max_attempts``.
        """
        if max_attempts is not None and not expect:
            raise ValueError("manager's max_attempts is for expect=True")
        if extend:
            raise ValueError(f"qmgr has no counterpart of extend={extend!r}")
        steps = directives(cmd, obj_type, attrib, id)
        text = "; ".join(steps)
        logger.log(level, "manager: %s", text)
        names = names_of(attrib)
        if sudo is None:
            sudo = obj_type in HOOK_KINDS or not _ROOT_ONLY.isdisjoint(names)
        user = user_name(runas) or (ROOT if sudo else None)
        daemon, connection = self._session.daemon, self._session.connection
        if obj_type == c.SCHED and cmd == ifl.MGR_CMD_DELETE:
            for name in set(listed(id)) & set(daemon.schedulers):
                daemon.schedulers[name].note_handled()
        client = connection.local if user == ROOT else connection.asked(obj_type)
        deletes_nodes = (cmd, obj_type) == (ifl.MGR_CMD_DELETE, c.NODE)
        with deleting_nodes(daemon) if deletes_nodes else contextlib.nullcontext():
            for step in steps:
                self._session.request(["qmgr", "-c", step], PbsManagerError, user, logerr, client)
        if cmd == ifl.MGR_CMD_LIST:
            listing = parse_status(decode(self._session.last.stdout), obj_type)
            self._server.update_attributes(obj_type, listing, overwrite=True)
        else:
            daemon.changes.note(cmd, obj_type, listed(id), names, text)
            daemon.context.run.note_objects(obj_type, listed(id))
            for one in listed(id) or [DEFAULT] * (obj_type == c.SCHED):
                self._follow(cmd, obj_type, one)
        if expect and (wanted := _outcome(cmd, attrib)):
            op = c.UNSET if cmd == ifl.MGR_CMD_UNSET else c.EQ
            named = None if id == "@default" else id
            self._server.expect(obj_type, wanted, named, op, max_attempts=max_attempts, level=level)
        return 0

    def _follow(self, cmd: int, kind: int, id: str) -> None:
        """Keep the objects that stand for PBS's in step with a directive."""
        server, daemon = self._server, self._session.daemon
        if cmd == ifl.MGR_CMD_DELETE:
            mirrors: dict[int, list[dict[str, Any]]] = {
                c.QUEUE: [server.queues],
                c.RSC: [server.resources],
                c.SCHED: [server.schedulers, daemon.schedulers],
            }
            for known in mirrors.get(kind, ()):
                known.pop(id, None)
        elif kind in (c.QUEUE, c.SCHED):
            self._mirror(kind, id)
            if kind == c.SCHED:
                daemon.scheduler(id).refresh()
        elif (cmd, kind) == (ifl.MGR_CMD_CREATE, c.RSC):
            server.update_attributes(kind, self._session.connection.look(kind, id), overwrite=True)
        elif (cmd, kind) == (ifl.MGR_CMD_CREATE, c.NODE):
            # The scheduler tries nodes in the order in which they were made, and suites rely on
            # that: a MoM gets time to add its vnodes before any other node is made.
            for mom in daemon.moms:
                if mom.shortname == short_name(id) and mom.definitions() and mom.process():
                    mom.give_time_to_join(_FIRST_REPORT_SECONDS)
