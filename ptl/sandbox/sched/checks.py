"""What can stop a job apart from vnodes: its queue, run limits and job-wide resources."""

import asyncio
import itertools
import signal
import subprocess
import tempfile

from ptl.lib.core.units import NUMERIC
from ptl.sandbox.model import children, limits, logs, values
from ptl.sandbox.model.errors import Unmodelled
from ptl.sandbox.model.objects import Attrs, Job, under
from ptl.sandbox.model.world import World
from ptl.sandbox.sched.obstacles import Obstacle, matches, shortage

#: The older attributes, each with the limit of ``max_run`` or ``max_run_res`` that it stands for.
OLD_LIMITS = {
    "max_running": "o:PBS_ALL",
    "max_user_run": "u:PBS_GENERIC",
    "max_group_run": "g:PBS_GENERIC",
    "max_user_res": "u:PBS_GENERIC",
    "max_group_res": "g:PBS_GENERIC",
}
_GENERIC = {
    "u": "User has reached {} running job limit.",
    "g": "Group has reached {} running limit.",
    "p": "Project has reached {} running limit.",
}


class LimitReached(Obstacle):
    pass


class ArrayFull(Obstacle):
    pass


def _describe(breach: limits.Breach, queue: str | None) -> LimitReached:
    scope, place = (f"Queue {queue}", f"queue {queue}") if queue else ("Server", "complex")
    entity = limits.ENTITIES.get(breach.entity)
    if breach.resource and entity and not breach.name:
        return LimitReached(f"{scope} per-{entity} limit reached on resource {breach.resource}")
    if breach.resource:
        whose = f"{entity} {breach.name}'s" if entity else "overall"
        return LimitReached(f"would exceed {whose} limit on resource {breach.resource} in {place}")
    if breach.name:
        return LimitReached(f"{scope} job limit reached for {entity} {breach.name}")
    if not entity:
        return LimitReached(f"{scope} job limit has been reached.", f"{scope} job limit reached")
    holder = place + "'s" * (entity == "project") if queue else "server"
    noun = "job limit" if queue or entity == "user" else "limit"
    return LimitReached(
        _GENERIC[breach.entity].format(holder), f"{scope} per-{entity} {noun} reached"
    )


def _run_limits(attrs: Attrs) -> dict[str, Attrs]:
    found = limits.of(attrs, "max_run")
    for key, value in attrs.items():
        name, _, resource = key.partition(".")
        if name in OLD_LIMITS:
            found.setdefault(resource, {})[OLD_LIMITS[name]] = value
    return found


class Checker:
    """Checks jobs during one cycle."""

    def __init__(self, world: World, checked: set[str], dynamic: Attrs) -> None:
        self.world = world
        self.checked = checked
        self.dynamic = dynamic
        holders: dict[str | None, Attrs] = {None: world.server}
        holders.update(world.queues.items())
        self._limits = {name: _run_limits(attrs) for name, attrs in holders.items()}
        self._limited = {name.lower() for found in self._limits.values() for name in found}
        self._bound = {node.attrs.get("queue") for node in world.nodes.values()}
        self._offers = {n: under(attrs, "resources_available") for n, attrs in holders.items()}
        self._offers[None] |= dynamic
        #: A dynamic resource's script has already taken off what running jobs hold.
        self._before = under(world.server, "resources_assigned")

    def likeness(self, job: Job) -> tuple[object, ...]:
        """Return what jobs share if PBS takes the first one's obstacle to be the others' too."""
        name = job.attrs["queue"]
        found = (*self._limits[name].items(), *self._limits[None].items())
        kinds = {key[0] for _, entries in found for key in entries}
        names = [each for kind, each in limits.entities(job).items() if kind in kinds]
        queue = name if self._limits[name] or self._offers[name] or name in self._bound else ""
        telling = {*self.checked, *self._limited, "cput", "walltime", "place"}
        asked = [pair for pair in sorted(job.resources.items()) if pair[0].lower() in telling]
        return queue, job.attrs["schedselect"], *names, *asked, job.id * bool(job.run)

    def limits(self, job: Job) -> None:
        world = self.world
        for on_resources, queue in itertools.product((False, True), (job.attrs["queue"], None)):
            limited = {r: v for r, v in self._limits[queue].items() if bool(r) == on_resources}
            for kind, resource in itertools.product("gpou", limited):
                if resource and resource not in job.resources:
                    continue
                name = limits.entities(job)[kind]
                running = (other for other in world.running.values() if other.state == "R")
                total = sum(
                    world.amount(resource, each.resources.get(resource, "0")) if resource else 1
                    for each in (job, *running)
                    if queue in (None, each.attrs["queue"]) and limits.entities(each)[kind] == name
                )
                if breach := limits.breach(world, limited[resource], (kind, name), resource, total):
                    raise _describe(breach, queue)
        most = job.parent and job.parent.attrs.get("max_run_subjobs")
        siblings = (j for j in world.running.values() if j.parent is job.parent)
        if most and sum(sibling.state == "R" for sibling in siblings) >= int(most):
            raise ArrayFull("Number of concurrent running subjobs limit reached")

    def resources(self, job: Job) -> None:
        world = self.world
        for queue in (job.attrs["queue"], None):
            label = f"Insufficient amount of {'queue' if queue else 'server'} resource:"
            holder = world.queues[queue] if queue else world.server
            offers = self._offers[queue]
            names = [n for n in sorted(job.resources) if n in offers and n.lower() in self.checked]
            for never, name in itertools.product((True, False), names):
                asked, offered = job.resources[name], offers[name]
                if world.kind(name) not in NUMERIC:
                    if not matches(world, name, asked, offered):
                        raise Obstacle(f"{label} {name} ({asked} != {offered})", never=True)
                    continue
                taken = world.amount(name, holder.get(f"resources_assigned.{name}", "0"))
                if not queue and name in self.dynamic:
                    taken -= world.amount(name, self._before.get(name, "0"))
                amount, total = world.amount(name, asked), world.amount(name, offered)
                left = total if never else max(0, total - taken)
                if values.exceeds(amount, left, total):
                    detail = shortage(world, name, amount, left, total)
                    raise Obstacle(f"{label} {detail}", never=never)


async def _ask_script(world: World, command: str) -> str:
    scheduler = world.scheduler
    with tempfile.TemporaryFile(dir=world.layout.root) as output:
        pid = children.spawn(
            ["/bin/sh", "-c", command],
            stdin=subprocess.DEVNULL,
            stdout=output,
            cwd=scheduler.priv,
            env=world.environment(scheduler.host, "root"),
        )
        try:
            alarm = int(world.sched["server_dyn_res_alarm"]) or None
            await asyncio.wait_for(children.ending(pid), alarm)
        except asyncio.TimeoutError:
            children.signal_session(pid, signal.SIGKILL)
            raise Unmodelled("a server_dyn_res script that times out") from None
        output.seek(0)
        return output.readline().decode(errors="replace").strip()


async def dynamic_resources(world: World) -> Attrs:
    """Run each ``server_dyn_res`` script, and return the values."""
    found = {}
    log = world.scheduler.log
    for setting in world.policy.get("server_dyn_res", []):
        name, _, command = (part.strip() for part in setting.partition("!"))
        if resource := world.resource(name):
            answer = await _ask_script(world, command)
            try:
                found[resource.name] = values.normal(resource.kind, answer or "0")
            except ValueError:
                log.write(
                    logs.DEBUG, "Svr", "server_dyn_res", f"Script {command} returned bad output"
                )
                found[resource.name] = values.normal(resource.kind, "0")
            log.write(logs.DEBUG2, "Svr", "server_dyn_res", f"{command} = {found[resource.name]}")
    return found
