"""How two runs were made, and whether they are alike enough to put a change down to the build."""

import statistics
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

#: Runs are unlike if one had this many times as many processes waiting for each CPU.
_BUSIER = 1.25
_UNSET = "not given"


@dataclass
class Conditions:
    """All but the results of a run. What it did not record is missing, None or empty."""

    #: Its ``path``, ``version`` and ``hash``.
    build: dict[str, str] = field(default_factory=dict)
    #: The kind of cluster, its clock and so on.
    facts: dict[str, str] = field(default_factory=dict)
    #: ``-p``, but for the names of hosts.
    params: dict[str, str] | None = None
    #: What the tests say of the size of their work.
    sizes: dict[str, str] = field(default_factory=dict)
    system: str = ""
    cpus: float | None = None
    #: The load average before the run, and after each test that measured something.
    load_before: float | None = None
    loads: list[float] = field(default_factory=list)

    @property
    def load(self) -> float | None:
        """The load under which the measures were taken."""
        return statistics.fmean(self.loads) if self.loads else self.load_before

    @property
    def crowding(self) -> float | None:
        """How many processes shared each CPU. With one to spare, the load makes no odds."""
        return max(self.load / self.cpus, 1) if self.cpus and self.load is not None else None


class Difference(NamedTuple):
    """Something in which two runs differ."""

    what: str
    base: str
    new: str
    #: Whether it makes the runs unlike.
    matters: bool = True

    def __str__(self) -> str:
        return f"the runs differ in {self.what}: {self.base} and {self.new}"


def differences(base: Conditions, new: Conditions, load_counts: bool) -> list[Difference]:
    """Return what both runs recorded, besides their builds, and that is not the same."""
    found = [Difference(key, value, new.facts.get(key, value)) for key, value in base.facts.items()]
    kinds = [side.facts.get("cluster", "real PBS") for side in (base, new)]
    if {*kinds} == {"sandbox", "real PBS"}:  # Only upstream names no kind, and it has no sandbox.
        found.append(Difference("cluster", kinds[0], kinds[1]))
    if base.params is not None and new.params is not None:
        found += [
            Difference(f"-p {key}", base.params.get(key, _UNSET), new.params.get(key, _UNSET))
            for key in base.params | new.params
        ]
    found += [Difference(key, size, new.sizes.get(key, size)) for key, size in base.sizes.items()]
    if base.system and new.system:
        found.append(Difference("system", base.system, new.system, matters=False))
    crowds = base.crowding, new.crowding
    if (
        load_counts
        and crowds[0]
        and crowds[1]
        and not 1 / _BUSIER < crowds[1] / crowds[0] < _BUSIER
    ):
        found.append(Difference("load", f"{base.load:.1f}", f"{new.load:.1f}"))
    return [each for each in found if each.base != each.new]


def doubts(base: Conditions, new: Conditions, load_counts: bool) -> Iterator[str]:
    """Yield what else a reader should know before trusting the comparison."""
    if base.build.get("hash") and base.build["hash"] == new.build.get("hash"):
        yield "the builds are identical: they have the same hash"
    if {side.facts.get("cluster") for side in (base, new)} == {"sandbox"}:
        yield "both runs were on the sandbox, whose timings are not PBS's"
    for name, side, other in (("base", base, new), ("new", new, base)):
        unknown = [key for key in other.facts if key not in side.facts]
        unknown += ["load"] * (load_counts and side.load is None and other.load is not None)
        if unknown:
            yield f"the {name} run may differ in what it does not record: {', '.join(unknown)}"
        if load_counts and (side.crowding or 1) > 1:
            yield (
                f"the machine was busy in the {name} run (load {side.load:.1f} on {side.cpus:g} "
                "CPUs): pbs_benchpress --against allows for that"
            )
