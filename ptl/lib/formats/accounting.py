"""Accounting records. PBS writes ``key=value`` pairs between blanks and escapes nothing."""

import functools
import json
import re
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from ptl.lib.formats.logs import local_hour
from ptl.lib.formats.usage import BUILT_IN_TYPES, USED, typed_resources, typed_usage, typed_value

#: A year before 1970 or after 2199 is damage.
_HEAD = re.compile(
    r"(\d\d/\d\d/(?:19[7-9]|2[01]\d)\d \d\d):([0-5]\d:\d\d)(\.\d+)?;([A-Za-z]);([^;\n]*);", re.ASCII
)
_NAME = r"[A-Za-z_][\w.-]*"
_KEY = re.compile(rf"(?<![^ ])({_NAME})=")
_CLOSING = {quote: re.compile(rf"{quote}(?= +{_NAME}=|$)") for quote in "\"'"}
#: Fields in which users may put anything, and the keys that PBS writes after them.
_NAMES = {
    "account": re.compile(r'"(?= (?:project|accounting_id|jobname)=)'),
    "project": re.compile(r'"(?= (?:accounting_id|jobname)=)'),
}
_USAGE = (USED, "resources_used_incr.")
#: What PBS writes after the usage, in this order.
_TAIL = re.compile(r"(?: eligible_time=[\d:]+)?(?: run_count=\d+)?$")
#: What follows the usage in a ``z`` record.
_RELEASED = re.compile(r"resources_released=\(\S*\)$")
#: An account that needs no quotes, though PBS always gives it them.
_PLAIN_ACCOUNT = re.compile(r' account="([^ "]*)"(?= (?:project|accounting_id|jobname)=)')
_BARE_CR = re.compile(r"\r(?=\d\d/\d\d/\d{4} [\d:.]+;[A-Za-z];)")
_MOST_LINES = 100
_LONGEST_TAIL = 80
_NUMBERS = "ctime qtime etime start end duration session run_count Exit_status start_time end_time"
_FIELD_TYPES = dict.fromkeys(_NUMBERS.split(), "long") | {"eligible_time": "duration"}
_JSON = json.JSONDecoder()

#: The keys of a plain record, and what matches their values. Records then share their keys.
_Shape = tuple[tuple[str, ...], Callable[[str], re.Match[str] | None]]
_MOST_PLAIN = 200
#: The last few shapes, by their number of blanks. Only a cache: any shape gives the same fields.
_RECENT_SHAPES: list[tuple[_Shape, ...]] = [()] * _MOST_PLAIN


@dataclass(frozen=True)
class Record:
    """One accounting record."""

    time: float
    #: ``Q`` queued, ``S`` started, ``R`` requeued, ``E`` ended, ``D`` deleted, and so on.
    type: str
    id: str
    #: All that follows the id. Some records, such as ``A``, are free text and have no fields.
    message: str
    #: The values as text, without the quotes that PBS put round them.
    fields: dict[str, str]
    #: Why the fields could be read in another way, if they could.
    ambiguities: tuple[str, ...] = ()

    @property
    def usage(self) -> dict[str, Any]:
        """``resources_used``, typed, by resource name."""
        return typed_usage(self.fields)

    @property
    def requested(self) -> dict[str, Any]:
        """``Resource_List``, typed, by resource name."""
        return typed_resources(self.fields, "Resource_List.")

    @property
    def values(self) -> dict[str, Any]:
        """Every field, typed. Names, such as a job's or a project's, stay text."""
        return {key: _typed_field(key, text) for key, text in self.fields.items()}

    def number(self, key: str) -> int | None:
        """Return a whole-number field, such as ``start``; None if it is absent or no number."""
        text = self.fields.get(key, "")
        return int(text) if re.fullmatch(r"-?[0-9]{1,19}", text) else None


def _typed_field(key: str, text: str) -> Any:
    if key in _FIELD_TYPES:
        return typed_value(key, text, _FIELD_TYPES)
    resource = key.partition(".")[2]
    return typed_value(resource, text) if resource else text


@functools.lru_cache(maxsize=4096)
def _is_free(key: str) -> bool:
    """Return whether a hook may have put any text at all in this field."""
    return key.startswith(_USAGE) and key.partition(".")[2] not in BUILT_IN_TYPES


class _Mark(NamedTuple):
    """A place at which a field may start."""

    key: str
    start: int
    value: int
    #: Whether the field is free text whose end nothing marks.
    open: bool


def _json_end(text: str, start: int) -> int | None:
    """Return where the JSON object at ``start`` ends, if there is one and a field can end there."""
    quote = "'" if text.startswith("'", start) else ""
    if not text.startswith("{", start + len(quote)):
        return None
    try:
        end = _JSON.raw_decode(text, start + len(quote))[1] + len(quote)
    except (ValueError, RecursionError):
        return None
    return end if text.endswith(quote, 0, end) and text[end : end + 1] in ("", " ") else None


def _marks(text: str) -> list[_Mark]:
    """Find the keys, passing over quoted values, JSON, and what can't follow a hook's text."""
    marks: list[_Mark] = []
    position = 0
    # A search that can reach the end of the text is made once, to keep the time linear.
    names, unclosed = dict(_NAMES), set()
    while match := _KEY.search(text, position):
        key, position = match[1], match.end()
        follows = key.startswith(_USAGE) or _RELEASED.match(text, match.start())
        if marks and marks[-1].open and not follows:
            continue
        end, quote = None, text[position : position + 1]
        if key.startswith(_USAGE):
            end = _json_end(text, position)
        elif quote in _CLOSING and quote not in unclosed:
            ends = filter(None, (names.pop(key, None), _CLOSING[quote]))
            if closing := next(filter(None, (e.search(text, position + 1) for e in ends)), None):
                end = closing.end()
            else:
                unclosed.add(quote)
        marks.append(_Mark(key, match.start(), position, end is None and _is_free(key)))
        position = end or position
    return marks


def _misplaced(marks: list[_Mark], index: int) -> bool:
    """Return whether a usage key breaks the alphabetical order in which PBS writes them."""
    family = marks[index].key.partition(".")[0] + "."
    near = marks[max(index - 1, 0) : index + 2]
    keys = [mark.key.lower() for mark in near if mark.key.startswith(family)]
    return keys != sorted(keys)


def _settle(marks: list[_Mark]) -> tuple[list[_Mark], list[str]]:
    """Keep the likeliest place of each key, and say where that took a guess."""
    places = defaultdict(list)
    for index, mark in enumerate(marks):
        places[mark.key].append(index)
    first_open = next((index for index, mark in enumerate(marks) if mark.open), len(marks))
    dropped, doubts = set(), []
    for key, indexes in places.items():
        if len(indexes) > 1:
            doubts.append(f"{key} appears {len(indexes)} times")
            if indexes[0] <= first_open:
                best = indexes[0]
            else:
                best = min(indexes, key=lambda i: (_misplaced(marks, i), marks[i - 1].open, -i))
            dropped.update(set(indexes) - {best})
    kept = [mark for index, mark in enumerate(marks) if index not in dropped]
    for index, mark in enumerate(kept[:-1]):
        if mark.open and (_misplaced(kept, index) or _misplaced(kept, index + 1)):
            doubts.append(f"{kept[index + 1].key} may be part of the value of {mark.key}")
    return kept, doubts


def _unquoted(key: str, value: str) -> str:
    quoted = len(value) > 1 and value[0] == value[-1] and value[0] in _CLOSING
    return value[1:-1] if quoted and not key.startswith(_USAGE) else value


@functools.lru_cache(maxsize=4096)
def _shape(keys: tuple[str, ...]) -> _Shape | None:
    """Return the shape with these keys, if they are read as they stand when no value has blanks."""
    if not all(re.fullmatch(_NAME, key) for key in keys):
        return None
    fields, doubts = _parse_carefully(" ".join(f"{key}=1" for key in keys))
    if tuple(fields) != keys or doubts:
        return None
    words = (re.escape(key) + "=([^ ]*)" for key in keys)
    return tuple(map(sys.intern, keys)), re.compile(" ".join(words)).fullmatch


def _plain_fields(text: str) -> dict[str, str] | None:
    """Split the common record, in which no value has blanks or quotes; None for any other."""
    if '"' in text and (account := _PLAIN_ACCOUNT.search(text)):
        text = f"{text[: account.start()]} account={account[1]}{text[account.end() :]}"
    blanks = text.count(" ")
    if '"' in text or "'" in text or blanks >= _MOST_PLAIN:
        return None
    recent = _RECENT_SHAPES[blanks]
    for keys, fullmatch in recent:
        if match := fullmatch(text):
            return dict(zip(keys, match.groups()))  # noqa: B905
    try:
        fields = dict([word.split("=", 1) for word in text.split(" ")])
    except ValueError:
        return None
    if len(fields) <= blanks or not (shape := _shape(tuple(fields))):
        return None
    _RECENT_SHAPES[blanks] = (shape, *recent[:2])
    return fields


def parse_fields(message: str) -> tuple[dict[str, str], tuple[str, ...]]:
    """Return the fields of a record's message, and what is ambiguous about them."""
    text = message.strip()
    if fields := _plain_fields(text):
        return fields, ()
    return _parse_carefully(text)


def _parse_carefully(text: str) -> tuple[dict[str, str], tuple[str, ...]]:
    if not _KEY.match(text):
        return {}, ()
    tail = _TAIL.search(text, max(len(text) - _LONGEST_TAIL, 0))
    assert tail
    text = text[: tail.start()]
    marks, doubts = _settle(_marks(text))
    ends = [mark.start - 1 for mark in marks[1:]] + [len(text)]
    fields = {}
    for mark, end in zip(marks, ends, strict=True):
        value = text[mark.value : end]
        fields[mark.key] = value if mark.open else _unquoted(mark.key, value.rstrip(" "))
    fields.update(re.findall(r"(\w+)=(\S+)", tail[0]))
    return fields, tuple(doubts)


@functools.cache
def _seconds(clock: str) -> int:
    return 60 * int(clock[:2]) + int(clock[3:])


def _record(line: str) -> Record | None:
    if not (head := _HEAD.match(line)):
        return None
    hour, clock, fraction, kind, name = head.groups()
    try:
        when = local_hour(hour, time.tzname) + _seconds(clock)
    except ValueError:
        return None
    message = line[head.end() :].rstrip()
    fields, doubts = parse_fields(message)
    return Record(when + float(fraction) if fraction else when, kind, name, message, fields, doubts)


def parse_record(line: str) -> Record:
    """Return the record in one line; raise ``ValueError`` if it holds none."""
    record = _record(line.lstrip("\ufeff"))
    if record is None:
        raise ValueError(f"not an accounting record: {line[:80]!r}")
    return record


def _breaks_off(record: Record) -> bool:
    """Return whether a record ends in free text, where PBS always writes more."""
    fields = record.fields
    last = next(reversed(fields), "")
    if record.type == "a":
        return False
    if last in _NAMES or _is_free(last):
        return True
    return "jobname" not in fields and any(fields.get(key, "").startswith('"') for key in _NAMES)


def _split_at_bare_crs(lines: Iterable[str]) -> Iterator[str]:
    for line in lines:
        if "\r" in line:
            yield from _BARE_CR.split(line)
        else:
            yield line


class RecordReader:
    """Reads records from lines that come in batches, and tells ``unreadable`` of other lines.

    A record that breaks off at a newline in a value goes on in the unstamped lines below it.
    """

    def __init__(self, unreadable: Callable[[str], object] | None = None) -> None:
        self._unreadable = unreadable
        self._held: list[str] = []

    def feed(self, lines: Iterable[str]) -> Iterator[Record]:
        """Yield the records that these lines complete."""
        for raw in _split_at_bare_crs(lines):
            line = raw.lstrip("\ufeff").rstrip("\r\n")
            record = _record(line)
            if record:
                if self._held:
                    yield from self.finish()
                if _breaks_off(record):
                    self._held = [line]
                else:
                    yield record
            elif self._held:
                self._held.append(line)
                whole = not _breaks_off(parse_record("\n".join(self._held)))
                if whole or len(self._held) == _MOST_LINES:
                    yield from self.finish()
            elif line.strip() and self._unreadable:
                self._unreadable(line)

    def finish(self) -> list[Record]:
        """Return the record that was waiting for more lines, if there is one."""
        held, self._held = self._held, []
        return [parse_record("\n".join(held))] if held else []


def parse_records(
    lines: Iterable[str], unreadable: Callable[[str], object] | None = None
) -> Iterator[Record]:
    """Yield the records in these lines, and call ``unreadable`` with each line that is in none."""
    reader = RecordReader(unreadable)
    yield from reader.feed(lines)
    yield from reader.finish()
