"""Before anything starts: where each test will run, how long it may take, and what is skipped."""

import heapq
import inspect
import linecache
import random
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ptl.utils.clusters import providers, requirements
from ptl.utils.clusters.base import Topology
from ptl.utils.runner.results.model import Case
from ptl.utils.runner.select.collection import Test
from ptl.utils.runner.settings import LONGEST_LIMIT, Settings

_PAUSE = re.compile(r"\b(?:sleep\(|offset\s*=\s*)(\d+)")
_WAIT = re.compile(r"\.(?:expect|restart|log_match)\(")
_SECONDS_PER_TEST = 2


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


def plan(tests: Sequence[Test], settings: Settings, history: Mapping[str, float]) -> list[Planned]:
    """Match each test to a cluster. ``history`` has the seconds that tests took last time."""
    roles, placement, limit = settings.roles, settings.placement, settings.time_limit
    fixed = providers.topology_of(roles) if roles else None
    planned = []
    for test in tests:
        case = test.case(placement)
        topology = fixed or requirements.shape(case.requirements)
        unmet = []
        if test.stated:
            unmet = requirements.unmet(case.requirements, topology, settings.mock_mom)
            if settings.cluster != "existing":
                platform = settings.platform or "linux"
                unmet += requirements.wrong_platform(case.requirements, platform)
        skip = test.skip_reason or "; ".join(unmet)
        planned.append(
            Planned(
                case,
                None if skip and settings.cluster != "existing" else topology,
                skip,
                demanding=bool(test.stated),
                warnings=requirements.misspelt(*test.stated),
                limit=min(max(limit, test.timeout or 0), LONGEST_LIMIT),
                own_limit=test.timeout,
                estimate=0 if skip else history.get(test.id) or guess_seconds(test),
            )
        )
    return planned
