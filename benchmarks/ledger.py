"""Times the ledger's reserve and charge, with many past jobs on its books.

python benchmarks/ledger.py FOLDER [--past 1000000] [--running 1000] [--samples 10000]
"""

import argparse
import os
import statistics
import tempfile
import time

from ptl.utils.pbs_allocation import Ledger, Usage

PROJECTS = 10
BATCH = 10_000


def job(number: int) -> Usage:
    """Return a job. Each has its own id, and they take turns among projects and users."""
    project, user = f"project{number % PROJECTS}", f"user{number % 200}"
    return Usage(f"{number}.server", project, 60 + number % 3600, 1 + number % 8, user, run=1)


def main() -> None:
    """Fill a new ledger through its API, then time single operations, each with its commit."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="where to put the ledger, which is deleted afterwards")
    parser.add_argument("--past", type=int, default=1_000_000, help="jobs already charged")
    parser.add_argument("--running", type=int, default=1000, help="jobs that hold credits")
    parser.add_argument("--samples", type=int, default=10_000, help="jobs to time")
    args = parser.parse_args()
    with (
        tempfile.TemporaryDirectory(dir=args.folder) as folder,
        Ledger(f"{folder}/ledger.db") as ledger,
    ):
        for project in range(PROJECTS):
            for years in range(1, 5):
                ledger.deposit(f"project{project}", 10**13, end=ledger.now() + years * 31_536_000)
        for first in range(0, args.past, BATCH):
            with ledger.transaction():
                for number in range(first, min(first + BATCH, args.past)):
                    ledger.charge(job(number))
        for number in range(args.past, args.past + args.running):
            ledger.reserve(job(number))
        ledger.close()
        times: dict[str, list[float]] = {"reserve": [], "charge": []}
        for number in range(args.past, args.past + args.samples):
            for name, usage in (("reserve", job(number + args.running)), ("charge", job(number))):
                began = time.perf_counter()
                getattr(ledger, name)(usage)
                times[name].append((time.perf_counter() - began) * 1000)
        size = os.path.getsize(ledger.path) / 1e6
        print(f"{args.past} past jobs ({size:.0f} MB), {len(ledger.holds())} holds")
        for name, samples in times.items():
            cuts = statistics.quantiles(samples, n=100)
            print(
                f"{name:8} p50 {cuts[49]:.3f} ms  p99 {cuts[98]:.3f} ms  max {max(samples):.1f} ms"
            )


if __name__ == "__main__":
    main()
