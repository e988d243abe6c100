"""More or less of the same workload."""

import random
import re
from collections import Counter
from dataclasses import replace

from ptl.utils.replay.workload.cutting import refuse_past_limit
from ptl.utils.replay.workload.model import Submission, Workload

_COPY = re.compile(r"\+\d+")


def original(name: str) -> str:
    """Return the id of the job that this one is a copy of, or else its own."""
    return _COPY.sub("", name)


def scale(workload: Workload, load: float) -> Workload:
    """Return ``load`` times as many arrivals, by copying or dropping jobs picked at random.

    Times stay as they are, and so do days and nights. The picks are always the same.
    """
    if load == 1:
        return workload
    refuse_past_limit(round(load * sum(len(job.tasks) for job in workload.jobs)))
    arriving = [job.id for job in workload.jobs if job.arrival >= workload.start]
    random.Random(0).shuffle(arriving)
    times = Counter(dict.fromkeys(arriving, int(load)))
    times.update(arriving[: round(load % 1 * len(arriving))])
    jobs: dict[str, Submission] = {}
    for job in workload.jobs:
        for copy in range(times.get(job.id, 1)):
            depend = tuple(pair for pair in job.depend if pair[1] in jobs)
            name = re.sub(r"(?=\[)|$", f"+{copy}", job.id, count=1) if copy else job.id
            jobs[name] = replace(job, id=name, depend=depend)
    return replace(workload, jobs=tuple(jobs.values()))
