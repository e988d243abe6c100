"""``Session``: how one ``Server`` handle reaches its server."""

import logging
from collections.abc import Sequence
from typing import Any

from ptl.lib.cluster.client.commands import Client, checked
from ptl.lib.cluster.process.server import ServerDaemon
from ptl.lib.core.constants import PTL_CLI
from ptl.lib.core.errors import PtlException
from ptl.lib.core.users import PbsUser, user_name
from ptl.lib.hosts.base import Result

logger = logging.getLogger(__name__)

User = PbsUser | str | None


def w_option(extend: str | None) -> list[str]:
    """Return the option that passes a request's ``extend`` text."""
    return [f"-W{extend}"] if extend else []


class Session:
    """A test's choice of client host and mode, and the result of its last command."""

    def __init__(self, daemon: ServerDaemon) -> None:
        self.daemon = daemon
        self.connection = daemon.connection
        self.mode = daemon.context.options.params.get("mode") or PTL_CLI
        self.last = Result(0, b"", b"")

    def request(
        self,
        argv: Sequence[str],
        error: type[PtlException],
        runas: User,
        logerr: bool = True,
        client: Client | None = None,
        **how: Any,
    ) -> Result:
        """Run a command that changes something. If it fails, raise ``error`` with its words."""
        if argv[0] not in ("qmgr", "qsub", "pbs_rsub"):  # Their callers have more to say.
            logger.info("%s", " ".join(argv)[:500])
        self.last = (client or self.connection.client).run(argv, user_name(runas), **how)
        return checked(self.last, error, logerr)
