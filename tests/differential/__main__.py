"""Runs a topic's cases on real PBS and in the sandbox, and shows where they disagree."""

import argparse
import contextlib
import json
import random
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import hypothesis
from hypothesis import HealthCheck, Phase
from hypothesis.internal.conjecture.engine import ConjectureRunner

from differential import recording
from differential.comparing import Tally
from differential.observers import Observer


class Disagreement(Exception):
    pass


def arguments():
    parser = argparse.ArgumentParser(prog="python -m differential", description=__doc__)
    add = parser.add_argument
    add("topic", help="a module in topics/")
    add("--examples", type=int, default=50, help="how many cases to generate (50)")
    add("--seed", type=int, default=random.randrange(10**9), help="by default, a fresh one")
    add("--case", type=json.loads, action="append", help="run this case, in JSON, and no other")
    add("-k", default="", help="take only those of the matrix whose JSON holds this text")
    add("--every", type=int, default=1, help="take only one in so many of the matrix")
    add("--no-shrink", action="store_true", help="go on after a disagreement")
    add("--itself", action="store_true", help="compare PBS with PBS, to find its races")
    add("--show", action="store_true", help="print all that PBS showed")
    add("--record", action="store_true", help="replace the topic's recording with PBS's answers")
    return parser.parse_args()


def generate(strategy, examples, seed, shrink, check):
    """Check generated cases. With ``shrink``, stop at a disagreement, and print its least form."""

    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=examples,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
        phases=[Phase.generate, Phase.shrink],
        verbosity=hypothesis.Verbosity.quiet,
    )
    @hypothesis.given(strategy)
    def agree(case):
        if found := check(case):
            if shrink:
                least[:] = [found]
                raise Disagreement
            print(found, flush=True)

    least = []
    # Hypothesis would follow each new case with some five near-copies of it.
    ConjectureRunner.generate_mutations_from = lambda *_: None
    with contextlib.suppress(Disagreement, hypothesis.errors.Flaky):
        agree()
    print(*least, sep="\n", end="\n" * len(least))


def main():
    args, began = arguments(), time.monotonic()
    topic, tally, answers = recording.topic(args.topic), Tally(), []
    kinds = ("private", "private" if args.itself else "sandbox")
    with contextlib.ExitStack() as stack:
        sides = [stack.enter_context(Observer(kind, topic)) for kind in kinds]
        pool = stack.enter_context(ThreadPoolExecutor(len(sides)))

        def check(case):
            real, model = pool.map(lambda side: side.observe(case), sides)
            if not real["faults"]:
                answers.append((case, real["seen"]))
            if args.show:
                print(json.dumps(real["seen"], indent=1))
            found = tally.add(real, model)
            return found and "\n".join([f"case {json.dumps(case)}", *found])

        matrix = (case for case in getattr(topic, "matrix", list)() if args.k in json.dumps(case))
        for found in filter(None, map(check, args.case or list(matrix)[:: args.every])):
            print(found, flush=True)
        if hasattr(topic, "CASES") and args.examples and not args.case:
            print(f"seed {args.seed}", flush=True)
            shrink = not (args.no_shrink or args.record)
            generate(topic.CASES, args.examples, args.seed, shrink, check)
    if args.record:
        recording.write(args.topic, answers)
    print(f"{tally}; {time.monotonic() - began:.0f} s")
    return int(bool(tally.wrong or not tally.cases))


if __name__ == "__main__":
    sys.exit(main())
