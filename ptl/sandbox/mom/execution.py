"""The MoMs' side of a run: hooks, the job's processes, its limits and its signals."""

import asyncio
import dataclasses
import itertools
import os
import resource
import signal
import time
from collections.abc import Callable

from ptl.sandbox.hooks import events
from ptl.sandbox.model import children, logs
from ptl.sandbox.model.errors import Unmodelled
from ptl.sandbox.model.objects import Job, Run
from ptl.sandbox.model.world import World
from ptl.sandbox.mom import process, statuses, usage
from ptl.sandbox.mom.files import JobFiles

_POLL_SECONDS = 0.5
#: PBS needs about this long for the shortest job, and tests count on a look at it meanwhile.
_SHORTEST_RUN = 0.2
#: A MoM reports a start after one to two seconds, if the job is still there; and an end after one.
_START_DELAY, _END_DELAY = 1.5, 1.0
#: A job that lasts this long loses too little of its time to the first delay for a test to tell.
_LONG_RUN = 10
_CANNOT_EXECUTE = 254
#: Linux gives no process an id as high as these.
_made_up_sessions = itertools.count(2**22 + 1)


def _log(job: Job, run: Run, message: str, event: int = logs.JOB) -> None:
    run.moms[0].log.write(event, "Job", job.id, message)


def _end(run: Run, status: int) -> None:
    if not run.ended.done():
        run.suspended = run.suspended or time.time()
        run.ended.set_result(status if run.verdict is None else run.verdict)
    for timer in run.timers:
        timer.cancel()


def _later(run: Run, seconds: float, action: Callable[..., None], *args: object) -> None:
    run.timers.append(asyncio.get_running_loop().call_later(seconds, action, *args))


def _kill(run: Run, number: int) -> None:
    """Signal the job's processes. A job that has none acts as a ``sleep`` would."""
    if run.ended.done():
        return
    if run.session:
        run.last_signal = time.time()
        children.signal_session(run.session, number)
    elif number not in (0, signal.SIGSTOP, signal.SIGCONT, signal.SIGCHLD, signal.SIGWINCH):
        _end(run, statuses.of_signal(number))


def send_signal(job: Job, run: Run, name: str, number: int) -> None:
    _log(job, run, "signal job request received", logs.DEBUG)
    _log(job, run, f"signal job with {name}", logs.ADMIN)
    _kill(run, number)


def terminate(job: Job, run: Run, delay: float) -> None:
    """Ask the job to end, and kill it if it has not after ``delay`` s. A suspended one can't."""
    if run.verdict in statuses.EXCEEDED:
        _kill(run, signal.SIGTERM)
    else:
        send_signal(job, run, "TermJob", signal.SIGTERM)
    _log(job, run, "kill_job")
    if not run.ended.done():
        _later(run, delay, _kill, run, signal.SIGKILL)


def kill(run: Run, verdict: int) -> None:
    run.verdict = verdict
    _kill(run, signal.SIGKILL)


def suspend(run: Run) -> None:
    _kill(run, signal.SIGSTOP)
    run.suspended = time.time()


def resume(run: Run) -> None:
    _kill(run, signal.SIGCONT)
    run.started += time.time() - run.suspended
    run.suspended = 0.0


def _spawn(world: World, files: JobFiles) -> None:
    run = files.run
    try:
        run.session = process.spawn(files)
    except Unmodelled as gap:
        world.record(gap)

    def changed(status: int, used: resource.struct_rusage) -> None:
        if children.has_ended(status):
            usage.note_exit(run, used)
            children.signal_session(run.session, signal.SIGKILL)
            code = os.waitstatus_to_exitcode(status)
            _end(run, code if code >= 0 else statuses.of_signal(-code))

    if run.session:
        children.watch(run.session, changed)
    else:
        _end(run, _CANNOT_EXECUTE)


def _enforce(world: World, files: JobFiles) -> None:
    """Kill a job that has used more time than it asked for, or look again soon."""
    job, run = files.job, files.run
    run.timers = [timer for timer in run.timers if timer.when() > time.monotonic()]
    usage.sample(run)
    used = {"walltime": int(run.walltime), "cput": int(run.peaks.get("cput", 0))}
    for status, name in statuses.EXCEEDED.items():
        limit = job.attrs.get(f"Resource_List.{name}")
        if limit and used[name] > (most := world.amount(name, limit)):
            message = f"{name} {used[name]} exceeded limit {most}"
            _log(job, run, message)
            files.add_line(f"=>> PBS: job killed: {message}")
            run.verdict = status
            terminate(job, run, job.kill_delay)
            return
    _later(run, _POLL_SECONDS, _enforce, world, files)


def _launch(world: World, files: JobFiles) -> None:
    job, run = files.job, files.run
    run.started = time.time()
    if files.mom.mock:
        session = next(_made_up_sessions)
        lasts = world.amount("walltime", job.attrs.get("Resource_List.walltime", "0"))
        _later(run, lasts, _end, run, 0)
    else:
        _later(run, _POLL_SECONDS, _enforce, world, files)
        _spawn(world, files)
        session, lasts = run.session, process.least_seconds(files)

    def report() -> None:
        job.attrs |= {"session_id": str(session), "jobdir": files.home}
        if job.attrs["substate"] == "41":
            world.set_state(job, "R", 42)

    if not run.ended.done():
        run.timers.append(world.outbox.hold(_START_DELAY, report, may_hurry=lasts >= _LONG_RUN))
    _log(job, run, "Started mock run of job" if files.mom.mock else f"Started, pid = {session}")


async def accept(world: World, job: Job, run: Run) -> int | None:
    """Offer the job to its mother superior. Return the exit status if she refuses it."""
    job.kill_delay = int(world.queues[job.attrs["queue"]].get("kill_delay", 10))
    await run.moms[0].awake.wait()
    if "stagein" in job.attrs and not JobFiles(world, job, run).stage_in():
        world.record(Unmodelled("a stage-in that fails"))
        return statuses.HOOK_DELETE
    outcome = await events.execjob(world, "execjob_begin", job, run, run.moms[0])
    run.objection = outcome.message
    run.rerun_asked = outcome.rerun
    if outcome.accepted and not (outcome.delete or outcome.rerun):
        return None
    JobFiles(world, job, run).clean()
    return statuses.HOOK_DELETE if outcome.delete else statuses.HOOK_RERUN


async def _start(world: World, job: Job, run: Run) -> int | None:
    """Have the sisters join and the prologues run. Return the exit status if one refuses."""
    refusals = []
    for mom in run.moms[1:]:
        outcome = await events.execjob(world, "execjob_begin", job, run, mom)
        if outcome.delete or not outcome.accepted:
            refusals.append(statuses.HOOK_DELETE if outcome.delete else statuses.RETRY)
        else:
            mom.log.write(logs.JOB, "Job", job.id, f"JOIN_JOB as node {run.moms.index(mom)}")
    if refusals:
        return refusals[0]
    for mom in [] if run.moms[0].mock else run.moms:
        outcome = await events.execjob(world, "execjob_prologue", job, run, mom)
        if mom is not run.moms[0] and not outcome.accepted:
            # PBS has started the script by now, and the refusal races with it.
            world.record(Unmodelled("an execjob_prologue hook that refuses a job on a sister MoM"))
        if outcome.error or outcome.alarm:
            return statuses.PROLOGUE_FAILED
        if outcome.delete or not outcome.accepted:
            return statuses.PROLOGUE_DELETE if outcome.delete else statuses.PROLOGUE_RERUN
    return None


async def execute(world: World, job: Job, run: Run) -> int:
    """Run the job to its end, and return its exit status."""
    files = JobFiles(world, job, run)
    if (refusal := await _start(world, job, run)) is not None:
        _end(run, refusal)
    if not run.ended.done():
        _launch(world, files)
    status = await asyncio.shield(run.ended)
    if run.session and not run.deleted_by:
        await asyncio.sleep(run.started + _SHORTEST_RUN - time.time())
    await files.mom.awake.wait()
    status = status if run.verdict is None else run.verdict
    if run.started:
        _log(job, run, "task 00000001 terminated", logs.DEBUG)
        _log(job, run, "Terminated")
    used = usage.measured(world, job, run)
    _log(job, run, f"task 00000001 cput={used['cput']}", logs.DEBUG2)
    _log(job, run, "kill_job")
    _log(job, run, f"{files.mom.host} cput={used['cput']} mem={used['mem']}", logs.DEBUG2)
    job.attrs["Exit_status"] = str(status)
    for mom in [] if files.mom.mock else run.moms:
        outcome = await events.execjob(world, "execjob_epilogue", job, run, mom)
        if mom is files.mom and (outcome.rerun or outcome.delete):
            status = statuses.HOOK_RERUN if outcome.rerun else statuses.HOOK_DELETE
    _log(job, run, "Obit sent", logs.DEBUG2)
    shown, verdict, heard = job.attrs.pop("Exit_status"), run.verdict, asyncio.Event()
    world.outbox.hold(_END_DELAY, heard.set)
    await heard.wait()
    if run.verdict is not None and run.verdict != verdict:
        status = run.verdict
    job.attrs |= usage.so_far(world, job, run) | {"Exit_status": shown}
    if run.session:
        job.attrs["jobdir"] = files.home
    world.set_state(job, "E", 51)
    if not files.mom.mock and status not in statuses.RERUN:
        try:
            job.attrs |= files.stage_out(succeeded=status == 0)
        except Unmodelled as gap:
            world.record(gap)
        if job.parent and job.attrs.get("Stageout_status") == "1":
            job.parent.attrs["Stageout_status"] = "1"
    if not files.mom.mock:
        files.clean()
    # With no file to deliver, the MoM ends the job unasked.
    if not {"o", "e"} <= set(job.attrs.get("Keep_Files", "")):
        _log(job, run, "delete job request received", logs.DEBUG)
    await _clean_up(world, files, job)
    return status


async def _clean_up(world: World, files: JobFiles, job: Job) -> None:
    run = files.run
    if run.cleaned:
        return
    run.cleaned = True
    _log(job, run, "kill_job")
    for mom in run.moms:
        await events.execjob(world, "execjob_end", job, run, mom)


def abandon(world: World, job: Job, run: Run, status: int) -> None:
    """Kill a run that the server has already written off."""
    kill(run, status)
    _end(run, status)
    _log(job, run, "kill_job")
    last = dataclasses.replace(job, attrs=job.attrs | {"Exit_status": str(status)})
    files = JobFiles(world, last, run)
    if not files.mom.mock:
        files.clean()
    if run.recorded:
        world.background(_clean_up(world, files, last))
