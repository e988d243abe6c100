"""Requests about a job that exists: delete, alter, hold, release, move, signal and rerun."""

import signal
import time

from ptl.lib.core.attributes import MANAGER, OPERATOR, USER
from ptl.sandbox.hooks import events
from ptl.sandbox.model import logs
from ptl.sandbox.model.errors import Code, Refusal, Unmodelled
from ptl.sandbox.model.objects import Attrs, Job, Requester, Run, drop, now, under
from ptl.sandbox.model.world import World
from ptl.sandbox.mom import execution, statuses, usage
from ptl.sandbox.server import accounting, allocation, arrays, depend, jobs, nodes, runs
from ptl.sandbox.server.intake import admission, quotas, request

_HOLD_RANKS = {"u": USER, "o": OPERATOR, "s": MANAGER, "p": MANAGER}
_WHILE_RUNNING = {
    *("Job_Name", "Checkpoint", "Error_Path", "Execution_Time", "Hold_Types", "Mail_Points"),
    *("Mail_Users", "Output_Path", "Priority", "Rerunable", "Shell_Path_List", "comment"),
    *("run_count", "max_run_subjobs", "Resource_List.walltime", "Resource_List.cput"),
    *(f"Resource_List.{name}_walltime" for name in ("soft", "min", "max")),
}


def find(world: World, who: Requester, job_id: str, *, history: bool = False) -> Job:
    """Return a job that the requester may act on."""
    job = world.find_job(job_id)
    if job is None:
        raise Refusal(Code.UNKNOWN_JOB)
    if (job.parent or job).state == "F" and not history:
        raise Refusal(Code.FINISHED)
    is_flat = world.server.get("flatuid") == "True"
    if job.attrs["Job_Owner"] != str(who) and not (is_flat and job.owner == who.user):
        who.require(OPERATOR)
    return job


def require_queued(job: Job) -> None:
    """Refuse to run what is not waiting to run. An operator may run a held job."""
    if job.subjobs or job.attrs["queue_type"] != "E":
        raise Refusal(Code.INVALID_REQUEST)
    if job.state == "S" and not job.parent:
        raise Unmodelled("qrun of a suspended job")
    if job.state not in ("Q" if job.parent else "QHW"):
        raise Refusal(Code.BAD_STATE)
    if job.parent and (job.parent.state in "HW" or depend.awaited(job.parent)):
        raise Unmodelled("qrun of a subjob whose array is held, or waits for a time or a job")


def _whole(job: Job) -> None:
    if job.parent:
        raise Refusal(Code.INVALID_REQUEST)


async def delete(world: World, who: Requester, job: Job, *, force: bool, history: bool) -> None:
    if job.parent and (job.state == "X" or job.parent.state == "F"):
        raise Refusal(Code.FINISHED_SUBJOB)
    if job.state == "F":
        world.log_job(job, f"Deleting job history upon request from {who}", logs.DEBUG)
        jobs.purge(world, job)
        return
    if history and job.parent and job.run and world.keeps_history:
        raise Unmodelled("qdel -x of a running subjob, after which PBS miscounts its array")
    if force and job.parent and job.run and job.parent.unfinished == 1 and world.keeps_history:
        raise Unmodelled("forced deletion of an array's last subjob, which ends the array twice")
    world.log_job(job, "delete job request received", logs.DEBUG)
    if job.run and not force and not nodes.reachable(world, job.run.moms[0]):
        raise Refusal(Code.NO_MOM)
    # An array outlasts the request if it must wait for MoMs, and then ends as its subjobs do.
    members = list(job.subjobs.values())
    if not force and not all(nodes.reachable(world, j.run.moms[0]) for j in members if j.run):
        raise Unmodelled("deleting an array that has a subjob on a MoM that is down")
    at_once = force and who.level == MANAGER
    job.deleted = at_once or not any(member.run for member in members)
    job.forgotten = history
    accounting.record(world, "D", job, f"requestor={who}")
    for member in members:
        member.on_record &= member.state != "X"
    for member in [each for each in members if each.state != "X"] if members else [job]:
        member.deleted, member.forgotten = True, history
        if members and member.on_record:
            accounting.record(world, "D", member, f"requestor={who}")
        if run := member.run:
            await _delete_running(world, who, member, run, force)
        elif member.parent and not member.on_record:
            jobs.finish(world, member, jobs.TERMINATED)
        else:
            member.outcome = statuses.of_signal(signal.SIGKILL) * at_once
            jobs.abort(world, member)
            world.want_cycle()
    world.log_job(job, f"Job to be deleted at request of {who}")
    if array := job if members else job.parent:
        await runs.conclude_array(world, array)


async def _delete_running(world: World, who: Requester, job: Job, run: Run, force: bool) -> None:
    run.deleted_by = who
    if not (force and who.level == MANAGER) and "terminated" not in job.attrs.get(
        "comment", "terminated"
    ):
        job.attrs["comment"] += f" and terminated by {who}"
    if force:
        await runs.cut_short(world, job, run, statuses.of_signal(signal.SIGKILL))
    elif not run.signalled:
        run.signalled = True
        world.log_job(job, "Job sent signal TermJob on delete")
        execution.terminate(job, run, job.kill_delay)


def _check_alterable(world: World, job: Job, changes: Attrs) -> None:
    for key in changes if job.run else ():
        resource = world.resource(key.partition(".")[2])
        custom = resource and not resource.builtin and not set(resource.flags) & set("hq")
        if key not in _WHILE_RUNNING and not custom:
            raise Refusal(Code.RUNNING, key)
    for name, value in under(changes, "Resource_List").items() if "select" in job.asked else ():
        if value and "h" in world.resources[name.lower()].flags:
            raise Refusal(Code.BESIDE_SELECT, name)


def _check_new_resources(world: World, job: Job, altered: Job) -> None:
    """Hold a user to the limits. Operators and managers may go beyond them."""
    for name in ("walltime", "cput") if job.run else ():
        old, new = (each.resources.get(name) for each in (job, altered))
        if old and new and world.amount(name, new) > world.amount(name, old):
            raise Refusal(Code.PERMISSION)
    admission.check_bounds(world, altered.resources, world.queues[job.attrs["queue"]])
    for scope in (job.attrs["queue"], None):
        quotas.check(world, altered, scope, resources=True, old=job)


async def alter(world: World, who: Requester, job: Job, asked: Attrs) -> None:
    hooked = await events.modifyjob(world, who, job, asked)
    _whole(job)
    asked = {key: value for key, value in asked.items() if key not in hooked}
    for name in (name for name in under(asked, "Resource_List") if not world.resource(name)):
        raise Refusal(Code.UNKNOWN_RESOURCE, f"Resource_List.{name}")
    _check_alterable(world, job, asked | hooked)
    unset = {key: "" for key, value in asked.items() if not value and "." in key}
    changes = request.checked(world, {k: v for k, v in asked.items() if k not in unset}, who.level)
    changes |= request.checked(world, {k: v for k, v in hooked.items() if v}, MANAGER)
    unset |= {key: "" for key, value in hooked.items() if not value}
    if changes.keys() & {"depend", "array_indices_submitted"}:
        raise Unmodelled("altering a job's dependencies or array indices")
    if "run_count" in asked and int(changes["run_count"]) < int(job.attrs.get("run_count", 0)):
        who.require(OPERATOR)
    if "max_run_subjobs" in changes and not job.subjobs:
        raise Refusal(Code.NOT_AN_ARRAY)
    attrs = {key: value for key, value in (job.attrs | changes).items() if key not in unset}
    altered = Job(job.id, attrs, subjobs=job.subjobs)
    new = under(changes | unset, "Resource_List")
    if new.get("select"):  # PBS checks the limits before it adds a default_chunk.
        attrs |= request.written_totals(world, new["select"])
    if new and who.level < OPERATOR:
        _check_new_resources(world, job, altered)
    if "Hold_Types" in changes and "Hold_Types" not in hooked:
        _check_holds(who, "".join(set(changes["Hold_Types"]) ^ set(job.holds)))
    if changes.keys() & {"User_List", "group_list"}:
        attrs |= admission.identity(world, attrs)
    kept = {name: value for name, value in (job.asked | new).items() if value}
    wanted = altered.resources
    if new and "select" not in kept:
        wanted = {n: v for n, v in wanted.items() if n in kept or n not in ("select", "place")}
    attrs = admission.with_defaults(world, attrs, wanted, world.queues[attrs["queue"]])
    if new:
        quotas.alter(world, job, altered)
    job.attrs, job.asked = attrs | {"mtime": now()}, kept
    world.log_job(job, f"Job Modified at request of {who}")
    typed = {key.lower(): place for place, key in enumerate(hooked | asked)}
    keys = sorted(changes | unset, key=lambda key: typed.get(key.lower(), 0))
    accounting.altered(world, job, {key: attrs.get(key, "UNSET") for key in keys})
    if job.run:
        jobs.watch_start_time(world, job)
    else:
        jobs.settle(world, job)
        jobs.route(world, job)


def _check_holds(who: Requester, holds: str) -> None:
    for letter in holds:
        who.require(_HOLD_RANKS.get(letter, USER))


def hold(world: World, who: Requester, job: Job, holds: str, *, release: bool) -> None:
    _whole(job)
    _check_holds(who, holds)
    held = [subjob for subjob in job.subjobs.values() if release and subjob.state == "H"]
    for member in (*held, job):
        before = set(member.holds)
        kept = before - set(holds) if release else before | set(holds)
        member.attrs["Hold_Types"] = "".join(each for each in "soup" if each in kept) or "n"
        verb = "released" if release else "set"
        world.log_job(member, f"Holds {holds} {verb} at request of {who}")
        if not release:
            member.attrs["comment"] = f"Job held by {who.user} on {time.ctime()}"
        elif not member.holds and member.subjobs and "stime" in member.attrs:
            member.attrs["comment"] = f"Job Array Began at {jobs.when(int(member.attrs['stime']))}"
        elif not member.holds:
            drop(member.attrs, "comment")
        if not member.run and kept != before:
            jobs.settle(world, member)
    jobs.route(world, job)


def move(world: World, who: Requester, job: Job, destination: str) -> None:
    _whole(job)
    if job.state not in "QHW":
        raise Refusal(Code.BAD_STATE)
    if any(subjob.run for subjob in job.subjobs.values()):
        raise Refusal(Code.INVALID_REQUEST)
    with quotas.own_message(job):
        attrs = admission.admit(world, job, destination, who)
    jobs.enqueue(world, job, attrs, f"Job moved to {destination} at request of {who}")
    jobs.route(world, job)


def suspend(world: World, job: Job, run: Run, substate: int) -> None:
    """Stop a job's processes and free its resources: 43 for an operator, 45 for the scheduler."""
    held = {name for chunk in run.placement for share in chunk for name in share.amounts}
    if "restrict_res_to_release_on_suspend" in world.server and held - {"ncpus"}:
        raise Unmodelled("a suspended job that keeps some of its resources")
    used = usage.so_far(world, job, run)
    execution.suspend(run)
    allocation.release(world, job, run)
    world.set_state(job, "S", substate)
    accounting.record(world, "z", job, " ".join(accounting.usage(Job(job.id, used))))


def resume(world: World, job: Job, run: Run) -> None:
    allocation.hold(world, job, run)
    execution.resume(run)
    world.set_state(job, "R", 42)
    job.attrs["comment"] = f"Job run at {jobs.when()} on {job.attrs['exec_vnode']}"
    accounting.record(world, "r", job, "")
    world.log_job(job, f"job signaled with resume by Scheduler@{world.host}")


def _signal_number(name: str) -> int:
    if name.isdecimal() and int(name) < signal.NSIG:
        return int(name)
    name = "SIG" + name.upper().removeprefix("SIG")
    if name != "SIGNULL" and name not in signal.Signals.__members__:
        raise Refusal(Code.UNKNOWN_SIGNAL)
    return signal.Signals.__members__.get(name, 0)


def send_signal(world: World, who: Requester, job: Job, name: str) -> None:
    if name.startswith("admin-"):
        raise Unmodelled("admin-suspend and admin-resume")
    if name in ("suspend", "resume"):
        who.require(OPERATOR)
    wanted = {"suspend": "R", "resume": "S"}.get(name, "RS")
    members = job.subjobs.values() or [job]
    targets = [(j, j.run) for j in members if j.run and j.run.started and j.state in wanted]
    if not targets and job.state != "B":
        raise Refusal(Code.BAD_STATE)
    for member, run in targets:
        if not nodes.reachable(world, run.moms[0]):
            raise Refusal(Code.NO_MOM)
        if name == "suspend":
            suspend(world, member, run, 43)
        elif name == "resume":
            world.set_state(member, "S", 45)
        else:
            execution.send_signal(member, run, name, _signal_number(name))
        if name != "resume":
            world.log_job(member, f"job signaled with {name} by {who}")
    if name in ("suspend", "resume"):
        world.want_cycle()


async def rerun(world: World, who: Requester, job: Job, *, force: bool) -> None:
    who.require(OPERATOR)
    if job.state not in "RSB":
        raise Refusal(Code.BAD_STATE)
    if job.attrs.get("Rerunable") == "False" and not force:
        raise Refusal(Code.NOT_RERUNNABLE)
    for member in list(job.subjobs.values()) or [job]:
        if run := member.run:
            if not force and not nodes.reachable(world, run.moms[0]):
                raise Refusal(Code.NO_MOM)
            world.log_job(member, f"Job Rerun at request of {who}")
            run.forced_again = force
            await runs.cut_short(world, member, run, statuses.REQUEUED)
        elif member.state == "X":
            member.attrs = {"array_index": member.attrs["array_index"], "job_state": "Q"}
            member.on_record = member.deleted = False
            job.unfinished += 1
    arrays.refresh(job)
