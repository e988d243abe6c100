"""Hold replays to real runs: the same jobs on real MoMs and the real clock, side by side.

Each run's log is then replayed on its configuration. Mean wait and utilization must be within 2%
of that run's, or within the spread of the real runs. Real runs that DIR holds are used again.
Other flags go to pbs_replay.
"""

import argparse
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from ptl.lib.formats.config.sched_config import format_sched_config, parse_sched_config
from ptl.utils.replay.report.outcomes import real_history
from ptl.utils.replay.workload.generating import USERS, generate
from ptl.utils.replay.workload.reading import read_workload

NODES, NCPUS = 8, 8
TOLERANCE = 0.02
HOME = Path("/var/spool/pbs")
POLICY = {
    "strict_ordering": "True ALL",
    "fair_share": "True ALL",
    "fairshare_usage_res": '"ncpus*walltime"',
    "fairshare_entity": "euser",
}
ACCOUNTS = {user: f"pbsuser{number}" for number, user in enumerate(USERS, 1)}


def output(*command: str) -> str:
    return subprocess.check_output(command, text=True)


def configure() -> None:
    """Turn backfill and fairshare on, and save the configuration in ``site``."""
    private = HOME / "sched_priv"
    text = (private / "sched_config").read_text()
    (private / "sched_config").write_text(
        format_sched_config(parse_sched_config(text) | POLICY, text)
    )
    shares = (f"{name} {100 + n} root {10 * n}\n" for n, name in enumerate(ACCOUNTS.values(), 1))
    (private / "resource_group").write_text("".join(shares))
    output("qmgr", "-c", "set server backfill_depth = 2")
    output("kill", "-HUP", (private / "sched.lock").read_text().strip())
    site = Path("site")
    site.mkdir()
    (site / "qmgr.txt").write_text(output("qmgr", "-c", "print server"))
    (site / "pbsnodes.txt").write_text(output("pbsnodes", "-av"))
    for name in ("sched_config", "resource_group"):
        shutil.copy(private / name, site)


def run_for_real(jobs: int) -> None:
    """Submit the jobs, which sleep, each at its time. This runs as root in a private cluster."""
    configure()
    workload = generate(jobs, nodes=NODES, ncpus=NCPUS, seconds=jobs * 8 // 5, load=1.2)
    ids: dict[str, str] = {}
    offset = int(time.time()) + 5 - workload.start
    for job in workload.jobs:
        # Users don't submit on the second, and a log does not say when within it they did.
        time.sleep(max(job.arrival + offset + random.random() - time.time(), 0))
        flags = [f"-l{name}={value}" for name, value in job.resources.items()]
        flags += [f"-J{job.indices}"] * bool(job.indices)
        if job.depend:
            present = output("qselect").split()
            flags += [f"-Wdepend={how}:{ids[on]}" for how, on in job.depend if ids[on] in present]
        times = " ".join(str(task.run_time) for task in job.tasks)
        ids[job.id] = subprocess.check_output(
            ["qsub", "-f", "-koe", "-S/bin/bash", *flags],
            input=f"times=(0 {times}); exec sleep ${{times[${{PBS_ARRAY_INDEX:-1}}]}}\n",
            text=True,
            user=ACCOUNTS[job.user],
            cwd="/tmp",
        ).strip()
    while output("qselect").strip():
        time.sleep(5)
    shutil.copytree(HOME / "server_priv/accounting", "accounting")


def real_runs(folders: list[Path], jobs: int) -> None:
    """Make each run that is not there yet, in a cluster of its own."""
    lab = [sys.executable, "-m", "ptl.bin.pbs_lab", "run", f"--moms={NODES}", f"--ncpus={NCPUS}"]
    inside = [sys.executable, "-c", Path(__file__).read_text(), ".", "--inside", f"--jobs={jobs}"]
    running = []
    for folder in folders:
        if not (folder / "accounting").exists():
            shutil.rmtree(folder / "site", ignore_errors=True)
            folder.mkdir(parents=True, exist_ok=True)
            running.append(subprocess.Popen([*lab, "--", *inside], cwd=folder))
    if any([process.wait() for process in running]):  # noqa: C419 (wait for all)
        sys.exit("a real run failed")


def figures(logs: Path, real: Path) -> dict[str, float]:
    """Return a run's figures. Utilization is within the real run's period, as the report's is."""
    history = real_history(read_workload([str(logs)]))
    waits = [each.wait for each in history.outcomes.values() if each.start]
    period = read_workload([str(real)])

    def used(start: int, end: int) -> float:
        seconds = sum(max(min(b, end) - max(a, start), 0) * cpus for a, b, cpus in history.cpus)
        return 100 * seconds / ((end - start) * NODES * NCPUS)

    return {
        "jobs": len(waits),
        "mean wait, seconds": statistics.fmean(waits),
        "utilization, percent": used(period.start, period.end),
        "the same, until the last arrival": used(period.start, period.jobs[-1].arrival),
    }


def replayed(folder: Path, flags: list[str]) -> dict[str, float]:
    """Return the figures of a real run's replay."""
    with tempfile.TemporaryDirectory(prefix="replay-", dir=folder) as scratch:
        replay = [sys.executable, "-m", "ptl.bin.pbs_replay", "--output", f"{scratch}/out"]
        inputs = [f"--site={folder}/site", f"--accounting={folder}/accounting"]
        subprocess.run([*replay, *inputs, *flags], check=True, stdout=sys.stderr)
        return figures(Path(scratch, "out/baseline/accounting"), folder / "accounting")


def judge(name: str, real: list[float], again: list[float]) -> bool:
    """Print one figure of every run, and return whether every replay is close enough."""
    spread = max(real) / min(real) - 1
    allowed = 0 if name == "jobs" else max(TOLERANCE, spread)
    errors = [one / other - 1 for one, other in zip(again, real, strict=True)]
    close = sum(abs(error) <= allowed for error in errors)
    print(f"{name}: {close} of {len(real)} within {allowed:.1%}; the real spread is {spread:.1%}")
    for row, values in (("real", real), ("replay", again)):
        print(f"  {row:8}" + "".join(f"{v:8.1f}" for v in (*values, statistics.fmean(values))))
    errors.append(sum(again) / sum(real) - 1)
    print(f"  {'error':8}" + "".join(f"{error:+8.1%}" for error in errors))
    return close == len(real)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("folder", metavar="DIR", type=Path, help="where to keep the real runs")
    parser.add_argument("--jobs", type=int, default=300)
    parser.add_argument("--runs", type=int, default=2, choices=range(2, 9))
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    args, flags = parser.parse_known_args()
    if args.inside:
        run_for_real(args.jobs)
        return 0
    folders = [args.folder / f"real{number + 1}" for number in range(args.runs)]
    real_runs(folders, args.jobs)
    real = [figures(folder / "accounting", folder / "accounting") for folder in folders]
    again = [replayed(folder, flags) for folder in folders]
    print("A column for each run, and then their mean.")
    verdicts = [judge(name, [r[name] for r in real], [a[name] for a in again]) for name in real[0]]
    return int(not all(verdicts))


if __name__ == "__main__":
    sys.exit(main())
