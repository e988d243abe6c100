"""What a MoM reads when she starts or gets a HUP: her ``config`` and her vnode definitions."""

import os
import re
from pathlib import Path

from ptl.lib.core.hostnames import short_name
from ptl.sandbox import craysim
from ptl.sandbox.hooks.api.constants import SHARING
from ptl.sandbox.model import logs, schema
from ptl.sandbox.model.errors import Refusal, Unmodelled
from ptl.sandbox.model.objects import Attrs, Daemon
from ptl.sandbox.model.world import World
from ptl.sandbox.server.intake import request

MEMORY = "16777216kb"

#: Settings whose every value the sandbox already honours: all hosts trust one another and share
#: their files, usage is always fresh, and nobody but the MoM asks for it.
_MET = {
    *("$clienthost", "$min_check_poll", "$max_check_poll", "$restricted"),
    *("$restrict_user_maxsysid", "$vnodedef_additive", "$alps_client"),
}


def _lines(path: Path) -> list[str]:
    text = path.read_text("utf-8-sig", "surrogateescape") if path.exists() else ""
    return [line for raw in text.splitlines() if (line := raw.strip()) and line[0] != "#"]


def _hardware(world: World, mom: Daemon) -> dict[str, Attrs]:
    name = short_name(mom.host)
    sizes = {"resources_available.ncpus": str(world.shape.ncpus), "resources_available.mem": MEMORY}
    own = sizes | {"pcpus": str(world.shape.ncpus), "resources_available.arch": "linux"}
    if world.shape.platform != "craysim":
        return {name: own}
    vnodes = craysim.vnodes(mom.host, sizes)
    return vnodes | {name: own | vnodes[name]}


def _define(world: World, vnodes: dict[str, Attrs], line: str) -> None:
    name, _, setting = (part.strip() for part in line.partition(":"))
    key, _, value = (part.strip() for part in setting.partition("="))
    row = schema.attribute("node", key)
    if row.name == "resources_available":
        resource, value = request.resource_value(world, row.name, key.partition(".")[2], value)
        key = f"{row.name}.{resource}"
    elif row.name in ("Priority", "comment", "pcpus") or value in SHARING:
        key = row.name
    elif row.name != "pnames":
        raise Unmodelled(f"{row.name} in a vnode definition")
    vnodes.setdefault(name, {"resources_available.arch": "linux"})[key] = value


def load(world: World, mom: Daemon) -> None:
    """Read the MoM's files. Report each setting that is not modelled, and go on."""
    mom.log.mask, mom.shared_folders = logs.MOM_DEFAULT, []
    for line in _lines(Path(mom.priv, "config")):
        name, value = [*line.split(None, 1), ""][:2]
        if name == "$logevent":
            try:
                mom.log.mask = int(value, 0)
            except ValueError:
                mom.log.write(logs.ERROR, "Svr", "pbs_mom", f"parse_config, {line} failed")
        elif name == "$usecp" and (match := re.fullmatch(r"(\S+?):(\S+)\s+(\S+)", value)):
            mom.shared_folders.append((match[1], match[2], match[3]))
        elif name not in _MET:
            world.record(Unmodelled(f"the MoM setting {name}"))
    for script in ("prologue", "epilogue"):
        if os.path.exists(f"{mom.priv}/{script}"):
            world.record(Unmodelled(f"a MoM's {script} script"))
    mom.vnodes = _hardware(world, mom)
    cpus = world.shape.ncpus
    mom.log.write(logs.SYSTEM, "n/a", "initialize", f"pcpus={cpus}, OS reports {cpus} cpu(s)")
    for path in sorted(Path(mom.priv).glob("config.d/*")):
        for line in _lines(path):
            try:
                if not line.startswith("$configversion"):
                    _define(world, mom.vnodes, line)
            except Refusal as refusal:
                world.record(Unmodelled(f"a faulty vnode definition ({line}: {refusal})"))
                break
            except Unmodelled as gap:
                world.record(gap)
                break
