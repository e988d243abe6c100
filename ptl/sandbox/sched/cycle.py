"""Scheduling cycles."""

import asyncio
import time

from ptl.lib.core.attributes import MANAGER
from ptl.sandbox.model import logs, values
from ptl.sandbox.model.errors import Code, Refusal, Unmodelled
from ptl.sandbox.model.objects import Attrs, Job, Placement, Requester, Run
from ptl.sandbox.model.world import World
from ptl.sandbox.sched import checks, config, formula, order
from ptl.sandbox.sched.obstacles import Obstacle
from ptl.sandbox.sched.placement import Placer
from ptl.sandbox.server import allocation, control, runs
from ptl.sandbox.server.intake import admission

#: After a cycle the scheduler rests for this many times as long, so that commands get their turn.
_REST = 4
_LONGEST_REST = 0.25
#: In CPU seconds. Unlike PBS's, this server is deaf during a cycle, so a test's waits run out.
_LONGEST_CYCLE = 30


def _require_plain(job: Job, candidates: list[Job], *, forced: bool) -> None:
    """Allow only the preemption in which PBS is known to choose as the sandbox does."""
    if int(job.resources["nodect"]) > 1:
        raise Unmodelled("preemption for a job of several chunks")
    if job.has_waited_for_others:  # Its victim may have started this instant.
        raise Unmodelled("preemption for a job that had a dependency")
    if any("excl" in each.resources["place"] for each in (job, *candidates)):
        raise Unmodelled("preemption among exclusive jobs")
    if forced and any(each.parent for each in (job, *candidates)):
        raise Unmodelled("qrun that preempts among subjobs")


class _Cycle:
    def __init__(self, world: World, dynamic: Attrs) -> None:
        self.world = world
        self.log = world.scheduler.log
        checked = config.checked_resources(world)
        self.checker = checks.Checker(world, checked, dynamic)
        self.placer = Placer(world, order.vnodes(world), checked)
        self.began = time.time()
        self._most_cpu = time.process_time() + _LONGEST_CYCLE
        self.who = Requester("Scheduler", world.host, MANAGER)
        #: Why each kind of job could not run, though jobs that ran since may give other reasons.
        self._misfits: dict[tuple[object, ...], Obstacle] = {}

    def _say(self, job: Job, message: str, event: int = logs.SCHED) -> None:
        self.log.write(event, "Job", job.id, message)

    def _fit(self, job: Job, *, forced: bool) -> Placement:
        if job.run and not self.placer.may_use(job, job.run):
            raise Unmodelled("resuming a job on a vnode that is no longer its queue's")
        self.placer.check_totals(job)
        if not forced:
            self.checker.limits(job)
        self.checker.resources(job)
        if job.run:
            self.placer.can_resume(job.run.placement)
            return job.run.placement
        return self.placer.place(job, forced=forced)

    def _preempt(self, job: Job, obstacle: Obstacle, *, forced: bool) -> Placement:
        """Suspend the youngest ordinary jobs that stand in this one's way."""
        world = self.world
        running = [(j, j.run) for j in world.running.values() if j.run and j.state == "R"]
        running.sort(key=lambda each: -each[1].sent)
        if forced and all(order.is_express(world, other) for other, _ in running):
            if running and order.is_express(world, job):
                raise Unmodelled("qrun that preempts an express job")
            raise obstacle  # PBS's count of the jobs that qrun outranks leaves these out.
        candidates = [
            (other, run)
            for other, run in running
            if run.started and (forced or not order.is_express(world, other))
            if not any(share.node.marks for share in run.shares) and self.placer.wants(job, run)
        ]

        def fit_without(chosen: list[tuple[Job, Run]]) -> Placement | None:
            try:
                with allocation.as_if_released(world, chosen):
                    self.placer.forget()
                    return self._fit(job, forced=forced)
            except checks.LimitReached:  # which still counts the chosen jobs
                raise Unmodelled("preemption to get under a limit") from None
            except Obstacle:
                return None
            finally:
                self.placer.forget()

        if not candidates or not fit_without(candidates):
            raise obstacle
        _require_plain(job, [other for other, _ in candidates], forced=forced)
        victims = candidates
        for spared in candidates[::-1]:
            if fit_without(fewer := [each for each in victims if each is not spared]):
                victims = fewer
        # PBS compares starts in whole seconds, so its choice among close ones is a matter of luck.
        # Among subjobs that were started together it nearly always takes the first.
        for victim, run in victims:
            if order.is_express(world, victim):  # which would preempt in turn, as this job starts
                raise Unmodelled("qrun that preempts an express job")
            rivals = [
                (other, its)
                for other, its in candidates
                if its is not run and its.sent > run.sent - 1
                if not (victim.parent and other.parent is victim.parent and its.sent == run.sent)
            ]
            if fit_without([*{*rivals, *(e for e in victims if e[1] is not run)}]):
                raise Unmodelled("which to preempt of jobs that started within a second")
        for other, run in victims:
            control.suspend(world, other, run, 45)
            self._say(other, "Job preempted by suspension")
        self.placer.forget()
        world.want_cycle()
        return self._fit(job, forced=forced)

    async def start(self, job: Job, *, forced: bool = False) -> None:
        """Run or resume one job or subjob, or raise the ``Obstacle``."""
        world = self.world
        if time.process_time() > self._most_cpu and not world.shape.owner:
            raise Unmodelled(f"so many jobs and vnodes that its cycle takes {_LONGEST_CYCLE} s")
        if job.attrs["queue"].startswith(("ded", "np_")):
            raise Unmodelled("dedicated and non-prime time queues")
        kind = self.checker.likeness(job)
        if kind in self._misfits:
            raise self._misfits[kind].with_traceback(None)
        try:
            try:
                placement = self._fit(job, forced=forced)
            except Obstacle as obstacle:
                urgent = order.is_express(world, job) or forced
                if obstacle.never or not urgent or not config.is_on(world, "preemptive_sched"):
                    raise
                placement = self._preempt(job, obstacle, forced=forced)
        except Obstacle as obstacle:
            if not isinstance(obstacle, checks.ArrayFull):
                self._misfits[kind] = obstacle
            raise
        if job.run:
            control.resume(world, job, job.run)
        else:
            try:
                await runs.start(world, job, placement, self.who)
            except Refusal as refusal:
                logged = f"Failed to run: {refusal.text} ({refusal.number})"
                raise Obstacle(f"PBS Error: {refusal.text}", logged) from None
        if job.run and not job.run.started:
            job.run.sent = self.began
        self._say(job, "Job run")

    def _explain(self, job: Job, obstacle: Obstacle) -> None:
        if obstacle.logged:
            self._say(job, obstacle.logged)
        if obstacle.never:
            never = "with the resources currently configured in the complex"
            self._say(job, f"Job will never run {never}")
        comment = f"{'Can Never Run' if obstacle.never else 'Not Running'}: {obstacle.comment}"
        if job.state != "B" and not job.parent and job.attrs.get("comment") != comment:
            job.attrs["comment"] = comment
            admission.add_defaults(self.world, job)

    def _candidates(self) -> list[Job]:
        """Return the jobs that may run. Tell those in stopped queues why they may not."""
        world = self.world
        found = [job for job in world.waiting.values() if job.attrs["queue_type"] == "E"]
        found += [job for job in world.suspended.values() if job.attrs["substate"] == "45"]
        started = {name for name, queue in world.queues.items() if queue.get("started") == "True"}
        for job in (job for job in found if job.attrs["queue"] not in started):
            self._explain(job, Obstacle("Queue not started.", "Queue not started"))
        return [job for job in found if job.attrs["queue"] in started]

    async def run_one(self, job: Job) -> None:
        """Run the job that ``qrun`` names."""
        self._candidates()
        try:
            await self.start(job, forced=True)
        except Obstacle as obstacle:
            self._explain(job.parent or job, obstacle)
            raise Refusal(Code.UNAVAILABLE, text=obstacle.logged) from None

    def _scores(self) -> dict[Job, float]:
        world = self.world
        found = self._candidates()
        text = world.server.get("job_sort_formula")
        scores = {job: formula.value(world, text, job) if text else 0.0 for job in found}
        for job, score in scores.items() if text else ():
            self._say(job, f"Formula Evaluation = {_number(score)}", logs.DEBUG2)
        return scores

    def _check_threshold(self, job: Job, score: float) -> None:
        threshold = self.world.sched.get("job_sort_formula_threshold")
        if threshold and "job_sort_formula" in self.world.server and score <= float(threshold):
            under = f"Job's formula value {_number(score)} is under threshold {threshold}"
            self._say(job, under, logs.DEBUG2)
            raise Obstacle("Job is under job_sort_formula threshold value")

    def _pass_over(self, job: Job) -> None:
        """PBS tries an express array again after its last subjob, and blames all its like."""
        try:
            self._fit(job, forced=False)
        except Obstacle:
            raise Obstacle("") from None
        raise Unmodelled("a job that PBS passes over, behind an express array like it")

    async def run(self) -> None:
        scores = self._scores()
        drained: set[object] = set()
        for job in order.jobs(self.world, scores):
            members = [each for each in job.subjobs.values() if each.state == "Q"]
            try:
                self._check_threshold(job, scores[job])
                for member in members if job.subjobs else [job]:
                    self._say(job, "Considering job to run", logs.DEBUG)
                    if drained and self.checker.likeness(member) in drained:
                        self._pass_over(member)
                    await self.start(member)
                if members and order.is_express(self.world, job):
                    drained.add(self.checker.likeness(job))
            except Obstacle as obstacle:
                self._explain(job, obstacle)


def _number(score: float) -> str:
    return values.written("float", round(score, 4))


async def _cycle(world: World, job: Job | None = None) -> None:
    """Run a whole cycle, or one for a single job that ``qrun`` names."""
    log = world.scheduler.log
    world.log.write(
        logs.SCHED, "Svr", world.name, f"Scheduler sent command {1 if job is None else 11}"
    )
    log.write(logs.DEBUG, "Req", "", "Starting Scheduling Cycle")
    log.write(logs.DEBUG2, "Svr", "", "It is primetime.  It will never end")
    try:
        dynamic = await checks.dynamic_resources(world)
        async with world.lock:
            if job is not None:
                log.write(logs.DEBUG, "Job", job.id, "Considering job to run")
                control.require_queued(job)
                await _Cycle(world, dynamic).run_one(job)
            elif not world.nodes:
                log.write(logs.SCHED, "Node", "", "Error getting nodes: Server has no node list")
            elif world.waiting or world.suspended:
                await _Cycle(world, dynamic).run()
    finally:
        log.write(logs.DEBUG, "Req", "", "Leaving Scheduling Cycle")


async def run_job(world: World, job: Job) -> None:
    """Have the scheduler place one job, whatever its limits and whether scheduling is on or not."""
    if not world.scheduler.pid:
        raise Refusal(Code.NO_SCHEDULER)
    await world.scheduler.awake.wait()
    async with world.cycle_lock:
        await _cycle(world, job)


async def catch_up(world: World) -> None:
    """Run the cycle that is due, if one is, so that what comes next cannot overtake it."""
    if not (world.cycle_wanted.is_set() and world.scheduler.awake.is_set()):
        return
    async with world.cycle_lock:
        if world.cycle_wanted.is_set():
            world.cycle_wanted.clear()
            try:
                await _cycle(world)
            except Exception as error:
                world.record(error)


async def serve(world: World) -> None:
    """Run a cycle whenever one is wanted, and every ``scheduler_iteration``."""
    while True:
        await world.cycle_wanted.wait()
        await world.scheduler.awake.wait()
        await world.daemon.awake.wait()
        began = time.monotonic()
        await catch_up(world)
        period = int(world.sched["scheduler_iteration"]) or 600
        timer = asyncio.get_running_loop().call_later(period, world.want_cycle)
        await asyncio.sleep(min(_REST * (time.monotonic() - began), _LONGEST_REST))
        await world.cycle_wanted.wait()
        timer.cancel()
