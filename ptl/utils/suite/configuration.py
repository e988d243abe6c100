"""A cluster's whole configuration as JSON text, and putting it back."""

import json

from ptl.lib.core import constants as c
from ptl.lib.core.errors import ClusterError
from ptl.lib.daemons.server_setup import unpacked
from ptl.lib.daemons.service import PBSService, Setup
from ptl.lib.formats.text import encode
from ptl.lib.hosts.base import File
from ptl.utils.suite.cluster import Daemons, at_once
from ptl.utils.suite.reset import apply_conf, wake

FORMAT = "ptl-configuration"
VERSION = 1


def _key(daemon: PBSService) -> str:
    name = getattr(daemon, "sc_name", "")
    return f"{daemon._kind}{f' {name}' if name else ''} {daemon.shortname}@{daemon.pbs_conf_file}"


def save(daemons: Daemons, hosts: dict[str, str]) -> str:
    """Return the configuration. ``hosts`` are the ``-p`` pairs that name the cluster."""
    servers = {key: server._to_saved() for key, server in daemons.servers.items()}
    others = [daemon for daemon in daemons.every() if daemon._kind != "server"]
    files = {_key(daemon): daemon._to_saved()["files"] for daemon in others}
    confs = {
        f"{group[0].shortname}@{path}": host.read_conf(path)
        for (host, path), group in daemons.by_installation().items()
    }
    whole = {"format": FORMAT, "version": VERSION, "hosts": hosts}
    return json.dumps(whole | {"pbs.conf": confs, "servers": servers, "files": files}, indent=1)


class Saved:
    """A saved configuration, read and checked before anything is changed."""

    def __init__(self, text: str) -> None:
        try:
            whole = json.loads(text.removeprefix("\ufeff"))
            if whole["format"] != FORMAT or whole["version"] != VERSION:
                raise ValueError(f"it is {whole['format']} version {whole['version']}")
            self.hosts: dict[str, str] = dict(whole["hosts"])
            self.confs: dict[str, dict[str, str]] = dict(whole["pbs.conf"])
            self.servers = {key: unpacked(saved) for key, saved in whole["servers"].items()}
            self.files: dict[str, Setup] = {
                key: {path: File(encode(f["text"]), int(f["mode"])) for path, f in files.items()}
                for key, files in whole["files"].items()
            }
        except KeyError as error:
            raise ValueError(f"not a configuration that PTL saved: it lacks {error}") from None
        except (ValueError, TypeError, AttributeError) as error:
            raise ValueError(f"not a configuration that this PTL can read: {error}") from None

    def restore(self, daemons: Daemons) -> None:
        """Make the cluster as it was. No job is deleted: one that is in the way is an error."""
        if absent := [key for key in self.servers if key not in daemons.servers]:
            raise ClusterError(f"the configuration is of server {absent[0]}, which is not in use")
        for (_, path), group in daemons.by_installation().items():
            if conf := self.confs.get(f"{group[0].shortname}@{path}"):
                apply_conf(group, conf)
        at_once(wake, [*daemons.comms.values(), *daemons.servers.values()])
        for key, (settings, contents) in self.servers.items():
            server = daemons.servers[key]
            server._apply_settings(settings)
            server._apply_contents(contents, every=True)
            server._mirror_schedulers(settings)
            for name, scheduler in server.schedulers.items():
                if name != "default" and self.files.get(_key(scheduler)):
                    scheduler.create_scheduler()
        for daemon in daemons.every():
            if self.files.get(_key(daemon)):
                daemon._apply_setup(self.files[_key(daemon)])
        for key, (settings, _) in self.servers.items():
            daemons.servers[key]._apply_nodes(settings[c.NODE])
