"""``PBSService``: a PBS daemon as a process, with its configuration files."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from ptl.lib.core.context import notes
from ptl.lib.core.errors import ClusterError, PbsServiceError
from ptl.lib.core.waiting import wait_until
from ptl.lib.daemons.init_services import PBSInitServices
from ptl.lib.daemons.service_logs import LogReader
from ptl.lib.formats import saved
from ptl.lib.formats.text import decode, encode
from ptl.lib.hosts.base import ROOT, File, Host, Process, Result
from ptl.lib.hosts.registry import get_host
from ptl.lib.shell.procutils import ProcUtils

Setup = dict[str, File]

#: Signals that ask a daemon to end, or end it.
_FATAL = {"TERM", "INT", "KILL", "SEGV", "ABRT", "QUIT", "15", "2", "9", "11", "6", "3"}
_STOP_SECONDS = 120

#: The daemons, by host and lock file, that may hold other settings than their files do.
_disturbed: set[tuple[Host, str]] = set()


class PBSService(LogReader):
    """The base of ``Server``, ``Scheduler``, ``MoM`` and ``Comm``.

    A subclass sets ``_kind``. It overrides ``_ready`` to say when a running daemon is usable,
    and ``_setup_paths``, ``_default_setup`` and ``_reload`` to have its files reset.
    """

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
        if snap or snapmap:
            raise ValueError("PTL does not read snapshots: name a live cluster")
        self._host = get_host(name)
        self.hostname = name or self._host.name
        self.shortname = self.hostname.partition(".")[0]
        super().__init__(self.hostname, attrs, defaults)
        self.platform = platform or self._host.platform
        self.pbs_conf_file = pbsconf_file or self._host.conf_file
        try:
            self.pbs_conf = dict(pbs_conf or self._host.read_conf(self.pbs_conf_file))
        except OSError as error:
            raise ClusterError(
                f"{self.hostname}: cannot read {self.pbs_conf_file}: {error.strerror}"
            ) from None
        if missing := {"PBS_EXEC", "PBS_HOME"} - set(self.pbs_conf):
            raise ClusterError(f"{self.hostname}: {self.pbs_conf_file} lacks {min(missing)}")
        self.pbs_server_name = self.pbs_conf.get("PBS_SERVER", self.hostname)
        self.pi = PBSInitServices(hostname=self.hostname, conf=self.pbs_conf_file)
        self.pu = ProcUtils()
        self.launcher: Sequence[str] | str | None = None
        self.saved_config: dict[str, Any] = {}
        #: The files that the reset restores in place of the defaults.
        self._baseline: Setup | None = None

    def __repr__(self) -> str:
        return f"{type(self).__name__}/{self.pbs_conf_file}@{self.hostname}"

    @property
    def fqdn(self) -> str:
        """The full name of the daemon's host."""
        return self._host.fqdn

    def get_tempdir(self) -> str:
        """Return a folder on the daemon's host in which every user can make files."""
        return self._host.temp_dir

    def _run(self, argv: Sequence[str], *, user: str | None = None, stdin: bytes = b"") -> Result:
        """Run a command on the daemon's host, with its ``pbs.conf``."""
        return self._host.run(argv, user=user, stdin=stdin, env=self._env)

    # The process.

    @property
    def _priv_dir(self) -> str:
        return self._home("server_priv" if self._kind == "comm" else f"{self._kind}_priv")

    @property
    def _lock_file(self) -> str:
        return f"{self._priv_dir}/{self._kind}.lock"

    @property
    def _runs_as(self) -> str:
        """The account that starts the daemon."""
        return ROOT

    def _instances(self) -> list[Process]:
        """Return the live processes of this kind on the host, of whichever ``pbs.conf``."""
        return self._among(self._host.processes())

    def _among(self, table: list[Process]) -> list[Process]:
        names = {f"pbs_{self._kind}", f"pbs_{self._kind}.bin"}
        return [
            process
            for process in table
            if process.state != "Z" and names & set(map(os.path.basename, process.command.split()))
        ]

    def _process(self) -> Process | None:
        """Return the live process that the lock file names."""
        instances = self._instances()
        try:
            lock = self._host.read(self._lock_file, user=ROOT).split() if instances else []
        except FileNotFoundError:
            return None
        return next((p for p in instances if lock[:1] == [b"%d" % p.pid]), None)

    def get_pid(self) -> str | None:
        """Return the daemon's process id, or None if it is not running."""
        process = self._process()
        return str(process.pid) if process else None

    def all_instance_pids(self) -> list[str]:
        """Return the ids of all daemons of this kind on the host."""
        return [str(process.pid) for process in self._instances()]

    def _ready(self) -> bool:
        """Return whether the daemon is usable now."""
        return self._process() is not None

    def isUp(self, max_attempts: int | None = None) -> bool:
        """Return whether the daemon is usable, giving it a second for each further attempt."""
        attempts = self.ptl_conf["max_attempts"] if max_attempts is None else max_attempts
        # With no process, only one that is being started can still come up.
        if not self._ready() and not wait_until(self._instances, min(attempts - 1, 2)):
            return False
        return wait_until(self._ready, attempts - 1)

    def _handle(self) -> None:
        """Note that the test itself is acting on the process."""
        notes.handled.add((self.shortname, self._kind))
        _disturbed.add((self._host, self._lock_file))

    def signal(self, sig: str) -> dict[str, Any]:
        """Send a signal, such as ``"-HUP"``; return the ``rc``, ``out`` and ``err`` of ``kill``."""
        self.logger.info("%r: sending %s", self, sig)
        self._handle()
        process = self._process()
        if process is None:
            return {"rc": 1, "out": [], "err": [f"pbs_{self._kind} is not running"]}
        name = str(sig).lstrip("-").upper().removeprefix("SIG")
        result = self._signal(process, name)
        if name in _FATAL:
            wait_until(lambda: not self._alive(process), 1)
        return {"rc": result.rc, "out": result.out, "err": result.err}

    def _signal(self, process: Process, name: str) -> Result:
        """Deliver a signal. A subclass waits here for the daemon to act on it."""
        return self._host.kill([process.pid], name)

    def _alive(self, process: Process) -> bool:
        return any(p.pid == process.pid for p in self._instances())

    def set_launcher(self, execargs: Sequence[str] | str | None = None) -> None:
        """Start the daemon under this command, ``valgrind`` for example, from now on."""
        self.launcher = execargs

    def _start_arguments(self, args: Sequence[str]) -> list[str]:
        """Return the daemon's arguments, given the caller's."""
        return list(args)

    def start(
        self, args: Sequence[str] | str | None = None, launcher: Sequence[str] | str | None = None
    ) -> bool:
        """Start the daemon and wait until it is usable. Raises ``PbsServiceError``."""
        self.logger.info("%r: starting", self)
        if args or launcher:
            self._handle()
        if args or launcher or not self._process():
            argv = [
                *_words(launcher or self.launcher),
                self._exec(f"sbin/pbs_{self._kind}"),
                *self._start_arguments(_words(args)),
            ]
            result = self._run(argv, user=self._runs_as)
            if result.rc:
                raise PbsServiceError(rv=False, rc=result.rc, msg=result.err or result.out)
        if not self.isUp():
            raise PbsServiceError(rv=False, rc=1, msg=[f"{self!r} did not come up"])
        return True

    def stop(self, sig: str | None = None) -> bool:
        """End the daemon, with ``sig`` if given, and wait until it is gone."""
        self.logger.info("%r: stopping", self)
        self._handle()
        if process := self._process():
            self._host.kill([process.pid], str(sig or "TERM").lstrip("-"))
            if process.state == "T":
                self._host.kill([process.pid], "CONT")
            if not wait_until(lambda: not self._alive(process), _STOP_SECONDS):
                raise PbsServiceError(rv=False, rc=1, msg=[f"{self!r} did not stop"])
        return True

    def restart(self, args: Sequence[str] | str | None = None) -> bool:
        """Stop the daemon if it is running, then start it."""
        return self.stop() and self.start(args)

    # Configuration files.

    def _setup_paths(self) -> list[str]:
        """Return the files, and the folders of files, that configure the daemon."""
        return []

    def _default_setup(self) -> Setup:
        """Return the files that should be at or under ``_setup_paths``. Others are removed."""
        return {}

    def _reload(self, changed: set[str]) -> None:
        """Make the running daemon take up its files; ``changed`` were written or removed."""

    def _read_setup(self) -> Setup:
        paths = self._setup_paths()
        return self._host.read_files(paths, user=ROOT) if paths else {}

    def _apply_setup(self, wanted: Setup) -> None:
        """Write and remove what differs from ``wanted``, and leave the daemon running on it."""
        found = self._read_setup()
        extra = set(found) - set(wanted)
        differing = {path for path, file in wanted.items() if found.get(path) != file}
        self._host.remove(extra, user=ROOT)
        for path in differing:
            self._host.write(path, wanted[path].data, user=ROOT, mode=wanted[path].mode)
        key = (self._host, self._lock_file)
        process = self._process()
        if process is None:
            self.start()
        else:
            if process.state == "T":
                self._host.kill([process.pid], "CONT")
            if extra or differing or key in _disturbed:
                self._reload(extra | differing)
        _disturbed.discard(key)

    def _revert_files(self) -> None:
        """Put back the default files, or those that the run began with."""
        self._apply_setup(self._default_setup() if self._baseline is None else self._baseline)

    # Saved configurations.

    @property
    def _saved_name(self) -> str:
        return f"{self._kind} {self.shortname}@{self._priv_dir}"

    def _to_saved(self) -> dict[str, Any]:
        files = self._read_setup().items()
        return {"files": {path: {"mode": f.mode, "text": decode(f.data)} for path, f in files}}

    def _from_saved(self, kept: Mapping[str, Any]) -> None:
        files = kept["files"].items()
        self._apply_setup({path: File(encode(f["text"]), f["mode"]) for path, f in files})

    def save_configuration(self, outfile: str | None = None, mode: str = "w") -> bool:
        """Keep the configuration in ``saved_config``, and in ``outfile`` if one is named.

        With ``mode="a"``, other daemons' configurations stay in the file.
        """
        self.saved_config = self._to_saved()
        if outfile:
            saved.store(outfile, self._saved_name, self.saved_config, mode.startswith("a"))
        return True

    def load_configuration(self, infile: str | None = None) -> bool:
        """Put back what ``save_configuration`` wrote to ``infile``, or else what it last kept."""
        if not infile and not self.saved_config:
            raise ValueError(f"{self!r} has saved no configuration")
        self._from_saved(saved.fetch(infile, self._saved_name) if infile else self.saved_config)
        return True


def _words(value: Sequence[str] | str | None) -> list[str]:
    return value.split() if isinstance(value, str) else [str(word) for word in value or ()]
