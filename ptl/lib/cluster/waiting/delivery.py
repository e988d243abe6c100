"""Waiting for what a server sends to its MoMs: hooks, and the definitions of resources."""

import contextlib
from collections.abc import Iterator, Mapping

from ptl.lib.cluster.process.daemon import Daemon
from ptl.lib.cluster.process.server import ServerDaemon
from ptl.lib.core import constants as c
from ptl.lib.core.errors import PtlLogMatchError
from ptl.lib.core.hostnames import short_name
from ptl.lib.formats.text import decode
from ptl.lib.hosts.base import ROOT

_LONGEST_SECONDS = 120
_USUAL_SECONDS = 3


def runs_on_moms(hook: Mapping[str, str]) -> bool:
    """Return whether the server sends this hook to its MoMs."""
    return "execjob_" in hook.get("event", "") or "exechost_" in hook.get("event", "")


class Delivery:
    """The sending of a hook's file, such as ``a.PY``, or of its deletion (``a.HK``), from now."""

    def __init__(self, server: ServerDaemon, file: str) -> None:
        self._server = server
        self._file = file
        self._text = f"deleted hook file {file}" if file.endswith(".HK") else f"/{file} to "
        self._logged = server.log.from_now()

    def begun(self) -> bool:
        """Return whether the server has tried any MoM."""
        return bool(self._logged(self._text))

    def _lacking(self) -> set[str]:
        lines = [line for line in self._logged(self._text) if "success" in line]
        done = {short_name(line.split()[-1].partition(":")[0]) for line in lines}
        nodes = self._server.connection.look(c.NODE, names=["state", "Mom"])
        live = (node.get("Mom", "") for node in nodes if "down" not in node["state"])
        return {short_name(host) for hosts in live for host in hosts.split(",") if host} - done

    def give_time(self) -> bool:
        """Return whether it reaches every live MoM in the usual time."""
        return self._server.context.give_time(lambda: not self._lacking(), _USUAL_SECONDS)

    def wait(self) -> None:
        """Wait until it has reached every live MoM. Raises ``PtlLogMatchError``."""

        def failure() -> PtlLogMatchError:
            words = f"the server did not send {self._file} to {', '.join(sorted(self._lacking()))}"
            return PtlLogMatchError(rv=False, rc=1, msg=words)

        self._server.context.wait_until(lambda: not self._lacking(), _LONGEST_SECONDS, failure)


def unsent(server: ServerDaemon) -> set[str]:
    """Return the hosts that are owed a hook or the resources, by the server's own record."""
    files = server.host.read_files([f"{server.priv_dir}/hooks/tracking.TR"], user=ROOT)
    rows = [line.split() for file in files.values() for line in decode(file.data).splitlines()]
    actions = {(row[0], row[1]): row[2] for row in rows if len(row) > 2}
    return {short_name(mom.partition(":")[0]) for (mom, _), todo in actions.items() if todo != "0"}


def give_files_time(server: ServerDaemon) -> None:
    """Let the files that working MoMs are owed arrive.

    If a MoM is stopped with one on its way, the server sends no more until its wait times out.
    """

    def arrived() -> bool:
        owed = unsent(server)
        return not any(m.shortname in owed and m.in_touch() and m.working() for m in server.moms)

    server.context.give_time(arrived, _USUAL_SECONDS)


@contextlib.contextmanager
def deleting_nodes(server: ServerDaemon) -> Iterator[None]:
    """Let the MoMs that lose their nodes meanwhile delete their hooks, as the server tells them to.

    One that is stopped first keeps them, and so isn't sent them when its node is made again.
    """

    def has_hooks(mom: Daemon) -> bool:
        files = mom.host.sizes([f"{mom.priv_dir}/hooks"], user=ROOT)
        return any(name.endswith(".HK") for name in files)

    live = [mom for mom in server.moms if mom.in_touch()]
    yield
    told = [mom for mom in live if mom.in_touch() is None and mom.working()]
    server.context.give_time(lambda: not any(map(has_hooks, told)), _USUAL_SECONDS)


def give_resources_time(server: ServerDaemon) -> None:
    """Let new resources reach the MoMs. They go a second late, and no hook can set one sooner."""

    def contents(daemon: Daemon, name: str) -> list[bytes]:
        files = daemon.host.read_files([f"{daemon.priv_dir}/{name}"], user=ROOT)
        return [file.data for file in files.values()]

    def arrived() -> bool:
        wanted = contents(server, "resourcedef")
        live = [mom for mom in server.moms if mom.in_touch()]
        return all(contents(mom, "hooks/resourcedef") == wanted for mom in live)

    new, server.changes.resources_unsent = server.changes.resources_unsent, False
    if new and any(map(runs_on_moms, server.connection.look(c.HOOK))):
        server.context.give_time(arrived, _USUAL_SECONDS)
