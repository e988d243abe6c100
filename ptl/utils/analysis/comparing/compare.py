"""Judging the change in each measure between two runs."""

import math
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ptl.utils.analysis.comparing.conditions import Conditions, Difference, differences, doubts
from ptl.utils.analysis.comparing.stats import Sample, margin, paired_margin
from ptl.utils.analysis.reading.sources import AnalysisError

BETTER, WORSE, UNCLEAR, TOO_FEW = "better", "worse", "no clear change", "too few samples"
#: A clear change in a measure for which nothing says whether higher is better.
CHANGED = "changed"
FEWEST_SAMPLES = 3
#: The chance that any measure at all is called worse when nothing has changed.
FALSE_ALARMS = 0.04
_WIDEST_TAIL = 0.025
#: The same for interleaved runs. As many again are called better, which makes 1% in all.
PAIRED_FALSE_ALARMS = 0.005
FAILED = ("FAIL", "ERROR", "TIMEDOUT")

_SECONDS = {"ns": 1e-9, "us": 1e-6, "usec": 1e-6, "ms": 1e-3, "msec": 1e-3, "s": 1, "sec": 1}
_SECONDS |= {"microsecond": 1e-6, "millisecond": 1e-3, "second": 1, "mn": 60, "min": 60}
_SECONDS |= {"minute": 60, "h": 3600, "hr": 3600, "hour": 3600, "day": 86400}
_SIZES = {"b", "byte", "bytes", "kb", "mb", "gb", "tb", "kib", "mib", "gib"}
_BAD_WORDS = {"error", "errors", "failure", "failures", "miss", "misses"}
_LOWER_WORDS = {"time", "latency", "duration", "wait", "delay", "overhead", "memory"}
_HIGHER_WORDS = {"rate", "throughput", "speed", "speedup", "optimized", "efficiency", "bandwidth"}


def _seconds_in(unit: str) -> float | None:
    word = unit.strip().lower()
    return _SECONDS.get(word) or _SECONDS.get(word.removesuffix("s"))


def higher_is_better(name: str, unit: str) -> bool | None:
    """Return which way is up, by the unit and then by the name; None if neither tells."""
    words = set(re.findall("[a-z]+", name.lower()))
    top, *bottom = re.split(r"/|(?<![a-z])per(?![a-z])", unit.lower().replace("_", " "))
    if words & _BAD_WORDS or _seconds_in(top):
        return False
    if bottom and _seconds_in(bottom[-1]):
        return True
    if top.strip() in _SIZES or words & _LOWER_WORDS:
        return False
    return True if words & _HIGHER_WORDS else None


class Measure(NamedTuple):
    """A measure's unit and sample in one run."""

    unit: str
    sample: Sample
    #: The mean of each round, by the round's number.
    rounds: Mapping[str, float] = {}


@dataclass
class Run:
    """What there is to compare in one run. A measure's key is its test, or log, and its name."""

    label: str
    version: str = ""
    measures: dict[tuple[str, str], Measure] = field(default_factory=dict)
    #: Each test's verdict.
    tests: dict[str, str] = field(default_factory=dict)
    #: For a test whose rounds ended differently: in how many it had that verdict, and of how many.
    unsteady: dict[str, tuple[int, int]] = field(default_factory=dict)
    conditions: Conditions = field(default_factory=Conditions)
    #: What it shares with the run whose rounds it alternated with, or an empty string.
    pairing: str = ""
    #: How many chances those two had to stop at a verdict.
    looks: int = 1
    #: Why it lacks results that it should have, or an empty string.
    incomplete: str = ""
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Change:
    """How one measure changed."""

    group: str
    name: str
    unit: str
    higher: bool | None
    base: Sample
    new: Sample
    #: The chance, for each end of the interval, that the truth is beyond it.
    tail: float
    #: Whether the samples' values were observed in pairs.
    paired: bool = False

    @property
    def relative(self) -> bool:
        """Whether ``amount`` and ``interval`` are percentages, and not in the measure's unit."""
        return self.base.mean > 0 and self.new.mean > 0

    @property
    def amount(self) -> float:
        """The change from the base mean to the new one."""
        difference = self.new.mean - self.base.mean
        return 100 * difference / self.base.mean if self.relative else difference

    @property
    def interval(self) -> tuple[float, float] | None:
        """The confidence interval of ``amount``, if there are enough samples for one."""
        if not _enough(self.base, self.new):
            return None
        method = paired_margin if self.paired else margin
        width = method(self.base, self.new, self.tail, self.relative)
        if not self.relative:
            return self.amount - width, self.amount + width
        ratio, factor = self.new.mean / self.base.mean, math.exp(min(width, 50))
        return 100 * (ratio / factor - 1), 100 * (ratio * factor - 1)

    @property
    def verdict(self) -> str:
        """Better or worse only if the whole interval is on one side of no change."""
        interval = self.interval
        if interval is None:
            return TOO_FEW
        if interval[0] <= 0 <= interval[1]:
            return UNCLEAR
        if self.higher is None:
            return CHANGED
        return BETTER if (self.amount > 0) == self.higher else WORSE

    def worse_by(self, percent: float) -> bool:
        """Return whether the measure is worse, by at least this share of the base mean."""
        difference = abs(self.new.mean - self.base.mean)
        return self.verdict == WORSE and 100 * difference >= percent * abs(self.base.mean)

    def rules_out(self, percent: float) -> bool:
        """Return whether the interval shows that the measure is not worse by this much."""
        if not (interval := self.interval):
            return False
        losses = {True: [-interval[0]], False: [interval[1]], None: [-interval[0], interval[1]]}
        limit = percent if self.relative else percent * abs(self.base.mean) / 100
        return max(losses[self.higher]) <= limit


class TestChange(NamedTuple):
    """A test whose verdict differs. None stands for a run that doesn't have the test."""

    test: str
    base: str | None
    new: str | None

    @property
    def kind(self) -> str:
        """``appeared``, ``vanished`` or ``changed``."""
        return "appeared" if not self.base else "vanished" if not self.new else "changed"

    @property
    def broke(self) -> bool:
        """Whether the test passed, and now fails."""
        return self.base == "PASS" and self.new in FAILED


@dataclass(frozen=True)
class Comparison:
    """Two runs, and how they differ."""

    base: Run
    new: Run
    changes: list[Change]
    tests: list[TestChange]
    notes: list[str]
    confidence: float
    differences: list[Difference]
    #: Whether the runs' rounds alternated.
    paired: bool
    #: The notes on measures that could not be compared.
    uncompared: Sequence[str]

    @property
    def unlike(self) -> list[str]:
        """What differs, besides the build, that may account for a change."""
        return [each.what for each in self.differences if each.matters]

    def regressions(self, percent: float) -> list[str]:
        """Name the measures that are worse by this much, and the tests that broke."""
        worse = [f"{c.group} {c.name}" for c in self.changes if c.worse_by(percent)]
        return worse + [test.test for test in self.tests if test.broke]

    def as_json(self) -> dict[str, Any]:
        """Return the comparison as plain data."""
        return {
            "format_version": 1,
            "base": self.base.label,
            "new": self.new.label,
            "confidence": self.confidence,
            "interleaved": self.paired,
            "builds": {"base": self.base.conditions.build, "new": self.new.conditions.build},
            "differences": [each._asdict() for each in self.differences],
            "measures": [_change_json(change) for change in self.changes],
            "tests": [test._asdict() | {"kind": test.kind} for test in self.tests],
            "notes": self.notes,
        }


def _change_json(change: Change) -> dict[str, Any]:
    sides = {"base": change.base, "new": change.new}
    return {
        "group": change.group,
        "measure": change.name,
        "unit": change.unit,
        "higher_is_better": change.higher,
        **{key: {"mean": side.mean, "samples": side.size} for key, side in sides.items()},
        "change": change.amount,
        "change_unit": "%" if change.relative else change.unit,
        "interval": change.interval,
        "verdict": change.verdict,
    }


def _enough(*samples: Sample) -> bool:
    return all(sample.size >= FEWEST_SAMPLES for sample in samples)


def _in_unit(measure: Measure, unit: str) -> Measure | None:
    """Return a measure in another unit, if one can be turned into the other."""
    if measure.unit.lower() == unit.lower():
        return measure
    have, want = _seconds_in(measure.unit), _seconds_in(unit)
    if not have or not want:
        return None
    scale, (mean, variance, size, low, high, values) = have / want, measure.sample
    scaled = [value * scale for value in values]
    sample = Sample(mean * scale, variance * scale**2, size, low * scale, high * scale, scaled)
    return Measure(unit, sample, {key: value * scale for key, value in measure.rounds.items()})


class _Row(NamedTuple):
    unit: str
    base: Sample
    new: Sample


def _paired(base: Run, new: Run) -> bool:
    return bool(base.pairing) and base.pairing == new.pairing


def _rows(
    base: Run, new: Run, only: Collection[str]
) -> tuple[dict[tuple[str, str], _Row], list[str]]:
    """Return the samples of the measures that both runs have, and notes on the others."""
    rows, notes = {}, []
    for key in {**base.measures, **new.measures}:
        old, fresh, name = base.measures.get(key), new.measures.get(key), " ".join(key)
        if only and key[1] not in only:
            continue
        if not old or not fresh:
            notes.append(f"{name} is only in {(base if old else new).label}")
        elif not (scaled := _in_unit(fresh, old.unit)):
            notes.append(f"{name} is in {old.unit} and in {fresh.unit}: not compared")
        elif not _paired(base, new):
            rows[key] = _Row(old.unit, old.sample, scaled.sample)
        elif both := [number for number in old.rounds if number in scaled.rounds]:
            sides = (Sample.of([side.rounds[number] for number in both]) for side in (old, scaled))
            rows[key] = _Row(old.unit, *sides)
        else:
            notes.append(f"{name} has no round in both runs: not compared")
    return rows, notes


def compare_each(
    base: Run,
    others: Sequence[Run],
    directions: Mapping[str, bool] | None = None,
    only: Collection[str] = (),
) -> list[Comparison]:
    """Compare several runs with one.

    ``directions`` says, by measure name, whether higher is better. ``only`` names the measures to
    compare, if not all.
    """
    directions = directions or {}
    known = {name for run in (base, *others) for _, name in run.measures}
    if unknown := {*directions, *only} - known:
        none = "no" if others[1:] else "neither"
        raise AnalysisError(f"{none} run has a measure named {', '.join(sorted(unknown))}")
    found = [_rows(base, new, only) for new in others]
    # Bonferroni: all the measures share the allowance, and no interval is below 95%.
    judged = sum(_enough(row.base, row.new) for rows, _ in found for row in rows.values()) or 1
    return [
        _judge(base, new, rows, left_out, directions, judged)
        for new, (rows, left_out) in zip(others, found, strict=True)
    ]


def _judge(
    base: Run,
    new: Run,
    rows: Mapping[tuple[str, str], _Row],
    left_out: Sequence[str],
    directions: Mapping[str, bool],
    judged: int,
) -> Comparison:
    paired = _paired(base, new)
    allowance = PAIRED_FALSE_ALARMS / new.looks if paired else FALSE_ALARMS
    tail = min(allowance / judged, _WIDEST_TAIL)
    # Interleaved runs shared their load, and verdicts alone don't depend on it.
    load_counts = bool(rows) and not paired
    differing = differences(base.conditions, new.conditions, load_counts)
    notes = [f"{run.label}: {note}" for run in (base, new) for note in run.notes]
    notes += [*map(str, differing), *doubts(base.conditions, new.conditions, load_counts)]
    notes += left_out
    changes = []
    for (group, name), row in rows.items():
        higher = directions.get(name, higher_is_better(name, row.unit))
        changes.append(Change(group, name, row.unit, higher, row.base, row.new, tail, paired))
        if changes[-1].verdict == CHANGED:
            notes.append(
                f"{group} {name}: give --higher-is-better or --lower-is-better to judge it"
            )
    verdicts = (TestChange(t, base.tests.get(t), new.tests.get(t)) for t in base.tests | new.tests)
    tests = [test for test in verdicts if test.base != test.new]
    return Comparison(base, new, changes, tests, notes, 1 - 2 * tail, differing, paired, left_out)


def compare(
    base: Run, new: Run, directions: Mapping[str, bool] | None = None, only: Collection[str] = ()
) -> Comparison:
    """Compare two runs."""
    return compare_each(base, [new], directions, only)[0]
