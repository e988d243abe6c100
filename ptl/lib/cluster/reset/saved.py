"""A daemon's configuration, or a whole cluster's, as JSON; and putting it back."""

import json
import posixpath
import re
from collections.abc import Mapping
from typing import Any

from ptl.lib.cluster.process.daemon import Daemon
from ptl.lib.cluster.process.daemons import Daemons
from ptl.lib.cluster.process.scheduler import DEFAULT
from ptl.lib.cluster.process.server import ServerDaemon
from ptl.lib.cluster.reset import files
from ptl.lib.cluster.reset.conf import apply_conf, carried_over
from ptl.lib.cluster.reset.moved import keep_shipped_hooks, moved, pair_hosts
from ptl.lib.cluster.reset.nodes import Nodes
from ptl.lib.cluster.reset.objects import Contents, Objects
from ptl.lib.cluster.reset.settings import KINDS, Settings
from ptl.lib.core import constants as c
from ptl.lib.core.errors import ClusterError
from ptl.lib.core.hostnames import short_name
from ptl.lib.formats.config.saved import fetch

FORMAT = "ptl-configuration"
VERSION = 1
_NAME = re.compile(r"(?P<kind>\w+) (?P<host>[^@]+)@(?P<home>.*)/(?P<priv>[^/]+)")


def saved_name(daemon: Daemon) -> str:
    """Return a daemon's key in a file that several may share."""
    return f"{daemon.kind} {daemon.shortname}@{daemon.priv_dir}"


def save_daemon(daemon: Daemon) -> dict[str, Any]:
    """Return a server's objects, or another daemon's files."""
    if not isinstance(daemon, ServerDaemon):
        return {"files": files.as_saved(files.read(daemon))}
    settings, contents = Objects(daemon).snapshot()
    return {
        "settings": {c.PBS_OBJ_MAP[kind]: settings[kind] for kind in KINDS},
        "hooks": {f"{c.PBS_OBJ_MAP[kind]} {name}": text for (kind, name), text in contents.items()},
    }


def restore_daemon(daemon: Daemon, saved: Mapping[str, Any], foreign: bool = False) -> None:
    """Put back what ``save_daemon`` returned, which if ``foreign`` was on another cluster."""
    if not isinstance(daemon, ServerDaemon):
        return files.apply(daemon, files.from_saved(saved["files"]))
    settings, contents = _unpacked(saved)
    if foreign:
        keep_shipped_hooks(daemon, settings, contents)
    Objects(daemon).apply(settings)
    Objects(daemon).apply_contents(contents)
    Nodes(daemon).apply(settings[c.NODE])


def load_daemon(daemons: Daemons, daemon: Daemon, path: str) -> None:
    """Load a daemon's configuration from a file, or else its counterpart's in another cluster."""
    own, (home, priv) = saved_name(daemon), posixpath.split(daemon.priv_dir)
    moms = [mom.shortname for mom in daemons.moms.values()]

    def choose(keys: list[str]) -> str:
        if {own, *map(saved_name, daemons.every())} & set(keys):
            return own
        names = list(filter(None, map(_NAME.fullmatch, keys)))
        alike = {m["host"]: m[0] for m in names if (m["kind"], m["priv"]) == (daemon.kind, priv)}
        if daemon.kind == "mom":
            servers = (m["host"] for m in names if m["kind"] == "server")
            fixed = dict(zip(servers, [short_name(daemon.server_name)], strict=False))
            pairs = pair_hosts(alike, moms or [daemon.shortname], fixed)
            return next((alike[old] for old in alike if pairs[old] == daemon.shortname), own)
        return alike.get(daemon.shortname) or (alike.popitem()[1] if len(alike) == 1 else own)

    key, saved = fetch(path, choose)
    if key != own and (old := _NAME.fullmatch(key)):
        hosts = pair_hosts(_moms_of(saved), moms, {old["host"]: daemon.shortname})
        saved = moved(saved, {old["home"]: home}, hosts)
    restore_daemon(daemon, saved, foreign=key != own)


def _moms_of(saved: Mapping[str, Any]) -> list[str]:
    nodes = saved.get("settings", {}).get(c.PBS_OBJ_MAP[c.NODE], {})
    named = (host for id, node in nodes.items() for host in node.get("Mom", id).split(","))
    return list(dict.fromkeys(map(short_name, named)))


def _unpacked(saved: Mapping[str, Any]) -> tuple[Settings, Contents]:
    kinds = {c.PBS_OBJ_MAP[kind]: kind for kind in KINDS}
    settings = {kind: dict(saved["settings"][word]) for word, kind in kinds.items()}
    hooks = ((*hook.split(" ", 1), contents) for hook, contents in saved["hooks"].items())
    return settings, {(kinds[word], name): contents for word, name, contents in hooks}


def _place(daemon: Daemon) -> str:
    return f"{daemon.shortname}@{daemon.conf_file}"


def save_cluster(daemons: Daemons, hosts: dict[str, str]) -> str:
    """Return the configuration. ``hosts`` are the ``-p`` pairs that name the cluster."""
    servers = {key: save_daemon(server) for key, server in daemons.servers.items()}
    others = [daemon for daemon in daemons.every() if daemon.kind != "server"]
    setups = {f"{each.label} {_place(each)}": save_daemon(each)["files"] for each in others}
    confs = {
        _place(group[0]): host.read_conf(path)
        for (host, path), group in daemons.by_installation().items()
    }
    whole = {"format": FORMAT, "version": VERSION, "hosts": hosts}
    return json.dumps(whole | {"pbs.conf": confs, "servers": servers, "files": setups}, indent=1)


class SavedCluster:
    """A saved configuration, read and checked before anything is changed."""

    def __init__(self, text: str) -> None:
        try:
            whole = json.loads(text.removeprefix("\ufeff"))
            if whole["format"] != FORMAT or whole["version"] != VERSION:
                raise ValueError(f"it is {whole['format']} version {whole['version']}")
            self.hosts: dict[str, str] = dict(whole["hosts"])
            self._whole = whole
            self._take(whole)
        except KeyError as error:
            raise ValueError(f"not a configuration that PTL saved: it lacks {error}") from None
        except (ValueError, TypeError, AttributeError) as error:
            raise ValueError(f"not a configuration that this PTL can read: {error}") from None

    def _take(self, whole: Mapping[str, Any]) -> None:
        self._confs: dict[str, dict[str, str]] = dict(whole["pbs.conf"])
        self._servers = {key: _unpacked(saved) for key, saved in whole["servers"].items()}
        self._files = {key: files.from_saved(saved) for key, saved in whole["files"].items()}

    def _move_to(self, daemons: Daemons) -> None:
        """Rewrite what was saved for the hosts and paths of another cluster."""
        here = {group[0].shortname: group[0] for group in daemons.by_installation().values()}
        there = {place.partition("@")[0]: place for place in self._confs}
        counts = len(self._servers), len(daemons.servers), len(self._confs) - len(there)
        if counts != (1, 1, 0) or len(here) < len(daemons.by_installation()):
            raise ValueError("it moves only between clusters with one server, and one PBS a host")
        [(name, saved)], [(key, server)] = self._whole["servers"].items(), daemons.servers.items()
        first = short_name(name.partition("@")[0])
        moms = [mom.shortname for mom in daemons.moms.values()]
        hosts = pair_hosts(_moms_of(saved), moms, {first: server.shortname})
        whole: dict[str, Any] = {"pbs.conf": {}, "servers": {}, "files": {}}
        for old in hosts.keys() & there.keys():
            daemon, conf = here[hosts[old]], self._confs[there[old]]
            paths = {conf[each]: daemon.conf[each] for each in ("PBS_HOME", "PBS_EXEC")}
            whole["pbs.conf"][_place(daemon)] = carried_over(conf, daemon.conf)
            for label, setup in self._whole["files"].items():
                if label.endswith(f" {there[old]}"):
                    label = label.removesuffix(there[old]) + _place(daemon)
                    whole["files"][label] = moved(setup, paths, hosts)
            if old == first:
                whole["servers"][key] = moved(saved, paths, hosts)
        self._take(whole)

    def _setup(self, daemon: Daemon) -> files.Setup | None:
        return self._files.get(f"{daemon.label} {_place(daemon)}")

    def restore(self, daemons: Daemons) -> None:
        """Make the cluster as it was. No job is deleted: one that is in the way is an error."""
        if foreign := not self._confs.keys() & set(map(_place, daemons.every())):
            self._move_to(daemons)
        if absent := [key for key in self._servers if key not in daemons.servers]:
            raise ClusterError(f"the configuration is of server {absent[0]}, which is not in use")
        for group in daemons.by_installation().values():
            if conf := self._confs.get(_place(group[0])):
                apply_conf(daemons, group, conf)
        daemons.wake_servers()
        for key, (settings, contents) in self._servers.items():
            server = daemons.servers[key]
            if foreign:
                keep_shipped_hooks(server, settings, contents)
            Objects(server).apply(settings)
            Objects(server).apply_contents(contents)
            for name, scheduler in server.schedulers.items():
                if name != DEFAULT and self._setup(scheduler):
                    files.create_folders(scheduler)
        for daemon in daemons.every():
            if setup := self._setup(daemon):
                files.apply(daemon, setup)
        for key, (settings, _) in self._servers.items():
            Nodes(daemons.servers[key]).apply(settings[c.NODE])
