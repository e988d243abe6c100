"""``Server``: the handle on a PBS server, put together from its parts."""

import logging
from collections.abc import Mapping
from typing import Any, NoReturn
from unittest import SkipTest

from ptl.lib.cluster.current import current
from ptl.lib.cluster.process.server import ServerDaemon
from ptl.lib.core import constants as c
from ptl.lib.core import ifl
from ptl.lib.core.errors import PbsQtermError
from ptl.lib.core.hostnames import short_name
from ptl.lib.daemons.forwarding import forward
from ptl.lib.daemons.instances import PBSServiceInstanceWrapper
from ptl.lib.daemons.mom.handle import MoM
from ptl.lib.daemons.scheduler.handle import Scheduler
from ptl.lib.daemons.server.actions import KICK, ExpectAction, ExpectActions, start_cycle
from ptl.lib.daemons.server.checks import Checks
from ptl.lib.daemons.server.clearing import Clearing
from ptl.lib.daemons.server.deleting import Deleting
from ptl.lib.daemons.server.extra_moms import ExtraMoms
from ptl.lib.daemons.server.formula import Formula
from ptl.lib.daemons.server.hooks import Hooks
from ptl.lib.daemons.server.jobs import Commands
from ptl.lib.daemons.server.nodes import NodeMaking
from ptl.lib.daemons.server.objects import Managing
from ptl.lib.daemons.server.reports.part import Reports
from ptl.lib.daemons.server.reservations import Reserving
from ptl.lib.daemons.server.resourcedef import ResourceFile
from ptl.lib.daemons.server.session import Session, User, w_option
from ptl.lib.daemons.server.submitting import Submitting
from ptl.lib.daemons.service import PBSService, refuse_database
from ptl.lib.daemons.versions import Version
from ptl.lib.formats.commands import listed
from ptl.lib.formats.status import Status
from ptl.lib.objects.entities import Hook, Queue, Resource
from ptl.lib.objects.job import Job
from ptl.lib.objects.reservation import Reservation

_QTERM_MANNERS = {ifl.SHUT_IMMEDIATE: "immediate", ifl.SHUT_DELAY: "delay", ifl.SHUT_QUICK: "quick"}
_QTERM_ALSO = {
    ifl.SHUT_WHO_SCHED: "-s",
    ifl.SHUT_WHO_MOM: "-m",
    ifl.SHUT_WHO_SECDRY: "-f",
    ifl.SHUT_WHO_IDLESECDRY: "-i",
    ifl.SHUT_WHO_SECDONLY: "-F",
}


class Server(PBSService):
    """A PBS server. ``name`` is its host, and by default that of the cluster's first server."""

    _daemon: ServerDaemon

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
        refuse_database(db_access)
        named = [entry.partition("@")[0] for entry in current().context.options.items("servers")]
        name = name or next(map(short_name, named), None)
        super().__init__(name, attrs, defaults, pbsconf_file, snapmap, snap)
        self.jobs: dict[str, Job] = {}
        self.reservations: dict[str, Reservation] = {}
        self.queues: dict[str, Queue] = {}
        self.nodes: dict[str, Status] = {}
        self.hooks: dict[str, Hook] = {}
        self.pbshooks: dict[str, Hook] = {}
        self.resources: dict[str, Resource] = {}
        self.schedulers: dict[str, Scheduler] = {}
        self.moms = PBSServiceInstanceWrapper[MoM]()
        self.default_queue = "workq"
        self.current_user = self._cluster.context.hosts.get().login
        #: What ``expect`` does between attempts. At first, a wait for jobs starts cycles.
        self.actions = ExpectActions(ExpectAction(KICK, True, c.JOB, start_cycle, 0), 0)
        self._session = session = Session(self._daemon)
        self._managing = Managing(self, session)
        self._checks = Checks(self, session)
        self._submitting = Submitting(self, session)
        self._commands = Commands(session)
        self._deleting = Deleting(self, session)
        self._reserving = Reserving(self, session)
        self._hooks = Hooks(self, session)
        self._resource_file = ResourceFile(self, self._daemon)
        self._nodes = NodeMaking(self)
        self._clearing = Clearing(self, session, self._catch_up)
        self._extra_moms = ExtraMoms(self, session)
        self._formula = Formula(self, session)
        self._reports = Reports(session)
        self._client_file = client_pbsconf_file
        self.set_client(client)
        if stat and (snap or not snapmap or c.SERVER in snapmap) and self._daemon.ready():
            self.status(c.SERVER, level=logging.DEBUG)

    def _find(self, conf_file: str | None) -> ServerDaemon:
        return self._cluster.daemons.get(ServerDaemon, self.hostname, conf_file)

    status = forward("_managing", Managing.status)
    update_attributes = forward("_managing", Managing.update_attributes)
    manager = forward("_managing", Managing.manager)
    selstat = forward("_managing", Managing.selstat)
    update_version_info = forward("_managing", Managing.update_version_info)
    logit = forward("_managing", Managing.logit)
    expect = forward("_checks", Checks.expect)
    add_expect_action = forward("_checks", Checks.add_expect_action)
    get_special_attr_val = forward("_checks", Checks.get_special_attr_val)
    counter = forward("_checks", Checks.counter)
    filter = forward("_checks", Checks.filter)
    submit = forward("_submitting", Submitting.submit)
    submit_many = forward("_submitting", Submitting.submit_many)
    submit_interactive_job = forward("_submitting", Submitting.submit_interactive_job)
    select = forward("_commands", Commands.select)
    alterjob = forward("_commands", Commands.alterjob)
    holdjob = forward("_commands", Commands.holdjob)
    rlsjob = forward("_commands", Commands.rlsjob)
    sigjob = forward("_commands", Commands.sigjob)
    msgjob = forward("_commands", Commands.msgjob)
    rerunjob = forward("_commands", Commands.rerunjob)
    runjob = forward("_commands", Commands.runjob)
    movejob = forward("_commands", Commands.movejob)
    orderjob = forward("_commands", Commands.orderjob)
    qenable = forward("_commands", Commands.qenable)
    qdisable = forward("_commands", Commands.qdisable)
    qstart = forward("_commands", Commands.qstart)
    qstop = forward("_commands", Commands.qstop)
    alterresv = forward("_commands", Commands.alterresv)
    deljob = forward("_deleting", Deleting.deljob)
    delresv = forward("_deleting", Deleting.delresv)
    delete = forward("_deleting", Deleting.delete)
    submit_resv = forward("_reserving", Reserving.submit_resv)
    alter_a_reservation = forward("_reserving", Reserving.alter_a_reservation)
    create_hook = forward("_hooks", Hooks.create_hook)
    delete_hook = forward("_hooks", Hooks.delete_hook)
    import_hook = forward("_hooks", Hooks.import_hook)
    create_import_hook = forward("_hooks", Hooks.create_import_hook)
    import_hook_config = forward("_hooks", Hooks.import_hook_config)
    export_hook_config = forward("_hooks", Hooks.export_hook_config)
    add_resource = forward("_hooks", Hooks.add_resource)
    remove_resource = forward("_hooks", Hooks.remove_resource)
    parse_resources = forward("_hooks", Hooks.parse_resources)
    job_usage = forward("_hooks", Hooks.job_usage)
    moms_missing_from = forward("_hooks", Hooks.moms_missing_from)
    parse_resourcedef = forward("_resource_file", ResourceFile.parse_resourcedef)
    write_resourcedef = forward("_resource_file", ResourceFile.write_resourcedef)
    create_node = forward("_nodes", NodeMaking.create_node)
    delete_node = forward("_nodes", NodeMaking.delete_node)
    create_vnodes = forward("_nodes", NodeMaking.create_vnodes)
    delete_resources = forward("_clearing", Clearing.delete_resources)
    delete_nodes = forward("_clearing", Clearing.delete_nodes)
    delete_queues = forward("_clearing", Clearing.delete_queues)
    delete_site_hooks = forward("_clearing", Clearing.delete_site_hooks)
    delete_sched_config = forward("_clearing", Clearing.delete_sched_config)
    unset_svr_attrib = forward("_clearing", Clearing.unset_svr_attrib)
    cleanup_jobs = forward("_clearing", Clearing.cleanup_jobs)
    cleanup_reservations = forward("_clearing", Clearing.cleanup_reservations)
    cleanup_jobs_and_reservations = forward("_clearing", Clearing.cleanup_jobs_and_reservations)
    revert_to_defaults = forward("_clearing", Clearing.revert_to_defaults)
    create_moms = forward("_extra_moms", ExtraMoms.create_moms)
    evaluate_formula = forward("_formula", Formula.evaluate_formula)
    equivalence_classes = forward("_reports", Reports.equivalence_classes)
    show_equivalence_classes = forward("_reports", Reports.show_equivalence_classes)
    utilization = forward("_reports", Reports.utilization)
    whats_available = forward("_reports", Reports.whats_available)
    show_whats_available = forward("_reports", Reports.show_whats_available)
    parse_server_limits = forward("_reports", Reports.parse_server_limits)
    parse_queue_limits = forward("_reports", Reports.parse_queue_limits)
    parse_all_limits = forward("_reports", Reports.parse_all_limits)
    limits_info = forward("_reports", Reports.limits_info)

    # The way to the server.

    def set_client(self, name: str | None = None) -> None:
        """Run commands on this host; by default, the one that tests run on."""
        host = self._cluster.context.hosts.get(name)
        self._client_name = name or host.name
        usual = self.pbs_conf_file if host is self._daemon.host else host.conf_file
        self.client_pbs_conf_file = self._client_file or usual
        self._session.connection = self._daemon.connect(name, self._client_file)
        self.client_conf = self._session.connection.client.conf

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
        return self._session.mode

    def set_op_mode(self, mode: str) -> bool:
        """Submit through ``qsub`` (``PTL_CLI``), or where it can ``libpbs`` (``PTL_API``)."""
        if mode not in (c.PTL_CLI, c.PTL_API):
            raise ValueError(f"{mode!r} is not a mode: use PTL_CLI or PTL_API")
        self._session.mode = mode
        return True

    @property
    def last_out(self) -> list[str]:
        """The output of the last command that changed something."""
        return self._session.last.out

    @property
    def last_error(self) -> list[str]:
        """Its error lines."""
        return self._session.last.err

    @property
    def last_rc(self) -> int:
        """Its exit status."""
        return self._session.last.rc

    def geterrmsg(self) -> list[str]:
        """Return the error lines of the last command that changed something."""
        return self.last_error

    @property
    def pbs_version(self) -> str:
        """The version that the server reports."""
        return Version(self._session.connection.setting("pbs_version"))

    version = pbs_version

    def is_history_enabled(self) -> bool:
        """Return whether the server keeps finished jobs."""
        return bool(self._session.connection.with_history())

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
        daemon = self._daemon
        schedulers = [*daemon.schedulers.values()] * ("-s" in argv)
        for each in [daemon, *daemon.moms * ("-m" in argv), *schedulers]:
            each.note_handled()
        process = None if server_name else daemon.process()
        self._session.request(argv, PbsQtermError, runas, logerr)
        if process and manner != "delay":
            daemon.await_end(process)
        return 0

    teminate = qterm

    def skipTest(self, reason: str | None = None) -> NoReturn:
        """Skip the current test."""
        raise SkipTest(reason or "unknown")

    def _catch_up(self) -> None:
        follow_schedulers(self, self._daemon)


def follow_schedulers(server: Server, daemon: ServerDaemon) -> None:
    """Give a handle one ``Scheduler`` for each that its server has."""
    for name in server.schedulers.keys() - daemon.schedulers.keys():
        del server.schedulers[name]
    for name in [name for name in daemon.schedulers if name not in server.schedulers]:
        server.schedulers[name] = Scheduler(server, id=name)
