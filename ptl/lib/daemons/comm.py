"""``Comm``: the ``pbs_comm`` router."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from ptl.lib.daemons.earlier import or_host_first
from ptl.lib.daemons.service import PBSService, refuse_database, sources

if TYPE_CHECKING:
    from ptl.lib.daemons.server.handle import Server


class Comm(PBSService):
    """A comm on the host ``name``, by default the one that tests run on."""

    @or_host_first("name", "attrs", "pbsconf_file", "snapmap", "snap", "server", "db_access")
    def __init__(
        self,
        server: "Server",
        name: str | None = None,
        attrs: Mapping[str, Any] | None = None,
        pbsconf_file: str | None = None,
        snapmap: Mapping[Any, Any] | None = None,
        snap: str | None = None,
        db_access: Any = None,
    ) -> None:
        refuse_database(db_access)
        super().__init__(name, attrs, None, pbsconf_file, *sources(server, snapmap, snap))
        self.server = server

    def revert_to_defaults(self) -> bool:
        """Leave the comm running. All its settings are in ``pbs.conf``."""
        self._daemon.wake()
        return True
