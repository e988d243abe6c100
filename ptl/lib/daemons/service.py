"""``PBSService``: what the handles of all daemons have in common."""

import time
from collections.abc import Mapping
from typing import Any

from ptl.lib.cluster.current import current, get_host
from ptl.lib.cluster.process.daemon import Daemon, Words
from ptl.lib.cluster.recorded import opened
from ptl.lib.cluster.reset.saved import load_daemon, restore_daemon, save_daemon, saved_name
from ptl.lib.core import ifl
from ptl.lib.core.constants import NODE
from ptl.lib.core.hostnames import short_name
from ptl.lib.daemons.forwarding import forward
from ptl.lib.daemons.init_services import PBSInitServices
from ptl.lib.daemons.logs import Logs
from ptl.lib.formats.commands import directive
from ptl.lib.formats.config import saved
from ptl.lib.formats.logs import day_name
from ptl.lib.hosts.base import ROOT
from ptl.lib.objects.base import PBSObject
from ptl.lib.shell.logutils import PBSLogUtils
from ptl.lib.shell.procutils import ProcUtils


def refuse_database(db_access: object) -> None:
    """Raise ``ValueError`` for a request to read PBS's database."""
    if db_access:
        raise ValueError("PTL does not read PBS's database: leave out db_access")


def sources(server: Any, snapmap: Any, snap: str | None) -> tuple[Any, str | None]:
    """Return the ``snapmap`` and ``snap`` of a daemon's handle: its own, or else its server's."""
    own = snap or snapmap or not isinstance(server, PBSService)
    return (snapmap, snap) if own else (server.snapmap, server.snap)


class PBSService(PBSObject):
    """The base of ``Server``, ``Scheduler``, ``MoM`` and ``Comm``: a handle on a daemon."""

    #: Tools for log files and their times.
    logutils = PBSLogUtils()

    def __init__(
        self,
        name: str | None = None,
        attrs: Mapping[str, Any] | None = None,
        defaults: Mapping[str, Any] | None = None,
        pbsconf_file: str | None = None,
        snapmap: Mapping[Any, Any] | None = None,
        snap: str | None = None,
        pbs_conf: Mapping[str, str] | None = None,
        platform: str | None = None,
    ) -> None:
        self.snap, self.snapmap = snap, opened(snap, snapmap) if snap or snapmap else None
        self._cluster = current() if self.snapmap is None else self.snapmap.cluster
        name = name if self.snapmap is None else None
        self.hostname = name or self._cluster.context.hosts.get().name
        self.shortname = short_name(self.hostname)
        super().__init__(self.hostname, attrs, defaults)
        self._daemon = self._find(pbsconf_file)
        self._daemon.load_conf(pbs_conf)
        self._logs = Logs(self, self._daemon)
        self.platform = platform or self._daemon.host.platform
        self.pbs_conf_file = self._daemon.conf_file
        self.pbs_server_name = self._daemon.server_name
        self.pi = PBSInitServices(hostname=self.hostname, conf=self.pbs_conf_file)
        self.pu = ProcUtils()
        self.saved_config: dict[str, Any] = {}

    def _find(self, conf_file: str | None) -> Daemon:
        """Return the cluster's daemon that this handle stands for."""
        return self._cluster.daemons.get(Daemon, self.hostname, conf_file)

    def __repr__(self) -> str:
        return f"{type(self).__name__}/{self.pbs_conf_file}@{self.hostname}"

    @property
    def pbs_conf(self) -> dict[str, str]:
        """The settings in the daemon's ``pbs.conf``."""
        return self._daemon.conf

    @pbs_conf.setter
    def pbs_conf(self, conf: Mapping[str, str]) -> None:
        self._daemon.load_conf(conf)

    @property
    def fqdn(self) -> str:
        """The full name of the daemon's host."""
        return self._daemon.host.fqdn

    def get_tempdir(self) -> str:
        """Return a folder on the daemon's host in which every user can make files."""
        return self._daemon.host.temp_dir

    def get_uname(self, hostname: str | None = None, pyexec: str | None = None) -> str:
        """Return what ``uname`` says of a host, by default the daemon's. No Python is needed."""
        return " ".join(get_host(hostname or self.hostname).run(["uname", "-snrvm"]).out)

    def get_os_info(self, hostname: str | None = None, pyexec: str | None = None) -> str:
        """Return a host's system, release and processor, such as ``Linux-6.1.0-x86_64``."""
        words = self.get_uname(hostname, pyexec).split()
        return "-".join(words[:1] + words[2:3] + words[-1:])

    def create_pbsnode(self, node_name: str, attrs: Mapping[str, Any] | None) -> bool:
        """Make a node, as root on the daemon's host; return whether the server agreed."""
        step = directive(ifl.MGR_CMD_CREATE, NODE, attrs, node_name)
        return not self._daemon.run([self._daemon.program("bin/qmgr"), "-c", step], ROOT).rc

    # The logs.

    @property
    def logprefix(self) -> str:
        """Words with which to begin a line about the daemon, such as ``server h1: ``."""
        return f"{self._daemon.kind} {self.shortname}: "

    def init_logfile_path(self, conf: Mapping[str, str] | None = None) -> None:
        """Find the logs by these settings, or by ``pbs.conf`` as it is now."""
        self._daemon.load_conf(conf)

    @property
    def logfile(self) -> str:
        """The path of today's log."""
        return f"{self._daemon.log_dir}/{day_name(time.time())}"

    @property
    def acctlogfile(self) -> str:
        """The path of today's accounting log."""
        return f"{self._daemon.accounting.path}/{day_name(time.time())}"

    log_lines = forward("_logs", Logs.log_lines)
    log_match = forward("_logs", Logs.log_match)
    accounting_match = forward("_logs", Logs.accounting_match)
    tracejob_match = forward("_logs", Logs.tracejob_match)

    # The process.

    def get_pid(self) -> str | None:
        """Return the daemon's process id, or None if it is not running."""
        process = self._daemon.process()
        return str(process.pid) if process else None

    def all_instance_pids(self) -> list[str]:
        """Return the ids of all daemons of this kind on the host."""
        return [str(each.pid) for each in self._daemon.of_its_kind(self._daemon.host.processes())]

    def isUp(self, max_attempts: int | None = None) -> bool:
        """Return whether the daemon is usable, giving it a second for each further attempt.

        A server must answer, and a MoM's node must not be down.
        """
        attempts = self.ptl_conf["max_attempts"] if max_attempts is None else max_attempts
        return self._daemon.is_up(attempts - 1)

    def signal(self, sig: str) -> dict[str, Any]:
        """Send a signal, such as ``"-HUP"``; return the ``rc``, ``out`` and ``err`` of ``kill``."""
        result = self._daemon.signal(sig)
        return {"rc": result.rc, "out": result.out, "err": result.err}

    @property
    def launcher(self) -> Words:
        """The command that the daemon is started under."""
        return self._daemon.launcher

    @launcher.setter
    def launcher(self, execargs: Words) -> None:
        self._daemon.launcher = execargs

    def set_launcher(self, execargs: Words = None) -> None:
        """Start the daemon under this command, ``valgrind`` for example, from now on."""
        self.launcher = execargs

    def start(self, args: Words = None, launcher: Words = None) -> bool:
        """Start the daemon, and let its peers find it. Raises ``PbsServiceError``."""
        self._daemon.start(args, launcher)
        return True

    def initialise_service(self) -> None:
        """Have the daemon running, whether it was stopped or suspended."""
        self._daemon.wake()

    def stop(self, sig: str | None = None) -> bool:
        """End the daemon, with ``sig`` if given, and wait until it is gone.

        Without ``sig`` a server gets ``qterm -t quick``, which leaves jobs running.
        """
        self._daemon.stop(sig)
        return True

    def restart(self, args: Words = None) -> bool:
        """Stop the daemon if it is running, then start it."""
        return self.stop() and self.start(args)

    # Saved configurations.

    def save_configuration(self, outfile: str | None = None, mode: str = "w") -> bool:
        """Keep the configuration in ``saved_config``, and in ``outfile`` if one is named.

        With ``mode="a"``, other daemons' configurations stay in the file.
        """
        self.saved_config = save_daemon(self._daemon)
        if outfile:
            saved.store(outfile, saved_name(self._daemon), self.saved_config, mode.startswith("a"))
        return True

    def load_configuration(self, infile: str | None = None) -> bool:
        """Put back what ``save_configuration`` wrote to ``infile``, or else what it last kept."""
        if not infile and not self.saved_config:
            raise ValueError(f"{self!r} has saved no configuration")
        if infile:
            load_daemon(current().daemons, self._daemon, infile)
        else:
            restore_daemon(self._daemon, self.saved_config)
        self._catch_up()
        return True

    def _catch_up(self) -> None:
        """Forget what the handle has read of a configuration that has been replaced."""
