"""How fast ``pbs_replay``'s engine is, and whose CPU time it takes. Needs real PBS.

    python benchmarks/replay_speed.py                     # a week of 20,000 jobs on 500 nodes
    python benchmarks/replay_speed.py --days 0.7 --jobs 2000 --cycle 0 60 300

The workload is generated, and the scheduler backfills. With several ``--cycle`` values, each later
run's mean wait and utilization are compared with the first's.
"""

import argparse
import contextlib
import tempfile
import threading
import time
from collections import Counter
from pathlib import Path

import psutil

from ptl.lib.formats.accounting import parse_record
from ptl.utils.replay.running import replay
from ptl.utils.replay.scenario import Scenario
from ptl.utils.replay.workload.generating import generate
from ptl.utils.site.model import Site

NCPUS = 32
SAMPLE_SECONDS = 1
PBS = ("pbs_sched", "pbs_server", "pbs_mom", "pbs_comm", "postgres", "pbs_iff")
PTL = ("driver", "keeper", "pbs_replay")


class Meter(threading.Thread):
    """Samples the cluster's processes, from the driver's start."""

    def __init__(self):
        super().__init__(daemon=True)
        self.stop, self.peak = threading.Event(), 0
        self.first, self.last, self.own = None, {}, 0

    def run(self):
        while not self.stop.wait(SAMPLE_SECONDS):
            self.sample()
            self.own = time.thread_time()

    def sample(self):
        memory, me = 0, psutil.Process()
        for process in [me, *me.children(recursive=True)]:
            with contextlib.suppress(psutil.Error):
                used, name = process.cpu_times(), process.name().removesuffix(".bin")
                memory += process.memory_full_info().pss
                if name.startswith("python") and process.cmdline()[-1].endswith(".driver"):
                    name = "driver"
                    # Each connection has pbs_iff vouch for its user, as qsub's does.
                    self.last["pbs_iff", process] = used.children_user + used.children_system
                name = "pbs_replay" if process == me else name.removeprefix("ptl-")
                self.last[name, process] = used.user + used.system
        self.peak = max(self.peak, memory)
        if self.first is None and any(name == "driver" for name, _ in self.last):
            self.first = {key: cpu for key, cpu in self.last.items() if key[0] != "driver"}

    def seconds(self):
        total = Counter({"pbs_replay": -self.own})
        for key, cpu in self.last.items():
            total[key[0]] += cpu - (self.first or {}).get(key, 0)
        return total


def site(nodes):
    made = Site()
    made.queues["workq"] = {"queue_type": "Execution", "enabled": "True", "started": "True"}
    made.nodes = {f"n{n:04}": {"resources_available.ncpus": str(NCPUS)} for n in range(nodes)}
    made.configure({"strict_ordering": "true all"})
    return made


def outcome(run):
    """Return the number of jobs and subjobs that ran, their mean wait, and the utilization."""
    waits, work, period = [], 0, run.workload
    for file in run.accounting.iterdir():
        for line in file.read_text().splitlines():
            if line[19:22] == ";E;" and "[]" not in (record := parse_record(line)).id:
                start, end = record.number("start"), min(record.number("end"), period.end)
                waits.append(start - record.number("ctime"))
                work += max(end - start, 0) * record.number("Resource_List.ncpus")
    return len(waits), sum(waits) / len(waits), work / run.ncpus / (period.end - period.start)


def measure(args, workload, cycle, first):
    meter, began = Meter(), time.monotonic()
    meter.start()
    with tempfile.TemporaryDirectory() as folder:
        (run,) = replay(site(args.nodes), workload, [Scenario()], Path(folder), cycle)
        wall = time.monotonic() - began
        meter.stop.set()
        meter.join()
        ran, wait, used = outcome(run)
    cpu = meter.seconds()
    pbs, ptl = (sum(cpu[name] for name in names) for names in (PBS, PTL))
    period = workload.end - workload.start
    print(f"--cycle {cycle}: {run.status}; {ran} jobs and subjobs ran. {run.detail}")
    print(f"  {wall:.0f} s, {period / wall:.0f} times real time; {meter.peak / 2**20:.0f} MB")
    print(f"  CPU: PBS {pbs:.1f} s, PTL {ptl:.1f} s, which adds {ptl / pbs:.0%}")
    print(f"    by CPU time alone, {period / (pbs + ptl):.0f} times real time")
    print("    " + ", ".join(f"{name} {cpu[name]:.1f}" for name in (*PBS, *PTL)))
    print(f"  mean wait {wait:.0f} s, utilization {used:.2%}")
    if first:
        print(f"    {wait - first[0]:+.0f} s and {used / first[1] - 1:+.2%} from the first run's")
    return first or (wait, used)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--jobs", type=int, default=20_000)
    parser.add_argument("--nodes", type=int, default=500)
    parser.add_argument("--days", type=float, default=7)
    parser.add_argument("--cycle", type=int, nargs="+", default=[0])
    args = parser.parse_args()
    workload = generate(args.jobs, nodes=args.nodes, ncpus=NCPUS, seconds=int(args.days * 86400))
    first = None
    for cycle in args.cycle:
        first = measure(args, workload, cycle, first)


if __name__ == "__main__":
    main()
