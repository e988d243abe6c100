"""Writing results, such that text from logs stays text in a terminal and in a spreadsheet."""

import contextlib
import csv
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TextIO

from ptl.lib.core.caller import making
from ptl.utils.analysis.reading.sources import AnalysisError

_FORMULA = re.compile(r"\s*[=+@-]|[\t\r]")
_NUMBER = re.compile(r"[-+]?[0-9]+(\.[0-9]+)?%?")


def write_csv(out: TextIO, rows: Iterable[Sequence[object]]) -> None:
    """Write rows. A cell that a spreadsheet would run as a formula gets a ``'`` before it."""
    csv.writer(out).writerows(
        [f"'{c}" if _FORMULA.match(c) and not _NUMBER.fullmatch(c) else c for c in map(str, row)]
        for row in rows
    )


def printable(value: object) -> str:
    """Return text with its control characters and undecodable bytes spelt out."""
    text = str(value)
    return (
        text
        if text.isprintable()
        else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
    )


def outline(summary: Mapping[Any, Any], indent: str = "") -> Iterator[str]:
    """Yield a ``key:  value`` line for each figure, with nested ones indented."""
    for key, value in summary.items():
        label = f"{indent}{printable(key)}:"
        if isinstance(value, Mapping):
            yield label
            yield from outline(value, indent + "  ")
        elif isinstance(value, list) and value and isinstance(value[0], Mapping):
            yield label
            for item in value:
                yield f"{indent}  " + "  ".join(printable(f"{k}={v}") for k, v in item.items())
        else:
            text = ", ".join(map(str, value)) if isinstance(value, list) else value
            yield f"{label}  {printable(text)}".rstrip()


def table(rows: Sequence[Sequence[object]]) -> Iterator[str]:
    """Yield the lines of rows set in columns."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        yield "  ".join(map(str.ljust, row, widths)).rstrip()


def check_destination(path: str, inputs: Iterable[str]) -> None:
    """Refuse, before any work, a file that can't be made or that is one of the inputs."""
    if os.path.isdir(path) or not os.path.isdir(os.path.dirname(path) or "."):
        raise AnalysisError(f"cannot write {path}: it is a folder, or its folder is missing")
    if os.path.exists(path) and any(
        os.path.exists(p) and os.path.samefile(p, path) for p in inputs
    ):
        raise AnalysisError(f"will not write over {path}, which is being read")


@contextlib.contextmanager
def destination(path: str, append: bool = False) -> Iterator[TextIO]:
    """Open a file for text, or standard output for ``-``. A log's bytes come out as they were."""
    target = sys.stdout.fileno() if path == "-" else path
    try:
        with (
            making(path),
            open(
                target,
                "a" if append else "w",
                encoding="utf-8",
                errors="surrogateescape",
                newline="",
                closefd=path != "-",
            ) as out,
        ):
            yield out
    except BrokenPipeError:
        raise
    except OSError as error:
        raise AnalysisError(f"cannot write {path}: {error.strerror}") from error
