"""The least size that each vnode must have had, to hold what ran on it."""

from collections import defaultdict

from ptl.lib.core.chunks import split
from ptl.utils.analysis.lives.holdings import Amounts, by_vnode
from ptl.utils.analysis.lives.model import Phase
from ptl.utils.replay.workload.model import SeenVnode


class Sizes:
    """Takes phases in any order."""

    def __init__(self) -> None:
        self._hosts: dict[str, str] = {}
        self._stays: dict[str, list[tuple[float, float, Amounts]]] = defaultdict(list)

    def add(self, phase: Phase, *, alone: bool = False) -> None:
        """Note what a phase had. One that may have been suspended unseen is counted ``alone``."""
        end = phase.start if alone else phase.end
        exec_vnode = phase.fields.get("exec_vnode", "")
        slots = [part.partition("/")[0] for part in split(phase.fields.get("exec_host", ""), "+")]
        chunks = [by_vnode(chunk) for chunk in exec_vnode.split(")+(")]
        if not exec_vnode and phase.hosts:
            given = {"ncpus": 1, **phase.allotted}
            each = {name: -(-value // len(phase.hosts)) for name, value in given.items()}
            slots, chunks = list(phase.hosts), [[(host, each)] for host in phase.hosts]
        taken: dict[str, Amounts] = {}
        for number, chunk in enumerate(chunks):
            for name, amounts in chunk:
                self._hosts.setdefault(name, slots[number] if len(slots) == len(chunks) else name)
                if had := taken.get(name):
                    amounts = {
                        key: had.get(key, 0) + amounts.get(key, 0) for key in {*had, *amounts}
                    }
                taken[name] = amounts
        if len(taken) > 1 and phase.held != phase.allotted:
            # Whole vnodes are taken to be alike, if what it held divides among them.
            share = {name: value / len(taken) for name, value in phase.held.items()}
            if all(value.is_integer() for value in share.values()):
                taken = {name: {**had, **share} for name, had in taken.items()}
        for name, amounts in taken.items():
            if len(taken) == 1 and exec_vnode:
                # If it was exclusive, it held the whole vnode.
                amounts = phase.held
            self._stays[name].append((phase.start, end, amounts))

    def vnodes(self) -> dict[str, SeenVnode]:
        """Return the vnodes, by name."""
        return {n: SeenVnode(self._hosts[n], _peak(self._stays[n])) for n in sorted(self._stays)}


def _peak(stays: list[tuple[float, float, Amounts]]) -> dict[str, float]:
    peak: dict[str, float] = {}
    now: dict[str, float] = {}
    steps = []
    for start, end, amounts in stays:
        for name, value in amounts.items():
            peak[name] = max(peak.get(name, 0), value)
        if end > start:
            steps += [(start, 1, amounts), (end, -1, amounts)]
    for _, sign, amounts in sorted(steps, key=lambda step: step[:2]):
        for name, value in amounts.items():
            now[name] = now.get(name, 0) + sign * value
            peak[name] = max(peak[name], now[name])
    return peak
