"""Each hook event: which hooks run, what they are shown, and whose changes count."""

import asyncio
import contextlib
import time

from ptl.sandbox.hooks import effects, script, verdicts, views
from ptl.sandbox.hooks.link import Event, Outcome, View
from ptl.sandbox.model import logs
from ptl.sandbox.model.errors import Code, Refusal
from ptl.sandbox.model.objects import Attrs, Daemon, Hook, Job, Requester, Run
from ptl.sandbox.model.world import World


def _enabled(world: World, name: str) -> list[Hook]:
    hooks = (h for h in world.hooks.values() if h.attrs["enabled"] == "true" and h.code)
    return sorted((h for h in hooks if name in h.events), key=lambda h: int(h.attrs["order"]))


async def _evaluate(
    world: World, daemon: Daemon, hook: Hook, event: Event, *, first: bool
) -> Outcome:
    """Run a hook. If it fails, nothing that it has set counts."""
    # A MoM does not wait for an execjob_end hook, and logs its end twice.
    before = ["started", "finished"] if event.name == "execjob_end" else ["started"]
    timed = event.name != "exechost_periodic"
    for word in before * timed:
        daemon.log.write(logs.DEBUG3, "Hook", hook.name, word)
    outcome = await script.run(world, daemon, hook, event, first=first)
    verdicts.log_exception(daemon, hook, event, outcome)
    if timed:
        daemon.log.write(logs.DEBUG3, "Hook", hook.name, "finished")
    if outcome.error or outcome.alarm:
        outcome = Outcome(accepted=False, error=outcome.error, alarm=outcome.alarm)
    if event.on_mom and not outcome.accepted and "\n" in (outcome.message or ""):
        effects.gap(world, "a MoM's hook that rejects with more than one line")
    if outcome.restart_cycle:
        if event.on_mom or event.name in ("runjob", "periodic"):
            effects.gap(world, f"scheduler_restart_cycle() in {event.name} hooks")
        daemon.log.write(logs.DEBUG2, "Hook", hook.name, "requested for scheduler to restart cycle")
        world.want_cycle()
    return outcome


async def _run(
    world: World, daemon: Daemon, hook: Hook, event: Event, *, first: bool = True
) -> Outcome:
    outcome = await _evaluate(world, daemon, hook, event, first=first)
    verdicts.explain(daemon, hook, event, outcome)
    return outcome


async def _in_turn(world: World, hooks: list[Hook], event: Event) -> Outcome:
    """Run the server's hooks, each on what the last one left, until one refuses."""
    for hook in hooks:
        outcome = await _run(world, world.daemon, hook, event, first=hook is hooks[0])
        if not outcome.accepted:
            break
    return outcome


async def _ask(world: World, hooks: list[Hook], event: Event, asked: Attrs) -> Attrs:
    outcome = await _in_turn(world, hooks, event)
    if not outcome.accepted:
        raise Refusal(Code.HOOK, text=outcome.message)
    changes = effects.in_request(world, outcome.job, new=event.name == "queuejob")
    proper = {key.lower(): key for key in asked}
    return {proper.get(key.lower(), key): text for key, text in changes.items()}


async def queuejob(world: World, who: Requester, asked: Attrs, destination: str) -> Attrs:
    """Return what hooks change in a new job, or raise their refusal."""
    if not (hooks := _enabled(world, "queuejob")):
        return {}
    job: View = views.as_sent(asked) | {"id": "", "queue": destination}
    return await _ask(world, hooks, Event("queuejob", who.user, who.host, job), asked)


async def modifyjob(world: World, who: Requester, job: Job, asked: Attrs) -> Attrs:
    if not (hooks := _enabled(world, "modifyjob")):
        return {}
    seen: View = {**asked, "id": job.id, "Variable_List": job.attrs.get("Variable_List", "")}
    event = Event("modifyjob", who.user, who.host, seen, views.job(world, job))
    return effects.in_alteration(world, who, job, asked, await _ask(world, hooks, event, asked))


async def runjob(world: World, who: Requester, job: Job, exec_vnode: str) -> None:
    if not (hooks := _enabled(world, "runjob")):
        return
    event = Event("runjob", who.user, who.host, views.job(world, job) | {"exec_vnode": exec_vnode})
    done: Attrs = {}
    for hook in hooks:
        outcome = await _evaluate(world, world.daemon, hook, event, first=hook is hooks[0])
        effects.at_runjob(world, hook, job, outcome, done)
        verdicts.explain(world.daemon, hook, event, outcome)
        if not outcome.accepted:
            for name, changes in outcome.vnodes.items():
                state = "offline" if changes["state"] == "1" else "free"
                line = f"attributes set: state = {state} by {hook.name}"
                world.log.write(logs.ADMIN, "Node", name, line)
            effects.on_vnodes(world, world.daemon, outcome.vnodes)
            raise Refusal(Code.HOOK, text=outcome.message)


async def jobobit(world: World, job: Job) -> None:
    if hooks := _enabled(world, "jobobit"):
        await _in_turn(world, hooks, Event("jobobit", "", "", views.job(world, job)))


async def execjob(world: World, name: str, job: Job, run: Run, mom: Daemon) -> Outcome:
    """Run one MoM's hooks for an event in a job's life, until one refuses."""
    outcome, asked = Outcome(), set()
    if not (hooks := _enabled(world, name)) or not mom.pid:
        return outcome
    async with contextlib.nullcontext() if name == "execjob_end" else mom.busy:
        for hook in hooks:
            event = Event(name, "pbs_mom", mom.host, views.job_on_mom(world, job, run, mom, name))
            event.vnode_list = views.vnodes_of_job(run, mom)
            outcome = await _run(world, mom, hook, event)
            asked |= {key for key in ("_rerun", "_delete") if outcome.job.pop(key, None)}
            effects.on_mom(world, job, run, mom, outcome.job, name)
            effects.on_vnodes(world, mom, outcome.vnodes)
            if not outcome.accepted:
                break
    outcome.rerun, outcome.delete = "_rerun" in asked, "_delete" in asked
    effects.on_run(world, job, run, mom, outcome, name)
    return outcome


async def _exechost_periodic(world: World, hook: Hook, mom: Daemon) -> None:
    here = {j.id: (j, j.run) for j in world.running.values() if j.run and mom in j.run.moms}
    event = Event("exechost_periodic", "pbs_mom", mom.host, vnode_list=views.vnodes_of_mom(mom))
    listed = {n: views.job_on_mom(world, *j, mom, event.name) for n, j in here.items()}
    event.job_list = views.in_order(listed)
    outcome = await _run(world, mom, hook, event)
    effects.on_vnodes(world, mom, outcome.vnodes)
    for name in outcome.jobs.keys() & here.keys():
        effects.on_mom(world, *here[name], mom, outcome.jobs[name], event.name)


async def _periodic(world: World, hook: Hook) -> None:
    async with world.lock:
        listed = {name: views.listed_vnode(world, node) for name, node in world.nodes.items()}
    outcome = await _run(world, world.daemon, hook, Event("periodic", vnode_list=listed))
    if outcome.accepted:
        effects.on_vnodes(world, world.daemon, outcome.vnodes)
    elif any(outcome.vnodes.values()):
        effects.gap(world, "a periodic hook that changes vnodes, and then rejects")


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
            await _periodic(world, hook)
        # The server keeps to its beat, and skips a turn if the last run is not over.
        await asyncio.sleep(period - (0 if on_mom else (time.monotonic() - began) % period))


def reschedule(world: World, hook: Hook) -> None:
    """Start a hook's periodic runs afresh after it has changed, or end them."""
    for timer in hook.timers:
        timer.cancel()
    daemons = [world.daemon] if hook in _enabled(world, "periodic") else []
    daemons += world.moms.values() if hook in _enabled(world, "exechost_periodic") else []
    hook.timers = [world.background(_repeat(world, hook, daemon)) for daemon in daemons]
