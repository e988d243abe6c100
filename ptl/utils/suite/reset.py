"""The reset before each test: read the cluster's state, and put back only what differs."""

import contextlib
from collections.abc import Mapping

from ptl.lib.core import constants as c
from ptl.lib.core.context import options
from ptl.lib.core.errors import PtlException
from ptl.lib.daemons.client import HOOK_KINDS
from ptl.lib.daemons.comm import Comm
from ptl.lib.daemons.mom import MoM
from ptl.lib.daemons.scheduler import Scheduler
from ptl.lib.daemons.server import Server
from ptl.lib.daemons.service import PBSService
from ptl.lib.formats.pbs_conf import format_conf
from ptl.lib.formats.text import encode
from ptl.lib.hosts.base import ROOT, Host
from ptl.utils.suite.cluster import Daemons, at_once
from ptl.utils.suite.decorators import to_bool

#: The ``pbs.conf`` settings that say where PBS is and how its hosts reach each other.
_SITE_SETTINGS = (
    "PBS_AUTH_METHOD",
    "PBS_DAEMON_SERVICE_USER",
    "PBS_DATA_SERVICE",
    "PBS_ENCRYPT_METHOD",
    "PBS_ENVIRONMENT",
    "PBS_EXEC",
    "PBS_HOME",
    "PBS_LEAF_NAME",
    "PBS_MOM_HOME",
    "PBS_PRIMARY",
    "PBS_PUBLIC_HOST_NAME",
    "PBS_RCP",
    "PBS_SCP",
    "PBS_SECONDARY",
    "PBS_SERVER",
    "PBS_SUPPORTED_AUTH_METHODS",
    "PBS_TMPDIR",
)
_EMPTY_CYCLE_SECONDS = 5
_START = {kind: f"PBS_START_{kind.upper()}" for kind in ("server", "sched", "comm", "mom")}
#: For each kind of object, the ``-p`` key that can spare it from the reset.
_SPARED_BY = {
    c.HOOK: "del-hooks",
    c.QUEUE: "del-queues",
    c.RSC: "revert-resources",
    c.SCHED: "del-scheds",
    c.NODE: "del-vnodes",
}
#: The objects that are disabled when they are spared: the ``-p`` key for that, and how.
_DISABLED = {
    c.HOOK: ("revert-hooks", {"enabled": "false"}),
    c.QUEUE: ("revert-queues", {"enabled": "False", "started": "False"}),
}


def switch(key: str, default: bool = True) -> bool:
    """Return a ``-p`` key's truth. The key alone means true."""
    return to_bool(options.params[key] or "true") if key in options.params else default


def _reverts(kind: str) -> bool:
    return switch("revert-to-defaults") and switch(f"{kind}-revert-to-defaults")


def default_conf(found: Mapping[str, str], kinds: set[str], hub: str) -> dict[str, str]:
    """Return the ``pbs.conf`` of a host that runs these kinds of daemon.

    ``hub`` is the host of the comm that all other comms connect to.
    """
    conf = {
        name: value
        for name, value in found.items()
        if not name.startswith("PBS_") or name.startswith(_SITE_SETTINGS) or name.endswith("_PORT")
    }
    conf |= {name: str(int(kind in kinds)) for kind, name in _START.items()}
    if "comm" in kinds and hub:
        conf["PBS_COMM_ROUTERS"] = hub
    return conf | {"PBS_CORE_LIMIT": "unlimited", "PBS_LOG_HIGHRES_TIMESTAMP": "1"}


def apply_conf(daemons: list[PBSService], wanted: Mapping[str, str]) -> None:
    """Put back the ``pbs.conf`` that these daemons share, and stop those that must reread it."""
    host, path = daemons[0]._host, daemons[0].pbs_conf_file
    found = host.read_conf(path)
    changed = {name for name in {*found, *wanted} if found.get(name) != wanted.get(name)}
    if changed:
        server = getattr(daemons[0], "server", daemons[0])
        kinds = {daemon._kind for daemon in daemons}
        strays = [
            make(server, daemons[0].hostname, pbsconf_file=path)
            for make in (MoM, Comm)
            if make._kind not in kinds and wanted.get(_START[make._kind]) != "1"
        ]
        for daemon in [*strays, *reversed(daemons)] if changed - {*_START.values()} else strays:
            daemon.pbs_conf = dict(found)
            daemon.stop()
        host.write(path, encode(format_conf(wanted)), user=ROOT)
    for daemon in daemons:
        daemon.pbs_conf.clear()
        daemon.pbs_conf.update(wanted)


def wake(daemon: PBSService) -> None:
    """Have the daemon running, whether it was stopped or suspended."""
    process = daemon._process()
    if process is None:
        daemon.start()
    elif process.state == "T":
        daemon._host.kill([process.pid], "CONT")


def _forget_resources(mom: MoM) -> None:
    """Stop a MoM and take its copy of the custom resources: it never changes one's type."""
    mom.stop()
    mom._host.remove([f"{mom._priv_dir}/hooks/resourcedef"], user=ROOT)


class Reset:
    """Knows the state that tests begin in, once the first reset has made it."""

    def __init__(self, daemons: Daemons) -> None:
        self._daemons = daemons
        self._confs: dict[tuple[Host, str], dict[str, str]] = {}
        for key, group in daemons.by_installation().items():
            found, kinds = dict(group[0].pbs_conf), {daemon._kind for daemon in group}
            hub = daemons.comms.get(found["PBS_SERVER"]) or next(iter(daemons.comms.values()), None)
            default = default_conf(found, kinds, hub.hostname if hub and hub not in group else "")
            self._confs[key] = found if options.use_current_setup else default
            if "PBS_LEAF_ROUTERS" in found and found["PBS_SERVER"] not in daemons.comms:
                self._confs[key]["PBS_LEAF_ROUTERS"] = found["PBS_LEAF_ROUTERS"]
        if options.use_current_setup:
            self._keep_current()

    def _keep_current(self) -> None:
        self.start()
        for server in self._daemons.servers.values():
            wanted = server._wanted = server._read_settings()
            own = wanted[c.SERVER][""]
            for name, users in server._test_admins().items():
                own[name] = ",".join(sorted({*own.get(name, users).split(","), *users.split(",")}))
            hooks = [(kind, name) for kind in HOOK_KINDS for name in wanted[kind]]
            server._wanted_contents = server._read_contents(hooks)
            server._mirror_schedulers(wanted)
        for daemon in self._daemons.every():
            daemon._baseline = daemon._read_setup()

    def pbs_conf(self) -> None:
        """Put back every ``pbs.conf``. Daemons that ran on another are left stopped."""
        groups = self._daemons.by_installation()
        at_once(lambda key: apply_conf(groups[key], self._confs[key]), groups)

    def start(self) -> None:
        """Have every comm and server running."""
        at_once(wake, [*self._daemons.comms.values(), *self._daemons.servers.values()])

    def start_all(self) -> None:
        """Have every daemon running."""
        self.start()
        schedulers = [server.schedulers["default"] for server in self._daemons.servers.values()]
        at_once(wake, [*schedulers, *self._daemons.moms.values()])

    def server(self, server: Server) -> None:
        """Remove the server's jobs, and put back all but its nodes."""
        server.cleanup_jobs_and_reservations()
        server._remove_extra_moms()
        if not options.mock_mom:
            server._recount_jobs()
        if server._wanted is None:
            spared = [kind for kind, key in _SPARED_BY.items() if not switch(key)]
            if c.NODE not in spared and not options.new_cluster:
                server._qmgr(["delete node @default"])
            server._wanted = server._learn_defaults(spared)
            for kind, (key, off) in _DISABLED.items():
                for name, attrs in server._wanted[kind].items() if switch(key) else ():
                    server._wanted[kind][name] = attrs if name == "workq" else attrs | off
        if not options.use_current_setup:
            server._drop_used_workq()
        server._apply_settings(server._wanted)
        server._apply_contents(server._wanted_contents or {}, every=False)

    def nodes(self, server: Server) -> None:
        """Put back the server's nodes, and wait until they are up."""
        wanted = server._wanted
        if wanted is None or not switch(_SPARED_BY[c.NODE]):
            return
        if c.NODE in wanted:
            server._apply_nodes(wanted[c.NODE])
        elif options.new_cluster:
            server._await_nodes(server._read_settings([c.NODE])[c.NODE])
            wanted |= server._read_settings([c.NODE])
        else:
            wanted[c.NODE] = server._default_nodes()

    def everything(self) -> None:
        """Bring the whole cluster to the state that tests begin in."""
        daemons = self._daemons
        if switch("revert-to-defaults"):
            self.pbs_conf()
        self.start()
        servers = daemons.servers.values() if _reverts("server") else []
        at_once(self.server, servers)
        stale = [mom for s in servers if s._had_resources for mom in s.moms.values()]
        at_once(_forget_resources, stale)
        others = [daemon for daemon in daemons.every() if daemon._kind in ("sched", "mom")]
        at_once(self._files, others)
        at_once(self.nodes, servers)
        at_once(self._unstick, [server.schedulers["default"] for server in servers])
        for server in daemons.servers.values():
            server._begin_test()
            server._had_resources = False
            with contextlib.suppress(PtlException):
                server.status(c.SERVER, level=0)
                server.status(c.QUEUE, level=0)

    def _unstick(self, scheduler: Scheduler) -> None:
        """Restart a scheduler that still waits for an answer about a job that has gone."""
        if not scheduler._settle(_EMPTY_CYCLE_SECONDS):
            scheduler.terminate()
            scheduler.start()

    def _files(self, daemon: PBSService) -> None:
        if _reverts(daemon._kind):
            daemon.revert_to_defaults()  # type: ignore[attr-defined]
        else:
            wake(daemon)
