"""A job's life outside its runs: queueing, routing, dependencies and history."""

import asyncio
import time

from ptl.lib.core.attributes import USER
from ptl.lib.core.units import duration_seconds
from ptl.sandbox.model import logs, values
from ptl.sandbox.model.errors import Code, Refusal, Unmodelled
from ptl.sandbox.model.objects import Attrs, Job, Requester, drop, now
from ptl.sandbox.model.world import World
from ptl.sandbox.server import accounting, arrays, depend
from ptl.sandbox.server.intake import admission, quotas

TERMINATED, FINISHED, FAILED = 91, 92, 93

_ENDINGS = {TERMINATED: "terminated", FINISHED: "finished", FAILED: "failed"}
_MOST_HOPS = 30
_RETRY_SECONDS = 30
_FULL = (Code.QUEUE_DISABLED, Code.QUEUE_FULL, Code.JOB_LIMIT, Code.RESOURCE_LIMIT)


def when(moment: float | None = None) -> str:
    """Return a time, by default the present, as job comments give it."""
    return time.strftime("%a %b %d at %H:%M", time.localtime(moment))


def _due(job: Job) -> tuple[str, int]:
    if job.holds:
        return "H", 22 if job.attrs.get("substate") == "22" else 20
    if "Execution_Time" in job.attrs:
        return "W", 30
    if "stagein" in job.attrs:
        return "Q", 11
    return ("B", 70) if arrays.has_begun(job) else ("Q", 10)


def settle(world: World, job: Job) -> None:
    """Put a job that is not running in the state that its holds and start time call for."""
    before = job.state
    watch_start_time(world, job)
    world.set_state(job, *_due(job))
    if job.state in "HW":
        drop(job.attrs, "etime")
    elif before != job.state == "Q" and job.attrs["queue_type"] == "E":
        job.attrs.setdefault("etime", now())
        drop(job.attrs, "stime")
        world.want_cycle()
    arrays.refresh(job)


def watch_start_time(world: World, job: Job) -> None:
    """When a job's ``Execution_Time`` comes, unset it and let the job run."""
    if (wait := int(job.attrs.get("Execution_Time", 0)) - time.time()) > 0:
        asyncio.get_running_loop().call_later(wait, _wake, world, job, job.attrs["Execution_Time"])
    else:
        job.attrs.pop("Execution_Time", None)


def _wake(world: World, job: Job, start: str) -> None:
    if job.state != "F" and job.attrs.get("Execution_Time") == start and job.id in world.jobs:
        if job.run:
            watch_start_time(world, job)
        else:
            settle(world, job)
            route(world, job)


def enqueue(world: World, job: Job, attrs: Attrs, said: str = "") -> None:
    """Put a job in the queue that has admitted it. ``said`` is the log's line about a move."""
    runs_here = attrs["queue_type"] == "E"
    if job.id in world.jobs:
        world.log_job(job, f"dequeuing from {job.attrs['queue']}, state {job.state}", logs.DEBUG2)
        quotas.count(world, job, -1, job.attrs["queue"])
    job.attrs = attrs | {"qtime": now(), "queue_rank": str(time.time_ns() // 1000)}
    job.next_routing = 0
    quotas.count(world, job, 1, attrs["queue"], *[None] * (job.id not in world.jobs))
    world.jobs.pop(job.id, None)
    world.jobs[job.id] = job
    watch_start_time(world, job)
    entered = f"enqueuing into {attrs['queue']}, state {_due(job)[0]} hop 1"
    world.log_job(job, entered, logs.DEBUG2)
    if runs_here:
        _hold_for_links(world, job)
    settle(world, job)
    if runs_here and job.state == "Q" and "etime" not in job.attrs:
        job.attrs["etime"] = now()
        arrays.refresh(job)
        world.want_cycle()
    accounting.queued(world, job)
    if said:
        world.log_job(job, said)
    if runs_here:
        _register(world, job, said)


def forward(world: World, job: Job) -> bool:
    """Move a job out of its routing queue if it may go now. Refuse one that no queue will take."""
    queue = world.queues[job.attrs["queue"]]
    switch = {"Q": "started", "H": "route_held_jobs", "W": "route_waiting_jobs"}.get(job.state)
    movable = queue.get("started") == queue.get(switch or "") == "True"
    if job.attrs["queue_type"] != "R" or not movable or job.next_routing > time.time():
        return False
    names = values.items(queue.get("route_destinations", ""))
    for name in (each for each in names if each not in job.refused_by):
        try:
            enqueue(world, job, admission.admit(world, job, name, None))
        except Refusal as refusal:
            if refusal.code not in _FULL:
                job.refused_by.add(name)
        else:
            return True
    if job.refused_by.issuperset(names):
        raise Refusal(Code.NO_ROUTE)
    wait = max(1, int(queue.get("route_retry_time", _RETRY_SECONDS)))
    job.next_routing = time.time() + wait
    asyncio.get_running_loop().call_later(wait, _retry, world, job, job.next_routing)
    return False


def _retry(world: World, job: Job, due: float) -> None:
    if job.next_routing == due:
        job.next_routing = 0
        route(world, job)


def route(world: World, job: Job) -> None:
    """Pass a job on from routing queue to queue, as far as it can go now."""
    for _ in range(_MOST_HOPS):
        try:
            if job.state == "F" or job.id not in world.jobs or not forward(world, job):
                return
        except Refusal as refusal:
            abort(world, job, refusal.text)
            return
    raise Unmodelled("routing queues that pass a job round and round")


def route_all(world: World) -> None:
    """Route the jobs that a change to their queue has set free."""
    if any(queue.get("queue_type") == "Route" for queue in world.queues.values()):
        for job in [job for job in world.live_jobs() if job.attrs["queue_type"] == "R"]:
            route(world, job)


def settings_changed(world: World, queue: str | None, keys: list[str]) -> None:
    """Act on the attributes that were just set on a queue or, with ``None``, on the server."""
    names = {key.partition(".")[0].lower() for key in keys}
    for suffix in ("", "_res"):
        if names & {quotas.ALL + suffix, quotas.UNTIL_RUN + suffix}:
            quotas.recount(world, queue, resources=bool(suffix))
    route_all(world)


def _hold_for_links(world: World, job: Job) -> None:
    """Hold a job that waits for others, and release one that no longer does."""
    if depend.awaited(job):
        if job.run:
            raise Unmodelled("the dependencies of a job that qrun has started")
        job.has_waited_for_others = True
        job.attrs["Hold_Types"] = "s" + job.holds.replace("s", "")
        if job.state != "F":
            world.set_state(job, "H", 22)
            settle(world, job)
    elif job.attrs.get("substate") == "22":
        job.attrs["Hold_Types"] = job.holds.replace("s", "") or "n"
        settle(world, job)
        route(world, job)


def _register(world: World, job: Job, said: str) -> None:
    """Tell the jobs that this one is linked to. What has already happened to them counts."""
    started, refused, logged, replies = [], False, "", ""
    for kind, name in depend.links(job.attrs):
        other = world.find_job(name)
        if code := depend.objection(job, kind, other):
            replies += f" {code.value[1]}" * (not refused)
            refused = True
            user = job.owner * (code in (Code.PERMISSION, Code.BAD_DEPENDENCY))
            logged = world.log_refusal(Refusal(code), 52, Requester(user, world.host, USER))
            text = f"Dependency request for job rejected by {name}"
            world.log_job(job, f"{name} {code.value[1]}" if code is Code.UNSATISFIED else text)
        elif other and other.state == "F":
            logged = world.log_refusal(Refusal(Code.FINISHED), 52, Requester("", world.host, USER))
            world.log_job(job, f"{name} Job has finished, dependency satisfied")
            replies += f" {Code.FINISHED.value[1]}" * (not refused)
            depend.remove(world, job, (kind, name))
            _hold_for_links(world, job)
        elif other and kind.startswith("after"):
            known, before = depend.links(other.attrs), (kind.replace("after", "before"), job.id)
            depend.write(world, other.attrs, known + [before] * (before not in known))
            if kind == "after" and (other.state == "B" or (other.run and other.run.recorded)):
                started.append(other)
                if not refused:
                    said, replies = f"Dependency on job {name} released.", ""
    if refused:
        # PBS's record has whatever the server last logged in front of the reason.
        abort(world, job, (said or logged) + replies)
    for other in started:
        _release(world, other, "after", job)
    for other in started:
        announce_start(world, other)


def _release(world: World, job: Job, kind: str, other: Job) -> None:
    if (kind, job.id) in depend.awaited(other):
        depend.remove(world, other, (kind, job.id))
        world.log_job(other, f"Dependency on job {job.id} released.")
        if kind not in dict(depend.awaited(other)):
            _hold_for_links(world, other)


def announce_start(world: World, job: Job) -> None:
    """Release the jobs that wait for this one to start."""
    for kind, other in depend.dependents(world, job):
        if kind == "after":
            _release(world, job, kind, other)
    depend.write(world, job.attrs, [e for e in depend.links(job.attrs) if e[0] != "before"])


def announce_end(world: World, job: Job, *, doomed: bool = False) -> None:
    """Release or abort the jobs that wait for this one; with ``doomed``, abort them all."""
    chain = [(job, doomed, depend.dependents(world, job))]  # It can outgrow Python's stack.
    while chain:
        ended, doomed, others = chain[-1]
        for kind, other in others:
            if not doomed and kind != "after" and depend.met(kind, ended.deleted or ended.outcome):
                _release(world, ended, kind, other)
            elif _end(world, other, f"Job deleted as result of dependency on job {ended.id}"):
                chain.append((other, True, depend.dependents(world, other)))
                break
        else:
            chain.pop()


def abort(world: World, job: Job, reason: str = "") -> None:
    """End a job that is not running. Its dependents stay held, unless it was waiting too."""
    if _end(world, job, reason):
        announce_end(world, job, doomed=True)


def _end(world: World, job: Job, reason: str) -> bool:
    """Abort one job, and tell whether it was waiting for others."""
    if job.state == "F" or (not job.parent and job.id not in world.jobs):
        return False
    if any(member.run for member in (job, *job.subjobs.values())):
        raise Unmodelled("the dependencies of a job that qrun has started")
    if reason:
        accounting.record(world, "A", job, reason)
        world.log_job(job, reason)
    was_waiting = job.attrs["substate"] == "22" and "depend" in job.attrs
    finish(world, job, TERMINATED if job.deleted else FAILED if job.failed else FINISHED)
    return was_waiting


def finish(world: World, job: Job, substate: int, ending: str = "") -> None:
    """End a job for good. It stays as history if the server keeps that."""
    quotas.count(world, job, -1, None, job.attrs["queue"])
    if "comment" in job.attrs and not (job.deleted and "terminated" in job.attrs["comment"]):
        job.attrs["comment"] += f" and {ending or _ENDINGS[substate]}"
    world.set_state(job, "X" if job.parent else "F", substate)
    job.attrs["history_timestamp"] = now()
    if array := job.parent:
        array.unfinished -= 1
        job.on_record &= world.keeps_history and not job.forgotten
        return
    for subjob in job.subjobs.values():
        if subjob.on_record or subjob.state != "X":
            subjob.attrs["job_state"] = "F"
    if job.over and not job.over.done():
        job.over.set_result(int(job.attrs["Exit_status"]) if "Exit_status" in job.attrs else None)
    _keep_or_purge(world, job, "E")


def _keep_or_purge(world: World, job: Job, state: str = "F") -> None:
    if job.forgotten or not world.keeps_history:
        purge(world, job, state)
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
    for subjob in (subjob for job in world.jobs.values() for subjob in job.subjobs.values()):
        subjob.on_record &= world.keeps_history or subjob.state != "X"


def purge(world: World, job: Job, state: str = "F") -> None:
    if world.jobs.pop(job.id, None):
        world.log_job(job, f"dequeuing from {job.attrs['queue']}, state {state}", logs.DEBUG2)
