"""Deleting the jobs and reservations that a test names."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ptl.lib.cluster.reset.jobs.cleanup import CLEANUP_SECONDS, LEAST_MAIL
from ptl.lib.cluster.reset.jobs.running import FEW_IDS, Running, batches, family, host_of, number
from ptl.lib.core import constants as c
from ptl.lib.core.errors import PbsDeleteError, PbsDeljobError, PbsDelresvError
from ptl.lib.daemons.server.session import Session, User, w_option
from ptl.lib.formats.commands import listed

if TYPE_CHECKING:
    from ptl.lib.daemons.server.handle import Server

_RESERVATION = re.compile(r"[RSM]\d")


class Deleting:
    """``delete`` and its kin."""

    def __init__(self, server: "Server", session: Session) -> None:
        self._server = server
        self._session = session
        self._running = Running(session.daemon)

    def deljob(
        self,
        id: Any = None,
        extend: str | None = None,
        runas: User = None,
        wait: bool = False,
        logerr: bool = True,
        attr_W: str | None = None,
    ) -> int:
        """Delete jobs, or raise ``PbsDeljobError``. ``extend`` takes ``force``, ``deletehist``."""
        ids, running = listed(id), self._running
        words = extend or ""
        command = ["qdel", *["-x"] * ("deletehist" in words), *w_option(attr_W)]
        command += w_option(words.replace("deletehist", "").replace("nomail", "").strip(" ,"))
        command += [LEAST_MAIL] * ("nomail" in words)
        if mocks := {mom.shortname for mom, each in running.mocks().items() if each.state != "T"}:
            self._beside_mocks(command, ids, mocks, runas, logerr)
        else:
            for some in batches(ids):
                self._session.request([*command, *some], PbsDeljobError, runas, logerr)
        if wait and len(ids) > FEW_IDS:
            self._session.daemon.context.give_time(lambda: not running.jobs(ids), CLEANUP_SECONDS)
            ids = [job["id"] for job in running.jobs(ids)]
        for one in ids if wait else ():
            self._server.expect(c.JOB, "queue", id=one, op=c.UNSET, runas=runas)
        return 0

    def _beside_mocks(
        self, command: list[str], ids: list[str], mocks: set[str], runas: User, logerr: bool
    ) -> None:
        """Run ``qdel``, forced only where no mock MoM can hear of it, and end the mocks' jobs."""
        forced, running = "-Wforce" in command, self._running
        live = running.jobs(ids) if forced else []
        real = [job for job in live if host_of(job) not in (None, *mocks)]
        numbers = {each for job in real for each in family(job["id"])}
        plain = [word for word in command if word != "-Wforce"]
        refusals = []
        for argv, is_real in ((command, True), (plain, False)):
            for some in batches([id for id in ids if (number(id) in numbers) == is_real]):
                try:
                    self._session.request([*argv, *some], PbsDeljobError, runas, logerr)
                except PbsDeljobError as error:
                    refusals.append(error)
                    some = _not_refused(some, error.msg)
                doomed = [job["id"] for job in running.jobs(some) if host_of(job) in mocks]
                running.end_mock_jobs(doomed)
                if forced and not running.end_in_time(doomed):
                    raise PbsDeljobError(rv=False, rc=1, msg=["the mock MoM did not end the jobs"])
        if refusals:
            raise refusals[0]

    def delresv(
        self,
        id: Any = None,
        extend: str | None = None,
        runas: User = None,
        wait: bool = False,
        logerr: bool = True,
    ) -> int:
        """Delete reservations. Raises ``PbsDelresvError``."""
        for some in batches(listed(id)):
            argv = ["pbs_rdel", *w_option(extend), *some]
            self._session.request(argv, PbsDelresvError, runas, logerr)
        for one in listed(id) if wait else ():
            self._server.expect(c.RESV, "queue", id=one, op=c.UNSET, runas=runas)
        return 0

    def delete(
        self,
        id: Any = None,
        extend: str | None = None,
        runas: User = None,
        wait: bool = False,
        logerr: bool = True,
    ) -> int:
        """Delete jobs and reservations, or raise ``PbsDeleteError``. ``wait`` sees them gone."""
        ids = [one for each in listed(id) for one in each.split(",")]
        reservations = [one for one in ids if _RESERVATION.match(one)]
        jobs = [one for one in ids if not _RESERVATION.match(one)]
        try:
            if jobs:
                self._server.deljob(jobs, extend, runas, wait, logerr)
            if reservations:
                self._server.delresv(reservations, None, runas, wait, logerr)
        except (PbsDeljobError, PbsDelresvError) as error:
            raise PbsDeleteError(rv=False, rc=error.rc, msg=error.msg) from None
        return 0


def _not_refused(ids: Sequence[str], errors: list[str]) -> list[str]:
    """Return the jobs that a failed ``qdel`` did delete: none, unless it names those it did not."""
    named = {number(word) for line in errors for word in line.split()}
    deleted = [id for id in ids if number(id) not in named]
    return deleted if len(deleted) < len(ids) else []
