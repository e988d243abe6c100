"""Several MoMs on one host."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from ptl.lib.cluster.current import current, get_host
from ptl.lib.cluster.process.mom import MomDaemon
from ptl.lib.core import constants as c
from ptl.lib.core import ifl
from ptl.lib.core.errors import PbsManagerError
from ptl.lib.daemons.server.session import Session
from ptl.lib.formats.commands import listed
from ptl.lib.formats.config.pbs_conf import format_conf
from ptl.lib.formats.text import encode
from ptl.lib.hosts.base import ROOT

if TYPE_CHECKING:
    from ptl.lib.daemons.server.handle import Server

_MOM_FOLDERS = {
    "0755": ("aux", "mom_logs"),
    "0751": ("mom_priv", "mom_priv/jobs"),
    "0750": ("mom_priv/hooks", "mom_priv/hooks/tmp"),
    "0700": ("checkpoint",),
    "1777": ("spool", "undelivered"),
}


class ExtraMoms:
    """``create_moms``."""

    def __init__(self, server: "Server", session: Session) -> None:
        self._server = server
        self._session = session

    def create_moms(
        self,
        name: str | None = None,
        attrib: Mapping[str, Any] | None = None,
        num: int = 1,
        delall: Any = True,
        createnode: bool = True,
        conf_prefix: str = "pbs.conf_m",
        home_prefix: str = "pbs_m",
        momhosts: list[str] | None = None,
        init_port: int = 15011,
        step_port: int = 2,
    ) -> bool:
        """Start ``num`` more MoMs on each host, each with its own ports, ``pbs.conf`` and home.

        Their nodes are ``name-0``, ``name-1`` and so on. The next reset removes them.
        """
        try:
            if delall:
                self._server.delete_nodes()
        except PbsManagerError:
            return False
        made: list[str] = []
        for hostname in listed(momhosts) or [self._server.hostname]:
            for index in range(num):
                port = init_port + index * step_port
                mom = self._extra_mom(
                    hostname, f"{conf_prefix}{index}", f"{home_prefix}{index}", port
                )
                if createnode:
                    made.append(f"{name or mom.shortname}-{len(made) if name else index}")
                    attrs = {**(attrib or {}), "Mom": hostname, "Port": port}
                    self._server.manager(ifl.MGR_CMD_CREATE, c.NODE, attrs, id=made[-1])
        self._session.daemon.await_nodes(made)
        return True

    def _extra_mom(self, hostname: str, conf_name: str, home_name: str, port: int) -> MomDaemon:
        host = get_host(hostname)
        conf = host.read_conf()
        home = os.path.join(os.path.dirname(conf["PBS_HOME"]), home_name)
        path = os.path.join(os.path.dirname(host.conf_file), conf_name)
        for mode, folders in _MOM_FOLDERS.items():
            host.run(["install", "-d", "-m", mode, *(f"{home}/{f}" for f in folders)], user=ROOT)
        host.run(["cp", f"{conf['PBS_HOME']}/pbs_environment", home], user=ROOT)
        host.write(f"{home}/mom_priv/config", b"", user=ROOT)
        conf |= {f"PBS_START_{kind}": "0" for kind in ("SERVER", "SCHED", "COMM")}
        conf |= {"PBS_HOME": home, "PBS_START_MOM": "1", "PBS_MOM_SERVICE_PORT": str(port)}
        conf["PBS_MANAGER_SERVICE_PORT"] = str(port + 1)
        host.write(path, encode(format_conf(conf)), user=ROOT)
        mom = current().daemons.get(MomDaemon, hostname, path)
        mom.load_conf()
        mom.connection = self._session.daemon.connection
        self._session.daemon.extra_moms.append(mom)
        mom.start()
        return mom
