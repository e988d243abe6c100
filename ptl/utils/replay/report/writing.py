"""``write_report``: the page, the JSON and the summary of a replay."""

import json
from collections.abc import Sequence
from pathlib import Path

from ptl.utils.analysis.presenting.output import destination
from ptl.utils.analysis.reading.sources import AnalysisError
from ptl.utils.replay.report.figures import report
from ptl.utils.replay.report.run import Run
from ptl.utils.replay.report.wording import summary
from ptl.utils.replay.workload.model import Workload, WorkloadError


def write_report(
    workload: Workload, runs: Sequence[Run], folder: Path, notes: Sequence[str] = ()
) -> str:
    """Write ``report.json`` and ``report.html`` in a folder, and return a summary as text."""
    from ptl.utils.replay.report.page import write_page  # matplotlib is slow to import.

    try:
        data = report(workload, runs, notes)
        with destination(str(folder / "report.json")) as out:
            json.dump(data, out, allow_nan=False)
            out.write("\n")
        write_page(str(folder / "report.html"), data)
    except AnalysisError as error:
        raise WorkloadError(str(error)) from error
    return summary(data)
