"""``-j auto``: how many clusters this machine has room for."""

import contextlib
import math
import os
from dataclasses import dataclass
from pathlib import Path

import psutil

from ptl.utils.clusters.base import Topology

_MB = 2**20
#: A cluster on the skipping clock waits only while a job burns CPU. Such a job takes its share of
#: the cores for as long as it runs, and more clusters make that share smaller.
_SKIPPING_PER_CORE = 3
#: On the real clock, PBS is idle nine tenths of the time, and the sandbox rather less.
_REAL_PER_CORE = {"private": 4, "sandbox": 2}
#: What a cluster of one host takes, with its worker, and what each further host adds.
_FIRST_HOST, _FURTHER_HOST = 250 * _MB, 100 * _MB
#: Clusters get this share of the available memory, and at most so much for each core.
_MEMORY_SHARE, _MEMORY_PER_CORE = 0.75, 3072 * _MB
_CGROUP = Path("/sys/fs/cgroup")


@dataclass(frozen=True)
class Room:
    """The most clusters at work on each clock, and the bytes that all may take together."""

    skipping: int
    real: int
    memory: float

    def __str__(self) -> str:
        skipping = f"{self.skipping} on the skipping clock and " * bool(self.skipping)
        return f"up to {skipping}{self.real} on the real clock, in {self.memory / 2**30:.1f} GB"


def footprint(topology: Topology) -> int:
    """Return about how many bytes a cluster takes."""
    return _FIRST_HOST + _FURTHER_HOST * (len(topology.hosts) - 1)


def _cores() -> int:
    cores = len(os.sched_getaffinity(0))
    with contextlib.suppress(OSError, ValueError):  # a container's limit, unless it is "max"
        quota, period = map(int, (_CGROUP / "cpu.max").read_text().split())
        cores = min(cores, math.ceil(quota / period))
    return cores


def _available() -> int:
    available = psutil.virtual_memory().available
    with contextlib.suppress(OSError, ValueError):
        available = min(available, int((_CGROUP / "memory.max").read_text()))
    return available


def measure(kind: str, skips: bool) -> Room:
    """Return the room for private clusters or sandboxes."""
    cores = _cores()
    return Room(
        cores * _SKIPPING_PER_CORE if skips else 0,
        cores * _REAL_PER_CORE[kind],
        min(_available() * _MEMORY_SHARE, cores * _MEMORY_PER_CORE),
    )
