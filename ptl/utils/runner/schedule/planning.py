"""Before anything starts: where each test will run, how long it may take, and what is skipped."""

import heapq
import inspect
import linecache
import random
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from ptl.utils.clusters import providers, requirements
from ptl.utils.clusters.base import Clock, Topology
from ptl.utils.runner.results.model import Case, Result, Status
from ptl.utils.runner.select.collection import Test
from ptl.utils.runner.settings import LONGEST_LIMIT, Settings

_PAUSE = re.compile(r"\b(?:sleep\(|offset\s*=\s*)(\d+)")
_WAIT = re.compile(r"\.(?:expect|restart|log_match)\(")
_SECONDS_PER_TEST = 2
#: What a second of waiting costs on the skipping clock.
_SKIPPED_SECOND = 0.01
#: With these parameters, every test records measurements.
_MONITORING = ("procmon", "procinfo")


@dataclass(frozen=True)
class Venue:
    """The cluster that a test needs. Tests with the same venue may share one."""

    topology: Topology
    clock: Clock
    #: Whether it must be the only cluster at work, because its tests take timings.
    alone: bool = False

    def __str__(self) -> str:
        clock = self.clock
        notes = ["skipping clock" * clock.skips, clock.start and f"from {clock.start}", clock.zone]
        return str(self.topology) + (f" ({', '.join(filter(None, notes))})" if any(notes) else "")


@dataclass(frozen=True, eq=False)
class Planned:
    """A test with all that is decided about it beforehand."""

    case: Case
    #: The cluster to run on; None for a skipped test that no cluster is built for.
    topology: Topology | None
    #: Why the test will not run, or an empty string.
    skip: str
    #: Whether the test has ``@requirements``, which the cluster's hosts must then meet.
    demanding: bool
    warnings: list[str]
    #: The seconds after which the test is stopped, and those that its ``@timeout`` states.
    limit: float
    own_limit: float | None
    #: The seconds that it is thought to take.
    estimate: float
    #: The same on the real clock.
    real_estimate: float = 0
    clock: Clock = field(default_factory=Clock)
    alone: bool = False
    #: Whether it is a benchmark in the sandbox, whose assertions may be about the model's speed.
    times_model: bool = False
    #: For a rerun on the real clock: the result on the skipping one.
    first: Result | None = None
    #: For a suite's tear-down: the tests that came before it.
    replay: tuple["Planned", ...] = ()
    #: The Dask workers that were lost while it ran, and the messages of its failed tries on them.
    lost: tuple[str, ...] = ()
    retried: tuple[str, ...] = ()

    @property
    def venue(self) -> Venue | None:
        """Where it runs."""
        return Venue(self.topology, self.clock, self.alone) if self.topology else None

    @property
    def log_name(self) -> str:
        """A rerun has a log of its own, so that the skipping clock's is kept."""
        return self.case.id + (".real-clock" if self.first else "")

    @property
    def needs_skipping(self) -> bool:
        """Whether it can't run on the real clock."""
        return bool(self.case.requirements.get("skip_clock"))


def guess_seconds(test: Test) -> float:
    """Guess a test's length from the waits in its source: the same on every machine."""
    code = getattr(inspect.unwrap(test.method), "__code__", None)
    if code is None:
        return _SECONDS_PER_TEST
    last = max((line for *_, line in code.co_lines() if line), default=0)
    source = "".join(linecache.getlines(code.co_filename)[code.co_firstlineno : last])
    return _SECONDS_PER_TEST + len(_WAIT.findall(source)) + sum(map(int, _PAUSE.findall(source)))


def shard(tests: Sequence[Test], number: int, count: int) -> list[Test]:
    """Return share ``number`` of ``count``, which depends only on the tests' names and source."""
    loads = [(0.0, share) for share in range(1, count + 1)]
    taken = set()
    guesses = {test: guess_seconds(test) for test in tests}
    for test in sorted(tests, key=lambda test: (-guesses[test], test.id)):
        load, share = loads[0]
        heapq.heapreplace(loads, (load + guesses[test], share))
        if share == number:
            taken.add(test)
    return [test for test in tests if test in taken]


def shuffle(tests: Sequence[Test], seed: int) -> list[Test]:
    """Shuffle the suites, and each one's tests. Leaving tests out doesn't reorder the rest."""

    def place(test: Test) -> list[float]:
        return [random.Random(f"{seed} {name}").random() for name in (test.suite.__name__, test.id)]

    return sorted(tests, key=place)


def _is_benchmark(test: Test) -> bool:
    return (
        not getattr(test.suite, "nudges", True)
        or any(base.__name__ == "TestPerformance" for base in test.suite.__mro__)
        or "performance" in map(str.lower, test.tags)
    )


def plan(tests: Sequence[Test], settings: Settings, last: Iterable[Result] = ()) -> list[Planned]:
    """Match each test to a cluster. The ``last`` results tell how long tests take on each clock."""
    history = {
        (result.case.id, attempt.clock): attempt.seconds
        for result in last
        for attempt in (result, result.other)
        if attempt and attempt.status is not Status.SKIP
    }
    roles, placement, limit = settings.roles, settings.placement, settings.time_limit
    fixed = providers.topology_of(roles) if roles else None
    planned = []
    for test in tests:
        case = test.case(placement)
        wanted = case.requirements
        topology = fixed or requirements.shape(wanted)
        unmet = []
        if test.stated:
            unmet = requirements.unmet(wanted, topology, settings.mock_mom)
            if settings.cluster != "existing":
                platform = settings.platform or "linux"
                unmet += requirements.wrong_platform(wanted, platform)
            unmet += requirements.wrong_clock(wanted, settings.cluster, settings.no_skipping)
        skip = test.skip_reason or "; ".join(unmet)
        timed = _is_benchmark(test) or any(map(settings.params.get, _MONITORING))
        if timed and settings.sandbox_unasked and not skip:
            skip = (
                "it takes timings, and the sandbox's say nothing of PBS: name a cluster "
                "with --cluster private or -p, or time the model with --cluster sandbox"
            )
        skips = settings.skips and bool(wanted["skip_clock"] or not (wanted["real_clock"] or timed))
        estimate = real = history.get((test.id, "real")) or guess_seconds(test)
        if skips:
            estimate = history.get((test.id, "skip")) or _SECONDS_PER_TEST + real * _SKIPPED_SECOND
        planned.append(
            Planned(
                case,
                None if skip and settings.cluster != "existing" else topology,
                skip,
                demanding=bool(test.stated),
                warnings=requirements.misspelt(*test.stated),
                limit=min(max(limit, test.timeout or 0), LONGEST_LIMIT),
                own_limit=test.timeout,
                estimate=0 if skip else estimate,
                real_estimate=real,
                clock=Clock() if skip else Clock(skips, wanted["start_time"], wanted["timezone"]),
                alone=timed and settings.auto,
                times_model=settings.cluster == "sandbox" and _is_benchmark(test),
            )
        )
    return planned
