"""Bringing the server's objects to a known state, changing only what differs."""

import base64
import re
from collections.abc import Iterable, Mapping
from typing import Any

from ptl.lib.cluster.reset.settings import KINDS, Settings, creation, plan, settable
from ptl.lib.core import constants as c
from ptl.lib.core import ifl
from ptl.lib.core.attributes import fixed_defaults
from ptl.lib.core.errors import ClusterError, PbsStatusError
from ptl.lib.core.users import MGR_USER, OPER_USER
from ptl.lib.core.waiting import wait_until
from ptl.lib.daemons.client import HOOK_KINDS, is_gone
from ptl.lib.daemons.instances import short
from ptl.lib.daemons.server_base import NCPUS
from ptl.lib.daemons.server_hooks import CONFIG, SCRIPT, ServerHooks, runs_on_moms
from ptl.lib.formats.commands import directive
from ptl.lib.formats.status import Status, parse_status
from ptl.lib.formats.text import decode, encode
from ptl.lib.hosts.base import ROOT

#: Each hook's script and configuration: by the hook's kind and name, then by content type.
Contents = dict[tuple[int, str], dict[str, str]]

#: The site hook that comes with PBS. It stays, disabled.
_CGROUPS = "pbs_cgroups"
_WORKQ = {"queue_type": "Execution", "enabled": "True", "started": "True"}
#: The server attributes that a site needs in order to run at all.
_LICENSING = ("pbs_license_info", "pbs_license_file_location")
_QMGR_LISTED = {c.SCHED: "Sched", c.RSC: "Resource", c.HOOK: "Hook", c.PBS_HOOK: "Hook"}
_DELETE_NODES = "delete node @default"
#: The attributes whose effects only go with the node.
_NODE_FOR_LIFE = ("state", "Mom", "Port", "sharing", "vnode_pool", "current_aoe")
#: The server takes quadratic time to shrink a node's list of slots; deleting one is linear.
_FEW_CPUS = 2000
_PASSES = 3
_NODES_SECONDS = 60


def unpacked(saved: Mapping[str, Any]) -> tuple[Settings, Contents]:
    """Return the settings and the hooks' contents in a server's saved configuration."""
    kinds = {c.PBS_OBJ_MAP[kind]: kind for kind in KINDS}
    settings = {kind: dict(saved["settings"][word]) for word, kind in kinds.items()}
    hooks = ((*hook.split(" ", 1), contents) for hook, contents in saved["hooks"].items())
    return settings, {(kinds[word], name): contents for word, name, contents in hooks}


class ServerSetup(ServerHooks):
    """``revert_to_defaults``, and the same for any saved state."""

    #: What a reset leads to, once it is known.
    _wanted: Settings | None = None
    _wanted_contents: Contents | None = None
    #: Whether the MoMs may have learnt of resources that the next test does not begin with.
    _had_resources = False

    def _read_settings(self, kinds: Iterable[int] = KINDS) -> Settings:
        kinds = list(kinds)
        listings = {kind: self._see_all(kind) for kind in kinds if kind not in _QMGR_LISTED}
        if listed := [kind for kind in kinds if kind in _QMGR_LISTED]:
            listings |= self._list_as_root(listed)
        return {
            kind: {"" if kind == c.SERVER else s["id"]: settable(kind, s) for s in objects}
            for kind, objects in listings.items()
        }

    def _after_directive(self, cmd: int, kind: int, names: list[str], ids: list[str]) -> None:
        self._had_resources |= kind == c.RSC and cmd != ifl.MGR_CMD_LIST
        super()._after_directive(cmd, kind, names, ids)

    def _see_all(self, kind: int) -> list[Status]:
        """List as root on the server's host: anyone else may be shown only some attributes."""
        try:
            return self._local.status(kind, user=ROOT)
        except PbsStatusError as error:
            if is_gone(error):
                return []
            raise

    def _list_as_root(self, kinds: list[int]) -> dict[int, list[Status]]:
        """List several kinds with one command."""
        self._qmgr([directive(ifl.MGR_CMD_LIST, kind) for kind in kinds])
        blocks = re.split(r"(?m)^(?=(?:Sched|Resource|Hook) \S)", decode(self._local.last.stdout))
        found: dict[int, list[Status]] = {}
        for kind in kinds:
            text = "".join(block for block in blocks if block.startswith(_QMGR_LISTED[kind]))
            found[kind] = [
                status
                for status in parse_status(text, kind)
                if kind not in HOOK_KINDS or (status.get("type") == "pbs") == (kind == c.PBS_HOOK)
            ]
        if c.SCHED in found and not found[c.SCHED]:
            raise ClusterError(f"{self.hostname}: qmgr fails as root: {self._local.last.err}")
        return found

    def _read_contents(self, hooks: Iterable[tuple[int, str]]) -> Contents:
        """Export the hooks. PBS's own have only a configuration to show."""
        return {
            (kind, name): {
                content: self._export(c.PBS_OBJ_MAP[kind], name, content)
                for content in ((SCRIPT, CONFIG) if kind == c.HOOK else (CONFIG,))
            }
            for kind, name in hooks
        }

    def _test_admins(self) -> Status:
        managers = sorted({f"{MGR_USER}@*", f"{self.current_user}@*"})
        return {"managers": ",".join(managers), "operators": f"{OPER_USER}@*"}

    def _learn_defaults(self, kept: Iterable[int] = ()) -> Settings:
        """Unset everything, as only PBS knows what its defaults are; return what that leaves.

        Nodes, and objects of the ``kept`` kinds, are left alone.
        """
        found = self._read_settings()
        licensing = {k: v for k, v in found[c.SERVER][""].items() if k in _LICENSING}
        cgroups = found[c.HOOK].get(_CGROUPS)
        bare: Settings = {
            c.RSC: {},
            c.QUEUE: {"workq": _WORKQ},
            c.SCHED: {"default": {}},
            c.SERVER: {"": licensing | self._test_admins()},
            c.PBS_HOOK: {id: on | {"enabled": "false"} for id, on in found[c.PBS_HOOK].items()},
            c.HOOK: {_CGROUPS: cgroups | {"enabled": "false"}} if cgroups else {},
        }
        bare |= {kind: found[kind] for kind in kept if kind != c.NODE}
        self._discard_schedulers(found, bare)
        self._had_resources |= found[c.RSC] != bare[c.RSC]
        self._qmgr(plan(found, bare))
        self._qmgr(
            [
                "set server flatuid=True,default_queue=workq",
                "set sched default opt_backfill_fuzzy=off",
            ]
        )
        left = self._read_settings([c.SERVER, c.SCHED])
        bare[c.SERVER] = {"": fixed_defaults(c.SERVER) | left[c.SERVER][""]}
        bare[c.SCHED] = bare[c.SCHED] | {"default": left[c.SCHED]["default"]}
        return bare

    def _discard_schedulers(self, found: Settings, wanted: Settings) -> None:
        for name in set(found[c.SCHED]) - set(wanted.get(c.SCHED, found[c.SCHED])):
            scheduler = self._mirror(c.SCHED, name, create=True)
            scheduler._refresh()
            scheduler._discard()
            del self.schedulers[name]

    def _apply_settings(self, wanted: Settings) -> None:
        """Make the server's objects as ``wanted``; raise ``ClusterError`` if PBS won't."""
        found = self._read_settings()
        self._discard_schedulers(found, wanted)
        self._had_resources |= found[c.RSC] != wanted.get(c.RSC, found[c.RSC])
        stale = [
            name
            for name, hook in found[c.HOOK].items()
            if runs_on_moms(hook) and name not in wanted.get(c.HOOK, found[c.HOOK])
        ]
        seen = len(self._log.fresh()) if stale else 0
        nodes = wanted.get(c.NODE)
        errors: list[str] = []
        if nodes is not None:
            errors += self._qmgr(self._node_steps(found[c.NODE], nodes))
        rest = {kind: objects for kind, objects in wanted.items() if kind != c.NODE}
        for _ in range(_PASSES):
            if not (steps := plan(found, rest)):
                break
            errors = self._qmgr(steps)
            found = self._read_settings(rest)
        else:
            if steps := plan(found, rest):
                raise ClusterError(f"{self.hostname}: cannot {steps[0]}: {' '.join(errors[:4])}")
        for name in stale:
            self._moms_lacking(f"successfully deleted hook file {name}.HK", seen, 3)

    def _drop_used_workq(self) -> None:
        """Delete ``workq`` if it has run a job: nothing else clears its ``resources_assigned``."""
        names = [name for queue in self._look(c.QUEUE, "workq") for name in queue]
        if any(name.startswith("resources_assigned") for name in names):
            self._qmgr(["unset server default_queue", "delete queue workq"])

    def _node_steps(self, found: Mapping[str, Status], wanted: Mapping[str, Status]) -> list[str]:
        """Return the directives that take off nodes what a test put there.

        Unsetting, unlike setting, gives a resource back to the MoM to report.
        """
        if list(found) != list(wanted):
            return [_DELETE_NODES] if found else []
        touched = {(id, name) for kind, id, name in self._touched if kind == c.NODE}
        touched |= {
            (id, name)
            for id, attrs in found.items()
            for name, value in attrs.items()
            if wanted[id].get(name) != value
        }
        if self._most_cpus > _FEW_CPUS or any(name in _NODE_FOR_LIFE for _, name in touched):
            return [_DELETE_NODES]
        steps = []
        for id, name in sorted(touched):
            if name == NCPUS and name in wanted.get(id, ()):
                # Only setting resizes the node's list of slots, which decides when it is busy.
                steps.append(directive(ifl.MGR_CMD_SET, c.NODE, {name: wanted[id][name]}, id))
            if name in found.get(id, ()):
                steps.append(directive(ifl.MGR_CMD_UNSET, c.NODE, name, id))
        return steps

    def _await_nodes(self, ids: Iterable[str]) -> None:
        """Wait until the server has heard from the MoMs of these nodes."""

        def silent() -> list[str]:
            states = {node["id"]: node["state"] for node in self._look(c.NODE, names=["state"])}
            late = [id for id in ids if re.search("down|unknown|stale", states.get(id, "unknown"))]
            for mom in self.moms.values() if late else ():
                mom._nudge()
            return late

        if not wait_until(lambda: not silent(), _NODES_SECONDS):
            raise ClusterError(f"{self.hostname} does not hear from node {', '.join(silent()[:5])}")

    def _create_nodes(self, nodes: Mapping[str, Status]) -> None:
        """Make each MoM's first node. The MoM then reports its other vnodes."""
        first: dict[tuple[str, str], str] = {}
        for id, attrs in nodes.items():
            first.setdefault((attrs.get("Mom", id), attrs.get("Port", "")), id)
        errors = self._qmgr([creation(c.NODE, id, nodes[id]) for id in first.values()])
        if errors:
            raise ClusterError(f"{self.hostname}: cannot create the nodes: {' '.join(errors[:4])}")
        self._await_nodes(nodes)

    def _apply_nodes(self, wanted: Mapping[str, Status]) -> None:
        """Finish what ``_apply_settings`` began, now that the MoMs have their files back."""
        found = self._read_settings([c.NODE])
        if list(found[c.NODE]) != list(wanted):
            self._qmgr([_DELETE_NODES] if found[c.NODE] else [])
            self._create_nodes(wanted)
            found = self._read_settings([c.NODE])
        self._qmgr(plan(found, {c.NODE: dict(wanted)}))
        self._await_nodes(wanted)
        self._touched = {entry for entry in self._touched if entry[0] != c.NODE}
        self._most_cpus = 0

    def _default_nodes(self) -> dict[str, Status]:
        """Make a plain node for each MoM, in place of all others, and return them."""
        self._qmgr([_DELETE_NODES] if self._look(c.NODE, names=["state"]) else [])
        own = [m for m in self.moms.values() if short(m.pbs_server_name) == self.shortname]
        self._create_nodes(
            {mom.shortname: mom._node_attributes(mom.shortname) or {} for mom in own}
        )
        return self._read_settings([c.NODE])[c.NODE]

    def _apply_contents(self, wanted: Contents, every: bool) -> None:
        """Import the scripts and configurations that differ: of touched hooks, or of ``every``."""
        touched = {(kind, name) for kind, name, _ in self._touched if kind in HOOK_KINDS}
        hooks = [hook for hook in wanted if every or hook in touched]
        for (kind, name), contents in self._read_contents(hooks).items():
            for content, text in wanted[kind, name].items():
                if text != contents[content]:
                    self._import_exactly(c.PBS_OBJ_MAP[kind], name, content, text)
        self._touched = {entry for entry in self._touched if entry[0] not in HOOK_KINDS}

    def _import_exactly(self, word: str, name: str, content: str, text: str) -> None:
        if text:
            argv = ["qmgr", "-c", f"import {word} {name} {content} base64 -"]
            self._local.request(argv, None, user=ROOT, stdin=base64.encodebytes(encode(text)))
        else:
            self._qmgr([f"import {word} {name} {content} default /dev/null"])

    def _to_saved(self) -> dict[str, Any]:
        settings = self._read_settings()
        self._mirror_schedulers(settings)
        hooks = [(kind, name) for kind in HOOK_KINDS for name in settings[kind]]
        return {
            "settings": {c.PBS_OBJ_MAP[kind]: settings[kind] for kind in KINDS},
            "hooks": {
                f"{c.PBS_OBJ_MAP[kind]} {name}": contents
                for (kind, name), contents in self._read_contents(hooks).items()
            },
        }

    def _from_saved(self, kept: Mapping[str, Any]) -> None:
        settings, contents = unpacked(kept)
        self._apply_settings(settings)
        self._apply_contents(contents, every=True)
        self._mirror_schedulers(settings)
        self._apply_nodes(settings[c.NODE])

    def _mirror_schedulers(self, settings: Settings) -> None:
        for name in settings[c.SCHED]:
            self._mirror(c.SCHED, name, create=True)._refresh()

    def revert_to_defaults(
        self,
        reverthooks: bool = True,
        revertqueues: bool = True,
        revertresources: bool = True,
        delhooks: bool = True,
        delqueues: bool = True,
        delscheds: bool = True,
        delnodes: bool = True,
        server_stat: Any = None,
    ) -> bool:
        """Delete all jobs, reservations and nodes, and put back the default settings.

        A false ``del...`` keeps those objects; ``reverthooks`` and ``revertqueues`` then disable
        the kept ones. ``server_stat`` is not needed: the server is asked.
        """
        self.cleanup_jobs_and_reservations()
        wishes = {c.HOOK: delhooks, c.QUEUE: delqueues, c.SCHED: delscheds, c.RSC: revertresources}
        kept = [kind for kind, wish in wishes.items() if not wish]
        if delnodes:
            self._qmgr([_DELETE_NODES] if self._look(c.NODE, names=["state"]) else [])
        wanted = self._learn_defaults(kept)
        for name, hook in wanted[c.HOOK].items() if reverthooks else ():
            wanted[c.HOOK][name] = hook | {"enabled": "false"}
        for name, queue in wanted[c.QUEUE].items() if revertqueues else ():
            if name != "workq":
                wanted[c.QUEUE][name] = queue | {"enabled": "False", "started": "False"}
        self._apply_settings(wanted)
        self.status(c.SERVER)
        return True
