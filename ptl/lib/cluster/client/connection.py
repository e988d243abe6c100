"""``Connection``: asking one server, from a client host or from its own."""

import functools
import logging
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from ptl.lib.cluster.client.commands import HOOK_KINDS, Client, is_gone
from ptl.lib.core import constants as c
from ptl.lib.core.errors import PbsStatusError
from ptl.lib.formats.status import Status
from ptl.lib.formats.text import decode, encode
from ptl.lib.hosts.base import ROOT, Result

logger = logging.getLogger(__name__)

#: The content types of a hook's two files.
SCRIPT = "application/x-python"
CONFIG = "application/x-config"
#: How commands say that the server's access lists leave out their user or their host.
_REFUSED = re.compile(r"Unauthorized Request|Unknown Host|\b1500[78]\b")


@dataclass(frozen=True)
class Connection:
    """The client on the server's own host, and the one that ordinary commands run on."""

    local: Client
    client: Client
    #: Whether it is the library's own, which asks as root on the server when it is refused.
    own: bool = False

    @property
    def on_server(self) -> "Connection":
        """The way from the server's own host alone, where root may see and do everything."""
        return Connection(self.local, self.local)

    def asked(self, kind: int) -> Client:
        """Return the client for a kind of object: hooks can only be reached from the server."""
        return self.local if kind in HOOK_KINDS else self.client

    def look(
        self,
        kind: int,
        id: str | None = None,
        names: Iterable[str] | None = None,
        extend: str | None = None,
        user: str | None = None,
    ) -> list[Status]:
        """Return objects' status, or nothing if there is no such object."""
        try:
            return self.asked(kind).status(kind, id, extend, names, user)
        except PbsStatusError as error:
            if is_gone(error):
                return []
            if self.own and _REFUSED.search(" ".join(error.msg)):
                return self.on_server.look(kind, id, names, extend, ROOT)
            raise

    def every_job(self) -> Callable[..., list[Status]]:
        """Return a ``look`` that is shown all jobs, even if users may only see their own."""
        if self.setting("query_other_jobs") == "True":
            return self.look
        return functools.partial(self.on_server.look, user=ROOT)

    def setting(self, name: str) -> str | None:
        """Return one of the server's attributes."""
        return self.look(c.SERVER, names=[name])[0].get(name)

    def with_history(self) -> str | None:
        """Return the ``extend`` that lists finished jobs too, if the server keeps them."""
        return "x" if self.setting("job_history_enable") == "True" else None

    def qmgr(self, directives: Sequence[str]) -> Result:
        """Run directives as root in one go, past any that fail."""
        if not directives:
            return Result(0, b"", b"")
        logger.debug("qmgr: %s", "; ".join(directives)[:2000])
        script = encode("".join(f"{line}\n" for line in directives))
        return self.local.run(["qmgr"], ROOT, stdin=script)

    def export(self, kind: int, hook: str, content_type: str) -> str:
        """Return a hook's script or configuration; nothing if it has none."""
        argv = ["qmgr", "-c", f"export {c.PBS_OBJ_MAP[kind]} {hook} {content_type} default"]
        return decode(self.local.run(argv, ROOT).stdout)
