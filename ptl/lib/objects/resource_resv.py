"""What jobs and reservations share: an owner, and a claim on vnodes."""

from collections.abc import Mapping
from typing import Any

from ptl.lib.core import ifl
from ptl.lib.core.types import PbsTypeDuration, PbsTypeExecHost, PbsTypeExecVnode, PbsTypeSelect
from ptl.lib.core.users import PbsUser, user_name
from ptl.lib.objects.base import PBSObject


class ResourceResv(PBSObject):
    """A job or a reservation. Its methods read what the last ``status`` or ``expect`` saw."""

    def __init__(
        self,
        username: PbsUser | str | None,
        attrs: Mapping[str, Any] | None,
        defaults: Mapping[str, Any],
    ) -> None:
        super().__init__(None, attrs, defaults)
        self.username = user_name(username)
        self.server: Any = {}
        self.script: str | None = None

    def _typed(self, kind: Any, name: str) -> Any:
        return kind(str(self.attributes[name])) if name in self.attributes else None

    def execvnode(self, attr: str = ifl.ATTR_execvnode) -> PbsTypeExecVnode | None:
        """Return the chunks that were assigned, if any."""
        return self._typed(PbsTypeExecVnode, attr)

    def exechost(self) -> PbsTypeExecHost | None:
        """Return the hosts that were assigned, if any."""
        return self._typed(PbsTypeExecHost, ifl.ATTR_exechost)

    def resvnodes(self) -> str | None:
        """Return the text of ``resv_nodes``, if there is any."""
        return self.attributes.get(ifl.ATTR_resv_nodes)

    def select(self) -> PbsTypeSelect | None:
        """Return the chunks that were asked for, as the scheduler sees them."""
        name = ifl.ATTR_SchedSelect
        return self._typed(
            PbsTypeSelect, name if name in self.attributes else "Resource_List.select"
        )

    def walltime(self, attr: str = "Resource_List.walltime") -> PbsTypeDuration | None:
        """Return the walltime, if there is one."""
        return self._typed(PbsTypeDuration, attr)

    def get_hosts(self, exechost: str | None = None) -> list[str]:
        """Return the hosts in ``exechost`` (by default this object's), each once, in order."""
        entries = PbsTypeExecHost(exechost or self.attributes.get(ifl.ATTR_exechost)).hosts
        return list(dict.fromkeys(host for entry in entries for host in entry))

    def get_vnodes(self, execvnode: str | None = None) -> list[str]:
        """Return the vnodes in ``execvnode`` (by default this object's), each once, in order."""
        own = self.attributes.get(ifl.ATTR_execvnode) or self.attributes.get(ifl.ATTR_resv_nodes)
        return PbsTypeExecVnode(str(execvnode or own or "")).vnodes
