"""What ``pbs_replay`` does, once its arguments are read."""

import argparse
import contextlib
import os
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from ptl.utils.replay import playing, running
from ptl.utils.replay.orders import ReplayError
from ptl.utils.replay.progress import progress
from ptl.utils.replay.report.run import COMPLETE, INTERRUPTED
from ptl.utils.replay.report.writing import write_report
from ptl.utils.replay.scenario import read_scenarios
from ptl.utils.replay.spreading import dask_player
from ptl.utils.replay.workload.fitting import fit
from ptl.utils.replay.workload.inferring import infer_site, inference
from ptl.utils.replay.workload.reading import read_workload
from ptl.utils.site.model import Site
from ptl.utils.site.reading import read_site

_REPORTS = ("report.html", "report.json")


def _claim(folder: Path, names: Sequence[str]) -> None:
    """Make sure that these can be made in a folder, and that nothing is lost by it."""
    if taken := [name for name in names if os.path.lexists(folder / name)]:
        raise ReplayError(
            f"{folder} already has {', '.join(taken)}. Nothing is overwritten: "
            "move that away, or choose another --output"
        )
    try:
        tempfile.TemporaryFile(dir=next(p for p in (folder, *folder.parents) if p.exists())).close()
    except OSError as error:
        raise ReplayError(f"cannot write in {folder}: {error.strerror}") from None


def _site(path: str) -> Site:
    try:
        return read_site(path)
    except ValueError as error:
        raise ReplayError(str(error)) from None


def replay_and_report(args: argparse.Namespace) -> int:
    """Return the exit status."""
    folder = Path(args.output)
    scenarios = read_scenarios(args.scenario)
    _claim(folder.absolute(), [*_REPORTS, *(scenario.name for scenario in scenarios)])
    if not args.dask:
        for scenario in scenarios:
            playing.check(scenario.pbs_exec or args.pbs_exec)
    workload = read_workload(args.accounting or [args.site], args.start, args.end)
    site = _site(args.site) if args.site else infer_site(workload)
    workload = fit(workload, site)
    notes = [] if args.site else [inference(site)]
    journals = running.journals(site, workload, scenarios, folder, args.cycle, args.pbs_exec)
    for note in notes:
        print(note, file=sys.stderr)
    with contextlib.ExitStack() as stack:
        player = stack.enter_context(dask_player(args.dask)) if args.dask else playing.play
        at_once = args.jobs or (len(journals) if args.dask else 1)
        running.fill(journals, at_once, player, stack.enter_context(progress(journals)))
    baseline = journals[0].sum
    if baseline.time:
        if left_out := len(baseline.omissions):
            print(f"The report lists what was not cloned ({left_out}).", file=sys.stderr)
        notes += [
            f"The scenario {journal.play.scenario.name} did not run. {journal.sum.detail}"
            for journal in journals
            if not journal.sum.time
        ]
        notes += [f"Not cloned: {each}" for each in baseline.omissions]
        print(write_report(workload, running.runs(journals), folder, notes).rstrip())
        print(f"\nThe report is {folder / _REPORTS[0]}, and its figures are in {_REPORTS[1]}.")
    endings = {journal.sum.status for journal in journals}
    return 130 if INTERRUPTED in endings else int(endings != {COMPLETE})
