"""Hooks and custom resources, and the usage that MoM hooks report."""

import json
import logging
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from ptl.lib.cluster.client.connection import CONFIG, SCRIPT
from ptl.lib.cluster.current import current
from ptl.lib.cluster.interventions import HURRY_HOOKS
from ptl.lib.cluster.waiting.delivery import Delivery, runs_on_moms
from ptl.lib.core import constants as c
from ptl.lib.core import ifl
from ptl.lib.core.errors import PbsManagerError
from ptl.lib.daemons.server.session import Session
from ptl.lib.formats.accounting import parse_records
from ptl.lib.formats.text import encode
from ptl.lib.formats.usage import missing_moms, typed_usage
from ptl.lib.hosts.base import ROOT

if TYPE_CHECKING:
    from ptl.lib.daemons.server.handle import Server

logger = logging.getLogger(__name__)

_HOOK_KINDS = {"site": c.HOOK, "pbshook": c.PBS_HOOK}
#: How long the server waits for a silent MoM before it serves the others. Suites rely on 15 s.
_SYNC_TIMEOUT = "sync_mom_hookfiles_timeout"


class Hooks:
    """Hook and resource helpers. Those that PBS refuses raise ``PbsManagerError``."""

    def __init__(self, server: "Server", session: Session) -> None:
        self._server = server
        self._session = session

    def create_hook(self, name: str, attrs: Mapping[str, Any] | None) -> bool:
        """Make a hook with these attributes; return False if there is one of this name."""
        if self._session.connection.look(c.HOOK, name):
            return False
        self._server.manager(ifl.MGR_CMD_CREATE, c.HOOK, id=name)
        if attrs:
            self._server.manager(ifl.MGR_CMD_SET, c.HOOK, attrs, id=name)
        return True

    def delete_hook(self, name: str) -> bool:
        """Delete a hook, if there is one of this name."""
        if self._session.connection.look(c.HOOK, name):
            deletion = self._delivery(c.HOOK, name, "HK")
            self._server.manager(ifl.MGR_CMD_DELETE, c.HOOK, id=name)
            if deletion:
                deletion.give_time()
        return True

    def _delivery(self, kind: int, name: str, suffix: str) -> Delivery | None:
        """Begin to watch for a hook's file on its way to the MoMs, if it goes there."""
        if not any(map(runs_on_moms, self._session.connection.look(kind, name))):
            return None
        # A MoM whose node has just been made counts as live only once it has greeted the server.
        current().settling.wait(starts=False)
        return Delivery(self._session.daemon, f"{name}.{suffix}")

    def import_hook(
        self, name: str, body: str, level: int = logging.INFO, wait_for_moms: bool | None = None
    ) -> bool:
        """Give a hook its script.

        With ``wait_for_moms`` a MoM hook must reach every live MoM. By default it is given a few
        seconds to, and with False none.
        """
        logger.log(level, "importing hook %s", name)
        logger.debug("%s", body)
        daemon, connection = self._session.daemon, self._session.connection
        delivery = None if wait_for_moms is False else self._delivery(c.HOOK, name, "PY")
        argv = ["qmgr", "-c", f"import hook {name} {SCRIPT} default -"]
        self._session.request(
            argv, PbsManagerError, ROOT, client=connection.local, stdin=encode(body)
        )
        if not delivery or delivery.give_time():
            return True
        held_up = not delivery.begun() and not connection.setting(_SYNC_TIMEOUT)
        if held_up and daemon.context.intervene(HURRY_HOOKS, daemon):
            self._server.manager(ifl.MGR_CMD_SET, c.SERVER, {_SYNC_TIMEOUT: 15}, sudo=True)
        if wait_for_moms:
            delivery.wait()
        return True

    def create_import_hook(
        self,
        name: str,
        attrs: Mapping[str, Any] | None = None,
        body: str | None = None,
        overwrite: bool = True,
        level: int = logging.INFO,
        wait_for_moms: bool = True,
    ) -> bool:
        """Make a hook, or with ``overwrite`` change the one of this name, and import its script."""
        if not attrs or "event" not in attrs:
            raise ValueError(f"hook {name} needs an event among its attributes")
        if not self._server.create_hook(name, attrs):
            if not overwrite:
                return False
            self._server.manager(ifl.MGR_CMD_SET, c.HOOK, attrs, id=name)
        return self._server.import_hook(name, body or "", level, wait_for_moms)

    def import_hook_config(
        self, hook_name: str, hook_conf: Any, hook_type: str, level: int = logging.INFO
    ) -> bool:
        """Give a ``site`` hook or a ``pbshook`` a configuration, which is stored as JSON."""
        logger.log(level, "importing the configuration of hook %s", hook_name)
        kind = _HOOK_KINDS[hook_type]
        # The server takes the file's format from its name, so this can't come on standard input.
        path = self._server.du.create_temp_file(
            self._server.hostname, suffix=".json", body=json.dumps(hook_conf, indent=4)
        )
        delivery = self._delivery(kind, hook_name, "CF")
        self._server.manager(ifl.MGR_CMD_IMPORT, kind, f"{CONFIG} default {path}", hook_name)
        if delivery:
            delivery.wait()
        return True

    def export_hook_config(self, hook_name: str, hook_type: str) -> Any:
        """Return a hook's JSON configuration, or False if it has none."""
        text = self._session.connection.export(_HOOK_KINDS[hook_type], hook_name, CONFIG)
        return json.loads(text) if text.strip() else False

    def add_resource(self, name: str, type: str | None = None, flag: str | None = None) -> bool:
        """Define a resource, or change its definition."""
        attrs = {key: value for key, value in (("type", type), ("flag", flag)) if value}
        if not self._session.connection.look(c.RSC, name):
            self._server.manager(ifl.MGR_CMD_CREATE, c.RSC, attrs, id=name)
        elif attrs:
            self._server.manager(ifl.MGR_CMD_SET, c.RSC, attrs, id=name)
        return True

    def remove_resource(self, name: str) -> None:
        """Delete a resource, if it is defined."""
        if self._session.connection.look(c.RSC, name):
            self._server.manager(ifl.MGR_CMD_DELETE, c.RSC, id=name)

    def parse_resources(self) -> dict[str, Any]:
        """Read the custom resources into ``self.resources``, and return that."""
        self._server.resources.clear()
        self._server.status(c.RSC)
        return self._server.resources

    def _job_fields(self, jobid: str, source: str) -> Mapping[str, Any]:
        if source == "qstat":
            return self._server.status(
                c.JOB, id=jobid, extend=self._session.connection.with_history()
            )[0]
        if source != "accounting":
            raise ValueError(f"source is 'qstat' or 'accounting', not {source!r}")
        self._server.accounting_match(f";E;{jobid};", n="ALL")
        log = self._session.daemon.accounting
        # A record whose values hold newlines spans several lines.
        lines = [*log.earlier(None), *log.fresh()]
        records = parse_records(line.text for line in lines)
        return [each for each in records if (each.type, each.id) == ("E", jobid)][-1].fields

    def job_usage(self, jobid: str, source: str = "qstat") -> dict[str, Any]:
        """Return a job's ``resources_used`` as typed values, JSON as a dict.

        ``source="accounting"`` waits for the job's ``E`` record and reads that.
        """
        fields = self._job_fields(jobid, source)
        return typed_usage(
            fields, {each["id"]: each["type"] for each in self._session.connection.look(c.RSC)}
        )

    def moms_missing_from(self, jobid: str, resource: str, source: str = "qstat") -> list[str]:
        """Return the short names of the job's MoMs that are not keys of a JSON ``resource``."""
        return missing_moms(self._job_fields(jobid, source), resource)
