"""``select``, ``place`` and ``exec_vnode``: reading them and writing them."""

import functools
import re
from typing import NamedTuple

from ptl.sandbox.model import values
from ptl.sandbox.model.errors import Code, Refusal, Unmodelled
from ptl.sandbox.model.objects import Attrs, Placement, Share
from ptl.sandbox.model.world import World

#: More chunks than this in one job are refused at once.
MOST_CHUNKS = 1_000_000


class Chunk(NamedTuple):
    times: int
    resources: tuple[tuple[str, str], ...]


class Place(NamedTuple):
    arrangement: str
    sharing: str


def split(text: str, separator: str) -> list[str]:
    """Split at each separator that is outside quotes."""
    return re.findall(rf"""(?:"[^"]*"|'[^']*'|[^{separator}])+""", text)


def unquote(text: str) -> str:
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "\"'" else text


@functools.lru_cache(maxsize=1024)
def chunks(select: str) -> tuple[Chunk, ...]:
    """Return the chunks of a ``select``, or raise ``ValueError``."""
    found = []
    for text in split(select, "+"):
        words = [word.strip() for word in split(text, ":")]
        times = int(words.pop(0)) if words and words[0].isdecimal() else 1
        pairs = [word.partition("=") for word in words]
        if not 0 < times <= MOST_CHUNKS or not all(name and value for name, _, value in pairs):
            raise ValueError(select)
        found.append(Chunk(times, tuple((name, value) for name, _, value in pairs)))
    if not found:
        raise ValueError(select)
    return tuple(found)


def format_chunk(times: int, resources: Attrs) -> str:
    return ":".join([str(times), *(f"{name}={value}" for name, value in resources.items())])


@functools.lru_cache(maxsize=64)
def place(text: str) -> Place:
    """Return the parts of a ``place``, or raise ``ValueError``."""
    words = text.lower().split(":")
    if any(word.startswith("group=") for word in words):
        raise Unmodelled("placement sets (place=group)")
    arrangement = [word for word in words if word in ("free", "pack", "scatter", "vscatter")]
    sharing = [word for word in words if word in ("excl", "exclhost", "shared")]
    if len(arrangement) > 1 or len(sharing) > 1 or len(arrangement + sharing) < len(words):
        raise ValueError(text)
    return Place("".join(arrangement) or "free", "".join(sharing))


def format_exec_vnode(world: World, placement: Placement) -> str:
    def share(part: Share) -> str:
        amounts = (f"{n}={values.written(world.kind(n), a)}" for n, a in part.amounts.items())
        return ":".join([part.node.name, *amounts])

    return "+".join(f"({'+'.join(map(share, chunk))})" for chunk in placement)


def parse_exec_vnode(world: World, text: str) -> Placement:
    """Return the placement that ``(vnode:resource=value+...)+...`` describes."""
    placement = []
    for chunk in re.findall(r"\([^)]*\)|[^+()]+", text):
        shares = []
        for part in chunk.strip("()").split("+"):
            name, *words = part.split(":")
            if name not in world.nodes:
                raise Refusal(Code.UNKNOWN_NODE)
            pairs = (word.partition("=") for word in words)
            try:
                amounts = {key: world.amount(key, value) for key, _, value in pairs}
            except KeyError:
                raise Refusal(Code.UNKNOWN_RESOURCE) from None
            except ValueError:
                raise Refusal(Code.BAD_VALUE) from None
            shares.append(Share(world.nodes[name], amounts))
        placement.append(shares)
    return placement
