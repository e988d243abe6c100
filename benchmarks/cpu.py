"""Run a command, and tell whose processor time it took: PTL's, PBS's or the jobs'.

    python benchmarks/cpu.py -- pbs_benchpress --cluster private -f pbs_smoketest.py

It needs root and perf, which samples the whole machine, the kernel included. A process is PBS's
from when it runs a program of PBS's, and so are its children; those of a MoM that run any other
program are the jobs'. All else that descends from the command counts as PTL's, even the tests' own
code and the tools that they call. What the clock's library does inside a process counts as that
process's. Memory is the rise in what the machine can't reclaim, the hosts' files included.
"""

import argparse
import collections
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path

_HERTZ = 199
_FORK = re.compile(r"PERF_RECORD_FORK\((\d+):\d+\):\((\d+):")
_NAME = re.compile(r"PERF_RECORD_COMM(?: exec)?: (.*):(\d+)/(\d+)")
_NAME_LENGTH = 15
_HELD = re.compile(r"(?m)^(?:AnonPages|Shmem|SUnreclaim|PageTables|KernelStack): +(\d+)")


def memory() -> int:
    """Return the bytes in use by processes, by files in memory and by the kernel."""
    return 1024 * sum(map(int, _HELD.findall(Path("/proc/meminfo").read_text())))


def tally(lines: Iterable[str], first: int, programs: set[str]) -> collections.Counter:
    """Return the seconds of each owner and program, for ``first`` and its descendants."""
    # Each process's owner and program, and whether it descends from a MoM.
    known: dict[int, tuple[str, str, bool]] = {}
    seconds: collections.Counter = collections.Counter()
    for line in lines:
        if fork := _FORK.search(line):
            child, parent = map(int, fork.groups())
            known[child] = known.get(parent, ("", "", False))
            if child == first:
                known[child] = ("PTL", "python", False)
        elif named := _NAME.search(line):
            owner, _, of_mom = known.get(int(named[2]), ("", "", False))
            if owner and named[2] == named[3]:
                owner = "PBS" if named[1] in programs else "jobs" if of_mom else owner
                known[int(named[2])] = (owner, named[1], of_mom or named[1] == "pbs_mom")
        elif line.strip().isdigit() and (found := known.get(int(line))) and found[0]:
            seconds[found[:2]] += 1 / _HERTZ
    return seconds


def main() -> int:
    """Run the command and print the table."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--pbs-exec", type=Path, default=Path("/opt/pbs"))
    parser.add_argument("--top", type=int, default=8, help="programs to show for each owner (8)")
    parser.add_argument("command", nargs="+")
    args = parser.parse_args()
    programs = {path.name[:_NAME_LENGTH] for path in args.pbs_exec.glob("*bin/*")}
    with tempfile.NamedTemporaryFile() as data:
        record = ["perf", "record", "-qaNB", "-ecpu-clock", f"-F{_HERTZ}", "-m1024", "-o-"]
        perf = subprocess.Popen(record, stdout=data)
        while not os.fstat(data.fileno()).st_size and perf.poll() is None:
            time.sleep(0.1)
        time.sleep(1)  # Its header comes before its first sample.
        before = most = memory()
        began = time.monotonic()
        command = subprocess.Popen(args.command)
        while command.poll() is None:
            most = max(most, memory())
            time.sleep(0.1)
        wall = time.monotonic() - began
        perf.send_signal(signal.SIGINT)
        perf.wait()
        script = ["perf", "script", "-i-", "--show-task-events", "-Fpid"]
        with open(data.name, "rb") as recorded:
            reader = subprocess.Popen(
                script, stdin=recorded, stdout=subprocess.PIPE, errors="replace"
            )
            seconds = tally(reader.stdout or (), command.pid, programs)
    if not (total := seconds.total()):
        sys.exit("perf took no samples")
    print(f"{wall:.1f} s, {total:.1f} s of CPU, at most {(most - before) / 2**30:.2f} GB")
    for owner in ("PTL", "PBS", "jobs"):
        own = [(name, used) for (who, name), used in seconds.most_common() if who == owner]
        parts = ", ".join(f"{name} {100 * used / total:.1f}" for name, used in own[: args.top])
        print(f"{owner:4} {100 * sum(used for _, used in own) / total:5.1f}%  {parts}")
    return command.returncode


if __name__ == "__main__":
    sys.exit(main())
