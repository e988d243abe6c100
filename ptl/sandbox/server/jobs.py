"""A job's life outside its runs: queueing, routing, dependencies, arrays and history."""

import asyncio
import time

from ptl.lib.core.units import duration_seconds
from ptl.sandbox.model import logs, values
from ptl.sandbox.model.errors import Code, Refusal, Unmodelled
from ptl.sandbox.model.objects import Attrs, Job, drop, now
from ptl.sandbox.model.world import World
from ptl.sandbox.server import accounting, admission

TERMINATED, FINISHED, FAILED = 91, 92, 93

_ENDINGS = {TERMINATED: "terminated", FINISHED: "finished", FAILED: "failed"}
_MOST_HOPS = 30
_ARRAY_ONLY = ("array", "array_indices_submitted", "max_run_subjobs", "depend", "block", "comment")
_FULL = (Code.QUEUE_DISABLED, Code.QUEUE_FULL, Code.JOB_LIMIT, Code.RESOURCE_LIMIT)


def when() -> str:
    """Return the time as job comments give it."""
    return time.strftime("%a %b %d at %H:%M")


def settle(world: World, job: Job, announce: bool = True) -> None:
    """Put a job that is not running in the state that its holds and start time call for.

    With ``announce``, one that is then free to run starts a cycle.
    """
    wait = int(job.attrs.get("Execution_Time", 0)) - time.time()
    if job.holds:
        world.set_state(job, "H", 22 if _awaited(job) and "s" in job.holds else 20)
        job.attrs.pop("etime", None)
    elif wait > 0:
        world.set_state(job, "W", 30)
        job.attrs.pop("etime", None)
        asyncio.get_running_loop().call_later(wait, _wake, world, job)
    else:
        world.set_state(job, *(("B", 70) if job.subjobs and "stime" in job.attrs else ("Q", 10)))
        if job.attrs["queue_type"] == "E" and job.state == "Q":
            job.attrs.setdefault("etime", now())
        if announce:
            world.want_cycle()
    refresh_subjobs(job)


def _wake(world: World, job: Job) -> None:
    if job.state == "W" and job.id in world.jobs:
        settle(world, job)
        route(world, job)


def refresh_subjobs(job: Job) -> None:
    """Give the subjobs that have never run their array's attributes."""
    if not job.subjobs:
        return
    shared = {key: value for key, value in job.attrs.items() if key not in _ARRAY_ONLY}
    if job.state == "B":
        shared |= {"job_state": "Q", "substate": "10"}
        del shared["stime"]
    for subjob in job.subjobs.values():
        if subjob.state in "QHWT" and "run_version" not in subjob.attrs:
            index = subjob.attrs["array_index"]
            subjob.attrs = shared | {"array_id": job.id, "array_index": index}
            for key in ("Output_Path", "Error_Path"):
                subjob.attrs[key] = shared[key].replace("^array_index^", index)


def enqueue(world: World, job: Job, attrs: Attrs) -> None:
    """Put a job in the queue that has admitted it."""
    if job.id in world.jobs:
        left = f"dequeuing from {job.attrs['queue']}, state {job.state}"
        world.log_job(job, left, logs.DEBUG2)
    world.jobs[job.id] = job
    job.attrs = attrs | {"qtime": now(), "queue_rank": str(time.time_ns() // 1000)}
    drop(job.attrs, "etime")
    settle(world, job)
    entered = f"enqueuing into {job.attrs['queue']}, state {job.state} hop 1"
    world.log_job(job, entered, logs.DEBUG2)
    accounting.queued(world, job)


def route(world: World, job: Job) -> None:
    """Pass a job on from routing queue to queue, as far as it can go now."""
    for _ in range(_MOST_HOPS):
        queue = world.queues[job.attrs["queue"]]
        switch = {"Q": "started", "H": "route_held_jobs", "W": "route_waiting_jobs"}.get(job.state)
        movable = queue.get("started") == queue.get(switch or "") == "True"
        if job.attrs["queue_type"] != "R" or not movable:
            return
        refusals = []
        for name in values.items(queue.get("route_destinations", "")):
            try:
                enqueue(world, job, admission.admit(world, job, name, routed=True))
                break
            except Refusal as refusal:
                refusals.append(refusal.code)
        else:
            if not any(code in _FULL for code in refusals):
                abort(world, job, Code.NO_ROUTE.value[1])
            return
    abort(world, job, "Job routing over too many hops")


def route_all(world: World) -> None:
    """Try again the jobs that are still in routing queues."""
    if any(queue.get("queue_type") == "Route" for queue in world.queues.values()):
        for job in [job for job in world.live_jobs() if job.attrs["queue_type"] == "R"]:
            route(world, job)


def _links(job: Job) -> list[tuple[str, str]]:
    clauses = (clause.split(":") for clause in values.items(job.attrs.get("depend", "")))
    return [(kind, other.partition("@")[0]) for kind, *others in clauses for other in others]


def _awaited(job: Job) -> list[tuple[str, str]]:
    return [link for link in _links(job) if link[0].startswith("after")]


def _set_links(world: World, job: Job, links: list[tuple[str, str]]) -> None:
    kinds: Attrs = {}
    for kind, other in links:
        kinds[kind] = f"{kinds.get(kind, kind)}:{other}@{world.host}"
    drop(job.attrs, "depend")
    if kinds:
        job.attrs["depend"] = ",".join(kinds.values())


def _met(kind: str, status: int | None) -> bool:
    return {"afterok": status == 0, "afternotok": status not in (0, None)}.get(kind, True)


def check_dependencies(attrs: Attrs) -> None:
    for kind, _ in _links(Job("", attrs)):
        if not kind.startswith("after"):
            raise Unmodelled(f"dependencies of the kind {kind}")


def link(world: World, job: Job) -> str | None:
    """Hold a job for those that it depends on. Return why it can never run, if so."""
    links = []
    named = _awaited(job)
    _set_links(world, job, [(k, n if "." in n else f"{n}.{world.name}") for k, n in named])
    for kind, name in _awaited(job):
        other = world.find_job(name)
        if other is None:
            return f"Job deleted as result of dependency on job {name}"
        if other.parent:
            raise Unmodelled("a dependency on a subjob")
        if other.state == "F":
            status = other.attrs.get("Exit_status")
            if not _met(kind, None if status is None else int(status)):
                return f"Job deleted as result of dependency on job {other.id}"
        elif kind != "after" or not (other.run or other.state == "B"):
            links.append((kind, other.id))
            _set_links(world, other, [*_links(other), (kind.replace("after", "before"), job.id)])
    _set_links(world, job, links)
    if links:
        job.attrs["Hold_Types"] = "s" + job.holds.replace("s", "")
    return None


def release_dependents(world: World, job: Job, *, ended: bool) -> None:
    """Tell the jobs that wait for this one that it has started, or has ended."""
    status = int(job.attrs["Exit_status"]) if "Exit_status" in job.attrs else None
    for kind, name in _links(job):
        other = world.jobs.get(name)
        wanted = kind.replace("before", "after")
        if not other or other.state == "F" or (wanted, job.id) not in _awaited(other):
            continue
        if ended and (not _met(wanted, status) or (status is None and wanted != "afterany")):
            abort(world, other, f"Job deleted as result of dependency on job {job.id}")
        elif ended or wanted == "after":
            _set_links(world, other, [each for each in _links(other) if each != (wanted, job.id)])
            world.log_job(other, f"Dependency on job {job.id} released.")
            if not _awaited(other):
                other.attrs["Hold_Types"] = other.holds.replace("s", "") or "n"
                settle(world, other)


def abort(world: World, job: Job, reason: str, substate: int = FINISHED) -> None:
    """Have the server give up on a job that is not running."""
    accounting.record(world, "A", job, reason)
    world.log_job(job, reason)
    finish(world, job, substate)


def finish(world: World, job: Job, substate: int, ending: str = "") -> None:
    """End a job for good. It stays as history if the server keeps that."""
    if job.parent:
        ran = "run_version" in job.attrs
        job.attrs["comment"] = f"Subjob {_ENDINGS[substate if ran else FINISHED]}"
        world.set_state(job, "X", substate if ran else 70)
        job.parent.unfinished -= 1
        return
    if "comment" in job.attrs:
        job.attrs["comment"] += f" and {ending or _ENDINGS[substate]}"
    for member in (job, *job.subjobs.values()):
        world.set_state(member, "F", substate if member is job else int(member.attrs["substate"]))
        member.attrs["history_timestamp"] = now()
    # A job that is deleted before it runs, and kept as history, leaves its dependents held.
    unrun = job.deleted and world.keeps_history and "Exit_status" not in job.attrs
    if "depend" in job.attrs and not unrun:
        release_dependents(world, job, ended=True)
    if job.over and not job.over.done():
        job.over.set_result(int(job.attrs["Exit_status"]) if "Exit_status" in job.attrs else None)
    _keep_or_purge(world, job)


def _keep_or_purge(world: World, job: Job) -> None:
    if job.forgotten or not world.keeps_history:
        purge(world, job)
    elif kept := world.server.get("job_history_duration"):
        due = int(job.attrs["history_timestamp"]) + duration_seconds(kept) + 1
        asyncio.get_running_loop().call_later(due - time.time(), _expire, world, job)


def _expire(world: World, job: Job) -> None:
    kept = world.server.get("job_history_duration")
    if kept and int(job.attrs["history_timestamp"]) + duration_seconds(kept) <= time.time():
        purge(world, job)


def review_history(world: World) -> None:
    """Apply the history settings to the jobs that have already finished."""
    for job in [job for job in world.jobs.values() if job.state == "F"]:
        _keep_or_purge(world, job)


def purge(world: World, job: Job) -> None:
    if world.jobs.pop(job.id, None):
        world.log_job(job, f"dequeuing from {job.attrs['queue']}, state E", logs.DEBUG2)
