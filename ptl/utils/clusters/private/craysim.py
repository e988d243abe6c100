"""Private hosts that look like a Cray's login nodes. The MoMs are plain ones, with no ALPS."""

import getopt
import shlex
import subprocess
import sys
from pathlib import Path

from ptl.lib.core.constants import NODE
from ptl.lib.formats.config.sched_config import for_cray
from ptl.lib.formats.status import parse_status
from ptl.sandbox import craysim
from ptl.utils.clusters.private.installation import PBS_HOME

_CPUS = 4
_SIZES = {"resources_available.ncpus": str(_CPUS), "resources_available.mem": "16gb"}
#: On a Cray, PBS licenses only the vnodes that report a topology, and runs jobs on no other.
_TOPOLOGY = {"topology_info": "hwloc"}


def files(host: str, pbs_exec: str) -> dict[str, str]:
    """Return the text of each file to add to a host, by its path from the root."""
    definitions = (
        f"{vnode}: {name} = {value}\n"
        for vnode, attrs in craysim.vnodes(host, _SIZES).items()
        for name, value in (attrs | _TOPOLOGY).items()
    )
    run = [sys.executable, "-c", f"from {__name__} import apstat; apstat()", pbs_exec]
    # Like a MoM's own, definitions whose name begins with PBS outlast the reset.
    inventory = f"{PBS_HOME[1:]}/mom_priv/config.d/PBScraysim"
    policy = Path(pbs_exec, "etc", "pbs_sched_config").read_text(encoding="utf-8")
    return {
        f"{PBS_HOME[1:]}/sched_priv/sched_config": for_cray(policy),
        "etc/xthostname": "craysim\n",
        "usr/local/bin/aprun": f"#!/bin/sh\n{craysim.APRUN}",
        "opt/alps/tester/usr/bin/apstat": f'#!/bin/sh\nexec {shlex.join(run)} "$@"\n',
        inventory: "".join(["$configversion 2\n", *definitions]),
    }


def apstat() -> None:
    """Act as ``apstat``, given ``PBS_EXEC`` first. A node is reserved while PBS has a job on it."""
    pbs_exec, *args = sys.argv[1:]
    listing = subprocess.check_output([f"{pbs_exec}/bin/pbsnodes", "-av"], text=True)
    reserved = [
        "jobs" in node
        for node in parse_status(listing, NODE)
        if node.get("resources_available.vntype") == "cray_compute"
    ]
    try:
        options = getopt.getopt(args, craysim.APSTAT_OPTIONS)[0]
    except getopt.GetoptError as error:
        sys.exit(f"apstat: {error}")
    if (
        text := craysim.apstat({flag[1]: value for flag, value in options}, reserved, _CPUS)
    ) is None:
        sys.exit(f"apstat: PTL does not simulate {shlex.join(args)}")
    print(text)
