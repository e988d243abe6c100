"""Lists the tests that the sandbox judged, and to which real PBS gave another verdict."""

import argparse
import collections
import sys
from pathlib import Path

from ptl.utils.runner.reports.common import headline
from ptl.utils.runner.results import results_file
from ptl.utils.runner.results.model import Status


def load(path):
    results = results_file.load(path).results
    return {(Path(result.case.path).name, result.case.id): result for result in results}


def main():
    parser = argparse.ArgumentParser(prog="python -m differential.verdicts", description=__doc__)
    parser.add_argument("sandbox", type=Path, help="the results of a run in the sandbox")
    parser.add_argument("real", type=Path, help="the results of the same tests on real PBS")
    args = parser.parse_args()
    model, real, wrong = load(args.sandbox), load(args.real), 0
    for key, ours in sorted(model.items()):
        theirs = real.get(key)
        if ours.status is not Status.SKIP and not (theirs and theirs.status is ours.status):
            wrong += 1
            verdict = theirs.status.value if theirs else "not run"
            print(*key, f"is {ours.status.value} in the sandbox and {verdict} on PBS")
            print(f"    {headline(ours.message or (theirs.message if theirs else ''))[:300]}")
    counts = collections.Counter(result.status.value for result in model.values())
    print(f"The sandbox gave {dict(counts)}; {wrong} verdicts differ")
    return int(bool(wrong))


if __name__ == "__main__":
    sys.exit(main())
