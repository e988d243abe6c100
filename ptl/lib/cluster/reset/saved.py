"""A daemon's configuration, or a whole cluster's, as JSON; and putting it back."""

import json
from collections.abc import Mapping
from typing import Any

from ptl.lib.cluster.process.daemon import Daemon
from ptl.lib.cluster.process.daemons import Daemons
from ptl.lib.cluster.process.scheduler import DEFAULT
from ptl.lib.cluster.process.server import ServerDaemon
from ptl.lib.cluster.reset import files
from ptl.lib.cluster.reset.conf import apply_conf
from ptl.lib.cluster.reset.nodes import Nodes
from ptl.lib.cluster.reset.objects import Contents, Objects
from ptl.lib.cluster.reset.settings import KINDS, Settings
from ptl.lib.core import constants as c
from ptl.lib.core.errors import ClusterError

FORMAT = "ptl-configuration"
VERSION = 1


def save_daemon(daemon: Daemon) -> dict[str, Any]:
    """Return a server's objects, or another daemon's files."""
    if not isinstance(daemon, ServerDaemon):
        return {"files": files.as_saved(files.read(daemon))}
    settings, contents = Objects(daemon).snapshot()
    return {
        "settings": {c.PBS_OBJ_MAP[kind]: settings[kind] for kind in KINDS},
        "hooks": {f"{c.PBS_OBJ_MAP[kind]} {name}": text for (kind, name), text in contents.items()},
    }


def restore_daemon(daemon: Daemon, saved: Mapping[str, Any]) -> None:
    """Put back what ``save_daemon`` returned."""
    if not isinstance(daemon, ServerDaemon):
        return files.apply(daemon, files.from_saved(saved["files"]))
    settings, contents = _unpacked(saved)
    Objects(daemon).apply(settings)
    Objects(daemon).apply_contents(contents)
    Nodes(daemon).apply(settings[c.NODE])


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
            self._confs: dict[str, dict[str, str]] = dict(whole["pbs.conf"])
            self._servers = {key: _unpacked(saved) for key, saved in whole["servers"].items()}
            self._files = {key: files.from_saved(saved) for key, saved in whole["files"].items()}
        except KeyError as error:
            raise ValueError(f"not a configuration that PTL saved: it lacks {error}") from None
        except (ValueError, TypeError, AttributeError) as error:
            raise ValueError(f"not a configuration that this PTL can read: {error}") from None

    def _setup(self, daemon: Daemon) -> files.Setup | None:
        return self._files.get(f"{daemon.label} {_place(daemon)}")

    def restore(self, daemons: Daemons) -> None:
        """Make the cluster as it was. No job is deleted: one that is in the way is an error."""
        if absent := [key for key in self._servers if key not in daemons.servers]:
            raise ClusterError(f"the configuration is of server {absent[0]}, which is not in use")
        for group in daemons.by_installation().values():
            if conf := self._confs.get(_place(group[0])):
                apply_conf(daemons, group, conf)
        daemons.wake_servers()
        for key, (settings, contents) in self._servers.items():
            server = daemons.servers[key]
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
