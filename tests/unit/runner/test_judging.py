"""``--against`` and ``--bisect``, as far as they need no PBS."""

import itertools
import random

import pytest

from ptl.utils.analysis.comparing.compare import Measure, Run, compare
from ptl.utils.runner.results.culprit import Step, of_comparison
from ptl.utils.runner.schedule.turns import orders

QUIET, NOISY = [1, 1.01, 0.99, 1, 1.01], [0.6, 1.5, 0.8, 1.3, 0.9]


def run(rounds, verdict="PASS", **more):
    measures = {("t", "time"): Measure("sec", None, dict(enumerate(rounds)))} if rounds else {}
    return Run("", pairing="x", measures=measures, tests={"t": verdict}, **more)


@pytest.mark.parametrize(
    ("new", "step", "more_rounds"),
    [
        (run(QUIET), Step.GOOD, False),
        (run([1.05 * each for each in QUIET]), Step.GOOD, False),
        (run([1.2 * each for each in QUIET]), Step.BAD, False),
        (run(NOISY), Step.SKIP, True),
        (run([], "FAIL"), Step.BAD, False),
        (run([], "FAIL", unsteady={"t": (1, 5)}), Step.SKIP, False),
        (run([], "SKIP"), Step.SKIP, False),
        (run([]), Step.SKIP, False),
        (run(QUIET, incomplete="interrupted"), Step.SKIP, False),
    ],
)
def test_a_build_is_good_only_if_the_rounds_show_it(new, step, more_rounds):
    found = of_comparison(compare(run([1] * 5), new), 10)
    assert (found.step, found.open) == (step, more_rounds)


def test_each_build_goes_first_once_in_every_two_rounds():
    firsts = [order[0] for order in itertools.islice(orders(random.Random(1)), 40)]
    assert set(zip(firsts[::2], firsts[1::2], strict=True)) == {(0, 1), (1, 0)}


@pytest.mark.parametrize(
    ("args", "status", "said"),
    [
        ("--rounds 5", 2, "--rounds needs --against"),
        ("--against old --repeat-count 2", 2, "give --rounds"),
        ("--against old --cluster sandbox", 2, "--against is for --cluster private"),
        ("--bisect --rounds 5", 128, "--rounds needs --against"),
        ("--bisect --no-such-flag", 128, "no-such-flag"),
        ("--bisect --pbs-exec nothing", 125, "the build is unusable"),
        ("--bisect --cluster sandbox -t Nothing", 125, "the tests cannot run"),
        ("--bisect --cluster sandbox -t TestA.test_skipped", 125, "nothing ran"),
    ],
)
def test_what_cannot_be_judged_is_never_good_or_bad(folder, call, args, status, said):
    folder.write("""
        class TestA(PBSTestSuite):
            def test_runs(self): pass
            @unittest.skip("no")
            def test_skipped(self): pass
    """)
    ran = call(*args.split())
    assert (ran.status, said in ran.out + ran.err) == (status, True), ran
