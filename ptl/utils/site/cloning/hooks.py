"""A site's hooks. One that cannot work in the clone is made, but is disabled."""

import json
import re
from importlib import resources

from ptl.lib.cluster.client.connection import CONFIG, SCRIPT
from ptl.lib.cluster.process.server import ServerDaemon
from ptl.lib.cluster.reset.objects import CGROUPS, Objects
from ptl.lib.core import constants as c
from ptl.lib.core.errors import ClusterError
from ptl.lib.formats.text import decode
from ptl.lib.hosts.base import ROOT
from ptl.utils.site.model import Hook, Site


def _enabled(hook: Hook) -> bool:
    return hook.attributes.get("enabled", "true").lower() not in ("false", "f", "n", "0")


def _examined(server: ServerDaemon, scripts: dict[str, str]) -> dict[str, dict[str, list[str]]]:
    """Have PBS's own Python read the scripts. It runs none of them."""
    if not scripts:
        return {}
    program = resources.files(__package__).joinpath("hook_needs.py").read_text()
    argv = ["pbs_python", "-c", program]
    done = server.connection.local.run(argv, ROOT, stdin=json.dumps(scripts).encode(), cwd="/")
    if done.rc:
        raise ClusterError(f"pbs_python cannot read the site's hooks: {' '.join(done.err[-3:])}")
    return dict(json.loads(done.stdout))


def _obstacle(name: str, hook: Hook, isolated: bool) -> str:
    if hook.builtin or name == CGROUPS:
        return "it needs the site's machines"
    if hook.script is None:
        return "its script was not captured"
    if not isolated:
        return "from these hosts it could reach the site"
    if "exechost_" in hook.attributes.get("event", "") and re.search(b"vnode_list", hook.script):
        return "it would describe the clone's machine as one of the site's nodes"
    return ""


def adapt(server: ServerDaemon, site: Site, isolated: bool) -> None:
    """Disable the hooks that would fail, or reach out."""
    live = {name: hook for name, hook in site.hooks.items() if _enabled(hook)}
    obstacles = {name: _obstacle(name, hook, isolated) for name, hook in live.items()}
    scripts = {name: decode(live[name].script or b"") for name in live if not obstacles[name]}
    for name, needs in _examined(server, scripts).items():
        obstacles[name] = "; ".join(needs["obstacles"])
        if needs["paths"] and not obstacles[name]:
            missing = ", ".join(needs["paths"][:5])
            site.omit(f"hook {name}", f"it is enabled, but names files that are absent: {missing}")
    for name in filter(obstacles.get, obstacles):
        live[name].attributes["enabled"] = "false"
        site.omit(f"hook {name}", f"disabled, since {obstacles[name]}")


def fill(server: ServerDaemon, site: Site) -> None:
    """Give the hooks their scripts and configurations."""
    for name, hook in site.hooks.items():
        kind = c.PBS_HOOK if hook.builtin else c.HOOK
        for content, data in (
            (SCRIPT, None if hook.builtin else hook.script),
            (CONFIG, hook.config),
        ):
            try:
                if data:
                    Objects(server).import_file(kind, name, content, data)
            except ClusterError as error:
                site.omit(f"hook {name} {content}", str(error).partition(f"{content}: ")[2])
