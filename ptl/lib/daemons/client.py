"""The way to one server: its commands on a client host, and ``libpbs`` where that is the same."""

import logging
import re
import time
from collections.abc import Iterable, Mapping, Sequence

from ptl.lib.cluster.client.libpbs import open_client
from ptl.lib.core import constants as c
from ptl.lib.core.context import notes, options
from ptl.lib.core.errors import PbsStatusError, PbsSubmitError, PtlException
from ptl.lib.formats.commands import status_command
from ptl.lib.formats.status import Status, parse_status
from ptl.lib.formats.text import decode
from ptl.lib.hosts.base import ROOT, Host, Result

logger = logging.getLogger(__name__)

HOOK_KINDS = (c.HOOK, c.PBS_HOOK)
#: How a server that does answer says that there is no such object.
_GONE = re.compile(
    r"Unknown (Job Id|queue|node|resource|Scheduler|Reservation)|has finished|no node list"
    r"|hook not found|No Active (Node|Queue)s",
    re.IGNORECASE,
)


def is_gone(error: PtlException) -> bool:
    """Return whether a status request failed only because its object doesn't exist."""
    return bool(_GONE.search(" ".join(error.msg)))


class Client:
    """Runs PBS's commands on ``host`` against ``server``, and keeps the last one's result."""

    def __init__(self, host: Host, conf_file: str, conf: Mapping[str, str], server: str) -> None:
        self.host = host
        self.server = server
        self.last = Result(0, b"", b"")
        self._bin = f"{conf['PBS_EXEC']}/bin"
        usual = conf_file == host.conf_file == "/etc/pbs.conf"
        self._env = {} if usual else {"PBS_CONF_FILE": conf_file}
        wanted = options.params.get("mode") != c.PTL_CLI
        self.libpbs = open_client(host, conf, conf_file, server) if wanted else None

    def command(self, argv: Sequence[str]) -> list[str]:
        """Return ``argv`` with the full path of its PBS command."""
        return [f"{self._bin}/{argv[0]}", *argv[1:]]

    def environment(self, extra: Mapping[str, str] | None = None) -> dict[str, str]:
        """Return what commands need in their environment, and ``extra``."""
        return {**self._env, **(extra or {})}

    def request(
        self,
        argv: Sequence[str],
        error: type[PtlException] | None,
        *,
        user: str | None = None,
        stdin: bytes = b"",
        cwd: str | None = None,
        env: Mapping[str, str] | None = None,
        logerr: bool = True,
    ) -> Result:
        """Run a command that changes something. If it fails, raise ``error`` with its words."""
        self.last = result = self.host.run(
            self.command(argv), user=user, stdin=stdin, cwd=cwd, env=self.environment(env)
        )
        notes.last_request = time.monotonic()
        if result.rc and error:
            logger.log(logging.ERROR if logerr else logging.DEBUG, "%s: %s", argv[0], result.err)
            # ``rv`` stands for what the call would have returned: an id, or else a truth.
            raise error(rv=None if error is PbsSubmitError else False, rc=result.rc, msg=result.err)
        return result

    def status(
        self,
        kind: int,
        id: str | None = None,
        extend: str | None = None,
        names: Iterable[str] | None = None,
        user: str | None = None,
    ) -> list[Status]:
        """Return one object, or all of a kind, with at least the attributes in ``names``."""
        if kind in HOOK_KINDS:
            user = user or ROOT
        result = self.libpbs and self.libpbs.listing(kind, id, extend, names, user)
        if not result:
            argv = self.command(status_command(kind, id, extend, self.server))
            result = self.host.run(argv, user=user, env=self._env)
        if result.rc:
            raise PbsStatusError(rv=[], rc=result.rc, msg=result.err)
        return parse_status(decode(result.stdout), kind)
