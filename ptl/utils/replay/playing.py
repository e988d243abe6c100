"""One scenario's replay, on a private cluster of its own on this machine."""

import json
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import IO
from zoneinfo import ZoneInfo

import ptl
from ptl.lib.core.errors import ClusterError
from ptl.lib.formats.text import decode
from ptl.lib.hosts.local import readable
from ptl.utils.clusters.base import Clock
from ptl.utils.clusters.clock.build import problem
from ptl.utils.clusters.private.cluster import PrivateCluster
from ptl.utils.clusters.private.installation import SYSTEM_PATH, has_server, usual_execs
from ptl.utils.clusters.private.machine import host_command
from ptl.utils.clusters.providers import role_params, topology_of
from ptl.utils.replay.driver.fairshare import last_decay
from ptl.utils.replay.orders import FAILED, News, Orders, ReplayError
from ptl.utils.replay.report.run import CRASHED, INTERRUPTED
from ptl.utils.replay.scenario import Scenario
from ptl.utils.replay.workload.model import Workload
from ptl.utils.site.model import Site

#: The cluster starts this long before the first job, since setting it up takes time.
_LEAD = 2 * 3600
_LOOK_SECONDS = 0.2


@dataclass(frozen=True)
class Play:
    """All that a replay needs, with the scenario's changes to the site and the workload made."""

    scenario: Scenario
    site: Site
    workload: Workload
    pbs_exec: str | None
    cycle: int


def check(pbs_exec: str | None) -> None:
    """Raise ``ReplayError`` if this machine lacks something that a replay needs."""
    if not has_server(folder := pbs_exec or usual_execs()[0]):
        raise ReplayError(
            f"a replay runs PBS's own server and scheduler, and {folder} has none. Install OpenPBS "
            "and PostgreSQL, which need not be set up or running, or name PBS's folder with "
            "--pbs-exec. The site's cluster is not needed."
        )
    try:
        PrivateCluster.check(pbs_exec)
    except ClusterError as error:
        raise ReplayError(str(error)) from None
    if why := problem():
        raise ReplayError(f"a replay needs the skipping clock: {why}")


def play(what: Play, stopped: Callable[[], bool]) -> Iterator[News]:
    """Yield news until the replay ends or is ``stopped``. The last has a status."""
    workload = what.workload
    first = min([workload.start, *(job.arrival for job in workload.jobs)])
    start = datetime.fromtimestamp(first - _LEAD, ZoneInfo(workload.timezone)).replace(tzinfo=None)
    cluster = PrivateCluster(
        topology_of(role_params({}, existing=False)),
        what.pbs_exec,
        clock=Clock(skips=True, start=start.isoformat(), zone=workload.timezone),
        mock_mom=True,
        site=what.site,
    )
    try:
        check(what.pbs_exec)
        cluster.start()
        yield News(omissions=list(map(str, cluster.cloned.omissions)))
        schedulers = what.site.schedulers.items()
        decays = {name: last_decay(each.files.get("usage", b"")) for name, each in schedulers}
        orders = Orders(workload, what.scenario.qmgr, what.cycle, decays)
        yield from _drive(cluster, orders, stopped)
    except (ClusterError, ReplayError) as error:
        yield News(status=FAILED, detail=str(error))
    finally:
        cluster.stop()


def _drive(cluster: PrivateCluster, orders: Orders, stopped: Callable[[], bool]) -> Iterator[News]:
    host = cluster.first_processes[1][cluster.topology.servers[0]]
    argv = ["env", "--chdir=/", sys.executable, "-m", "ptl.utils.replay.driver"]
    folders = os.pathsep.join([str(Path(ptl.__file__).parents[1]), *filter(None, sys.path)])
    with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as errors:
        pickle.dump(orders, given)
        given.seek(0)
        with subprocess.Popen(
            host_command(host, argv),
            env={"PATH": SYSTEM_PATH, "LANG": "C.UTF-8", "PYTHONPATH": folders},
            stdin=given,
            stdout=subprocess.PIPE,
            stderr=errors,
            start_new_session=True,
        ) as driver:
            try:
                assert driver.stdout
                for news in _listen(driver.stdout, stopped):
                    yield news
                    if news.status:
                        return
            finally:
                cluster.stop()
        errors.seek(0)
        said = decode(errors.read()).strip()[-2000:] or f"Its status is {driver.returncode}."
        yield News(status=CRASHED, detail=f"PTL's driver ended early. {said}")


def _listen(pipe: IO[bytes], stopped: Callable[[], bool]) -> Iterator[News]:
    rest = b""
    while not stopped():
        if readable(pipe.fileno(), _LOOK_SECONDS):
            if not (data := os.read(pipe.fileno(), 1 << 20)):
                return
            *lines, rest = (rest + data).split(b"\n")
            yield from (News(**json.loads(line)) for line in lines)
    yield News(status=INTERRUPTED, detail="It was interrupted.")
