"""The jobs that a site had when it was captured, submitted again as jobs that only sleep."""

import contextlib
import re
from collections.abc import Iterator, Mapping

from ptl.lib.cluster.process.server import ServerDaemon
from ptl.lib.core import constants as c
from ptl.lib.hosts.base import ROOT
from ptl.utils.site.adapting import some
from ptl.utils.site.cloning.requests import resource_flags, withheld
from ptl.utils.site.model import Attributes, Omission

_FLAGS = {
    "Job_Name": "-N",
    "Account_Name": "-A",
    "project": "-P",
    "Priority": "-p",
    "array_indices_submitted": "-J",
}
#: How long a job that asks for no walltime lasts.
_USUAL_SECONDS = 86400
_QUIET = ["-m", "n", "-o", "/dev/null", "-e", "/dev/null"]


def _seconds(duration: str) -> int:
    parts = re.findall(r"\d+", duration.partition(".")[0])
    return sum(int(part) * 60**place for place, part in enumerate(reversed(parts)))


def _number(id: str) -> str:
    return id.partition(".")[0]


def _awaited(job: Attributes) -> Iterator[tuple[str, str]]:
    """Yield each ``after`` dependency's kind, and its job's number."""
    for kind, others in re.findall(r"(after\w*):([^,]+)", job.get("depend", "")):
        yield from ((kind, number) for number in re.findall(r"(?:^|:)([\d\[\]]+)\.", others))


def request(job: Attributes, queues: Mapping[str, str], ids: Mapping[str, str]) -> list[str]:
    """Return a job's ``qsub``. ``queues`` and ``ids`` give the clone's names for the site's."""
    argv = ["qsub", *_QUIET, "-q", queues.get(job["queue"], job["queue"]), *resource_flags(job)]
    argv += [word for key, flag in _FLAGS.items() if key in job for word in (flag, job[key])]
    argv += ["-W", f"group_list={job['egroup']}"] if "egroup" in job else []
    argv += ["-r", "n"] if job.get("Rerunable") == "False" else []
    waits = [f"{kind}:{ids[other]}" for kind, other in _awaited(job) if other in ids]
    argv += ["-W", f"depend={','.join(waits)}"] if waits else []
    argv += (
        ["-h"] if job["job_state"] in "HW" and (not waits or job.get("Hold_Types") != "s") else []
    )
    left = _seconds(job.get("Resource_List.walltime", "")) or _USUAL_SECONDS
    left -= _seconds(job.get("resources_used.walltime", ""))
    return [*argv, "--", "/bin/sleep", str(max(left, 1))]


@contextlib.contextmanager
def _open_and_still(server: ServerDaemon) -> Iterator[None]:
    """Have every queue take jobs, and no scheduler start any."""
    changes = [
        (f"set {word} {each['id']} {key}=", each[key])
        for kind, word, key, hinders in (
            (c.SCHED, "sched", "scheduling", "True"),
            (c.QUEUE, "queue", "enabled", "False"),
            (c.QUEUE, "queue", "from_route_only", "True"),
        )
        for each in server.connection.on_server.look(kind, user=ROOT)
        if each.get(key) == hinders
    ]
    server.connection.qmgr([f"{start}{old != 'True'}" for start, old in changes])
    try:
        yield
    finally:
        server.connection.qmgr([start + old for start, old in changes])


def submit(
    server: ServerDaemon, jobs: Mapping[str, Attributes], queues: Mapping[str, str]
) -> tuple[int, list[Omission]]:
    """Submit jobs as their owners, and start those that ran. Return how many, and the omissions."""
    run, troubles = server.connection.local.run, dict[str, list[str]]()
    ids: dict[str, str] = {}
    barred = withheld(server)
    with _open_and_still(server):
        for id, job in jobs.items():
            state, trouble = job["job_state"], ""
            owner = job.get("euser") or job["Job_Owner"].partition("@")[0]
            asked = {key: value for key, value in job.items() if key not in barred}
            done = run(request(asked, queues, ids), owner, cwd="/")
            if done.rc:
                trouble = f"PBS refuses it: {' '.join(done.err[:1])}"
            else:
                ids[_number(id)] = made = done.out[0]
                if any(other not in ids for _, other in _awaited(job)):
                    troubles.setdefault("it does not wait for a later or a missing job", []).append(
                        id
                    )
                for key in sorted(barred & job.keys()):
                    troubles.setdefault(f"{key} is left to the defaults", []).append(id)
                if state == "R" and (done := run(["qrun", "-H", job["exec_vnode"], made], ROOT)).rc:
                    trouble = (
                        f"it ran, but here is queued: {' '.join(done.err[:1]).replace(made, '')}"
                    )
                elif state == "W":
                    trouble = "it waited for its time, and here is held"
                elif state not in "QHR":
                    trouble = f"it was in state {state}, and here is queued anew"
            if trouble:
                troubles.setdefault(trouble, []).append(id)
    return len(ids), [Omission(some(names, "job"), why) for why, names in troubles.items()]
