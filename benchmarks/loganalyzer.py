"""Time pbs_loganalyzer.

With a server log: beside upstream's, on that log made several times as long. Each copy gets its
own day and its own job ids. A run counts only if it finds as many job starts as the log has.

With --jobs: the monthly report, in all its forms, of a made-up year of accounting. A run counts
only if it finds the jobs and the CPU hours that were written.
"""

import argparse
import gzip
import heapq
import itertools
import json
import os
import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from datetime import date, timedelta
from pathlib import Path


def enlarge(text: bytes, copies: int, path: Path) -> None:
    """Write the copies to ``path``."""
    with path.open("wb") as out:
        for copy in range(copies):
            day = f"{date(2024, 1, 1) + timedelta(copy):%m/%d/%Y}".encode()
            dated = re.sub(rb"(?m)^\d\d/\d\d/\d{4}", day, text)
            out.write(re.sub(rb";Job;(?=\d)", b";Job;%d0" % (100 + copy), dated))


YEAR, BEGINS, NODES, CPUS = 365 * 86400, 1672531200, 2000, 64


def one_job(number: int, now: int, rng: random.Random) -> tuple[list[tuple[int, str]], int]:
    """Return a job's records, as a production site's look, and its CPU seconds."""
    user = int(500 * rng.random() ** 3)
    nodes = rng.choices((1, 2, 4, 16), (85, 8, 5, 2))[0]
    cpus = CPUS if nodes > 1 else rng.choice((1, 1, 4, 8, 16, 32))
    gpus, mem = int(rng.random() < 0.1), cpus * rng.choice((1, 2, 4))
    queue = "gpu" if gpus else "large" if nodes > 1 else rng.choice(("htc", "htc", "debug"))
    limit = rng.choice((1, 4, 12, 24))
    ran = int(limit * 3600 * rng.random() ** 2) + 1
    eligible = now + rng.choices((0, rng.randrange(7200)), (9, 1))[0]
    start = eligible + int(rng.expovariate(1 / (60 * cpus * nodes**0.5)))
    hosts = [f"n{host:04}" for host in rng.sample(range(NODES), nodes)]
    gpu = ":ngpus=1" * gpus
    who = (
        f'user=u{user} group=g{user % 40} account="A{user % 150:04}" project=p{user % 60} '
        f"jobname=job{number} queue={queue} ctime={now} qtime={now}"
    )
    asked = (
        f"Resource_List.mem={mem * nodes}gb Resource_List.ncpus={cpus * nodes} "
        f"Resource_List.ngpus={gpus * nodes} Resource_List.nodect={nodes} "
        f"Resource_List.place=scatter Resource_List.select={nodes}:ncpus={cpus}:mem={mem}gb{gpu} "
        f"Resource_List.walltime={limit:02}:00:00"
    )
    placed = (
        f"{who} etime={eligible} start={start} "
        f"exec_host={'+'.join(f'{host}/{rng.randrange(8)}*{cpus}' for host in hosts)} exec_vnode="
        f"{'+'.join(f'({host}:ncpus={cpus}:mem={mem << 20}kb{gpu})' for host in hosts)} {asked}"
    )
    busy = rng.random() ** 0.3
    usage = {
        "cpupercent": int(100 * cpus * busy),
        "cput": clock(int(ran * cpus * nodes * busy)),
        "mem": f"{rng.randrange(mem * nodes << 20)}kb",
        "ncpus": cpus * nodes,
        "vmem": f"{rng.randrange(mem * nodes << 21)}kb",
        "walltime": clock(ran),
    }
    ended = (
        f"session={rng.randrange(99999)} end={start + ran} "
        f"Exit_status={rng.choices((0, 1, 271, -29), (85, 9, 4, 2))[0]} "
        + " ".join(f"resources_used.{name}={value}" for name, value in usage.items())
        + f" eligible_time={clock(start - eligible)} run_count=1"
    )
    assigned = f"resource_assigned.mem={mem * nodes << 20}kb resource_assigned.ncpus={cpus * nodes}"
    records = [
        (now, f"Q;{number}.pbs;{who} etime={now if eligible == now else 0} {asked} "),
        (start, f"S;{number}.pbs;{placed} {assigned} "),
        (start + ran, f"E;{number}.pbs;{placed} {ended}"),
    ]
    return records, ran * cpus * nodes


def clock(seconds: int) -> str:
    """Write a duration as PBS does."""
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"


def write_year(jobs: int, folder: Path) -> float:
    """Write a file for each day, and the list of nodes. Return the jobs' CPU hours."""
    rng, seconds = random.Random(1), []

    def records() -> Iterator[tuple[int, int, str]]:
        due: list[tuple[int, int, str]] = []
        for number in range(jobs):
            now = BEGINS + number * (YEAR - 4 * 86400) // jobs
            while due and due[0][0] < now:
                yield heapq.heappop(due)
            life, used = one_job(number, now, rng)
            seconds.append(used)
            for order, (when, text) in enumerate(life):
                heapq.heappush(due, (when, order, text))
        yield from sorted(due)

    (folder / "accounting").mkdir()
    for day, group in itertools.groupby(records(), lambda record: record[0] // 86400):
        with (folder / time.strftime("accounting/%Y%m%d", time.gmtime(day * 86400))).open(
            "w"
        ) as out:
            for when, _, text in group:
                out.write(f"{time.strftime('%m/%d/%Y %H:%M:%S', time.gmtime(when))};{text}\n")
    size = f"     resources_available.ncpus = {CPUS}\n     resources_available.ngpus = 1\n"
    (folder / "nodes").write_text("".join(f"n{host:04}\n{size}\n" for host in range(NODES)))
    return sum(seconds) / 3600


def report_year(command: str, jobs: int, folder: Path) -> None:
    """Print what the report of a year costs."""
    hours = write_year(jobs, folder)
    files = {"--nodes-file": "nodes", "--html": "report.html", "--csv": "report.csv"}
    flags = [f"{flag}={folder / name}" for flag, name in files.items()]
    report, (wall, cpu, peak) = run([command, "-a", str(folder), "--monthly", *flags])
    total = report["total"]["summary"]
    if total["jobs_ended"] != jobs or abs(total["cpu_hours"] - hours) > 0.001:
        sys.exit(f"the log has {jobs} jobs and {hours} CPU hours, but the report has {total}")
    size = sum(path.stat().st_size for path in (folder / "accounting").iterdir()) / 1e6
    print(f"{jobs} jobs, {size:.0f} MB: {wall:.1f} s, {cpu:.1f} CPU s, {peak:.0f} MB at the peak")


def run(argv: list[str]) -> tuple[dict, tuple[float, float, float]]:
    """Return a run's figures, and its wall seconds, processor seconds and peak megabytes."""
    with tempfile.NamedTemporaryFile("r") as usage:
        # A child's peak includes its parent's size, so the parent has to be a small program.
        timed = ["/usr/bin/time", "-f", "%U %S %M", "-o", usage.name]
        began = time.perf_counter()
        output = subprocess.check_output([*timed, *argv, "--silent", "--json"])
        seconds = time.perf_counter() - began
        user, system, kilobytes = map(float, usage.read().split())
    return json.loads(output[output.index(b"{") :]), (seconds, user + system, kilobytes / 1024)


def measure(command: str, log: Path, starts: int) -> tuple[float, float, float]:
    """Return what a server log's analysis costs."""
    figures, cost = run([command, "-s", str(log)])
    found = figures["server"]["num_jobs_run"]
    if found != starts:
        sys.exit(f"{command} found {found} job starts, and the log has {starts}")
    return cost


def main() -> None:
    """Print the median of each figure, for each size and command."""
    parser = argparse.ArgumentParser(description=__doc__)
    what = parser.add_mutually_exclusive_group(required=True)
    what.add_argument("log", nargs="?", type=Path, help="a server log with no reruns, plain or .gz")
    what.add_argument("--jobs", type=int, help="report on a year of this many jobs; 2 kB each")
    parser.add_argument("--ours", default="pbs_loganalyzer", metavar="COMMAND")
    parser.add_argument("--upstream", metavar="COMMAND", help="upstream's pbs_loganalyzer")
    parser.add_argument("--copies", type=int, nargs="+", default=[1, 5, 10])
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    if args.jobs:
        with tempfile.TemporaryDirectory() as folder:
            report_year(args.ours, args.jobs, Path(folder))
        return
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
