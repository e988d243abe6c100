"""Subjobs. PBS keeps a record of one only once it starts; others are views of the array."""

import asyncio
import functools
import re
import time
from collections import Counter

from ptl.sandbox.model import schema
from ptl.sandbox.model.errors import Code, Refusal
from ptl.sandbox.model.objects import Attrs, Job, drop, now
from ptl.sandbox.model.world import World

_ARRAY_ONLY = (
    *("array", "array_indices_submitted", "max_run_subjobs", "depend", "block", "comment"),
    *("stime", "Exit_status", "Stageout_status"),
)
_NOT_INHERITED = ("Checkpoint", "Execution_Time", "Hold_Types", "Submit_arguments")


def add_subjobs(world: World, job: Job) -> None:
    first, last, step = [*map(int, re.split("[-:]", job.attrs["array_indices_submitted"])), 1][:3]
    if (last - first) // step >= int(world.server["max_array_size"]):
        raise Refusal(Code.ARRAY_SIZE)
    job.attrs["array"] = "True"
    for index in range(first, last + 1, step):
        name = job.id.replace("[]", f"[{index}]")
        attrs = {"array_index": str(index), "job_state": "Q"}
        job.subjobs[name] = Job(name, attrs, job.script, parent=job)
    job.unfinished = len(job.subjobs)


def refresh(array: Job) -> None:
    """Give the subjobs that have yet to run their array's attributes."""
    if not array.subjobs:
        return
    shared = {key: value for key, value in array.attrs.items() if key not in _ARRAY_ONLY}
    shared |= {"job_state": "Q", "substate": "10", "array_id": array.id}
    for subjob in array.subjobs.values():
        if subjob.state == "Q" and not subjob.on_record:
            index = subjob.attrs["array_index"]
            subjob.attrs = shared | {"array_index": index}
            for key in ("Output_Path", "Error_Path"):
                subjob.attrs[key] = shared[key].replace("^array_index^", index)


def put_on_record(subjob: Job) -> None:
    """Make a subjob that is about to run a job of its own."""
    subjob.on_record = True
    drop(subjob.attrs, *_NOT_INHERITED)
    subjob.attrs["queue_rank"] = str(time.time_ns() // 1000)
    subjob.attrs.setdefault("etime", now())


def has_begun(job: Job) -> bool:
    return any(subjob.state != "Q" and not subjob.deleted for subjob in job.subjobs.values())


def on_record(job: Job) -> list[Job]:
    """Return a job with those of its subjobs that the server counts as jobs."""
    return [job, *(subjob for subjob in job.subjobs.values() if subjob.on_record)]


def _ranges(indices: list[int], step: int) -> str:
    spans: list[list[int]] = []
    for index in indices:
        if spans and spans[-1][-1] + step == index:
            spans[-1].append(index)
        else:
            spans.append([index])
    suffix = f":{step}" if step > 1 else ""
    texts = (f"{s[0]}-{s[-1]}{suffix}" if len(s) > 1 else str(s[0]) for s in spans)
    return ",".join(texts) or "-"


def _progress(array: Job) -> Attrs:
    letters = Counter(subjob.state.replace("S", "R") for subjob in array.subjobs.values())
    left = [int(j.attrs["array_index"]) for j in array.subjobs.values() if j.state == "Q"]
    step = array.attrs["array_indices_submitted"].partition(":")[2]
    counts = f"Queued:{len(left)} Running:{letters['R']} Exiting:{letters['E']}"
    remaining = _ranges(left, int(step or 1))
    if len(left) == len(array.subjobs) > 1 and int(step or 1) > 1:
        remaining = re.sub(r"\b0+\B", "", array.attrs["array_indices_submitted"])
    return {
        "array_state_count": f"{counts} Expired:{letters['X']}",
        "array_indices_remaining": remaining,
    }


def shown(job: Job, *, listed: bool = False) -> Attrs:
    """Return what a status has of a job, array or subjob; ``listed`` as by ``qstat -t``."""
    if job.subjobs:
        return job.attrs | _progress(job)
    if not (array := job.parent) or job.on_record:
        return job.attrs
    last = schema.attribute("job", "array").rank
    attrs = {k: v for k, v in array.attrs.items() if schema.attribute("job", k).rank < last}
    if job.state == "Q":
        return attrs | {"job_state": "Q", "substate": "10" if listed else attrs["substate"]}
    # PBS borrows the array's comment for this, and gives it back only if there was one. A listing's
    # queued subjobs are copies of the array as it was before.
    borrow = functools.partial(array.attrs.setdefault, "comment", "Subjob finished")
    if listed:
        asyncio.get_running_loop().call_soon(borrow)
    else:
        borrow()
    return attrs | {"job_state": "F" if array.state == "F" else "X", "comment": "Subjob finished"}
