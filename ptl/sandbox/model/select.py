"""``place`` and ``exec_vnode``: reading them and writing them."""

import functools
from typing import NamedTuple

from ptl.lib.core import chunks
from ptl.sandbox.model import values
from ptl.sandbox.model.errors import Code, Refusal, Unmodelled
from ptl.sandbox.model.objects import Placement, Share
from ptl.sandbox.model.world import World


class Place(NamedTuple):
    arrangement: str
    sharing: str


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
        amounts = {n: values.written(world.kind(n), a) for n, a in part.amounts.items()}
        return chunks.format_chunk(part.node.name, amounts)

    return "+".join(f"({'+'.join(map(share, chunk))})" for chunk in placement)


def parse_exec_vnode(world: World, text: str) -> Placement:
    """Return the placement that ``(vnode:resource=value+...)+...`` describes."""
    placement = []
    for chunk in chunks.parse_exec_vnode(text):
        shares = []
        for name, pairs in chunk:
            if name not in world.nodes:
                raise Refusal(Code.UNKNOWN_NODE)
            try:
                amounts = {key: world.amount(key, value) for key, value in pairs}
            except KeyError:
                raise Refusal(Code.UNKNOWN_RESOURCE, text="Unknown resource: ") from None
            except ValueError:
                raise Unmodelled("a wrong value in qrun -H, which only the MoM refuses") from None
            shares.append(Share(world.nodes[name], amounts))
        placement.append(shares)
    return placement
