"""Making and deleting nodes through their server."""

import logging
from typing import TYPE_CHECKING

from ptl.lib.core import constants as c
from ptl.lib.core import ifl
from ptl.lib.daemons.mom.handle import MoM
from ptl.lib.daemons.mom.vnodes import AttributeFunction, Attributes

if TYPE_CHECKING:
    from ptl.lib.daemons.server.handle import Server


class NodeMaking:
    """``create_node``, ``delete_node`` and ``create_vnodes``."""

    def __init__(self, server: "Server") -> None:
        self._server = server

    def create_node(self, name: str, level: str = "INFO", logerr: bool = False) -> int:
        """Add a MoM's node."""
        number = getattr(logging, level)
        return self._server.manager(
            ifl.MGR_CMD_CREATE, c.NODE, id=name, level=number, logerr=logerr
        )

    def delete_node(self, name: str, level: str = "INFO", logerr: bool = False) -> int:
        """Delete a node."""
        number = getattr(logging, level)
        return self._server.manager(
            ifl.MGR_CMD_DELETE, c.NODE, id=name, level=number, logerr=logerr
        )

    def create_vnodes(
        self,
        name: str | None = None,
        attrib: Attributes | None = None,
        num: int = 1,
        mom: MoM | None = None,
        additive: bool = False,
        sharednode: bool = True,
        restart: bool = True,
        delall: bool = True,
        natvnode: str | None = None,
        usenatvnode: bool = False,
        attrfunc: AttributeFunction | None = None,
        fname: str | None = None,
        vnodes_per_host: int = 1,
        createnode: bool = True,
        expect: bool = True,
    ) -> bool:
        """Call ``mom.create_vnodes`` with ``vname=name``, as OpenPBS 20's suites do."""
        if mom is None or name is None:
            raise ValueError("server.create_vnodes needs the vnodes' name, and their mom")
        return mom.create_vnodes(
            attrib, num, additive, sharednode, restart, delall, natvnode, usenatvnode,
            attrfunc, fname, vnodes_per_host, createnode, expect, name,
        )  # fmt: skip
