"""``PBSInitServices``: PBS's init script."""

import functools
import logging
import posixpath
from collections.abc import Callable
from typing import Any

from ptl.lib.cluster.current import current, get_host
from ptl.lib.cluster.process.daemon import START_SETTINGS
from ptl.lib.core.errors import PbsInitServicesError
from ptl.lib.core.hostnames import short_name
from ptl.lib.hosts.base import ROOT, Host, Result
from ptl.lib.shell.dshutils import DshUtils

Outcome = dict[str, Any]


def _operation(op: str, daemon: str = "all") -> Callable[..., Outcome]:
    def method(
        self: "PBSInitServices", hostname: str | None = None, init_script: str | None = None
    ) -> Outcome:
        return self.initd(hostname, op, init_script=init_script, daemon=daemon)

    method.__doc__ = f"Run the init script's ``{op}`` for: {daemon}. See ``initd``."
    return method


class PBSInitServices:
    """Starts, stops and queries the daemons of a host, by default ``hostname``."""

    logger = logging.getLogger(__name__)

    def __init__(self, hostname: str | None = None, conf: str | None = None) -> None:
        self.hostname = hostname or get_host().name
        self.conf_file = conf
        self.du = DshUtils()

    def initd(
        self,
        hostname: str | None = None,
        op: str = "status",
        conf_file: str | None = None,
        init_script: str | None = None,
        daemon: str = "all",
    ) -> Outcome:
        """Run ``start``, ``stop``, ``restart`` or ``status``; return ``rc``, ``out`` and ``err``.

        ``daemon`` is ``server``, ``sched``, ``comm``, ``mom``, or ``all`` that ``pbs.conf`` starts.
        Raises ``PbsInitServicesError``.
        """
        if daemon != "all" and daemon not in START_SETTINGS:
            raise PbsInitServicesError(rv=False, rc=1, msg=f"there is no daemon {daemon!r}")
        host = get_host(hostname or self.hostname)
        own = host is get_host(self.hostname)
        path = conf_file or (own and self.conf_file) or host.conf_file
        conf = host.read_conf(path)
        env = host.conf_environment(path)
        if daemon != "all":
            env |= {name: str(int(kind == daemon)) for kind, name in START_SETTINGS.items()}
        kinds = [
            kind for kind, name in START_SETTINGS.items() if (conf | env).get(name, "0") != "0"
        ]
        if op != "status":
            self.logger.info("%s: %s %s", host.name, op, ", ".join(kinds))
            current().context.run.handled.update((short_name(host.name), kind) for kind in kinds)

        script = posixpath.join(conf["PBS_EXEC"], "libexec", init_script or "pbs_init.d")
        run = functools.partial(_checked, host, env)
        if current().context.options.mock_mom and "mom" in kinds and op in ("start", "restart"):
            # The script cannot pass -m, so the MoM is left out of it.
            results = [run([script, "stop"])] if op == "restart" else []
            results.append(run([script, "start"], **{START_SETTINGS["mom"]: "0"}))
            if not any("sbin/pbs_mom" in p.command and p.state != "Z" for p in host.processes()):
                results.append(run([f"{conf['PBS_EXEC']}/sbin/pbs_mom", "-m"]))
        else:
            results = [run([script, op])]
        return {
            "rc": 0,
            "out": [line for result in results for line in result.out],
            "err": [line for result in results for line in result.err],
        }

    start = _operation("start")
    stop = _operation("stop")
    restart = _operation("restart")
    status = _operation("status")
    start_server = _operation("start", "server")
    stop_server = _operation("stop", "server")
    restart_server = _operation("restart", "server")
    status_server = _operation("status", "server")
    start_sched = _operation("start", "sched")
    stop_sched = _operation("stop", "sched")
    restart_sched = _operation("restart", "sched")
    status_sched = _operation("status", "sched")
    start_comm = _operation("start", "comm")
    stop_comm = _operation("stop", "comm")
    restart_comm = _operation("restart", "comm")
    status_comm = _operation("status", "comm")
    start_mom = _operation("start", "mom")
    stop_mom = _operation("stop", "mom")
    restart_mom = _operation("restart", "mom")
    status_mom = _operation("status", "mom")

    def switch_version(self, hostname: str | None = None, version: str | None = None) -> bool:
        """Restart PBS from the installation in the folder ``version``, beside ``PBS_EXEC``."""
        host = get_host(hostname or self.hostname)
        path = self.conf_file or host.conf_file
        parent = posixpath.dirname(host.read_conf(path)["PBS_EXEC"].rstrip("/"))
        wanted = f"{parent}/{version}"
        if not host.existing([f"{wanted}/libexec/pbs_init.d"]):
            raise PbsInitServicesError(rv=False, rc=1, msg=f"{host.name} has no PBS in {wanted}")
        self.initd(hostname, "stop", path)
        self.du.set_pbs_config(host.name, fin=path, confs={"PBS_EXEC": wanted})
        self.initd(hostname, "start", path)
        return True


def _checked(host: Host, env: dict[str, str], argv: list[str], **more: str) -> Result:
    result = host.run(argv, user=ROOT, env=env | more)
    if result.rc:
        raise PbsInitServicesError(rv=False, rc=result.rc, msg="\n".join(result.err or result.out))
    return result
