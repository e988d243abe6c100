"""The log methods that every daemon has."""

import functools
import logging
import math
import os
from typing import Any

from ptl.lib.cluster.current import current
from ptl.lib.cluster.logs import window
from ptl.lib.cluster.process.daemon import Daemon
from ptl.lib.cluster.waiting.lines import Search, Source, Trace
from ptl.lib.core.hostnames import short_name
from ptl.lib.hosts.partial import require_whole
from ptl.lib.objects.base import PBSObject

logger = logging.getLogger(__name__)


class Logs:
    """Reads and searches a daemon's logs. What a search returns depends on its arguments."""

    def __init__(self, handle: PBSObject, daemon: Daemon) -> None:
        self._handle = handle
        self._daemon = daemon
        self._search = functools.partial(Search, daemon.context, current().settling)

    def log_lines(
        self,
        logtype: Any,
        id: str | None = None,
        n: int | str = 50,
        tail: bool = True,
        starttime: float | None = None,
        endtime: float | None = None,
        host: str | None = None,
    ) -> list[str]:
        """Return the last ``n`` lines, or the first, that this test wrote to a log.

        ``logtype`` is a daemon, ``"accounting"``, or ``"tracejob"`` with a job's ``id``. ``host``
        names the daemon's host, and is an error if it is another.
        """
        owner = self._daemon
        if not isinstance(logtype, str):
            place = owner.context.hosts.get(logtype.hostname)
            source: Source = owner.context.log(place, os.path.dirname(logtype.logfile))
        elif logtype in ("accounting", "tracejob"):
            place = owner.host
            source = Trace(owner, id) if logtype == "tracejob" else owner.accounting
        else:
            raise ValueError(f"{logtype!r} is no log: give a daemon, 'accounting' or 'tracejob'")
        if host and short_name(host) != short_name(place.name):
            raise ValueError(f"{source.path} is not on {host}")
        lines = source.fresh()
        require_whole(place, source.path)
        if starttime or endtime:
            lines = [line for line in lines if line.within(starttime, endtime)]
        return [line.text for line in window(lines, n, tail)]

    def _match(
        self,
        search: Search,
        max_attempts: int | None,
        interval: float | None,
        level: int,
        existence: bool,
    ) -> Any:
        wanted = "searching" if existence else "checking the absence of"
        logger.log(level, "%s: %s %r", search.source.path, wanted, search.message)
        if not existence:
            return search.absent()
        attempts = self._handle.ptl_conf["max_attempts"] if max_attempts is None else max_attempts
        pause = self._handle.ptl_conf["attempt_interval"] if interval is None else interval
        return search.present(math.ceil(attempts), pause)

    def log_match(
        self,
        msg: str = "",
        id: str | None = None,
        n: int | str = 50,
        tail: bool = True,
        allmatch: bool = False,
        regexp: bool = False,
        max_attempts: int | None = None,
        interval: float | None = None,
        starttime: float | None = None,
        endtime: float | None = None,
        level: int = logging.INFO,
        existence: bool = True,
    ) -> Any:
        """Wait for ``msg`` in the daemon's log; return ``(number, line)``, or a list of them.

        The first look reads ``n`` lines, and later looks all of this test's. With ``id`` the line
        must be about that job or reservation. With ``existence=False`` there is one look, when PBS
        has settled, and the line must not be there. Raises ``PtlLogMatchError``.
        """
        search = self._search(
            self._daemon.log, msg, id, n, tail, allmatch, regexp, starttime, endtime
        )
        return self._match(search, max_attempts, interval, level, existence)

    def accounting_match(
        self,
        msg: str,
        id: str | None = None,
        n: int | str = 50,
        tail: bool = True,
        allmatch: bool = False,
        regexp: bool = False,
        max_attempts: int | None = None,
        interval: float | None = None,
        starttime: float | None = None,
        endtime: float | None = None,
        level: int = logging.INFO,
        existence: bool = True,
    ) -> Any:
        """Like ``log_match``, in the accounting log."""
        search = self._search(
            self._daemon.accounting, msg, id, n, tail, allmatch, regexp, starttime, endtime
        )
        return self._match(search, max_attempts, interval, level, existence)

    def tracejob_match(
        self,
        msg: str,
        id: str | None = None,
        n: int | str = 50,
        tail: bool = True,
        allmatch: bool = False,
        regexp: bool = False,
        max_attempts: int | None = None,
        interval: float | None = None,
        starttime: float | None = None,
        endtime: float | None = None,
        level: int = logging.INFO,
        existence: bool = True,
    ) -> Any:
        """Like ``log_match``, in what ``tracejob`` prints for the job ``id``."""
        trace = Trace(self._daemon, id)
        search = self._search(trace, msg, None, n, tail, allmatch, regexp, starttime, endtime)
        return self._match(search, max_attempts, interval, level, existence)
