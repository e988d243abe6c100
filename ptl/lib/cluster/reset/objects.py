"""Bringing the server's objects to a known state, changing only what differs."""

import base64
import re
from collections.abc import Iterable

from ptl.lib.cluster.client.commands import HOOK_KINDS
from ptl.lib.cluster.client.connection import CONFIG, SCRIPT
from ptl.lib.cluster.process.server import ServerDaemon
from ptl.lib.cluster.reset import cray
from ptl.lib.cluster.reset.nodes import Nodes
from ptl.lib.cluster.reset.settings import KINDS, Settings, plan, settable
from ptl.lib.cluster.waiting.delivery import Delivery, runs_on_moms
from ptl.lib.core import constants as c
from ptl.lib.core import ifl
from ptl.lib.core.attributes import fixed_defaults
from ptl.lib.core.errors import ClusterError
from ptl.lib.core.users import MGR_USER, OPER_USER
from ptl.lib.formats.commands import directive
from ptl.lib.formats.status import Status, parse_status
from ptl.lib.formats.text import decode, encode
from ptl.lib.hosts.base import ROOT
from ptl.lib.hosts.partial import PartialLogs

#: Each hook's script and configuration: by the hook's kind and name, then by content type.
Contents = dict[tuple[int, str], dict[str, str]]

#: The site hook that comes with PBS. It stays, disabled.
CGROUPS = "pbs_cgroups"
_WORKQ = {"queue_type": "Execution", "enabled": "True", "started": "True"}
_OFF = {c.HOOK: {"enabled": "false"}, c.QUEUE: {"enabled": "False", "started": "False"}}
#: The server attributes that a site needs in order to run at all.
_LICENSING = ("pbs_license_info", "pbs_license_file_location")
_QMGR_LISTED = {c.SCHED: "Sched", c.RSC: "Resource", c.HOOK: "Hook", c.PBS_HOOK: "Hook"}
_PASSES = 3


def admins(server: ServerDaemon) -> Status:
    """Return the managers and operators that tests begin with."""
    managers = sorted({f"{MGR_USER}@*", f"{server.context.hosts.get().login}@*"})
    return {"managers": ",".join(managers), "operators": f"{OPER_USER}@*"}


def disable(settings: Settings, kinds: Iterable[int]) -> None:
    """Switch off the hooks, or the queues but ``workq``, in these settings."""
    for kind in kinds:
        for name, attrs in settings[kind].items():
            settings[kind][name] = attrs if name == "workq" else attrs | _OFF[kind]


class Objects:
    """All that ``qmgr`` manages on one server."""

    def __init__(self, server: ServerDaemon) -> None:
        self._server = server
        self._connection = server.connection

    def read(self, kinds: Iterable[int] = KINDS) -> Settings:
        """List as root on the server's host: anyone else may be shown only some attributes."""
        look = self._connection.on_server.look
        listings = {kind: look(kind, user=ROOT) for kind in kinds if kind not in _QMGR_LISTED}
        # A reservation's queue comes and goes with it, and so is no part of the configuration.
        if any(re.fullmatch(r"[RSM]\d+", queue["id"]) for queue in listings.get(c.QUEUE, ())):
            theirs = {resv.get("queue") for resv in look(c.RESV, user=ROOT)}
            listings[c.QUEUE] = [queue for queue in listings[c.QUEUE] if queue["id"] not in theirs]
        listings |= self._list([kind for kind in kinds if kind in _QMGR_LISTED])
        return {
            kind: {"" if kind == c.SERVER else s["id"]: settable(kind, s) for s in objects}
            for kind, objects in listings.items()
        }

    def _list(self, kinds: list[int]) -> dict[int, list[Status]]:
        """List several kinds with one command. A sandbox has none of PBS's hooks to put back."""
        sandbox = isinstance(self._server.host, PartialLogs)
        asked = [kind for kind in kinds if not (sandbox and kind == c.PBS_HOOK)]
        result = self._connection.qmgr([directive(ifl.MGR_CMD_LIST, kind) for kind in asked])
        blocks = re.split(r"(?m)^(?=(?:Sched|Resource|Hook) \S)", decode(result.stdout))
        blocks = [b for b in blocks if not (sandbox and b.startswith(f"Hook {CGROUPS}\n"))]
        found: dict[int, list[Status]] = {}
        for kind in kinds:
            text = "".join(block for block in blocks if block.startswith(_QMGR_LISTED[kind]))
            found[kind] = [
                status
                for status in parse_status(text, kind)
                if kind not in HOOK_KINDS or (status.get("type") == "pbs") == (kind == c.PBS_HOOK)
            ]
        if c.SCHED in found and not found[c.SCHED]:
            raise ClusterError(f"{self._server.hostname}: qmgr fails as root: {result.err}")
        return found

    def _read_contents(self, hooks: Iterable[tuple[int, str]]) -> Contents:
        """Export the hooks. PBS's own have only a configuration to show."""
        return {
            (kind, name): {
                content: self._connection.export(kind, name, content)
                for content in ((SCRIPT, CONFIG) if kind == c.HOOK else (CONFIG,))
            }
            for kind, name in hooks
        }

    def snapshot(self) -> tuple[Settings, Contents]:
        """Return the objects, and the hooks' contents."""
        settings = self.read()
        for name in settings[c.SCHED]:
            self._server.scheduler(name).refresh()
        hooks = [(kind, name) for kind in HOOK_KINDS for name in settings[kind]]
        return settings, self._read_contents(hooks)

    def learn_defaults(self, kept: Iterable[int] = ()) -> Settings:
        """Unset everything, as only PBS knows what its defaults are; return what that leaves.

        Nodes, and objects of the ``kept`` kinds, are left alone.
        """
        found = self.read()
        licensing = {k: v for k, v in found[c.SERVER][""].items() if k in _LICENSING}
        cgroups = found[c.HOOK].get(CGROUPS)
        bare: Settings = {
            c.RSC: {},
            c.QUEUE: {"workq": _WORKQ},
            c.SCHED: {"default": {}},
            c.SERVER: {"": licensing | admins(self._server)},
            c.PBS_HOOK: {id: on | _OFF[c.HOOK] for id, on in found[c.PBS_HOOK].items()},
            c.HOOK: {CGROUPS: cgroups | _OFF[c.HOOK]} if cgroups else {},
        }
        if cray.serves_one(self._server):
            bare[c.SERVER][""] |= cray.SERVER_DEFAULTS
        bare |= {kind: found[kind] for kind in kept if kind != c.NODE}
        self._prepare(found, bare)
        self._connection.qmgr(plan(found, bare))
        self._connection.qmgr(
            [
                "set server flatuid=True,default_queue=workq",
                "set sched default opt_backfill_fuzzy=off",
            ]
        )
        left = self.read([c.SERVER, c.SCHED])
        bare[c.SERVER] = {"": fixed_defaults(c.SERVER) | left[c.SERVER][""]}
        bare[c.SCHED] = bare[c.SCHED] | {"default": left[c.SCHED]["default"]}
        return bare

    def _prepare(self, found: Settings, wanted: Settings) -> None:
        """End the schedulers that are to go, and note whether any resource is."""
        server = self._server
        for name in {*found[c.SCHED], *server.schedulers} - set(wanted[c.SCHED]):
            server.scheduler(name).refresh()
            server.schedulers.pop(name).discard()
        server.changes.had_resources |= found[c.RSC] != wanted[c.RSC]

    def apply(self, wanted: Settings) -> None:
        """Make the objects as ``wanted``; raise ``ClusterError`` if PBS won't.

        Nodes are only stripped: ``Nodes.apply`` does the rest.
        """
        found = self.read()
        self._prepare(found, wanted)
        deletions = [
            Delivery(self._server, f"{name}.HK")
            for name, hook in found[c.HOOK].items()
            if runs_on_moms(hook) and name not in wanted[c.HOOK]
        ]
        if c.NODE in wanted:
            Nodes(self._server).strip(found[c.NODE], wanted[c.NODE])
        rest = {kind: objects for kind, objects in wanted.items() if kind != c.NODE}
        for _ in range(_PASSES):
            if not (steps := plan(found, rest)):
                break
            errors = " ".join(self._connection.qmgr(steps).err[:4])
            found = self.read(rest)
        if steps and (steps := plan(found, rest)):
            raise ClusterError(f"{self._server.hostname}: cannot {steps[0]}: {errors}")
        for deletion in deletions:
            deletion.give_time()
        for name in wanted[c.SCHED].keys() - {"default"}:
            self._server.scheduler(name).refresh()

    def drop_used_workq(self) -> None:
        """Delete ``workq`` if it has run a job or had nodes: nothing else makes it forget them."""
        names = [name for queue in self._connection.look(c.QUEUE, "workq") for name in queue]
        if any(name.startswith(("resources_assigned", "hasnodes")) for name in names):
            self._connection.qmgr(["unset server default_queue", "delete queue workq"])

    def apply_contents(self, wanted: Contents) -> None:
        """Import the scripts and configurations that differ."""
        for (kind, name), contents in self._read_contents(wanted).items():
            for content, text in wanted[kind, name].items():
                if text != contents[content]:
                    self.import_file(kind, name, content, encode(text))

    def import_file(self, kind: int, hook: str, content_type: str, data: bytes) -> None:
        """Give a hook its script or its configuration. Raises ``ClusterError``."""
        words = f"import {c.PBS_OBJ_MAP[kind]} {hook} {content_type}"
        argv = ["qmgr", "-c", f"{words} base64 -" if data else f"{words} default /dev/null"]
        done = self._connection.local.run(argv, ROOT, stdin=base64.encodebytes(data))
        if done.rc:
            raise ClusterError(f"{self._server.hostname}: cannot {words}: {' '.join(done.err)}")
