"""Accounting records as CSV or JSON lines."""

import json
import shutil
from typing import IO, TextIO

from ptl.lib.formats.accounting import Record
from ptl.lib.formats.figures import format_moment
from ptl.utils.analysis.presenting.output import write_csv
from ptl.utils.analysis.summarizing.totals import plain

FORMATS = ("csv", "jsonl")
_OWN_COLUMNS = ("record_time", "record_type", "record_id", "record_text", "record_ambiguities")


class Export:
    """Keeps records in ``spool`` until all have been read, and so CSV's columns are known."""

    def __init__(self, form: str, types: str | None, spool: IO[str]) -> None:
        self._form, self._types, self._spool = form, types, spool
        self._columns = dict.fromkeys(_OWN_COLUMNS)
        self.count = 0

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
        self._spool.write(json.dumps(row) + "\n")
        self.count += 1

    def write(self, out: TextIO) -> None:
        """Write all that was kept."""
        self._spool.seek(0)
        if self._form == "csv":
            rows = (json.loads(line) for line in self._spool)
            write_csv(out, [list(self._columns)])
            write_csv(out, ([row.get(column, "") for column in self._columns] for row in rows))
        else:
            shutil.copyfileobj(self._spool, out)
