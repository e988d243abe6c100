"""Time pbs_loganalyzer, and upstream's beside it, on a server log made several times as long.

Each copy of the log gets its own day and its own job ids. A run counts only if it finds as many
job starts as the log has.
"""

import argparse
import gzip
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from datetime import date, timedelta
from pathlib import Path


def enlarge(text: bytes, copies: int, path: Path) -> None:
    """Write the copies to ``path``."""
    with path.open("wb") as out:
        for copy in range(copies):
            day = f"{date(2024, 1, 1) + timedelta(copy):%m/%d/%Y}".encode()
            dated = re.sub(rb"(?m)^\d\d/\d\d/\d{4}", day, text)
            out.write(re.sub(rb";Job;(?=\d)", b";Job;%d0" % (100 + copy), dated))


def measure(command: str, log: Path, starts: int) -> tuple[float, float, float]:
    """Return a run's wall seconds, processor seconds and peak megabytes."""
    with tempfile.NamedTemporaryFile("r") as usage:
        # A child's peak includes its parent's size, so the parent has to be a small program.
        timed = ["/usr/bin/time", "-f", "%U %S %M", "-o", usage.name]
        began = time.perf_counter()
        output = subprocess.check_output([*timed, command, "--silent", "--json", "-s", log])
        seconds = time.perf_counter() - began
        user, system, kilobytes = map(float, usage.read().split())
    found = json.loads(output[output.index(b"{") :])["server"]["num_jobs_run"]
    if found != starts:
        sys.exit(f"{command} found {found} job starts, and the log has {starts}")
    return seconds, user + system, kilobytes / 1024


def main() -> None:
    """Print the median of each figure, for each size and command."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("log", type=Path, help="a server log with no reruns, plain or .gz")
    parser.add_argument("--ours", default="pbs_loganalyzer", metavar="COMMAND")
    parser.add_argument("--upstream", metavar="COMMAND", help="upstream's pbs_loganalyzer")
    parser.add_argument("--copies", type=int, nargs="+", default=[1, 5, 10])
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    text = args.log.read_bytes()
    text = gzip.decompress(text) if args.log.suffix == ".gz" else text
    commands = {"ours": args.ours} | ({"upstream": args.upstream} if args.upstream else {})
    print("copies      MB  command    wall s    CPU s  peak MB")
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "server.log")
        for copies in args.copies:
            enlarge(text, copies, log)
            starts = copies * text.count(b";Job Run at")
            runs = [[measure(c, log, starts) for c in commands.values()] for _ in range(args.runs)]
            for name, results in zip(commands, zip(*runs, strict=True), strict=True):
                medians = "".join(
                    f"{statistics.median(c):9.2f}" for c in zip(*results, strict=True)
                )
                print(f"{copies:6}{os.path.getsize(log) / 1e6:8.0f}  {name:8}{medians}", flush=True)


if __name__ == "__main__":
    main()
