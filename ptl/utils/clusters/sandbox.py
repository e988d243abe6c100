"""The sandbox as a cluster for the runner."""

import functools
import grp
import os
import pwd
import socket
import sys
from collections.abc import Callable, Container, Sequence
from typing import Any

from ptl.lib.cluster.clock import RealClock
from ptl.lib.cluster.context import Context
from ptl.lib.core import waiting
from ptl.lib.core.errors import NotModelled
from ptl.lib.core.users import PBS_ALL_GROUPS, PBS_ALL_USERS
from ptl.lib.hosts.registry import Hosts
from ptl.sandbox.host import Link
from ptl.sandbox.launch import Sandbox
from ptl.sandbox.layout import ROOT_VARIABLE, Layout, Shape
from ptl.utils.clusters.base import Cluster, Topology

_LOOKUPS = {"socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr"}


def _refuse_lookups(layout: Layout, event: str, args: tuple) -> None:
    """Keep the names of the sandbox's hosts from being looked up on the network."""
    if event in _LOOKUPS and isinstance(args[0], str) and args[0] != "localhost":
        host = layout.find_host(args[0])
        if host and host != layout.find_host(socket.gethostname()):
            raise NotModelled(layout.report("the network addresses of hosts"))


class _NoAccount(KeyError, NotModelled):
    """A test that doesn't allow for the account's absence is skipped."""

    __str__ = NotModelled.__str__


def _allowing_for(names: Container[str], lookup: Callable[[str], Any]) -> Callable[[str], Any]:
    """Return ``getpwnam`` or ``getgrnam``, for a machine that may lack the sandbox's accounts."""

    def find(name: str) -> Any:
        try:
            return lookup(name)
        except KeyError:
            if name in names:
                raise _NoAccount(f"the sandbox does not model the account {name}") from None
            raise

    return find


def _but_for(own: int, lookup: Callable[[int], Any]) -> Callable[[int], Any]:
    """Return ``getpwuid`` or ``getgrgid``. All of the sandbox's users share one uid and gid."""

    def find(number: int) -> Any:
        if number == own:
            raise _NoAccount("the sandbox does not model which user owns a file or a process")
        return lookup(number)

    return find


class _HurryingClock(RealClock):
    """The machine's clock, but a test that waits is spared the MoMs' delays."""

    def __init__(self, link: Link) -> None:
        self._link = link

    def _ask(self, *argv: str) -> list[str]:
        return self._link.ask((list(argv), "/", {}, b"", False), None).out

    def rest(self) -> bool:
        self._ask("rest")
        return True

    def pauses(self) -> waiting.Pause:
        mark = "-1"

        def pause(start: float, looked: float, deadline: float) -> None:
            """Hurry what was held at the last pause: a look since has seen what came before it."""
            nonlocal mark
            [mark] = self._ask("hurry", mark)
            waiting.poll(start, looked, deadline)

        return pause


class SandboxCluster(Cluster):
    """PTL's model of PBS, in a temporary folder."""

    kind = "sandbox"

    def __init__(self, topology: Topology, platform: str = "linux") -> None:
        super().__init__(topology)
        self.platform = platform
        self._sandbox: Sandbox | None = None

    def start(self) -> None:
        if any("@" in host for host in self.topology.hosts):
            raise NotModelled("the sandbox does not model a second pbs.conf on a host")
        server, *others = self.topology.servers
        if others:
            raise NotModelled("the sandbox does not model more than one server")
        moms, comms, clients = self.topology.moms, self.topology.comms, self.topology.clients
        self._sandbox = Sandbox(Shape(server, moms, comms or (server,), clients, self.platform))

    def stop(self) -> None:
        if self._sandbox:
            self._sandbox.close()

    def death(self) -> str:
        return "the sandbox died" if self._sandbox and self._sandbox.died() else ""

    def worker_command(self, argv: Sequence[str]) -> list[str]:
        assert self._sandbox
        return ["env", f"{ROOT_VARIABLE}={self._sandbox.layout.root}", *argv]

    @classmethod
    def enter_worker(cls, context: Context) -> Callable[[], object]:
        layout = Layout(os.environ[ROOT_VARIABLE])
        link = Link(layout, lambda: context.run)
        context.hosts = Hosts(link.resolve)
        context.clock = _HurryingClock(link)
        host = link.resolve(None)
        # What a test starts by itself is in the sandbox too. Python keeps the real home.
        os.environ.update(layout.identity(host.name, host.login), HOME=os.path.expanduser("~"))
        os.environ["PATH"] = layout.search_path(os.environ.get("PATH", os.defpath))
        sys.addaudithook(functools.partial(_refuse_lookups, layout))
        sys.addaudithook(link.audit)
        pwd.getpwnam = _allowing_for(layout.groups, pwd.getpwnam)
        grp.getgrnam = _allowing_for([g.name for g in PBS_ALL_GROUPS], grp.getgrnam)  # type: ignore[assignment]
        pwd.getpwuid = _but_for(os.getuid(), pwd.getpwuid)
        grp.getgrgid = _but_for(os.getgid(), grp.getgrgid)  # type: ignore[assignment]
        for user in PBS_ALL_USERS:
            user.home = layout.home(user.name)
        return link.collect
