"""The server's process, and reading and managing its objects."""

import logging
import re
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ptl.lib.core import constants as c
from ptl.lib.core import ifl
from ptl.lib.core.context import options
from ptl.lib.core.errors import PbsManagerError, PbsQtermError, PbsServiceError, PbsStatusError
from ptl.lib.core.users import PbsUser, user_name
from ptl.lib.core.waiting import settle, wait_until
from ptl.lib.daemons.client import HOOK_KINDS, Client, is_gone
from ptl.lib.daemons.instances import PBSServiceInstanceWrapper, short
from ptl.lib.daemons.scheduler import Scheduler
from ptl.lib.daemons.service import PBSService
from ptl.lib.formats.commands import Attributes, directives, listed, names_of
from ptl.lib.formats.status import Status, only, parse_status
from ptl.lib.formats.text import decode
from ptl.lib.hosts.base import ROOT
from ptl.lib.hosts.registry import get_host
from ptl.lib.objects.entities import Hook, Queue, Resource
from ptl.lib.objects.job import Job
from ptl.lib.objects.reservation import Reservation

User = PbsUser | str | None

NCPUS = "resources_available.ncpus"
#: The server attributes that only root may change.
_ROOT_ONLY = {"acl_roots", "job_sort_formula", "no_sched_hook_event"}
#: The kinds whose status is always given whole.
_LISTED_WHOLE = (c.RESV, c.SCHED, c.RSC, *HOOK_KINDS)
_QTERM_MANNERS = {ifl.SHUT_IMMEDIATE: "immediate", ifl.SHUT_DELAY: "delay", ifl.SHUT_QUICK: "quick"}
_QTERM_ALSO = {
    ifl.SHUT_WHO_SCHED: "-s",
    ifl.SHUT_WHO_MOM: "-m",
    ifl.SHUT_WHO_SECDRY: "-f",
    ifl.SHUT_WHO_IDLESECDRY: "-i",
    ifl.SHUT_WHO_SECDONLY: "-F",
}
_SETTLING = 0.1
_NODES_SECONDS = 15


class ServerBase(PBSService):
    """What every other part of ``Server`` builds on."""

    _kind = "server"
    #: When, by the monotonic clock, the last usage of the jobs just suspended will have arrived.
    _usage_due = 0.0

    def __init__(
        self,
        name: str | None = None,
        attrs: Mapping[str, Any] | None = None,
        defaults: Mapping[str, Any] | None = None,
        pbsconf_file: str | None = None,
        snapmap: Mapping[Any, Any] | None = None,
        snap: str | None = None,
        client: str | None = None,
        client_pbsconf_file: str | None = None,
        db_access: Any = None,
        stat: bool = True,
    ) -> None:
        _no_database(db_access)
        if name is None:
            name = short(options.params.get("servers", "").split(":")[0].split("@")[0]) or None
        super().__init__(name, attrs, defaults, pbsconf_file, snapmap, snap)
        self.jobs: dict[str, Any] = {}
        self.reservations: dict[str, Any] = {}
        self.queues: dict[str, Any] = {}
        self.nodes: dict[str, Status] = {}
        self.hooks: dict[str, Any] = {}
        self.pbshooks: dict[str, Any] = {}
        self.resources: dict[str, Any] = {}
        self.schedulers: dict[str, Scheduler] = {}
        self.moms = PBSServiceInstanceWrapper()
        self.default_queue = "workq"
        self.current_user = get_host().login
        self._mode = options.params.get("mode") or c.PTL_CLI
        #: What was changed through ``manager`` in ways that status may not show: kind, id, name.
        self._touched: set[tuple[int, str, str]] = set()
        #: The most cpus that ``manager`` has given a node.
        self._most_cpus = 0
        #: The MoMs that ``create_moms`` started.
        self._extra_moms: list[Any] = []
        self._local = Client(self._host, self.pbs_conf_file, self.pbs_conf, self.hostname)
        self._client_file = client_pbsconf_file
        self._first_client = client
        self.set_client(client)
        if stat and self._ready():
            self.status(c.SERVER, level=logging.DEBUG)

    def set_client(self, name: str | None = None) -> None:
        """Run commands on this host; by default, the one that tests run on."""
        host = get_host(name)
        self._client_name = name or host.name
        own = host is self._host and not self._client_file
        self.client_pbs_conf_file = self._client_file or (
            self.pbs_conf_file if own else host.conf_file
        )
        self.client_conf = self.pbs_conf
        self._client = self._local
        if not own and host.existing([self.client_pbs_conf_file]):
            conf = host.read_conf(self.client_pbs_conf_file)
            # Most commands can only address their host's default server.
            if short(conf.get("PBS_SERVER", "")) == short(self.pbs_server_name):
                self.client_conf = conf
                self._client = Client(host, self.client_pbs_conf_file, conf, self.hostname)

    @property
    def client(self) -> str:
        """The host that commands run on. Assigning to it is ``set_client``."""
        return self._client_name

    @client.setter
    def client(self, name: str | None) -> None:
        self.set_client(name)

    def get_hostname(self) -> str:
        """Return the name of the server's host."""
        return self.hostname

    def get_op_mode(self) -> str:
        """Return ``PTL_CLI`` or ``PTL_API``."""
        return self._mode

    def set_op_mode(self, mode: str) -> bool:
        """Submit through ``qsub`` (``PTL_CLI``), or where it can ``libpbs`` (``PTL_API``)."""
        if mode not in (c.PTL_CLI, c.PTL_API):
            raise ValueError(f"{mode!r} is not a mode: use PTL_CLI or PTL_API")
        self._mode = mode
        return True

    @property
    def last_out(self) -> list[str]:
        """The output of the last command that changed something."""
        return self._client.last.out

    @property
    def last_error(self) -> list[str]:
        """Its error lines."""
        return self._client.last.err

    @property
    def last_rc(self) -> int:
        """Its exit status."""
        return self._client.last.rc

    def geterrmsg(self) -> list[str]:
        """Return the error lines of the last command that changed something."""
        return self.last_error

    @property
    def pbs_version(self) -> str:
        """The version that the server reports."""
        return self._look(c.SERVER, names=["pbs_version"])[0]["pbs_version"]

    version = pbs_version

    # The process.

    def _ready(self) -> bool:
        try:
            return bool(self._client.status(c.SERVER, names=["server_state"]))
        except PbsStatusError:
            return False

    def start(
        self, args: Sequence[str] | str | None = None, launcher: Sequence[str] | str | None = None
    ) -> bool:
        """Start the server, and wait until it answers and has heard from its running MoMs."""
        super().start(args, launcher)
        running = {mom.shortname for mom in self.moms.values() if mom._process()}
        wait_until(lambda: not running & self._silent_hosts(), _NODES_SECONDS)
        return True

    def _silent_hosts(self) -> set[str]:
        nodes = self._look(c.NODE, names=["state", "Mom"])
        return {short(node.get("Mom", "")) for node in nodes if "unknown" in node["state"]}

    def stop(self, sig: str | None = None) -> bool:
        """End the server, by ``sig`` or else by ``qterm -t quick``, which leaves jobs running."""
        if sig is None and (process := self._process()) and process.state != "T":
            self._handle()
            if not self._local.request(["qterm", "-t", "quick"], None, user=ROOT).rc:
                wait_until(lambda: not self._alive(process), 120)
        return super().stop(sig)

    def qterm(
        self,
        manner: int | str | None = None,
        extend: str | None = None,
        server_name: str | None = None,
        runas: User = None,
        logerr: bool = True,
    ) -> int:
        """Shut the server down: ``manner`` is a word such as ``quick``, or ``SHUT_*`` bits."""
        argv = ["qterm", *w_option(extend)]
        if isinstance(manner, int):
            argv += [flag for bit, flag in _QTERM_ALSO.items() if manner & bit]
            manner = _QTERM_MANNERS[manner & 3]
        argv += [*(["-t", manner] if manner else []), *listed(server_name)]
        for daemon in [self, *self.moms.values() * ("-m" in argv)]:
            daemon._handle()
        for scheduler in self.schedulers.values() if "-s" in argv else ():
            scheduler._handle()
        process = None if server_name else self._process()
        self._client.request(argv, PbsQtermError, user=user_name(runas), logerr=logerr)
        if process and manner != "delay" and not wait_until(lambda: not self._alive(process), 120):
            raise PbsServiceError(rv=False, rc=1, msg=[f"{self!r} did not stop"])
        return 0

    # Status.

    def _asked(self, kind: int) -> Client:
        """Return the client for a kind of object: hooks can only be reached from the server."""
        return self._local if kind in HOOK_KINDS else self._client

    def _look(
        self,
        kind: int,
        id: str | None = None,
        names: Iterable[str] | None = None,
        extend: str | None = None,
        user: str | None = None,
    ) -> list[Status]:
        """Return objects' status, or nothing if there is no such object."""
        try:
            return self._asked(kind).status(kind, id, extend, names, user)
        except PbsStatusError as error:
            if is_gone(error):
                return []
            raise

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
        _no_database(db_access)
        self.logger.log(level, "status: %s %s", c.PBS_OBJ_MAP.get(obj_type), id or "")
        names = [] if obj_type in _LISTED_WHOLE else names_of(attrib)
        if obj_type in (c.JOB, c.NODE, c.RESV):
            settle(_SETTLING)
        if obj_type == c.JOB and any(name.startswith("resources_used") for name in names):
            time.sleep(max(0.0, self._usage_due - time.monotonic()))
        ask = self._asked(obj_type).status
        objects = []
        for one in listed(id) or [""]:
            try:
                objects += ask(obj_type, one or None, extend, names, user_name(runas))
            except PbsStatusError as error:
                if not (obj_type in (c.SCHED, *HOOK_KINDS) and is_gone(error)):
                    self.logger.log(logging.ERROR if logerr else logging.DEBUG, "%s", error.msg)
                    raise
        if resolve_indirectness:
            self._resolve(objects)
        if obj_type == c.QUEUE and not id:
            for name in self.queues.keys() - {queue["id"] for queue in objects}:
                del self.queues[name]
        self.update_attributes(obj_type, objects, overwrite=not names)
        narrowed = only(objects, names)
        return [each for each in narrowed if not names or len(each) > 1 or "id" in names]

    def _resolve(self, nodes: list[Status]) -> None:
        """Replace each ``@vnode`` value with that vnode's own."""
        every = {node["id"]: node for node in self._look(c.NODE)}
        for node in nodes:
            for name, value in node.items():
                if value.startswith("@"):
                    node[name] = every.get(value[1:], {}).get(name, value)

    def update_attributes(self, obj_type: int, bs: list[Status], overwrite: bool = False) -> None:
        """Copy status into the objects that stand for it, such as ``self.jobs[id]``."""
        if not self.ptl_conf["update_attributes"]:
            return
        for status in bs:
            if obj_type == c.NODE:
                self.nodes[status["id"]] = status
            elif (mirror := self._mirror(obj_type, status["id"], overwrite)) is not None:
                mirror.attributes.update(status)
            if obj_type == c.SERVER:
                self.default_queue = status.get("default_queue", self.default_queue)

    def _mirror(self, kind: int, id: str, create: bool) -> Any:
        """Return the object that stands for one of PBS's. Strangers' jobs get none."""
        if kind == c.SERVER:
            return self
        makers: dict[int, tuple[dict[str, Any], Any]] = {
            c.JOB: (self.jobs, None),
            c.RESV: (self.reservations, Reservation),
            c.QUEUE: (self.queues, lambda: Queue(id, server=self)),
            c.HOOK: (self.hooks, lambda: Hook(id, server=self)),
            c.PBS_HOOK: (self.pbshooks, lambda: Hook(id, server=self)),
            c.RSC: (self.resources, lambda: Resource(id)),
            c.SCHED: (self.schedulers, lambda: Scheduler(self, self.hostname, id=id)),
        }
        known, make = makers.get(kind, ({}, None))
        if kind == c.JOB and id not in known and create and len(known) < 1000:
            make = Job
        if id not in known and make:
            known[id] = make()
        return known.get(id)

    # Management.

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
    ) -> int:
        """Give ``qmgr`` a directive. Returns 0, or raises ``PbsManagerError``.

        A value may be a list, or ``(INCR, value)`` or ``(DECR, value)``. Hooks, and attributes
        that only root may set, are managed as root unless ``sudo`` is False.
        """
        if extend:
            raise ValueError(f"qmgr has no counterpart of extend={extend!r}")
        steps = directives(cmd, obj_type, attrib, id)
        text = "; ".join(steps)
        self.logger.log(level, "manager: %s", text)
        names = names_of(attrib)
        if sudo is None:
            sudo = obj_type in HOOK_KINDS or not _ROOT_ONLY.isdisjoint(names)
        user = user_name(runas) or (ROOT if sudo else None)
        if obj_type == c.SCHED and cmd == ifl.MGR_CMD_DELETE:
            for name in set(listed(id)) & set(self.schedulers):
                self.schedulers[name]._handle()
        client = self._local if user == ROOT or obj_type in HOOK_KINDS else self._client
        try:
            for step in steps:
                client.request(["qmgr", "-c", step], PbsManagerError, user=user, logerr=logerr)
        finally:
            self._client.last = client.last
        for number in re.findall(rf"{NCPUS}\+?=(\d+)", text) if obj_type == c.NODE else ():
            self._most_cpus = max(self._most_cpus, int(number))
        self._after_directive(cmd, obj_type, names, listed(id))
        return 0

    def _after_directive(self, cmd: int, kind: int, names: list[str], ids: list[str]) -> None:
        """Keep the objects that stand for PBS's in step with it."""
        if cmd == ifl.MGR_CMD_LIST:
            listing = parse_status(decode(self._client.last.stdout), kind)
            self.update_attributes(kind, listing, overwrite=True)
            return
        if kind in (c.NODE, *HOOK_KINDS):
            self._touched.update((kind, id, name) for id in ids for name in names or [""])
        if kind == c.NODE and cmd == ifl.MGR_CMD_CREATE:
            for mom in self.moms.values():
                if mom.shortname in (id.partition(".")[0] for id in ids):
                    mom._await_report()
        known = {c.QUEUE: self.queues, c.RSC: self.resources, c.SCHED: self.schedulers}.get(kind)
        if known is None:
            return
        if cmd == ifl.MGR_CMD_DELETE:
            for id in ids:
                known.pop(id, None)
        elif kind == c.QUEUE:
            for id in ids:
                self._mirror(kind, id, create=True)
        elif kind == c.SCHED:
            for id in ids or ["default"]:
                self._mirror(kind, id, create=True)._refresh()
        elif cmd == ifl.MGR_CMD_CREATE:
            for id in ids:
                self.update_attributes(kind, self._look(kind, id), overwrite=True)

    def _qmgr(self, directives: Sequence[str]) -> list[str]:
        """Run directives as root in one go, past any that fail; return the error lines."""
        if not directives:
            return []
        self.logger.debug("qmgr: %s", "; ".join(directives)[:2000])
        script = "".join(f"{line}\n" for line in directives).encode(errors="surrogateescape")
        return self._local.request(["qmgr"], None, user=ROOT, stdin=script).err

    def _begin_test(self) -> None:
        """Forget the last test's objects."""
        mirrors = (
            self.jobs,
            self.reservations,
            self.queues,
            self.nodes,
            self.hooks,
            self.resources,
        )
        for known in mirrors:
            known.clear()
        self.set_op_mode(options.params.get("mode") or c.PTL_CLI)
        if self.client != (self._first_client or get_host().name):
            self.set_client(self._first_client)


def w_option(extend: str | None) -> list[str]:
    """Return the option that passes a request's ``extend`` text."""
    return [f"-W{extend}"] if extend else []


def _no_database(db_access: Any) -> None:
    if db_access:
        raise ValueError("PTL does not read PBS's database: leave out db_access")
