"""One way to a server: its commands on a client host, and ``libpbs`` where that is the same."""

import logging
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ptl.lib.cluster.client.libpbs import open_client
from ptl.lib.cluster.context import Context
from ptl.lib.core import constants as c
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


def checked(result: Result, error: type[PtlException], logerr: bool = True) -> Result:
    """Return a command's result or, if it failed, raise ``error`` with its words."""
    if result.rc:
        logger.log(logging.ERROR if logerr else logging.DEBUG, "%s", result.err)
        # ``rv`` stands for what the call would have returned: an id, or else a truth.
        raise error(rv=None if error is PbsSubmitError else False, rc=result.rc, msg=result.err)
    return result


class Client:
    """Runs PBS's commands on ``host`` against ``server``."""

    def __init__(
        self, context: Context, host: Host, conf_file: str, conf: Mapping[str, str], server: str
    ) -> None:
        self.host = host
        self.conf = conf
        self._context = context
        self._server = server
        self._env = host.conf_environment(conf_file)
        # Python can't load a library that has a sanitizer, and would hold back one's counts.
        wanted = (
            context.options.params.get("mode") != c.PTL_CLI and not context.options.instrumented
        )
        self.libpbs = open_client(host, conf, conf_file, server) if wanted else None

    def command(self, argv: Sequence[str]) -> list[str]:
        """Return ``argv`` with the full path of its PBS command."""
        return [f"{self.conf['PBS_EXEC']}/bin/{argv[0]}", *argv[1:]]

    def environment(self, extra: Mapping[str, str] | None = None) -> dict[str, str]:
        """Return what commands need in their environment, and ``extra``."""
        return {**self._env, **(extra or {})}

    def run(
        self,
        argv: Sequence[str],
        user: str | None = None,
        env: Mapping[str, str] | None = None,
        **how: Any,
    ) -> Result:
        """Run a PBS command. ``how`` is for ``Host.run``."""
        return self.host.run(self.command(argv), user=user, env=self.environment(env), **how)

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
        result = result or self.run(status_command(kind, id, extend, self._server), user)
        if result.rc:
            raise PbsStatusError(rv=[], rc=result.rc, msg=result.err)
        objects = parse_status(decode(result.stdout), kind)
        self._context.run.note_objects(kind, (status["id"] for status in objects))
        return objects
