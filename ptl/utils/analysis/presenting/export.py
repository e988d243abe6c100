"""Accounting records, or the runs that they tell of, as CSV or JSON lines."""

import json
import shutil
from collections.abc import Mapping
from typing import IO, TextIO

from ptl.lib.formats.accounting import Record
from ptl.lib.formats.figures import format_moment
from ptl.utils.analysis.lives.model import Job
from ptl.utils.analysis.presenting.output import write_csv
from ptl.utils.analysis.summarizing.history import History
from ptl.utils.analysis.summarizing.monthly import OWNERS
from ptl.utils.analysis.summarizing.totals import plain

FORMATS = ("csv", "jsonl")
_OWN_COLUMNS = ("record_time", "record_type", "record_id", "record_text", "record_ambiguities")
_RUN_COLUMNS = (
    *("id", "run", *OWNERS, "jobname", "start", "end", "ending", "exit_status"),
    *("walltime_seconds", "suspended_seconds", "core_seconds"),
    *("cpu_hours", "gpu_hours", "node_hours"),
)


class Export:
    """Keeps records in ``spool`` until all have been read, and so CSV's columns are known."""

    def __init__(self, form: str, types: str | None, spool: IO[str]) -> None:
        self._form, self._types, self._spool = form, types, spool
        self._columns = dict.fromkeys(_OWN_COLUMNS)

    def take(self, record: Record) -> None:
        """Keep a record, if it is of a type that was asked for."""
        if self._types and record.type not in self._types:
            return
        text = "" if record.fields else record.message
        row: dict[str, object]
        if self._form == "csv":
            own = (format_moment(record.time), record.type, record.id, text)
            row = dict(record.fields)
            row.update(zip(_OWN_COLUMNS, (*own, "; ".join(record.ambiguities)), strict=True))
            self._columns.update(dict.fromkeys(record.fields))
        else:
            row = {"time": record.time, "type": record.type, "id": record.id}
            row["fields"] = {key: plain(value)[0] for key, value in record.values.items()}
            extras = {"text": text, "ambiguities": record.ambiguities}
            row.update({key: value for key, value in extras.items() if value})
        self._keep(row)

    def _keep(self, row: Mapping[str, object]) -> None:
        self._spool.write(json.dumps(row) + "\n")

    def follow_runs(self, history: History) -> None:
        """Keep, in place of records, each run that ends in the history's window."""
        self._columns = dict.fromkeys(_RUN_COLUMNS)
        history.listeners.append(lambda job: self._take_runs(job, history))

    def _take_runs(self, job: Job, history: History) -> None:
        first, last = history.limits()
        for run in job.runs:
            if not first <= run.end < last:
                continue
            times: list[object] = [run.start, run.end]
            if self._form == "csv":
                times = [format_moment(history.timeline.shown(t)) for t in (run.start, run.end)]
            sums = (
                sum(phase.seconds * phase.held.get("ncpus", 0) for phase in run.phases),
                sum(phase.seconds * phase.held.get("ngpus", 0) for phase in run.phases),
                sum(phase.seconds * len(phase.hosts) for phase in run.phases),
            )
            values = (
                *(job.id, run.number, *map(run.fields.get, (*OWNERS, "jobname")), *times),
                *(run.ending, run.exit_status, round(run.walltime)),
                round(sum(phase.seconds for phase in run.phases if phase.suspended)),
                round(run.charged("ncpus")),
                *(round(seconds / 3600, 6) for seconds in sums),
            )
            self._keep(dict(zip(_RUN_COLUMNS, values, strict=True)))

    def write(self, out: TextIO) -> None:
        """Write all that was kept."""
        self._spool.seek(0)
        if self._form == "csv":
            rows = (json.loads(line) for line in self._spool)
            write_csv(out, [list(self._columns)])
            cells = (map(row.get, self._columns) for row in rows)
            write_csv(out, (["" if cell is None else cell for cell in row] for row in cells))
        else:
            shutil.copyfileobj(self._spool, out)
