"""Deleting jobs and reservations: the ones a test names, or all that it left."""

import re
from collections.abc import Sequence
from typing import Any

from ptl.lib.core import constants as c
from ptl.lib.core.errors import PbsDeleteError, PbsDeljobError, PbsDelresvError, PtlException
from ptl.lib.core.users import user_name
from ptl.lib.core.waiting import wait_until
from ptl.lib.daemons.server_base import User, w_option
from ptl.lib.daemons.server_jobs import ServerJobs
from ptl.lib.formats.commands import listed
from ptl.lib.hosts.base import ROOT

_RESERVATION = re.compile(r"[RSM]\d")
_IDS_PER_COMMAND = 2000
_CLEANUP_SECONDS = 120


class ServerCleanup(ServerJobs):
    """``delete`` and its kin."""

    def _delete(
        self,
        command: Sequence[str],
        ids: list[str],
        error: type[PtlException] | None,
        runas: User,
        logerr: bool = True,
    ) -> None:
        self.logger.info("%s %s", " ".join(command), " ".join(ids)[:500])
        for start in range(0, len(ids), _IDS_PER_COMMAND):
            argv = [*command, *ids[start : start + _IDS_PER_COMMAND]]
            self._client.request(argv, error, user=user_name(runas), logerr=logerr)

    def deljob(
        self,
        id: Any = None,
        extend: str | None = None,
        runas: User = None,
        wait: bool = False,
        logerr: bool = True,
        attr_W: str | None = None,
    ) -> int:
        """Delete jobs. ``extend`` may hold ``force`` and ``deletehist``. Raises ``PbsDeljobError``."""
        words = extend or ""
        command = ["qdel", *["-x"] * ("deletehist" in words), *w_option(attr_W)]
        command += w_option(words.replace("deletehist", "").replace("nomail", "").strip(" ,"))
        command += w_option("suppress_email=-1" * ("nomail" in words))
        self._delete(command, listed(id), PbsDeljobError, runas, logerr)
        for one in listed(id) if wait else ():
            self.expect(c.JOB, "queue", id=one, op=c.UNSET, runas=runas)
        return 0

    def delresv(
        self,
        id: Any = None,
        extend: str | None = None,
        runas: User = None,
        wait: bool = False,
        logerr: bool = True,
    ) -> int:
        """Delete reservations. Raises ``PbsDelresvError``."""
        self._delete(["pbs_rdel", *w_option(extend)], listed(id), PbsDelresvError, runas, logerr)
        for one in listed(id) if wait else ():
            self.expect(c.RESV, "queue", id=one, op=c.UNSET, runas=runas)
        return 0

    def delete(
        self,
        id: Any = None,
        extend: str | None = None,
        runas: User = None,
        wait: bool = False,
        logerr: bool = True,
    ) -> int:
        """Delete jobs and reservations, and with ``wait`` see them gone. Raises ``PbsDeleteError``."""
        ids = [one for each in listed(id) for one in each.split(",")]
        reservations = [one for one in ids if _RESERVATION.match(one)]
        jobs = [one for one in ids if not _RESERVATION.match(one)]
        try:
            if jobs:
                self.deljob(jobs, extend, runas, wait, logerr)
            if reservations:
                self.delresv(reservations, None, runas, wait, logerr)
        except (PbsDeljobError, PbsDelresvError) as error:
            raise PbsDeleteError(rv=False, rc=error.rc, msg=error.msg) from None
        return 0

    def cleanup_jobs(self) -> bool:
        """Delete every job, finished ones too, and wait until they are gone."""
        extend = "x" if self.is_history_enabled() else None

        def sweep() -> bool:
            ids = [job["id"] for job in self._look(c.JOB, names=["job_state"], extend=extend)]
            if ids:
                self._delete(["qdel", "-Wforce", *["-x"] * bool(extend)], ids, None, ROOT)
            return not ids

        if not wait_until(sweep, _CLEANUP_SECONDS):
            raise PbsDeleteError(rv=False, rc=1, msg=["jobs remain", *self.last_error])
        return True

    def cleanup_reservations(self) -> bool:
        """Delete every reservation, and wait until they are gone."""

        def sweep() -> bool:
            found = self._look(c.RESV)
            ids = [resv["id"] for resv in found if "DELET" not in resv.get("reserve_state", "")]
            if ids:
                self._delete(["pbs_rdel"], ids, None, ROOT)
            return not found

        if not wait_until(sweep, _CLEANUP_SECONDS):
            raise PbsDeleteError(rv=False, rc=1, msg=["reservations remain", *self.last_error])
        return True

    def cleanup_jobs_and_reservations(self) -> bool:
        """Delete every job and every reservation."""
        return self.cleanup_jobs() and self.cleanup_reservations()
