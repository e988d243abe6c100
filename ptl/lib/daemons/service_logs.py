"""The log methods that every daemon has."""

import logging
import math
import time
from collections.abc import Sequence
from typing import Any

from ptl.lib.daemons.logmatch import Match, Search, Source
from ptl.lib.daemons.logwatch import LogFolder, log_folder, window
from ptl.lib.formats.logs import Line, day_name, stamp_lines
from ptl.lib.hosts.base import ROOT, Host
from ptl.lib.objects.base import PBSObject


class _Trace:
    """The output of ``tracejob``, as a log."""

    marked_at = 0.0

    def __init__(self, daemon: "LogReader", job: str) -> None:
        self._daemon = daemon
        self._argv = [daemon._exec("bin/tracejob"), job]
        self.path = " ".join(self._argv)

    def fresh(self) -> Sequence[Line]:
        daemon = self._daemon
        return list(stamp_lines(daemon._host.run(self._argv, env=daemon._env).out))

    def earlier(self, since: float | None) -> list[Line]:
        return []


class LogReader(PBSObject):
    """Reads and searches the logs of the daemon that this is a part of."""

    _host: Host
    #: ``server``, ``sched``, ``mom`` or ``comm``.
    _kind: str
    pbs_conf: dict[str, str]
    pbs_conf_file: str

    @property
    def _env(self) -> dict[str, str]:
        """What commands need in their environment to find this daemon's ``pbs.conf``."""
        usual = self.pbs_conf_file == self._host.conf_file == "/etc/pbs.conf"
        return {} if usual else {"PBS_CONF_FILE": self.pbs_conf_file}

    def _exec(self, path: str) -> str:
        return f"{self.pbs_conf['PBS_EXEC']}/{path}"

    def _home(self, path: str) -> str:
        return f"{self.pbs_conf['PBS_HOME']}/{path}"

    @property
    def _log_dir(self) -> str:
        return self._home(f"{self._kind}_logs")

    @property
    def _log(self) -> LogFolder:
        return log_folder(self._host, self._log_dir)

    @property
    def _accounting(self) -> LogFolder:
        return log_folder(self._host, self._home("server_priv/accounting"), ROOT)

    @property
    def logfile(self) -> str:
        """The path of today's log."""
        return f"{self._log_dir}/{day_name(time.time())}"

    @property
    def acctlogfile(self) -> str:
        """The path of today's accounting log."""
        return f"{self._accounting.path}/{day_name(time.time())}"

    def _source(self, logtype: Any, id: str | None) -> Source:
        if logtype == "tracejob":
            if id is None:
                raise ValueError("tracejob needs a job: pass id=")
            return _Trace(self, str(id))
        if logtype == "accounting":
            return self._accounting
        return logtype._log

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
        owner = logtype if isinstance(logtype, LogReader) else self
        if host and host.partition(".")[0] != owner._host.name.partition(".")[0]:
            raise ValueError(f"{owner!r} has no log on {host}")
        lines = self._source(logtype, id).fresh()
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
        self.logger.log(level, "%s: %s %r", search.source.path, wanted, search.message)
        self._host.before_log_search(search.message)
        if not existence:
            return search.absent()
        attempts = self.ptl_conf["max_attempts"] if max_attempts is None else max_attempts
        pause = self.ptl_conf["attempt_interval"] if interval is None else interval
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
    ) -> Match | list[Match] | None:
        """Wait for ``msg`` in the daemon's log; return ``(number, line)``, or a list of them.

        The first look reads ``n`` lines, and later looks all of this test's. With
        ``existence=False`` there is one look, and the line must not be there. ``id`` matters to
        ``tracejob_match`` alone. Raises ``PtlLogMatchError``.
        """
        search = Search(self._log, msg, n, tail, allmatch, regexp, starttime, endtime)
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
    ) -> Match | list[Match] | None:
        """Like ``log_match``, in the accounting log."""
        search = Search(self._accounting, msg, n, tail, allmatch, regexp, starttime, endtime)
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
    ) -> Match | list[Match] | None:
        """Like ``log_match``, in what ``tracejob`` prints for the job ``id``."""
        trace = self._source("tracejob", id)
        search = Search(trace, msg, n, tail, allmatch, regexp, starttime, endtime, growing=False)
        return self._match(search, max_attempts, interval, level, existence)
