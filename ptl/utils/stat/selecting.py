"""Picking, counting and summing objects by ``-a`` and ``-r``."""

import json
import logging
import os
import re
import tarfile
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ptl.lib.cluster.waiting.conditions import Condition, counted, keys_of, value_of, vet
from ptl.lib.cluster.waiting.counting import Census
from ptl.lib.cluster.waiting.values import amount
from ptl.lib.core import attributes, chunks
from ptl.lib.core import constants as c
from ptl.lib.core.snapshots import ACCT_LOGS_PATH
from ptl.lib.core.units import NUMERIC
from ptl.lib.formats.accounting import parse_records
from ptl.lib.formats.batchutils import BatchUtils
from ptl.lib.formats.status import Status
from ptl.lib.formats.text import decode
from ptl.lib.formats.usage import apparent_type
from ptl.lib.hosts.archived import members
from ptl.utils.analysis.reading.sources import ACCOUNTING, Finder

logger = logging.getLogger(__name__)

_QUOTED_VALUE = re.compile(r"""(?<=[=<>~])\s*(["'])(.*)\1$""")
#: Every job and reservation has these, so where none shows them they are hidden.
_FOR_MANAGERS = ("euser", "egroup", "schedselect", "queue_rank")


class _Facts:
    """All that is known of types without asking a server."""

    type_of = staticmethod(attributes.type_of)

    def default_of(self, status: Status, name: str) -> None:
        return None

    def doubt(self, reason: str) -> None:
        raise ValueError(reason)


@dataclass
class Choice:
    """Attributes to show, and conditions to meet: all of them with ``&&``, and else any."""

    terms: list[str]
    every: bool

    @classmethod
    def parse(cls, kind: int | None, attrs: str | None, resources: str | None) -> "Choice":
        """Read ``-a`` and ``-r``. Raises ``ValueError``."""
        whole = f"{attrs or ''} {resources or ''}"
        if "&&" in whole and "||" in whole:
            raise ValueError("use either && or ||, not both")
        base = "Resource_List" if kind in (c.JOB, c.RESV, None) else "resources_available"
        terms = []
        for text, start in ((attrs, ""), (resources, f"{base}.")):
            for term in re.findall(rf"(?:{chunks.QUOTED}|(?!&&|\|\|)[^,])+|&&|\|\|", text or ""):
                if term.strip() not in ("", "&&", "||"):
                    terms.append(start + _QUOTED_VALUE.sub(r"\2", term.strip()))
        return cls(terms, "&&" in whole)

    @property
    def conditions(self) -> list[Condition]:
        """The terms that have an operator."""
        return list(filter(None, map(counted, self.terms)))

    @property
    def names(self) -> list[str]:
        """The attributes in all the terms."""
        return list(dict.fromkeys((counted(t) or Condition(t, c.SET)).name for t in self.terms))

    def vet(self, kind: int | None, objects: Sequence[Status]) -> None:
        """Raise ``ValueError`` for a name that PBS lacks, or a value that it can't have."""
        for name in self.names:
            absent = kind is not None and not any(keys_of(each, name) for each in objects)
            if absent and (remark := attributes.misspelling(name, kind)):
                raise ValueError(remark)
            if absent and objects and kind in (c.JOB, c.RESV) and name.lower() in _FOR_MANAGERS:
                raise ValueError(f"PBS shows {name} only to managers: ask as one")
            if absent and objects and kind is not None:
                logger.warning("no %s has %s", c.PBS_OBJ_MAP[kind], name)
        for condition in self.conditions:
            vet(condition, kind, _Facts())

    def matching(self, objects: Iterable[Status]) -> list[Status]:
        """Return the objects that meet the conditions; or, with none, have an attribute named."""
        wanted = self.conditions or [Condition(name, c.SET) for name in self.names]
        test = all if self.every or not wanted else any
        return [each for each in objects if test(one.met_by(each, _Facts()) for one in wanted)]

    def narrowed(self, objects: Iterable[Status]) -> list[Status]:
        """Return the matching objects, with only the attributes that are named."""
        return [
            {key: each[key] for name in ["id", *self.names] for key in keys_of(each, name)}
            if self.terms
            else each
            for each in self.matching(objects)
        ]

    def counts(self, kind: int | None, objects: Sequence[Status]) -> list[str]:
        """Return ``term:count`` for each condition, and for each value of a bare name."""
        if not self.terms:
            return [str(len(objects))]
        census = Census(kind, self.terms, None, c.PTL_AND if self.every else None, _Facts())
        return [f"{key}:{n}" for key, n in census.counts(self.matching(objects)).items()]

    def totals(self, objects: Sequence[Status]) -> list[str]:
        """Return ``name:sum`` for each attribute named that is an amount."""
        lines = []
        matching = self.matching(objects)
        for name in self.names:
            texts = [text for each in matching if (text := value_of(each, name)) is not None]
            texts = [text for text in texts if not text.startswith("@")]
            kind = attributes.type_of(name) or apparent_type(next(iter(texts), "0"))
            values = [amount(text, kind) for text in texts]
            if kind in NUMERIC and not any(isinstance(value, str) for value in values):
                lines.append(f"{name}:{sum(values)}{'kb' * (kind == 'size')}")
            elif name in self.terms or len(self.names) == 1:
                raise ValueError(f"{name} is not an amount, so it has no total: count it with -c")
        return lines


def _blocks(path: str) -> Iterator[bytes]:
    with tempfile.TemporaryDirectory(prefix="ptl-accounting-") as folder:
        if os.path.isfile(path) and tarfile.is_tarfile(path):
            for name, data in members(path, lambda name: os.path.dirname(name) == ACCT_LOGS_PATH):
                Path(folder, os.path.basename(name)).write_bytes(data)
            if not os.listdir(folder):
                raise ValueError(f"{path} holds no accounting logs")
            path = folder
        for file in Finder().files([path], ACCOUNTING):
            yield from file.blocks()


def accounting_records(path: str, key: str) -> list[Status]:
    """Return the records of one type in a log, a folder of them or a snapshot, as objects."""
    unreadable: list[str] = []
    lines = (line for block in _blocks(path) for line in decode(block).split("\n") if line)
    records = parse_records(lines, unreadable.append)
    found = [{**each.fields, "id": each.id} for each in records if each.type == key]
    if unreadable:
        logger.warning("%s: left out lines that are in no record: %d", path, len(unreadable))
    return found


def _typed(name: str, value: Any) -> Any:
    """Return a number as one. A name, such as a job's, stays text whatever it looks like."""
    kind = attributes.type_of(name) or (apparent_type(str(value)) if "." in name else None)
    return amount(value, kind) if isinstance(value, str) and kind in ("long", "float") else value


def show(objects: Sequence[Any], form: str | None, heading: str = "") -> None:
    """Print objects in full, or as ``json``, ``sline`` (one to a line) or ``ids``."""
    if form == "json":
        typed = [{name: _typed(name, value) for name, value in each.items()} for each in objects]
        print(json.dumps(typed, indent=4, sort_keys=True))
    elif form == "ids":
        print(*[f"{heading}:"] * bool(heading), *(each["id"] for each in objects), sep="\n")
    elif form == "sline":
        for each in objects:
            print(f"{each['id']}:", *(f"{k}={v}" for k, v in each.items() if k != "id"))
    else:
        BatchUtils().display_dictlist(objects)
