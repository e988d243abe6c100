"""Each hook event: what its hooks see, and what comes of what they do."""

import asyncio
import time

from ptl.lib.core.attributes import MANAGER
from ptl.sandbox.hooks import script
from ptl.sandbox.hooks.objects import Backing
from ptl.sandbox.hooks.script import Event, Outcome
from ptl.sandbox.model import logs
from ptl.sandbox.model.errors import Code, Refusal, Unmodelled
from ptl.sandbox.model.objects import Attrs, Daemon, Hook, Job, Requester, Run, drop, under
from ptl.sandbox.model.world import World
from ptl.sandbox.mom import usage
from ptl.sandbox.server import accounting, nodes, request, status

_FAILED = "Error evaluating Python script"


def _enabled(world: World, name: str) -> list[Hook]:
    hooks = (h for h in world.hooks.values() if h.attrs["enabled"] == "true" and h.code)
    return sorted((h for h in hooks if name in h.events), key=lambda h: int(h.attrs["order"]))


def _explain(hook: Hook, event: Event, outcome: Outcome) -> None:
    """Log a hook's failure or refusal, and settle the message that the requester gets."""
    log, name = event.daemon.log, event.name
    apology = f"request rejected as filter hook '{hook.name}' {{}}. Please inform Admin"
    if outcome.alarm:
        line = "alarm call received, interrupting hook execution."
        log.write(logs.DEBUG2, "Hook", "catch_hook_alarm", line)
        line = f"alarm call while running {name} hook '{hook.name}', request rejected"
        log.write(logs.DEBUG2, "Hook", hook.name, line)
        outcome.message = apology.format("got an alarm call")
    elif outcome.error:
        interrupted = "KeyboardInterrupt" in outcome.error[0]
        cause = "Python script received a KeyboardInterrupt" if interrupted else _FAILED
        for part in outcome.error:
            text = f"PBS server internal error (15011) in {cause}, {part}"
            log.write(logs.ERROR, "Svr", log.source, text)
        line = f"{name} hook '{hook.name}' encountered an exception, request rejected"
        log.write(logs.DEBUG2, "Hook", hook.name, line)
        outcome.accepted, outcome.message = False, apology.format("encountered an exception")
    elif not outcome.accepted:
        line = f"{name} request rejected by '{hook.name}'"
        on_mom = event.daemon.kind == "mom"
        log.write(logs.DEBUG2 if on_mom else logs.DEBUG3, "Hook", hook.name, line)
        if outcome.message and on_mom and event.job:
            log.write(logs.JOB, "Job", event.job.name, outcome.message)
        elif outcome.message:
            log.write(logs.DEBUG2 if on_mom else logs.DEBUG3, "Hook", hook.name, outcome.message)
        outcome.message = outcome.message or line


def _update_vnodes(world: World, changed: dict[str, Attrs]) -> None:
    for name, changes in changed.items():
        if changes and (node := world.nodes.get(name)):
            if state := changes.pop("state", None):
                nodes.set_state(node, "=", state)
            for key, value in changes.items():
                drop(node.reported, key)
                node.reported |= {key: value} if value else {}
            node.refresh()
            world.want_cycle()


async def _run(world: World, hooks: list[Hook], event: Event) -> Outcome:
    """Run hooks in turn, each on what the last one left, until one refuses."""
    total = Outcome()
    for hook in hooks:
        event.daemon.log.write(logs.DEBUG3, "Hook", hook.name, "started")
        outcome = await script.run(world, hook, event)
        event.daemon.log.write(logs.DEBUG3, "Hook", hook.name, "finished")
        _explain(hook, event, outcome)
        _update_vnodes(world, outcome.vnodes)
        if event.job:
            event.job.attrs |= outcome.job
        outcome.job = total.job | outcome.job
        outcome.rerun, outcome.delete = total.rerun or outcome.rerun, total.delete or outcome.delete
        total = outcome
        if not total.accepted:
            break
    return total


async def _ask(world: World, name: str, who: Requester, job: Backing, **more: Backing) -> Attrs:
    event = Event(name, world.daemon, who.user, who.host, job, more.get("original"))
    outcome = await _run(world, _enabled(world, name), event)
    if not outcome.accepted:
        raise Refusal(Code.HOOK, text=outcome.message)
    return outcome.job


async def queuejob(world: World, who: Requester, attrs: Attrs, destination: str) -> Attrs:
    """Return what hooks change in a new job, or raise their refusal."""
    if not _enabled(world, "queuejob"):
        return {}
    job = Backing(world, "job", "", attrs | {"queue": destination}, None)
    return await _ask(world, "queuejob", who, job)


async def modifyjob(world: World, who: Requester, job: Job, changes: Attrs) -> Attrs:
    if not _enabled(world, "modifyjob"):
        return {}
    original = Backing(world, "job", job.id, status.job(world, job))
    asked = Backing(world, "job", job.id, dict(changes), None)
    return await _ask(world, "modifyjob", who, asked, original=original)


async def runjob(world: World, who: Requester, job: Job, exec_vnode: str) -> None:
    if hooks := _enabled(world, "runjob"):
        attrs = job.attrs | {"exec_vnode": exec_vnode}
        writable = ("Output_Path", "Error_Path", "Variable_List", "Resource_List")
        seen = Backing(world, "job", job.id, attrs, writable, strict=False)
        outcome = await _run(world, hooks, Event("runjob", world.daemon, who.user, who.host, seen))
        if any(key.startswith("Resource_List") for key in outcome.job):
            world.record(Unmodelled("a runjob hook that changes a job's resources"))
        elif outcome.accepted:
            changes = request.checked(world, outcome.job, MANAGER)
            job.attrs |= changes
            for name, value in changes.items():
                accounting.altered(world, job, {name: value})
        if not outcome.accepted:
            raise Refusal(Code.HOOK, text=outcome.message)


async def jobobit(world: World, job: Job) -> None:
    if hooks := _enabled(world, "jobobit"):
        seen = Backing(world, "job", job.id, dict(job.attrs))
        await _run(world, hooks, Event("jobobit", world.daemon, job=seen))


def _on_mom(world: World, job: Job, run: Run, mom: Daemon, *, measured: bool) -> Backing:
    """Return a job as one of its MoMs knows it: with her own usage, not the total."""
    attrs = dict(job.attrs)
    drop(attrs, "resources_used")
    used = (usage.measured(world, job, run) if measured else {}) | run.reports.get(mom.host, {})
    attrs |= {f"resources_used.{name}": value for name, value in used.items()}
    return Backing(world, "job", job.id, attrs, ("resources_used", "Variable_List"), strict=False)


def _keep(job: Job, run: Run, mom: Daemon, changes: Attrs) -> None:
    report = run.reports.get(mom.host, {}) | under(changes, "resources_used")
    run.reports[mom.host] = {name: value for name, value in report.items() if value}
    if "Variable_List" in changes and mom is run.moms[0]:
        job.attrs["Variable_List"] = changes["Variable_List"]


async def execjob(world: World, name: str, job: Job, run: Run, mom: Daemon) -> Outcome:
    """Run one MoM's hooks for an event in a job's life."""
    if not (hooks := _enabled(world, name)) or not mom.pid:
        return Outcome()
    async with mom.busy:
        over = name == "execjob_end" or (name == "execjob_epilogue" and bool(run.started))
        seen = _on_mom(world, job, run, mom, measured=over)
        vnodes = [share.node.name for share in run.shares]
        event = Event(name, mom, "pbs_mom", mom.host, seen, None, mom is run.moms[0], vnodes)
        outcome = await _run(world, hooks, event)
    _keep(job, run, mom, outcome.job)
    return outcome


async def _exechost_periodic(world: World, hook: Hook, mom: Daemon) -> None:
    here = {j.id: (j, j.run) for j in world.running.values() if j.run and mom in j.run.moms}
    event = Event("exechost_periodic", mom, "pbs_mom", mom.host)
    event.vnodes = [node.name for node in nodes.of(world, mom)]
    event.job_list = {n: _on_mom(world, *pair, mom, measured=True) for n, pair in here.items()}
    for name, changes in (await _run(world, [hook], event)).jobs.items():
        _keep(*here[name], mom, changes)


async def _repeat(world: World, hook: Hook, daemon: Daemon) -> None:
    """A MoM runs a periodic hook as soon as she has it; the server waits for its period first."""
    on_mom = daemon.kind == "mom"
    await asyncio.sleep(0 if on_mom else int(hook.attrs["freq"]))
    while True:
        await daemon.awake.wait()
        began, period = time.monotonic(), int(hook.attrs["freq"])
        if on_mom:
            await _exechost_periodic(world, hook, daemon)
        else:
            await _run(world, [hook], Event("periodic", daemon, vnodes=list(world.nodes)))
        # The server keeps to its beat, and skips a turn if the last run is not over.
        await asyncio.sleep(period - (0 if on_mom else (time.monotonic() - began) % period))


def reschedule(world: World, hook: Hook) -> None:
    """Start a hook's periodic runs afresh after it has changed, or end them."""
    for timer in hook.timers:
        timer.cancel()
    daemons = [world.daemon] if hook in _enabled(world, "periodic") else []
    daemons += world.moms.values() if hook in _enabled(world, "exechost_periodic") else []
    hook.timers = [world.background(_repeat(world, hook, daemon)) for daemon in daemons]
