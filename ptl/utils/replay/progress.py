"""A bar for each scenario, with its cluster's date."""

import contextlib
import sys
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from zoneinfo import ZoneInfo

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from ptl.utils.replay.journal import Journal
from ptl.utils.replay.report.run import COMPLETE, INTERRUPTED


def _date(journal: Journal) -> str:
    if not journal.sum.time:
        return "starting"
    zone = ZoneInfo(journal.play.workload.timezone)
    return f"{datetime.fromtimestamp(journal.sum.time, zone):%a %Y-%m-%d %H:%M}"


@contextlib.contextmanager
def progress(journals: Sequence[Journal]) -> Iterator[Callable[[Journal], None]]:
    """Yield what shows a journal's state. A terminal has bars; each ending gets a line."""
    console = Console(file=sys.stderr, markup=False, highlight=False, soft_wrap=True)
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TextColumn("jobs  {task.fields[date]}"),
        TimeElapsedColumn(),
    )
    hidden = not console.is_terminal
    with Progress(
        *columns, console=console, transient=True, refresh_per_second=2, disable=hidden
    ) as bars:
        tasks = {
            journal: bars.add_task(
                journal.play.scenario.name,
                start=False,
                total=sum(len(job.tasks) for job in journal.play.workload.jobs),
                date="",
            )
            for journal in journals
        }

        def show(journal: Journal) -> None:
            so_far = journal.sum
            if not hidden:
                bars.start_task(tasks[journal])
                bars.update(tasks[journal], completed=so_far.done, date=_date(journal))
            if so_far.status:
                bars.stop_task(tasks[journal])
                when = f" at {_date(journal)}" * bool(so_far.time)
                why = f". {so_far.detail}" * (so_far.status not in (COMPLETE, INTERRUPTED))
                console.print(f"{journal.play.scenario.name}: {so_far.status}{when}{why}")

        yield show
