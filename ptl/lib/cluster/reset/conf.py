"""What ``pbs.conf`` holds after a reset, and putting it back."""

from collections.abc import Mapping

from ptl.lib.cluster.process.daemon import START_SETTINGS, Daemon
from ptl.lib.cluster.process.daemons import Daemons
from ptl.lib.cluster.process.mom import MomDaemon
from ptl.lib.formats.config.pbs_conf import format_conf
from ptl.lib.formats.text import encode
from ptl.lib.hosts.base import ROOT

#: The ``pbs.conf`` settings that say where PBS is and how its hosts reach each other.
_SITE_SETTINGS = (
    "PBS_AUTH_METHOD",
    "PBS_DAEMON_SERVICE_USER",
    "PBS_DATA_SERVICE",
    "PBS_ENCRYPT_METHOD",
    "PBS_ENVIRONMENT",
    "PBS_EXEC",
    "PBS_HOME",
    "PBS_LEAF_NAME",
    "PBS_MOM_HOME",
    "PBS_PRIMARY",
    "PBS_PUBLIC_HOST_NAME",
    "PBS_RCP",
    "PBS_SCP",
    "PBS_SECONDARY",
    "PBS_SERVER",
    "PBS_SUPPORTED_AUTH_METHODS",
    "PBS_TMPDIR",
)


def _is_of_site(name: str) -> bool:
    return not name.startswith("PBS_") or name.startswith(_SITE_SETTINGS) or name.endswith("_PORT")


def carried_over(saved: Mapping[str, str], found: Mapping[str, str]) -> dict[str, str]:
    """Return another host's ``pbs.conf``, with this one's place and part in its cluster."""

    def stays(name: str) -> bool:
        return _is_of_site(name) or name in START_SETTINGS.values() or name.endswith("_ROUTERS")

    own = {name: value for name, value in found.items() if stays(name)}
    return own | {name: value for name, value in saved.items() if not stays(name)}


def default_conf(found: Mapping[str, str], kinds: set[str], hub: str) -> dict[str, str]:
    """Return the ``pbs.conf`` of a host that runs these kinds of daemon.

    ``hub`` is the host of the comm that all other comms connect to.
    """
    conf = {name: value for name, value in found.items() if _is_of_site(name)}
    conf |= {name: str(int(kind in kinds)) for kind, name in START_SETTINGS.items()}
    if "comm" in kinds and hub:
        conf["PBS_COMM_ROUTERS"] = hub
    return conf | {"PBS_CORE_LIMIT": "unlimited", "PBS_LOG_HIGHRES_TIMESTAMP": "1"}


def apply_conf(daemons: Daemons, group: list[Daemon], wanted: Mapping[str, str]) -> None:
    """Put back the ``pbs.conf`` that a group shares, and stop the daemons that must reread it."""
    first, kinds = group[0], {daemon.kind for daemon in group}
    found = first.host.read_conf(first.conf_file)
    if changed := {name for name in {*found, *wanted} if found.get(name) != wanted.get(name)}:
        strays = [
            daemons.get(each, first.hostname, first.conf_file)
            for each in (MomDaemon, Daemon)
            if each.kind not in kinds and wanted.get(START_SETTINGS[each.kind]) != "1"
        ]
        rereading = reversed(group) if changed - {*START_SETTINGS.values()} else ()
        for daemon in [*strays, *rereading]:
            daemon.load_conf(found)
            daemon.stop()
        first.host.write(first.conf_file, encode(format_conf(wanted)), user=ROOT)
    for daemon in group:
        daemon.load_conf(wanted)
