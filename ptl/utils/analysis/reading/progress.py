"""A progress bar for reading logs."""

import contextlib
import sys
from collections.abc import Callable, Iterator, Sequence

from ptl.utils.analysis.reading.sources import LogFile


@contextlib.contextmanager
def progress(label: str | None, files: Sequence[LogFile]) -> Iterator[Callable[[int], None] | None]:
    """Show a bar on standard error, if that is a terminal, and yield what advances it by bytes."""
    if not (label and sys.stderr.isatty()):
        yield None
        return
    # rich takes longer to import than a small log takes to read.
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import DownloadColumn, Progress

    columns = (*Progress.get_default_columns(), DownloadColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(escape(label), total=sum(file.size for file in files) or None)
        yield lambda count: bar.advance(task, count)
