"""``--against``: two builds take turns at the same tests, each turn on new clusters.

Trials on one cluster share its processes' luck, and a stretch of time shares the machine's load.
So one observation is a round: a turn of each build, one straight after the other.
"""

import copy
import dataclasses
import random
import secrets
import signal
import time
from collections.abc import Iterator, Sequence

from ptl.lib.core.errors import ClusterError
from ptl.utils.analysis.comparing.compare import FEWEST_SAMPLES
from ptl.utils.runner.errors import UsageError, writing
from ptl.utils.runner.reports import comparison
from ptl.utils.runner.reports.display import Display
from ptl.utils.runner.reports.outputs import check_results_path
from ptl.utils.runner.results import culprit, results_file
from ptl.utils.runner.results.model import Result, Run
from ptl.utils.runner.schedule import reruns
from ptl.utils.runner.schedule.bench import cluster_maker
from ptl.utils.runner.schedule.planning import Planned
from ptl.utils.runner.schedule.recorder import UNFINISHED
from ptl.utils.runner.schedule.session import Session
from ptl.utils.runner.settings import Settings

ROUNDS = 10
#: Under ``--bisect`` the rounds are judged this often, and doubled each time that settles nothing.
_LOOKS = 3


class OldBuildError(ClusterError):
    """The build that ``--against`` names is unusable, which says nothing of the other."""


@dataclasses.dataclass
class _Side:
    name: str
    settings: Settings
    run: Run

    def blamed(self, error: BaseException) -> BaseException:
        if self.name == "old" and isinstance(error, ClusterError):
            return OldBuildError(f"--against {self.settings.pbs_exec}: {error}")
        return error

    def results(self, test: Planned) -> list[Result]:
        return [result for result in self.run.results if result.case.id == test.case.id]


def orders(rng: random.Random) -> Iterator[list[int]]:
    """Yield each round's order: a toss, and then its reverse, which cancels a drift."""
    while True:
        order = rng.sample([0, 1], 2)
        yield from (order, order[::-1])


class Turns:
    """Stands in for a ``Session``. ``run`` gets the new build's results."""

    def __init__(
        self, run: Run, tests: Sequence[Planned], settings: Settings, display: Display
    ) -> None:
        self.run = run
        self.error: BaseException | None = None
        self.signal = 0
        self._tests, self._settings, self._display = tests, settings, display
        self._began = time.monotonic()
        run.pairing = {"id": secrets.token_hex(8), "looks": _LOOKS if settings.bisect else 1}
        old_path, *reports = comparison.files(settings)
        for path in (settings.results_path, old_path):
            check_results_path(path)
        for path in reports:  # An earlier run's must not speak for this one.
            with writing(path):
                path.unlink(missing_ok=True)
        theirs = dataclasses.replace(
            settings, pbs_exec=settings.against, db_type="json", db_name=str(old_path)
        )
        old = dataclasses.replace(copy.deepcopy(run), cluster_args=theirs.cluster_args, pending={})
        self._sides = [_Side("old", theirs, old), _Side("new", settings, run)]
        for side in self._sides:
            try:
                cluster_maker(side.settings, tests)
            except ClusterError as error:
                raise side.blamed(error) from None

    def execute(self) -> None:
        """Run the rounds, and save both builds' results."""
        stopped = ""
        try:
            stopped = self._play()
        except KeyboardInterrupt:
            stopped, self.signal = "interrupted by SIGINT", signal.SIGINT
        except (UsageError, ClusterError) as error:
            stopped, self.error = str(error), error
        for side in self._sides:
            side.run.stopped = stopped
        self._save()

    def _play(self) -> str:
        """Return why the rounds ended early, if they did."""
        settings, tests, number = self._settings, self._tests, 0
        last = settings.rounds or ROUNDS
        most = last * 2 ** (self.run.pairing["looks"] - 1)
        order = orders(random.Random())
        while tests and number < last:
            number += 1
            for side in self._sides:
                side.run.not_run = len(tests)
            for index in next(order):
                self._save(UNFINISHED)
                side = self._sides[index]
                self._display.say(f"Round {number} of up to {last}: the {side.name} build")
                if stopped := self._turn(side, number, tests):
                    return stopped
            self._save()
            if number == 1:  # A misspelt measure shows now, and not after the last round.
                comparison.read(settings)
            if number == last < most:
                found = culprit.of_comparison(
                    comparison.read(settings), settings.fail_on_regression
                )
                last *= 2 if found.open else 1
            tests = [again for test in tests if (again := self._again(test, number))]
        return ""

    def _turn(self, side: _Side, number: int, tests: Sequence[Planned]) -> str:
        """Run the tests once on a build. Return why there can be no more turns, if so."""
        limit = self._settings.timeout
        left = None if limit is None else limit - (time.monotonic() - self._began)
        path = self._settings.logs_path / f"round-{number}-{side.name}.json"
        settings = dataclasses.replace(
            side.settings, db_type="json", db_name=str(path), timeout=left
        )
        turn = Run(cluster=side.run.cluster, cluster_args=side.run.cluster_args)
        session = Session(turn, tests, settings, self._display)
        session.execute()
        self._display.progress("")
        build = side.run.build
        side.run.product_version = turn.product_version or side.run.product_version
        side.run.machines.update(turn.machines)
        side.run.additional_data.update(turn.additional_data)
        for result in turn.results:
            side.run.add(dataclasses.replace(result, repetition=number))
        side.run.undecided += turn.undecided
        self._save(UNFINISHED)
        results_file.remove(path)
        self.error, self.signal = session.error and side.blamed(session.error), session.signal
        if turn.incomplete and limit is not None and time.monotonic() - self._began >= limit:
            return f"the run reached its --timeout of {limit:g} s"
        if turn.incomplete:
            return f"with the {side.name} build, {turn.stopped or 'not every test ran'}"
        if build and side.run.build != build:
            return f"the {side.name} build changed during the run"
        return ""

    def _again(self, test: Planned, number: int) -> Planned | None:
        """Return a test as the next round has it: to measure, or to see if a difference lasts."""
        results = [side.results(test) for side in self._sides]
        passed = [[r for r in each if r.measurements and not r.status.failed] for each in results]
        if all(passed):
            # Once it is known to measure, it need not try the skipping clock first.
            rerun = reruns.on_the_real_clock(test, passed[0][0], apart=bool(self._settings.limits))
            return dataclasses.replace(rerun, first=None) if rerun else test
        verdicts = {result.status for each in results for result in each}
        return test if len(verdicts) > 1 and number < FEWEST_SAMPLES else None

    def _save(self, stopped: str = "") -> None:
        for side in self._sides:
            side.run.end = time.time()
            so_far = dataclasses.replace(side.run, stopped=side.run.stopped or stopped)
            results_file.save(so_far, side.settings.results_path)
