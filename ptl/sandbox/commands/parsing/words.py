"""The ways in which PBS's commands read quoted text."""

import re

from ptl.sandbox.commands.call import Exit
from ptl.sandbox.model.errors import Unmodelled

_WORD = re.compile(r"""(?:"[^"]*"|'[^']*'|\\.|[^\s"'\\])+""", re.DOTALL)
_QUOTING = re.compile(r""""([^"]*)"|'([^']*)'|\\(.)""", re.DOTALL)


class Malformed(Exception):
    def __init__(self, reason: str, at: int) -> None:
        self.reason, self.at = reason, at


def value(text: str, start: int, *, blanks: bool = False) -> tuple[str, int]:
    """Return the value of a ``-l`` or of a directive without its quotes, and where it ends.

    Only the first kind of quote that is met quotes. With ``blanks``, only a comma ends the value.
    """
    start = len(text) - len(text[start:].lstrip())
    kept: list[str] = []
    quote, inside = "", False
    for at, char in enumerate(text[start:], start):
        if char == "&" or not (char.isascii() and (char.isprintable() or char.isspace())):
            raise Malformed("illegal character", at)
        if inside and char == quote:
            inside = False
        elif not inside and char in (quote or "\"'") and (at == start or not blanks):
            quote, inside = char, True
        elif not inside and (char == "," or (char.isspace() and not blanks)):
            return "".join(kept), at
        else:
            kept.append(char)
    if inside:
        raise Malformed("no closing quote", len(text))
    return "".join(kept), len(text)


def arguments(line: str) -> list[str]:
    """Return the words of a ``#PBS`` line. It has no comments."""
    if rest := _WORD.sub("", line).strip():
        if rest == "\\":
            raise Unmodelled("a directive that ends in a backslash")
        raise Exit(1, "qsub: unmatched \0")
    return [_QUOTING.sub(lambda m: "".join(m.groups("")), word) for word in _WORD.findall(line)]
