"""``Server``: the PBS server, put together from its parts."""

import ast
import logging
import operator
import os
import re
from collections.abc import Callable, Mapping
from typing import Any, NoReturn
from unittest import SkipTest

from ptl.lib.cluster.waiting.matcher import amount
from ptl.lib.core import constants as c
from ptl.lib.core import ifl
from ptl.lib.core.errors import PbsManagerError
from ptl.lib.daemons.mom import MoM
from ptl.lib.daemons.server_bulk import ServerBulk
from ptl.lib.daemons.server_setup import ServerSetup
from ptl.lib.formats.commands import listed
from ptl.lib.formats.pbs_conf import format_conf
from ptl.lib.formats.status import Status
from ptl.lib.formats.text import encode
from ptl.lib.hosts.base import ROOT
from ptl.lib.hosts.registry import get_host

_ARITHMETIC: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
_MOM_FOLDERS = {
    "0755": ("aux", "mom_logs"),
    "0751": ("mom_priv", "mom_priv/jobs"),
    "0750": ("mom_priv/hooks", "mom_priv/hooks/tmp"),
    "0700": ("checkpoint",),
    "1777": ("spool", "undelivered"),
}


def _compute(node: ast.AST) -> Any:
    if isinstance(node, ast.Constant):
        return node.value
    if isinstance(node, ast.BinOp) and type(node.op) in _ARITHMETIC:
        return _ARITHMETIC[type(node.op)](_compute(node.left), _compute(node.right))
    if isinstance(node, ast.UnaryOp) and type(node.op) in _ARITHMETIC:
        return _ARITHMETIC[type(node.op)](_compute(node.operand))
    raise ValueError(f"only arithmetic can be evaluated, not {ast.unparse(node)}")


class Server(ServerSetup, ServerBulk):
    """A PBS server. ``name`` is its host, and by default that of the cluster's first server."""

    def skipTest(self, reason: str | None = None) -> NoReturn:
        """Skip the current test."""
        raise SkipTest(reason or "unknown")

    def create_node(self, name: str, level: str = "INFO", logerr: bool = False) -> int:
        """Add a MoM's node."""
        number = getattr(logging, level)
        return self.manager(ifl.MGR_CMD_CREATE, c.NODE, id=name, level=number, logerr=logerr)

    def delete_node(self, name: str, level: str = "INFO", logerr: bool = False) -> int:
        """Delete a node."""
        number = getattr(logging, level)
        return self.manager(ifl.MGR_CMD_DELETE, c.NODE, id=name, level=number, logerr=logerr)

    def delete_nodes(self) -> None:
        """Delete every node."""
        self._delete_all(c.NODE)

    def delete_queues(self) -> None:
        """Delete every queue."""
        self._delete_all(c.QUEUE)

    def delete_site_hooks(self) -> None:
        """Delete every site hook but the one that comes with PBS."""
        self._delete_all(c.HOOK, kept=["pbs_cgroups"])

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
                self.delete_nodes()
        except PbsManagerError:
            return False
        made: list[str] = []
        for hostname in listed(momhosts) or [self.hostname]:
            for index in range(num):
                port = init_port + index * step_port
                mom = self._extra_mom(
                    hostname, f"{conf_prefix}{index}", f"{home_prefix}{index}", port
                )
                if createnode:
                    made.append(f"{name or mom.shortname}-{len(made) if name else index}")
                    attrs = {**(attrib or {}), "Mom": hostname, "Port": port}
                    self.manager(ifl.MGR_CMD_CREATE, c.NODE, attrs, id=made[-1])
        self._await_nodes(made)
        return True

    def _extra_mom(self, hostname: str, conf_name: str, home_name: str, port: int) -> MoM:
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
        mom = MoM(self, hostname, pbsconf_file=path)
        self._extra_moms.append(mom)
        mom.start()
        return mom

    def _remove_extra_moms(self) -> None:
        while self._extra_moms:
            mom = self._extra_moms.pop()
            mom.stop("-KILL")
            mom._host.remove([mom.pbs_conf["PBS_HOME"], mom.pbs_conf_file], user=ROOT)

    def evaluate_formula(
        self,
        jobid: str | None = None,
        formula: str | None = None,
        full: bool = True,
        include_running_jobs: bool = False,
        exclude_subjobs: bool = True,
    ) -> Any:
        """Work out ``job_sort_formula`` for queued jobs: ``{id: (expression, value)}``.

        With a ``jobid`` and ``full=False``, only that job's value. None if there is no formula.
        """
        formula = formula or self._look(c.SERVER)[0].get("job_sort_formula")
        if not formula:
            return None
        queues = {queue["id"]: queue for queue in self._look(c.QUEUE)}
        values = {}
        for job in self.status(c.JOB, id=jobid, extend=None if exclude_subjobs else "t"):
            if jobid or include_running_jobs or job["job_state"] == "Q":
                text = self._expression(formula, job, queues[job["queue"]])
                values[job["id"]] = (text, _compute(ast.parse(text, mode="eval").body))
        return next(iter(values.values()))[1] if jobid and not full else values

    def _expression(self, formula: str, job: Status, queue: Status) -> str:
        """Return the formula with a job's numbers in place of the names."""

        def number(word: re.Match[str]) -> str:
            name = word[0]
            if name in ("fair_share_perc", "fairshare_perc"):
                scheduler = self.schedulers["default"]
                entity = job[scheduler.sched_config["fairshare_entity"]]
                share: Any = scheduler.fairshare.query_fairshare(name=entity)
                return str(share.perc["TREEROOT"] / 100 if share else 0)
            special = {
                "queue_priority": queue.get("Priority"),
                "job_priority": job.get("Priority"),
                "eligible_time": job.get("eligible_time"),
            }
            return str(amount(special.get(name) or job.get(f"Resource_List.{name}", "0")))

        return re.sub(r"(?<![\w.])[A-Za-z_]\w*", number, formula)
