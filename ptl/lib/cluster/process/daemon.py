"""``Daemon``: one of PBS's daemons, as a process on a host."""

import logging
import os
from collections.abc import Mapping, Sequence

from ptl.lib.cluster.context import Context
from ptl.lib.cluster.logs import LogView
from ptl.lib.core.errors import ClusterError, PbsServiceError
from ptl.lib.core.hostnames import short_name
from ptl.lib.hosts.base import ROOT, Process, Result

logger = logging.getLogger(__name__)

#: A command or its arguments: words, or text with blanks between them.
Words = Sequence[str] | str | None

#: For each kind of daemon, in the order in which they start, the setting that has it start.
START_SETTINGS = {kind: f"PBS_START_{kind.upper()}" for kind in ("comm", "server", "sched", "mom")}
#: Signals that ask a daemon to end, or end it.
_FATAL = {"TERM", "INT", "KILL", "SEGV", "ABRT", "QUIT", "15", "2", "9", "11", "6", "3"}
_ORDERLY = {"TERM", "INT", "15", "2"}
STOP_SECONDS = 120
_START_SECONDS = 180
_LAUNCH_SECONDS = 2


def failure(words: str) -> PbsServiceError:
    """Return the error for a daemon that did not do as it was told."""
    return PbsServiceError(rv=False, rc=1, msg=[words])


def words_of(value: Words) -> list[str]:
    """Return the words as a list."""
    return value.split() if isinstance(value, str) else [str(word) for word in value or ()]


class Daemon:
    """A comm, and what the other kinds have in common with one."""

    kind = "comm"

    def __init__(self, context: Context, hostname: str, conf_file: str) -> None:
        self.context = context
        self.host = context.hosts.get(hostname)
        self.hostname = hostname
        self.shortname = short_name(hostname)
        self.conf_file = conf_file
        self.conf: dict[str, str] = {}
        #: The command that it is started under.
        self.launcher: Words = None
        #: The command that it was last started under.
        self.started_under: list[str] = []
        #: When its files had last changed, as the reset left them.
        self.stamps: dict[str, int] | None = None
        #: Whether it may hold other settings than its files do.
        self.disturbed = False

    def __repr__(self) -> str:
        return f"pbs_{self.kind} on {self.shortname}"

    def load_conf(self, given: Mapping[str, str] | None = None) -> None:
        """Take these settings, or else read ``pbs.conf`` again. Raises ``ClusterError``."""
        try:
            conf = dict(given or self.host.read_conf(self.conf_file))
        except OSError as error:
            raise ClusterError(
                f"{self.hostname}: cannot read {self.conf_file}: {error.strerror}"
            ) from None
        if missing := {"PBS_EXEC", "PBS_HOME"} - set(conf):
            raise ClusterError(f"{self.hostname}: {self.conf_file} lacks {min(missing)}")
        self.conf.clear()
        self.conf.update(conf)

    # Where its things are.

    @property
    def label(self) -> str:
        """Its kind and, if it has one, its name."""
        return self.kind

    @property
    def server_name(self) -> str:
        """The server that its ``pbs.conf`` names."""
        return self.conf.get("PBS_SERVER", self.hostname)

    @property
    def user(self) -> str:
        """The account that starts it."""
        return ROOT

    def program(self, path: str) -> str:
        """Return a path in ``PBS_EXEC``."""
        return f"{self.conf['PBS_EXEC']}/{path}"

    def home(self, path: str) -> str:
        """Return a path in ``PBS_HOME``."""
        return f"{self.conf['PBS_HOME']}/{path}"

    @property
    def priv_dir(self) -> str:
        return self.home("server_priv" if self.kind == "comm" else f"{self.kind}_priv")

    @property
    def lock_file(self) -> str:
        return f"{self.priv_dir}/{self.kind}.lock"

    @property
    def log_dir(self) -> str:
        return self.home(f"{self.kind}_logs")

    @property
    def log(self) -> LogView:
        return self.context.log(self.host, self.log_dir)

    @property
    def accounting(self) -> LogView:
        return self.context.log(self.host, self.home("server_priv/accounting"), ROOT)

    def run(self, argv: Sequence[str], user: str | None = None) -> Result:
        """Run a command on its host, with its ``pbs.conf``."""
        return self.host.run(argv, user=user, env=self.host.conf_environment(self.conf_file))

    # Finding it.

    def of_its_kind(self, table: list[Process]) -> list[Process]:
        """Return the live processes of this kind, of whichever ``pbs.conf``."""
        names = {f"pbs_{self.kind}", f"pbs_{self.kind}.bin"}
        return [
            process
            for process in table
            if process.state != "Z" and f"pbs_{self.kind}" in process.command
            if names & set(map(os.path.basename, process.command.split()))
        ]

    def instances(self, table: list[Process] | None = None) -> list[Process]:
        """Return the processes, in this table or on the host, that may be this daemon."""
        return self.of_its_kind(self.host.processes() if table is None else table)

    def process(self) -> Process | None:
        """Return the live process that the lock file names."""
        try:
            pid = int(self.host.read(self.lock_file, user=ROOT).split()[0])
        except (FileNotFoundError, NotADirectoryError, IndexError, ValueError):
            return None
        return next(iter(self.instances(self.host.process(pid))), None)

    def working(self) -> Process | None:
        """Return its process, unless that is suspended."""
        process = self.process()
        return process if process and process.state != "T" else None

    def descendants(self) -> list[Process]:
        """Return the live processes that it has started, and theirs."""
        family = list(filter(None, [self.process()]))
        table = [process for process in self.host.processes() if process.state != "Z"]
        for member in family:
            family += [process for process in table if process.ppid == member.pid]
        return family[1:]

    def gone(self, process: Process) -> bool:
        """Return whether this process of the daemon has ended."""
        return not self.instances(self.host.process(process.pid))

    def ready(self) -> bool:
        """Return whether it is usable now."""
        return self.process() is not None

    def is_up(self, seconds: float) -> bool:
        """Return whether it is usable, or becomes so in this time."""
        last_seen = 0.0
        for waited in self.context.looks(seconds):
            if self.ready():
                return True
            last_seen = waited if self.instances() else last_seen
            # With no process, only one that is being started can still come up.
            if waited - last_seen >= _LAUNCH_SECONDS:
                break
        return False

    # Acting on it.

    def note_handled(self) -> None:
        """Record that the process is being acted on."""
        self.context.run.handled.add((self.shortname, self.kind))
        self.disturbed = True

    def _note_signal(self, name: str) -> None:
        if (
            name.upper().removeprefix("SIG") in _FATAL - _ORDERLY
            and self.context.run.chore != "reset"
        ):
            self.context.run.killed = True

    def signal(self, sig: str) -> Result:
        """Send a signal, such as ``-HUP``, and give the daemon time to act on it."""
        logger.info("%r: sending %s", self, sig)
        self.note_handled()
        process = self.process()
        if process is None:
            return Result(1, b"", f"pbs_{self.kind} is not running".encode())
        name = str(sig).lstrip("-").upper().removeprefix("SIG")
        self._note_signal(name)
        result = self._deliver(process, "HUP" if name == "1" else name)
        if name in _FATAL:
            self.context.give_time(lambda: self.gone(process), 1)
        return result

    def _deliver(self, process: Process, name: str) -> Result:
        return self.host.kill([process.pid], name)

    def _arguments(self, args: list[str]) -> list[str]:
        """Return the daemon's arguments, given the caller's."""
        return args

    def start(self, args: Words = None, launcher: Words = None) -> None:
        """Start it and wait until it is usable. Raises ``PbsServiceError``."""
        logger.info("%r: starting", self)
        if args or launcher:
            self.note_handled()
        if args or launcher or not self.process():
            command = [self.program(f"sbin/pbs_{self.kind}"), *self._arguments(words_of(args))]
            self.started_under = words_of(launcher or self.launcher)
            result = self.run([*self.started_under, *command], self.user)
            if result.rc:
                raise PbsServiceError(rv=False, rc=result.rc, msg=result.err or result.out)
        if not Daemon.is_up(self, _START_SECONDS):
            raise failure(f"{self!r} did not come up")

    def stop(self, sig: str | None = None) -> None:
        """End it, with ``sig`` if given, and wait until it is gone."""
        logger.info("%r: stopping", self)
        self.note_handled()
        if process := self.process():
            self._note_signal(name := str(sig or "TERM").lstrip("-"))
            self.host.kill([process.pid], name)
            if process.state == "T":
                self.host.kill([process.pid], "CONT")
            self.await_end(process)

    def await_end(self, process: Process) -> None:
        """Wait until this process of the daemon is gone. Raises ``PbsServiceError``."""
        self.context.wait_until(
            lambda: self.gone(process), STOP_SECONDS, lambda: failure(f"{self!r} did not stop")
        )

    def restart(self) -> None:
        """Stop it if it is running, then start it."""
        self.stop()
        self.start()

    def terminate(self) -> None:
        """Kill it and what it has started, which would hold its connections open."""
        family = self.descendants()
        self.stop("KILL")
        if family:
            self.host.kill([process.pid for process in family], "KILL")

    def wake(self) -> bool:
        """Have it running, whether it was stopped or suspended; return whether it was started."""
        process = self.process()
        if process is None:
            self.start()
        elif process.state == "T":
            self.host.kill([process.pid], "CONT")
        return process is None
