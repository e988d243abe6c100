"""Made-up workloads. The same arguments always give the same jobs."""

import math
import random

from ptl.lib.core.units import format_duration
from ptl.utils.replay.workload.model import Submission, Task, Workload

#: Monday 6 January 2025, 08:00 UTC.
MONDAY = 1736150400
USERS = ("alice", "bob", "carol", "dave", "erin", "frank")
_GROUPS = ("physics", "biology")
#: How many times its run time a job asks for.
_CAUTION = (1.2, 1.5, 2, 3)


def generate(
    jobs: int = 200,
    *,
    nodes: int = 8,
    ncpus: int = 8,
    seconds: int = 6 * 3600,
    load: float = 0.9,
    arrays: float = 0.03,
    dependent: float = 0.03,
    seed: int = 1,
    start: int = MONDAY,
) -> Workload:
    """Return ``jobs`` that arrive over ``seconds``, and ask for ``load`` of the nodes' time.

    ``arrays`` and ``dependent`` are the shares of jobs that are arrays, and that wait for another.
    """
    chance = random.Random(seed)
    shapes = [_shape(chance, nodes, ncpus) for _ in range(jobs)]
    lengths = [
        [min(chance.lognormvariate(0, 0.9), 6) for _ in range(4 if is_array else 1)]
        for is_array in (chance.random() < arrays and count == 1 for count, _ in shapes)
    ]
    work = sum(n * cpus * sum(each) for (n, cpus), each in zip(shapes, lengths, strict=True))
    scale = load * nodes * ncpus * seconds / work
    arrivals = sorted(start + int(chance.random() * seconds) for _ in range(jobs))
    made: list[Submission] = []
    for arrival, (count, cpus), each in zip(arrivals, shapes, lengths, strict=True):
        times = [max(round(length * scale), 1) for length in each]
        is_array = len(times) > 1
        user = chance.choices(range(len(USERS)), range(len(USERS), 0, -1))[0]
        earlier = [job.id for job in made[-20:] if job.user == USERS[user] and not job.indices]
        waits = chance.random() < dependent and earlier and not is_array
        walltime = math.ceil((max(times) * chance.choice(_CAUTION) + 10) / 10) * 10
        made.append(
            Submission(
                id=f"{len(made) + 1}{'[]' * is_array}",
                arrival=arrival,
                user=USERS[user],
                group=_GROUPS[user % len(_GROUPS)],
                queue="workq",
                resources={
                    "select": f"{count}:ncpus={cpus}",
                    "walltime": format_duration(walltime),
                },
                tasks=tuple(Task(t, i if is_array else None) for i, t in enumerate(times, 1)),
                depend=(("afterany", earlier[-1]),) if waits else (),
            )
        )
    machine = {"nodes": nodes, "ncpus": nodes * ncpus}
    return Workload(tuple(made), start, start + seconds, source=f"seed {seed}", machine=machine)


def _shape(chance: random.Random, nodes: int, ncpus: int) -> tuple[int, int]:
    """Return a number of chunks and their CPUs: mostly part of a node, at times many nodes."""
    if chance.random() < 0.7:
        return 1, 2 ** chance.randrange(ncpus.bit_length())
    widest = max(nodes // 2, 1).bit_length()
    return 2 ** chance.choices(range(widest), [0.6**power for power in range(widest)])[0], ncpus
