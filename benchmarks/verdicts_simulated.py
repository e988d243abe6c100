"""How often the comparison of two results files calls a regression, over seeded simulated runs."""

import argparse
import random

from ptl.utils.analysis.comparing.compare import Run, compare
from ptl.utils.analysis.comparing.results import parse_results


def simulated(rng: random.Random, means: list[float], trials: int, noise: float) -> Run:
    """Return a run with a measure in seconds for each of these true means."""
    measurements = [
        {
            "test_measure": f"time{number}",
            "unit": "sec",
            "test_data": {"trials": [{"value": mean * rng.gauss(1, noise)} for _ in range(trials)]},
        }
        for number, mean in enumerate(means)
    ]
    test = {"results": {"1": {"status": "PASS", "measurements": measurements}}}
    return parse_results({"testsuites": {"Suite": {"testcases": {"test": test}}}}, "simulated")


def main() -> None:
    """Print the share of false alarms, and of slowdowns in one measure that are caught."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=2000, help="pairs of runs for each figure")
    parser.add_argument("--measures", type=int, nargs="+", default=[1, 5, 10, 20])
    parser.add_argument("--trials", type=int, default=5)
    parser.add_argument("--noise", type=float, default=0.05)
    parser.add_argument("--slowdown", type=float, default=0.2)
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    rng = random.Random(args.seed)
    print("measures  false alarms  slowdowns caught")
    for count in args.measures:
        alarms = caught = 0
        same = [10.0] * count
        for _ in range(args.pairs):
            base, again, slower = (
                simulated(rng, means, args.trials, args.noise)
                for means in (same, same, [10 * (1 + args.slowdown), *same[1:]])
            )
            alarms += bool(compare(base, again).regressions(0))
            caught += "Suite.test time0" in compare(base, slower).regressions(0)
        print(f"{count:8}{alarms / args.pairs:14.1%}{caught / args.pairs:18.1%}", flush=True)


if __name__ == "__main__":
    main()
