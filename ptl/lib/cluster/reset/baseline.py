"""The reset before each test: read the cluster's state, and put back only what differs."""

from collections.abc import Callable, Mapping
from typing import Any

from ptl.lib.cluster.context import Context
from ptl.lib.cluster.interventions import RESTART_STALE
from ptl.lib.cluster.process.daemon import Daemon
from ptl.lib.cluster.process.daemons import Daemons
from ptl.lib.cluster.process.mom import MomDaemon
from ptl.lib.cluster.process.scheduler import DEFAULT, SchedulerDaemon
from ptl.lib.cluster.process.server import ServerDaemon
from ptl.lib.cluster.reset import files, repairs, starts
from ptl.lib.cluster.reset.conf import apply_conf, default_conf
from ptl.lib.cluster.reset.hooks import HookFiles
from ptl.lib.cluster.reset.jobs.cleanup import Cleanup
from ptl.lib.cluster.reset.jobs.qsubs import BackgroundQsubs
from ptl.lib.cluster.reset.nodes import Nodes
from ptl.lib.cluster.reset.objects import Objects, admins, disable
from ptl.lib.cluster.reset.saved import SavedCluster
from ptl.lib.cluster.reset.settings import Settings, plan, settable
from ptl.lib.cluster.waiting.delivery import give_files_time
from ptl.lib.core import constants as c
from ptl.lib.core.hostnames import short_name
from ptl.lib.core.threads import at_once
from ptl.lib.hosts.base import Host

#: For each kind of object, the ``-p`` key that can spare it from the reset.
_SPARED_BY = {
    c.HOOK: "del-hooks",
    c.QUEUE: "del-queues",
    c.RSC: "revert-resources",
    c.SCHED: "del-scheds",
    c.NODE: "del-vnodes",
}
#: The objects that are disabled when they are spared, and the ``-p`` key for that.
_DISABLED_BY = {c.HOOK: "revert-hooks", c.QUEUE: "revert-queues"}

#: For some daemons, what to call in place of the reset's own way with their files.
Reverters = Mapping[Daemon, Callable[[], object]]


def _place(daemon: Daemon) -> object:
    """Return what a daemon has in common with one that is made in its stead."""
    return daemon.label, daemon.host, daemon.conf_file


class Baseline:
    """The state that tests begin in, as the first reset has made it, and the way back to it."""

    def __init__(self, context: Context, daemons: Daemons) -> None:
        self._context = context
        self._options = context.options
        self._daemons = daemons
        self._confs: dict[tuple[Host, str], dict[str, str]] = {}
        self._settings: dict[ServerDaemon, Settings] = {}
        self._hooks: dict[ServerDaemon, HookFiles] = {}
        self._starts: list[starts.Starts] = []
        self._qsubs = BackgroundQsubs(context, ())
        # What --use-current-setup keeps in place of the defaults.
        self._files: dict[object, files.Setup] = {}

    def _learn(self) -> None:
        """Note, once, what of the present state is to be kept."""
        if self._confs:
            return
        if origin := self._options.origin:
            self._daemons.wake_servers()
            for server in self._daemons.servers.values():
                Cleanup(server).everything()
            SavedCluster(origin.configuration).restore(self._daemons)
        comms = {comm.shortname: comm for comm in self._daemons.comms.values()}
        confs = {}
        for key, group in self._daemons.by_installation().items():
            found, kinds = dict(group[0].conf), {daemon.kind for daemon in group}
            beside_server = comms.get(short_name(found["PBS_SERVER"]))
            hub = beside_server or next(iter(comms.values()), None)
            default = default_conf(found, kinds, hub.hostname if hub and hub not in group else "")
            confs[key] = found if self._options.use_current_setup else default
            if "PBS_LEAF_ROUTERS" in found and not beside_server:
                confs[key]["PBS_LEAF_ROUTERS"] = found["PBS_LEAF_ROUTERS"]
        if self._options.use_current_setup:
            self._keep_current()
        self._watch()
        self._confs = confs

    def _watch(self) -> None:
        """Begin to notice what tests leave in daemons' memory."""
        daemons, hosts, keep = self._daemons, self._context.hosts, self._options.use_current_setup
        shipped = not keep and self._options.switch(_SPARED_BY[c.HOOK])
        self._hooks = {server: HookFiles(server, shipped) for server in daemons.servers.values()}
        # Other schedulers come and go with tests.
        self._starts = [
            starts.Starts([one for one in group if getattr(one, "name", DEFAULT) == DEFAULT], keep)
            for group in daemons.by_installation().values()
        ]
        clients = [hosts.get(name) for name in (None, *self._options.clients)]
        self._qsubs = BackgroundQsubs(self._context, {*clients, *daemons.by_host()})
        for daemon in () if keep else daemons.every():
            daemon.stamps = {}  # An earlier run's last test may have left something.

    def _keep_current(self) -> None:
        self._daemons.wake_servers()
        for server in self._daemons.servers.values():
            self._settings[server], _ = Objects(server).snapshot()
            own = self._settings[server][c.SERVER][""]
            for name, users in admins(server).items():
                own[name] = ",".join(sorted({*own.get(name, users).split(","), *users.split(",")}))
            if self._options.origin and own.get("acl_user_enable") == "True":
                admitted = [
                    *own.get("acl_users", "").split(","),
                    f"{server.context.hosts.get().login}@*",
                ]
                own["acl_users"] = ",".join(dict.fromkeys(filter(None, admitted)))
        self._files = {_place(daemon): files.read(daemon) for daemon in self._daemons.every()}

    def pbs_conf(self) -> None:
        """Put back every ``pbs.conf``. Daemons that ran on another are left stopped."""
        self._learn()
        groups = self._daemons.by_installation()
        at_once(lambda key: apply_conf(self._daemons, groups[key], self._confs[key]), groups)

    def start_all(self) -> None:
        """Have every daemon running."""
        self._learn()
        self._daemons.wake_servers()
        schedulers = [server.scheduler(DEFAULT) for server in self._daemons.servers.values()]
        at_once(Daemon.wake, [*schedulers, *self._daemons.moms.values()])

    def server(self, server: ServerDaemon) -> None:
        """Remove the server's jobs, and put back all but its nodes."""
        self._learn()
        options, objects = self._options, Objects(server)
        Cleanup(server).everything()
        server.remove_extra_moms()
        if not options.mock_mom:
            repairs.recount(server)
        if server not in self._settings:
            spared = [kind for kind, key in _SPARED_BY.items() if not options.switch(key)]
            if c.NODE not in spared and not options.new_cluster:
                Nodes(server).delete_all()
            wanted = self._settings[server] = objects.learn_defaults(spared)
            disable(wanted, [kind for kind, key in _DISABLED_BY.items() if options.switch(key)])
        if not options.use_current_setup:
            objects.drop_used_workq()
        hooks = self._hooks[server]
        stale = hooks.changed_the_process()
        objects.apply(self._settings[server])
        if stale and self._context.intervene(RESTART_STALE, server):
            server.restart()
        hooks.put_back(self._settings[server])

    def nodes(self, server: ServerDaemon) -> None:
        """Put back the server's nodes, and wait until they are up."""
        wanted, nodes = self._settings.get(server), Nodes(server)
        if wanted is None or not self._options.switch(_SPARED_BY[c.NODE]):
            return
        if c.NODE in wanted:
            nodes.apply(wanted[c.NODE])
        else:
            wanted[c.NODE] = nodes.once_up() if self._options.new_cluster else nodes.make_plain()

    def scheduler(self, scheduler: SchedulerDaemon) -> None:
        """Put back a scheduler's attributes and files, forget all usage, and leave it running."""
        for server, settings in self._settings.items():
            name, own = scheduler.name, scheduler in server.schedulers.values()
            if own and name in settings[c.SCHED] and (found := scheduler.refresh()):
                now, wanted = settable(c.SCHED, found), settings[c.SCHED][name]
                server.connection.qmgr(plan({c.SCHED: {name: now}}, {c.SCHED: {name: wanted}}))
        kept = self._files.get(_place(scheduler))
        if kept is not None and scheduler.name != DEFAULT:
            files.create_folders(scheduler)  # A test may have deleted it.
        files.apply(scheduler, files.scheduler_defaults(scheduler) if kept is None else kept)
        scheduler.remove_scripts()

    def mom(self, mom: MomDaemon, config: Mapping[str, Any] | None, keep_vnodes: bool) -> None:
        """Give a MoM these directives and no other file, or with None leave its files alone."""
        # A site's own periodic hooks are no test's leftovers.
        repairs.clear(mom, hooks=not self._options.use_current_setup)
        if config is not None:
            found = files.read(mom).items() if keep_vnodes else ()
            vnodes = {path: file for path, file in found if path.startswith(f"{mom.configd}/")}
            kept = self._files.get(_place(mom), files.mom_defaults(mom, config))
            files.apply(mom, kept | vnodes)
        else:
            mom.wake()
        mom.match_mode()

    def everything(self, reverters: Reverters | None = None) -> None:
        """Bring the whole cluster to the state that tests begin in."""

        def reverts(kind: str) -> bool:
            switch = self._options.switch
            return switch("revert-to-defaults") and switch(f"{kind}-revert-to-defaults")

        def revert(daemon: Daemon) -> None:
            if not reverts(daemon.kind):
                daemon.wake()
            elif reverters and daemon in reverters:
                reverters[daemon]()
            elif isinstance(daemon, MomDaemon):
                self.mom(daemon, files.default_mom_config(daemon, daemon.host.platform), False)
            elif isinstance(daemon, SchedulerDaemon):
                self.scheduler(daemon)

        daemons = self._daemons
        if self._options.switch("revert-to-defaults"):
            self._learn()
            found = [daemon for some in self._starts for daemon in some.stale()]
            self.pbs_conf()
            starts.stop(daemon for daemon in found if reverts(daemon.kind))
        daemons.wake_servers()
        servers = list(daemons.servers.values()) if reverts("server") else []
        at_once(self.server, servers)
        at_once(give_files_time, servers)
        at_once(HookFiles.stop_moms, [self._hooks[each] for each in servers if reverts("mom")])
        stale = [mom for server in servers if server.changes.had_resources for mom in server.moms]
        at_once(repairs.forget_resources, stale)
        at_once(revert, [daemon for daemon in daemons.every() if daemon.kind in ("sched", "mom")])
        at_once(self.nodes, servers)
        at_once(repairs.unstick, [server.scheduler(DEFAULT) for server in servers])
        for server in servers:
            server.changes.had_resources = False
            if self._options.origin:
                self._options.origin.finish(server)
        self._qsubs.end()
        for some in self._starts:
            some.accept()
