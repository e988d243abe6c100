"""Taking in a new job."""

import re

from ptl.lib.core.attributes import MANAGER
from ptl.lib.core.types import PbsTypeVariableList
from ptl.sandbox.hooks import events
from ptl.sandbox.model import values
from ptl.sandbox.model.errors import Code, Refusal
from ptl.sandbox.model.objects import Attrs, Job, Requester, now, under
from ptl.sandbox.model.world import World
from ptl.sandbox.server import admission, jobs, request

_MOST_SCRIPT_BYTES = "100mb"


def _add_subjobs(world: World, job: Job) -> None:
    first, last, step = [*map(int, re.split("[-:]", job.attrs["array_indices_submitted"])), 1][:3]
    if (last - first) // step >= int(world.server["max_array_size"]):
        raise Refusal(Code.ARRAY_SIZE)
    job.attrs["array"] = "True"
    for index in range(first, last + 1, step):
        name = job.id.replace("[]", f"[{index}]")
        attrs = {"array_index": str(index), "job_state": "Q"}
        job.subjobs[name] = Job(name, attrs, job.script, parent=job)
    job.unfinished = len(job.subjobs)


def _add_paths(job: Job, who: Requester) -> None:
    """Name the output files that were given no name, or only a folder."""
    folder = PbsTypeVariableList(job.attrs["Variable_List"]).get("PBS_O_WORKDIR", "")
    index = ".^array_index^" if job.subjobs else ""
    for key in ("Output_Path", "Error_Path"):
        letter = key[0].lower()
        if key not in job.attrs:
            name = f"{job.attrs['Job_Name']}.{letter}{job.number}{index}"
            job.attrs[key] = f"{who.host}:{folder.rstrip('/')}/{name}"


async def submit(
    world: World, who: Requester, asked: Attrs, destination: str, script: bytes | None
) -> Job:
    """Queue a job, or raise the refusal of a hook, the server or the queue."""
    attrs = request.checked(world, asked, who.level)
    changes = await events.queuejob(world, who, attrs, destination)
    destination = changes.pop("queue", destination) or world.server.get("default_queue", "")
    for key in changes:
        attrs.pop(key, None)
    attrs |= request.checked(world, {k: v for k, v in changes.items() if v}, MANAGER)
    if not destination:
        raise Refusal(Code.NO_DEFAULT_QUEUE)
    world.queue(destination)
    jobs.check_dependencies(attrs)
    number, world.next_number = world.next_number, world.next_number + 1
    most = values.amount("size", world.server.get("jobscript_max_size", _MOST_SCRIPT_BYTES))
    is_array = "array_indices_submitted" in attrs
    job = Job(f"{number}{'[]' * is_array}.{world.name}", attrs, script)
    if script and len(script) > most:
        # PBS 23.06 logs this refusal and drops the job, but its qsub prints the id all the same.
        world.log_refusal(Refusal(Code.SCRIPT_SIZE), 3, who)
        return job
    job.asked = under(attrs, "Resource_List")
    request.check_style(world, job.asked)
    attrs |= {"Job_Owner": str(who), "server": world.host, "ctime": now(), "job_state": "T"}
    attrs |= admission.identity(world, attrs) | {"Submit_Host": who.host}
    attrs.setdefault("project", "_pbs_project_default")
    attrs.setdefault("Hold_Types", "n")
    attrs["Variable_List"] += f",PBS_O_QUEUE={destination.partition('@')[0]},PBS_O_HOST={who.host}"
    if is_array:
        _add_subjobs(world, job)
    _add_paths(job, who)
    job.attrs = admission.admit(world, job, destination)
    hopeless = jobs.link(world, job) if "depend" in attrs else None
    jobs.enqueue(world, job, job.attrs)
    queued = f"owner = {who}, job name = {attrs['Job_Name']}, queue = {job.attrs['queue']}"
    world.log_job(job, f"Job Queued at request of {who}, {queued}")
    if hopeless:
        jobs.abort(world, job, hopeless)
    else:
        jobs.route(world, job)
    return job
