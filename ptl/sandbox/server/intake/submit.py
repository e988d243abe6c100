"""Taking in a new job."""

from ptl.lib.core.attributes import MANAGER, USER
from ptl.lib.core.types import PbsTypeVariableList
from ptl.sandbox.hooks import events
from ptl.sandbox.model import values
from ptl.sandbox.model.errors import Code, Refusal, Unmodelled
from ptl.sandbox.model.objects import Attrs, Job, Requester, now, under
from ptl.sandbox.model.world import World
from ptl.sandbox.server import arrays, depend, jobs
from ptl.sandbox.server.intake import admission, quotas, request

_MOST_SCRIPT_BYTES = "100mb"


def _add_paths(job: Job, who: Requester) -> None:
    """Name the output files that were given no name, or only a folder."""
    folder = PbsTypeVariableList(job.attrs["Variable_List"]).get("PBS_O_WORKDIR", "")
    index = ".^array_index^" if job.subjobs else ""
    for key in ("Output_Path", "Error_Path"):
        name = f"{job.attrs['Job_Name']}.{key[0].lower()}{job.number}{index}"
        if job.attrs.get(key, "").endswith(":"):
            job.attrs[key] += name
        elif key not in job.attrs:
            job.attrs[key] = f"{who.host}:{folder.rstrip('/')}/{name}"


def _lost(world: World, who: Requester, job: Job, refusal: Refusal, request: int) -> Job:
    """Drop a job that has a script. PBS logs the refusal, but its qsub prints the id anyway."""
    world.log_refusal(refusal, request, who)
    return Job(job.id, {})


async def submit(
    world: World, who: Requester, asked: Attrs, destination: str, script: bytes | None
) -> Job:
    """Queue a job, or raise the refusal of a hook, the server or the queue."""
    changes = await events.queuejob(world, who, asked, destination)
    default = world.server.get("default_queue", "")
    destination = changes.pop("queue", destination) or default * (default in world.queues)
    number, world.next_number = world.next_number, world.next_number + 1
    if not destination:
        raise Refusal(Code.NO_DEFAULT_QUEUE)
    is_routing = world.queue(destination).get("queue_type") != "Execution"
    try:
        attrs = request.checked(world, {k: v for k, v in asked.items() if k not in changes}, USER)
    except Refusal as refusal:
        if is_routing and refusal.code is Code.UNKNOWN_RESOURCE:
            raise Unmodelled("an unknown resource, which a routing queue lets in") from None
        raise
    attrs |= request.checked(world, {k: v for k, v in changes.items() if v}, MANAGER)
    depend.spell_out(world, attrs, number)
    most = values.amount("size", world.server.get("jobscript_max_size", _MOST_SCRIPT_BYTES))
    is_array = "array_indices_submitted" in attrs
    job = Job(f"{number}{'[]' * is_array}.{world.name}", attrs, script)
    if script and len(script) > most:
        return _lost(world, who, job, Refusal(Code.SCRIPT_SIZE), 3)
    job.asked = under(attrs, "Resource_List")
    request.check_style(world, job.asked)
    attrs |= {"Job_Owner": str(who), "server": world.host, "ctime": now(), "job_state": "T"}
    attrs["Submit_Host"] = who.host
    attrs.setdefault("project", "_pbs_project_default")
    attrs.setdefault("Hold_Types", "n")
    attrs["Variable_List"] += f",PBS_O_QUEUE={destination.partition('@')[0]},PBS_O_HOST={who.host}"
    if "max_run_subjobs" in attrs and not is_array:
        raise Refusal(Code.NOT_AN_ARRAY)
    if is_array:
        arrays.add_subjobs(world, job)
    attrs |= admission.identity(world, attrs)
    _add_paths(job, who)
    jobs.enqueue(world, job, admission.admit(world, job, destination, who))
    try:
        jobs.forward(world, job)
    except Refusal as refusal:
        quotas.count(world, job, -1, None, job.attrs["queue"])
        world.waiting.pop(job.id, None)
        jobs.purge(world, job)
        if script is None:
            raise
        return _lost(world, who, job, refusal, 5)
    queued = f"owner = {who}, job name = {attrs['Job_Name']}, queue = {job.attrs['queue']}"
    world.log_job(job, f"Job Queued at request of {who}, {queued}")
    jobs.route(world, job)
    return job
