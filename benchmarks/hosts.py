"""Time the start of private clusters, and DshUtils calls inside one. Needs root and real PBS."""

import argparse
import json
import resource
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from ptl.utils.clusters.base import Topology
from ptl.utils.clusters.private import PrivateCluster

ALL_FREE = 'until [ "$(pbsnodes -a | grep -c "state = free")" = "$0" ]; do sleep 0.1; done'
# Runs under either PTL, so it uses only what both have.
CALLS = """
import json, statistics, sys, time
from ptl.utils.pbs_dshutils import DshUtils
from ptl.utils.pbs_procutils import ProcUtils
du, pu, medians = DshUtils(), ProcUtils(), {}
for where, host in (("local", None), ("remote", "ptl02")):
    for name, call in {
        "command": lambda: du.run_cmd(host, ["true"])["rc"] == 0,
        "command as root": lambda: du.run_cmd(host, ["true"], sudo=True)["rc"] == 0,
        "read pbs.conf": lambda: du.parse_pbs_config(host),
        "find a process": lambda: pu.get_proc_info(host, "pbs_mom"),
    }.items():
        times = []
        for _ in range(int(sys.argv[1]) + 1):
            began = time.perf_counter()
            assert call(), name
            times.append(time.perf_counter() - began)
        medians[f"{where} {name}"] = statistics.median(times[1:])
print(json.dumps(medians))
"""


def cluster_of(size: int, pbs_exec: str | None, visible: list[str]) -> PrivateCluster:
    """Return a cluster with a MoM on each of its hosts."""
    hosts = tuple(f"ptl{number + 1:02}" for number in range(size))
    return PrivateCluster(Topology(hosts[:1], hosts, hosts[:1], hosts[:1]), pbs_exec, visible)


def start(cluster: PrivateCluster) -> None:
    """Start a cluster, and wait until its nodes are free."""
    cluster.start()
    wait = ["sh", "-c", ALL_FREE, str(len(cluster.topology.moms))]
    subprocess.run(cluster.worker_command(wait), check=True, timeout=300)


def cpu_seconds() -> float:
    """Return the CPU time of this process and of its children that have ended."""
    kinds = (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
    return sum(sum(resource.getrusage(kind)[:2]) for kind in kinds)


def time_starts(count: int, size: int, pbs_exec: str | None) -> tuple[float, float]:
    """Return the seconds until all these clusters are usable, and the CPU seconds of set-up."""
    clusters = [cluster_of(size, pbs_exec, []) for _ in range(count)]
    began, used = time.perf_counter(), cpu_seconds()
    try:
        with ThreadPoolExecutor(count) as pool:
            list(pool.map(start, clusters))
        seconds = time.perf_counter() - began
    finally:
        for cluster in clusters:
            cluster.stop()
    return seconds, cpu_seconds() - used


def main() -> None:
    """Print the figures."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pbs-exec")
    parser.add_argument("--upstream", metavar="VENV", help="an environment with upstream PTL")
    parser.add_argument("--at-once", type=int, default=10, help="clusters started together")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--calls", type=int, default=20)
    args = parser.parse_args()

    print(f"first start, with any template to build: {time_starts(1, 1, args.pbs_exec)[0]:.1f} s")
    for count, size in ((1, 1), (1, 3), (args.at_once, 1)):
        runs = [time_starts(count, size, args.pbs_exec) for _ in range(args.runs)]
        wall, cpu = map(statistics.median, zip(*runs, strict=True))
        print(f"{count} x {size} hosts, until nodes are free: {wall:.1f} s, {cpu:.1f} s of CPU")

    pythons = {"ours": sys.executable}
    if args.upstream:
        pythons["upstream"] = f"{args.upstream}/bin/python"
    cluster = cluster_of(2, args.pbs_exec, [args.upstream] if args.upstream else [])
    try:
        start(cluster)
        for name, python in pythons.items():
            command = cluster.worker_command([python, "-I", "-c", CALLS, str(args.calls)])
            for call, seconds in json.loads(subprocess.check_output(command)).items():
                print(f"{name:9}{call:26}{seconds * 1000:8.2f} ms")
    finally:
        cluster.stop()


if __name__ == "__main__":
    main()
