"""Doing one thing on many hosts."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

_MOST_THREADS = 32


def at_once(work: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Do the same to each item, all at the same time, and return the results in order."""
    items = list(items)
    if len(items) < 2:
        return [work(item) for item in items]
    pool = ThreadPoolExecutor(min(len(items), _MOST_THREADS))
    try:
        return list(pool.map(work, items))
    finally:
        # A timeout or Ctrl-C must not wait for a host that hangs.
        pool.shutdown(wait=False, cancel_futures=True)
