"""``PrivateCluster``: hosts for a topology, and PBS's daemons on them."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import re
import shlex
import stat
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from ptl.lib.cluster.clock import SHARED, SOCKET, SkippingClock
from ptl.lib.cluster.context import Context
from ptl.lib.cluster.counters import COUNTERS
from ptl.lib.cluster.findings import FOLDER, LEAKS, REPORTS
from ptl.lib.cluster.identity import FIRST_HASH, hash_command
from ptl.lib.cluster.options import Options
from ptl.lib.core.errors import ClusterError, NotModelled
from ptl.lib.core.users import PBSROOT_USER
from ptl.lib.hosts.registry import Hosts
from ptl.lib.hosts.resident import Agents, agent_command
from ptl.utils.clusters import clock as skipping
from ptl.utils.clusters.base import Clock, Cluster, Topology
from ptl.utils.clusters.cache import cache_folder
from ptl.utils.clusters.private import commands, craysim
from ptl.utils.clusters.private import site as cloning
from ptl.utils.clusters.private.build.instruments import Instruments
from ptl.utils.clusters.private.installation import (
    PBS_HOME,
    SYSTEM_PATH,
    find_installation,
    system_program,
)
from ptl.utils.clusters.private.login import tester
from ptl.utils.clusters.private.machine import Machine, address, connect
from ptl.utils.clusters.private.system_files import UNPACK, extra_files, system_files
from ptl.utils.clusters.private.template import Template, base_conf
from ptl.utils.site import accounts
from ptl.utils.site.cloning import Cloned
from ptl.utils.site.model import Site

MAX_HOSTS = 250
#: In the first server's host: tells a later worker that tests have run there.
USED = Path("/dev/shm/.ptl-used")
_AGENTS = Agents(SHARED)
_HOST_NAME = re.compile(r"(?!localhost$)[A-Za-z0-9][A-Za-z0-9.-]{0,63}")
# The server is ready two seconds after it starts the database. A MoM first calls it two seconds
# after its own start, and if that is too soon waits as long again.
_AWAIT_DATABASE = f"""
for _ in {{1..100}}; do [[ -e {PBS_HOME}/datastore/postmaster.pid ]] && break; sleep 0.05; done
sleep 0.3
"""
# The server leaves the foreground before it listens.
_AWAIT_SERVER = """
until {qmgr} -c 'list server' &>/dev/null; do
    ((SECONDS < 120)) || {{ tail "{home}"/server_logs/*; exit 1; }}
    sleep 0.05
done
"""
_SHOW_REPORTS = ["sh", "-c", f"cat {REPORTS}/* | head -n 60"]


def is_system(folder: Path, pbs_exec: str) -> bool:
    """Return whether a folder holds, or is among, the files of PBS or of the hosts' settings."""
    guarded = map(Path, (pbs_exec, PBS_HOME, "/etc"))
    return any(folder.is_relative_to(path) or path.is_relative_to(folder) for path in guarded)


class PrivateCluster(Cluster):
    """Real daemons on throw-away hosts. Tests run as ``pbsroot`` on the first server's host.

    ``visible`` are folders that tests must be able to read, besides Python's and the current one.
    With a ``site`` the cluster starts as its clone.
    """

    kind = "private"

    def __init__(
        self,
        topology: Topology,
        pbs_exec: str | None = None,
        visible: Sequence[str] = (),
        platform: str = "linux",
        clock: Clock | None = None,
        mock_mom: bool = False,
        daemon_env: Sequence[str] = (),
        wrap: Sequence[str] = (),
        site: Site | None = None,
    ) -> None:
        super().__init__(topology)
        self._clock = clock or Clock()
        self._site = site and site.copy()
        #: How the cloning went, once a cluster with a site has started.
        self.cloned = Cloned()
        if self._site and not self._clock.zone:
            self._clock = dataclasses.replace(self._clock, zone=self._site.timezone)
        self._mom_flags = ["-m"] * mock_mom
        self._enclosure = Machine("the cluster", SYSTEM_PATH)
        self._pbs_exec = pbs_exec
        self._platform = platform
        self._daemon_env, self._wrap = daemon_env, wrap
        python = [sys.prefix, sys.base_prefix, *sys.path, str(Path(__file__).parents[4])]
        self._visible = [*visible, *python, os.getcwd()]
        self._machines: dict[str, Machine] = {}

    @classmethod
    def check(cls, pbs_exec: str | None = None, **options: Any) -> None:
        installation = find_installation(pbs_exec)
        Instruments(installation, options.get("daemon_env", ()), options.get("wrap", ()))

    @classmethod
    def enter_worker(cls, context: Context) -> Callable[[], object]:
        context.options.new_cluster = not USED.exists()
        USED.touch()
        cls.reach(context)
        cloning.begin_tests_there(context)
        return super().enter_worker(context)

    @staticmethod
    def reach(context: Context) -> None:
        """From inside a cluster: give the library its hosts and its clock."""
        context.options.instrumented = os.path.exists(REPORTS) or os.path.exists(COUNTERS)
        context.options.leaks = os.path.exists(LEAKS)
        context.hosts = Hosts(agents=_AGENTS)
        if os.path.exists(SOCKET):
            context.clock = SkippingClock()

    def start(self) -> None:
        self._installation = installation = find_installation(self._pbs_exec)
        self._check_hosts()
        if self._site:
            self._check_site(self._site)
        self._instruments = Instruments(installation, self._daemon_env, self._wrap)
        self._templates = {name: Template(installation, name) for name in self.topology.servers}
        for template in self._templates.values():
            template.prepare()
        self._machines = {name: Machine(name, installation.path) for name in self.topology.hosts}
        self._shared = cache_folder() / "shared"
        try:
            if self._clock.skips:
                self._enclosure.enclose(self._shared, skipping.keeper_script(self._clock))
            else:
                self._enclosure.enclose(self._shared)
            self._on_each(self._boot, self.topology.hosts)
            connect(list(self._machines.values()), prompt=self._clock.skips)
            self._on_each(self._install, self.topology.hosts)
            with self._showing_reports():
                self._start_daemons()
                if self._site:
                    options = Options(self.topology.params(), mock_mom=bool(self._mom_flags))
                    self.cloned = cloning.make(self.worker_command, self._site, options)
        except BaseException:
            self.stop()
            raise

    def stop(self) -> None:
        for machine in (*self._machines.values(), self._enclosure):
            machine.halt()

    def worker_command(self, argv: Sequence[str]) -> list[str]:
        login, server = tester(), self._machines[self.topology.servers[0]]
        command = login.command(argv, os.getcwd(), self._installation.path)
        return server.command(command, login.privileges)

    @property
    def first_processes(self) -> tuple[int, dict[str, int]]:
        """The machine's ids for the process that all the others end with, and for each host's."""
        for machine in (self._enclosure, *self._machines.values()):
            machine.enter([])  # which refuses one that has ended
        return self._enclosure.pid, {name: host.pid for name, host in self._machines.items()}

    def detach(self, name: str) -> None:
        """Let the cluster outlive this process, until its first one is killed."""
        # Within the enclosure, so that it ends with the hosts. It waits on a pipe of its own.
        holder = [*self._enclosure.enter(["--pid"]), "bash", "-c", "read", "pbs_lab", name]
        with contextlib.ExitStack() as stack:
            machines = (self._enclosure, *self._machines.values())
            pipes = [stack.enter_context(machine.detach()).fileno() for machine in machines]
            own = os.pipe()
            for end in own:
                stack.callback(os.close, end)
            subprocess.Popen(
                holder,
                stdin=own[0],
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=[*pipes, own[1]],
                env={"PATH": SYSTEM_PATH},
                cwd="/",
                start_new_session=True,
            )

    def _check_hosts(self) -> None:
        hosts = self.topology.hosts
        if len(hosts) > MAX_HOSTS:
            raise ClusterError(f"A private cluster has at most {MAX_HOSTS} hosts, not {len(hosts)}")
        for name in hosts:
            if not _HOST_NAME.fullmatch(name):
                raise ClusterError(f"{name!r} cannot be the name of a private cluster's host")
            if self.topology.conf_file(name) not in (None, "/etc/pbs.conf"):
                raise ClusterError(
                    f"A private cluster makes its own pbs.conf: remove @... from {name}"
                )

    def _check_site(self, site: Site) -> None:
        if len(self.topology.servers) > 1:
            raise NotModelled("wants several servers, and a site's clone has one")
        try:
            accounts.complete(site)
        except ValueError as error:
            raise ClusterError(f"Cannot clone the site: {error}") from None

    def _on_each(self, step: Callable[[Machine], None], hosts: Sequence[str]) -> None:
        with ThreadPoolExecutor(len(self._machines)) as pool:
            list(pool.map(step, [self._machines[name] for name in hosts]))

    def _server_of(self, host: str) -> str:
        """A server's host belongs to that server, and every other host to the first."""
        return host if host in self.topology.servers else self.topology.servers[0]

    def _conf(self, host: str) -> dict[str, object]:
        topology, server = self.topology, self._server_of(host)
        roles = {
            "SERVER": topology.servers,
            "SCHED": topology.servers,
            "COMM": topology.comms,
            "MOM": topology.moms,
        }
        conf = base_conf(self._installation, server)
        conf |= {f"PBS_START_{daemon}": int(host in hosts) for daemon, hosts in roles.items()}
        hub = server if server in topology.comms else next(iter(topology.comms), server)
        if hub != server:
            conf["PBS_LEAF_ROUTERS"] = hub
        if host in topology.comms and host != hub:
            conf["PBS_COMM_ROUTERS"] = hub
        return conf

    def _boot(self, machine: Machine) -> None:
        template = self._templates[self._server_of(machine.name)]
        view = template.view(self._visible + self._instruments.folders, self._shared)
        machine.boot(skipping.boot_script(self._clock) + view, within=self._enclosure)

    def _install(self, machine: Machine) -> None:
        keys = self._templates[self.topology.servers[0]].keys
        name, hosts = machine.name, self.topology.hosts
        clock = skipping.host_script(self._clock, self._installation.pbs_exec)
        agent = agent_command(_AGENTS.path(address(hosts.index(name))), int(PBSROOT_USER))
        script = [UNPACK, *self._instruments.script, *clock, system_program("sshd"), agent]
        if name == self.topology.servers[0]:  # before any of the build's files is replaced
            hashing = shlex.join(hash_command(self._installation.pbs_exec))
            script.insert(0, f"mkdir -p {FOLDER}; {hashing} </dev/null >{FIRST_HASH} || true")
        cwd = Path.cwd()
        # Tests write in the current folder; but PBS and sudo insist that root owns theirs.
        if not cwd.stat().st_mode & stat.S_IWOTH and not is_system(
            cwd, self._installation.pbs_exec
        ):
            script.append(shlex.join(["chown", str(PBSROOT_USER), str(cwd)]))
        files = system_files(self._installation, keys, name, hosts, self._conf(name), self._site)
        files += extra_files(commands.files(self._installation.pbs_exec))
        if self._platform == "craysim":
            files += extra_files(craysim.files(name, self._installation.pbs_exec))
        machine.run("\n".join(script), files + extra_files(self._instruments.files))

    @contextlib.contextmanager
    def _showing_reports(self) -> Iterator[None]:
        """If a daemon does not start, add what a sanitizer or valgrind has said."""
        try:
            yield
        except ClusterError as error:
            said = [str(error)]
            for machine in self._machines.values():
                with contextlib.suppress(ClusterError):
                    found = subprocess.run(machine.command(_SHOW_REPORTS), capture_output=True)
                    said.append(found.stdout.decode(errors="replace"))
            raise ClusterError("\n".join(filter(None, said))) from None

    @property
    def _plain_moms(self) -> Sequence[str]:
        """The MoMs that start with a node of their own. A clone's wait for the site's."""
        return () if self._site else self.topology.moms

    def _start_daemons(self) -> None:
        with ThreadPoolExecutor(len(self.topology.servers)) as pool:
            self._on_each(self._daemon("pbs_comm"), self.topology.comms)
            servers = [pool.submit(self._start_server, name) for name in self.topology.servers]
            if self._plain_moms and not self._clock.skips:
                self._machines[self.topology.servers[0]].run(_AWAIT_DATABASE)
            self._on_each(self._daemon("pbs_mom", *self._mom_flags), self._plain_moms)
            for server in servers:
                server.result()

    def _daemon(self, program: str, *flags: str) -> Callable[[Machine], None]:
        command = shlex.join([f"{self._installation.pbs_exec}/sbin/{program}", *flags])
        return lambda machine: machine.run(command)

    def _start_server(self, name: str) -> None:
        pbs_exec = shlex.quote(self._installation.pbs_exec)
        nodes = [mom for mom in self._plain_moms if self._server_of(mom) == name]
        script = [
            f"{pbs_exec}/sbin/pbs_server",
            _AWAIT_SERVER.format(qmgr=f"{pbs_exec}/bin/qmgr", home=PBS_HOME),
            *(f"{pbs_exec}/bin/qmgr -c 'create node {node}'" for node in nodes),
            f"{pbs_exec}/sbin/pbs_sched",
        ]
        self._machines[name].run(skipping.skipping_script(self._clock, "\n".join(script)))
