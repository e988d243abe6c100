"""Judging the change in each measure between two runs."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ptl.utils.analysis.comparing.stats import Sample, margin
from ptl.utils.analysis.reading.sources import AnalysisError

BETTER, WORSE, UNCLEAR, TOO_FEW = "better", "worse", "no clear change", "too few samples"
#: A clear change in a measure for which nothing says whether higher is better.
CHANGED = "changed"
FEWEST_SAMPLES = 3
#: The chance that any measure at all is called worse when nothing has changed.
FALSE_ALARMS = 0.04
_WIDEST_TAIL = 0.025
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


@dataclass
class Run:
    """What there is to compare in one run. A measure's key is its test, or log, and its name."""

    label: str
    version: str = ""
    measures: dict[tuple[str, str], Measure] = field(default_factory=dict)
    #: Each test's verdict.
    tests: dict[str, str] = field(default_factory=dict)
    #: The parameters that sized the work.
    settings: dict[str, str] = field(default_factory=dict)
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
        width = margin(self.base, self.new, self.tail, self.relative)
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


def _in_unit(measure: Measure, unit: str) -> Sample | None:
    """Return a sample in another unit, if one can be turned into the other."""
    if measure.unit.lower() == unit.lower():
        return measure.sample
    have, want = _seconds_in(measure.unit), _seconds_in(unit)
    if not have or not want:
        return None
    scale, (mean, variance, size, low, high, values) = have / want, measure.sample
    scaled = [value * scale for value in values]
    return Sample(mean * scale, variance * scale**2, size, low * scale, high * scale, scaled)


def compare(base: Run, new: Run, directions: Mapping[str, bool] | None = None) -> Comparison:
    """Compare two runs. ``directions`` says, by measure name, whether higher is better."""
    directions = directions or {}
    if unknown := set(directions) - {name for _, name in (*base.measures, *new.measures)}:
        raise AnalysisError(f"neither run has a measure named {', '.join(sorted(unknown))}")
    notes = [f"{run.label}: {note}" for run in (base, new) for note in run.notes]
    for setting, value in base.settings.items():
        if new.settings.get(setting, value) != value:
            notes.append(f"the runs differ in {setting}: {value} and {new.settings[setting]}")
    pairs = {}
    for key in {**base.measures, **new.measures}:
        old, fresh = base.measures.get(key), new.measures.get(key)
        if not old or not fresh:
            notes.append(f"{' '.join(key)} is only in {(base if old else new).label}")
        elif sample := _in_unit(fresh, old.unit):
            pairs[key] = old, sample
        else:
            notes.append(f"{' '.join(key)} is in {old.unit} and in {fresh.unit}: not compared")
    # Bonferroni: the measures share the allowance, and no interval is below 95%.
    judged = sum(_enough(old.sample, sample) for old, sample in pairs.values())
    tail = min(FALSE_ALARMS / max(judged, 1), _WIDEST_TAIL)
    changes = []
    for (group, name), (old, sample) in pairs.items():
        higher = directions.get(name, higher_is_better(name, old.unit))
        changes.append(Change(group, name, old.unit, higher, old.sample, sample, tail))
        if changes[-1].verdict == CHANGED:
            notes.append(
                f"{group} {name}: give --higher-is-better or --lower-is-better to judge it"
            )
    verdicts = (TestChange(t, base.tests.get(t), new.tests.get(t)) for t in base.tests | new.tests)
    tests = [test for test in verdicts if test.base != test.new]
    return Comparison(base, new, changes, tests, notes, 1 - 2 * tail)
