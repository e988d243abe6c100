"""Accounting logs."""

import re

from ptl.lib.formats.accounting import parse_fields
from ptl.utils.snapshot.obfuscation.values import Unsafe, Values

_HEAD = re.compile(r"(\d\d/\d\d/\d{4} \d\d:\d\d:\d\d(?:\.\d+)?;[A-Za-z];)([^;\n]*);")
_START = re.compile(r"\n(?=\d\d/\d\d/\d{4} \d\d:)")
#: The sentences that PBS writes in place of fields. Any other goes.
_SENTENCE = re.compile(
    r"(Job deleted as result of dependency on job )(\S+)|Job rejected by all possible destinations"
    r"|Job deleted, execution failed too many times"
)


def _message(values: Values, text: str) -> str:
    if said := _SENTENCE.fullmatch(text):
        return said[1] + values.ids(said[2]) if said[1] else text
    words = []
    for key, value in parse_fields(text)[0].items():
        if pair := values.strictly(key, value):
            if "\n" in pair[1]:
                raise Unsafe("a value of several lines")
            quote = ""
            if '"' in text or "'" in text:
                quote = next((mark for mark in "\"'" if f"{key}={mark}{value}{mark}" in text), "")
            words.append(f"{pair[0]}={quote}{pair[1]}{quote}")
    return " ".join(words)


def _record(values: Values, text: str) -> str | None:
    """Rewrite a record. The lines after its first are a hook's text, or else are rubbish."""
    if head := _HEAD.match(text):
        message = text[head.end() :].strip()
        for reading in dict.fromkeys([message, message.partition("\n")[0].strip()]):
            try:
                return f"{head[1]}{values.ids(head[2])};{_message(values, reading)}\n"
            except (Unsafe, ValueError):
                continue
    return None


def records(values: Values, text: str) -> tuple[str, int]:
    """Return a log rewritten, and how many of its records were damaged and have been left out."""
    lines = text.replace("\r\n", "\n").replace("\r", "\n")
    made = [_record(values, each) for each in _START.split(lines) if each.strip()]
    return "".join(filter(None, made)), made.count(None)
