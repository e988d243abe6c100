"""A server as a process, with its clients, its schedulers and its MoMs."""

import re
from dataclasses import dataclass, field, replace

from ptl.lib.cluster.client.commands import Client
from ptl.lib.cluster.client.connection import Connection
from ptl.lib.cluster.context import Context
from ptl.lib.cluster.process.daemon import STOP_SECONDS, Daemon, Words
from ptl.lib.cluster.process.mom import MomDaemon
from ptl.lib.cluster.process.scheduler import SchedulerDaemon
from ptl.lib.core import constants as c
from ptl.lib.core import ifl
from ptl.lib.core.errors import ClusterError, PbsStatusError
from ptl.lib.core.hostnames import short_name
from ptl.lib.hosts.base import ROOT, Host

NCPUS = "resources_available.ncpus"
_GREETING_SECONDS = 15
_NODES_SECONDS = 60


@dataclass
class Changes:
    """What tests have done to a server that its status may not show."""

    #: The nodes that were changed: kind, id, attribute.
    touched: set[tuple[int, str, str]] = field(default_factory=set)
    #: Whether the reset found the nodes changed, by whatever means.
    nodes_differed: bool = False
    #: The most cpus that a node was given.
    most_cpus: int = 0
    #: The jobs submitted since the last clean-up.
    jobs: int = 0
    #: Whether the MoMs may have learnt of resources that the next test does not begin with.
    had_resources: bool = False
    #: Whether a resource has been defined or changed since the last submission.
    resources_unsent: bool = False

    def note(self, cmd: int, kind: int, ids: list[str], names: list[str], text: str) -> None:
        """Record a directive, whose whole text is ``text``."""
        if kind == c.NODE:
            self.touched.update((kind, id, name) for id in ids for name in names or [""])
            numbers = map(int, re.findall(rf"{NCPUS}\+?=(\d+)", text))
            self.most_cpus = max([self.most_cpus, *numbers])
        if kind == c.RSC:
            self.had_resources = True
            self.resources_unsent |= cmd in (ifl.MGR_CMD_CREATE, ifl.MGR_CMD_SET)


class ServerDaemon(Daemon):
    """``pbs_server``."""

    kind = "server"

    def __init__(self, context: Context, hostname: str, conf_file: str) -> None:
        super().__init__(context, hostname, conf_file)
        self.load_conf()
        self.schedulers: dict[str, SchedulerDaemon] = {}
        #: The MoMs that ``-p`` names, and those that a test has added.
        self.moms: list[MomDaemon] = []
        self.extra_moms: list[MomDaemon] = []
        self.changes = Changes()
        self._local = Client(context, self.host, conf_file, self.conf, hostname)
        self._clients: dict[tuple[Host, str], Client] = {}
        #: The way that the library itself asks the server.
        self.connection = replace(self.connect(next(iter(context.options.clients), None)), own=True)

    def connect(self, client: str | None, conf_file: str | None = None) -> Connection:
        """Return the way to the server from a host; by default, the one that tests run on."""
        host, chosen = self.context.hosts.get(client), self._local
        path = conf_file or host.conf_file
        if (conf_file or host is not self.host) and host.existing([path]):
            conf = host.read_conf(path)
            # Most commands can only address their host's default server.
            if short_name(conf.get("PBS_SERVER", "")) == short_name(self.server_name):
                made = Client(self.context, host, path, conf, self.hostname)
                chosen = self._clients.setdefault((host, path), made)
        return Connection(self._local, chosen)

    def scheduler(self, name: str) -> SchedulerDaemon:
        """Return the scheduler of this name."""
        if name not in self.schedulers:
            self.schedulers[name] = SchedulerDaemon(self, self.connection, name)
        return self.schedulers[name]

    def remove_extra_moms(self) -> None:
        """Kill the MoMs that a test added, and delete their files."""
        while self.extra_moms:
            mom = self.extra_moms.pop()
            mom.stop("KILL")
            mom.host.remove([mom.conf["PBS_HOME"], mom.conf_file], user=ROOT)

    def await_nodes(self, ids: list[str]) -> None:
        """Wait until the server has heard from the MoMs of these nodes. Raises ``ClusterError``."""

        def silent() -> list[str]:
            nodes = self.connection.look(c.NODE, names=["state"])
            states = {node["id"]: node["state"] for node in nodes}
            late = [id for id in ids if re.search("down|unknown|stale", states.get(id, "unknown"))]
            for mom in self.moms if late else ():
                mom.nudge()
            return late

        def failure() -> ClusterError:
            late = ", ".join(silent()[:5])
            return ClusterError(f"{self.hostname} does not hear from node {late}")

        self.context.wait_until(lambda: not silent(), _NODES_SECONDS, failure)

    def ready(self) -> bool:
        try:
            return bool(self.connection.look(c.SERVER, names=["server_state"]))
        except PbsStatusError:
            return False

    def start(self, args: Words = None, launcher: Words = None) -> None:
        super().start(args, launcher)
        running = {mom.shortname for mom in self.moms if mom.process()}

        def unheard() -> set[str]:
            nodes = self.connection.look(c.NODE, names=["state", "Mom"])
            return {short_name(node.get("Mom", "")) for node in nodes if "unknown" in node["state"]}

        # A test may start a server that its MoMs cannot reach.
        self.context.give_time(lambda: not running & unheard(), _GREETING_SECONDS)

    def stop(self, sig: str | None = None) -> None:
        if sig is None and (process := self.working()):
            self.note_handled()
            # It saves its job id counter only along with a changed attribute, as a status leaves.
            self.ready()
            if not self._local.run(["qterm", "-t", "quick"], ROOT).rc:
                self.context.give_time(lambda: self.gone(process), STOP_SECONDS)
        super().stop(sig)
