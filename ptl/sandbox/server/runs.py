"""The server's side of a run: sending a job to its MoMs, and what it does when the run is over."""

import asyncio

from ptl.sandbox.hooks import events
from ptl.sandbox.model import logs, select
from ptl.sandbox.model.errors import Code, Refusal, Unmodelled
from ptl.sandbox.model.objects import Job, Placement, Requester, Run, drop, now, under
from ptl.sandbox.model.world import World
from ptl.sandbox.mom import execution, statuses, usage
from ptl.sandbox.server import accounting, allocation, arrays, jobs, nodes
from ptl.sandbox.server.intake import admission, quotas

_MOST_RUNS = 20
#: Watching more jobs' processes takes so long that a test's waits run out.
_MOST_JOBS = 250
_MEASURED = {"cpupercent", "cput", "mem", "ncpus", "vmem"}
_HOOK_FAILED = "request rejected as filter hook"
_REJECTED = f"Not Running: PBS Error: {Code.MOM_REFUSED.value[1]}"


async def start(
    world: World, job: Job, placement: Placement, who: Requester, typed: str = ""
) -> None:
    """Run a job on these vnodes, unless a hook refuses. ``typed`` is how ``qrun -H`` gave them."""
    moms = list(dict.fromkeys(share.node.mom for chunk in placement for share in chunk))
    if not all(nodes.reachable(world, mom) for mom in moms):
        raise Refusal(Code.NO_MOM)
    if len(world.running) >= _MOST_JOBS and not (moms[0].mock or world.shape.owner):
        raise Unmodelled(f"more than {_MOST_JOBS} jobs at once, except on mock MoMs")
    chunks = [chunk for chunk in placement if any(share.amounts for share in chunk)]
    if who.user != "Scheduler" and len(chunks) not in (0, int(job.resources["nodect"])):
        raise Unmodelled("qrun -H with more or fewer chunks than the job asks for")
    if typed and allocation.crowds_exclusive(job, placement):
        raise Unmodelled("qrun -H that overfills or shares an exclusive job's vnode")
    exec_vnode = typed or select.format_exec_vnode(world, placement)
    if job.parent:
        arrays.put_on_record(job)
        admission.add_defaults(world, job)
    await events.runjob(world, who, job, exec_vnode)
    run = job.run = Run(placement, moms, asyncio.get_running_loop().create_future())
    world.running[job.id] = job
    allocation.hold(world, job, run)
    attrs = job.attrs
    drop(attrs, "Exit_status", "resources_used")
    attrs |= {
        "exec_vnode": exec_vnode,
        "exec_host": allocation.exec_host(run),
        "stime": now(),
        "hashname": job.id,
        "comment": f"Job run at {jobs.when()} on {exec_vnode}",
        "run_count": str(int(attrs.get("run_count", 0)) + 1),
        "run_version": str(int(attrs.get("run_version", 0)) + 1),
    }
    world.set_state(job, "R", 41)
    if not job.has_run:
        quotas.count(world, job, -1, None, attrs["queue"], only=quotas.UNTIL_RUN)
        job.has_run = True
    world.log_job(job, f"Job Run at request of {who} on exec_vnode {exec_vnode}")
    run.task = world.background(_follow(world, job, run))


def _begin_array(world: World, array: Job) -> None:
    if array.state == "Q" or (array.state == "B" and "stime" not in array.attrs):
        array.attrs |= {"stime": now(), "comment": f"Job Array Began at {jobs.when()}"}
        world.set_state(array, "B", 70)
        accounting.started(world, array, None)
        jobs.announce_start(world, array)


async def _follow(world: World, job: Job, run: Run) -> None:
    status = await execution.accept(world, job, run)
    run.answered.set()
    if status is None:
        run.recorded = True
        if job.parent:
            _begin_array(world, job.parent)
        accounting.started(world, job, run)
        jobs.announce_start(world, job)
        status = await execution.execute(world, job, run)
    await world.daemon.awake.wait()
    async with world.lock:
        run.task = None
        hops = "momhop:{0} serverhop:{0}".format(job.attrs["run_version"])
        if run.recorded:
            substate = 42 if "session_id" in job.attrs else 41
            world.log_job(job, f"Obit received {hops} state:R substate:{substate}", logs.DEBUG)
        elif said := run.objection:
            number = 15171 if status == statuses.HOOK_DELETE else 15169 + run.rerun_asked
            hook = said.split("'")[1] if said.startswith(_HOOK_FAILED) else ""
            failed = f"send of job to {run.moms[0].host} failed error = {15136 if hook else number}"
            world.log_job(job, f"{failed} reject_msg={hook},{said}")
        await conclude(world, job, run, status)


async def cut_short(world: World, job: Job, run: Run, status: int) -> None:
    """End a run at once, without waiting for its MoMs."""
    if run.task:
        run.task.cancel()
    run.answered.set()
    if run.started:
        job.attrs |= usage.so_far(world, job, run)
    execution.abandon(world, job, run, status)
    await conclude(world, job, run, status)


async def conclude(world: World, job: Job, run: Run, status: int) -> None:
    """Account for a run that is over, then finish the job or queue it again."""
    attrs = job.attrs
    again = status in statuses.RERUN and not run.deleted_by
    again = again and (attrs.get("Rerunable") != "False" or not run.started or run.forced_again)
    # The records of a job that an epilogue hook reruns or deletes keep the job's own status.
    hooked = bool(run.started) and status in (statuses.HOOK_RERUN, statuses.HOOK_DELETE)
    attrs["Exit_status"] = attrs.get("Exit_status", str(status)) if hooked else str(status)
    # A job that never started is measured only for the sake of an epilogue hook.
    measured = run.recorded and any("execjob_epilogue" in h.events for h in world.hooks.values())
    if not (run.started or measured) and not (run.objection or "").startswith(_HOOK_FAILED):
        for name in set(under(attrs, "resources_used")) & _MEASURED:
            del attrs[f"resources_used.{name}"]
        attrs["resources_used.walltime"] = "00:00:00"
    if run.recorded:
        attrs["obittime"] = now()
        for node, _ in run.shares:
            node.attrs["last_used_time"] = node.reported["last_used_time"] = now()
        accounting.ended(world, "R" if again else "E", job)
        if again:
            drop(attrs, "resources_used")
        else:
            summary = " ".join([f"Exit_status={attrs['Exit_status']}", *accounting.usage(job)])
            world.log_job(job, summary, logs.USAGE)
        attrs["Exit_status"] = str(status)
        world.set_state(job, "E", 63 if again else 53)
        await events.jobobit(world, job)
    else:
        attrs["comment"] = _REJECTED
        drop(attrs, "exec_host", "exec_vnode", "stime")
        if job.parent and job.parent.state == "Q":
            job.parent.attrs["comment"] = _REJECTED
    allocation.release(world, job, run)
    job.run = None
    del world.running[job.id]
    if again:
        _requeue(world, job, run)
    elif run.recorded or run.deleted_by:
        job.outcome = status
        jobs.finish(world, job, *_ending(run, status))
        jobs.announce_end(world, job)
    else:
        jobs.abort(world, job, "hook rejected request, requiring job to be deleted")
    if job.parent and not again:
        _pass_on_status(job, job.parent)
        if int(attrs.get("Stageout_status", 0)) > 0:
            job.parent.attrs["Stageout_status"] = attrs["Stageout_status"]
        await conclude_array(world, job.parent)
    world.want_cycle()


def _pass_on_status(subjob: Job, array: Job) -> None:
    """As in PBS, each subjob's status replaces what the others gave their array."""
    if "Exit_status" in subjob.attrs:
        status = int(subjob.attrs["Exit_status"])
        array.attrs["Exit_status"] = "1" if status > 0 else "2" if status else "0"


def _ending(run: Run, status: int) -> tuple[int, str]:
    if run.deleted_by:
        return jobs.TERMINATED, ""
    if status in statuses.EXCEEDED:
        return jobs.FAILED, f"exceeded resource {statuses.EXCEEDED[status]}"
    return jobs.FAILED if status else jobs.FINISHED, ""


def _requeue(world: World, job: Job, run: Run) -> None:
    attrs = job.attrs
    drop(attrs, "exec_host", "exec_vnode", "stime", "jobdir")
    if run.recorded:
        by_hook = attrs["Exit_status"] == str(statuses.HOOK_RERUN)
        drop(attrs, "resources_used", *["comment"] * (bool(run.started) and not by_hook))
    elif not run.rerun_asked:
        drop(attrs, "Exit_status")
    if not run.started and int(attrs["run_count"]) > _MOST_RUNS:
        for member in filter(None, (job, job.parent)):
            member.attrs["Hold_Types"] = "s" + member.holds.replace("s", "")
        attrs["comment"] = "job held, too many failed attempts to run"
        if array := job.parent:
            array.attrs["comment"] = (
                f"Job Array Held, too many failed attempts to run subjob {job.id}"
            )
            jobs.settle(world, array)
    jobs.settle(world, job)


async def conclude_array(world: World, array: Job) -> None:
    """Finish an array if all of its subjobs are over."""
    if array.unfinished or array.state == "F":
        return
    array.outcome = int(array.attrs.get("Exit_status", 0))
    if array.state == "B":
        array.attrs["obittime"] = now()
        world.set_state(array, "F", jobs.FINISHED)
        await events.jobobit(world, array)
        accounting.ended(world, "E", array)
    endings = (int(subjob.attrs["substate"]) for subjob in arrays.on_record(array)[1:])
    ending = next((each for each in endings if each != jobs.FINISHED), jobs.FINISHED)
    for subjob in arrays.on_record(array)[1:]:
        _pass_on_status(subjob, array)
    jobs.finish(world, array, jobs.TERMINATED if array.deleted else ending)
    jobs.announce_end(world, array)
