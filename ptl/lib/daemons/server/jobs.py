"""Controlling jobs and the queues that hold them: one command for each call."""

import time
from collections.abc import Mapping, Sequence
from typing import Any

from ptl.lib.cluster.current import current
from ptl.lib.core import errors, ifl
from ptl.lib.daemons.server.session import Session, User, w_option
from ptl.lib.formats.commands import Attributes, listed, names_of
from ptl.lib.objects.arguments import flags

#: What each command's failure raises.
_ERRORS: dict[str, type[errors.PtlException]] = {
    "qalter": errors.PbsAlterError,
    "qdisable": errors.PbsQdisableError,
    "qenable": errors.PbsQenableError,
    "qhold": errors.PbsHoldError,
    "qmove": errors.PbsMoveError,
    "qmsg": errors.PbsMessageError,
    "qorder": errors.PbsOrderError,
    "qrerun": errors.PbsRerunError,
    "qrls": errors.PbsReleaseError,
    "qrun": errors.PbsRunError,
    "qselect": errors.PbsSelectError,
    "qsig": errors.PbsSignalError,
    "qstart": errors.PbsQstartError,
    "qstop": errors.PbsQstopError,
    "pbs_ralter": errors.PbsResvAlterError,
}
#: A MoM holds a report of usage back for two seconds, and may sleep for two more.
_REPORT_SECONDS = 4
_MESSAGE_FILES = {ifl.MSG_OUT: ["-O"], ifl.MSG_ERR: ["-E"], ifl.MSG_OUT | ifl.MSG_ERR: ["-O", "-E"]}


def _option(flag: str, value: object) -> list[str]:
    return [] if value is None else [flag, str(value)]


class Commands:
    """Each method returns 0, unless it says otherwise, or raises its command's error.

    Where one takes a job's id it takes a list of them too.
    """

    def __init__(self, session: Session) -> None:
        self._session = session

    def _do(self, argv: Sequence[str], runas: User, logerr: bool) -> int:
        return self._session.request(argv, _ERRORS[argv[0]], runas, logerr).rc

    def select(
        self,
        attrib: Attributes = None,
        extend: str | None = None,
        runas: User = None,
        logerr: bool = True,
    ) -> list[str]:
        """Return the ids of the jobs that match. ``extend`` holds ``qselect``'s letters."""
        attrs = attrib if isinstance(attrib, Mapping) else dict.fromkeys(names_of(attrib))
        letters = [f"-{letter}" for letter in (extend or "").replace("t", "T")]
        current().settling.at_rest()
        self._do(["qselect", *letters, *flags(attrs, "qselect")], runas, logerr)
        return self._session.last.out

    def alterjob(
        self,
        jobid: Any = None,
        attrib: Mapping[str, Any] | None = None,
        extend: str | None = None,
        runas: User = None,
        logerr: bool = True,
    ) -> int:
        """Change a job's attributes."""
        argv = ["qalter", *w_option(extend), *flags(attrib or {}, "qalter"), *listed(jobid)]
        return self._do(argv, runas, logerr)

    def holdjob(
        self,
        jobid: Any = None,
        holdtype: str | None = None,
        extend: str | None = None,
        runas: User = None,
        logerr: bool = True,
    ) -> int:
        """Put a hold, such as ``USER_HOLD``, on a job."""
        argv = ["qhold", *w_option(extend), *_option("-h", holdtype), *listed(jobid)]
        return self._do(argv, runas, logerr)

    def rlsjob(
        self,
        jobid: Any,
        holdtype: str | None,
        extend: str | None = None,
        runas: User = None,
        logerr: bool = True,
    ) -> int:
        """Release a hold."""
        argv = ["qrls", *w_option(extend), *_option("-h", holdtype), *listed(jobid)]
        return self._do(argv, runas, logerr)

    def sigjob(
        self,
        jobid: Any = None,
        signal: str | None = None,
        extend: str | None = None,
        runas: User = None,
        logerr: bool = True,
    ) -> int:
        """Send a job a signal, or ``suspend`` or ``resume`` it."""
        argv = ["qsig", *w_option(extend), *_option("-s", signal), *listed(jobid)]
        if signal in ("suspend", "admin-suspend"):
            self._session.daemon.context.run.usage_due = time.monotonic() + _REPORT_SECONDS
        return self._do(argv, runas, logerr)

    def msgjob(
        self,
        jobid: Any = None,
        to_file: int | None = None,
        msg: str | None = None,
        extend: str | None = None,
        runas: User = None,
        logerr: bool = True,
    ) -> int:
        """Write a message to a job's ``MSG_OUT`` or ``MSG_ERR`` file, or both."""
        files = _MESSAGE_FILES[to_file] if to_file else []
        return self._do(
            ["qmsg", *w_option(extend), *files, msg or "", *listed(jobid)], runas, logerr
        )

    def rerunjob(
        self, jobid: Any = None, extend: str | None = None, runas: User = None, logerr: bool = True
    ) -> int:
        """Requeue a running job."""
        return self._do(["qrerun", *w_option(extend), *listed(jobid)], runas, logerr)

    def runjob(
        self,
        jobid: Any = None,
        location: str | None = None,
        run_async: bool = False,
        extend: str | None = None,
        runas: User = None,
        logerr: bool = False,
    ) -> int:
        """Run a job now, on the vnodes of ``location`` if given."""
        how = [*w_option(extend), *["-a"] * run_async, *_option("-H", location)]
        return self._do(["qrun", *how, *listed(jobid)], runas, logerr)

    def movejob(
        self,
        jobid: Any = None,
        destination: str | None = None,
        extend: str | None = None,
        runas: User = None,
        logerr: bool = True,
    ) -> int:
        """Move a job to another queue or server."""
        argv = ["qmove", *w_option(extend), destination or "", *listed(jobid)]
        return self._do(argv, runas, logerr)

    def orderjob(
        self,
        jobid1: str | None = None,
        jobid2: str | None = None,
        extend: str | None = None,
        runas: User = None,
        logerr: bool = True,
    ) -> int:
        """Swap two jobs' places in their queues."""
        argv = ["qorder", *w_option(extend), *listed(jobid1), *listed(jobid2)]
        return self._do(argv, runas, logerr)

    def qenable(self, queue: Any = None, runas: User = None, logerr: bool = True) -> int:
        """Let a queue accept jobs."""
        return self._do(["qenable", *listed(queue)], runas, logerr)

    def qdisable(self, queue: Any = None, runas: User = None, logerr: bool = True) -> int:
        """Stop a queue from accepting jobs."""
        return self._do(["qdisable", *listed(queue)], runas, logerr)

    def qstart(self, queue: Any = None, runas: User = None, logerr: bool = True) -> int:
        """Let a queue's jobs run."""
        return self._do(["qstart", *listed(queue)], runas, logerr)

    def qstop(self, queue: Any = None, runas: User = None, logerr: bool = True) -> int:
        """Stop a queue's jobs from starting."""
        return self._do(["qstop", *listed(queue)], runas, logerr)

    def alterresv(
        self,
        resvid: str,
        attrib: Mapping[str, Any],
        extend: str | None = None,
        runas: User = None,
        logerr: bool = True,
    ) -> int:
        """Ask for a change to a reservation. Raises ``PbsResvAlterError``."""
        argv = ["pbs_ralter", *w_option(extend), *flags(attrib, "pbs_ralter"), resvid]
        return self._do(argv, runas, logerr)
