"""What hooks leave: in the files of those that outlast a reset, and in the server's Python."""

import os
import re
from collections.abc import Iterable

from ptl.lib.cluster import interventions
from ptl.lib.cluster.client.connection import CONFIG, SCRIPT
from ptl.lib.cluster.process.daemon import Daemon
from ptl.lib.cluster.process.server import ServerDaemon
from ptl.lib.cluster.reset import starts
from ptl.lib.cluster.reset.objects import CGROUPS, Objects
from ptl.lib.cluster.reset.settings import Settings
from ptl.lib.cluster.waiting.delivery import Delivery, runs_on_moms
from ptl.lib.core import constants as c
from ptl.lib.core.threads import at_once
from ptl.lib.formats.config.pbs_conf import parse_conf
from ptl.lib.formats.text import decode
from ptl.lib.hosts.base import ROOT

_CONTENT_TYPES = {".PY": SCRIPT, ".CF": CONFIG}
_SHIPPED = "lib/python/altair/pbs_hooks"
#: What changes the server's process, which a new interpreter does not undo.
_ON_THE_PROCESS = re.compile(
    rb"environ\[[^]]*\]\s*\+?=[^=]|environ\.(update|setdefault|pop|clear)|del\s+\S*environ"
    rb"|\b(putenv|unsetenv|chdir|umask)\("
)


def _read(daemon: Daemon, paths: Iterable[str]) -> dict[str, bytes]:
    """Return files' contents, by name."""
    found = daemon.host.read_files(paths, user=ROOT)
    return {os.path.basename(path): file.data for path, file in found.items()}


def _folder(daemon: Daemon) -> str:
    return f"{daemon.priv_dir}/hooks"


class HookFiles:
    """Keeps the hooks' scripts and configurations as they are now, on a server and its MoMs.

    With ``shipped``, those that PBS comes with and a saved configuration holds are to be PBS's.
    """

    def __init__(self, server: ServerDaemon, shipped: bool) -> None:
        self._server = server
        self._wanted = _read(server, [_folder(server)])
        if shipped:
            defaults = _read(server, [server.program(_SHIPPED)]).items()
            self._wanted |= {n: d for n, d in defaults if n.endswith(".CF") or n == f"{CGROUPS}.PY"}
        #: The server's stamps as the last reset left them; each daemon's when last compared.
        self._known = self._stamps(server)
        self._checked: dict[Daemon, dict[str, int]] = {}
        #: The MoMs whose hooks may have changed vnodes.
        self._suspects: list[Daemon] = []

    @staticmethod
    def _stamps(daemon: Daemon) -> dict[str, int]:
        folder = _folder(daemon)
        stamps = daemon.host.stamps([folder], user=ROOT).items()
        return {p: at for p, at in stamps if p == folder or p.endswith((*_CONTENT_TYPES, ".HK"))}

    def _touched(self) -> bool:
        """Return whether a hook has been made, changed or deleted, by whatever means."""
        return self._stamps(self._server) != self._known

    def changed_the_process(self) -> bool:
        """Return whether a test's server hook, by its text, may have changed the process."""
        files = _read(self._server, [_folder(self._server)]) if self._touched() else {}
        return any(
            _ON_THE_PROCESS.search(text)
            and not runs_on_moms(parse_conf(decode(files.get(f"{name[:-3]}.HK", b""))))
            for name, text in files.items()
            if name.endswith(".PY") and text != self._wanted.get(name) and name != f"{CGROUPS}.PY"
        )

    def put_back(self, settings: Settings) -> None:
        """Put back the files of the hooks in ``settings``, which must be all that there are."""
        server, touched = self._server, self._touched()
        kinds = {
            f"{name}{suffix}": kind
            for kind in (c.HOOK, c.PBS_HOOK)
            for name in settings[kind]
            for suffix in _CONTENT_TYPES
        }
        if touched and server.changes.nodes_differed:
            self._suspects = [m for m in server.moms if self._stamps(m) != self._checked.get(m)]
        wrong = {daemon: self._wrong(daemon, kinds) for daemon in (server, *server.moms)}
        if any(wrong.values()) and not server.connection.look(c.NODE, names=["state"]):
            # MoMs are losing their copies with their nodes, and get new ones with the next.
            wrong = {server: wrong[server]}
        deliveries = []
        for file in sorted(set().union(*wrong.values())):
            kind, data = kinds[file], self._wanted.get(file, b"")
            if kind == c.PBS_HOOK and file.endswith(".PY"):  # These can't be imported.
                for daemon in [daemon for daemon in wrong if file in wrong[daemon]]:
                    daemon.host.write(f"{_folder(daemon)}/{file}", data, user=ROOT)
                continue
            if runs_on_moms(settings[kind][file[:-3]]):
                deliveries.append(Delivery(server, file))
            Objects(server).import_file(kind, file[:-3], _CONTENT_TYPES[file[-3:]], data)
        for delivery in deliveries:
            delivery.give_time()
        if touched:
            _restart_python(server)
        if touched or any(wrong.values()):
            self._known = self._stamps(server)

    def stop_moms(self) -> None:
        """Stop the MoMs whose hooks may have changed vnodes, and take those hooks from them.

        A MoM keeps such changes for life, and reports them whenever it greets the server.
        """
        moms, self._suspects = self._suspects, []

        def stop(mom: Daemon) -> None:
            starts.stop([mom])
            files = self._stamps(mom).keys() - {_folder(mom)}
            gone = [path for path in files if os.path.basename(path) not in self._wanted]
            mom.host.remove(gone, user=ROOT)

        at_once(stop, moms)

    def _wrong(self, daemon: Daemon, names: Iterable[str]) -> set[str]:
        """Return the files that differ. Only those written since the last look are read."""
        before, now = self._checked.get(daemon), self._stamps(daemon)
        paths = {f"{_folder(daemon)}/{name}": name for name in names}
        if daemon is not self._server:
            # A MoM has only some of the hooks.
            paths = {path: name for path, name in paths.items() if f"{path[:-3]}.HK" in now}
        if before is None:
            # A new node's files may still be on their way.
            suspects = [path for path in paths if daemon is self._server or path in now]
        else:
            suspects = [path for path in paths if before.get(path) != now.get(path)]
        found = _read(daemon, suspects) if suspects else {}
        files = (paths[path] for path in suspects)
        wrong = {file for file in files if found.get(file, b"") != self._wanted.get(file, b"")}
        # What is wrong stays suspect until it has been seen to be right.
        self._checked[daemon] = now | {path: -1 for path in now if paths.get(path) in wrong}
        return wrong


def _restart_python(server: ServerDaemon) -> None:
    """Have the server start a new interpreter, as it does whenever its resources change."""
    if server.context.intervene(interventions.RESTART_PYTHON, server):
        server.connection.qmgr(["create resource ptl_new_python", "delete resource ptl_new_python"])
