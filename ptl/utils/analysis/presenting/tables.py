"""Tables of figures, for a terminal and for a page. A figure's key says how to write it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ptl.lib.formats.figures import format_seconds
from ptl.utils.analysis.presenting.output import printable

_WORDS = {"cpu": "CPU", "gpu": "GPU", "seconds": "", "percent": "", "90p": "90%"}


def heading(key: str) -> str:
    """Write a key for people: ``wait_mean_seconds`` is ``Wait mean``."""
    text = " ".join(filter(None, (_WORDS.get(word, word) for word in key.split("_"))))
    return text[:1].upper() + text[1:]


def cell(key: str, value: Any) -> str:
    """Write a figure by how its key ends: ``_seconds``, ``_percent`` or ``_hours``."""
    if value is None:
        return "-"
    if isinstance(value, str):
        return printable(value)
    if key.endswith("_seconds"):
        return format_seconds(round(value))
    if key.endswith("_percent"):
        return f"{value:.1f}%"
    return f"{value:,.2f}" if key.endswith("_hours") else f"{value:,}"


@dataclass(frozen=True)
class Table:
    """Rows of figures by key. A column in which no row has a value is left out."""

    title: str
    rows: Sequence[Mapping[str, Any]]
    #: The heading of the column ``name``.
    of: str = ""
    note: str = ""

    @property
    def keys(self) -> list[str]:
        """The columns."""
        every = dict.fromkeys(key for row in self.rows for key in row)
        return [key for key in every if any(row.get(key) is not None for row in self.rows)]

    @property
    def headings(self) -> list[str]:
        """The columns' names, for people."""
        return [self.of if key == "name" else heading(key) for key in self.keys]

    @property
    def numeric(self) -> list[bool]:
        """Whether each column holds figures rather than text."""
        return [not any(isinstance(row.get(k), str) for row in self.rows) for k in self.keys]

    @property
    def cells(self) -> list[list[str]]:
        """The rows as text."""
        keys = self.keys
        return [[cell(key, row.get(key)) for key in keys] for row in self.rows]

    def lines(self) -> Iterator[str]:
        """Yield the title and the rows in columns, with headings on two lines to save width."""
        parts = [text.rpartition(" ") for text in self.headings]
        rows = [[part[0] for part in parts], [part[2] for part in parts], *self.cells]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        pads = [str.rjust if numeric else str.ljust for numeric in self.numeric]
        yield printable(self.title)
        for row in filter(any, rows):
            cells = (pad(text, width) for pad, text, width in zip(pads, row, widths, strict=True))
            yield "  " + "  ".join(cells).rstrip()
