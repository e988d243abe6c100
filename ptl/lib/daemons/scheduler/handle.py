"""``Scheduler``: the handle on one of a server's schedulers, put together from its parts."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from ptl.lib.cluster.current import get_host
from ptl.lib.cluster.process.daemon import Daemon, Words
from ptl.lib.cluster.process.scheduler import DEFAULT, SchedulerDaemon
from ptl.lib.cluster.process.server import ServerDaemon
from ptl.lib.cluster.reset.files import create_folders
from ptl.lib.core.errors import PbsServiceError
from ptl.lib.core.types import PbsTypeChunk
from ptl.lib.daemons.earlier import or_host_first
from ptl.lib.daemons.forwarding import forward, forward_property
from ptl.lib.daemons.scheduler.calendar import Calendar
from ptl.lib.daemons.scheduler.config import Settings
from ptl.lib.daemons.scheduler.cycles import Cycles
from ptl.lib.daemons.scheduler.fairshare import (
    Fairshare,
    FairshareTree,
    parse_resource_group,
    read_tree,
)
from ptl.lib.daemons.scheduler.files import Files
from ptl.lib.daemons.service import PBSService, refuse_database, sources
from ptl.lib.daemons.versions import program_version
from ptl.lib.formats.text import decode
from ptl.lib.hosts.base import ROOT, Result

if TYPE_CHECKING:
    from ptl.lib.daemons.server.handle import Server


class Scheduler(PBSService):
    """A scheduler: its process, its files, its fairshare tree and its cycles."""

    _daemon: SchedulerDaemon

    @or_host_first(
        "hostname", "server", "pbsconf_file", "snapmap", "snap", "db_access", "id", "sched_priv"
    )
    def __init__(
        self,
        server: "Server",
        hostname: str | None = None,
        pbsconf_file: str | None = None,
        snapmap: Mapping[Any, Any] | None = None,
        snap: str | None = None,
        db_access: object = None,
        id: str = DEFAULT,
        sched_priv: str | None = None,
    ) -> None:
        refuse_database(db_access)
        hostname = hostname or server.hostname
        if pbsconf_file is None and hostname == server.hostname:
            pbsconf_file = server.pbs_conf_file
        self.server = server
        self.sc_name = id
        snapmap, snap = sources(server, snapmap, snap)
        super().__init__(hostname, pbsconf_file=pbsconf_file, snapmap=snapmap, snap=snap)
        self.attributes = self._daemon.attributes
        self.fairshare = Fairshare(self._pbsfs)
        self._cycles = Cycles(self, self._daemon)
        self._catch_up()
        self.setup_sched_priv(sched_priv)

    def _find(self, conf_file: str | None) -> SchedulerDaemon:
        daemons = self._cluster.daemons
        server = daemons.get(ServerDaemon, self.server.hostname, self.server.pbs_conf_file)
        host = self._cluster.context.hosts.get(self.hostname)
        if host is server.host and conf_file in (None, server.conf_file):
            return server.scheduler(self.sc_name)
        beside = daemons.get(Daemon, self.hostname, conf_file)
        return SchedulerDaemon(beside, server.connection, self.sc_name)

    def _catch_up(self) -> None:
        self._files = Files(self._daemon)
        self._settings = Settings(self._daemon, self._files)
        self._calendar = Calendar(self._daemon, self._files)

    def __repr__(self) -> str:
        return f"Scheduler {self.sc_name}@{self.hostname}"

    run_scheduling_cycle = forward("_cycles", Cycles.run_scheduling_cycle)
    cycles = forward("_cycles", Cycles.cycles)
    job_formula = forward("_cycles", Cycles.job_formula)

    parse_sched_config = forward("_settings", Settings.parse_sched_config)
    apply_config = forward("_settings", Settings.apply_config)
    set_sched_config = forward("_settings", Settings.set_sched_config)
    unset_sched_config = forward("_settings", Settings.unset_sched_config)
    check_defaults = forward("_settings", Settings.check_defaults)
    get_resources = forward("_settings", Settings.get_resources)
    add_resource = forward("_settings", Settings.add_resource)
    remove_resource = forward("_settings", Settings.remove_resource)
    add_server_dyn_res = forward("_settings", Settings.add_server_dyn_res)
    cleanup_files = forward("_settings", Settings.cleanup_files)
    sched_config = forward_property("_settings", Settings.sched_config)
    sched_config_file = forward_property("_settings", Settings.sched_config_file)

    holidays_parse_file = forward("_calendar", Calendar.holidays_parse_file)
    holidays_write_file = forward("_calendar", Calendar.holidays_write_file)
    holidays_revert_to_default = forward("_calendar", Calendar.holidays_revert_to_default)
    holidays_set_day = forward("_calendar", Calendar.holidays_set_day)
    holidays_get_day = forward("_calendar", Calendar.holidays_get_day)
    holidays_reposition_day = forward("_calendar", Calendar.holidays_reposition_day)
    holidays_unset_day = forward("_calendar", Calendar.holidays_unset_day)
    holidays_invalidate_day = forward("_calendar", Calendar.holidays_invalidate_day)
    holidays_validate_day = forward("_calendar", Calendar.holidays_validate_day)
    holidays_delete_entry = forward("_calendar", Calendar.holidays_delete_entry)
    holidays_set_year = forward("_calendar", Calendar.holidays_set_year)
    holidays_unset_year = forward("_calendar", Calendar.holidays_unset_year)
    holidays_get_year = forward("_calendar", Calendar.holidays_get_year)
    holidays_add_holiday = forward("_calendar", Calendar.holidays_add_holiday)
    holidays_get_holidays = forward("_calendar", Calendar.holidays_get_holidays)
    set_dedicated_time_file = forward("_calendar", Calendar.set_dedicated_time_file)
    parse_dedicated_time = forward("_calendar", Calendar.parse_dedicated_time)
    add_dedicated_time = forward("_calendar", Calendar.add_dedicated_time)
    clear_dedicated_time = forward("_calendar", Calendar.clear_dedicated_time)
    holidays_file = forward_property("_calendar", Calendar.holidays_file)
    holidays_obj = forward_property("_calendar", Calendar.holidays_obj)
    dedicated_time_file = forward_property("_calendar", Calendar.dedicated_time_file)
    dedicated_time_as_str = forward_property("_calendar", Calendar.dedicated_time_as_str)
    dedicated_time = forward_property("_calendar", Calendar.dedicated_time)

    def setup_sched_priv(self, sched_priv: str | None = None) -> None:
        """Read the scheduler's files afresh from now on, in this folder if it is given."""
        if sched_priv:
            self.attributes["sched_priv"] = sched_priv
        self._files.held.clear()

    def setup_sched_logs(self) -> None:
        """Ask the server where the scheduler logs, after a change that ``manager`` did not make."""
        self._daemon.refresh()

    def alloc_to_execvnode(self, chunks: Iterable[PbsTypeChunk | Mapping[str, Any]]) -> str:
        """Return the ``exec_vnode`` of these chunks, or of ``{vnode: resources}`` for each."""
        return "+".join(map(_chunk_text, chunks))

    # Fairshare.

    query_fairshare = forward("fairshare", Fairshare.query_fairshare)
    set_fairshare_usage = forward("fairshare", Fairshare.set_fairshare_usage)
    cmp_fairshare_entities = forward("fairshare", Fairshare.cmp_fairshare_entities)

    def _pbsfs(self, *arguments: str) -> Result:
        daemon = self._daemon
        daemon.give_time_to_finish()  # A cycle reads and writes the same file.
        return daemon.run([daemon.program("sbin/pbsfs"), *daemon.naming, *arguments], daemon.user)

    @property
    def resource_group_file(self) -> str:
        """The path of ``resource_group``."""
        return f"{self._daemon.priv_dir}/resource_group"

    @property
    def resource_group(self) -> FairshareTree:
        """The tree that ``resource_group`` defines, without usage."""
        return self.parse_resource_group()

    @property
    def fairshare_tree(self) -> FairshareTree:
        """The tree with its present usage."""
        return read_tree(self._pbsfs)

    def parse_resource_group(
        self, hostname: str | None = None, resource_group: str | None = None
    ) -> FairshareTree:
        """Return the tree in the scheduler's ``resource_group``, or in this one on this host."""
        host = get_host(hostname) if hostname else self._daemon.host
        path = resource_group or self.resource_group_file
        text = decode(host.read(path, user=ROOT))
        return parse_resource_group(text, FairshareTree(host.name, path))

    def add_to_resource_group(
        self, name: object, fairshare_id: int, parent: object, nshares: int, validate: bool = True
    ) -> bool:
        """Add an entity under ``parent`` ("root" at the top), or change the one of this name.

        With ``validate`` the scheduler reads the file at once. If it rejects the entry, the old
        file is put back and ``PbsSchedConfigError`` is raised.
        """
        entry = f"{name}\t{fairshare_id}\t{parent}\t{nshares}"
        self.logger.info("%r: resource group %s", self, entry)
        path = self.resource_group_file
        lines = self._files.read(path).splitlines()
        lines = [entry if line.split()[:1] == [str(name)] else line for line in lines]
        text = "".join(f"{line}\n" for line in (lines if entry in lines else [*lines, entry]))
        if validate:
            self._files.write_checked(path, text, ";fairshare;")
        else:
            self._files.write(path, text)
        return True

    def decay_fairshare_tree(self) -> bool:
        """Multiply all usage by ``fairshare_decay_factor``."""
        return self._pbsfs("-d").rc == 0

    # The process.

    @property
    def user(self) -> str:
        """The account that the scheduler runs as."""
        return self._daemon.user

    def pbs_version(self) -> str:
        """Return the scheduler's version."""
        return program_version(self._daemon)

    version = property(pbs_version, doc="The scheduler's version.")

    def valgrind(self) -> str:
        """Restart the scheduler under valgrind; return the report's path, on its host."""
        path = self._daemon.context.temporaries.make(self._daemon.host, user=self.user)
        self.stop()
        self.start(launcher=["valgrind", "--leak-check=full", f"--log-file={path}"])
        return path

    def start(  # type: ignore[override]
        self,
        sched_home: str | None = None,
        args: Words = None,
        launcher: Words = None,
    ) -> dict[str, Any]:
        """Start the scheduler, in ``sched_home`` if given, and let it connect to the server.

        Return ``rc``, ``out`` and ``err``. If the default scheduler won't start, that raises
        ``PbsServiceError`` instead; for any other, suites look at ``rc``.
        """
        self._daemon.sched_home = sched_home or self._daemon.sched_home
        try:
            self._daemon.start(args, launcher)
        except PbsServiceError as error:
            if self.sc_name == DEFAULT:
                raise
            self.logger.error("%r did not start: %s", self, error)
            return {"rc": error.rc, "out": [], "err": error.msg}
        return {"rc": 0, "out": [], "err": []}

    def restart(self, args: Words = None) -> bool:
        """Stop the scheduler if it is running, then start it."""
        return self.stop() and self.start(args=args)["rc"] == 0

    def terminate(self) -> None:
        """Kill the scheduler, and the scripts that it is running."""
        self._daemon.terminate()

    def revert_to_defaults(self) -> bool:
        """Put back the default attributes and files, forget all usage, and leave it running."""
        self._catch_up()
        self._cluster.baseline.scheduler(self._daemon)
        return True

    def create_scheduler(self, sched_home: str | None = None) -> None:
        """Make the folders and default files of a scheduler that the server has been told of.

        ``sched_home`` is where a ``sched_priv`` or ``sched_log`` that is a relative path starts.
        """
        create_folders(self._daemon, sched_home)
        self._files.held.clear()


def _chunk_text(chunk: PbsTypeChunk | Mapping[str, Any]) -> str:
    if isinstance(chunk, PbsTypeChunk):
        return str(chunk)
    built = PbsTypeChunk()
    for vnode, resources in chunk.items():
        built.add(vnode, resources)
    return str(built)
