"""Clearing a server out: deleting all of a kind, and putting back its defaults."""

import contextlib
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from ptl.lib.cluster.process.scheduler import DEFAULT
from ptl.lib.cluster.reset.jobs.cleanup import Cleanup
from ptl.lib.cluster.reset.nodes import Nodes
from ptl.lib.cluster.reset.objects import CGROUPS, Objects, disable
from ptl.lib.cluster.reset.settings import settable
from ptl.lib.core import constants as c
from ptl.lib.core import ifl
from ptl.lib.core.attributes import fixed_defaults
from ptl.lib.core.errors import PbsDeleteError
from ptl.lib.daemons.server.session import Session, User
from ptl.lib.formats.status import Status

if TYPE_CHECKING:
    from ptl.lib.daemons.server.handle import Server

#: The server attributes without which a suite could do no more.
_NEEDED = ("managers", "operators", "pbs_license_info", "pbs_license_file_location")


class Clearing:
    """``catch_up`` is called when the server's schedulers may have changed."""

    def __init__(self, server: "Server", session: Session, catch_up: Callable[[], None]) -> None:
        self._server = server
        self._session = session
        self._daemon = session.daemon
        self._catch_up = catch_up

    def _delete_all(self, kind: int, kept: Iterable[str] = ()) -> None:
        found = self._session.connection.look(kind)
        if names := [each["id"] for each in found if each["id"] not in kept]:
            self._server.manager(
                ifl.MGR_CMD_DELETE, kind, id=None if kind == c.NODE else names, sudo=True
            )

    def delete_resources(self) -> None:
        """Delete every custom resource."""
        self._delete_all(c.RSC)

    def delete_nodes(self) -> None:
        """Delete every node."""
        self._delete_all(c.NODE)

    def delete_queues(self) -> None:
        """Delete every queue."""
        self._delete_all(c.QUEUE)

    def delete_site_hooks(self) -> None:
        """Delete every site hook but the one that comes with PBS."""
        self._delete_all(c.HOOK, kept=[CGROUPS])

    def delete_sched_config(self) -> None:
        """Delete every scheduler but the default one, with the folders that were made for it."""
        for name in {each["id"] for each in self._session.connection.look(c.SCHED)} - {DEFAULT}:
            scheduler = self._daemon.scheduler(name)
            scheduler.refresh()
            self._server.manager(ifl.MGR_CMD_DELETE, c.SCHED, id=name, sudo=True)
            scheduler.discard()

    def unset_svr_attrib(self, server_stat: Status | None = None) -> None:
        """Unset the server's attributes, or those of this status, but its admins and licensing."""
        found = settable(c.SERVER, server_stat or self._session.connection.look(c.SERVER)[0])
        usual = fixed_defaults(c.SERVER)
        if names := [n for n, value in found.items() if n not in _NEEDED and value != usual.get(n)]:
            self._server.manager(ifl.MGR_CMD_UNSET, c.SERVER, names, sudo=True)

    def cleanup_jobs(self, extend: str | None = None, runas: User = None) -> bool:
        """Delete every job, finished ones too, and wait until they and their processes are gone.

        MoMs are left working and in their mode, and scheduling as it was. With ``extend`` or
        ``runas``, the jobs are first given a ``delete`` with those.
        """
        if (extend or runas) and (jobs := self._session.connection.look(c.JOB, names=["id"])):
            with contextlib.suppress(PbsDeleteError):  # What is left goes below.
                ids = [job["id"] for job in jobs]
                self._server.delete(ids, extend=extend, runas=runas, logerr=False)
        Cleanup(self._daemon).jobs()
        return True

    def cleanup_reservations(self) -> bool:
        """Delete every reservation, and wait until they are gone."""
        Cleanup(self._daemon).reservations()
        return True

    def cleanup_jobs_and_reservations(self) -> bool:
        """Delete every job and every reservation."""
        return self._server.cleanup_jobs() and self._server.cleanup_reservations()

    def revert_to_defaults(
        self,
        reverthooks: bool = True,
        revertqueues: bool = True,
        revertresources: bool = True,
        delhooks: bool = True,
        delqueues: bool = True,
        delscheds: bool = True,
        delnodes: bool = True,
        server_stat: Any = None,
    ) -> bool:
        """Delete all jobs, reservations and nodes, and put back the default settings.

        A false ``del...`` keeps those objects; ``reverthooks`` and ``revertqueues`` then disable
        the kept ones. ``server_stat`` is not needed: the server is asked.
        """
        self._server.cleanup_jobs_and_reservations()
        wishes = {c.HOOK: delhooks, c.QUEUE: delqueues, c.SCHED: delscheds, c.RSC: revertresources}
        if delnodes:
            Nodes(self._daemon).delete_all()
        objects = Objects(self._daemon)
        wanted = objects.learn_defaults([kind for kind, wish in wishes.items() if not wish])
        disable(wanted, [c.HOOK] * reverthooks + [c.QUEUE] * revertqueues)
        objects.apply(wanted)
        self._catch_up()
        self._server.status(c.SERVER)
        return True
