"""A lab's life: started, kept, stopped, resumed and ended."""

import contextlib
import os
import shlex
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from ptl.lib.core.errors import ClusterError
from ptl.lib.core.waiting import give_time
from ptl.utils.clusters import requirements
from ptl.utils.clusters.lab import records, stopping
from ptl.utils.clusters.lab.handle import Lab
from ptl.utils.clusters.private import PrivateCluster
from ptl.utils.clusters.private.cluster import USED
from ptl.utils.site.model import Site

_NODE_SECONDS = 120


def command(*words: str, program: str = "pbs_lab") -> str:
    """Return one of PTL's commands as the user must type it."""
    if os.geteuid() or "SUDO_USER" not in os.environ:
        return shlex.join([program, *words])
    # sudo has a PATH of its own.
    return shlex.join(["sudo", os.path.join(os.path.dirname(sys.executable), program), *words])


def describe(lab: Lab) -> list[str]:
    """Return the lines that say what can be done with a lab."""
    commands = {"Enter it": ["shell", "--name", lab.name]}
    if lab.stopped is not None:
        commands["Let it go on"] = ["resume", lab.name]
    commands["End it"] = ["down", lab.name]
    return [f"  {what + ':':14}{command(*words)}" for what, words in commands.items()]


@contextlib.contextmanager
def started(
    name: str,
    moms: int,
    ncpus: int | None,
    visible: Sequence[str],
    settings: dict[str, Any],
    site: Site | None = None,
) -> Iterator[tuple[Lab, PrivateCluster]]:
    """Yield a new cluster whose nodes are up. Unless it is kept, it ends with the block."""
    topology = requirements.shape(requirements.REQUIREMENTS_INFO | {"num_moms": moms})
    cluster = PrivateCluster(topology, visible=visible, site=site, **settings)
    try:
        cluster.start()
        lab = Lab.of(name, cluster, settings)

        def free() -> bool:
            return lab.run(lab.server, "pbsnodes -a").count(" state = free\n") == moms

        if not site and not give_time(free, _NODE_SECONDS):
            raise ClusterError(f"The nodes did not come up:\n{lab.run(lab.server, 'pbsnodes -l')}")
        for host in topology.moms if ncpus else ():
            request = f"set node {host} resources_available.ncpus={ncpus}"
            lab.run(lab.server, 'qmgr -c "$1"', request)
        yield lab, cluster
    finally:
        cluster.stop()


def check_unused(name: str) -> None:
    """Raise ``ClusterError`` if a running lab has this name."""
    if records.get(name):
        raise ClusterError(f"A lab named {name} is up: name another, or {command('down', name)}")


def keep(lab: Lab, cluster: PrivateCluster) -> None:
    """Let a cluster outlive this process. A lab that has no name is given one."""
    lab.run(lab.server, 'install -m 666 /dev/null "$1"', USED)
    with records.changing():
        lab.name = lab.name or records.unused("failed")
        check_unused(lab.name)
        records.save(lab)  # First, so that nothing runs that `down` cannot find.
        cluster.detach(lab.name)


def stop(name: str, failure: str) -> Lab:
    """Stop a lab in time, at a test's failure."""
    with records.changing():
        lab = records.find(name)
        lab.failure = failure
        stopping.stop(lab)
        records.save(lab)
    return lab


def resume(name: str | None) -> Lab:
    """Let a lab go on, if it is stopped."""
    with records.changing():
        lab = records.find(name)
        stopping.resume(lab)
        records.save(lab)
    return lab


def end(name: str | None) -> Lab:
    """End a lab's processes, and with them its files."""
    with records.changing():
        lab = records.find(name)
        if not lab.enclosure.kill():
            raise ClusterError(f"{lab.name} was killed, but process {lab.enclosure.pid} lingers")
        records.remove(lab)
    return lab
