"""Hooks and custom resources, and the usage that MoM hooks report."""

import json
import logging
from collections.abc import Iterable, Mapping
from typing import Any

from ptl.lib.core import constants as c
from ptl.lib.core import ifl
from ptl.lib.core.errors import PbsManagerError, PtlLogMatchError
from ptl.lib.core.waiting import wait_until
from ptl.lib.daemons.instances import short
from ptl.lib.daemons.server_reservations import ServerReservations
from ptl.lib.daemons.service import PBSService
from ptl.lib.formats.accounting import parse_records
from ptl.lib.formats.text import decode, encode
from ptl.lib.formats.usage import missing_moms, typed_usage
from ptl.lib.hosts.base import ROOT

SCRIPT = "application/x-python"
CONFIG = "application/x-config"
_HOOK_TYPES = {"site": "hook", "pbshook": "pbshook"}
_SYNC_SECONDS = 120
_USUAL_SYNC_SECONDS = 3
#: How long the server waits for a silent MoM before it serves the others. Suites rely on 15 s.
_SYNC_TIMEOUT = {"sync_mom_hookfiles_timeout": 15}


def runs_on_moms(hook: Mapping[str, str]) -> bool:
    """Return whether the server sends this hook to its MoMs."""
    return "execjob_" in hook.get("event", "") or "exechost_" in hook.get("event", "")


class ServerHooks(ServerReservations):
    """Hook and resource helpers. Those that PBS refuses raise ``PbsManagerError``."""

    #: Whether a resource has been defined or changed since the last submission.
    _resources_unsent = False

    def _after_directive(self, cmd: int, kind: int, names: list[str], ids: list[str]) -> None:
        self._resources_unsent |= kind == c.RSC and cmd in (ifl.MGR_CMD_CREATE, ifl.MGR_CMD_SET)
        super()._after_directive(cmd, kind, names, ids)

    def _before_submit(self) -> None:
        # The server sends resources a second late, and a MoM hook can't set one until then.
        unsent, self._resources_unsent = self._resources_unsent, False
        if unsent and any(map(runs_on_moms, self._look(c.HOOK))):
            wait_until(self._moms_know_resources, _USUAL_SYNC_SECONDS)

    def _moms_know_resources(self) -> bool:
        def contents(daemon: PBSService, name: str) -> list[bytes]:
            files = daemon._host.read_files([f"{daemon._priv_dir}/{name}"], user=ROOT)
            return [file.data for file in files.values()]

        wanted = contents(self, "resourcedef")
        live = [mom for mom in self.moms.values() if mom._in_touch()]
        return all(contents(mom, "hooks/resourcedef") == wanted for mom in live)

    def create_hook(self, name: str, attrs: Mapping[str, Any] | None) -> bool:
        """Make a hook with these attributes; return False if there is one of this name."""
        if self._look(c.HOOK, name):
            return False
        self.manager(ifl.MGR_CMD_CREATE, c.HOOK, id=name)
        if attrs:
            self.manager(ifl.MGR_CMD_SET, c.HOOK, attrs, id=name)
        return True

    def delete_hook(self, name: str) -> bool:
        """Delete a hook, if there is one of this name."""
        if found := self._look(c.HOOK, name):
            seen = len(self._log.fresh())
            self.manager(ifl.MGR_CMD_DELETE, c.HOOK, id=name)
            if runs_on_moms(found[0]):
                self._moms_lacking(
                    f"successfully deleted hook file {name}.HK", seen, _USUAL_SYNC_SECONDS
                )
        return True

    def _import(self, word: str, name: str, content_type: str, body: str) -> None:
        text = f"import {word} {name} {content_type} default -"
        self._local.request(["qmgr", "-c", text], PbsManagerError, user=ROOT, stdin=encode(body))
        self._touched.add((c.HOOK if word == "hook" else c.PBS_HOOK, name, ""))

    def _export(self, word: str, name: str, content_type: str) -> str:
        argv = ["qmgr", "-c", f"export {word} {name} {content_type} default"]
        return decode(self._local.request(argv, None, user=ROOT).stdout)

    def import_hook(
        self, name: str, body: str, level: int = logging.INFO, wait_for_moms: bool | None = None
    ) -> bool:
        """Give a hook its script.

        With ``wait_for_moms`` a MoM hook must reach every live MoM. By default it is given a few
        seconds to, and with False none.
        """
        self.logger.log(level, "importing hook %s", name)
        self.logger.debug("%s", body)
        waits = wait_for_moms is not False and any(map(runs_on_moms, self._look(c.HOOK, name)))
        seen = len(self._log.fresh()) if waits else 0
        self._import("hook", name, SCRIPT, body)
        sent = f"/{name}.PY to "
        if not waits or not self._moms_lacking(sent, seen, _USUAL_SYNC_SECONDS):
            return True
        held_up = not any(sent in line.text for line in self._log.fresh()[seen:])
        if held_up and _SYNC_TIMEOUT.keys().isdisjoint(self._look(c.SERVER)[0]):
            self.manager(ifl.MGR_CMD_SET, c.SERVER, _SYNC_TIMEOUT, sudo=True)
        if wait_for_moms and (lacking := self._moms_lacking(sent, seen, _SYNC_SECONDS)):
            problem = f"the server did not send hook {name} to {', '.join(sorted(lacking))}"
            raise PtlLogMatchError(rv=False, rc=1, msg=problem)
        return True

    def _moms_lacking(self, text: str, seen: int, seconds: float) -> set[str]:
        """Wait for the server to log ``text`` for each live MoM; return those it did not."""

        def lacking() -> set[str]:
            lines = [line.text for line in self._log.fresh()[seen:] if text in line.text]
            done = {
                short(line.split()[-1].partition(":")[0]) for line in lines if "success" in line
            }
            nodes = self._look(c.NODE, names=["state", "Mom"])
            live = (node.get("Mom", "") for node in nodes if "down" not in node["state"])
            return {short(host) for hosts in live for host in hosts.split(",") if host} - done

        return set() if wait_until(lambda: not lacking(), seconds) else lacking()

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
        if not self.create_hook(name, attrs):
            if not overwrite:
                return False
            self.manager(ifl.MGR_CMD_SET, c.HOOK, attrs, id=name)
        return self.import_hook(name, body or "", level, wait_for_moms)

    def import_hook_config(
        self, hook_name: str, hook_conf: Any, hook_type: str, level: int = logging.INFO
    ) -> bool:
        """Give a ``site`` hook or a ``pbshook`` a configuration, which is stored as JSON."""
        self.logger.log(level, "importing the configuration of hook %s", hook_name)
        word = _HOOK_TYPES[hook_type]
        # The server takes the file's format from its name, so this can't come on standard input.
        path = self.du.create_temp_file(
            self.hostname, suffix=".json", body=json.dumps(hook_conf, indent=4)
        )
        kind = c.HOOK if word == "hook" else c.PBS_HOOK
        seen = len(self._log.fresh())
        self.manager(ifl.MGR_CMD_IMPORT, kind, f"{CONFIG} default {path}", hook_name)
        if any(map(runs_on_moms, self._look(kind, hook_name))):
            self._moms_lacking(f"/{hook_name}.CF to ", seen, _SYNC_SECONDS)
        return True

    def export_hook_config(self, hook_name: str, hook_type: str) -> Any:
        """Return a hook's JSON configuration, or False if it has none."""
        text = self._export(_HOOK_TYPES[hook_type], hook_name, CONFIG)
        return json.loads(text) if text.strip() else False

    def add_resource(self, name: str, type: str | None = None, flag: str | None = None) -> bool:
        """Define a resource, or change its definition."""
        attrs = {key: value for key, value in (("type", type), ("flag", flag)) if value}
        if not self._look(c.RSC, name):
            self.manager(ifl.MGR_CMD_CREATE, c.RSC, attrs, id=name)
        elif attrs:
            self.manager(ifl.MGR_CMD_SET, c.RSC, attrs, id=name)
        return True

    def remove_resource(self, name: str) -> None:
        """Delete a resource, if it is defined."""
        if self._look(c.RSC, name):
            self.manager(ifl.MGR_CMD_DELETE, c.RSC, id=name)

    def parse_resources(self) -> dict[str, Any]:
        """Read the custom resources into ``self.resources``, and return that."""
        self.resources.clear()
        self.status(c.RSC)
        return self.resources

    def _delete_all(self, kind: int, kept: Iterable[str] = ()) -> None:
        if names := [each["id"] for each in self._look(kind) if each["id"] not in kept]:
            self.manager(ifl.MGR_CMD_DELETE, kind, id=None if kind == c.NODE else names, sudo=True)

    def delete_resources(self) -> None:
        """Delete every custom resource."""
        self._delete_all(c.RSC)

    def _job_fields(self, jobid: str, source: str) -> Mapping[str, Any]:
        if source == "qstat":
            return self.status(c.JOB, id=jobid, extend="x" * self.is_history_enabled())[0]
        if source != "accounting":
            raise ValueError(f"source is 'qstat' or 'accounting', not {source!r}")
        self.accounting_match(f";E;{jobid};", n="ALL")
        # A record whose values hold newlines spans several lines.
        lines = [*self._accounting.earlier(None), *self._accounting.fresh()]
        records = parse_records(line.text for line in lines)
        return [each for each in records if (each.type, each.id) == ("E", jobid)][-1].fields

    def job_usage(self, jobid: str, source: str = "qstat") -> dict[str, Any]:
        """Return a job's ``resources_used`` as typed values, JSON as a dict.

        ``source="accounting"`` waits for the job's ``E`` record and reads that.
        """
        fields = self._job_fields(jobid, source)
        return typed_usage(fields, {each["id"]: each["type"] for each in self._look(c.RSC)})

    def moms_missing_from(self, jobid: str, resource: str, source: str = "qstat") -> list[str]:
        """Return the short names of the job's MoMs that are not keys of a JSON ``resource``."""
        return missing_moms(self._job_fields(jobid, source), resource)
