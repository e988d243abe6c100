"""The grammar of ``select`` and ``exec_vnode``. It refuses nothing: each reader has its rules."""

import functools
import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

QUOTED = r"""(?:"[^"]*"|'[^']*')"""

#: Names and values as they were written. A word with no ``=`` has an empty value.
Pairs = tuple[tuple[str, str], ...]


class Chunk(NamedTuple):
    """One term of a ``select``."""

    times: int
    resources: Pairs


def split(text: str, separators: str) -> list[str]:
    """Split at each of a character class's ``separators`` that is outside quotes."""
    return re.findall(rf"(?:{QUOTED}|[^{separators}])+", text)


def unquote(text: str) -> str:
    """Return a value without the pair of quotes that is round it, if there is one."""
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "\"'" else text


def pairs(words: Iterable[str]) -> Pairs:
    """Return the name and value in each ``name=value``."""
    parts = (word.strip().partition("=") for word in words)
    return tuple((name.strip(), value) for name, _, value in parts)


def format_chunk(first: object, resources: Mapping[str, object]) -> str:
    """Write a count or a vnode's name, and its resources."""
    return ":".join([str(first), *(f"{name}={value}" for name, value in resources.items())])


@functools.lru_cache(maxsize=1024)
def parse_select(text: str) -> tuple[Chunk, ...]:
    """Return the terms of ``2:ncpus=1+mem=1gb``."""
    found = []
    for term in split(text, "+"):
        words = split(term, ":")
        times = int(words.pop(0)) if words and words[0].strip().isdecimal() else 1
        found.append(Chunk(times, pairs(words)))
    return tuple(found)


def parse_exec_vnode(text: str) -> list[list[tuple[str, Pairs]]]:
    """Return, for each chunk of ``(a:ncpus=1+b:ncpus=1)+(c)``, its vnodes and their resources."""
    found = []
    for chunk in re.findall(rf"""(?:{QUOTED}|\((?:{QUOTED}|[^()"'])*\)|[^+])+""", text):
        shares = (part.partition(":") for part in split(chunk.strip("()"), "+"))
        found.append([(vnode, pairs(split(rest, ":"))) for vnode, _, rest in shares])
    return found
